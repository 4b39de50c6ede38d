"""Reading a leader arm's servos over a serial port."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.teleop.devices.buses import DeviceError, serial_ports
from simstrata.teleop.devices.device_files import ServoRange, lerobot_files, read_lerobot_file
from simstrata.teleop.devices.leader_models import LeaderModel
from simstrata.utils.errors import InputError, unknown_name_error

TICKS = 4096


@dataclass(frozen=True)
class LeaderSample:
    """A leader's raw reading, before its device file's signs and offsets are applied."""

    degrees: Array
    trigger: float | None = None
    """The trigger's angle, in degrees."""
    opening: float | None = None
    """The gripper opening from 0 (closed) to 1, if a calibration or a bridge provides it."""
    tip: Array | None = None
    """The tip's (4, 4) pose, if a bridge provides it."""
    alert: str = ""


class LeaderConnection(Protocol):
    """An open connection to a leader arm."""

    about: dict[str, str]
    """Details of the connection for display, such as its port and calibration."""

    def read(self) -> LeaderSample: ...

    def close(self) -> None: ...


def only_port() -> str:
    """Return this machine's USB serial port, or raise `DeviceError` unless there is exactly one."""
    ports = serial_ports()
    if len(ports) != 1:
        found = (
            f"There are several USB serial ports: {', '.join(ports)}"
            if ports
            else "No USB serial port was found"
        )
        raise DeviceError(f"{found}. Plug the leader in and give its port with --serial, or use --bridge.")
    return ports[0]


class ServoConnection:
    """A serial connection to a leader's servos.

    The constructor checks that every servo replies. `calibration` is the arm's id in LeRobot, or the path of
    its calibration file.
    """

    def __init__(self, kind: LeaderModel, port: str, baud: int, calibration: str | None = None) -> None:
        self._kind = kind
        self._ranges = list[ServoRange]()
        self._ids = list(range(1, len(kind.joints) + 2))
        self.about = {"serial": port, "baud": str(baud)}
        named = None if calibration is None else _named_file(kind, calibration)
        if named:
            self._ranges = read_lerobot_file(named, kind)
        self._bus = kind.bus(port, baud)
        try:
            self._ping_servos()
            if kind.lerobot_folders:
                self._find_ranges(named)
            if any(self._bus.read(self._bus.torque, self._ids[: len(kind.joints)])):
                self.about["warning"] = (
                    "Its torque is on. Is this the follower? If not, switch it off and on."
                )
        except BaseException:
            self.close()
            raise

    def read(self) -> LeaderSample:
        """Read every servo's position, and convert it with LeRobot's calibration if there is one."""
        ticks = np.array(self._bus.read(self._bus.position, self._ids), float)
        count = len(self._kind.joints)
        alert = "; ".join(
            f"Servo {id} reports a {what} fault" for id, what in self._bus.alerts.items() if what
        )
        if not self._ranges:
            degrees = (ticks - self._kind.zero_tick) * 360 / TICKS
            return LeaderSample(
                degrees[:count], degrees[count] if len(degrees) > count else None, alert=alert
            )
        low, high = np.array([(entry.range_min, entry.range_max) for entry in self._ranges]).T
        middle = (low + high) / 2
        ticks -= TICKS * np.round((ticks - middle) / TICKS)
        degrees = (ticks - middle) * 360 / (TICKS - 1)  # As LeRobot has it.
        opening = float(np.clip((ticks[-1] - low[-1]) / (high[-1] - low[-1]), 0, 1))
        mirrored = self._ranges[-1].drive_mode and self._bus.maker == "Feetech"  # A Dynamixel mirrors itself.
        return LeaderSample(degrees[:count], degrees[-1], 1 - opening if mirrored else opening, alert=alert)

    def close(self) -> None:
        self._bus.close()

    def _ping_servos(self) -> None:
        kind = self._kind
        bus = self._bus
        ids = [entry.id for entry in self._ranges] or self._ids
        silent = [servo for servo in ids if not bus.answers(servo)]
        if silent == ids:
            raise DeviceError(
                f"No {bus.maker} servo answers on {bus.port} at {bus.baud:,} baud. "
                f"Check that this is the {kind.title}'s port, and that the arm has power."
            )
        if kind.quarter_turns and silent == ids[-1:]:  # A GELLO may have no trigger.
            ids = ids[:-1]
        elif silent:
            names = dict(zip(ids, (*kind.joints, "gripper"), strict=True))
            listed = ", ".join(f"{servo} ({names[servo]})" for servo in silent)
            raise DeviceError(f"On {bus.port}, servo {listed} does not answer. Check its cable and its id.")
        self._ids = ids
        self.about["servos"] = ", ".join(map(str, ids))

    def _find_ranges(self, named: Path | None) -> None:
        """Load LeRobot's calibration from the file whose homing offsets match the servos'.

        If no file matches and none was named, read it from the servos.
        """
        bus = self._bus
        ids = self._ids
        held = bus.read(bus.homing_offset, ids)
        for path in [named] if named else lerobot_files(self._kind):
            with suppress(InputError):  # Another arm's file may be damaged.
                ranges = read_lerobot_file(path, self._kind)
                if [(r.id, r.homing_offset) for r in ranges] == list(zip(ids, held, strict=True)):
                    self._ranges = ranges
                    self.about["calibration"] = str(path)
                    return
        if named:
            raise DeviceError(
                f"The servos on {bus.port} have different homing offsets from {named}. "
                "It is another arm's calibration, or an old one: run lerobot-calibrate."
            )
        ends = list(zip(bus.read(bus.range_min, ids), bus.read(bus.range_max, ids), strict=True))
        if ends[-1] == (0, TICKS - 1) or any(low >= high for low, high in ends):
            raise DeviceError(
                f"The {self._kind.title} on {bus.port} has no calibration. Run lerobot-calibrate."
            )
        self._ranges = [
            ServoRange(id=servo, homing_offset=offset, range_min=low, range_max=high)
            for servo, offset, (low, high) in zip(ids, held, ends, strict=True)
        ]
        self.about["calibration"] = "LeRobot's, from the servos"


def _named_file(kind: LeaderModel, name: str) -> Path:
    if not kind.lerobot_folders:
        raise InputError(f"LeRobot makes no calibration of a {kind.title}. Leave --calibration out.")
    if name.endswith(".json") or "/" in name:
        return Path(name).expanduser()
    files = {path.stem: path for path in reversed(lerobot_files(kind))}
    if name not in files:
        raise unknown_name_error("LeRobot calibration", name, sorted(files))
    return files[name]
