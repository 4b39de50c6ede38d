"""A latch that pulls a lid onto its seat, for teleoperators, who place it less exactly than a script."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstrata.assets.objects.builtin.parametric import PLUG
from simstrata.episodes.recording import Row
from simstrata.geometry.poses import Array, from_matrix, invert, to_matrix, upright
from simstrata.world.compiled import CompiledWorld, Mechanism, Weld

RANGE, MAX_TILT = 0.015, math.radians(20)
"""The greatest sideways and vertical offset from its seat, and the greatest tilt, of a lid that latches."""
GLIDE, TURN = 0.0015, 0.3
"""How far the lid is pulled in each row: in metres, and as a fraction of its tilt."""


@dataclass(frozen=True)
class LidSnap(Mechanism):
    """A mechanism that latches the lid permanently once it lies on the container and has been released.

    Its state is whether it has latched, followed by the lid's pose in the container's frame.
    """

    seat: float
    """The height of a seated lid's origin above the container's."""

    def start(self, world: CompiledWorld) -> Array:
        return np.zeros(8)

    def advance(self, world: CompiledWorld, state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        if state[0]:
            return np.array([1, *self._drawn_in(state[1:])])
        scene = world.scene
        a = row.contacts["link_a"]
        b = row.contacts["link_b"]
        container, lid = (scene.link(name).id for name in ("container", "lid"))
        relative = invert(to_matrix(row.poses[container - 1])) @ to_matrix(row.poses[lid - 1])
        near = math.hypot(*relative[:2, 3]) < RANGE and abs(relative[2, 3] - self.seat) < RANGE
        lies_on_it = {*a[b == lid], *b[a == lid]} == {container}
        if near and lies_on_it and relative[2, 2] > math.cos(MAX_TILT):
            return np.array([1, *from_matrix(relative)])
        return state

    def welds(self, world: CompiledWorld, state: Array) -> list[Weld]:
        return [Weld("container", "lid", tuple(state[1:]))] if state[0] else []

    def channels(self, world: CompiledWorld, state: Array) -> dict[str, Any]:
        return {"lid_snapped": bool(state[0])}

    def _drawn_in(self, pose: Array) -> Array:
        """Return the lid's next pose: first levelled and centred above the rim, and then lowered."""
        level = np.array(upright((0, 0, 0), 2 * math.atan2(pose[6], pose[3]))[3:])
        quaternion = pose[3:] + TURN * (level - pose[3:])
        off_centre = math.hypot(*pose[:2]) > GLIDE
        way = np.array([0, 0, self.seat + off_centre * (PLUG + 1) / 1000]) - pose[:3]
        place = pose[:3] + way * GLIDE / max(float(np.linalg.norm(way)), GLIDE)
        return np.concatenate([place, quaternion / np.linalg.norm(quaternion)])
