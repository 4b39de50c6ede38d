"""The settings of a trial: its task, and the policy's observations and actions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from simstrata.engines import choose_engine
from simstrata.errors import InputError, unknown
from simstrata.evaluation.like import ObservedImage, read_like
from simstrata.file_caches import forget_files
from simstrata.formats import droid
from simstrata.randomising.settings import Randomise, extra_objects, read_section
from simstrata.render import COLOR_LAYERS
from simstrata.rollout import Task
from simstrata.runs.pictures import Layers, Pictures
from simstrata.runs.progress import silent
from simstrata.runs.settings import gather_with_task, make_task, parse
from simstrata.runs.supplies import supply, task_code
from simstrata.settings_files import merged
from simstrata.tasks import find_task, task_names


class TrialSettings(Pictures):
    """The settings of a trial, which docs/policies.md explains. Those shared with `export` mean the same."""

    task: str
    options: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    backend: Annotated[str, AfterValidator(choose_engine)] = "mujoco"
    randomise: Annotated[Randomise | None, BeforeValidator(lambda given: read_section(given))] = None
    max_seconds: Annotated[float, Field(gt=0, le=10**5)] | None = None
    like: Path | None = None
    layers: Layers = ("composite",)
    state_only: bool = False
    object_poses: bool = False
    keys: Literal["lerobot", "openpi", "droid"] = "lerobot"
    controller: Literal["joint", "eef", "droid"] = "joint"
    units: Literal["degrees", "percent", "percent_urdf", "radians"] | None = None
    commanded: bool = False
    fps: PositiveInt | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.keys == "droid" and "controller" in self.model_fields_set and self.controller != "droid":
            raise InputError(
                f"--keys droid names DROID's own state, which --controller {self.controller} lacks."
            )
        if (self.effects and self.effects.depth_noise) or any(
            c.effects.get("depth_noise") for c in self.camera.values()
        ):
            raise InputError("A policy is given no depth, so leave effects.depth_noise out.")
        for stride, layers in (
            (self.stride, self.layers),
            *((c.stride, c.layers) for c in self.camera.values()),
        ):
            if stride not in (None, 1):
                raise InputError("A policy sees every camera at every step. For fewer steps, give --fps.")
            for layer in set(layers or ()) - set(COLOR_LAYERS):
                raise unknown("colour layer", layer, COLOR_LAYERS)
        return self


S = TypeVar("S", bound=TrialSettings)


@dataclass(frozen=True)
class Setup(Generic[S]):
    """Validated settings, and their task with its assets resolved."""

    settings: S
    task: Task
    images: Mapping[str, ObservedImage] = field(default_factory=dict)
    """The images of the `like` dataset, by its feature keys."""

    @property
    def fps(self) -> int:
        """The number of policy steps a second."""
        return self.settings.fps or self.task.fps

    @property
    def max_seconds(self) -> float:
        return self.settings.max_seconds or self.task.time_limit()


def make_setup(
    kind: type[S],
    task: str | Path | Task | None,
    arguments: Mapping[str, Any],
    config: str | Path | None = None,
    overrides: Sequence[str] = (),
) -> Setup[S]:
    """Merge and validate the settings, and prepare their task.

    As for `collect`, the order of priority is overrides, arguments, then the config file. `like` comes last.
    """
    forget_files()
    given, task_kind = gather_with_task(kind, config, {**arguments, "task": task}, overrides)
    if "task" not in given:
        raise InputError(f"Say which task to run. Choices: {', '.join(task_names())}.")
    settings = parse(kind, given)
    chosen = make_task(task_kind or find_task(settings.task), settings.options)
    images = {}
    if settings.like is not None:
        like = read_like(settings.like, settings, chosen.cameras)
        given = merged(like.settings, given)
        given["camera"] = like.camera
        if (like.settings["units"], settings.units) == ("percent_urdf", "percent"):
            given["units"] = "percent_urdf"  # The percent that the policy learnt.
        images = like.images
    if given.get("keys") == "droid":
        given = merged({"controller": "droid"}, given)
    if given.get("controller") == "droid":
        given = merged({"fps": droid.FPS}, given)
    settings = parse(kind, given)
    if chosen.fps % (settings.fps or 1):
        raise InputError(
            f"{chosen.name} runs at {chosen.fps} rows a second, which {settings.fps} fps must divide."
        )
    with task_code(chosen):
        return Setup(settings, supply(chosen, False, silent, extra_objects(settings.randomise)), images)
