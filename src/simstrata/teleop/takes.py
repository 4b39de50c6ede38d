"""Takes (teleoperated attempts): stepping one live, rolling it back, and replaying it for storage."""

import math
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from simstrata.episodes.recording import Event
from simstrata.gates import GoalGate, Rejection, SafetyGate, check_divergence
from simstrata.geometry.poses import Array
from simstrata.rollout import Command, Driver, Rollout, Simulation, Task, roll_out
from simstrata.runs.attempt import DriverFactory, RolloutFunction
from simstrata.teleop.journal import Journal, TakeLog

MAX_SECONDS = 600
"""The time limit of a take in seconds, which replaces the task's own."""


class Take:
    """A teleoperated attempt in progress, resumed from the end of its journal.

    Its gates only guide the operator; `replay_arms` decides what is stored.
    """

    def __init__(self, task: Task, simulation: Simulation, journal: Journal) -> None:
        self.simulation = simulation
        self.journal = journal
        self._task = task
        self._goal = task.goal(simulation.world)
        self._rows = [simulation.row]
        self._actions = [simulation.actions]
        self._rewind(0)
        for actions in journal.log.steps:
            self._advance({name: np.array(action) for name, action in actions.items()})

    @property
    def row(self) -> int:
        """The index of the current row."""
        return len(self._rows) - 1

    @property
    def is_over(self) -> bool:
        """Whether the goal is reached, the time is up, or the take has diverged or violated a clause."""
        late = self.row >= MAX_SECONDS * self.simulation.fps
        return late or self._broken is not None or self._goal_gate.verdict() is None

    def step(self, actions: dict[str, Array]) -> None:
        """Journal one row's actions and simulate them."""
        self.journal.add(step={name: action.tolist() for name, action in actions.items()})
        self._advance(actions)

    def checkpoint(self) -> None:
        """Mark the current row as one to roll back to."""
        if self.row not in (0, *self.journal.log.checkpoints):
            self.journal.add(checkpoint=self.row)

    def roll_back(self) -> None:
        """Rewind to the last checkpoint before the current row, or to the start."""
        if self.row:
            row = max(row for row in (0, *self.journal.log.checkpoints) if row < self.row)
            self.journal.add(back=row)
            self._rewind(row)

    def erase(self) -> None:
        """Delete the journal and rewind to the start."""
        self.journal.erase()
        self._rewind(0)

    def conditions(self) -> list[tuple[str, str | None]]:
        """Return each goal condition's name, and why the current row fails it or None."""
        return [(part.name, part.failure(self.simulation.world.scene, self._rows[-1])) for part in self._goal]

    def verdict(self) -> Rejection | None:
        """Return the rejection that the take would get if it ended now, or None."""
        rejection = (
            self._broken or next(iter(self._safety_gate().finish()), None) or self._goal_gate.verdict()
        )
        return None if self.journal.log.overridden and can_override(rejection) else rejection

    def _advance(self, actions: dict[str, Array]) -> None:
        simulation = self.simulation
        simulation.step(actions)
        self._rows.append(row := simulation.row)
        self._actions.append(simulation.actions)
        self._broken = check_divergence(
            simulation.world.scene, self._rows[0], row, self.row, self._task.max_travel
        )
        if not self._broken:
            self._goal_gate.add(row)
            self._broken = self._safety.add(row)

    def _rewind(self, row: int) -> None:
        if row < self.row:
            self.simulation.restore(self._rows[row].engine_state, self._actions[row])
        del self._rows[row + 1 :], self._actions[row + 1 :]
        self._goal_gate = GoalGate(self.simulation.world.scene, self._goal)
        self._safety = self._safety_gate()
        self._broken = self._safety.violation
        for past in self._rows:
            self._goal_gate.add(past)

    def _safety_gate(self) -> SafetyGate:
        world = self.simulation.world
        gate = SafetyGate(world.scene, self._task.all_clauses(world))
        for row in self._rows:
            gate.add(row)
        return gate


def can_override(rejection: Rejection | None) -> bool:
    """Return whether the operator may override a rejection. Only the goal gate can be overridden."""
    return rejection is not None and rejection.cause.startswith("goal: ")


class PlaybackDriver:
    """A driver that replays a take's logged actions."""

    def __init__(self, log: TakeLog) -> None:
        self._steps = iter(log.steps)

    def act(self) -> Command | None:
        """Return the next logged command, or None after the last."""
        step = next(self._steps, None)
        return None if step is None else Command({name: np.array(action) for name, action in step.items()})


def replay_arms(log: TakeLog) -> tuple[DriverFactory, RolloutFunction]:
    """Return the driver and the rollout function that replay an arm's take."""
    return lambda *_: PlaybackDriver(log), partial(_roll_out_take, log)


def _roll_out_take(log: TakeLog, task: Task, simulation: Simulation, driver: Driver) -> Rollout:
    """Replay a take with `roll_out`, and add its checkpoints, success override and device details."""
    rollout = roll_out(task, simulation, driver, time_limit=math.inf)
    events = rollout.recording.events
    rejection = rollout.rejection
    override = None
    events += [Event(row, "checkpoint", "") for row in log.checkpoints if row < len(rollout.recording)]
    if log.overridden and rejection and can_override(rejection):
        events.append(Event(len(rollout.recording) - 1, "success_override", str(rejection)))
        override = asdict(rejection)
        rejection = None
    about = log.source | {"roll_backs": log.roll_backs, "success_override": override}
    return replace(rollout, rejection=rejection, details={"teleop": about})
