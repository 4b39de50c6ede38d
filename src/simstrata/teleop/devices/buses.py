"""Read-only access to servo registers through the manufacturers' SDKs. Nothing is written to a servo."""

import errno
import os
import termios
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

from simstrata.utils.errors import InputError

TRIES = 3
READ_WAIT = 0.002
"""The serial read timeout, in seconds. Without it the SDKs busy-wait and starve other threads of the GIL."""


class DeviceError(InputError):
    """A device cannot be opened, or has stopped answering."""


class Register(NamedTuple):
    """A servo register: its address, its size in bytes, and its sign bit if it is signed."""

    address: int
    size: int
    sign_bit: int | None = None


def import_teleop_extra(module: str) -> Any:
    """Import a module of the `teleop` extra, or raise an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise DeviceError(
            "Leader arms need an extra. In simstrata's folder, run: pip install '.[teleop]'"
        ) from error


def serial_ports() -> list[str]:
    """List this machine's USB serial ports, without opening any."""
    return sorted(
        port.device
        for port in import_teleop_extra("serial.tools.list_ports").comports()
        if port.vid is not None
    )


class Bus(ABC):
    """A servo bus on one serial port, which is locked against other simstrata processes while open."""

    maker: ClassVar[str]
    module: ClassVar[str]
    position: ClassVar[Register]
    torque: ClassVar[Register]
    homing_offset: ClassVar[Register]
    range_min: ClassVar[Register]
    range_max: ClassVar[Register]

    def __init__(self, port: str, baud: int) -> None:
        self.port = port
        self.baud = baud
        self._sdk = import_teleop_extra(self.module)
        self.alerts: dict[int, str] = {}
        """The faults that each servo reported in its last reply, by servo id."""
        self._line = self._sdk.PortHandler(port)
        self._packets = self._packet_handler()
        try:
            if self._line.setBaudRate(baud):
                self._line.ser.timeout = READ_WAIT
                self._line.ser.exclusive = True
        except (OSError, ValueError, termios.error) as error:
            self.close()
            raise DeviceError(f"Cannot open {port}: {_why_not(error)}.") from error
        if not self._line.is_open:
            raise DeviceError(f"{self.maker} servos cannot run at {baud:,} baud.")

    def answers(self, servo: int) -> bool:
        """Return whether a servo replies to a ping."""
        with self._plugged_in():
            return any(self._ping(servo) == self._sdk.COMM_SUCCESS for _ in range(TRIES))

    def read(self, register: Register, ids: Sequence[int]) -> list[int]:
        """Read one register of several servos in one request, retrying on a garbled or missing reply."""
        with self._plugged_in():
            for _ in range(TRIES - 1):
                with suppress(DeviceError):
                    return self._read(register, ids)
            return self._read(register, ids)

    def close(self) -> None:
        if self._line.is_open:
            with suppress(OSError):
                self._line.closePort()

    def _read(self, register: Register, ids: Sequence[int]) -> list[int]:
        self._line.is_using = False  # The SDKs leave this set after a request that failed.
        self._ask(register, list(ids))
        values = []
        for servo in ids:
            data, result, status = self._answer(servo, register.size)
            if result != self._sdk.COMM_SUCCESS or len(data) != register.size:
                fault = "does not answer" if result == self._sdk.COMM_RX_TIMEOUT else "gives garbled answers"
                raise DeviceError(f"Servo {servo} on {self.port} {fault}. Check its cable and power.")
            self.alerts[servo] = self._alert(servo, status)
            values.append(self._signed(int.from_bytes(bytes(data), "little"), register.sign_bit))
        return values

    @contextmanager
    def _plugged_in(self) -> Iterator[None]:
        try:
            yield
        except (OSError, termios.error) as error:
            raise DeviceError(f"{self.port} was unplugged.") from error

    @abstractmethod
    def _packet_handler(self) -> Any: ...

    @abstractmethod
    def _ping(self, servo: int) -> Any: ...

    @abstractmethod
    def _ask(self, register: Register, ids: list[int]) -> None: ...

    @abstractmethod
    def _answer(self, servo: int, size: int) -> Any:
        """Receive one servo's reply: its data, the SDK's result code and the status byte."""

    @abstractmethod
    def _alert(self, servo: int, status: int) -> str: ...

    @abstractmethod
    def _signed(self, value: int, bit: int | None) -> int: ...


class Feetech(Bus):
    """A bus of Feetech STS3215 servos."""

    maker = "Feetech"
    module = "scservo_sdk"
    position = Register(56, 2, 15)
    torque = Register(40, 1)
    homing_offset = Register(31, 2, 11)
    range_min = Register(9, 2)
    range_max = Register(11, 2)
    _ALERTS = ((1, "voltage"), (2, "angle sensor"), (4, "heat"), (8, "current"), (32, "load"))

    def _packet_handler(self) -> Any:
        if not hasattr(self._sdk, "sms_sts"):
            raise DeviceError(
                "scservo_sdk here is LeRobot's feetech-servo-sdk, which clashes with Feetech's own. "
                "Install simstrata in another environment than lerobot."
            )
        return self._sdk.sms_sts(self._line)

    def _ping(self, servo: int) -> Any:
        return self._packets.ping(servo)[1]

    def _ask(self, register: Register, ids: list[int]) -> None:
        # Not GroupSyncRead, which counts bytes, and so loses the last answer to any noise on the line.
        self._packets.syncReadTx(register.address, register.size, ids, len(ids))
        self._line.setPacketTimeout((6 + register.size) * len(ids))

    def _answer(self, servo: int, size: int) -> Any:
        return self._packets.readRx(servo, size)

    def _alert(self, servo: int, status: int) -> str:
        return " and ".join(name for bit, name in self._ALERTS if status & bit)

    def _signed(self, value: int, bit: int | None) -> int:
        return value if bit is None else int(self._packets.scs_tohost(value, bit))


class Dynamixel(Bus):
    """A bus of Dynamixel X-series servos, using protocol 2.0."""

    maker = "Dynamixel"
    module = "dynamixel_sdk"
    position = Register(132, 4, 31)
    torque = Register(64, 1)
    homing_offset = Register(20, 4, 31)
    range_min = Register(52, 4)
    range_max = Register(48, 4)
    _HARDWARE_ALERT = 0x80

    def _packet_handler(self) -> Any:
        return self._sdk.PacketHandler(2.0)

    def _ping(self, servo: int) -> Any:
        return self._packets.ping(self._line, servo)[1]

    def _ask(self, register: Register, ids: list[int]) -> None:
        self._packets.syncReadTx(self._line, register.address, register.size, ids, len(ids), False)

    def _answer(self, servo: int, size: int) -> Any:
        return self._packets.readRx(self._line, servo, size)

    def _alert(self, servo: int, status: int) -> str:
        if refusal := status & ~self._HARDWARE_ALERT:  # Its answer then holds no data.
            raise DeviceError(f"Servo {servo} on {self.port} refuses to be read, with error {refusal}.")
        return "hardware" if status else ""

    def _signed(self, value: int, bit: int | None) -> int:
        return value - (2 << bit) if bit is not None and value >> bit else value


def _why_not(error: Exception) -> str:
    reasons: dict[object, str] = {
        errno.ENOENT: "there is no such port. Check that the arm is plugged in",
        errno.EACCES: "permission denied. On Linux, join the group dialout and log in again",
        errno.EAGAIN: "another program is reading it",
        errno.EBUSY: "another program is reading it",
    }
    code = getattr(error, "errno", None)
    return reasons.get(code) or (os.strerror(code) if code else "it is not a serial port")
