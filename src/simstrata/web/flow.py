"""The guided flow of `simstrata ui`, which leads from choosing a device to a LeRobot dataset.

All work is done on the thread that calls `run`. A page's request, such as {"do": "choose", "device":
"so101"}, calls `_on_choose(device=...)` if the current step allows it. A request that `Flow` has no such
method for calls the method of that name on the step's own object.
"""

import queue
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError, validate_call

from simstrata.episodes import layout
from simstrata.formats.common.options import ExportOptions
from simstrata.runs.export import export_dataset
from simstrata.runs.progress import prepare_renderer
from simstrata.runs.render_settings import RenderSettings
from simstrata.runs.settings import EpisodeCount, validate_command_settings
from simstrata.teleop.arm_session import ArmSession
from simstrata.teleop.devices.buses import DeviceError, serial_ports
from simstrata.teleop.devices.device_files import device_path, read_device_file
from simstrata.teleop.devices.leader import DeviceSettings, Leader
from simstrata.teleop.devices.leader_models import LEADER_MODELS
from simstrata.teleop.projects import Project, episodes_of
from simstrata.teleop.settings import make_plan
from simstrata.teleop.snapshot import SceneSnapshot
from simstrata.utils.errors import SimstrataError, format_validation_error
from simstrata.web.controls import Controls
from simstrata.web.flow_calibration import CalibrationStep
from simstrata.web.flow_generation import GenerationStep
from simstrata.web.flow_review import ReviewStep
from simstrata.web.flow_settings import TASK, SettingsStep
from simstrata.web.live_view import BrowserSticks, LiveRenderer, stream_to_page
from simstrata.web.server import Server
from simstrata.web.sockets import Message

TICK = 1 / 100
UNFINISHED = "A recording was left unfinished. Record another to go on with it."

_REQUESTS = {
    "welcome": ("resume", "fresh"),
    "device": ("choose", "connect", "device_done"),
    "calibrate": ("begin", "rerecord", "reset", "edit", "apply", "to_device", "to_settings"),
    "settings": ("set", "defaults", "shuffle", "to_device", "record_anew", "to_generate"),
    "review": (
        *("play", "seek", "watch", "export", "record_more", "record_anew"),
        *("to_generate", "to_recorded", "to_generated", "to_settings"),
    ),
    "generate": ("generate", "to_recorded"),
}


class Flow:
    """The state machine behind the guided flow's page."""

    def __init__(self, out: Path, render_settings: dict[str, Any]) -> None:
        """Keep projects under `out`. `render_settings` are those of `collect`, for the stored episodes."""
        validate_command_settings(RenderSettings, render_settings)
        self._out = layout.absolute(out)
        self._render_settings = render_settings
        self._requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._controls = Controls()
        self._renderer = LiveRenderer()
        self._project = Project.latest(self._out)
        self._device = DeviceSettings()
        self._setup = dict[str, Any]()
        self._leader: Leader | None = None
        self._session: ArmSession | None = None
        self._generation = GenerationStep()
        self._current: object = None
        self._error = ""
        self._busy = ""
        self._resuming = False
        self._step = "welcome" if self._project else "device"
        self._on_choose("keyboard")
        self._shown = self._poll_step()

    def attach(self, server: Server) -> None:
        """Register the flow's socket with a server that serves flow.html."""
        server.on_socket("/flow", lambda socket: stream_to_page(socket, self._page_state, self._receive))

    def run(self) -> None:
        """Handle the page's requests on this thread until Ctrl-C."""
        try:
            prepare_renderer(self._progress)
            while True:
                self._busy = ""
                with suppress(queue.Empty):
                    self._serve(self._requests.get(timeout=TICK))
                self._shown = self._poll_step()
        finally:
            self._disconnect()

    def _receive(self, message: Message) -> None:
        """Receive a page's message. This runs on the page's thread."""
        self._controls.update(message)
        if session := self._session:
            if isinstance(name := message.get("command"), str):
                session.command(name)
        elif message.get("do") == "stop":
            self._generation.stop()
        elif "do" in message and not self._generation.state["running"]:
            self._requests.put(message)

    def _page_state(self) -> tuple[Message, list[bytes]]:
        """Return the status and images to send to a page. This runs on the page's thread."""
        step, state, snapshot = self._shown
        if session := self._session:
            step = "record"
            state = session.status
            snapshot = session.snapshot
        elif step == "generate":
            state = self._generation.state
        about = {"error": self._error, "busy": self._busy, "calibrates": self._device.device in LEADER_MODELS}
        return about | {"step": step, "state": state}, self._renderer.images(snapshot)

    def _serve(self, request: Message) -> None:
        if (name := request.pop("do")) in _REQUESTS[self._step]:
            self._error = ""
            try:
                handler = getattr(self, f"_on_{name}", None) or getattr(self._current, name)
                validate_call(handler)(**request)
            except ValidationError as error:
                self._error = format_validation_error(error)
            except SimstrataError as error:
                self._error = str(error)

    def _progress(self, stage: str, done: int, total: int, note: str = "") -> None:
        self._busy = f"{stage}: {done} of {total}" if done < total else ""

    def _poll_step(self) -> tuple[str, Message, SceneSnapshot | None]:
        step = self._step
        project = self._project
        if step == "welcome" and project:
            held = {"unfinished": project.is_unfinished, "episodes": len(project.episodes)}
            return step, held | {"path": str(project.path)}, None
        if step == "device":
            return step, self._look_at_device(), None
        if step == "calibrate":
            return step, self._calibrating.poll(), self._calibrating.snapshot
        if step == "settings":
            return step, self._settings.poll() | {"can_reuse": self._can_reuse()}, self._settings.snapshot
        if step == "review" and project:
            recorded = self._review.run == project.recorded
            generation = self._generation
            about: Message = {
                "of": "recorded" if recorded else "generated",
                "has_generated": self._has_generated,
            }
            waiting = [UNFINISHED] if project.is_unfinished else []
            about |= {
                "note": "" if recorded else generation.note,
                "advice": waiting if recorded else generation.advice,
            }
            return step, self._review.poll() | about, self._review.snapshot
        return step, {}, None

    def _look_at_device(self) -> Message:
        name = self._device.device
        fault = self._fault
        try:
            if self._leader or name not in LEADER_MODELS:
                (self._leader or BrowserSticks(self._controls, name)).read()
                fault = ""
        except DeviceError as error:
            fault = str(error)
        kinds = {
            "is_leader": name in LEADER_MODELS,
            "can_bridge": name in LEADER_MODELS and LEADER_MODELS[name].chain is not None,
        }
        about = {"ports": self._ports, "fault": fault, "about": self._leader.about if self._leader else {}}
        return self._device.model_dump(include={"device", "serial", "bridge"}) | kinds | about

    def _can_reuse(self) -> bool:
        project = self._project
        return bool(project and project.episodes and project.setup["options"]["arm"] == self._settings.arm)

    def _disconnect(self) -> None:
        if self._leader:
            self._leader.close()
        self._leader = None

    def _on_resume(self) -> None:
        assert self._project
        self._setup = self._project.setup
        self._device = validate_command_settings(
            DeviceSettings, {k: v for k, v in self._setup.items() if k in DeviceSettings.model_fields}
        )
        self._on_record_more() if self._project.is_unfinished else self._on_to_recorded()

    def _on_fresh(self) -> None:
        self._project = None
        self._step = "device"

    def _on_choose(self, device: str) -> None:
        """Select a device and suggest its port, which is not opened until the user confirms it."""
        self._disconnect()
        self._device = validate_command_settings(DeviceSettings, {"device": device})
        self._ports = list[str]()
        self._fault = "Not connected yet. Give its port, and press Connect."
        if kind := LEADER_MODELS.get(device):
            self._ports = serial_ports()
            path = device_path(kind, False)
            known = read_device_file(path, kind).serial if path.exists() else None
            self._device = self._device.changed(serial=known or next(iter(self._ports), None))

    def _on_connect(self, serial: str | None, bridge: str | None) -> None:
        self._disconnect()
        self._busy = "Looking for the arm…"
        try:
            connection = {"bridge": bridge} if bridge else {"serial": serial or None}
            self._device = validate_command_settings(
                DeviceSettings, {"device": self._device.device} | connection
            )
            self._leader = Leader(self._device)
            self._leader.file = self._leader.file.changed(serial=self._leader.about.get("serial"))
        except SimstrataError as error:
            self._fault = str(error)

    def _on_device_done(self) -> None:
        if self._look_at_device()["fault"]:
            return
        if self._resuming:
            self._on_record_more()
        elif self._leader:
            self._busy = "Loading the robot…"
            self._current = self._calibrating = CalibrationStep(self._leader)
            self._step = "calibrate"
            self._renderer.images(self._calibrating.snapshot)  # Before the countdown, which it would use up.
        else:
            self._on_to_settings()

    def _on_to_device(self) -> None:
        self._step = "device"

    def _on_to_settings(self) -> None:
        self._busy = "Loading the scene…"
        self._current = self._settings = SettingsStep(self._device.device, self._setup)
        self._step = "settings"

    def _on_set(self, options: dict[str, Any] | None = None, teleop: dict[str, Any] | None = None) -> None:
        self._settings.change(options or {}, teleop or {})
        with suppress(SimstrataError):
            self._setup = self._settings.setup

    def _on_defaults(self, arm: str | None = None) -> None:
        self._setup = {"options": {"arm": arm or self._settings.arm}}
        self._on_to_settings()

    def _on_record_anew(self) -> None:
        if self._step == "settings":
            self._setup = self._settings.setup
        device = self._device.model_dump(mode="json", exclude_none=True)
        own = {
            key: value
            for key, value in self._setup.items()
            if key not in (*DeviceSettings.model_fields, *RenderSettings.model_fields)
        }
        self._project = Project.create(self._out, own | device | self._render_settings)
        self._on_record_more()

    def _on_record_more(self) -> None:
        """Record one more demonstration, resuming an unfinished one if there is one."""
        project = self._project
        name = self._device.device
        assert project
        if name in LEADER_MODELS and not self._leader:
            self._on_connect(self._device.serial, self._device.bridge)
        self._resuming = name in LEADER_MODELS and not self._leader
        if self._resuming:
            self._step = "device"
            return
        if self._leader:
            self._leader.check_calibrated()
        setup = {key: value for key, value in project.setup.items() if key not in DeviceSettings.model_fields}
        where = {"out": project.path, "name": project.recorded.name, "episodes": len(project.episodes) + 1}
        plan = make_plan(setup | where | {"task": TASK, "device": name, "only_successes": True})
        device = self._leader or BrowserSticks(self._controls, name)
        session = ArmSession(plan, device, self._progress)
        self._session = session
        self._busy = ""
        try:
            session.run()
            while not self._requests.empty():  # A second click on Record must not start another project.
                self._requests.get()
            if project.episodes:
                self._on_to_recorded()
            elif project.is_unfinished:
                self._step = "welcome"
            else:
                self._on_to_settings()
            self._shown = self._poll_step()
        finally:
            self._session = None

    def _on_to_recorded(self) -> None:
        assert self._project
        self._has_generated = self._project.last_generated() is not None
        self._current = self._review = ReviewStep(self._project.recorded, -1)
        self._step = "review"

    def _on_to_generated(self) -> None:
        if self._project and (run := self._project.last_generated()):
            self._current = self._review = ReviewStep(run)
            self._step = "review"

    def _on_export(self) -> None:
        assert self._project
        run = self._review.run
        self._busy = "Exporting…"
        options = ExportOptions(format="lerobot")
        done = export_dataset(
            run, self._project.export_of(run), options, progress=self._progress, update=True
        )
        self._review.exported = (
            f"Wrote {done.n_episodes + done.n_skipped:,} of them as a LeRobot dataset to {done.path}"
        )

    def _on_to_generate(self) -> None:
        if self._step == "settings":
            self._setup = self._settings.setup
        self._generation = GenerationStep()
        self._step = "generate"

    def _on_generate(self, episodes: EpisodeCount, workers: EpisodeCount) -> None:
        """Generate a set of episodes. Each set has its own seed, so a second one has other layouts."""
        assert self._project
        self._generation = GenerationStep()
        run = self._project.new_generated()
        settings = {
            "options": self._setup["options"],
            "seed": int(run.name.rpartition("_")[2]),
            "workers": workers,
        }
        self._generation.run(self._project.recorded, run, episodes, settings | self._render_settings)
        if episodes_of(run):
            self._on_to_generated()
