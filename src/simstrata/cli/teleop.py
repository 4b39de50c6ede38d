"""The teleoperation commands: `teleop`, `teleop bridge`, `teleop calibrate` and `ui`."""

import sys
import time
from contextlib import closing, redirect_stdout, suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tyro.constructors import PrimitiveConstructorSpec

from simstrata.cli.collect import flag
from simstrata.cli.output import pluralise, print_json, show_progress
from simstrata.cli.server_flags import ServerFlags

if TYPE_CHECKING:
    from simstrata.teleop.devices.leader import Leader

_SEVERAL = PrimitiveConstructorSpec[str](
    "*", "N", ",".join, lambda text: isinstance(text, str), lambda text: [text]
)
"""A tyro constructor that joins several words after one flag into one comma-separated string."""


@dataclass(kw_only=True)
class _Connection:
    serial: Annotated[str | None, flag("PORT", "the device file's, or the only one")] = None
    """The leader's serial port, such as /dev/ttyACM0."""
    baud: Annotated[int | None, flag("N", "the device's usual rate")] = None
    """The serial port's baud rate."""
    calibration: Annotated[str | None, flag("ID|FILE", "the one that matches the servos")] = None
    """LeRobot's calibration of an so101 or a koch."""
    device_file: Annotated[Path | None, flag("FILE", "devices/DEVICE.yaml in simstrata's data folder")] = None
    """This arm's signs and offsets."""

    def leader(self, device: str, mock: bool = False, new_file: bool = False) -> "Leader":
        from simstrata.runs.settings import validate_command_settings
        from simstrata.teleop.devices.leader import DeviceSettings, Leader

        given = {one.name: getattr(self, one.name) for one in fields(_Connection)}
        leader = Leader(validate_command_settings(DeviceSettings, given | {"device": device}), mock, new_file)
        _print_pairs(leader.about)
        return leader


@dataclass(kw_only=True)
class _Recording:
    task: Annotated[str | None, flag("NAME")] = None
    """A task that `simstrata tasks` lists, or your own .py or .yaml file."""
    task_dir: Annotated[Path | None, flag("FOLDER")] = None
    """Instead of --task: a task that `simstrata tasks --save` wrote."""
    family: Annotated[str | None, flag("NAME")] = None
    """Instead of --task: go through a family's numbered tasks, skipping those that have their episodes."""
    tasks: Annotated[str | None, flag("N [N ...]", "all"), _SEVERAL] = None
    """Only these of the family, such as 0001 0004."""
    device: Annotated[str | None, flag("keyboard|gamepad|so101|gello|omx|koch", "keyboard")] = None
    """The device that drives the arm."""
    episodes: Annotated[int | None, flag("N", "until you finish; 1 with --family")] = None
    """How many episodes each task should have."""
    out: Annotated[Path | None, flag("FOLDER", "data")] = None
    """Where run folders are made."""
    name: Annotated[str | None, flag("NAME", "TASK_teleop_DEVICE")] = None
    """The run's folder inside --out."""
    only_successes: Annotated[bool, flag("")] = False
    """Store no failed takes. Otherwise those that you keep go to the run's `rejected` folder."""
    bridge: Annotated[str | None, flag("HOST:PORT")] = None
    """Read the leader from `simstrata teleop bridge`, and not from a serial port."""
    position_scale: Annotated[float | None, flag("X", "1")] = None
    """The tool's translation per unit of the device's, unless joints are mirrored."""
    rotation_scale: Annotated[float | None, flag("X", "1")] = None
    """The tool's rotation per unit of the device's, unless joints are mirrored."""
    gripper_threshold: Annotated[float | None, flag("X", "0.5")] = None
    """With pose deltas, the gripper is open while the leader's is opened by more than this share."""
    invert_gripper: Annotated[bool, flag("")] = False
    """Close the gripper when the leader's opens."""
    grasping_mode: Annotated[str | None, flag("physical|assisted|sticky", "physical")] = None
    """Hold objects by friction, or attach them when both fingers touch, or when either does."""
    no_lid_snap: Annotated[bool, flag("")] = False
    """Do not latch a lid that is let go near its seat."""
    seed: Annotated[int | None, flag("N", "0")] = None
    """The seed of the layouts."""
    resolution: Annotated[str | None, flag("WxH", "the task's")] = None
    """The size of the stored images."""
    cameras: Annotated[str | None, flag("A,B", "the task's")] = None
    """Which cameras to store."""
    layers: Annotated[str | None, flag("all|rgb|A,B", "the task's")] = None
    """Which layers to store."""
    stride: Annotated[int | None, flag("N", "1")] = None
    """Render every Nth row. State is always recorded at every row."""
    workers: Annotated[int | None, flag("N", "1")] = None
    """0 renders kept takes in this process, for debugging. Any other number uses one more process."""
    backend: Annotated[str | None, flag("NAME", "mujoco")] = None
    """The physics engine, as for `collect`."""
    assets: Annotated[str | None, flag("auto|scanned|builtin", "auto")] = None
    """Scans or stand-ins for YCB objects, as for `collect`."""
    safety: Annotated[list[str], flag("FORMULA|FILE")] = field(default_factory=list)
    """A take must also satisfy this clause, or this file of them. May be repeated."""
    no_render: Annotated[bool, flag("")] = False
    """Store state only. `simstrata render` can add the images later."""
    config: Annotated[Path | None, flag("FILE")] = None
    """A YAML or JSON file of settings, with those of `collect` too. Flags win over it."""
    set: Annotated[list[str], flag("KEY=VALUE")] = field(default_factory=list)
    """Set a task option or a setting. May be repeated."""


@dataclass(kw_only=True)
class Teleop(ServerFlags, _Connection, _Recording):
    """Record episodes by hand, with a live view in the browser."""

    dry_run: Annotated[bool, flag("")] = False
    """Run all start-up checks, print the set-up, and write nothing."""
    json: Annotated[bool, flag("")] = False
    """Print the result as JSON."""

    def run(self) -> int:
        from simstrata.teleop.dry_run import check_start
        from simstrata.web.server import Server, listen
        from simstrata.web.teleop import TeleopPage

        with closing(TeleopPage(**self._settings())) as station:
            if self.dry_run:
                listen(self.host, self.port).close()
                check_start(station.plan)
            if self.dry_run and self.json:
                print_json(station.about)
                return 0
            with redirect_stdout(sys.stderr if self.json else sys.stdout):
                _print_setup(station.about)
                if self.dry_run:
                    return 0
                with Server("teleop.html", self.port, self.host) as server, show_progress() as progress:
                    station.attach(server, progress)
                    server.announce(not self.no_browser)
                    try:
                        summaries = station.record()
                    except KeyboardInterrupt:
                        print("Stopped. All that was recorded is on disk; the same command goes on from it.")
                        return 0
                for path in station.plan.unfinished_runs():
                    print(f"An unfinished take is kept in {path}; the same command opens it again.")
        if self.json:
            print_json({"runs": [asdict(summary) for summary in summaries]})
            return 0
        for summary in summaries:
            print(f"{pluralise(summary.n_success, 'episode')} in {summary.path}")
            for cause, count in summary.rejections.items():
                print(f"  rejected {count}: {cause}")
        if not summaries:
            is_done = all(map(station.plan.is_done, station.plan.requests))
            print(
                "Every task has its episodes. For more, raise --episodes."
                if is_done
                else "Nothing was recorded."
            )
        return 0

    def _settings(self) -> dict[str, Any]:
        names = [one.name for kind in (_Recording, _Connection) for one in fields(kind)]
        given = {
            name: value for name in names if (value := getattr(self, name)) is not None and value is not False
        }
        given |= {key: False for key in ("render", "lid_snap") if given.pop(f"no_{key}", False)}
        given["overrides"] = given.pop("set")
        if not self.safety:
            del given["safety"]
        return given


@dataclass(kw_only=True)
class Bridge(_Connection):
    """Publish a five-joint leader's readings over ZeroMQ, for `simstrata teleop --bridge`."""

    device: Annotated[str, flag("so101|omx|koch", "so101")] = "so101"
    """The leader."""
    mock: Annotated[bool, flag("")] = False
    """Publish a swaying motion, and read no arm."""
    port: Annotated[int, flag("N", "5557")] = 5557
    """The port to publish on; 0 is any that is free."""
    host: Annotated[str, flag("ADDRESS", "127.0.0.1")] = "127.0.0.1"
    """The address to publish on."""
    rate: Annotated[float, flag("HZ", "60")] = 60.0
    """Messages a second."""

    def run(self) -> int:
        from simstrata.teleop.devices.bridge_server import check_bridge, publish

        check_bridge(self.device, self.port, self.rate)
        with closing(self.leader(self.device, self.mock)) as leader, suppress(KeyboardInterrupt):
            publish(leader, self.host, self.port, self.rate, lambda text: print(text, flush=True))
        return 0


@dataclass(kw_only=True)
class Calibrate(_Connection):
    """Find a leader's offsets from a pose that you hold, and write its device file."""

    device: Annotated[str, flag("gello|so101|omx|koch", "gello")] = "gello"
    """The leader. A gello's offsets are rounded to quarter turns."""
    pose: Annotated[str | None, flag("A,B,...", "0,0,0,-90,0,90,0 for a gello, else zeros")] = None
    """The pose that you hold, in degrees. Write --pose=-90,... if it starts with a minus."""
    signs: Annotated[str | None, flag("1,-1,...", "the device file's, or the usual ones")] = None
    """-1 for each servo that turns against the robot's joint."""
    seconds: Annotated[float, flag("S", "2")] = 2.0
    """How long to average, once the arm has been still for 3 s."""

    def run(self) -> int:
        from simstrata.runs.settings import validate_command_settings
        from simstrata.teleop.devices.calibration import Calibration, CalibrationSettings
        from simstrata.teleop.devices.device_files import write_device_file

        wanted = validate_command_settings(
            CalibrationSettings, {"pose": self.pose, "signs": self.signs, "seconds": self.seconds}
        )
        with closing(self.leader(self.device, new_file=True)) as leader:
            calibration = Calibration(leader, wanted)
            angles = ", ".join(f"{angle:g}" for angle in calibration.pose)
            print(f"Hold the arm still at {angles} degrees, and let go of its trigger.", flush=True)
            while calibration.phase != "done":
                calibration.add(leader.sample(), time.monotonic())
                time.sleep(0.01)
            file = calibration.result().changed(
                serial=self.serial or leader.file.serial, baud=self.baud or leader.file.baud
            )
        _print_pairs(file.model_dump(exclude_none=True))
        if warnings := calibration.warnings():
            print(f"error: {' '.join(warnings)} Nothing was written; try again.", file=sys.stderr)
            return 1
        write_device_file(leader.path, file)
        print(f"Wrote {leader.path}, from {pluralise(len(calibration), 'sample')}.")
        return 0


@dataclass(kw_only=True)
class Ui(ServerFlags):
    """Teach a robot in the browser, step by step: calibrate, record, generate more, and export."""

    out: Annotated[Path, flag("FOLDER", "data/ui")] = Path("data/ui")
    """Where projects are kept."""
    resolution: Annotated[str, flag("WxH", "640x480")] = "640x480"
    """The size of the stored images."""
    layers: Annotated[str, flag("all|rgb|A,B", "rgb")] = "rgb"
    """Which layers to store."""

    def run(self) -> int:
        from simstrata.web.flow import Flow
        from simstrata.web.server import Server

        flow = Flow(self.out, {"resolution": self.resolution, "layers": self.layers})
        with Server("flow.html", self.port, self.host) as server, suppress(KeyboardInterrupt):
            flow.attach(server)
            server.announce(not self.no_browser)
            flow.run()
        return 0


def _print_pairs(values: dict[str, Any]) -> None:
    for key, value in values.items():
        if isinstance(value, dict):
            value = [f"{text} onto {name}" for name, text in value.items()]
        shown = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
        print(f"{key.replace('_', ' '):19}{shown}")


def _print_setup(about: dict[str, Any]) -> None:
    _print_pairs({key: value for key, value in about.items() if key != "runs"})
    for run in about["runs"]:
        wanted = "" if run["wanted"] is None else f" of {run['wanted']}"
        _print_pairs({"run": f"{run['path']} ({run['kept']}{wanted} kept)"})
