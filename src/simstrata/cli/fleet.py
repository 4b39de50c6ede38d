"""The commands `fleet` and `film`."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

import simstrata
from simstrata.cli.collect import RunFlags, SharedFlags, flag
from simstrata.cli.drive import SceneFlags
from simstrata.cli.output import pluralise, print_json, show_progress


@dataclass(kw_only=True)
class _FleetFlags:
    robots: Annotated[str | None, flag("KIND=N,...", "carter=6")] = None
    """How many of carter, jetbot, vsvxl, spot, h1, panda, fr3, so101, or your own YAML file."""
    scene: Annotated[str | None, flag("NAME|FILE", "warehouse")] = None
    """warehouse, office, a GLB, OBJ, MJCF or USD file, or a ROS map's YAML file to raise walls from."""
    map: Annotated[str | None, flag("FILE", "sliced from the scene")] = None
    """A ROS map to navigate by."""
    duration: Annotated[float | None, flag("SECONDS", "20")] = None
    """The length of an episode."""
    placement: Annotated[str | None, flag("grid|random", "grid")] = None
    """Start on a 3 m grid, or anywhere at least 2 m apart."""
    collision_groups: Annotated[str | None, flag("ROBOT=GROUP,...", "all in one")] = None
    """Mobile robots, by kind or by name, pass through those of other groups."""
    rig: Annotated[str | None, flag("front|multi", "front")] = None
    """Render one camera of each mobile robot, or a stereo pair and cameras to the sides and rear."""
    no_video: Annotated[bool, flag("")] = False
    """Make no film. --set video.resolution=1280x720 and the like change it."""
    export: Annotated[str | None, flag("FORMAT")] = None
    """Then export the run to its `exports` folder."""


@dataclass(kw_only=True)
class Fleet(SharedFlags, RunFlags, SceneFlags, _FleetFlags):
    """Record many robots in one world, render their sensors, and film them."""

    name: Annotated[str | None, flag("NAME", "fleet_SCENE")] = None
    """The run's folder inside --out."""
    resolution: Annotated[str | None, flag("WxH", "each camera's own")] = None
    """The size of the robots' cameras: even numbers from 16 to 4096."""
    cameras: Annotated[str | None, flag("A,B", "the rigs'")] = None
    """Such as front for every robot's, carter_2_rear for one's, or chase, overhead, aisle and wide."""
    layers: Annotated[str | None, flag("A,B", "rgb,ids,depth")] = None
    """As for `simstrata render`."""
    stride: Annotated[int | None, flag("N", "3")] = None
    """Render every Nth of the 30 rows a second."""
    fetch: Annotated[bool, flag("")] = False
    """First download the walking policies and the FR3, if they are needed and not installed."""

    def run(self) -> int:
        settings = self.settings()
        if settings.pop("no_video", False):
            settings["video"] = False
        with show_progress() as progress:
            summary = simstrata.fleet(**settings, progress=progress)
        code = self.report(summary)
        robots = summary.robots
        if not self.json and robots:
            goals = sum(r.goals for r in robots)
            metres = sum(r.metres for r in robots)
            print(f"The robots reached {pluralise(goals, 'goal')} and drove {metres:,.0f} m.")
            for path in summary.films:
                print(f"Film: {path}")
        for robot in (robot for robot in robots if robot.dead):
            when = f"from {robot.died_at:g} s of {robot.episode}"
            print(f"note: {robot.robot} is dead {when}: {robot.dead}.", file=sys.stderr)
        return code


@dataclass(kw_only=True)
class Film:
    """Render a stored episode as a video that cuts to the next camera every 4 s."""

    path: Positional[Path]
    """An episode, or a folder whose first episode is used."""
    out: Annotated[Path, arg(metavar="FILE")]
    """The MP4 file."""
    cameras: Annotated[str | None, flag("A,B", "a fleet's four views, or the episode's own")] = None
    """The cameras to cut between."""
    resolution: Annotated[str | None, flag("WxH", "1920x1080")] = None
    """The video's size."""
    fps: Annotated[int | None, flag("N", "15")] = None
    """Frames a second. It must divide the episode's rate."""
    workers: Annotated[int | None, flag("N", "one for each core")] = None
    """The number of worker processes; 0 works in this process."""
    overwrite: Annotated[bool, flag("")] = False
    """Allow the file to be replaced."""
    json: Annotated[bool, flag("")] = False
    """Print the result as JSON."""

    def run(self) -> int:
        with show_progress() as progress:
            made = simstrata.film(**{k: v for k, v in vars(self).items() if k != "json"}, progress=progress)
        if self.json:
            print_json(asdict(made))
        else:
            print(f"Wrote {pluralise(made.n_frames, 'frame')} to {made.path}")
        return 0
