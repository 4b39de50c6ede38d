"""The options of an import."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt, StringConstraints

from simstrata.scene.base import FileName, Record
from simstrata.scene.fields import Names, Size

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


class ImportOptions(Record):
    """The options of an import. `simstrata import --help` explains each."""

    prompt: Annotated[str, StringConstraints(pattern=r"\S")] | None = None
    fps: Annotated[PositiveInt, Field(le=10_000)] | None = None
    crop: Annotated[tuple[int, ...], BeforeValidator(_parse_crop)] | None = None
    resolution: Size | None = None
    cameras: Annotated[dict[str, FileName], BeforeValidator(_parse_cameras)] | None = None
    state: Names | None = None
    action: Names | None = None
    robot: FileOrName | None = Field(default=None, exclude_if=lambda name: name is None)
    scene: FileOrName | None = Field(default=None, exclude_if=lambda name: name is None)
