"""Atomic file writing, and file reading with clear errors."""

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

from simstrata.utils.errors import DamagedDataError, InputError, SimstrataError, format_validation_error


def sync(path: Path) -> None:
    """Flush a file, or a folder's entries, to the disk with `fsync`."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which atomically replaces `path` if the block succeeds."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_temporaries(folder: Path) -> None:
    """Remove the temporary files that `atomic_write` left in a folder when its process was killed."""
    for leftover in folder.glob(f".*.*.{'[0-9a-f]' * 8}.tmp"):
        leftover.unlink(missing_ok=True)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Create a folder, and turn any `OSError` in the block into an error that names the folder."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise write_error(folder, error) from error


def write_error(folder: Path, error: OSError, sequel: str = "") -> SimstrataError:
    """Return the error for a failed write, with `sequel` appended to its message.

    It is a `SimstrataError` for a full or failing disk, or if there is a `sequel`, and else an `InputError`.
    """
    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
    reason = "a file is in the way" if error.errno in (errno.EEXIST, errno.ENOTDIR) else reason
    is_fault = sequel or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
    return (SimstrataError if is_fault else InputError)(
        f"Cannot write to {folder}: {reason}. {sequel}".strip()
    )


def json_text(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False) + "\n"


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    """Write a value to a JSON file atomically."""
    with atomic_write(path) as temporary:
        temporary.write_text(json_text(value, indent), encoding="utf-8")


def read_json(path: Path) -> Any:
    """Read a JSON file, raising `DamagedDataError` if it is missing or invalid."""
    with reading_from(path):
        return json.loads(path.read_bytes())


def sha256(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def reading_from(path: Path) -> Iterator[None]:
    """Turn any parser's exception in the block into a `DamagedDataError` that names the file."""
    try:
        yield
    except SimstrataError:
        raise
    except FileNotFoundError as error:
        raise DamagedDataError(f"{path} is missing.") from error
    except PermissionError as error:
        raise DamagedDataError(f"{path} cannot be read: permission denied.") from error
    except ValidationError as error:
        raise DamagedDataError(f"{path} is damaged: {format_validation_error(error)}") from error
    except Exception as error:  # HDF5, FFmpeg, Arrow, zip and PNG readers share no narrower base.
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise DamagedDataError(f"{path} is damaged: {reason}") from error
