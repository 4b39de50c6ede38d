"""Planning one arm's moves, on its own copy of the state."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.motion.collisions import Collisions, Hit
from simstrata.motion.ik import ArmIk
from simstrata.motion.live import shifted
from simstrata.motion.paths import TURN_SPEED, Curve, rounded, straight_line, through, timed
from simstrata.motion.search import CHECK_STEP, all_free, connect, subdivided
from simstrata.motion.segments import Move
from simstrata.world import CompiledWorld

FREE_MARGIN = 0.015
"""How far a free path stays from obstacles, in metres, unless one of its ends is nearer."""
MAX_JUMP = 0.4
"""A joint that turns more than this between the knots of a straight line is passing a singularity."""
RANDOM_SEEDS = 4


class PlanningError(Exception):
    """A step cannot be done. `cause` is a short name to count by."""

    def __init__(self, cause: str, detail: str, hit: Hit | None = None) -> None:
        super().__init__(cause, detail)
        self.cause, self.detail, self.hit = cause, detail, hit


def place_of(pose: Array) -> str:
    return "({:.2f}, {:.2f}, {:.2f})".format(*pose[:3, 3])


class Planner:
    """Paths are checked against `collisions` as it was last arranged."""

    def __init__(self, world: CompiledWorld, arm: str, rng: np.random.Generator) -> None:
        self.arm, self.model, self._rng = arm, world.arm(arm).model, rng
        self.ik, self.collisions = ArmIk(world, arm), Collisions(world, arm)
        self.home = np.array(self.model.home)

    def reach(self, target: Array, *seeds: Array, thorough: bool = False) -> Array:
        """Joint positions that put the tool at a pose and touch nothing."""
        hit = None
        for seed in self._seeds(seeds, thorough):
            joints = self.ik.solve(target, seed)
            if joints is not None and not (hit := self.collisions.hit(joints, margin=False)):
                return joints
            if joints is not None and not thorough:
                break
        if hit:
            raise PlanningError("obstructed", f"with the tool at {place_of(target)}, {hit}", hit)
        raise PlanningError("unreachable", f"{place_of(target)} is out of the reach of {self.arm}")

    def line_end(self, start: Array, target: Array, via: Sequence[Array] = ()) -> Array:
        """Where a straight line ends, if it can be followed with enough to spare to count on it."""
        end: Array = self.straight(start, target, via, MAX_JUMP / 2)(np.ones(1))[0]
        return end

    def route(self, start: Array, routes: Iterable[Sequence[Move]]) -> Sequence[Move]:
        """The first of some chains of straight moves that can be followed."""
        failures: list[PlanningError] = []
        for moves in routes:
            try:
                joints = start
                for move in moves:
                    joints = self.line_end(joints, np.asarray(move.target), move.via)
                return moves
            except PlanningError as error:
                failures.append(error)
        raise failures[0] if failures else PlanningError("no path", "there is no route to choose from")

    def straight(
        self, start: Array, target: Array, via: Sequence[Array] = (), max_jump: float = MAX_JUMP
    ) -> Curve:
        """The tool's straight line."""
        knots, corners = [start], [self.ik.tool_pose(start), *via, target]
        for pose in np.concatenate([straight_line(a, b) for a, b in pairwise(corners)]):
            joints = self.ik.solve(pose, knots[-1])
            if joints is None or np.abs(joints - knots[-1]).max() > max_jump:
                detail = (
                    f"{self.arm} cannot follow a straight line to {place_of(target)} past {place_of(pose)}"
                )
                raise PlanningError("unreachable", detail)
            knots.append(joints)
        for joints in subdivided(np.array(knots), CHECK_STEP / 2):
            if hit := self.collisions.hit(joints):
                raise PlanningError("obstructed", f"on the straight line to {place_of(target)}, {hit}", hit)
        return through(np.array(knots))

    def free(self, start: Array, goal: Array, bow: Array) -> Curve:
        """A smooth path that keeps clear of everything: bowed, direct, over the top or searched for."""
        self.collisions.forgive(goal, robots=False)
        middle = (start + goal) / 2
        tool = self.ik.tool_pose(middle)
        for offset in (bow, np.zeros(3), (0, 0, 0.08), (0, 0, 0.18)):
            via = self.ik.solve(shifted(tool, offset), middle)
            if via is not None and self._is_clear(curve := through(np.stack([start, via, goal]))):
                return curve
        found = connect(start, goal, self.ik.low, self.ik.high, self._is_free, self._rng)
        for count in () if found is None else (6, 10, 16, 28, 50, 100):
            assert found is not None
            if self._is_clear(curve := rounded(found, count)):
                return curve
        hit = next(
            filter(None, map(self.collisions.hit, subdivided(np.stack([start, goal]), CHECK_STEP))), None
        )
        detail = f"no way to {place_of(self.ik.tool_pose(goal))} was found; on the direct one, {hit}"
        raise PlanningError("no path", detail, hit)

    def timed(self, curve: Curve, speed: float, fps: int) -> Array:
        """Joint positions for each row, with the tool at a mean speed in metres a second, or slower."""
        tools = np.stack([self.ik.tool_pose(joints) for joints in curve(np.linspace(0, 1, 13))])
        length = np.linalg.norm(np.diff(tools[:, :3, 3], axis=0), axis=1).sum()
        cosines = ((tools[1:, :3, :3] * tools[:-1, :3, :3]).sum((1, 2)) - 1) / 2
        seconds = max(length / speed, np.arccos(np.clip(cosines, -1, 1)).sum() / TURN_SPEED)
        limits = np.array(self.model.max_velocities), np.array(self.model.max_accelerations)
        return timed(curve, float(seconds), *limits, fps)

    def _seeds(self, given: tuple[Array, ...], thorough: bool) -> Iterator[Array]:
        yield from given
        if not any(np.array_equal(seed, self.home) for seed in given):
            yield self.home
        for _ in range(RANDOM_SEEDS if thorough else 0):
            yield np.clip(self._rng.normal(self.home, math.pi / 3), self.ik.low, self.ik.high)

    def _is_free(self, joints: Array) -> bool:
        return self.collisions.hit(joints) is None

    def _is_clear(self, curve: Curve) -> bool:
        points = curve(np.linspace(0, 1, 41))
        within = (points >= np.minimum(self.ik.low, points[0]) - 1e-9) & (
            points <= np.maximum(self.ik.high, points[0]) + 1e-9
        )
        return bool(within.all()) and all_free(points, self._is_free)
