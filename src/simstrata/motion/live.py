"""The present state as a script sees it, and tool poses that are worked out from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from simstrata.episodes.recording import Row
from simstrata.geometry.poses import Array, invert, to_matrix
from simstrata.motion.solids import solid_points
from simstrata.world import CompiledWorld

Goal: TypeAlias = str | Sequence[float]
"""An entity, or a point (x, y)."""

CLEAR, MAX_WAY_OUT = 0.035, 0.16


def shifted(pose: Array, offset: Sequence[float] | Array) -> Array:
    """A pose (4, 4) moved along the world's axes."""
    moved = pose.copy()
    moved[:3, 3] += offset
    return moved


@dataclass(frozen=True)
class Live:
    """One row, seen from one arm. Poses are (4, 4), in the world's frame."""

    world: CompiledWorld
    row: Row
    arm: str

    def pose(self, name: str) -> Array:
        """Of an entity, or of "entity/link"."""
        return to_matrix(self.row.poses[self.world.scene.link(name).id - 1])

    @property
    def tool(self) -> Array:
        model = self.world.arm(self.arm).model
        return self.pose(f"{self.arm}/{model.hand}") @ to_matrix(model.hand_from_tool)

    @property
    def opening(self) -> float:
        """Of the fingers, in metres."""
        return float(self.world.arm(self.arm).state(self.row.poses, self.row.joint_positions)[-1])

    def heights(self, name: str) -> tuple[float, float]:
        """Of the lowest and the highest point of an entity's root link."""
        pose = self.pose(name)
        z = solid_points(self.world, name) @ pose[2, :3] + pose[2, 3]
        return float(z.min()), float(z.max())

    def point(self, goal: Goal) -> Array:
        """(x, y) of a goal."""
        return self.pose(goal)[:2, 3] if isinstance(goal, str) else np.asarray(goal, dtype=np.float64)[:2]

    def words(self, name: str) -> str:
        """What a label calls an entity."""
        if name in self.world.objects:
            return self.world.objects[name].label
        nameless = name == "target" or name[-1].isdigit()
        return (
            self.world.scene.entity(name).category
            if nameless and "/" not in name
            else name.rpartition("/")[2]
        ).replace("_", " ")

    def way_out(self, name: str, tool: Array, least: float) -> float:
        """How far a tool must draw back from an entity to clear it with the fingers, and at least `least`."""
        tool_from_object = invert(tool) @ self.pose(name)
        nearest = (solid_points(self.world, name) @ tool_from_object[2, :3]).min() + tool_from_object[2, 3]
        return max(least, min(float(CLEAR - nearest), MAX_WAY_OUT))

    def lifted(self, height: float) -> Array:
        """The tool, raised."""
        return shifted(self.tool, (0, 0, height))

    def backed_off(self, distance: float) -> Array:
        """The tool, drawn back along its approach."""
        return shifted(self.tool, -distance * self.tool[:3, 2])

    def over(self, goal: Goal) -> Array:
        """The tool at its present height, over a goal."""
        return shifted(self.tool, (*(self.point(goal) - self.tool[:2, 3]), 0))

    def centred(self, held: str, goal: Goal) -> Array:
        """Likewise, but with the held object over the goal, however it sits in the fingers."""
        return shifted(self.tool, (*(self.point(goal) - self.point(held)), 0))

    def carrying(self, held: str, world_from_object: Array) -> Array:
        """The tool pose that puts the held object at a pose."""
        tool: Array = world_from_object @ invert(self.pose(held)) @ self.tool
        return tool
