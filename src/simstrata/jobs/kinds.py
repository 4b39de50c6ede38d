"""The settings models of job files. Each kind takes its command's settings, under the same names."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from simstrata.formats.common.options import IMAGE_FORMATS, ExportOptions
from simstrata.runs.drive import ScenarioChoice
from simstrata.runs.film import FilmSettings, Video
from simstrata.runs.mimic import SourceSettings
from simstrata.runs.render_settings import RenderSettings
from simstrata.runs.settings import ArmRunSettings
from simstrata.runs.sweep import TaskSelection
from simstrata.scene.base import FileName
from simstrata.scene.fields import split_names
from simstrata.tasks.driving.scene_options import SceneOptions
from simstrata.tasks.fleet import FleetOptions
from simstrata.tasks.randomising.settings import Section
from simstrata.utils.errors import InputError, unknown_name_error

FORMAT_VERSION = 1

Check: TypeAlias = Literal["settles", "responds", "sees", "disk"]


def _check_version(version: int) -> int:
    if version != FORMAT_VERSION:
        raise InputError(
            f"This release reads job files of format {FORMAT_VERSION}, not {version}. Upgrade it."
        )
    return version


class Render(RenderSettings):
    """A further rendering of the same episodes, with the settings of `simstrata render`."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    name: FileName
    """The name of its folder in `renders`."""
    randomise: Section | None = None
    seed: NonNegativeInt | None = None
    """With `randomise`, each seed gives a different appearance."""


class Export(ExportOptions):
    """A dataset to export, with the options of `simstrata export`."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    name: FileName | None = None
    """The name of its folder in `exports`. By default the format's name."""
    render: FileName | None = None
    """The name of a render to export instead of the run itself."""
    append: SkipJsonSchema[Literal[False]] = False
    overwrite: SkipJsonSchema[Literal[False]] = False
    task: SkipJsonSchema[None] = None

    @property
    def folder(self) -> str:
        return self.name or (f"{self.render}_{self.format}" if self.render else self.format)


def _formats(value: Any) -> Any:
    entries = split_names(value) if isinstance(value, str) else value
    return (
        [{"format": e} if isinstance(e, str) else e for e in entries]
        if isinstance(entries, list)
        else entries
    )


class _Job(ArmRunSettings):
    model_config = ConfigDict(use_attribute_docstrings=True)

    format_version: Annotated[int, AfterValidator(_check_version)] = FORMAT_VERSION
    request: str | None = None
    """The original request in words. It is stored, and has no effect."""
    name: FileName | None = None
    """The job's folder inside `out`."""
    out: Path | None = None  # type: ignore[assignment]
    """The parent of the job's folder. By default $WORKSPACE_DIR, or data."""
    task: SkipJsonSchema[None] = None
    renders: tuple[Render, ...] = ()
    exports: Annotated[
        tuple[Export, ...], BeforeValidator(_formats, json_schema_input_type=list[Export | str] | str)
    ] = ()
    video: Video = FilmSettings()
    """The settings of a video of the first episode, or false for none."""
    inspect: PositiveInt = 10
    """The number of episodes per run whose every frame is checked. All get file and brightness checks."""
    skip_checks: Annotated[
        tuple[Check, ...], BeforeValidator(lambda names: names and split_names(names), list[Check] | Check)
    ] = ()
    """Checks to skip, for a job that is meant to fail one, such as a scene that never comes to rest."""

    @model_validator(mode="after")
    def _check_folders(self) -> Self:
        renders = [r.name for r in self.renders]
        exports = [e.folder for e in self.exports]
        for key, names in (("renders", renders), ("exports", exports)):
            for name in (name for name in names if names.count(name) > 1):
                raise InputError(f"Two `{key}` would go into the folder {name!r}. Give each its own `name`.")
        for export in self.exports:
            if export.render not in (None, *renders):
                raise unknown_name_error("render", export.render, renders)
            if export.format in IMAGE_FORMATS and not (self.render or export.render):
                raise InputError(f"A {export.format} dataset needs images, and `render` is off.")
            if export.format == "mobilitygen" and not isinstance(self, DriveJob):
                raise InputError("MobilityGen's format is for one mobile robot. Write `kind: drive`.")
        for key in self.options.keys() & type(self).model_fields.keys() - {
            *ArmRunSettings.model_fields,
            "task",
        }:
            if isinstance(self, SceneOptions):
                raise InputError(f"`{key}` is a key of the job itself. Move it out of `options`.")
        return self


class CollectJob(_Job):
    """A job that collects scripted episodes of an arm's task."""

    kind: Literal["collect"]
    task: str  # type: ignore[assignment]
    """A name that `simstrata tasks` lists, or a .py or .yaml file. Its own settings go under `options`."""


class SweepJob(_Job, TaskSelection):
    """A job that collects a run of `episodes` for each of many tasks."""

    kind: Literal["sweep"]


class MimicJob(_Job, SourceSettings):
    """A job that generates many episodes from the few demonstrations in the folder `source`."""

    kind: Literal["mimic"]
    task: str | None = None  # type: ignore[assignment]
    """The task to generate. By default that of the sources."""


class DriveJob(_Job, ScenarioChoice):
    """A job that records one mobile robot. An episode is one trip."""

    kind: Literal["drive"]


class FleetJob(_Job, FleetOptions):
    """A job that records any number of mobile robots and arms in one world, for a given time."""

    kind: Literal["fleet"]


JobSettings: TypeAlias = Annotated[
    CollectJob | SweepJob | MimicJob | DriveJob | FleetJob, Field(discriminator="kind")
]
KINDS: dict[str, type[JobSettings]] = {
    "collect": CollectJob,
    "sweep": SweepJob,
    "mimic": MimicJob,
    "drive": DriveJob,
    "fleet": FleetJob,
}
JOB_ONLY_KEYS = (
    "kind",
    "format_version",
    "request",
    "name",
    "renders",
    "exports",
    "video",
    "inspect",
    "skip_checks",
)
"""The keys that belong to the job itself, and are not passed to its kind's command."""
