import subprocess
import sys

import h5py
import numpy as np

from simstrata.episodes.hdf5 import Hdf5Writer


def fill(file, spill):
    """Writes, overwrites and reads back, across many spills."""
    rng = np.random.default_rng(0)
    flat = file.create_dataset("flat", (400, 900), "f8")
    chunked = file.create_dataset("z", (9, 9), "i4", chunks=(3, 3))
    for row in rng.integers(0, 400, 400):
        flat[row] = flat[row - 1] + rng.random(900)
        chunked[row % 9] += 1
        file[f"names/{row}/{rng.integers(1 << 60)}"] = np.array(["é" * (row % 7)], dtype=h5py.string_dtype())
        spill()


def test_held_writes_give_the_same_bytes_as_h5pys_own(tmp_path):
    new = Hdf5Writer(tmp_path / "held.h5")
    fill(new.root, new.spill)
    assert (tmp_path / "held.h5").stat().st_size > 1 << 20
    new.close()
    with (tmp_path / "plain.h5").open("w+b") as plain, h5py.File(plain, "w") as file:
        fill(file, lambda: None)
    assert (tmp_path / "held.h5").read_bytes() == (tmp_path / "plain.h5").read_bytes()


def test_a_failed_write_is_one_ordinary_error(tmp_path):
    script = """
import contextlib, pathlib, resource, numpy
from simstrata.episodes.hdf5 import Hdf5Writer
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
try:
    with contextlib.closing(Hdf5Writer(pathlib.Path("new.h5"))) as new:
        for i in range(100):
            new.root[str(i)] = numpy.ones(10_000)
            new.spill()
except OSError as error:
    print(error.strerror)
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "File too large\n", "")
