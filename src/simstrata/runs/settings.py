"""The settings of `collect`, and merging of config files, arguments and `--set` overrides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
)

from simstrata.assets.objects import AssetChoice
from simstrata.gates.clauses import Clauses
from simstrata.rollout import Task
from simstrata.rollout.task import GraspChoice, GraspingMode
from simstrata.runs.render_settings import RenderSettings
from simstrata.runs.workers.pool import WorkerSettings
from simstrata.scene.base import Record
from simstrata.tasks.randomising.settings import Randomise, Section, read_section, with_normalised_section
from simstrata.utils.errors import InputError
from simstrata.utils.settings_files import deep_merge, parse_settings, read_settings, validate_settings

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T", bound=Task)

EpisodeCount = Annotated[PositiveInt, Field(le=10**7)]
"""A number of episodes. It is capped because a run is a single folder."""
MAX_INTEGER = 2**64 - 1
"""The largest integer setting, seeds included. HDF5 and Parquet cannot store larger ones."""


class CollectSettings(RenderSettings, WorkerSettings):
    """All settings of `collect`, from flags, a config file or `--set`."""

    task: str
    options: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    episodes: EpisodeCount = 1
    out: Path = Path("data")
    name: str | None = None
    seed: NonNegativeInt = 0
    backend: str = "mujoco"
    max_attempts: Annotated[PositiveInt, Field(le=10**9)] | None = None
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


def parse_overrides(overrides: Sequence[str]) -> list[dict[str, Any]]:
    """Parse each `a.b=value` override into {"a": {"b": value}}."""
    return [_override(text) for text in ([overrides] if isinstance(overrides, str) else overrides)]


def _override(text: str) -> dict[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not all(key.strip().split(".")):
        raise InputError(f"--set takes key=value, such as size=0.05, not {text!r}.")
    nested: Any = parse_settings(value, f"--set {text}")
    for part in reversed(key.strip().split(".")):
        nested = {part: nested}
    return dict(nested)


def merge_settings(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge a command's settings or a task's options as `deep_merge` does, but concatenate safety clauses.

    Adding a clause therefore never switches another off. This applies to `safety` at the top level, in
    `options`, and in a YAML task's `definition`. Anywhere else, `safety` is an ordinary key.
    """
    result = deep_merge(base, changes)
    if changes.get("safety") is not None:
        both = (base.get("safety") or (), changes["safety"])
        result["safety"] = [one for own in both for one in (own if isinstance(own, list | tuple) else [own])]
    for key in ("options", "definition"):
        if isinstance(changes.get(key), Mapping):
            result[key] = merge_settings(
                base[key] if isinstance(base.get(key), Mapping) else {}, changes[key]
            )
    return result


def gather_settings(
    kind: type[RenderSettings],
    config: str | Path | None,
    arguments: Mapping[str, Any],
    overrides: Sequence[str],
) -> dict[str, Any]:
    """Merge settings from a config file, then arguments, then overrides, each overriding those before."""
    file = with_normalised_section({} if config is None else read_settings(config))
    settings = merge_settings(merge_settings({}, file), with_normalised_section(arguments))
    for change in map(with_normalised_section, parse_overrides(overrides)):
        is_option = "options" in kind.model_fields and not change.keys() <= kind.model_fields.keys()
        settings = merge_settings(settings, {"options": change} if is_option else change)
    return _with_stride(settings)


def gather_settings_with_task(
    settings: type[RenderSettings],
    config: str | Path | None,
    arguments: Mapping[str, Any],
    overrides: Sequence[str],
) -> tuple[dict[str, Any], type[Task] | None]:
    """Merge settings as `gather_settings` does, where the argument `task` may also be a path or a `Task`.

    Return the settings, and the task's class if a `Task` was given.
    """
    task = arguments["task"]
    if not isinstance(task, Task):
        return gather_settings(
            settings, config, {**arguments, "task": str(task) if isinstance(task, Path) else task}, overrides
        ), None
    own = {"options": task.model_dump(exclude_unset=True)}
    given = gather_settings(
        settings, config, merge_settings(own, {**arguments, "task": task.name}), overrides
    )
    return deep_merge(own, given), type(task)  # Keeps options set to None.


def nest_task_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with every key that is not a setting of `collect` moved under `options`."""
    settings = {key: given[key] for key in given if key in (*CollectSettings.model_fields, "export")}
    loose = {key: given[key] for key in given if key not in settings}
    return settings | {"options": merge_settings(loose, settings.get("options", {}))}


class _Intervals(Record):
    """MobilityGen's form of the stride: render every N steps, and write every Mth of those frames."""

    render_interval: PositiveInt = 1
    write_interval: PositiveInt = 1


def _with_stride(settings: dict[str, Any]) -> dict[str, Any]:
    if not (given := {key: settings.pop(key) for key in _Intervals.model_fields if key in settings}):
        return settings
    if "stride" in settings:
        raise InputError("Give --stride, or --render-interval and --write-interval, whose product it is.")
    intervals = validate_command_settings(_Intervals, given)
    return settings | {"stride": intervals.render_interval * intervals.write_interval}


def validate_command_settings(kind: type[M], values: Mapping[str, Any], noun: str = "setting") -> M:
    """Validate a command's settings against the model `kind`, and reject integers over 64 bits."""
    settings = validate_settings(kind, values, noun)
    _check_integers(settings, ())
    return settings


def _check_integers(value: Any, key: tuple[str, ...]) -> None:
    if isinstance(value, int) and abs(value) > MAX_INTEGER:
        raise InputError(f"Bad setting {'.'.join(key)}: a whole number is at most {MAX_INTEGER} (64 bits).")
    if isinstance(value, BaseModel | dict):
        for name, inner in value.items() if isinstance(value, dict) else value:
            _check_integers(inner, (*key, str(name)))
    elif isinstance(value, list | tuple):
        for inner in value:
            _check_integers(inner, key)


def make_task(kind: type[T], options: Mapping[str, Any]) -> T:
    """Create a task of the class `kind`, validating its options."""
    return validate_settings(kind, options, f"{kind.name} option")
