"""MobilityGen import: simstrata's model of the robot is placed in the stage, at the recorded poses."""

import math
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from simstrata.assets.mobile.loader import MobileModel
from simstrata.episodes.recording import CONTACT, Recording, RecordingBuilder, Row
from simstrata.formats.importers.demonstration import (
    Demonstration,
    ImportedRobot,
    ImportItem,
    RenderableRecording,
    forward_differences,
    twists,
)
from simstrata.formats.importers.options import ImportOptions
from simstrata.formats.mobilitygen.layout import (
    COMMON,
    CONFIG,
    EXTRAS,
    MAP,
    OVERRIDES,
    PACKAGED_STAGE,
    ROBOT_PRIM,
    ROBOTS,
    STAGE,
    STEP,
    USD_FROM_CAMERA,
    joint_order,
)
from simstrata.geometry.poses import Array, as_pose, from_matrix, invert, to_matrix
from simstrata.scene import Camera
from simstrata.tasks.driving.scenario import height_band_of
from simstrata.tasks.driving.scene_options import SceneOptions, load_mobile_robot
from simstrata.utils.errors import InputError
from simstrata.utils.files import read_json
from simstrata.utils.safe_pickle import read_array, read_npy
from simstrata.utils.settings_files import read_settings
from simstrata.world import CompiledWorld, World
from simstrata.world.mobile import ACTION
from simstrata.world.mobile_mechanisms import ChaseCamera
from simstrata.world.sites import Site
from simstrata.world.sites.map_files import read_map
from simstrata.world.sites.scene_files import make_site, with_floor

_SIZES = {"robot.position": 3, "robot.orientation": 4, "robot.action": 2}
_OPTIONAL = (
    "time",
    "robot.joint_positions",
    "robot.joint_velocities",
    "robot.linear_velocity",
    "robot.angular_velocity",
)
_STOCK_ROBOTS = {
    theirs + ending: name for name, theirs in ROBOTS.items() for ending in ("Robot", "MultiSensorRobot")
}
_H1_LEGS = [0, 1, 3, 4, 7, 8, 11, 12, 15, 16]
"""The indices of H1's leg joints. In breadth-first order, the torso and the arms come between them."""


def find(path: Path, options: ImportOptions) -> list[ImportItem]:
    """Check the options, and return a recording's one `ImportItem`, with default render settings."""
    for name in ("crop", "resolution", "cameras", "state", "action", "fps"):
        if getattr(options, name) is not None:
            raise InputError(f"--{name} is not for MobilityGen recordings, whose images are rendered anew")
    steps = list(_steps(path))
    span = (steps[-1] - steps[0]) * STEP
    stride = max(round((len(steps) - 1) / span / 30), 1) if span else 1
    render_settings = {
        "cameras": tuple(_robot(path, options).cameras)[:1] or ("chase",),
        "layers": "rgb,ids,depth",
        "stride": stride,
    }
    return [ImportItem(path, "", partial(_read, path, options), render_settings)]


def _steps(path: Path) -> dict[int, Path]:
    """Return each step's file by its number. A migrated recording may have both `.npy` and `.npz`."""
    files = (file for suffix in ("npy", "npz") for file in (path / COMMON).glob(f"*.{suffix}"))
    if not (steps := {int(file.stem): file for file in files if re.fullmatch("[0-9]+", file.stem)}):
        raise InputError(f"it has no steps in {COMMON}")
    return dict(sorted(steps.items()))


def _robot_type(path: Path) -> str:
    return str(read_settings(path / CONFIG).get("robot_type"))


def _robot(path: Path, options: ImportOptions) -> MobileModel:
    kind = _robot_type(path)
    if not (options.robot or kind in _STOCK_ROBOTS):
        raise InputError(
            f"its robot_type {kind!r} is none of {', '.join(_STOCK_ROBOTS)}. Give its YAML file as --robot"
        )
    return load_mobile_robot(options.robot or _STOCK_ROBOTS[kind])


def _extras(path: Path) -> dict[str, Any]:
    return dict(read_json(path / EXTRAS)) if (path / EXTRAS).is_file() else {}


def _state(file: Path) -> dict[str, Any]:
    try:
        if file.suffix == ".npy":
            with file.open("rb") as opened:
                return {key: value for key, value in read_npy(opened).item().items() if value is not None}
        with zipfile.ZipFile(file) as archive:
            keys = (name.removesuffix(".npy") for name in archive.namelist())
            return {key: read_array(archive, key) for key in keys if not key.endswith("_info")}
    except Exception as error:  # zip, pickle and NumPy share no narrower base.
        raise InputError(
            f"its step {file.name} cannot be read ({' '.join(str(error).split())[:200]})"
        ) from error


def _read(path: Path, options: ImportOptions) -> Demonstration:
    steps = _steps(path)
    robot = _robot(path, options)
    notices = list[str]()
    states = [_state(file) for file in steps.values()]
    for file, state in zip(steps.values(), states, strict=True):
        state.setdefault("robot.action", np.zeros(2))  # None, until its scenario has taken a step.
        for key in (key for key, size in _SIZES.items() if np.size(state.get(key, ())) != size):
            raise InputError(f"its step {file.name} lacks {key}, of {_SIZES[key]} numbers")
    present = (key for key in (*_SIZES, *_OPTIONAL) if all(key in state for state in states))
    series = {key: np.array([np.ravel(state[key]) for state in states], dtype=np.float64) for key in present}
    time = series["time"][:, 0] if "time" in series else np.array(list(steps)) * STEP
    fps = _rate(time, notices)
    roots = np.hstack([series["robot.position"], series["robot.orientation"]])
    extras = _extras(path)
    track = ImportedRobot(robot.name, robot.name, roots, series["robot.action"], (), ACTION, base=roots)
    prompt = options.prompt or extras.get("prompt") or "Move around."
    demonstration = Demonstration("mobilitygen", fps, prompt, track, {}, success=extras.get("success"))
    demonstration.check()
    if (
        robot.gait is None
    ):  # Their model's origin may be at another height than ours, which stands on its wheels.
        roots = roots + np.eye(7)[2] * (robot.height - np.median(roots[:, 2]))
    world = _world(path, robot, roots[0], states[0], options, notices)
    recording = _recording(world, robot.name, roots, series, time - time[0], fps, notices)
    paths = [state["target_path"] for state in states if "target_path" in state]
    details = {"path": np.asarray(paths[0], dtype=float).tolist()} if paths else {}
    return replace(
        demonstration, replay=RenderableRecording(recording, details, world.sources), notices=notices
    )


def _rate(time: Array, notices: list[str]) -> int:
    """Return the whole-number frame rate that fits the times best. Steps may be uneven and have gaps."""
    if len(time) == 1:
        return round(1 / STEP)
    if not (np.diff(time) > 0).all():
        raise InputError("the `time` of its steps does not rise")
    fps = max(round(float((len(time) - 1) / np.ptp(time))), 1)
    if np.abs(time - time[0] - np.arange(len(time)) / fps).max() > 0.5 / fps:
        notices.append(
            f"Steps are not evenly spaced at a whole number a second. An episode's `time` is exact, but its "
            f"videos count {fps} a second, and exports that need one rate may refuse it."
        )
    return fps


def _world(
    path: Path,
    robot: MobileModel,
    root: Array,
    first: dict[str, Any],
    options: ImportOptions,
    notices: list[str],
) -> CompiledWorld:
    try:
        site = _site(path, options, notices)
    except InputError as error:
        advice = f"Give --scene a stage that is whole, or {path / MAP} to raise walls from the map"
        raise InputError(f"{error} {advice}") from error
    world = World()
    frame = to_matrix(root)
    world.add_site(site, height_band_of(robot))
    world.add_mobile(robot.name, robot, (root[0], root[1]), math.atan2(frame[1, 0], frame[0, 0]))
    cameras = list(_cameras(path, robot, frame, first))
    if (path / OVERRIDES).is_file():
        from simstrata.formats.importers.mobilitygen_overrides import (
            apply_overrides,  # It needs the usd extra.
        )

        cameras = apply_overrides(path / OVERRIDES, cameras, _robot_type(path) in _STOCK_ROBOTS)
    for camera in cameras:
        world.remove_camera(camera.name)
        world.add_camera(camera)
    return world.compile()


def _site(path: Path, options: ImportOptions, notices: list[str]) -> Site:
    stages = [path / name for name in (PACKAGED_STAGE, STAGE) if (path / name).is_file()]
    if options.scene or not stages:
        if not options.scene:
            notices.append(
                f"A recording has no {STAGE} or {PACKAGED_STAGE}, so walls were raised from its map."
            )
        return SceneOptions(scene=options.scene or str(path / MAP), map=str(path / MAP)).site
    from simstrata.world.usd.lights import read_lights  # These need the usd extra.
    from simstrata.world.usd.sites import read_usd_scene

    pieces, scale, up = read_usd_scene(stages[0], without=ROBOT_PRIM)
    lighting = read_lights(stages[0], without=ROBOT_PRIM) or ()
    site = with_floor(make_site(stages[0], pieces, scale, up, 0.0, *lighting))
    return replace(site, own_map=read_map(path / MAP))


def _cameras(
    path: Path, robot: MobileModel, world_from_root: Array, first: dict[str, Any]
) -> Iterator[Camera]:
    """Yield the cameras whose poses were recorded.

    MobilityGen stores no intrinsics, so a default lens is used unless simstrata exported the recording.
    """
    extras = _extras(path)
    lenses = extras.get("cameras", {})
    usual = next(
        iter(robot.cameras.values()), Camera.with_fov("usual", as_pose(np.eye(7)[3]), 1.15, (960, 600))
    )
    for key in (key.removesuffix(".position") for key in first if key.endswith(".position")):
        name = re.sub(r"^(robot\.)?(sensor_rig\.)?", "", key).replace("front_camera.", "front_")
        if key != "robot" and name != "chase" and f"{key}.orientation" in first:
            pose = to_matrix([*np.ravel(first[f"{key}.position"]), *np.ravel(first[f"{key}.orientation"])])
            link = None
            if name not in extras.get("fixed_cameras", ()):
                link = f"{robot.name}/{robot.root}"
                pose = invert(world_from_root) @ pose
            mount = as_pose(from_matrix(pose @ USD_FROM_CAMERA))
            yield usual.changed(**lenses.get(name, {}), name=name, link=link, pose=mount)


def _recording(
    world: CompiledWorld,
    name: str,
    roots: Array,
    series: dict[str, Array],
    time: Array,
    fps: int,
    notices: list[str],
) -> Recording:
    model = world.model
    scene = world.scene
    robot = world.mobile(name)
    addresses = model.jnt_qposadr[world.joints]
    order = joint_order(scene, name)
    joints = np.tile(world.start[addresses], (len(time), 1))
    given = series.get("robot.joint_positions")
    fits = given is not None and given.shape[1] == len(order)
    if given is not None and fits:
        joints[:, order] = given
    elif robot.model.gait is None:
        rolled = (series["robot.action"][:-1] * np.diff(time)[:, None]).cumsum(0)
        joints[1:, robot.driven_columns] = rolled @ np.transpose(robot.model.wheel_speeds)
        notices.append(
            f"Its joints are not our {name}'s, so the wheels turn as commanded. Its own are channels."
        )
    elif given is not None and given.shape[1] == 19 and name == "h1":
        joints[:, order] = given[:, _H1_LEGS]
        notices.append("H1's arms and torso are fixed here. All its joints are channels.")
    else:
        notices.append(f"Its joints are not our {name}'s, so the legs stand still. Its own are channels.")
    rates = 1 / np.diff(time, append=time[-1] + 1)[:, None]
    speeds = forward_differences(joints, 1) * rates
    if fits and "robot.joint_velocities" in series:
        speeds[:, order] = series["robot.joint_velocities"]

    data = mujoco.MjData(model)
    moving = [link.id - 1 for link in scene.moving_links]
    nothing = np.zeros(0)
    chase = next(mechanism for mechanism in world.mechanisms if isinstance(mechanism, ChaseCamera))
    free = model.jnt_qposadr[model.body_jntadr[world.link_bodies[robot.root]]]
    carried = chase.start(world)
    poses = []
    for t, root in enumerate(roots):
        data.qpos[free : free + 7] = root
        data.qpos[addresses] = joints[t]
        mujoco.mj_kinematics(model, data)
        row = Row(time[t], world.link_poses(data), nothing, nothing, nothing, nothing, nothing)
        carried = chase.advance(world, carried, row, {})
        poses.append(chase.poses(world, carried, row.poses)[moving])
    velocities = twists(np.array(poses), 1) * rates[..., None]
    velocities[-1] = velocities[max(len(time) - 2, 0)]
    if {"robot.linear_velocity", "robot.angular_velocity"} <= series.keys():
        velocities[:, moving.index(robot.root)] = np.hstack(
            [series["robot.linear_velocity"], series["robot.angular_velocity"]]
        )

    recorder = RecordingBuilder(scene, fps)
    all_poses = scene.link_poses()
    all_velocities = np.zeros((len(scene.links), 6))
    kept = {} if fits else {key: values for key, values in series.items() if "joint" in key}
    for t in range(len(time)):
        all_poses[moving] = poses[t]
        all_velocities[moving] = velocities[t]
        row = Row(time[t], all_poses, all_velocities, joints[t], speeds[t], np.zeros(0, CONTACT), nothing)
        recorder.add(row, {name: robot.state(all_poses, joints[t])}, {name: series["robot.action"][t]}, {})
    return replace(recorder.finish(), channels=kept)
