"""The teleoperation commands: `teleop`, `teleop bridge`, `teleop calibrate` and `ui`."""

import sys
import time
from contextlib import closing, redirect_stdout, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from simstrata.cli.flags import Command, ConfigCommand, flag, with_settings
from simstrata.cli.output import pluralise, print_json, show_progress
from simstrata.cli.server_flags import ServerFlags

if TYPE_CHECKING:
    from simstrata.teleop.devices.leader import Leader


class _LeaderCommand(Command):
    """A command that opens a leader arm."""

    def leader(self, device: str, mock: bool = False, new_file: bool = False) -> "Leader":
        from simstrata.runs.settings import validate_command_settings
        from simstrata.teleop.devices.leader import DeviceSettings, Leader

        given = {key: value for key, value in self.settings().items() if key in DeviceSettings.model_fields}
        leader = Leader(validate_command_settings(DeviceSettings, given | {"device": device}), mock, new_file)
        _print_pairs(leader.about)
        return leader


@with_settings("teleop")
@dataclass(kw_only=True)
class Teleop(ServerFlags, ConfigCommand):
    """Record episodes by hand, with a live view in the browser.

    By default the run is named TASK_teleop_DEVICE. Kept takes are rendered in one more process, or with
    --workers 0 in this one.
    """

    dry_run: Annotated[bool, flag("")] = False
    """Run all start-up checks, print the set-up, and write nothing."""

    def run(self) -> int:
        from simstrata.teleop.dry_run import check_start
        from simstrata.web.server import Server, listen
        from simstrata.web.teleop import TeleopPage

        with closing(TeleopPage(**self.settings())) as station:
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


@with_settings("teleop bridge")
@dataclass(kw_only=True)
class Bridge(_LeaderCommand):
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


@with_settings("teleop calibrate")
@dataclass(kw_only=True)
class Calibrate(_LeaderCommand):
    """Find a leader's offsets from a pose that you hold, and write its device file.

    Write --pose=-90,... if the pose starts with a minus.
    """

    device: Annotated[str, flag("gello|so101|omx|koch", "gello")] = "gello"
    """The leader. A gello's offsets are rounded to quarter turns."""
    seconds: Annotated[float, flag("S", "2")] = 2.0
    """How long to average, once the arm has been still for 3 s."""

    def run(self) -> int:
        from simstrata.runs.settings import validate_command_settings
        from simstrata.teleop.devices.calibration import Calibration, CalibrationSettings
        from simstrata.teleop.devices.device_files import write_device_file

        given = self.settings()
        wanted = validate_command_settings(
            CalibrationSettings,
            {"pose": given.get("pose"), "signs": given.get("signs"), "seconds": self.seconds},
        )
        with closing(self.leader(self.device, new_file=True)) as leader:
            calibration = Calibration(leader, wanted)
            angles = ", ".join(f"{angle:g}" for angle in calibration.pose)
            print(f"Hold the arm still at {angles} degrees, and let go of its trigger.", flush=True)
            while calibration.phase != "done":
                calibration.add(leader.sample(), time.monotonic())
                time.sleep(0.01)
            file = calibration.result().changed(
                serial=given.get("serial") or leader.file.serial, baud=given.get("baud") or leader.file.baud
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
