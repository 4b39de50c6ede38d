"""`map`: writing a scene's ROS occupancy map, as used for a mobile robot's navigation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from simstrata.runs.settings import validate_command_settings
from simstrata.tasks.driving.scenario import height_band_of
from simstrata.tasks.driving.scene_options import SceneOptions, load_mobile_robot
from simstrata.utils.errors import InputError
from simstrata.utils.files import writing_to
from simstrata.utils.keywords import MapKeywords
from simstrata.utils.outputs import OutputFolder
from simstrata.utils.settings_files import deep_merge, pop_fields
from simstrata.world.sites.map_files import IMAGE, YAML, read_map, write_map_files
from simstrata.world.sites.site import HeightBand

MAX_INFLATE = 10.0
"""The largest obstacle inflation radius, in metres."""


class MapSettings(HeightBand, SceneOptions):
    """The settings of `map`."""


@dataclass(frozen=True)
class WrittenMap:
    """The result of `make_map`. The size is in cells, and `resolution` in metres per cell."""

    path: Path
    """The map's YAML file."""
    width: int
    height: int
    resolution: float
    origin: tuple[float, float, float]
    counts: dict[str, int]
    """The numbers of free, occupied and unknown cells."""


def make_map(
    scene: str | Path,
    out: str | Path,
    *,
    robot: str | Path | None = None,
    inflate: float = 0.0,
    overwrite: bool = False,
    **settings: Unpack[MapKeywords],
) -> WrittenMap:
    """Slice a scene between two heights into an occupancy map, written as `map.yaml` and `map.png`.

    Args:
        scene: As for `drive`. A ROS map is rewritten in this form.
        out: The folder in which map.yaml and map.png are written.
        robot: Slice between the heights of this robot, given by name or file.
        inflate: Grow all non-free cells by this many metres.
        overwrite: Allow a map that this command wrote to be replaced.
        **settings: The other settings of `MapSettings`.

    Returns:
        The map's path, size, origin and cell counts.
    """
    values = deep_merge({}, settings)
    folder = Path(out).expanduser()
    heights = pop_fields(values, HeightBand)
    band = validate_command_settings(
        HeightBand, (height_band_of(load_mobile_robot(str(robot))).model_dump() if robot else {}) | heights
    )
    if not 0 <= inflate <= MAX_INFLATE:
        raise InputError(f"--inflate takes metres, from 0 to {MAX_INFLATE:g}, not {inflate}.")
    output = OutputFolder(folder, "map")
    output.check(YAML, IMAGE)
    if not overwrite and any((folder / name).exists() for name in (YAML, IMAGE)):
        raise InputError(f"{folder} already holds a map. Choose another --out, or give --overwrite.")
    site = validate_command_settings(SceneOptions, values | {"scene": scene}).site
    if site.own_map and heights:
        raise InputError(f"{scene} is already an occupancy map. Leave out {', '.join(heights)}.")
    occupancy = site.occupancy(band).inflated(inflate) if inflate else site.occupancy(band)
    height, width = occupancy.cells.shape
    path = folder / YAML
    with writing_to(folder), output.writing_all(IMAGE, YAML) as (image, text):
        write_map_files(occupancy, image, text)
    return WrittenMap(path, width, height, occupancy.resolution, occupancy.origin, read_map(path).counts())
