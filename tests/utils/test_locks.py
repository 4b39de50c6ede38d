"""The write lock, against the plain `flock` that the first release takes."""

import errno
import fcntl
import os

import pytest

from simstrata import InputError
from simstrata.utils.locks import write_lock


def test_it_and_a_plain_flock_exclude_each_other(tmp_path):
    path = tmp_path / ".lock"
    with path.open("a") as other:
        with write_lock(path, tmp_path), pytest.raises(BlockingIOError):
            fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(InputError, match="Another simstrata is writing"), write_lock(path, tmp_path):
            pass


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_refused(tmp_path, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    message = f"Cannot lock {tmp_path}: .* needs a file system with locks"
    with pytest.raises(InputError, match=message), write_lock(tmp_path / ".lock", tmp_path):
        pass
