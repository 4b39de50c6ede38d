"""The benchmarks run outside CI, so a rename could break them unseen."""

import subprocess
import sys
from pathlib import Path

import pytest

RESOLVE = """
import importlib
import pkgutil

import benchmarks.baseline
from benchmarks import fleets, speed
from benchmarks.timing import stages

for module in pkgutil.iter_modules(benchmarks.__path__, "benchmarks."):
    try:
        importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        assert error.name in ("coacd", "torch", "yourdfpy"), error  # Installed by hand, for one benchmark.
with stages(speed.RENDERING | speed.REST | fleets.STAGES):
    pass
"""


@pytest.mark.slow
def test_every_benchmark_imports_and_finds_the_functions_that_it_times():
    ran = subprocess.run([sys.executable, "-c", RESOLVE], cwd=Path(__file__).parents[2], capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
