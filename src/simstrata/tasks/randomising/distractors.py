"""Adds distractors: objects that have nothing to do with the task.

A goal can be a bare point, and a script can move anywhere. So distractors are placed after a rehearsal
without them, clear of all the space that it moved through.
"""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

import mujoco
import numpy as np

from simstrata.assets.mjcf.geoms import collision_mask
from simstrata.assets.objects import ObjectModel
from simstrata.episodes.recording import Recording
from simstrata.geometry.poses import Array, as_pose, make_transform, to_matrix, upright
from simstrata.scene.bounding_boxes import Boxes, shape_boxes
from simstrata.tasks.randomising.scenery import (
    geom_boxes,
    initial_geom_boxes,
    is_scenery,
    points_of_interest,
    sampled_poses,
    solid_scenery,
    task_entities,
)
from simstrata.tasks.randomising.settings import Distractors, cannot_apply, sample_integer
from simstrata.utils.errors import InputError
from simstrata.world import CompiledWorld, World

Loader = Callable[[str], ObjectModel]

MAX_DRAWS = 200
"""The number of positions tried for one object."""
ROWS = 400
"""The number of a rehearsal's rows that are sampled for the space that it uses."""
EDGE = 0.02

_FRUIT = {"apple", "banana", "lemon", "orange", "peach", "pear", "plum", "strawberry", "tomato"}
_SYNONYMS = {"fruit": _FRUIT, "food": _FRUIT, "cup": {"mug"}, "mug": {"cup"}, "block": {"brick", "cube"}}
"""Classes that a word may also mean."""
_FLAT_TOPPED = [int(getattr(mujoco.mjtGeom, f"mjGEOM_{kind}")) for kind in ("BOX", "PLANE", "CYLINDER")]


class NoRoomError(InputError):
    """Too few distractors fit in this attempt's layout. Another attempt may have room."""


def sample_distractors(
    world: CompiledWorld,
    rehearsal: Recording,
    prompt: str,
    load: Loader,
    settings: Distractors,
    rng: np.random.Generator,
) -> dict[str, dict[str, Any]]:
    """Sample distractors, and return each one's object name and pose by entity name.

    Fewer than the sampled count may fit. If fewer than the minimum do, raise `NoRoomError`.
    """
    scene = world.scene
    n_distractors = sample_integer(rng, settings.count)
    choices = _unlike_the_task(world, prompt, {name: load(name) for name in settings.objects})
    top, half = _support(world)
    points = points_of_interest(rehearsal)
    height = float(top[2, 3])
    taken = _used_space(world, rehearsal, height)
    fixed = (c for c in scene.cameras if c.link is None or not scene.link(c.link).moving)
    eyes = [scene.camera_pose(camera, scene.link_poses())[:3, 3] for camera in fixed]
    middle = (points.mean(0) - top[:3, 3]) @ top[:3, :2]
    low = np.maximum(middle - settings.within, -half)
    high = np.minimum(middle + settings.within, half)
    in_use = {entity.name for entity in scene.entities}
    names = (name for i in count(1) if (name := f"distractor_{i}") not in in_use)

    def place(model: ObjectModel) -> tuple[Array, Boxes] | None:
        for _ in range(MAX_DRAWS):
            spot = low + rng.random(2) * (high - low)
            yaw = rng.uniform(-math.pi, math.pi)
            x, y, _ = top[:3] @ (*spot, 0, 1)
            pose = np.array(model.upright.at((x, y, height), yaw))
            box = Boxes(to_matrix(pose)[None], model.size[None] / 2)
            corners = box.corners()[0]
            radius = float(np.linalg.norm(corners[:, :2] - pose[:2], axis=1).max())
            column = np.linspace((x, y, height), (x, y, corners[:, 2].max()), 4)
            if (
                math.dist(spot, middle) <= settings.within
                and (np.abs(spot) + radius + EDGE <= half).all()
                and not any(box.crossed(eye, points).any() for eye in eyes)
                and taken.distance(column) >= radius + settings.clearance
            ):
                return pose, box
        return None

    values: dict[str, dict[str, Any]] = {}
    order = rng.permutation(list(choices)).tolist()
    for turn in range(2 * n_distractors + 2):
        name = order[turn % len(order)]
        if len(values) < n_distractors and (found := place(choices[name])):
            values[next(names)] = {"object": name, "pose": found[0].tolist()}
            taken = Boxes.joined([taken, found[1]])
    if len(values) < settings.count[0]:
        raise cannot_apply(
            "distractors",
            f"only {len(values)} of at least {settings.count[0]:g} fit clear of the task. "
            "Lower their `count` or `clearance`, or raise `within`",
            NoRoomError,
        )
    return values


def add_distractors(world: World, values: dict[str, dict[str, Any]], load: Loader) -> CompiledWorld:
    """Add the distractors and compile the world. They are flagged in the scene and left out of `objects`."""
    for name, value in values.items():
        world.add_object(name, load(value["object"]), as_pose(value["pose"]))
    compiled = world.compile()
    entities = tuple(e.changed(distractor=True) if e.name in values else e for e in compiled.scene.entities)
    objects = {name: model for name, model in compiled.objects.items() if name not in values}
    return replace(compiled, scene=compiled.scene.changed(entities=entities), objects=objects)


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall("[a-z]+", text.lower())}


def _unlike_the_task(
    world: CompiledWorld, prompt: str, models: dict[str, ObjectModel]
) -> dict[str, ObjectModel]:
    """Return the models that the prompt cannot refer to, and whose class the task does not use."""
    task_categories = (world.scene.entity(name).category for name in task_entities(world.scene))
    used = _words(" ".join([prompt, *task_categories]))
    used |= {category for word in used for category in _SYNONYMS.get(word, ())}
    free = {name: m for name, m in models.items() if not _words(f"{m.category} {m.label}") & used}
    if not free:
        raise cannot_apply(
            "distractors", f"each of {', '.join(models)} could be taken for one of the task's things"
        )
    return free


def _support(world: CompiledWorld) -> tuple[Array, Array]:
    """Return the frame and half-extents of the level surface on which most of the task's objects start."""
    scene = world.scene
    boxes = initial_geom_boxes(world)
    scenery = solid_scenery(world)
    usable = scenery & (boxes.frames[:, 2, 2] > 1 - 1e-9) & np.isin(world.model.geom_type, _FLAT_TOPPED)
    tops = boxes.spans()[:, 1]
    votes = []
    for name in task_entities(scene):
        point = np.array(scene.link(name).pose[:3])
        under = (np.abs(boxes.local(point)) <= boxes.halves)[:, :2].all(1) & (tops <= point[2] + 1e-3)
        under &= scenery
        if under.any() and usable[nearest := int(np.where(under, tops, -np.inf).argmax())]:
            votes.append(nearest)
    if not votes:
        raise cannot_apply("distractors", "no object of the task starts on a level box, cylinder or plane")
    geom = int(np.bincount(votes).argmax())
    is_round = world.model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_CYLINDER)
    top = make_transform(boxes.frames[geom, :3, :3], (*boxes.frames[geom, :2, 3], tops[geom]))
    return top, boxes.halves[geom, :2] * (math.sqrt(0.5) if is_round else 1)


def _used_space(world: CompiledWorld, rehearsal: Recording, height: float) -> Boxes:
    """Return boxes around the scenery above `height`, the other links, and the paths of moving links."""
    scene = world.scene
    solid = collision_mask(world.model)
    local = Boxes.joined([shape_boxes(scene.shapes), geom_boxes(world)[solid]])
    owners = np.array([*(scene.link(shape.link).id for shape in scene.shapes), *world.geom_links[solid]])
    poses = sampled_poses(rehearsal, ROWS)
    parts = []
    for link in (link for link in scene.links if link.id in owners):
        link_boxes = local[owners == link.id]
        if link.moving:
            corners = link_boxes.corners().reshape(-1, 3)
            whole = Boxes(
                to_matrix(upright((corners.min(0) + corners.max(0)) / 2))[None],
                np.ptp(corners, axis=0)[None] / 2,
            )
            parts.append(whole.transformed(to_matrix(np.unique(poses[:, link.id - 1].round(3), axis=0))))
        else:
            link_boxes = link_boxes.transformed(to_matrix(link.pose))
            parts.append(
                link_boxes[link_boxes.spans()[:, 1] > height + 1e-5]
                if is_scenery(scene, link.name)
                else link_boxes
            )
    return Boxes.joined(parts)
