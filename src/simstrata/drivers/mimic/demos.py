"""The first stage: a demonstration as tool poses, object poses, and what touches what."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from simstrata.drivers.mimic.shapes import POINT, box_of, box_points, gaps, is_furniture
from simstrata.episodes.recording import Recording
from simstrata.geometry.poses import Array, invert, to_matrix
from simstrata.motion.solids import solid_points
from simstrata.world import CompiledWorld
from simstrata.world.robots import Arm

BRIEF = 0.15
"""Seconds. A shorter touch is no grasp, and a shorter gap no release."""
SHUT = 0.002
"""Fingers that are nearer together hold nothing, whatever they both touch."""
NEAR, CLEAR = 0.07, 0.03
"""A subtask reaches out until the tool is this far from its work, and this far from the reference."""


@dataclass(frozen=True)
class ArmRows:
    tools: Array
    """(T, 4, 4) world_from_tool: where it was, not where it was told to be."""
    openings: Array
    held: Array
    """(T,): the name of what is between the fingers, or ""."""


@dataclass(frozen=True)
class Demo:
    """Things are named as entities, or as "entity/link" if they are not an entity's root."""

    name: str
    fps: int
    world: CompiledWorld
    """Gives the things' shapes and roles."""
    arms: dict[str, ArmRows]
    poses: dict[str, Array]
    """(T, 4, 4) by thing. An arm's is that of its base."""
    touches: dict[frozenset[str], Array]
    """(T,) bool for each pair of things that ever touch."""

    def __len__(self) -> int:
        return len(next(iter(self.poses.values())))

    def touching(self, name: str, other: str) -> Array:
        return self.touches.get(frozenset((name, other)), np.zeros(len(self), dtype=bool))

    def shifts(self, name: str, row: int, rows: Array) -> Array:
        """How far the corner of a thing that moves most is, in each of `rows`, from where it is in `row`."""
        box, poses = box_of(self.world, name), self.poses[name]
        shifts: Array = np.linalg.norm(
            box_points(poses[rows], box) - box_points(poses[row], box), axis=-1
        ).max(-1)
        return shifts

    def is_clear(self, arm: str, reference: str, row: int, tools: Array) -> Array:
        """Whether each tool pose, with what is held in `row`, is well away from that row's work."""
        tool, held = self.arms[arm].tools[row], self.arms[arm].held[row]
        clear: Array = np.linalg.norm(tools[:, :3, 3] - tool[:3, 3], axis=1) >= NEAR
        if held == reference or is_furniture(self.world, reference):
            return clear
        poses, box = tools, POINT
        if held:
            poses, box = tools @ invert(tool) @ self.poses[held][row], box_of(self.world, held)
        return clear & (gaps(poses, box, self.poses[reference][row], box_of(self.world, reference)) >= CLEAR)

    def digest(self) -> str:
        """Of the motion alone, so that rendering a source again leaves it as it was."""
        digest = hashlib.sha256()
        for values in (*self.poses.values(), *(a for r in self.arms.values() for a in (r.tools, r.openings))):
            digest.update(values.tobytes())
        return digest.hexdigest()


def spells(flags: Array, fps: int, least: float = BRIEF) -> list[tuple[int, int]]:
    """The first and last row of each run of `least` seconds in which a flag is set, but for brief gaps."""
    rows = np.flatnonzero(flags)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) - 1 > BRIEF * fps) + 1)
    return [(int(run[0]), int(run[-1])) for run in runs if len(run) > least * fps]


def held_names(gripped: dict[str, Array], length: int, fps: int) -> Array:
    """`ArmRows.held`, from whether each thing is gripped in each row."""
    held = np.full(length, "", dtype=object)
    for name, flags in gripped.items():
        for first, last in spells(flags, fps):
            held[first : last + 1] = name
    return held


def recorded_demo(name: str, recording: Recording, world: CompiledWorld) -> Demo:
    """From an episode that was simulated in `world`, whatever drove it."""
    scene, length, contacts = world.scene, len(recording), recording.contacts[:]
    link_poses = np.stack(list(recording.link_poses()))
    things = {
        link.id: link.entity if link is scene.link(link.entity) or link.entity in world.robots else link.name
        for link in scene.links
    }
    poses = {
        thing: to_matrix(link_poses[:, scene.link(thing).id - 1])
        for thing in dict.fromkeys(things.values())
        if "/" not in thing or len(solid_points(world, thing)) > 1
    }
    by_link: dict[frozenset[int], Array] = defaultdict(lambda: np.zeros(length, dtype=bool))
    touches: dict[frozenset[str], Array] = defaultdict(lambda: np.zeros(length, dtype=bool))
    for frame, a, b in set(
        zip(*(contacts[key].tolist() for key in ("frame", "link_a", "link_b")), strict=True)
    ):
        by_link[frozenset((a, b))][frame] = touches[frozenset((things[a], things[b]))][frame] = True

    arms = {}
    movable = [t for t in poses if t not in world.robots and scene.link(t).moving]
    for arm in (robot for robot in world.robots.values() if isinstance(robot, Arm)):
        hand = link_poses[:, scene.link(f"{arm.name}/{arm.model.hand}").id - 1]
        openings, fingers = recording.states[arm.name][:][:, -1], [scene.link(f).id for f in arm.fingers]
        gripped = {
            thing: np.all([by_link[frozenset((f, scene.link(thing).id))] for f in fingers], axis=0)
            & (openings > SHUT)
            for thing in movable
        }
        tools = to_matrix(hand) @ to_matrix(arm.model.hand_from_tool)
        arms[arm.name] = ArmRows(tools, openings, held_names(gripped, length, recording.fps))
    return Demo(name, recording.fps, world, arms, poses, dict(touches))
