"""The loop of `teleop bridge`, which publishes a leader's readings at a fixed rate."""

import time
from collections.abc import Callable
from contextlib import closing

from simstrata.teleop.devices.bridge import Publisher
from simstrata.teleop.devices.bridge_keys import TOKEN_VARIABLE
from simstrata.teleop.devices.buses import DeviceError
from simstrata.teleop.devices.leader import Leader
from simstrata.teleop.devices.leader_models import LEADER_MODELS
from simstrata.utils.errors import InputError, unknown_name_error


def check_bridge(device: str, port: int, rate: float) -> None:
    """Validate the device, port and rate of a bridge."""
    if device not in (five := [name for name, kind in LEADER_MODELS.items() if kind.chain]):
        raise unknown_name_error("five-joint leader", device, five)
    if not 0 <= port < 1 << 16:
        raise InputError(f"--port must be from 0 to 65535, not {port}.")
    if not 5 <= rate <= 1000:
        raise InputError(f"--rate must be from 5 to 1000, not {rate:g}.")


def publish(leader: Leader, host: str, port: int, rate: float, say: Callable[[str], None]) -> None:
    """Publish until interrupted. Nothing is sent while the arm is disconnected, so subscribers pause too."""
    with closing(Publisher(host, port)) as publisher:
        say(f"Publishing on {publisher.address} at {rate:g} Hz (Ctrl-C stops it)")
        say(f"To read it on another machine, first: export {TOKEN_VARIABLE}={publisher.token}")
        due = time.monotonic()
        lost = False
        while True:
            try:
                reading = leader.read()
            except DeviceError as error:
                if not lost:
                    say(f"{error} Waiting for it.")
                lost = True
            else:
                assert reading.tip is not None and reading.opening is not None
                publisher.send(reading.joints, reading.tip, reading.opening)
                if lost:
                    say("The arm is back.")
                lost = False
            due = max(due + 1 / rate, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
