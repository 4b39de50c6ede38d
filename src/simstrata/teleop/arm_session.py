"""An arm teleoperation session: the operator records one take after another, at the task's control rate."""

import math
import queue
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Literal, TypeAlias

import numpy as np

from simstrata.gates import Rejection
from simstrata.geometry.poses import to_matrix
from simstrata.rollout import Simulation
from simstrata.runs.attempt import sample_attempt
from simstrata.runs.collect import RunRequest
from simstrata.runs.ledger import Summary
from simstrata.runs.progress import Progress, silent
from simstrata.teleop.devices.buses import DeviceError
from simstrata.teleop.devices.leader import Leader
from simstrata.teleop.journal import Decision
from simstrata.teleop.mappings import (
    InputMapper,
    JointMirrorMapper,
    PoseDeltaMapper,
    Sticks,
    TeleopMapping,
    ToolVelocityMapper,
    mapping_name,
)
from simstrata.teleop.settings import TeleopPlan
from simstrata.teleop.snapshot import SceneSnapshot, live_cameras
from simstrata.teleop.take_saver import open_saver
from simstrata.teleop.take_store import RESUME_HINT, TakeStore
from simstrata.teleop.takes import Take, can_override
from simstrata.utils.files import write_error
from simstrata.world.robots import Arm

Phase: TypeAlias = Literal["loading", "ready", "recording", "paused", "ended", "saving", "finished"]

MAX_LAG = 0.2
"""The most lag, in seconds, that the loop catches up on. Beyond that, simulated time falls behind."""

_MOVING_ON = ("retry", "next", "finish")
COMMANDS: dict[Phase, tuple[str, ...]] = {
    "ready": ("start", "arm", "next", "finish"),
    "recording": ("start", "grip", "arm", "checkpoint", "back", "succeed", *_MOVING_ON),
    "paused": ("start", "arm", "checkpoint", "back", "succeed", *_MOVING_ON),
    "ended": ("keep", "discard", "back", "succeed", *_MOVING_ON),
}
"""The operator's commands that are valid in each phase.

`start` also pauses. `view` is valid in all of them.
"""


class ArmSession:
    """A teleoperation session for arms.

    One thread calls `run`. Other threads call `command`, and read `status` and `sight`.
    """

    def __init__(
        self,
        plan: TeleopPlan,
        device: Leader | Sticks,
        progress: Progress = silent,
        pace: Callable[[float], object] = time.sleep,
    ) -> None:
        """`pace` is called after each loop iteration, with the seconds until the next one is due."""
        self._plan = plan
        self._device = device
        self._progress = progress
        self._pace = pace
        self._feel = TeleopMapping(
            **{name: getattr(plan.settings, name) for name in TeleopMapping.model_fields}
        )
        self._commands: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._phase: Phase = "loading"
        self._message = ""
        self._finishing = False
        self._leaving = False
        self._times: deque[float] = deque(maxlen=60)
        self.status: dict[str, Any] = {"phase": self._phase, "commands": []}
        self.sight: SceneSnapshot | None = None

    def command(self, name: str) -> None:
        """Queue an operator's command.

        It is ignored if it is not valid in the phase in which it is handled.
        """
        self._commands.put(name)

    def run(self) -> list[Summary]:
        """Record until the operator finishes or the plan is done, store the takes, and return summaries."""
        closing: list[Future[Summary | None]] = []
        with open_saver(self._plan.settings) as self._saver:
            for request in self._plan.requests:
                if self._finishing or self._plan.is_done(request):
                    continue
                self._publish("loading")
                self._shelf = TakeStore(request, self._plan.episodes, self._progress)
                try:
                    self._fill(request)
                except OSError as error:
                    raise write_error(request.path, error, RESUME_HINT) from error
                finally:
                    closing.append(self._saver.close_later(self._shelf))
            self._wait_for_saves()
        self.status = self.status | {"unfinished": bool(self._plan.unfinished_runs())}
        self._publish("finished")
        return [summary for closed in closing if (summary := closed.result())]

    def _fill(self, request: RunRequest) -> None:
        shelf = self._shelf
        wanted = self._plan.episodes
        self._leaving = False
        for attempt in (left := shelf.waiting()):
            self._saver.store(shelf, attempt)
        if left:  # The run's episode count is known only once these are stored.
            self._wait_for_saves()
        self._kept = shelf.n_kept
        while not (self._finishing or self._leaving):
            attempt = shelf.next_attempt()
            if wanted is not None and self._kept >= wanted and shelf.may_fail(attempt):
                return
            self._begin(request, attempt)
            self._record()
            if self._take.journal.log.decision:
                shelf.hand_over(attempt)
                self._saver.store(shelf, attempt)

    def _wait_for_saves(self) -> None:
        while self._saver.check():
            self._publish("saving")
            self._pace(0.05)

    def _begin(self, request: RunRequest, attempt: int) -> None:
        shelf = self._shelf
        job = self._shelf.job
        self._publish("loading")
        world, prompt, _ = sample_attempt(shelf.task, job.randomise, job.seed, attempt, job.backend)
        self._arms = deque(name for name, robot in world.robots.items() if isinstance(robot, Arm))
        kind = self._device.kind if isinstance(self._device, Leader) else None
        self._mapping_names = {name: mapping_name(kind, world.arm(name).model) for name in self._arms}
        self._attempt = attempt
        self._cameras = live_cameras(job.render_settings.shots(world.scene), world.scene)
        self._take = Take(shelf.task, Simulation(world, shelf.task.fps, job.backend), shelf.journal(attempt))
        place = [self._plan.requests.index(request) + 1, len(self._plan.requests)]
        self._about = {"task": shelf.task.name, "prompt": prompt, "run": str(shelf.path), "place": place}
        self._verdict: Rejection | None = None
        self._done = False
        self._phase = "ready"
        if self._take.row:
            self._halt("An unfinished recording was found. Go on with it, or retry to start fresh.")
            if self._take.is_over or self._take.journal.log.overridden:
                self._end()
        while not self._commands.empty():  # These were meant for the previous take.
            self._finishing |= self._commands.get() == "finish"

    def _record(self) -> None:
        due = time.monotonic()
        period = 1 / self._take.simulation.fps
        while not self._finishing:
            self._saver.check()
            while not self._commands.empty():
                if (name := self._commands.get()) in self._offered():
                    self._message = ""
                    getattr(self, f"_on_{name}")()
                if self._done or self._finishing:
                    self._publish("loading")
                    return
            if self._phase == "recording":
                self._step()
            self._publish(self._phase)
            due = max(due + period, time.monotonic() - MAX_LAG)
            self._pace(max(due - time.monotonic(), 0.0))

    def _step(self) -> None:
        try:
            action = self._mapping.act()
        except DeviceError:
            if isinstance(self._device, Leader):  # It may reconnect in a different pose.
                self._halt("The device was lost, so the robot paused. The recording is kept.")
            self._times.clear()
            return
        self._take.step({self._arms[0]: action})
        self._times.append(time.monotonic())
        if self._take.is_over:
            self._end()

    def _halt(self, message: str = "") -> None:
        self._phase = "paused" if self._take.row else "ready"
        self._message = message
        self._verdict = None

    def _end(self) -> None:
        self._verdict = self._take.verdict()
        self._phase = "ended"

    def _offered(self) -> list[str]:
        offered = {"view", *COMMANDS[self._phase]} if self._phase in COMMANDS else set()
        if self._phase == "ended":
            offered -= set() if can_override(self._verdict) else {"succeed"}
            offered -= {"keep"} if self._verdict and not self._keeps_failures() else set()
            offered |= {"start"} if not self._take.is_over else set()
        if offered and len(self._arms) == 1:
            offered -= {"arm"}
        return sorted(offered)

    def _keeps_failures(self) -> bool:
        return not self._plan.settings.only_successes and self._shelf.may_fail(self._attempt)

    def _decide(self, decision: Decision) -> None:
        """Record the decision on this take.

        A take that must fill a gap in the run is retried, not dropped.
        """
        if decision != "keep" and not self._shelf.may_fail(self._attempt):
            self._on_retry()
            self._message = "This layout's episode is missing or damaged, so it must be recorded again."
            return
        self._kept += decision == "keep" and self._verdict is None
        self._take.journal.add(decision=decision)
        self._done = True

    def _on_start(self) -> None:
        if self._phase == "recording":
            self._halt()
            return
        name = self._arms[0]
        device = self._device
        settings = self._plan.settings
        common = self._take.simulation, name, self._feel
        try:
            device.read()
            if isinstance(device, Leader):
                kind = (
                    JointMirrorMapper if self._mapping_names[name] == "joint mirroring" else PoseDeltaMapper
                )
                self._mapping: InputMapper = kind(*common, device)
            else:
                self._mapping = ToolVelocityMapper(*common, device, self._heading())
        except DeviceError:
            self._message = "It cannot start until the device is there."
            return
        source = {"device": settings.device, "mapping": self._mapping_names[name]} | self._feel.model_dump()
        self._take.journal.add(source=source)
        self._phase = "recording"
        self._verdict = None
        self._times.clear()

    def _on_grip(self) -> None:
        self._mapping.closed = not self._mapping.closed

    def _on_view(self) -> None:
        self._cameras = self._cameras[::-1]
        if self._phase == "recording" and isinstance(self._mapping, ToolVelocityMapper):
            self._mapping.face(self._heading())

    def _on_arm(self) -> None:
        self._arms.rotate(-1)
        self._halt()

    def _on_checkpoint(self) -> None:
        self._take.checkpoint()

    def _on_back(self) -> None:
        self._take.roll_back()
        self._halt(f"Rolled back to {self._take.row / self._take.simulation.fps:.1f} s.")

    def _on_succeed(self) -> None:
        if rejection := self._take.verdict():
            if not can_override(rejection):
                self._message = f"Only the goal can be overridden, and this fails otherwise ({rejection})."
                return
            self._take.journal.add(override=True)
        self._end()

    def _on_retry(self) -> None:
        self._take.erase()
        self._halt()

    def _on_keep(self) -> None:
        self._decide("keep")

    def _on_discard(self) -> None:
        self._decide("discarded")

    def _on_next(self) -> None:
        """Move on to a family's next task or, for a single task, to its next layout."""
        self._wind_up()
        if self._plan.settings.family is not None:
            self._leaving = self._done = True
        elif not self._take.row:
            self._decide("skipped")
        elif not self._done:  # Attempts are committed in order, so this one cannot be left open.
            self._message = (
                "This take is not a success, so it cannot be kept. Go on with it, or discard it to move on."
            )

    def _on_finish(self) -> None:
        self._wind_up()
        self._finishing = True

    def _wind_up(self) -> None:
        """End and keep the current take.

        One that the run cannot store stays in its journal, to be resumed.
        """
        if not self._take.row:
            self._take.erase()
            return
        self._end()
        if self._verdict is None or self._keeps_failures():
            self._decide("keep")

    def _heading(self) -> float:
        """Return the yaw of the world axis closest to "away" in the main view, or "up" in a top-down view."""
        camera = self._cameras[0]
        carrier = self._take.simulation.pose(camera.link) if camera.link else np.eye(4)
        x, y = (carrier @ to_matrix(camera.pose))[:2, 0]
        return math.pi / 2 * (round(math.atan2(y, x) / (math.pi / 2)) + 1)

    def _publish(self, phase: Phase) -> None:
        self._phase = phase
        status = {"phase": phase, "commands": self._offered(), "saving": len(self._saver)}
        if phase not in COMMANDS:
            self.status = self.status | status
            return
        take = self._take
        name = self._arms[0]
        times = self._times
        simulation = take.simulation
        log = take.journal.log
        fault = ""
        gaps = None
        try:
            self._device.read()
        except DeviceError as error:
            fault = str(error)
        lost = bool(fault)
        with suppress(DeviceError):
            if isinstance(self._device, Leader):
                fault = self._device.sample().alert
                if phase != "recording" and self._mapping_names[name] == "joint mirroring":
                    degrees = np.degrees(self._device.read().joints - simulation.actions[name][:-1])
                    gaps = list(zip(self._device.kind.joints, degrees.round().tolist(), strict=True))
        self.sight = SceneSnapshot(simulation.world.scene, self._cameras, simulation.row.poses)
        self.status = status | self._about | {
            "message": self._message,
            "attempt": self._attempt,
            "row": take.row,
            "fps": simulation.fps,
            "rate": (len(times) - 1) / (times[-1] - times[0]) if len(times) > 10 else None,
            "checkpoints": list(log.checkpoints),
            "goal": take.conditions(),
            "verdict": self._verdict and str(self._verdict),
            "overridden": log.overridden,
            "kept": self._kept,
            "wanted": self._plan.episodes,
            "device": self._plan.settings.device,
            "lost": lost,
            "fault": fault,
            "arm": name,
            "mapping": self._mapping_names[name],
            "gaps": gaps,
        }  # fmt: skip
