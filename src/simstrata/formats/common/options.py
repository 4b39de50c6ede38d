"""The export formats and their options."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from simstrata.render import COLOR_LAYERS
from simstrata.scene.base import Record
from simstrata.scene.fields import Names, Size
from simstrata.utils.errors import InputError, unknown_name_error

_LEROBOT = (
    "fps",
    "resolution",
    "layers",
    "masks",
    "channels",
    "keys",
    "controller",
    "units",
    "object_poses",
    "append",
    "ignore_names",
    "ignore_effects",
)
FORMATS: dict[str, tuple[str, ...]] = {
    "lerobot-v3": (*_LEROBOT, "depth", "file_mb"),
    "lerobot-v2.1": _LEROBOT,
    "droid": ("append", "ignore_effects"),
    "robomimic": ("fps", "resolution", "layers", "controller", "valid_share"),
    "frames": ("layers", "masks", "append"),
    "coco": ("stride",),
    "bop": ("stride",),
    "mobilitygen": ("stride",),
    "usd": ("task",),
}
"""The options that each format accepts, besides `cameras` and `overwrite`."""

HDF5_SUFFIXES = (".hdf5", ".h5")

FileSize = Annotated[float, Field(gt=0, le=10**6)]


def format_name(name: str) -> str:
    """Validate a format's name and return its full form: "lerobot" means "lerobot-v3"."""
    if name != "lerobot" and name not in FORMATS:
        raise unknown_name_error("format", name, ["lerobot", *FORMATS])
    return "lerobot-v3" if name == "lerobot" else name


def _color_layers(names: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple("composite" if name == "rgb" else name for name in names)
    for name in names:
        if name not in (*COLOR_LAYERS, "all"):
            raise unknown_name_error("colour layer", name, ["all", "rgb", *COLOR_LAYERS])
    return tuple(layer for layer in COLOR_LAYERS if layer in names or "all" in names)


class ExportOptions(Record):
    """The options of an export. `simstrata export --help` explains each."""

    format: Annotated[str, AfterValidator(format_name)]
    cameras: Names | None = None
    layers: Annotated[Names, AfterValidator(_color_layers)] | None = None
    masks: Names | None = None
    depth: bool = False
    channels: Names | None = None
    keys: Literal["lerobot", "openpi"] = "lerobot"
    controller: Literal["joint", "eef"] = "joint"
    units: Literal["degrees", "percent", "radians"] | None = None
    object_poses: bool = False
    fps: PositiveInt | None = None
    resolution: Size | None = None
    stride: PositiveInt = 1
    valid_share: Annotated[float, Field(ge=0, lt=1)] = 0.1
    file_mb: FileSize | None = None
    task: str | None = None
    append: bool = False
    ignore_names: bool = False
    ignore_effects: bool = False
    overwrite: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.append and self.overwrite:
            raise InputError("Give --append or --overwrite, not both.")
        for name, field in ExportOptions.model_fields.items():
            takers = [format for format, options in FORMATS.items() if name in options]
            if takers and self.format not in takers and getattr(self, name) != field.default:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} is not for {self.format}. It is for: {', '.join(takers)}.")
        return self
