"""Mimic's first stage for demonstrations imported from other simulators, which lack shapes and contacts."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from simstrata.drivers.mimic.demos import CLOSED_OPENING, ArmTrajectory, Demo, held_names
from simstrata.drivers.mimic.shapes import POINT, box_distances, is_free, is_furniture, link_bounds
from simstrata.episodes.reader import Episode
from simstrata.geometry.poses import Array, invert, to_matrix, transform_points
from simstrata.motion.ik import ArmIk
from simstrata.utils.errors import InputError, unknown_name_error
from simstrata.world import CompiledWorld

TOUCH = 0.003
"""Bounding boxes within this many metres of each other are taken to touch."""
STALLED = 0.02
"""Fingers that move slower than this many metres a second have stopped."""
IN_HAND, MOVED = 0.02, 0.01
"""An object is gripped if it slips under `IN_HAND` metres in the hand while moving over `MOVED` metres."""


def imported_demo(name: str, episode: Episode, world: CompiledWorld, renamed: Mapping[str, str]) -> Demo:
    """Build a `Demo` in the frame of `world` from an imported episode that has the same arm and objects.

    `renamed` maps the episode's object names to the world's. The arms' bases are aligned first, and then the
    objects' starting heights.
    """
    arm = _same_arm(episode, world)
    fps = episode.stored.meta.fps
    robot = episode.stored.outline.robots[0]
    state = episode.robot(robot.name).state
    ik = ArmIk(world, arm)
    tools = np.stack([ik.tool_pose(joints) for joints in state[:, :-1]])
    ours_from_theirs = np.eye(4)
    if robot.arm is not None:  # Its tool's axes follow another convention, but its position is exact.
        points = episode.pose(robot.arm.hand)[:, :3]
        ours_from_theirs = to_matrix(world.scene.link(arm).pose) @ invert(
            to_matrix(episode.pose(robot.name)[0])
        )
        if not episode.stored.outline.link(robot.name).moving:  # The source does not say where its base is.
            ours_from_theirs[:3, 3] = (tools[:, :3, 3] - points @ ours_from_theirs[:3, :3].T).mean(0)
        tools[:, :3, 3] = transform_points(ours_from_theirs, points)
    poses = {
        task_name: ours_from_theirs @ to_matrix(episode.pose(demo_name))
        for task_name, demo_name in _matched(episode, world, renamed).items()
    }
    rise = np.median([world.scene.link(thing).pose[2] - rows[0, 2, 3] for thing, rows in poses.items()])
    for rows in (tools, *poses.values()):
        rows[:, 2, 3] += rise

    gripped = {
        t: _gripped(world, t, rows, tools, state[:, -1], fps)
        for t, rows in poses.items()
        if is_free(world, t)
    }
    touches = {
        frozenset((arm, t)): box_distances(tools, POINT, poses[t], link_bounds(world, t)) < IN_HAND
        for t in poses
    }
    objects = set(poses)
    for entity in (entity.name for entity in world.scene.entities if is_furniture(world, entity.name)):
        poses[entity] = np.tile(to_matrix(world.scene.link(entity).pose), (len(episode), 1, 1))
    for a, b in combinations(poses, 2):
        if arm not in (a, b) and objects & {a, b}:
            touches[frozenset((a, b))] = (
                box_distances(poses[a], link_bounds(world, a), poses[b], link_bounds(world, b)) < TOUCH
            )
    rows_of_arm = ArmTrajectory(tools, state[:, -1], held_names(gripped, len(episode), fps))
    return Demo(name, fps, world, {arm: rows_of_arm}, poses, touches)


def _same_arm(episode: Episode, world: CompiledWorld) -> str:
    demo_columns = [[column.name for column in robot.state] for robot in episode.stored.outline.robots]
    task_columns = [[column.name for column in robot.state] for robot in world.scene.robots]
    if len(task_columns) != 1 or demo_columns != task_columns:
        has, needs = (
            " and ".join(map(", ".join, columns)) or "empty" for columns in (demo_columns, task_columns)
        )
        raise InputError(
            f"{episode.path} was not recorded with the task's arm: its state is {has:.200}, and not {needs}."
        )
    return world.scene.robots[0].name


def _matched(episode: Episode, world: CompiledWorld, renamed: Mapping[str, str]) -> dict[str, str]:
    """Return the episode's name for each of the task's objects, ignoring case and underscores."""

    def plain(name: str) -> str:
        return name.replace("_", "").lower()

    demo_objects = [name for name, entity in episode.entities.items() if entity.role == "object"]
    task_objects = [entity.name for entity in world.scene.entities if entity.role == "object"]
    for old, new in renamed.items():
        if old not in demo_objects or new not in task_objects:
            raise (
                unknown_name_error("object", new, task_objects)
                if old in demo_objects
                else unknown_name_error("source object", old, demo_objects)
            )
    names = {plain(name): name for name in demo_objects if name not in renamed}
    names |= {plain(new): old for old, new in renamed.items()}
    for name in (name for name in task_objects if plain(name) not in names):
        advice = (
            f"It has: {', '.join(demo_objects)}. "
            f"Say which it is, as in --set objects.{demo_objects[0]}={name}"
            if demo_objects
            else ""
        )
        raise InputError(f"{episode.path} has no poses of the task's object {name!r}. {advice}".strip())
    return {name: names[plain(name)] for name in task_objects}


def _gripped(world: CompiledWorld, name: str, poses: Array, tools: Array, openings: Array, fps: int) -> Array:
    """Return a mask of the rows in which the fingers have stopped round an object that follows the tool."""
    gripped = np.zeros(len(poses), dtype=bool)
    in_hand = (invert(tools) @ poses)[:, :3, 3]
    near = box_distances(tools, POINT, poses, link_bounds(world, name)) < IN_HAND
    stalled = np.flatnonzero(
        (np.abs(np.diff(openings, append=openings[-1])) * fps < STALLED) & (openings > CLOSED_OPENING)
    )
    for rows in filter(len, np.split(stalled, np.flatnonzero(np.diff(stalled) > 1) + 1)):
        slip, travel = (np.linalg.norm(np.ptp(points[rows], axis=0)) for points in (in_hand, poses[:, :3, 3]))
        gripped[rows] = near[rows].all() and slip < IN_HAND and travel > MOVED
    return gripped
