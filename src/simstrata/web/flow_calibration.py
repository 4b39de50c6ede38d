"""The guided flow's calibration step: hold the zero pose, review the offsets, and check them live."""

import time
from typing import Any

import numpy as np

from simstrata.assets.so101_units import SO101
from simstrata.geometry.poses import Array
from simstrata.teleop.devices.buses import DeviceError
from simstrata.teleop.devices.calibration import Calibration, CalibrationSettings
from simstrata.teleop.devices.device_files import DeviceFile, write_device_file
from simstrata.teleop.devices.leader import Leader
from simstrata.teleop.previews import ArmPreview
from simstrata.utils.settings_files import validate_settings
from simstrata.web.sockets import Message

LARGE_DEGREES = 30
"""An offset above this causes a warning, as LeRobot's own calibration is seldom further out."""


class CalibrationStep:
    """The state of the calibration step: a measurement, an editable draft, and a live view of the arm."""

    def __init__(self, leader: Leader) -> None:
        self._leader = leader
        zero = np.radians(leader.kind.zero_pose)
        self._preview = ArmPreview(SO101 if leader.kind.chain else "panda", zero)
        self._zero = self.snapshot = self._preview.snapshot(zero, 0.0)
        self._shown: tuple[float, ...] = ()
        self.rerecord()

    def rerecord(self) -> None:
        """Start a new measurement."""
        self._calibration = Calibration(self._leader, CalibrationSettings())
        self._applied = False
        self._found: DeviceFile | None = None
        self.snapshot = self._zero

    def begin(self) -> None:
        """Start averaging without waiting for the arm to be still."""
        self._calibration.begin()

    def reset(self) -> None:
        """Discard edits and return to the measured offsets."""
        self._draft = self._found or self._leader.file
        self._applied = False

    def edit(self, signs: list[Any], offsets: list[Any]) -> None:
        """Edit the draft. A joint whose sign changes gets the measured offset for its new sign."""
        kind = self._leader.kind
        old = self._draft
        values = old.model_dump() | {"signs": signs, "offsets_degrees": offsets}
        new = validate_settings(DeviceFile, values).checked(kind)
        if new.signs != old.signs and self._found:
            self._found = self._calibration.result(new.signs)
            rows = zip(
                new.signs or (),
                old.signs or (),
                new.offsets_degrees or (),
                self._found.offsets_degrees or (),
                strict=True,
            )
            new = new.changed(
                offsets_degrees=[typed if now == was else found for now, was, typed, found in rows]
            )
        self._draft = new
        self._applied = False

    def apply(self) -> None:
        """Save the draft as the leader's device file, and start using it."""
        if self._found:
            write_device_file(self._leader.path, self._draft)
            self._leader.file = self._draft
            self._applied = True

    def poll(self) -> Message:
        """Take a sample from the leader, and return the step's state for the page."""
        calibration = self._calibration
        kind = self._leader.kind
        fault = ""
        angles = None
        try:
            calibration.add(self._leader.sample(), time.monotonic())
            if calibration.phase == "done" and not self._found:
                self._draft = self._found = calibration.result()
            reading = self._leader.read(self._draft if self._found else None)
            angles = np.degrees(reading.joints).round().tolist()
            if self._found:
                self._follow(reading.joints, reading.opening or 0.0)
        except DeviceError as error:
            fault = str(error)
            if not self._found:
                self.rerecord()
        state = {
            "phase": "check" if self._applied else "table" if self._found else calibration.phase,
            "joints": kind.joints,
            "zero": kind.zero_pose,
            "angles": angles,
            "fault": fault,
            "samples": len(calibration),
            "seconds_left": round(calibration.seconds_left, 1),
            "warnings": calibration.warnings() + self._offset_warnings(),
            "can_skip": not kind.quarter_turns or self._leader.file.offsets_degrees is not None,
            "file": str(self._leader.path),
        }
        if not self._found:
            return state
        return state | {
            "calculated": self._found.offsets_degrees,
            "signs": self._draft.signs,
            "offsets": self._draft.offsets_degrees,
        }

    def _follow(self, joints: Array, opening: float) -> None:
        if (pose := (*joints, opening)) != self._shown:
            self.snapshot = self._preview.snapshot(joints, opening)
            self._shown = pose

    def _offset_warnings(self) -> list[str]:
        if not self._found or self._leader.kind.quarter_turns:
            return []
        offsets = zip(self._leader.kind.joints, self._found.offsets_degrees or (), strict=True)
        large = [name for name, degrees in offsets if abs(degrees) > LARGE_DEGREES]
        return [f"The offset is large for {', '.join(large)}. Was the arm in the zero pose?"] * bool(large)
