"""The commands for mobile robots: `drive` and `map`."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, arg

import simstrata
from simstrata.cli.collect import IntervalFlags, RunFlags, SharedFlags, flag
from simstrata.cli.output import pluralise, print_json, show_progress
from simstrata.cli.server_flags import ServerFlags
from simstrata.utils.errors import InputError


@dataclass(kw_only=True)
class SceneFlags:
    racks: Annotated[int | None, flag("N", "40")] = None
    """How many racks the warehouse has."""
    rooms: Annotated[int | None, flag("N", "8")] = None
    """How many rooms the office has."""
    scene_seed: Annotated[int | None, flag("N", "0")] = None
    """The seed of a generated scene's goods and furniture."""
    scale: Annotated[float | None, flag("METRES", "USD's own, or 1")] = None
    """Metres per unit of a scene's file: 0.001 for millimetres."""
    up: Annotated[str | None, flag("x|y|z", "USD's own, y for glTF, or z")] = None
    """The file's axis that points up."""
    floor: Annotated[float | None, flag("METRES", "0")] = None
    """The height of the file's floor."""
    bounds: Annotated[str | None, flag("X0,Y0,X1,Y1", "the whole scene")] = None
    """Map only this rectangle."""


@dataclass(kw_only=True)
class _DriveFlags:
    robot: Annotated[str | None, flag("NAME|FILE", "carter")] = None
    """jetbot, carter, vsvxl, spot, h1, or your own robot's YAML file."""
    scene: Annotated[str | None, flag("NAME|FILE", "warehouse")] = None
    """warehouse, office, a GLB, OBJ, MJCF or USD file, or a ROS map's YAML file to raise walls from."""
    scenario: Annotated[str | None, flag("NAME|FILE", "random_path")] = None
    """random_path, random_acceleration, your own .py file, or in the browser keyboard or gamepad."""
    map: Annotated[str | None, flag("FILE", "sliced from the scene")] = None
    """A ROS map to navigate by."""
    rig: Annotated[str | None, flag("front|multi", "front")] = None
    """Render one camera, or a stereo pair and cameras to the sides and rear. --cameras chase follows it."""
    record_rate: Annotated[str | None, flag("30|physics", "30")] = None
    """Record 30 rows a second, or one per physics timestep."""
    export: Annotated[str | None, flag("FORMAT")] = None
    """Then export the run to its `exports` folder, as mobilitygen, lerobot or any other format."""


@dataclass(kw_only=True)
class Drive(ServerFlags, IntervalFlags, SharedFlags, RunFlags, SceneFlags, _DriveFlags):
    """Record a wheeled or legged robot in a mapped scene, and render its sensors."""

    out: Annotated[Path | None, flag("FOLDER", "$MOBILITY_GEN_DATA, or data")] = None
    """Where the run's folder is made."""
    name: Annotated[str | None, flag("NAME", "ROBOT_SCENE_SCENARIO")] = None
    """The run's folder inside --out."""
    resolution: Annotated[str | None, flag("WxH", "960x600")] = None
    """The size of every camera: even numbers from 16 to 4096."""
    cameras: Annotated[str | None, flag("A,B", "the rig's")] = None
    """Any of front, front_left, front_right, left, right, rear and chase."""
    layers: Annotated[str | None, flag("A,B", "rgb,ids,depth")] = None
    """As for `simstrata render`."""
    stride: Annotated[int | None, flag("N", "30 frames a second")] = None
    """Render every Nth row."""
    fetch: Annotated[bool, flag("")] = False
    """First download the robot's walking policy, if it is not installed."""

    def run(self) -> int:
        from simstrata.runs.drive import drive_settings, scenario_class
        from simstrata.tasks.driving.manual import ManualScenario

        given = {
            key: value for key, value in self.settings().items() if key not in ("port", "host", "no_browser")
        }
        settings = drive_settings(given, given.pop("config", None), given.pop("overrides"))
        if issubclass(scenario_class(settings["task"]), ManualScenario):
            return self._in_browser(settings)
        if self.port is not None:
            raise InputError("--port is for driving in the browser. Give --scenario keyboard or gamepad.")
        with show_progress() as progress:
            summary = simstrata.collect(**settings, progress=progress)
        return self.report(summary)

    def _in_browser(self, settings: dict[str, Any]) -> int:
        from simstrata.web.driving import DrivePage
        from simstrata.web.server import Server

        with (
            redirect_stdout(sys.stderr if self.json else sys.stdout),
            Server("driving.html", self.port, self.host) as server,
            show_progress() as progress,
        ):
            cockpit = DrivePage(server, settings, progress)
            try:
                server.announce(not self.no_browser)
                summaries = cockpit.record()
            except KeyboardInterrupt:
                print("Stopped. All that was recorded is on disk; the same command goes on from it.")
                return 0
        if self.json:
            print_json({"runs": [asdict(summary) for summary in summaries]})
        for summary in () if self.json else summaries:
            print(f"{pluralise(summary.n_success, 'episode')} in {summary.path}")
        return 0


@dataclass(kw_only=True)
class _MapFlags:
    scene: Positional[Annotated[str, arg(metavar="SCENE")]]
    """warehouse, office, a GLB, OBJ, MJCF or USD file, or a ROS map's YAML file."""
    out: Annotated[Path, arg(metavar="FOLDER")]
    """Where map.yaml and map.png are written."""
    robot: Annotated[str | None, flag("NAME|FILE")] = None
    """Slice between this robot's heights."""
    z_min: Annotated[float | None, flag("METRES", "0.1")] = None
    """The bottom of the slice."""
    z_max: Annotated[float | None, flag("METRES", "0.62")] = None
    """The top of the slice."""
    resolution: Annotated[float | None, flag("METRES", "0.05")] = None
    """The side length of a cell."""
    inflate: Annotated[float, arg(metavar="METRES")] = 0.0
    """Grow all non-free cells by this distance."""
    overwrite: Annotated[bool, flag("")] = False
    """Allow a map in --out to be replaced."""
    json: Annotated[bool, flag("")] = False
    """Print the result as JSON."""


@dataclass(kw_only=True)
class Map(SceneFlags, _MapFlags):
    """Slice a scene between two heights into a ROS occupancy map."""

    def run(self) -> int:
        written = simstrata.make_map(**{key: value for key, value in vars(self).items() if key != "json"})
        if self.json:
            print_json(asdict(written))
            return 0
        metres = f"{written.width * written.resolution:.4g} × {written.height * written.resolution:.4g} m"
        cells = ", ".join(f"{count:,} {name}" for name, count in written.counts.items() if count)
        print(f"Wrote {written.path}: {metres}. Its cells: {cells}.")
        return 0
