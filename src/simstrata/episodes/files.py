"""Writing files so that they appear whole or not at all, and reading them with clear errors."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from simstrata.errors import DamagedDataError, InputError, SimstrataError, explain


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Gives a temporary name to write to, which replaces `path` if all goes well."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_temporaries(folder: Path) -> None:
    """Remove what `atomically` left in a folder when its process was killed."""
    for leftover in folder.glob(f".*.*.{'[0-9a-f]' * 8}.tmp"):
        leftover.unlink(missing_ok=True)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Makes a folder, and turns a failure to write into it into one error that names it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise cannot_write(folder, error) from error


def cannot_write(folder: Path, error: OSError, sequel: str = "") -> SimstrataError:
    """A full or failing disk is a fault; anything else is a folder that cannot be used."""
    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
    reason = "a file is in the way" if error.errno in (errno.EEXIST, errno.ENOTDIR) else reason
    is_fault = sequel or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
    return (SimstrataError if is_fault else InputError)(
        f"Cannot write to {folder}: {reason}. {sequel}".strip()
    )


def json_text(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False) + "\n"


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    with atomically(path) as temporary:
        temporary.write_text(json_text(value, indent), encoding="utf-8")


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a parser raises over a stored file into one error that names the file."""
    try:
        yield
    except SimstrataError:
        raise
    except FileNotFoundError as error:
        raise DamagedDataError(f"{path} is missing.") from error
    except PermissionError as error:
        raise DamagedDataError(f"{path} cannot be read: permission denied.") from error
    except ValidationError as error:
        raise DamagedDataError(f"{path} is damaged: {explain(error)}") from error
    except Exception as error:  # HDF5, FFmpeg, Arrow, zip and PNG readers share no narrower base.
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise DamagedDataError(f"{path} is damaged: {reason}") from error
