"""`job.json`, and the versions and hashes that it freezes."""

import hashlib
import inspect
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import ConfigDict, Field

import simstrata
from simstrata.engines import find_engine
from simstrata.episodes.layout import FORMAT_VERSION
from simstrata.randomising.settings import Randomise
from simstrata.rollout import Task
from simstrata.runs.comparing import differences
from simstrata.runs.pictures import Pictures
from simstrata.scene import Scene
from simstrata.scene.base import Record
from simstrata.tasks.python_files import NEIGHBOURS


class Collected(Record):
    """The image settings of the command that collected a run, before `render` changed them."""

    render: bool
    pictures: Pictures


class Job(Record):
    """`job.json`: all that a run's data depends on. Attempt k is a function of this and k alone."""

    model_config = ConfigDict(extra="allow")

    format_version: int = FORMAT_VERSION
    task: str
    options: dict[str, Any]
    driver: str = "script"
    driver_settings: dict[str, Any] | None = Field(default=None, exclude_if=lambda settings: settings is None)
    seed: int
    backend: str
    render: bool
    pictures: Pictures
    randomise: Randomise | None = Field(default=None, exclude_if=lambda settings: settings is None)
    keep_failures: bool
    versions: dict[str, str]
    task_sha256: str
    assets_sha256: str
    """Of the meshes and textures of attempt 0."""
    models_sha256: str = ""
    """Of the arms, the objects and their saved grasps."""
    rendered_from: str | None = None
    """For a run that `render --out` made, the name of its source."""
    collected: Collected | None = Field(default=None, exclude_if=lambda collected: collected is None)

    def changes_to(self, other: "Job") -> list[str]:
        """Each as "key: old -> new"."""
        old, new = (job.model_dump(mode="json", exclude={"collected"}) for job in (self, other))
        return list(differences(old, new))


@cache
def versions(backend: str = "mujoco") -> dict[str, str]:
    """The releases that decide what an attempt records and how it looks."""
    packages = ("mujoco", "mink", "numpy", "numba", "av", *find_engine(backend).packages)
    return {"simstrata": simstrata.__version__} | {package: version(package) for package in packages}


def task_digest(task: Task) -> str:
    """Of its module. In a script, of its class alone, so that the script can ask for more episodes."""
    module = None if type(task).__module__ == "__main__" else inspect.getmodule(task)
    try:
        source = inspect.getsource(module or type(task))
    except (OSError, TypeError):  # Defined at a prompt or in a notebook.
        source = type(task).__qualname__
    return hashlib.sha256(source.encode() + b"".join(getattr(module, NEIGHBOURS, ()))).hexdigest()


def assets_digest(scene: Scene) -> str:
    return hashlib.sha256(" ".join(sorted(asset.digest for asset in scene.assets())).encode()).hexdigest()
