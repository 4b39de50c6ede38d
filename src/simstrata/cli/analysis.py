"""The commands that analyse runs: `report`, `review` and `diff`."""

import sys
from dataclasses import asdict

import simstrata
from simstrata.cli.flags import JsonCommand, with_settings
from simstrata.cli.output import pluralise, print_json, show_progress

MAX_LINES = 50


@with_settings("report")
class Report(JsonCommand):
    """Write a page, and JSON, on yield, rejections, start poses, lengths, jerk, forces and disk use."""

    def run(self) -> int:
        with show_progress() as progress:
            result = simstrata.report(**self.settings(), progress=progress)
        if self.json:
            print_json(asdict(result))
        else:
            for run in result.runs:
                rate = (
                    f": {run.success_rate:.0%} ({run.interval[0]:.0%} to {run.interval[1]:.0%})"
                    if run.n_attempts
                    else ""
                )
                print(
                    f"{run.path.name}: kept {run.n_success:,} of {pluralise(run.n_attempts, 'attempt')}{rate}"
                )
                for name, cause in run.rejections.items():
                    print(f"  rejected {cause.count}: {name}")
                for line in run.advice:
                    print(f"  {line}")
            print(f"Report: {result.page}")
        faults = [fault for run in result.runs for fault in run.faults]
        if faults:
            print(f"error: {pluralise(len(faults), 'fault')}, such as: {faults[0]}", file=sys.stderr)
        return 1 if faults else 0


@with_settings("review")
class Review(JsonCommand):
    """Write a grid video of a run's episodes, started together and padded to the longest."""

    def run(self) -> int:
        with show_progress() as progress:
            videos = simstrata.review(**self.settings(), progress=progress)
        if self.json:
            print_json({"videos": videos})
        else:
            print(*videos, sep="\n")
        return 0


@with_settings("diff")
class Diff(JsonCommand):
    """Compare two datasets field by field. The exit code is 0 only if they hold the same data."""

    def run(self) -> int:
        with show_progress() as progress:
            result = simstrata.diff(**self.settings(), progress=progress)
        if self.json:
            print_json(asdict(result) | {"same": result.same})
        else:
            for difference in result.differences[:MAX_LINES]:
                print(f"{difference.name}: {difference.detail}")
            count = len(result.differences)
            more = "; --json lists them all" if count > MAX_LINES else ""
            verdict = f"{pluralise(count, 'difference')}{more}" if count else "the same data"
            print(f"{pluralise(result.n_episodes, 'episode')} compared: {verdict}.")
        return 0 if result.same else 1
