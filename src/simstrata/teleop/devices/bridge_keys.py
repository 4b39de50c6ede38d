"""The bridge's token, which is the public half of its ZeroMQ CURVE key.

A subscriber cannot finish the handshake without it, and with it hears only the holder of the secret half.
It is passed in the environment, since anyone can read a process's arguments.
"""

import os
import re
import secrets
from pathlib import Path

from simstrata.teleop.devices.buses import import_teleop_extra
from simstrata.utils.errors import InputError
from simstrata.utils.files import reading_from, writing_to
from simstrata.utils.folders import data_root

TOKEN_VARIABLE = "SIMSTRATA_BRIDGE_TOKEN"


def own_secret_key() -> bytes:
    """Return this user's secret key. It is created once, so that the token survives bridge restarts."""
    path = _key_path()
    if not path.exists():
        with writing_to(path.parent):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with os.fdopen(descriptor, "w") as file:
                file.write(secrets.token_hex(32))
    with reading_from(path):
        text = path.read_text()
    return _key(text, f"{path} is damaged. Delete it, and the bridge makes a new key and token.")


def public_key(secret_key: bytes) -> bytes:
    """Return the CURVE public key of a secret key."""
    z85 = import_teleop_extra("zmq.utils.z85")
    return bytes(z85.decode(import_teleop_extra("zmq").curve_public(z85.encode(secret_key))))


def server_keys() -> list[bytes | None]:
    """Return the public keys that a subscriber tries. None stands for another program's keyless bridge."""
    if token := os.environ.get(TOKEN_VARIABLE):
        return [_key(token, f"{TOKEN_VARIABLE} must be the 64 hexadecimal digits that the bridge printed.")]
    return [public_key(own_secret_key()), None] if _key_path().exists() else [None]


def _key_path() -> Path:
    return data_root() / "bridge.key"


def _key(text: str, complaint: str) -> bytes:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise InputError(complaint)
    return bytes.fromhex(text.strip())
