"""The driver that carries out a task's script."""

from collections.abc import Iterable, Iterator

import numpy as np

from simstrata.errors import InputError
from simstrata.geometry.poses import Array
from simstrata.motion import Grip, Move, Segment
from simstrata.motion.ik import ArmIk
from simstrata.motion.paths import minimum_jerk, straight_path
from simstrata.rollout import Command, DriverGaveUp, Simulation

MAX_MISS = 0.005
"""A tool pose that the arm misses by more than this, in metres or radians, is out of reach."""
ARRIVED = 0.002
"""A move ends once the tool is this near its target."""
MAX_SETTLING = 1.0
"""Seconds to wait for that; the servos trail their targets."""


class ScriptedDriver:
    def __init__(self, simulation: Simulation, script: Iterable[Segment]) -> None:
        self._simulation = simulation
        self._solvers: dict[str, ArmIk] = {}
        self._commands = self._follow(script)

    def act(self) -> Command | None:
        return next(self._commands, None)

    def _follow(self, script: Iterable[Segment]) -> Iterator[Command]:
        for segment in script:
            for i, actions in enumerate(self._actions(segment)):
                yield Command(actions, {"subtask": segment.label}, {} if i else {"subtask": segment.label})

    def _actions(self, segment: Segment) -> Iterator[dict[str, Array]]:
        if isinstance(segment, Move):
            return self._move(segment, self._arm(segment.arm))
        if isinstance(segment, Grip):
            return self._grip(segment, self._arm(segment.arm))
        return ({} for _ in range(round(segment.seconds * self._simulation.fps)))

    def _arm(self, name: str | None) -> str:
        world = self._simulation.world
        if name is None and len(world.robots) != 1:
            raise InputError(f"A segment must name its arm. Choices: {', '.join(world.robots) or 'none'}.")
        return world.arm(name or next(iter(world.robots))).name

    def _move(self, move: Move, arm: str) -> Iterator[dict[str, Array]]:
        simulation = self._simulation
        if arm not in self._solvers:
            self._solvers[arm] = ArmIk(simulation.world, arm)
        solver, plan = self._solvers[arm], []
        for pose in straight_path(solver.tool_pose, move.target, move.speed, simulation.fps):
            joints, miss = solver.solve(pose)
            if miss > MAX_MISS:
                target = ", ".join(f"{value:.2f}" for value in move.target[:3, 3])
                raise DriverGaveUp("unreachable", f"{arm} cannot take its tool to ({target}) to {move.label}")
            plan.append({arm: np.append(joints, simulation.actions[arm][-1])})
        yield from plan
        for _ in range(round(MAX_SETTLING * simulation.fps)):
            distance = np.linalg.norm(simulation.tool_pose(arm)[:3, 3] - move.target[:3, 3])
            if distance < ARRIVED:
                return
            yield {}
        raise DriverGaveUp(
            "blocked", f"{arm} stopped {1000 * distance:.0f} mm short while trying to {move.label}"
        )

    def _grip(self, grip: Grip, arm: str) -> Iterator[dict[str, Array]]:
        action = self._simulation.actions[arm]
        for progress in minimum_jerk(grip.seconds, self._simulation.fps):
            yield {arm: np.append(action[:-1], action[-1] + progress * (grip.opening - action[-1]))}
