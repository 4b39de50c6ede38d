"""openpi's DROID convention: a LeRobot v2.1 dataset of one seven-joint arm at 15 fps."""

import numpy as np

from simstrata.episodes.reader import Episode
from simstrata.errors import InputError
from simstrata.formats.controls import ArmTrack
from simstrata.formats.lerobot.recipe import Columns, Recipe, Video, open_growing, write_dataset
from simstrata.formats.lerobot.schema import V2
from simstrata.formats.sampling import choose_sampling
from simstrata.formats.session import Session
from simstrata.geometry.poses import Array

FPS, SIZE, JOINTS = 15, (320, 180), 7


def write(session: Session) -> None:
    old = open_growing(session, V2)
    shots = session.sources[0].meta.cameras
    cameras = list(session.options.cameras or (name for name, shot in shots.items() if shot.layers))
    wrists = [n for n in cameras if (n in shots and shots[n].link) or "wrist" in n or "eye_in_hand" in n]
    others = [name for name in cameras if name not in wrists]
    if len(wrists) != 1 or not others:
        raise InputError(
            "DROID needs a wrist camera and one or two others, such as --cameras front,wrist, "
            f"not: {', '.join(cameras) or 'none'}. `simstrata render` can add cameras."
        )
    if others[2:]:
        session.notice(f"DROID has two exterior cameras, so these were left out: {', '.join(others[2:])}.")
    if len(others) == 1:
        session.notice("There is one exterior camera, so exterior_image_2_left is black.")
    videos = {
        "exterior_image_1_left": Video(others[0]),
        "exterior_image_2_left": Video(others[1]) if others[1:] else Video(others[0], None),
        "wrist_image_left": Video(wrists[0]),
    }
    sampling = choose_sampling(session, ["composite"], [*others[:2], *wrists], FPS, SIZE)
    write_dataset(session, Recipe(V2, sampling, _columns, videos, drops_last=True), old)


def _columns(episode: Episode, rows: Array) -> Columns:
    robots = episode.stored.outline.robots
    arms = [ArmTrack(episode, robot, rows) for robot in robots]
    if len(arms) != 1 or len(arms[0].joints) != JOINTS:
        has = ", ".join(f"{arm.robot.name} with {len(arm.joints)} joints" for arm in arms) or "no robot"
        raise InputError(f"DROID is for one arm with {JOINTS} joints, but {episode.path} has {has}.")
    (arm,) = arms
    joints = arm.state[rows, :JOINTS]
    if episode.stored.meta.imported:
        velocities = episode.joint_velocities[rows][
            :, [episode.joint_names.index(n) for n in arm.parts.joints]
        ]
    else:  # The mean over the step, so that following them retraces the motion.
        velocities = (arm.state[arm.ends, :JOINTS] - joints) * FPS
    closure = np.clip(1 - arm.state[rows, -1:] / arm.parts.max_opening, 0, 1)
    values = {
        "joint_position": joints,
        "gripper_position": closure,
        "actions": np.column_stack([velocities, (1 - arm.grip) / 2]),
    }
    return {key: (column.astype(np.float32), [key]) for key, column in values.items()}
