"""Runs the working tree in the environments of other simulations, which `make install-peers` builds."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).parents[1].absolute()


@dataclass(frozen=True)
class Peer:
    """One environment. It has no GL: scripts run with `MUJOCO_GL=disable`, unless they are given another."""

    folder: Path

    @property
    def packages(self):
        (folder,) = self.folder.glob("lib/python3.??/site-packages")
        return folder

    def python(self, *arguments, cwd=None, check=True, **variables):
        """Runs the environment's Python, and gives the finished process."""
        variables = {"PYTHONPATH": str(ROOT / "src"), "MUJOCO_GL": "disable"} | variables
        command = [self.folder / "bin/python", *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def run(self, script, *arguments, **options):
        """Runs a script, given as a path or as text, and gives what it printed."""
        source = [script] if isinstance(script, Path) else ["-c", dedent(script)]
        return self.python(*source, *arguments, **options).stdout

    def simstrata(self, *arguments, **options):
        """Runs a command of ours, and gives the finished process."""
        return self.python("-m", "simstrata", *arguments, **options)


@pytest.fixture(scope="session")
def peer():
    """`peer("metaworld")` is the environment of tests/peers/environments/metaworld.txt."""

    def find(name):
        assert (ROOT / f"tests/peers/environments/{name}.txt").is_file()
        folder = ROOT / ".venv/peers" / name
        if not (folder / "ready").exists():
            pytest.skip("`make install-peers` has not built the environments; `make test-all` does")
        return Peer(folder)

    return find
