"""`map`: the occupancy map that a mobile robot would drive by."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simstrata.episodes.files import writing
from simstrata.errors import InputError
from simstrata.outputs import OutputFolder
from simstrata.runs.settings import parse
from simstrata.settings_files import merged
from simstrata.tasks.driving.places import Place, load_robot
from simstrata.tasks.driving.scenario import band_of
from simstrata.world.sites.map_files import PICTURE, YAML, read_map, write_map_files
from simstrata.world.sites.site import Band

MAX_INFLATE = 10.0
"""In metres."""


@dataclass(frozen=True)
class WrittenMap:
    path: Path
    """Its YAML file."""
    width: int
    height: int
    resolution: float
    origin: tuple[float, float, float]
    counts: dict[str, int]
    """How many cells are free, occupied and unknown."""


def make_map(
    scene: str | Path,
    out: str | Path,
    *,
    robot: str | Path | None = None,
    inflate: float = 0.0,
    overwrite: bool = False,
    **settings: Any,
) -> WrittenMap:
    """Slice a scene between two heights, and write `map.yaml` and `map.png` into `out`.

    Args:
        scene: As for `drive`. A ROS map is written again in this form.
        out: A folder.
        robot: Take the heights from this robot.
        inflate: Grow all that is not free by this many metres.
        overwrite: Allow an earlier map of this command in `out` to be replaced.
        **settings: `z_min`, `z_max`, `resolution`, and of the scene `racks`, `rooms`, `scene_seed`, `scale`,
            `up`, `floor` and `bounds`.
    """
    given, folder = merged({}, settings), Path(out).expanduser()
    heights = {key: given.pop(key) for key in Band.model_fields if key in given}
    band = parse(Band, (band_of(load_robot(str(robot))).model_dump() if robot else {}) | heights)
    if not 0 <= inflate <= MAX_INFLATE:
        raise InputError(f"--inflate takes metres, from 0 to {MAX_INFLATE:g}, not {inflate}.")
    output = OutputFolder(folder, "map")
    output.check(YAML, PICTURE)
    if not overwrite and any((folder / name).exists() for name in (YAML, PICTURE)):
        raise InputError(f"{folder} already holds a map. Choose another --out, or give --overwrite.")
    site = parse(Place, given | {"scene": scene}).site
    if site.own_map and heights:
        raise InputError(f"{scene} is a map already, so it takes no {', '.join(heights)}.")
    occupancy = site.occupancy(band).inflated(inflate) if inflate else site.occupancy(band)
    height, width = occupancy.cells.shape
    path = folder / YAML
    with writing(folder), output.writing_all(PICTURE, YAML) as (image, text):
        write_map_files(occupancy, image, text)
    return WrittenMap(path, width, height, occupancy.resolution, occupancy.origin, read_map(path).counts())
