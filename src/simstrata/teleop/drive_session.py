"""Teleoperating a mobile robot in real time."""

import queue
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from simstrata.assets.mobile.loader import BUILTIN_ROBOTS, CHASE
from simstrata.assets.mobile.robot_file import ROW_RATE
from simstrata.drivers.navigation import NavigationDriver, Steering
from simstrata.episodes.recording import END
from simstrata.rollout import DriverGaveUp, Simulation
from simstrata.runs.attempt import driver_generator, sample_attempt
from simstrata.runs.collect import RunRequest, make_request
from simstrata.runs.ledger import Summary
from simstrata.runs.progress import Progress, silent
from simstrata.scene.occupancy import OccupancyMap
from simstrata.tasks import find_task
from simstrata.tasks.driving import SCENARIOS, Scenario
from simstrata.tasks.driving.manual import ManualScenario
from simstrata.tasks.driving.scene_options import GENERATED, SceneOptions
from simstrata.teleop.arm_session import MAX_LAG
from simstrata.teleop.devices.buses import DeviceError
from simstrata.teleop.drive_journal import journalled
from simstrata.teleop.journal import Decision
from simstrata.teleop.settings import DRIVER
from simstrata.teleop.snapshot import SceneSnapshot
from simstrata.teleop.take_saver import open_saver
from simstrata.teleop.take_store import RESUME_HINT, TakeStore
from simstrata.utils.errors import InputError
from simstrata.utils.files import write_error

ReadDriveInput: TypeAlias = Callable[[str], tuple[float, float]]
"""A function that reads "keyboard" or "gamepad", and returns forward and left-turn inputs from -1 to 1."""

COMMANDS = {
    "ready": ("start", "next", "choose", "finish"),
    "recording": ("stop", "discard", "finish"),
    "failed": ("choose", "finish"),
}


class DriveSession:
    """A teleoperation session for a mobile robot.

    One thread calls `run`. Other threads call `command`, and read `status`, `sight` and `occupancy`.
    """

    def __init__(
        self,
        settings: Mapping[str, Any],
        sticks: ReadDriveInput,
        progress: Progress = silent,
        pace: Callable[[float], object] = time.sleep,
    ) -> None:
        """Take `collect`'s settings. `pace` is called after each loop iteration with the seconds to wait."""
        for key in {"export", "cluster", "max_attempts"} & settings.keys():
            raise InputError(f"--{key.replace('_', '-')} is not for driving in the browser.")
        self._settings = settings
        self._sticks = sticks
        self._progress = progress
        self._pace = pace
        given = {
            key: str(settings["options"].get(key, Scenario.model_fields[key].default))
            for key in ("scene", "robot")
        }
        self._first = self._choice = given | {"scenario": str(settings["task"])}
        builtin = {"scene": GENERATED, "robot": BUILTIN_ROBOTS, "scenario": SCENARIOS}
        self._offered = {
            key: list(dict.fromkeys([*names, self._first[key]])) for key, names in builtin.items()
        }
        self._commands: queue.SimpleQueue[Mapping[str, Any]] = queue.SimpleQueue()
        self._phase = "loading"
        self._message = ""
        self._fault = ""
        self._about = dict[str, Any]()
        self._summaries: dict[Path, Summary] = {}
        self.status: dict[str, Any] = {"phase": self._phase, "commands": []}
        self.sight: SceneSnapshot | None = None
        self.occupancy: OccupancyMap | None = None
        self._workers = self._request().settings
        self._episodes = self._workers.episodes if "episodes" in settings else None
        self._shelf: TakeStore | None = self._open()

    def command(self, message: Mapping[str, Any]) -> None:
        """Queue {"command": name}. For `choose`, add a scene, robot or scenario that `status` offers."""
        self._commands.put(message)

    def run(self) -> list[Summary]:
        """Record until the operator finishes or the run is full, store the takes, and return summaries."""
        with open_saver(self._workers) as self._saver:
            try:
                self._resume()
                due = time.monotonic()
                while self._phase != "finished":
                    self._turn()
                    due = max(due + 1 / ROW_RATE, time.monotonic() - MAX_LAG)
                    self._pace(max(due - time.monotonic(), 0.0))
            except BaseException as error:
                if self._shelf:
                    self._saver.close_later(self._shelf)
                if self._shelf and isinstance(error, OSError):
                    raise write_error(self._shelf.path, error, RESUME_HINT) from error
                raise
        return list(self._summaries.values())

    def _request(self) -> RunRequest:
        """Build the request for the current choice, without the options of a deselected scene or scenario."""
        scene, robot, scenario = self._choice.values()
        options = dict(self._settings["options"])
        kept = set(Scenario.model_fields if scenario != self._first["scenario"] else options)
        kept -= SceneOptions.model_fields.keys() if scene != self._first["scene"] else set()
        options = {key: options[key] for key in options.keys() & kept} | {"scene": scene, "robot": robot}
        given = {"keep_failures": True, **self._settings, "task": scenario, "options": options}
        if self._choice != self._first:
            given.pop("name", None)
        return make_request(
            given, suffix="" if issubclass(find_task(scenario), ManualScenario) else f"_{DRIVER}"
        )

    def _open(self) -> TakeStore:
        return TakeStore(self._request(), self._episodes, self._progress)

    def _resume(self) -> None:
        """Store the takes that an earlier command left unfinished, and set up the next attempt."""
        assert self._shelf is not None
        for attempt in self._shelf.waiting():
            self._saver.store(self._shelf, attempt)
        self._attempt = self._shelf.next_attempt()
        self._journal = self._shelf.journal(self._attempt)
        if self._journal.log.steps:
            self._decide("keep", "A drive that was interrupted has been kept.")
        else:
            self._begin()

    def _begin(self) -> None:
        assert self._shelf is not None and isinstance(self._shelf.task, Scenario)
        shelf = self._shelf
        task = self._shelf.task
        wanted = self._episodes
        if wanted is not None and shelf.n_kept + len(self._saver) >= wanted:
            self._wait_for_saves()
            if shelf.n_kept >= wanted:
                self._on_finish()
                return
        self._task = task
        job = shelf.job
        self._attempt = shelf.next_attempt()
        world = sample_attempt(task, job.randomise, job.seed, self._attempt, job.backend)[0]
        self._simulation, self._journal = (
            Simulation(world, task.fps, job.backend),
            shelf.journal(self._attempt),
        )
        self._cameras = tuple(map(world.scene.camera, dict.fromkeys((CHASE, task.cameras[0]))))
        rng = driver_generator(task, job.seed, self._attempt)
        self._stopping = False
        steering = self._by_hand() if isinstance(task, ManualScenario) else task.steer(self._simulation, rng)
        self._driver = NavigationDriver(
            self._simulation,
            task.model.name,
            journalled(self._until_stopped(steering), task.model.name, self._journal),
        )
        self.occupancy = task.occupancy
        route = world.details.get("path", [])
        self._about = {"run": str(shelf.path), "attempt": self._attempt, "route": self._on_map(route)}
        self._about["radius"] = task.model.file.radius / self.occupancy.resolution
        self._phase = "ready"

    def _by_hand(self) -> Steering:
        file = self._task.model.file
        while True:
            forward, turn = self._read_sticks()
            yield forward * file.max_speed, turn * file.max_turn_rate

    def _read_sticks(self) -> tuple[float, float]:
        try:
            self._fault = ""
            return self._sticks(self._task.name) if isinstance(self._task, ManualScenario) else (0.0, 0.0)
        except DeviceError as error:
            self._fault = str(error)
            return 0.0, 0.0

    def _until_stopped(self, steering: Steering) -> Steering:
        while not self._stopping:
            if self._simulation.row.time >= self._task.time_limit():
                return "time is up"
            try:
                speeds = next(steering)
            except StopIteration as stop:
                return str(stop.value or "finished")
            yield speeds
        return "stopped"

    def _turn(self) -> None:
        self._saver.check()
        while not self._commands.empty():
            message = self._commands.get()
            if (name := message.get("command")) in COMMANDS.get(self._phase, ()):
                self._message = ""
                getattr(self, f"_on_{name}")(*[message] * (name == "choose"))
        if self._phase == "ready":
            self._read_sticks()
        for _ in range(self._task.stride if self._phase == "recording" else 0):
            if self._phase == "recording":
                self._step()
        self._publish(self._phase)

    def _step(self) -> None:
        try:
            command = self._driver.act()
        except DriverGaveUp as mishap:
            self._decide("keep", f"The drive ended, and does not count: {mishap.detail}.")
            return
        if command is None:
            self._decide("keep", f"The drive ended: {self._journal.log.source[END]}.")
        else:
            self._simulation.step(command.actions)

    def _decide(self, decision: Decision, message: str = "") -> None:
        """Keep or drop the take, and start the next.

        One that must fill a gap in the run is repeated instead.
        """
        assert self._shelf is not None
        if decision == "keep" or self._shelf.may_fail(self._attempt):
            self._journal.add(decision=decision)
            self._shelf.hand_over(self._attempt)
            self._saver.store(self._shelf, self._attempt)
        else:
            self._journal.erase()
            message = "This start's episode is missing or damaged, so it must be recorded again."
        self._message = message
        self._begin()

    def _wait_for_saves(self) -> None:
        while self._saver.check():
            self._publish("saving")
            self._pace(0.05)

    def _close(self) -> None:
        self._wait_for_saves()
        if self._shelf is not None:
            shelf = self._shelf
            self._shelf = None
            if summary := shelf.close():
                self._summaries[shelf.path] = summary

    def _on_start(self) -> None:
        self._phase = "recording"

    def _on_stop(self) -> None:
        self._stopping = True

    def _on_discard(self) -> None:
        self._decide("discarded")

    def _on_next(self) -> None:
        self._decide("skipped")

    def _on_choose(self, message: Mapping[str, Any]) -> None:
        """Switch scene, robot or scenario. Only offered values are accepted, so a page cannot name a file."""
        self._choice = {
            k: message[k] if message.get(k) in self._offered[k] else v for k, v in self._choice.items()
        }
        self._close()
        self._publish("loading")
        try:
            self._shelf = self._open()
        except InputError as error:
            self._phase = "failed"
            self._message = str(error)
            return
        self._resume()

    def _on_finish(self) -> None:
        """End the session, first stopping and keeping any take that is being recorded."""
        self._stopping = True
        while self._phase == "recording":
            self._step()
        self._close()
        self._publish("finished")

    def _on_map(self, points: Any) -> list[list[int]]:
        assert self.occupancy is not None
        return [self.occupancy.to_cells(point)[::-1].tolist() for point in points]

    def _publish(self, phase: str) -> None:
        self._phase = phase
        shelf = self._shelf
        status = self._about | {"phase": phase, "commands": COMMANDS.get(phase, ()), "message": self._message}
        status |= {
            "offered": self._offered,
            "choice": self._choice,
            "saving": len(self._saver),
            "fault": self._fault,
        }
        if shelf is not None and phase in ("ready", "recording"):
            assert self.occupancy is not None
            simulation = self._simulation
            x, y, yaw = self._task.whereabouts(self._simulation)
            self.sight = SceneSnapshot(simulation.world.scene, self._cameras, simulation.row.poses)
            status |= {
                "kept": shelf.n_kept,
                "seconds": simulation.row.time,
                "place": self._on_map([(x, y)])[0],
            }
            status |= {
                "heading": yaw - self.occupancy.origin[2],
                "speeds": simulation.actions[self._task.model.name].tolist(),
            }
        self.status = status
