"""The scene that a job delivers: a USD stage, or without that extra an MJCF model."""

import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image

from simstrata.episodes.reader import open_episode
from simstrata.rollout import Task
from simstrata.runs.attempt import build_world
from simstrata.world import World

MJCF = "scene.xml"


def has_usd() -> bool:
    return find_spec("pxr") is not None


def write_scene(episode: Path, task: Task, task_file: str, out: Path) -> Path:
    """Of one episode. Gives the file to open."""
    if has_usd():
        from simstrata.runs.exporting import export

        export(episode, "usd", out, task=task_file, overwrite=True, workers=0)
        return next(out.glob("episode_*.usd*"), out)
    with open_episode(episode) as opened:
        world = build_world(task, opened.stored.meta.seed, opened.stored.meta.attempt)
    with tempfile.TemporaryDirectory(prefix=".scene", dir=out.parent) as folder:
        write_mjcf(world, Path(folder))
        shutil.copytree(folder, out, dirs_exist_ok=True)
    return out / MJCF


def write_mjcf(world: World, folder: Path) -> None:
    """With its meshes and textures beside it, and its start as the keyframe `start`."""
    spec, compiled = world.full_spec(), world.compile()
    controls = np.zeros(compiled.model.nu)
    poses, joints = compiled.scene.link_poses(), compiled.start[compiled.model.jnt_qposadr[compiled.joints]]
    for robot in compiled.robots.values():
        robot.write_controls(robot.hold(robot.state(poses, joints), None), controls)
    for mechanism in compiled.mechanisms:
        mechanism.write_controls(compiled, mechanism.start(compiled), controls)
    spec.add_key(name="start", qpos=compiled.start, ctrl=controls)
    model = spec.compile()
    _write(spec, model, folder)


def _write(spec: mujoco.MjSpec, model: mujoco.MjModel, folder: Path) -> None:
    raise NotImplementedError(Image)
