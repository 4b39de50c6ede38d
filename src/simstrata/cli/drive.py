"""The commands for mobile robots: `drive` and `map`."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from typing import Any

import simstrata
from simstrata.cli.collect import RunCommand
from simstrata.cli.flags import JsonCommand, with_settings
from simstrata.cli.output import pluralise, print_json, show_progress
from simstrata.cli.server_flags import ServerFlags
from simstrata.utils.errors import InputError


@with_settings("drive")
@dataclass(kw_only=True)
class Drive(ServerFlags, RunCommand):
    """Record a wheeled or legged robot in a mapped scene, and render its sensors.

    By default it renders rgb, ids and depth at 960x600 and 30 frames a second, into ROBOT_SCENE_SCENARIO in
    $MOBILITY_GEN_DATA or data. The cameras are front, front_left, front_right, left, right, rear and chase.
    """

    def run(self) -> int:
        from simstrata.runs.drive import drive_settings, scenario_class
        from simstrata.tasks.driving.manual import ManualScenario

        given = self.settings()
        settings = drive_settings(given, given.pop("config"), given.pop("overrides"))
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


@with_settings("map")
class Map(JsonCommand):
    """Slice a scene between two heights into a ROS occupancy map."""

    def run(self) -> int:
        written = simstrata.make_map(**self.settings())
        if self.json:
            print_json(asdict(written))
            return 0
        metres = f"{written.width * written.resolution:.4g} × {written.height * written.resolution:.4g} m"
        cells = ", ".join(f"{count:,} {name}" for name, count in written.counts.items() if count)
        print(f"Wrote {written.path}: {metres}. Its cells: {cells}.")
        return 0
