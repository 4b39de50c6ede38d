"""The commands `fleet` and `film`."""

import sys
from dataclasses import asdict

import simstrata
from simstrata.cli.collect import RunCommand
from simstrata.cli.flags import JsonCommand, with_settings
from simstrata.cli.output import pluralise, print_json, show_progress


@with_settings("fleet")
class Fleet(RunCommand):
    """Record many robots in one world, render their sensors, and film them.

    By default it renders rgb, ids and depth at every third row, into fleet_SCENE. A camera is front for every
    robot's, carter_2_rear for one robot's, or chase, overhead, aisle or wide.
    """

    def run(self) -> int:
        with show_progress() as progress:
            summary = simstrata.fleet(**self.settings(), progress=progress)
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


@with_settings("film")
class Film(JsonCommand):
    """Render a stored episode as a video that cuts to the next camera every 4 s."""

    def run(self) -> int:
        with show_progress() as progress:
            made = simstrata.film(**self.settings(), progress=progress)
        if self.json:
            print_json(asdict(made))
        else:
            print(f"Wrote {pluralise(made.n_frames, 'frame')} to {made.path}")
        return 0
