"""`job.json`, and the versions that it freezes."""

from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import ConfigDict, Field

import simstrata
from simstrata.engines import find_engine
from simstrata.episodes.layout import FORMAT_VERSION
from simstrata.randomising.settings import Randomise
from simstrata.runs.comparing import differences
from simstrata.runs.pictures import Pictures
from simstrata.scene.base import Record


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
    world_sha256: str = ""
    """Of the scene and the physics of attempt 0."""
    inputs: dict[str, str] = Field(default={}, exclude_if=lambda inputs: not inputs)
    """The hash of each file that a Python task imports or reads. It grows as attempts read more."""
    rendered_from: str | None = None
    """For a run that `render --out` made, the name of its source."""

    def changes_to(self, other: "Job") -> list[str]:
        """Each as "key: old -> new". A hash that only one of the two has is no change."""
        ignored = set() if self.world_sha256 and other.world_sha256 else {"world_sha256"}
        old, new = (job.model_dump(mode="json", exclude=ignored) for job in (self, other))
        old["inputs"] = other.inputs | self.inputs
        new["inputs"] = self.inputs | other.inputs
        return list(differences(old, new))

    def knowing(self, other: "Job") -> "Job":
        """This job, with the hashes that only the other has."""
        world = self.world_sha256 or other.world_sha256
        return self.changed(world_sha256=world, inputs=dict(sorted((other.inputs | self.inputs).items())))


@cache
def versions(backend: str = "mujoco") -> dict[str, str]:
    """The releases that decide what an attempt records and how it looks."""
    packages = ("mujoco", "mink", "numpy", "numba", "av", *find_engine(backend).packages)
    return {"simstrata": simstrata.__version__} | {package: version(package) for package in packages}
