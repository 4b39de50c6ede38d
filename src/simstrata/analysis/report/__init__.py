"""`report`: statistics of runs, as an HTML page and as JSON."""

from dataclasses import asdict, dataclass
from pathlib import Path

from simstrata.analysis.report.page import render_report_page
from simstrata.analysis.report.run_statistics import RunReport, measure_run
from simstrata.episodes import layout
from simstrata.episodes.dataset import find_runs
from simstrata.runs.progress import Progress, silent
from simstrata.runs.storage.folder import predates_manifests
from simstrata.utils.errors import InputError
from simstrata.utils.files import json_text, writing_to
from simstrata.utils.outputs import OutputFolder

PAGE = "report.html"
FIGURES = "report.json"


@dataclass(frozen=True)
class Report:
    """The result of `report`: the paths of its two files, and each run's statistics."""

    page: Path
    json: Path
    runs: list[RunReport]


def report(path: str | Path, out: str | Path | None = None, progress: Progress = silent) -> Report:
    """Write `report.html` and `report.json` with the statistics of one or more runs.

    Args:
        path: A run, a folder of runs, or an episode, whose whole run is reported.
        out: The folder to write to. By default the run's own, or `path` if there are several runs.
        progress: A callback for progress reports.

    Returns:
        The two files' paths, and each run's statistics.
    """
    runs = [layout.run_of(run) for run in find_runs(path)]
    if not (runs[0] / layout.JOB).exists():
        raise InputError(f"A report needs a run, and {path} is not inside one.")
    folder = layout.absolute(out or (runs[0] if len(runs) == 1 else path))
    with writing_to(folder):
        output = OutputFolder(folder, "report")
        if out is None and any(map(predates_manifests, runs)):
            output.manifest.adopt((PAGE, FIGURES))
        output.check(PAGE, FIGURES)
        measured = [measure_run(run, progress) for run in runs]
        result = Report(folder / PAGE, folder / FIGURES, [run for run, _ in measured])
        figures = {"runs": [asdict(run) | {"path": str(run.path)} for run in result.runs]}
        output.write_texts({PAGE: render_report_page(measured), FIGURES: json_text(figures)})
    return result
