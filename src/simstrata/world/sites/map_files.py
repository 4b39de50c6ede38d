"""Reads and writes ROS occupancy maps: a YAML file and the image that it names.

Cells are read by nav2's rule, except that a graded cell never rounds to free or occupied, as in ROS 1.
"""

import warnings
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from PIL import Image
from pydantic import BeforeValidator, Field, model_validator

from simstrata.geometry.poses import Array
from simstrata.scene.appearance import UnitInterval
from simstrata.scene.base import Record
from simstrata.scene.occupancy import FREE, MAX_CELLS, OCCUPIED, UNKNOWN, OccupancyMap
from simstrata.utils.errors import InputError, Notice
from simstrata.utils.file_names import named_file
from simstrata.utils.settings_files import read_settings, validate_settings

YAML = "map.yaml"
IMAGE = "map.png"
_SAVED_UNKNOWN = 205


class MapFile(Record):
    """The fields of a ROS map's YAML file."""

    image: str
    resolution: Annotated[float, Field(ge=1e-3, le=100)]
    origin: tuple[float, float, float]
    negate: bool
    occupied_thresh: UnitInterval
    free_thresh: UnitInterval
    mode: Annotated[Literal["trinary", "scale", "raw"], BeforeValidator(lambda m: str(m).lower())] = "trinary"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.free_thresh > self.occupied_thresh:
            raise ValueError("free_thresh must not be above occupied_thresh")
        return self


def read_map(path: str | Path) -> OccupancyMap:
    """Read a ROS occupancy map.

    Args:
        path: The map's YAML file, or a folder that holds `map.yaml`.

    Returns:
        The map's cells, resolution and origin.
    """
    path = Path(path).expanduser()
    path = path / YAML if path.is_dir() else path
    if path.suffix.lower() in Image.registered_extensions():
        raise InputError(f"{path} is an image. Give the map's YAML file, which has its scale and origin.")
    settings = {key: value for key, value in read_settings(path, "map").items() if value is not None}
    absent = MapFile.model_fields.keys() - settings.keys()
    others = [k for k in settings if k not in MapFile.model_fields and not get_close_matches(str(k), absent)]
    try:
        file = validate_settings(
            MapFile, {key: value for key, value in settings.items() if key not in others}
        )
        greys, opaque = _read_image(named_file(path.parent, file.image))
        cells = _cells(file, greys, opaque)
    except InputError as error:
        raise InputError(f"The map {path}: {error}") from error
    if others:
        warnings.warn(f"{path}: keys that ROS maps do not have are ignored: {others}.", Notice, stacklevel=2)
    if file.mode == "trinary" and (count := np.count_nonzero(cells[greys == _SAVED_UNKNOWN] == FREE)):
        warnings.warn(
            f"{path}: its free_thresh makes {count:,} cells of grey {_SAVED_UNKNOWN} free, which ROS's "
            "savers write for unknown space. To keep robots out of them, set free_thresh: 0.196.",
            Notice,
            stacklevel=2,
        )
    return OccupancyMap(cells, file.resolution, file.origin)


def write_map_files(occupancy: OccupancyMap, image: Path, text: Path, greys: Array | None = None) -> None:
    """Write the contents of `map.png` and `map.yaml` to these paths. `greys` replaces the map's own image."""
    origin = ", ".join(map(_number, occupancy.origin))
    Image.fromarray(occupancy.image() if greys is None else greys).save(image, "PNG")
    text.write_text(
        f"image: {IMAGE}\nmode: trinary\nresolution: {_number(occupancy.resolution)}\n"
        f"origin: [{origin}]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )


def check_size(rows: float, columns: float, resolution: float, advice: str) -> None:
    """Raise an `InputError` that ends in `advice` if a map would have too many cells."""
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"A map of {columns * resolution:,.0f} × {rows * resolution:,.0f} m has {rows * columns:,.0f} "
            f"cells of {resolution:g} m, and the limit is {MAX_CELLS:,}. {advice}"
        )


def _number(value: float) -> str:
    """Format a number without an exponent, which YAML 1.1 would read as text."""
    return np.format_float_positional(value, precision=9, trim="0")


def _read_image(path: Path) -> tuple[Array, Array]:
    """Read a map image as grey levels from 0 to 255, and a mask of its opaque pixels."""
    too_large = f"Its image {path} is too large: the limit is {MAX_CELLS:,} cells. Crop or shrink it."
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            if image.width * image.height > MAX_CELLS:
                raise InputError(too_large)
            if image.mode.startswith("I"):  # 16 bits.
                return np.asarray(image) / 257, np.ones(image.size[::-1], dtype=bool)
            greys, alpha = np.moveaxis(np.asarray(image.convert("RGBA").convert("LA")), -1, 0)
            return greys, alpha == 255
    except FileNotFoundError as error:
        raise InputError(f"Its image {path} is missing.") from error
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, cut short or not an image"
        raise InputError(f"Cannot read its image {path}: {reason}.") from error


def _cells(file: MapFile, greys: Array, opaque: Array) -> Array:
    if file.mode == "raw":
        values = np.rint(greys)
        return np.where(values > OCCUPIED, np.int8(UNKNOWN), values.clip(0, OCCUPIED).astype(np.int8))
    chance = greys / 255 if file.negate else 1 - greys / 255
    cells = np.full(greys.shape, UNKNOWN, dtype=np.int8)
    if file.mode == "scale":
        between = (chance > file.free_thresh) & (chance < file.occupied_thresh)
        span = file.occupied_thresh - file.free_thresh
        cells[between] = np.rint(100 * (chance[between] - file.free_thresh) / span).clip(1, 99)
    cells[chance <= file.free_thresh] = FREE
    cells[chance >= file.occupied_thresh] = OCCUPIED
    cells[~opaque] = UNKNOWN
    return cells
