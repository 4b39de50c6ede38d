"""Leader arms, polled in a background thread that reconnects after unplugging."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import PositiveInt, model_validator

from simstrata.geometry.poses import Array
from simstrata.scene.base import Record
from simstrata.teleop.devices.bridge import MockLeader, Subscriber
from simstrata.teleop.devices.buses import DeviceError
from simstrata.teleop.devices.device_files import DeviceFile, device_path, read_device_file
from simstrata.teleop.devices.leader_models import LEADER_MODELS, LeaderModel
from simstrata.teleop.devices.servos import LeaderConnection, LeaderSample, ServoConnection, only_port
from simstrata.utils.errors import InputError, unknown_name_error

BROWSER_DEVICES = ("keyboard", "gamepad")
DEVICES = (*BROWSER_DEVICES, *LEADER_MODELS)

POLL_INTERVAL = 1 / 100
LOST_AFTER = 0.5
"""A leader counts as disconnected once every read has failed for this many seconds."""
RETRY_INTERVAL = 0.5


class DeviceSettings(Record):
    """Settings that choose the teleoperation device and its connection."""

    device: str = "keyboard"
    """The device that drives the arm: keyboard, gamepad, so101, gello, omx or koch."""
    serial: str | None = None
    """The leader's serial port, such as /dev/ttyACM0. By default the device file's, or the only one."""
    baud: PositiveInt | None = None
    """The serial port's baud rate. By default the device's usual one."""
    bridge: str | None = None
    """Read the leader from `simstrata teleop bridge` at this HOST:PORT, and not from a serial port."""
    calibration: str | None = None
    """The id or file of LeRobot's calibration of an so101 or a koch. By default the one that matches the
    servos."""
    device_file: Path | None = None
    """The file of this arm's signs and offsets. By default devices/DEVICE.yaml in simstrata's data folder."""

    @model_validator(mode="after")
    def _check_device(self) -> Self:
        if self.device not in DEVICES:
            raise unknown_name_error("device", self.device, DEVICES)
        explicit = [key for key in DeviceSettings.model_fields if key != "device" and getattr(self, key)]
        flags = [f"--{key.replace('_', '-')}" for key in explicit]
        if self.device in BROWSER_DEVICES and explicit:
            raise InputError(f"{flags[0]} is for leader arms, not for the {self.device}. Give --device.")
        if self.bridge and (
            bridge_flags := [flag for flag in flags if flag not in ("--bridge", "--device-file")]
        ):
            raise InputError(f"With --bridge, {bridge_flags[0]} belongs to `simstrata teleop bridge`.")
        if self.bridge and LEADER_MODELS[self.device].chain is None:
            raise InputError(f"The bridge carries five-joint arms. Read a {self.device} with --serial.")
        return self


@dataclass(frozen=True)
class LeaderReading:
    """A leader's calibrated state."""

    joints: Array
    """The joint angles, in radians."""
    opening: float | None
    """The gripper opening, from 0 (closed) to 1, or None if there is no trigger."""
    tip: Array | None
    """The tip's (4, 4) pose in the base frame, or None if the leader's kinematics are unknown."""


class Leader:
    """A connected leader arm. The constructor takes a first sample or raises. Call `close` when done."""

    def __init__(self, settings: DeviceSettings, mock: bool = False, new_file: bool = False) -> None:
        """Connect and start polling. With `new_file`, the named device file need not exist yet."""
        if settings.device not in LEADER_MODELS:
            raise unknown_name_error("leader arm", settings.device, LEADER_MODELS)
        self.kind: LeaderModel = LEADER_MODELS[settings.device]
        self.signs = (1,) * len(self.kind.joints) if settings.bridge else self.kind.signs
        """The default joint signs, used unless the device file has its own."""
        self.path = (settings.device_file or device_path(self.kind, bool(settings.bridge))).expanduser()
        is_read = not mock and (self.path.exists() or (settings.device_file and not new_file))
        self.file = read_device_file(self.path, self.kind) if is_read else DeviceFile()
        self._open: Callable[[], LeaderConnection]
        if mock:
            self._open = partial(MockLeader, self.kind)
        elif settings.bridge:
            self._open = partial(Subscriber, settings.bridge)
        else:
            port = settings.serial or self.file.serial or only_port()
            baud = settings.baud or self.file.baud
            self._open = partial(
                ServoConnection, self.kind, port, baud or self.kind.baud, settings.calibration
            )
        source = self._open()
        try:
            self._latest = source.read()
        except BaseException:
            source.close()
            raise
        self.about = source.about | ({"device file": str(self.path)} if is_read else {})
        self._fault: str | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[source], daemon=True)
        self._thread.start()

    def check_calibrated(self) -> None:
        """Raise `DeviceError` if required offsets are missing, or the file's trigger does not reply."""
        if self.kind.quarter_turns and self.file.offsets_degrees is None:
            raise DeviceError(
                f"The {self.kind.title}'s offsets are not in {self.path}. "
                f"Find them first: simstrata teleop calibrate --device {self.kind.name}"
            )
        if self.file.trigger_degrees and self._latest.trigger is None:
            raise DeviceError(
                f"{self.path} gives a trigger, but none answers. Check it, or remove that line."
            )

    def sample(self) -> LeaderSample:
        """Return the latest raw sample. While the arm is disconnected, raise `DeviceError` with the cause."""
        if fault := self._fault:
            raise DeviceError(fault)
        return self._latest

    def read(self, file: DeviceFile | None = None) -> LeaderReading:
        """Return the latest sample, calibrated by the leader's device file or by `file`."""
        sample = self.sample()
        kind = self.kind
        file = file or self.file
        degrees = np.multiply(file.signs or self.signs, sample.degrees - (file.offsets_degrees or 0))
        joints = np.radians(wrap_degrees(degrees, kind.zero_pose))
        opening = sample.opening
        ends = file.trigger_degrees or kind.trigger_degrees
        if ends and sample.trigger is not None:
            opened, closed = ends
            angle = wrap_degrees(sample.trigger, (opened + closed) / 2)
            opening = float(np.clip((angle - closed) / (opened - closed), 0, 1))
        tip = kind.chain.tip(joints) if sample.tip is None and kind.chain else sample.tip
        return LeaderReading(joints, opening, tip)

    def close(self) -> None:
        """Stop polling and close the connection."""
        self._closing.set()
        self._thread.join()

    def _run(self, source: LeaderConnection) -> None:
        try:
            self._poll(source)
        finally:  # Whatever ended it, its last sample must not pass for a live one.
            self._fault = "The arm is no longer being read."

    def _poll(self, source: LeaderConnection | None) -> None:
        failing_since: float | None = None
        while not self._closing.is_set():
            began = time.monotonic()
            try:
                source = source or self._open()
                self._latest = source.read()
                self._fault = None
                failing_since = None
            except InputError as error:
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since > LOST_AFTER:
                    self._fault = self._fault or str(error)
                    if source:
                        source.close()
                    source = None
            self._closing.wait(RETRY_INTERVAL if self._fault else began + POLL_INTERVAL - time.monotonic())
        if source:
            source.close()


def wrap_degrees(degrees: Array | float, about: Array | tuple[float, ...] | float) -> Array:
    """Wrap angles to within 180° of `about`. Servos count whole turns, but forget them without power."""
    nearest: Array = (np.subtract(degrees, about) + 180) % 360 - 180 + np.asarray(about)
    return nearest
