"""Reader of `sensor_overrides.usda`, which holds a user's changes to the robot's cameras in Isaac Sim."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from simstrata.scene import Camera
from simstrata.utils.errors import InputError, format_validation_error
from simstrata.world.usd.cameras import DISTORTION, LENS_MODEL, OPENCV_PINHOLE
from simstrata.world.usd.prims import open_usd_stage

STOCK_APERTURE = 5.76
"""The `horizontalAperture` of the Hawk cameras on NVIDIA's robots. The file holds only changed values."""
MIN_FAR = 1000.0
"""The nearest far plane that is accepted, in metres. simstrata has none, so it must be beyond any scene."""

_PROJECTION = "cameraProjectionType"
_FILM = (
    "focalLength",
    "horizontalAperture",
    "verticalAperture",
    "horizontalApertureOffset",
    "verticalApertureOffset",
)
_OPENCV = tuple(f"{OPENCV_PINHOLE}:{name}" for name in ("fx", "fy", "cx", "cy", "imageSize"))
_PASSED_OVER = re.compile("xformOp.*|fStop|focusDistance|physicalDistortionModel")
"""Ignored attributes: poses are recorded, blur moves no label, and distortion needs coefficients."""


def apply_overrides(path: Path, cameras: Sequence[Camera], is_stock_robot: bool) -> list[Camera]:
    """Return the cameras with the file's lenses. Any other change to their geometry is refused by name."""
    changed: dict[str, Camera] = {}
    for prim, values in _read_overrides(path).items():
        matches = [camera for camera in cameras if _is_prim_of(camera.name, prim)]
        if len(matches) != 1 or matches[0].name in changed:
            names = ", ".join(camera.name for camera in cameras) or "none"
            raise InputError(
                f"its {path.name} changes {prim}, which cannot be told to be one of the recorded cameras "
                f"({names}). Take that prim out of the file"
            )
        try:
            changed[matches[0].name] = _with_lens(matches[0], values, is_stock_robot)
        except ValidationError as error:
            raise InputError(
                f"its {path.name} gives {prim} no usable lens: {format_validation_error(error)}"
            ) from error
        except InputError as error:
            raise InputError(f"its {path.name} gives {prim} {error}") from error
    return [changed.get(camera.name, camera) for camera in cameras]


def _read_overrides(path: Path) -> dict[str, dict[str, Any]]:
    """Return the attributes that affect a lens, keyed by prim path."""
    found: dict[str, dict[str, Any]] = {}
    with open_usd_stage(path) as stage:
        for prim in stage.TraverseAll():
            for attribute in prim.GetAuthoredAttributes():
                if attribute.Get() is not None and not _PASSED_OVER.fullmatch(attribute.GetName()):
                    found.setdefault(str(prim.GetPath()), {})[attribute.GetName()] = attribute.Get()
    return found


def _is_prim_of(camera: str, prim: str) -> bool:
    """Return whether the words of a camera's name occur in order in a prim's path.

    A recording names no prims, so this is the only way to match them.
    """
    words = iter(re.split("[/_]", prim.lower()))
    return all(word in words for word in re.split("[._]", camera.lower()))


def _with_lens(camera: Camera, values: Mapping[str, Any], is_stock_robot: bool) -> Camera:
    _check_pinhole(camera.name, values)
    if "clippingRange" in values:
        near, far = values["clippingRange"]
        if far < MIN_FAR:
            raise InputError(f"a clippingRange that ends at {far:g} m, and cameras here have no far plane")
        camera = camera.changed(near=near)
    has_opencv_lens = any(name in values for name in _OPENCV)
    if values.get(LENS_MODEL, "opencvPinhole" if has_opencv_lens else "pinhole") == "opencvPinhole":
        return _with_opencv_lens(camera, values)
    if any(name in values for name in _FILM):
        return _with_film(camera, values, is_stock_robot)
    return camera


def _check_pinhole(camera: str, values: Mapping[str, Any]) -> None:
    for name in (LENS_MODEL, _PROJECTION):
        if values.get(name, "pinhole") not in ("pinhole", "opencvPinhole", "pinholeOpenCV"):
            raise InputError(f"the {name} {values[name]!r}, and only pinholes can be imported")
    understood = (LENS_MODEL, _PROJECTION, "clippingRange", *_FILM, *_OPENCV)
    if others := [name for name, value in values.items() if name not in understood and np.any(value)]:
        raise InputError(
            f"{', '.join(others)}, which cannot be imported. Take that out of the file. For lens distortion, "
            f"then render with --set camera.{camera}.effects.distortion=[{','.join(DISTORTION)}]"
        )


def _with_opencv_lens(camera: Camera, values: Mapping[str, Any]) -> Camera:
    if missing := [name for name in _OPENCV if name not in values]:
        raise InputError(f"an OpenCV lens without {', '.join(missing)}. Add that to the file")
    fx, fy, cx, cy, (width, height) = (values[name] for name in _OPENCV)
    return camera.changed(width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy)


def _with_film(camera: Camera, values: Mapping[str, Any], is_stock_robot: bool) -> Camera:
    """Apply the focal length and aperture overrides. What the file omits stays as it is in `camera`."""
    if not is_stock_robot and (missing := [name for name in _FILM[:2] if name not in values]):
        raise InputError(f"a lens without {' and '.join(missing)}. Add the robot's own value to the file")
    width = values.get("horizontalAperture", STOCK_APERTURE)
    height = values.get("verticalAperture", width * camera.height / camera.width)
    if min(width, height) <= 0:
        raise InputError("an aperture that is not positive")
    focal = values.get("focalLength", STOCK_APERTURE * camera.fx / camera.width)
    return camera.changed(
        fx=camera.width * focal / width,
        fy=camera.height * focal / height,
        cx=(camera.width - 1) / 2 - camera.width * values.get("horizontalApertureOffset", 0) / width,
        cy=(camera.height - 1) / 2 + camera.height * values.get("verticalApertureOffset", 0) / height,
    )
