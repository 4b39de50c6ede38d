"""Teleoperating a mobile robot. Its journal holds only the requested velocities, and why the drive ended."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias, cast

from simstrata.assets.mobile.loader import BUILTIN_ROBOTS, CHASE
from simstrata.assets.mobile.robot_file import ROW_RATE
from simstrata.drivers.navigation import NavigationDriver, Steering
from simstrata.episodes.recording import END
from simstrata.rollout import Driver, DriverGaveUp, Simulation, Task, roll_out
from simstrata.runs.attempt import DriverFactory, RolloutFunction, driver_generator
from simstrata.runs.collect import RunRequest, make_request
from simstrata.runs.progress import Progress, silent
from simstrata.scene.occupancy import OccupancyMap
from simstrata.tasks import find_task
from simstrata.tasks.driving import SCENARIOS, Scenario
from simstrata.tasks.driving.manual import ManualScenario
from simstrata.tasks.driving.scene_options import GENERATED, SceneOptions
from simstrata.teleop.devices.buses import DeviceError
from simstrata.teleop.journal import TakeLog
from simstrata.teleop.session import Pace, Session
from simstrata.teleop.settings import DRIVER
from simstrata.teleop.snapshot import SceneSnapshot
from simstrata.utils.errors import InputError

ReadDriveInput: TypeAlias = Callable[[str], tuple[float, float]]
"""A function that reads "keyboard" or "gamepad", and returns forward and left-turn inputs from -1 to 1."""
COMMANDS = {
    "ready": ("start", "next", "choose", "finish"),
    "recording": ("stop", "discard", "finish"),
    "failed": ("choose", "finish"),
}
"""The operator's commands in each phase. `choose` takes a scene, robot or scenario that `status` offers."""


class DriveSession(Session):
    """A teleoperation session for a mobile robot. Other threads may also read `occupancy`."""

    _rate = ROW_RATE

    def __init__(
        self,
        settings: Mapping[str, Any],
        sticks: ReadDriveInput,
        progress: Progress = silent,
        pace: Pace = time.sleep,
    ) -> None:
        """Validate `settings`, which are those of `collect`, and open the first run."""
        for key in {"export", "cluster", "max_attempts"} & settings.keys():
            raise InputError(f"--{key.replace('_', '-')} is not for driving in the browser.")
        self._settings = settings
        self._sticks = sticks
        explicit = {
            key: str(settings["options"].get(key, Scenario.model_fields[key].default))
            for key in ("scene", "robot")
        }
        self._first = self._choice = explicit | {"scenario": str(settings["task"])}
        builtin = {"scene": GENERATED, "robot": BUILTIN_ROBOTS, "scenario": SCENARIOS}
        self._choices = {
            key: list(dict.fromkeys([*names, self._first[key]])) for key, names in builtin.items()
        }
        self._fault = ""
        self._about = dict[str, Any]()
        self.occupancy: OccupancyMap | None = None
        request = self._request()
        episodes = request.settings.episodes if "episodes" in settings else None
        super().__init__(request.settings, episodes, progress, pace)
        self._open(request, _replay_drive)

    def _request(self) -> RunRequest:
        """Build the request for the current choice, without the options of a deselected scene or scenario."""
        scene, robot, scenario = self._choice.values()
        options = self._settings["options"]
        kept = set(Scenario.model_fields if scenario != self._first["scenario"] else options)
        kept -= SceneOptions.model_fields.keys() if scene != self._first["scene"] else set()
        options = {key: options[key] for key in options.keys() & kept} | {"scene": scene, "robot": robot}
        values = {"keep_failures": True, **self._settings, "task": scenario, "options": options}
        if self._choice != self._first:
            values.pop("name", None)
        self._is_manual = issubclass(find_task(scenario), ManualScenario)
        return make_request(values, suffix="" if self._is_manual else f"_{DRIVER}")

    def _open_next(self) -> None:
        try:
            self._open(self._request(), _replay_drive)
        except InputError as error:
            self._phase = "failed"
            self._message = str(error)

    def _begin(self) -> None:
        store = self._store
        if self._journal.log.steps:
            self._decide("keep", "A drive that was interrupted has been kept.")
            return
        if self._episodes is not None and store.n_kept + len(self._saver) >= self._episodes:
            self._wait_for_saves()
            if store.n_kept >= self._episodes:
                self._finishing = True
                return
        self._task = task = cast(Scenario, store.task)
        self._simulation, _ = self._start_simulation()
        world = self._simulation.world
        self._cameras = tuple(map(world.scene.camera, dict.fromkeys((CHASE, task.cameras[0]))))
        rng = driver_generator(task, store.job.seed, self._attempt)
        self._stopping = False
        if isinstance(task, ManualScenario):
            steering = task.steer(self._simulation, rng, self._read_sticks)
        else:
            steering = task.steer(self._simulation, rng)
        self._driver = NavigationDriver(self._simulation, task.model.name, self._journalled(steering))
        self.occupancy = task.occupancy
        self._about = {
            "run": str(store.path),
            "attempt": self._attempt,
            "route": [self._pixel(point) for point in world.details.get("path", [])],
            "radius": task.model.file.radius / self.occupancy.resolution,
        }
        self._phase = "ready"

    def _read_sticks(self) -> tuple[float, float]:
        try:
            self._fault = ""
            return self._sticks(self._task.name) if self._is_manual else (0.0, 0.0)
        except DeviceError as error:
            self._fault = str(error)
            return 0.0, 0.0

    def _journalled(self, steering: Steering) -> Steering:
        """Pass on and journal the commands of `steering`, until it ends, is stopped or runs out of time."""
        robot = self._task.model.name
        reason = "stopped"
        while not self._stopping:
            if self._simulation.row.time >= self._task.time_limit():
                reason = "time is up"
                break
            try:
                speed, turn_rate = map(float, next(steering))
            except StopIteration as stop:
                reason = str(stop.value or "finished")
                break
            self._journal.add(step={robot: [speed, turn_rate]})
            yield speed, turn_rate
        self._journal.add(source={END: reason})
        return reason

    def _tick(self) -> None:
        if self._phase == "ready":
            self._read_sticks()
        for _ in range(self._task.stride if self._phase == "recording" else 0):
            if self._phase == "recording":
                self._step()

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

    def _offered(self) -> tuple[str, ...]:
        return COMMANDS.get(self._phase, ())

    def _on_start(self) -> None:
        self._phase = "recording"

    def _on_stop(self) -> None:
        self._stopping = True

    def _on_next(self) -> None:
        self._decide("skipped")

    def _on_choose(self) -> None:
        """Switch scene, robot or scenario. Only offered values are accepted, so a page cannot name a file."""
        asked = self._arguments
        valid = {key: asked[key] for key, names in self._choices.items() if asked.get(key) in names}
        self._choice = self._choice | valid
        self._close()
        self._wait_for_saves()

    def _on_finish(self) -> None:
        """End the session, first stopping and keeping any take that is being recorded."""
        self._stopping = True
        while self._phase == "recording":
            self._step()
        self._finishing = True

    def _pixel(self, point: Any) -> Any:
        """Return the column and row of a point on the map's image."""
        assert self.occupancy is not None
        return self.occupancy.to_cells(point)[::-1].tolist()

    def _describe(self) -> dict[str, Any]:
        status = self._about | {"offered": self._choices, "choice": self._choice, "fault": self._fault}
        if self._phase not in ("ready", "recording"):
            return status
        assert self.occupancy is not None
        simulation = self._simulation
        x, y, yaw = self._task.whereabouts(simulation)
        self.snapshot = SceneSnapshot(simulation.world.scene, self._cameras, simulation.row.poses)
        return status | {
            "kept": self._store.n_kept,
            "seconds": simulation.row.time,
            "place": self._pixel((x, y)),
            "heading": yaw - self.occupancy.origin[2],
            "speeds": simulation.actions[self._task.model.name].tolist(),
        }


def _replay_drive(log: TakeLog) -> tuple[DriverFactory, RolloutFunction]:
    def steering(robot: str) -> Steering:
        yield from ((step[robot][0], step[robot][1]) for step in log.steps)
        return str(log.source.get(END, "interrupted") or "finished")

    def driver(task: Task, simulation: Simulation, *_: object) -> Driver:
        robot = cast(Scenario, task).model.name
        return NavigationDriver(simulation, robot, steering(robot))

    return driver, partial(roll_out, time_limit=math.inf)
