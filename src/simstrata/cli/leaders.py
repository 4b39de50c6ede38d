"""The commands for leader arms: `teleop bridge` and `teleop calibrate`."""

import time
from contextlib import closing, suppress
from typing import Any

from simstrata.cli.output import pair_lines, pluralise
from simstrata.runs.settings import validate_command_settings
from simstrata.teleop.devices.bridge_server import check_bridge, publish
from simstrata.teleop.devices.calibration import Calibration, CalibrationSettings
from simstrata.teleop.devices.device_files import write_device_file
from simstrata.teleop.devices.leader import DeviceSettings, Leader
from simstrata.utils.errors import SimstrataError
from simstrata.utils.settings_files import pop_fields


def _open_leader(
    device: str, arguments: dict[str, Any], mock: bool = False, new_file: bool = False
) -> Leader:
    leader = Leader(validate_command_settings(DeviceSettings, arguments | {"device": device}), mock, new_file)
    print(*pair_lines(leader.about), sep="\n")
    return leader


def bridge(
    *,
    device: str = "so101",
    mock: bool = False,
    port: int = 5557,
    host: str = "127.0.0.1",
    rate: float = 60.0,
    **arguments: Any,
) -> None:
    """Publish a five-joint leader's readings over ZeroMQ, for `simstrata teleop --bridge`.

    Args:
        device: The leader: so101, omx or koch.
        mock: Publish a swaying motion, and read no arm.
        port: The port to publish on; 0 is any that is free.
        host: The address to publish on.
        rate: Messages a second.
    """
    check_bridge(device, port, rate)
    with closing(_open_leader(device, arguments, mock)) as leader, suppress(KeyboardInterrupt):
        publish(leader, host, port, rate, lambda text: print(text, flush=True))


def calibrate(*, device: str = "gello", seconds: float = 2.0, **arguments: Any) -> None:
    """Find a leader's offsets from a pose that you hold, and write its device file.

    Args:
        device: The leader: gello, so101, omx or koch. A gello's offsets are rounded to quarter turns.
        seconds: How long to average, once the arm has been still for 3 s.
    """
    settings = validate_command_settings(
        CalibrationSettings, pop_fields(arguments, CalibrationSettings) | {"seconds": seconds}
    )
    with closing(_open_leader(device, arguments, new_file=True)) as leader:
        calibration = Calibration(leader, settings)
        angles = ", ".join(f"{angle:g}" for angle in calibration.pose)
        print(f"Hold the arm still at {angles} degrees, and let go of its trigger.", flush=True)
        while calibration.phase != "done":
            calibration.add(leader.sample(), time.monotonic())
            time.sleep(0.01)
        file = calibration.result().changed(
            serial=arguments.get("serial") or leader.file.serial,
            baud=arguments.get("baud") or leader.file.baud,
        )
    print(*pair_lines(file.model_dump(exclude_none=True)), sep="\n")
    if warnings := calibration.warnings():
        raise SimstrataError(f"{' '.join(warnings)} Nothing was written; try again.")
    write_device_file(leader.path, file)
    print(f"Wrote {leader.path}, from {pluralise(len(calibration), 'sample')}.")
