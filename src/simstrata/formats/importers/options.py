"""The options of an import."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt, StringConstraints

from simstrata.scene.base import FileName, Record
from simstrata.scene.fields import Flag, Names, Size

FileOrName = Annotated[str, BeforeValidator(str)]


def _parse_crop(value: Any) -> Any:
    if isinstance(value, str):
        number = r"\s*([0-9]{1,5})\s*"
        match = re.fullmatch(":".join([number] * 2), value) or re.fullmatch(",".join([number] * 4), value)
        value = [int(part) for part in match.groups()] if match else ()
    if len(value) not in (2, 4) or min(value) < 0 or not min(value[-2:]):
        raise ValueError("write a shape as W:H, such as 16:9, or a box of pixels as X,Y,W,H")
    return value


def _parse_cameras(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    parts = (part.partition("=") for part in (value.split(",") if isinstance(value, str) else value))
    return {old.strip(): (new or old).strip() for old, _, new in parts if old.strip()}


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


Folders = Annotated[
    tuple[Path, ...], BeforeValidator(_listed, list[Path] | Path), Flag("FOLDER", repeated=True)
]


class ImportOptions(Record):
    """The options of `import`."""

    prompt: Annotated[str, StringConstraints(pattern=r"\S")] | None = None
    """The language instruction. By default the source's own. Captures have none, so they need it."""
    fps: Annotated[PositiveInt, Field(le=10_000)] | None = None
    """The rate at which the rows were recorded. No row is dropped. By default the source's own, and 15 for
    captures."""
    flip: Literal["none", "vertical", "horizontal", "both"] | None = Field(
        default=None, exclude_if=lambda flip: flip is None
    )
    """Mirror the stored images before cropping. By default vertical where the source says that they are
    upside down."""
    crop: Annotated[tuple[int, ...], BeforeValidator(_parse_crop), Flag("W:H|X,Y,W,H")] | None = None
    """Centre-crop each image to this aspect ratio, such as 16:9, or crop it to this box of pixels."""
    resolution: Size | None = None
    """After cropping, centre-crop to this aspect ratio and scale to this size."""
    cameras: Annotated[dict[str, FileName], BeforeValidator(_parse_cameras), Flag("A,OLD=NEW")] | None = None
    """Which of the source's cameras to take, and under what names. By default all."""
    state: Names | None = None
    """The features or observations that make up the state, where they are not found by name."""
    action: Names | None = None
    """The features that make up the action, where they are not found by name."""
    asset_root: Folders = Field(default=(), exclude=True)
    """A folder with the meshes and textures of robosuite, LIBERO or MimicGen, to import HDF5 files with their
    scenes, which `render` can draw. Installed packages are searched too."""
    robot: FileOrName | None = Field(default=None, exclude_if=lambda name: name is None)
    """The robot to show in a MobilityGen recording, by name or file. By default its robot_type."""
    scene: FileOrName | None = Field(default=None, exclude_if=lambda name: name is None)
    """The file of the scene to show it in. By default its stage.usd."""
