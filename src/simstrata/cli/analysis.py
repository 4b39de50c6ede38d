"""The commands that analyse runs: `report`, `review` and `diff`."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional

import simstrata
from simstrata.cli.collect import flag
from simstrata.cli.output import pluralise, print_json, show_progress

MAX_LINES = 50


@dataclass(kw_only=True)
class Report:
    """Write a page, and JSON, on yield, rejections, start poses, lengths, jerk, forces and disk use."""

    path: Positional[Path]
    """A run, or a folder above runs."""
    out: Annotated[Path | None, flag("FOLDER", "the run's")] = None
    """Where report.html and report.json go."""
    json: bool = False
    """Print the result as JSON."""

    def run(self) -> int:
        with show_progress() as progress:
            result = simstrata.report(self.path, self.out, progress)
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


@dataclass(kw_only=True)
class Review:
    """Write a grid video of a run's episodes, started together and padded to the longest."""

    path: Positional[Path]
    """An episode, a run, or a folder above runs."""
    out: Annotated[Path | None, flag("FOLDER", "`review` in the run")] = None
    """Where the videos go."""
    camera: Annotated[str | None, flag("NAME", "the first")] = None
    """The camera to show."""
    wrist: bool = False
    """Show each episode's wrist camera beside it."""
    all: bool = False
    """Write videos for every camera of every run."""
    layer: Annotated[str, flag("NAME", "composite")] = "composite"
    """The layer to show: composite, robot_only, object_only or background_only."""
    stride: Annotated[int, flag("N", "1")] = 1
    """Show every Nth row. The video still plays in real time."""
    per_page: Annotated[int, flag("N", "16")] = 16
    """Episodes in each video."""
    json: bool = False
    """Print the result as JSON."""

    def run(self) -> int:
        settings = {name: value for name, value in asdict(self).items() if name not in ("all", "json")}
        with show_progress() as progress:
            videos = simstrata.review(**settings, all_cameras=self.all, progress=progress)
        if self.json:
            print_json({"videos": videos})
        else:
            print(*videos, sep="\n")
        return 0


@dataclass(kw_only=True)
class Diff:
    """Compare two datasets field by field. The exit code is 0 only if they hold the same data."""

    a: Positional[Path]
    """An episode, a run, a folder above runs, or a LeRobot dataset."""
    b: Positional[Path]
    """The dataset to compare it with."""
    json: bool = False
    """Print the result as JSON."""

    def run(self) -> int:
        with show_progress() as progress:
            result = simstrata.diff(self.a, self.b, progress)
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
