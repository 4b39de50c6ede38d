"""Camera settings beyond pose and projection: lens and sensor effects, and path tracing."""

import hashlib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, model_validator

from simstrata.scene.base import Record
from simstrata.scene.camera import Camera

Stops = Annotated[float, Field(ge=-10, le=10)]
NO_DISTORTION = (0.0, 0.0, 0.0, 0.0, 0.0)


def _five(given: Any) -> Any:
    if not isinstance(given, list | tuple) or not 1 <= len(given) <= 5:
        raise ValueError("give up to five numbers in OpenCV's order, as [k1, k2, p1, p2, k3]")
    return (*given, *NO_DISTORTION)[:5]


def _check_samples(count: int) -> int:
    if count not in (4, 16, 64, 256, 1024):
        raise ValueError(f"give 4, 16, 64, 256 or 1024, not {count}")
    return count


class Effects(Record):
    """The imperfections of a real camera. Each is off at 0."""

    distortion: Annotated[tuple[float, ...], BeforeValidator(_five)] = NO_DISTORTION
    """OpenCV's distortion coefficients k1, k2, p1, p2 and k3. Labels are distorted too."""
    exposure: Stops = 0.0
    """Exposure compensation in stops: 1 doubles the light."""
    shutter: Annotated[float, Field(ge=0, le=0.1)] = 0.0
    """The shutter time in seconds, centred on the row's time. It blurs motion in colour layers."""
    noise: Annotated[float, Field(ge=0, le=50)] = 0.0
    """The standard deviation of the composite's noise at middle grey, in 8-bit levels."""
    depth_noise: Annotated[float, Field(ge=0, le=0.1)] = 0.0
    """The standard deviation of depth noise at 1 m, in metres. It grows with the square of depth."""
    seed: NonNegativeInt = 0
    """The noise seed. Changing it gives the same episodes different noise."""


class PathTracing(Record):
    """The settings of the `pathtrace` renderer."""

    samples: Annotated[int, AfterValidator(_check_samples)] = 16
    """The number of paths traced per pixel."""
    bounces: Annotated[int, Field(ge=0, le=32)] = 3
    denoise: bool = True
    exposure: Stops = 0.0
    """Exposure compensation in stops, applied before tone mapping."""
    environment: str | None = None
    """The file of an equirectangular environment map, which replaces the scene's lights and sky."""
    environment_turn_degrees: float = 0.0
    """The environment map's rotation about z. At 0 its centre lies along +x."""
    environment_sha256: str | None = None
    """The environment map's checksum. It is filled in automatically, to detect a changed file."""

    @model_validator(mode="before")
    @classmethod
    def _pin_environment(cls, given: Any) -> Any:
        file = given.get("environment") if isinstance(given, dict) else None
        if file in ("", "none"):
            return given | {"environment": None, "environment_sha256": None}
        if not isinstance(file, str | Path) or given.get("environment_sha256"):
            return given
        try:
            path = Path(file).expanduser().absolute()
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
        except OSError as error:
            raise ValueError(f"cannot read the environment map {file}: {error.strerror}") from error
        return given | {"environment": str(path), "environment_sha256": digest}


class ImagingCamera(Camera):
    """A camera together with its sensor effects and path tracing settings."""

    effects: Effects | None = Field(default=None, exclude_if=lambda effects: effects is None)
    pathtrace: PathTracing | None = Field(default=None, exclude_if=lambda settings: settings is None)

    @property
    def camera(self) -> Camera:
        """The plain pinhole camera, without effects or path tracing settings."""
        return Camera(**{name: getattr(self, name) for name in Camera.model_fields})


def distortion_of(camera: Camera) -> tuple[float, ...]:
    """Return a camera's five distortion coefficients, which are zero if it has no effects."""
    return (
        camera.effects.distortion if isinstance(camera, ImagingCamera) and camera.effects else NO_DISTORTION
    )
