"""A ZeroMQ bridge for a leader arm that is plugged into another machine or Python environment."""

import json
import math
import re
import time
from typing import Any

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.teleop.devices.bridge_keys import TOKEN_VARIABLE, own_secret_key, public_key, server_keys
from simstrata.teleop.devices.buses import DeviceError, import_teleop_extra
from simstrata.teleop.devices.leader_models import LeaderModel
from simstrata.teleop.devices.servos import LeaderSample
from simstrata.utils.errors import InputError
from simstrata.utils.safe_pickle import read_plain_pickle

PORT = 5557
MAX_BYTES = 1 << 14
FIRST_WAIT, WAIT = 3.0, 0.25
"""The timeouts for the first message and for each later one, in seconds."""


class Publisher:
    """Publishes a leader's readings to subscribers that have its token. A slow one gets only the latest."""

    def __init__(self, host: str, port: int) -> None:
        zmq = import_teleop_extra("zmq")
        secret_key = own_secret_key()
        self.token = public_key(secret_key).hex()
        self._socket = _socket(zmq.PUB)
        self._socket.curve_secretkey = secret_key
        self._socket.curve_server = True
        try:
            self._socket.bind(f"tcp://{'127.0.0.1' if host == 'localhost' else host}:{port or '*'}")
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"Cannot publish on {host}:{port}: {zmq.strerror(error.errno)}.") from error
        self.address: str = self._socket.last_endpoint.decode().removeprefix("tcp://")

    def send(self, joints: Array, tip: Array, opening: float) -> None:
        """Publish joint angles in radians, the (4, 4) tip pose and the opening from 0 to 1."""
        message = {
            "ee_pos": tip[:3, 3].tolist(),
            "ee_rot": tip[:3, :3].tolist(),
            "gripper": opening,
            "joints_deg": np.degrees(joints).tolist(),
            "timestamp": time.time(),
        }
        self._socket.send(json.dumps(message).encode())

    def close(self) -> None:
        self._socket.close()


class Subscriber:
    """Receives a leader's readings from a bridge. The constructor waits for the first message."""

    def __init__(self, address: str) -> None:
        parts = re.fullmatch(r"(?:tcp://)?([\w.-]+?)(?::([0-9]{1,5}))?", address, re.ASCII)
        if not parts or not 0 < int(parts[2] or PORT) < 1 << 16 or parts[1].isdigit():
            raise InputError(f"Give the bridge as HOST:PORT, such as 127.0.0.1:{PORT}, not {address!r}.")
        zmq = import_teleop_extra("zmq")
        self._address = f"{parts[1]}:{parts[2] or PORT}"
        self.about = {"bridge": self._address}
        self._sockets = [_subscription(key) for key in server_keys()]
        try:
            for socket in self._sockets:
                socket.connect(f"tcp://{self._address}")
            heard = self._wait(FIRST_WAIT)
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"Cannot reach a bridge at {address!r}: {zmq.strerror(error.errno)}.") from error
        except BaseException:
            self.close()
            raise
        self._sockets.remove(heard)
        self.close()
        self._sockets = [heard]

    def read(self) -> LeaderSample:
        """Return the latest sample, or raise `DeviceError` if none comes in time or it is invalid."""
        socket = self._wait(WAIT)
        try:
            return decode(socket.recv())
        except Exception as error:  # A pickle's faults share no narrower base.
            raise DeviceError(f"The bridge at {self._address} sent a bad message: {error!s:.200}.") from error

    def close(self) -> None:
        for socket in self._sockets:
            socket.close()

    def _wait(self, seconds: float) -> Any:
        """Return a socket that has a message, or raise `DeviceError` after `seconds`."""
        readable = import_teleop_extra("zmq").select(self._sockets, [], [], seconds)[0]
        if not readable:
            raise DeviceError(
                f"No data arrives from the bridge at {self._address}. "
                "At the arm, run `simstrata teleop bridge`, "
                f"and here set the {TOKEN_VARIABLE} that it prints."
            )
        return readable[0]


def decode(data: bytes) -> LeaderSample:
    """Parse and validate a JSON message, or another bridge's pickle. No code in a pickle is run."""
    message = json.loads(data) if data.lstrip()[:1] == b"{" else read_plain_pickle(data)
    if not isinstance(message, dict):
        raise ValueError("it is not a mapping")

    def numbers(key: str, *sizes: int) -> Array:
        values = np.asarray(message.get(key, ()), dtype=np.float64).ravel()
        if len(values) not in sizes or not np.isfinite(values).all():
            raise ValueError(f"{key} must be {sizes[0]} finite number{'s' * (sizes[0] > 1)}")
        return values

    tip = np.eye(4)
    tip[:3, 3] = numbers("ee_pos", 3)
    tip[:3, :3] = numbers("ee_rot", 9).reshape(3, 3)
    if not np.allclose(tip[:3, :3] @ tip[:3, :3].T, np.eye(3), atol=0.01) or np.linalg.det(tip) < 0:
        raise ValueError("ee_rot must be a rotation matrix")
    opening = float(numbers("gripper", 1)[0])
    if not -0.1 <= opening <= 1.1:
        raise ValueError(f"gripper must be from 0 to 1, not {opening:g}")
    return LeaderSample(numbers("joints_deg", 5, 6)[:5], opening=min(max(opening, 0), 1), tip=tip)


class MockLeader:
    """A simulated leader arm that sways about its zero pose, and opens and closes its gripper."""

    def __init__(self, kind: LeaderModel) -> None:
        self.about = {"mock": "no arm is read"}
        self._signs = np.array(kind.signs)
        self._began = time.monotonic()

    def read(self) -> LeaderSample:
        """Return the sample for the current time."""
        phase = (time.monotonic() - self._began) * 2 * math.pi / 8
        degrees = np.array([20, 8, 10, 15, 25]) * np.sin(phase * np.array([1, 2, 1, 0.5, 0.5]))
        return LeaderSample(self._signs * degrees, opening=0.5 + 0.5 * math.cos(phase))

    def close(self) -> None:
        """Do nothing, as there is no connection."""


def _subscription(server_key: bytes | None) -> Any:
    zmq = import_teleop_extra("zmq")
    socket = _socket(zmq.SUB)
    socket.maxmsgsize = MAX_BYTES
    socket.subscribe(b"")
    if server_key:
        socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
        socket.curve_serverkey = server_key
    return socket


def _socket(kind: int) -> Any:
    socket = import_teleop_extra("zmq").Context.instance().socket(kind)
    socket.conflate = True
    socket.linger = 0
    return socket
