"""The commands for mobile robots: `drive`, `fleet` and `map`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import simstrata
from simstrata.cli.collect import run_outcome
from simstrata.cli.output import Outcome, pluralise, print_notices, show_progress
from simstrata.runs.drive import drive_settings, scenario_class
from simstrata.tasks.driving.manual import ManualScenario


def drive(
    *,
    config: Path | None = None,
    overrides: Sequence[str] = (),
    port: int | None = None,
    host: str = "127.0.0.1",
    no_browser: bool = False,
    **arguments: Any,
) -> Outcome | None:
    """Record a wheeled or legged robot in a mapped scene, and render its sensors.

    By default it renders rgb, ids and depth at 960x600 and 30 fps, into ROBOT_SCENE_SCENARIO in
    $MOBILITY_GEN_DATA or data. The cameras are front, front_left, front_right, left, right, rear and chase.
    """
    settings = drive_settings(arguments, config, overrides)
    if issubclass(scenario_class(settings["task"]), ManualScenario):
        from simstrata.cli.teleop import record_in_browser
        from simstrata.web.driving import DrivePage
        from simstrata.web.server import Server

        with Server("driving.html", port, host) as server, show_progress() as progress:
            return record_in_browser(DrivePage(server, settings, progress).record, server, no_browser)
    if port is not None:
        raise simstrata.InputError(
            "--port is for driving in the browser. Give --scenario keyboard or gamepad."
        )
    with show_progress() as progress:
        return run_outcome(simstrata.collect(**settings, progress=progress))


def fleet(**settings: Any) -> Outcome:
    """Record many robots in one world, render their sensors, and film them.

    By default it renders rgb, ids and depth at every third row, into fleet_SCENE. A camera is front for every
    robot's, carter_2_rear for one robot's, or chase, overhead, aisle or wide.
    """
    with show_progress() as progress:
        summary = simstrata.fleet(**settings, progress=progress)
    robots = summary.robots
    print_notices(robot.death_notice for robot in robots if robot.dead)
    goals = pluralise(sum(robot.goals for robot in robots), "goal")
    metres = sum(robot.metres for robot in robots)
    lines = [f"The robots reached {goals} and drove {metres:,.0f} m."] if robots else []
    return run_outcome(summary, *lines, *(f"Film: {path}" for path in summary.films))


def make_map(**settings: Any) -> Outcome:
    """Slice a scene between two heights into a ROS occupancy map."""
    written = simstrata.make_map(**settings)
    metres = f"{written.width * written.resolution:.4g} × {written.height * written.resolution:.4g} m"
    cells = ", ".join(f"{count:,} {name}" for name, count in written.counts.items() if count)
    return Outcome(written, [f"Wrote {written.path}: {metres}. Its cells: {cells}."])
