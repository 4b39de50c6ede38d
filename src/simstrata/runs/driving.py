"""`drive` and `map`: runs of mobile robots, and the maps that they drive by."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simstrata.assets.mobile.drafting import Draft, draft_robot
from simstrata.episodes import layout
from simstrata.episodes.files import writing
from simstrata.errors import InputError, unknown
from simstrata.runs.collection import collect
from simstrata.runs.ledger import Summary
from simstrata.runs.progress import Progress, silent
from simstrata.runs.settings import CollectSettings, gather, parse, with_loose_options
from simstrata.settings_files import merged
from simstrata.tasks import find_task, task_names
from simstrata.tasks.driving import SCENARIOS, Scenario
from simstrata.tasks.driving.by_hand import ByHand
from simstrata.tasks.driving.places import Place, load_robot, read_robot_model
from simstrata.tasks.driving.scenario import band_of
from simstrata.world.sites.map_files import PICTURE, YAML, read_map, write_map
from simstrata.world.sites.site import Band

DATA_ROOT = "MOBILITY_GEN_DATA"


def drive(
    robot: str | Path | None = None,
    scene: str | Path | None = None,
    scenario: str | Path | Scenario | None = None,
    episodes: int | None = None,
    out: str | Path | None = None,
    *,
    config: str | Path | None = None,
    overrides: Sequence[str] = (),
    progress: Progress = silent,
    **settings: Any,
) -> Summary:
    """Record a mobile robot in a scene, and render its sensors. It is `collect` for a scenario.

    Args:
        robot: jetbot, carter (the default), vsvxl, spot, h1, or a robot's YAML file.
        scene: warehouse (the default), office, a GLB, OBJ, MJCF or USD file, or a ROS map's YAML file.
        scenario: random_path (the default), random_acceleration, the path of a Python file, or a `Scenario`.
        episodes: How many to keep.
        out: The folder in which the run's own folder is made. By default `$MOBILITY_GEN_DATA`, or `data`.
        config: A YAML or JSON file of settings. Arguments win over it.
        overrides: "key=value" strings, as for `--set`. They win over arguments.
        progress: Called as work is done.
        **settings: Those of `collect`, and the scenario's options, such as `map`, `rig`, `racks` and
            `record_rate`.
    """
    named = {"robot": robot, "scene": scene, "scenario": scenario, "episodes": episodes, "out": out}
    given = drive_settings(named | settings, config, overrides)
    if issubclass(kind := scenario_class(given["task"]), ByHand):
        raise kind.needs_a_person()
    return collect(**given, progress=progress)


def scenario_class(scenario: str | Scenario) -> type[Scenario]:
    if isinstance(scenario, Scenario):
        return type(scenario)
    is_known = scenario in SCENARIOS or ".py" in scenario or scenario in task_names()
    if not (is_known and issubclass(kind := find_task(scenario), Scenario)):
        raise unknown("scenario", scenario, [*SCENARIOS, "or a .py file with a subclass of Scenario"])
    return kind


def drive_settings(
    arguments: Mapping[str, Any], config: str | Path | None = None, overrides: Sequence[str] = ()
) -> dict[str, Any]:
    """`drive`'s settings as `collect` takes them."""
    settings = with_loose_options(gather(CollectSettings, config, arguments, overrides))
    options = settings["options"]
    scenario = options.pop("scenario", settings.get("task", "random_path"))
    scenario = scenario if isinstance(scenario, Scenario) else str(scenario)
    if options.get("map") and "scene" not in options and not isinstance(scenario, Scenario):
        options["scene"] = options.pop("map")
    root = Path(os.environ.get(DATA_ROOT) or "data").expanduser()
    return {"out": root} | settings | {"task": scenario, "options": options}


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
        overwrite: Allow a map in `out` to be replaced.
        **settings: `z_min`, `z_max`, `resolution`, and of the scene `racks`, `rooms`, `scene_seed`, `scale`,
            `up`, `floor` and `bounds`.
    """
    given, folder = merged({}, settings), Path(out).expanduser()
    heights = {key: given.pop(key) for key in Band.model_fields if key in given}
    band = parse(Band, (band_of(load_robot(str(robot))).model_dump() if robot else {}) | heights)
    if not inflate >= 0:
        raise InputError(f"--inflate takes metres, from 0 up, not {inflate}.")
    if not overwrite and any((folder / name).exists() for name in (YAML, PICTURE)):
        raise InputError(f"{folder} already holds a map. Choose another --out, or give --overwrite.")
    site = parse(Place, given | {"scene": scene}).site
    if site.own_map and heights:
        raise InputError(f"{scene} is a map already, so it takes no {', '.join(heights)}.")
    occupancy = site.occupancy(band).inflated(inflate) if inflate else site.occupancy(band)
    height, width = occupancy.cells.shape
    path = write_map(occupancy, folder)
    return WrittenMap(path, width, height, occupancy.resolution, occupancy.origin, read_map(path).counts())


def draft_rig(model: Path, out: Path | None = None) -> Draft:
    """A mobile robot's settings, as far as its model shows them. They are written to `out` if it is given."""
    model, out = layout.absolute(model), out and layout.absolute(out)
    if not model.is_file():
        raise InputError(f"There is no file {model}.")
    if out and out.exists():
        raise InputError(f"{out} already exists. Choose another --out.")
    try:
        draft = draft_robot(
            read_robot_model(model), os.path.relpath(model, out.parent) if out else str(model)
        )
    except InputError:
        raise
    except ValueError as error:  # MuJoCo's.
        raise InputError(f"Cannot load {model}: {' '.join(str(error).split())}") from error
    if out:
        with writing(out.parent):
            out.write_text(draft.text, encoding="utf-8")
    return draft
