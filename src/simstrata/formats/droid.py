"""DROID export, in openpi's convention: a LeRobot v2.1 dataset of one seven-joint arm at 15 fps.

DROID's "joint velocity" is not a velocity. At each step its controller sets the joint targets to the current
positions plus 0.2 rad times the action, and holds them. It refuses an action beyond ±1.
"""

import math
from functools import partial

import numpy as np

from simstrata.episodes.reader import Episode
from simstrata.formats.common.controls import ArmTrajectory
from simstrata.formats.common.sampling import choose_sampling
from simstrata.formats.common.session import ExportSession, rendered_cameras
from simstrata.formats.common.units import DROID_STATE, UNIT_DESCRIPTIONS, Units, column_units
from simstrata.formats.lerobot.keys import DROID_SIZE, image_keys
from simstrata.formats.lerobot.recipe import Columns, Recipe, open_append_target, write_dataset
from simstrata.formats.lerobot.schema import V2
from simstrata.geometry.poses import Array
from simstrata.utils.errors import InputError

FPS = 15
JOINTS = 7
MAX_JOINT_DELTA = 0.2
"""The distance from a joint to its target at an action of 1, in radians."""
SERVO_LAG = 0.1
"""The time constant, in seconds, with which the simulated Panda's joints approach their targets."""
STEP_TRAVEL = MAX_JOINT_DELTA * -math.expm1(-1 / (FPS * SERVO_LAG))
"""The distance that such a joint moves in one step at an action of 1, in radians."""


def write(session: ExportSession) -> None:
    """Write the session's episodes as a DROID dataset, or append them to one."""
    old = open_append_target(session, V2)
    cameras = rendered_cameras(next(session.episodes()), session.options.cameras)
    videos = image_keys("droid", cameras.values())
    used = list(dict.fromkeys(video.camera for video in videos.values()))
    if unused := [name for name in cameras if name not in used]:
        session.notice(f"DROID has two exterior cameras, so these were left out: {', '.join(unused)}.")
    if len(used) < len(videos):
        session.notice("There is one exterior camera, so exterior_image_2_left is black.")
    units: Units = "droid"
    if old and old.holds("rad/s"):
        units = "rad/s"
        session.notice(
            f"The actions of {old.dataset.root} are in {UNIT_DESCRIPTIONS[units]}, so those of the "
            "new episodes are "
            "too. Before you train for a DROID robot, export all its episodes again with --overwrite."
        )
    sampling = choose_sampling(session, ["composite"], used, FPS, DROID_SIZE)
    columns = partial(_columns, units)
    recipe = Recipe(V2, sampling, columns, videos, drops_last=True, controller="droid", units=units)
    write_dataset(session, recipe, old)


def _columns(units: Units, episode: Episode, rows: Array) -> Columns:
    robots = episode.stored.outline.robots
    if [tuple(column.name for column in robot.state) for robot in robots] == [DROID_STATE]:
        state, actions = _imported_droid(units, episode, rows)
    else:
        state, actions = _from_arm(units, episode, rows)
    values = {"joint_position": state[:, :JOINTS], "gripper_position": state[:, JOINTS:], "actions": actions}
    return {key: (column.astype(np.float32), [key]) for key, column in values.items()}


def _imported_droid(units: Units, episode: Episode, rows: Array) -> tuple[Array, Array]:
    """Return the state and actions of an episode imported from DROID, converted to `units` if need be."""
    source_units = column_units(episode)
    if source_units not in ("droid", "rad/s") or episode.stored.meta.fps != FPS:
        raise InputError(f"{episode.path} has DROID's state, but not its eight actions at {FPS} fps.")
    actions = episode.actions[rows].copy()
    if (source_units, units) == ("rad/s", "droid"):
        actions[:, :JOINTS] = _within_range(actions[:, :JOINTS] / (FPS * STEP_TRAVEL))
    elif source_units != units:
        actions[:, :JOINTS] *= FPS * STEP_TRAVEL
    return episode.state[rows], actions


def _from_arm(units: Units, episode: Episode, rows: Array) -> tuple[Array, Array]:
    arms = [ArmTrajectory(episode, robot, rows) for robot in episode.stored.outline.robots]
    if len(arms) != 1 or len(arms[0].joints) != JOINTS:
        has = ", ".join(f"{arm.robot.name} with {len(arm.joints)} joints" for arm in arms) or "no robot"
        raise InputError(f"DROID is for one arm with {JOINTS} joints, but {episode.path} has {has}.")
    (arm,) = arms
    joints = arm.state[rows, :JOINTS]
    travel = arm.state[arm.ends, :JOINTS] - joints
    is_imported = episode.stored.meta.imported is not None
    if units == "rad/s" and is_imported:
        actions = episode.joint_velocities[rows][:, [episode.joint_names.index(n) for n in arm.parts.joints]]
    elif units == "rad/s":
        actions = travel * FPS
    elif is_imported:  # Its targets are unknown, so use those that would reproduce its motion.
        actions = _within_range(travel / STEP_TRAVEL)
    else:
        actions = _within_range((_held_targets(arm) - joints) / MAX_JOINT_DELTA)
    closure = np.clip(1 - arm.state[rows, -1:] / arm.parts.max_opening, 0, 1)
    return np.column_stack([joints, closure]), np.column_stack([actions, (1 - arm.grip) / 2])


def _held_targets(arm: ArmTrajectory) -> Array:
    """Return, for each step, the constant target that moves a servo as far as the recorded targets did."""
    recorded = arm.episode.robot(arm.robot.name).actions[:, :JOINTS]
    decay = math.exp(-1 / (arm.episode.stored.meta.fps * SERVO_LAG))
    targets = []
    for start, end in zip(arm.rows, np.maximum(arm.ends, arm.rows + 1), strict=True):
        weights = decay ** np.arange(end - start)[::-1]
        targets.append(np.average(recorded[start:end], axis=0, weights=weights))
    return np.array(targets)


def _within_range(actions: Array) -> Array:
    """Scale each action into ±1, as DROID does, and carry the remainder over to the next.

    Actions are relative, so an arm would never make up for one that was only clipped.
    """
    limited = np.empty_like(actions)
    surplus = np.zeros(JOINTS)
    for step, action in enumerate(actions):
        unclipped = action + surplus
        limited[step] = unclipped / max(np.abs(unclipped).max(), 1)
        surplus = unclipped - limited[step]
    return limited
