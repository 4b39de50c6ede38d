"""The lock that lets only one command at a time write to a run, a job or an export."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from simstrata.utils.errors import InputError
from simstrata.utils.files import write_error


@contextmanager
def write_lock(lock_file: Path, output: Path) -> Iterator[None]:
    """Hold an `flock` on `lock_file` while writing to `output`. It never waits.

    Raises:
        InputError: Another command holds the lock, or the file system has no locks.
    """
    try:
        lock = FileLock(lock_file, timeout=0, thread_local=False, fallback_to_soft=False).acquire()
    except Timeout as error:
        raise InputError(f"Another simstrata is writing to {output}. Wait for it to finish.") from error
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP):
            raise write_error(output, error) from error
        advice = "simstrata needs a file system with locks; mount Lustre with -o flock"
        raise InputError(f"Cannot lock {output}: {error.strerror}. {advice}.") from error
    with lock:
        yield
