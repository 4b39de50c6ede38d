"""What the user asks for, and the job that it resolves to."""

import hashlib
import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
)

import simstrata
from simstrata.assets.objects import AssetChoice
from simstrata.engines import find_engine
from simstrata.episodes.layout import FORMAT_VERSION
from simstrata.errors import InputError
from simstrata.gates.clauses import Clauses
from simstrata.randomising.settings import Randomise, Section, read_section, with_section_spelt_out
from simstrata.rollout import Task
from simstrata.rollout.task import GraspChoice, GraspingMode
from simstrata.runs.config import parse_override
from simstrata.runs.pictures import Pictures
from simstrata.runs.pools import WorkerSettings
from simstrata.scene import Scene
from simstrata.scene.base import Record
from simstrata.settings_files import check_settings, merged, read_settings
from simstrata.tasks.python_files import NEIGHBOURS

M = TypeVar("M", bound=BaseModel)

Count = Annotated[PositiveInt, Field(le=10**9)]


class CollectSettings(Pictures, WorkerSettings):
    """Everything that a flag, a config file or `--set` can say to `collect`."""

    task: str
    options: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    episodes: Count = 1
    out: Path = Path("data")
    name: str | None = None
    seed: NonNegativeInt = 0
    backend: str = "mujoco"
    max_attempts: Count | None = None
    render: bool = True
    keep_failures: bool = False
    assets: AssetChoice | None = None
    fetch: bool = False
    perturb: str | None = None
    safety: Clauses | None = None
    grasping_mode: GraspingMode | None = None
    grasps: GraspChoice | None = None
    randomise: Annotated[
        Randomise | None, BeforeValidator(lambda given: read_section(given), Section | None)
    ] = None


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


def gather(
    kind: type[Pictures], config: str | Path | None, arguments: Mapping[str, Any], overrides: Sequence[str]
) -> dict[str, Any]:
    """Settings from a config file, then arguments, then overrides, each winning over the last."""
    file = with_section_spelt_out({} if config is None else read_settings(config))
    settings = merged(merged({}, file), with_section_spelt_out(arguments))
    for text in [overrides] if isinstance(overrides, str) else overrides:
        change = with_section_spelt_out(parse_override(text))
        is_option = "options" in kind.model_fields and not change.keys() <= kind.model_fields.keys()
        settings = merged(settings, {"options": change} if is_option else change)
    return _with_stride(settings)


class _Intervals(Record):
    """MobilityGen's spellings: it renders every so many steps, and writes every so many of those."""

    render_interval: PositiveInt = 1
    write_interval: PositiveInt = 1


def _with_stride(settings: dict[str, Any]) -> dict[str, Any]:
    if not (given := {key: settings.pop(key) for key in _Intervals.model_fields if key in settings}):
        return settings
    if "stride" in settings:
        raise InputError("Give --stride, or --render-interval and --write-interval, whose product it is.")
    intervals = parse(_Intervals, given)
    return settings | {"stride": intervals.render_interval * intervals.write_interval}


def parse(kind: type[M], values: Mapping[str, Any], noun: str = "setting") -> M:
    """Check what the user gave a command."""
    return check_settings(kind, values, noun)
