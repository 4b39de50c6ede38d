"""A world in motion, spoken to in robots' actions."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from simstrata.engines import make_engine
from simstrata.episodes.recording import Row
from simstrata.errors import InputError, unknown
from simstrata.geometry.poses import Array, to_matrix
from simstrata.motion.live import Live
from simstrata.world import CompiledWorld
from simstrata.world.mechanisms import Mechanism


class Simulation:
    def __init__(self, world: CompiledWorld, fps: int, backend: str = "mujoco") -> None:
        self.world, self.fps = world, fps
        poses, joints = world.scene.link_poses(), world.start[world.model.jnt_qposadr[world.joints]]
        self.actions = {
            name: robot.hold(robot.state(poses, joints), None) for name, robot in world.robots.items()
        }
        """By robot, the action in force."""
        self._states = [mechanism.start(world) for mechanism in world.mechanisms]
        self._tick_rate = math.lcm(fps, *(m.rate for m in world.mechanisms if m.rate))
        """Rows and the mechanisms' controllers all fall on the engine's ticks."""
        self._engine = make_engine(backend, world, self._tick_rate, self._controls())
        self.row = self._completed(self._engine.observe())
        """The present instant."""

    def states(self) -> dict[str, Array]:
        """Each robot's state columns."""
        return {
            name: r.state(self.row.poses, self.row.joint_positions) for name, r in self.world.robots.items()
        }

    def pose(self, name: str) -> Array:
        """(4, 4): where an entity, or "entity/link", is now."""
        return to_matrix(self.row.poses[self.world.scene.link(name).id - 1])

    def tool_pose(self, arm: str) -> Array:
        """(4, 4): where an arm's tool is now."""
        return Live(self.world, self.row, arm).tool

    def step(self, actions: Mapping[str, Array]) -> None:
        """Advance by one row. A robot that is not named keeps its action."""
        self._accept(actions)
        first = round(self.row.time * self._tick_rate)
        for tick in range(first, first + self._tick_rate // self.fps):
            if due := [
                i
                for i, m in enumerate(self.world.mechanisms)
                if m.rate and not tick % (self._tick_rate // m.rate)
            ]:
                seen = self.row if tick == first else self._engine.observe(motion_only=True)
                for i in due if seen.fault is None else ():
                    self._states[i] = self.world.mechanisms[i].control(
                        self.world, self._states[i], seen, self.actions
                    )
            self._engine.step(self._controls())
        row = self._engine.observe()
        if self._states and row.fault is None:
            self._states = [
                m.advance(self.world, state, row, self.actions) for m, state in self._mechanisms()
            ]
            self._weld()
        self.row = self._completed(row)

    def restore(self, engine_state: Array, actions: Mapping[str, Array]) -> None:
        """Go to a recorded row, with the actions that were in force on reaching it."""
        self._accept(actions)
        if engine_state.shape != self.row.engine_state.shape:
            raise InputError(
                f"This world's state has {self.row.engine_state.size} numbers, not {engine_state.size}."
            )
        ends = len(engine_state) - np.cumsum([len(state) for state in self._states[::-1]], dtype=int)[::-1]
        own, *self._states = np.split(engine_state.copy(), ends)
        self._engine.restore(own)
        self._weld()
        self.row = self._completed(self._engine.observe())

    def channels(self) -> dict[str, Any]:
        """What the world's mechanisms have to say of this row."""
        return {k: v for m, state in self._mechanisms() for k, v in m.channels(self.world, state).items()}

    def _mechanisms(self) -> Iterator[tuple[Mechanism, Array]]:
        return zip(self.world.mechanisms, self._states, strict=True)

    def _weld(self) -> None:
        self._engine.weld([weld for m, state in self._mechanisms() for weld in m.welds(self.world, state)])

    def _completed(self, row: Row) -> Row:
        poses = row.poses
        for mechanism, state in self._mechanisms():
            poses = mechanism.poses(self.world, state, poses)
        state = np.concatenate([row.engine_state, *self._states])
        return replace(row, poses=poses, engine_state=state, steps=self._engine.take_steps())

    def _accept(self, actions: Mapping[str, Array]) -> None:
        accepted = {name: np.array(action, dtype=np.float64) for name, action in actions.items()}
        for name, action in accepted.items():
            if name not in self.actions:
                raise unknown("robot", name, self.actions)
            if action.shape != self.actions[name].shape or not np.isfinite(action).all():
                raise InputError(
                    f"An action for {name!r} is {len(self.actions[name])} finite numbers, not {action}."
                )
        self.actions = self.actions | accepted

    def _controls(self) -> Array:
        controls = np.zeros(self.world.model.nu)
        for name, robot in self.world.robots.items():
            robot.write_controls(self.actions[name], controls)
        for mechanism, state in self._mechanisms():
            mechanism.write_controls(self.world, state, controls)
        return controls
