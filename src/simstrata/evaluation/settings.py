"""What a policy sees and says, and the task in which it does."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from simstrata.assets import so101_units
from simstrata.engines import choose_engine
from simstrata.errors import InputError, Notice, unknown
from simstrata.formats.controls import EEF_ACTION
from simstrata.formats.lerobot.exporting import CONTROL_KEYS, POSE_KEYS, video_key
from simstrata.formats.lerobot.reader import LeRobotReader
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
    """docs/policies.md explains each. Those that `export` has too mean the same there."""

    task: str
    options: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    backend: Annotated[str, AfterValidator(choose_engine)] = "mujoco"
    randomise: Annotated[Randomise | None, BeforeValidator(lambda given: read_section(given))] = None
    max_seconds: Annotated[float, Field(gt=0, le=10**5)] | None = None
    like: Path | None = None
    layers: Layers = ("composite",)
    state_only: bool = False
    object_poses: bool = False
    keys: Literal["lerobot", "openpi"] = "lerobot"
    controller: Literal["joint", "eef"] = "joint"
    units: Literal["degrees", "percent", "radians"] | None = None
    commanded: bool = False
    fps: PositiveInt | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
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
    """Settings that have been checked, and their task with its objects ready."""

    settings: S
    task: Task

    @property
    def fps(self) -> int:
        """Steps a second."""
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
    """As for `collect`: overrides win over arguments, and those over a config file. All win over `like`."""
    given, task_kind = gather_with_task(kind, config, {**arguments, "task": task}, overrides)
    if "task" not in given:
        raise InputError(f"Say which task to run. Choices: {', '.join(task_names())}.")
    settings = parse(kind, given)
    if settings.like is not None:
        settings = parse(kind, merged(_like(settings.like, settings), given))
    chosen = make_task(task_kind or find_task(settings.task), settings.options)
    if chosen.fps % (settings.fps or 1):
        raise InputError(
            f"{chosen.name} runs at {chosen.fps} rows a second, which {settings.fps} fps must divide."
        )
    with task_code(chosen):
        return Setup(settings, supply(chosen, False, silent, extra_objects(settings.randomise)))


def _like(path: Path, given: TrialSettings) -> dict[str, Any]:
    """The settings that give a LeRobot dataset's features."""
    info = LeRobotReader(path).info
    keys = next((keys for keys, own in CONTROL_KEYS.items() if set(own[:2]) <= info.features.keys()), None)
    if keys is None:
        raise InputError(
            f"--like needs a dataset with a state and actions as `export` names them, unlike {path}."
        )
    cameras: dict[str, dict[str, Any]] = {}
    for key, feature in ((key, feature) for key, feature in info.content.items() if feature.is_picture):
        name = key.removeprefix("observation.images.").removeprefix("image_").replace("wrist_image", "wrist")
        layer = next((layer for layer in COLOR_LAYERS if name.endswith(f"_{layer}")), "composite")
        name = name.removesuffix(f"_{layer}")
        if feature.is_depth or video_key(keys, name, layer) != key:
            warnings.warn(f"{path} has {key}, which a policy is not given.", Notice, stacklevel=2)
        elif name in (given.cameras or [name]):
            cameras.setdefault(name, {"layers": [], "resolution": feature.extent[1::-1]})["layers"].append(
                layer
            )
    columns = [name.rpartition("/")[2] for name in info.features[CONTROL_KEYS[keys][1]].columns or ()]
    return {
        "keys": keys,
        "fps": info.fps,
        "controller": "eef" if tuple(columns[:7]) == EEF_ACTION else "joint",
        "units": "radians" if tuple(columns[:6]) == so101_units.MOTORS else None,
        "object_poses": POSE_KEYS[keys] in info.features,
        "state_only": not (cameras or given.cameras),
        "cameras": list(cameras) or None,
        "camera": {
            name: {key: value for key, value in camera.items() if key not in given.model_fields_set}
            for name, camera in cameras.items()
        },
    }
