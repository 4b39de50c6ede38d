"""`report`: how runs went, as a page and as JSON."""

from dataclasses import asdict, dataclass
from pathlib import Path

from simstrata.episodes import layout
from simstrata.episodes.dataset import find_runs
from simstrata.episodes.files import atomically, write_json, writing
from simstrata.errors import InputError
from simstrata.runs.progress import Progress, silent
from simstrata.runs.reports.figures import RunReport, measure_run
from simstrata.runs.reports.page import draw_page


@dataclass(frozen=True)
class Report:
    page: Path
    json: Path
    runs: list[RunReport]


def report(path: str | Path, out: str | Path | None = None, progress: Progress = silent) -> Report:
    """Write `report.html` and `report.json` on the runs at or below `path`, or on an episode's run.

    They go into the folder `out`, by default the run's own, or `path` if there are several runs.
    """
    runs = [layout.run_of(run) for run in find_runs(path)]
    if not (runs[0] / layout.JOB).exists():
        raise InputError(f"A report is about a run, and {path} is not inside one.")
    folder = layout.absolute(out or (runs[0] if len(runs) == 1 else path))
    with writing(folder):
        measured = [measure_run(run, progress) for run in runs]
        result = Report(folder / "report.html", folder / "report.json", [figures for figures, _ in measured])
        with atomically(result.page) as temporary:
            temporary.write_text(draw_page(measured), encoding="utf-8", errors="backslashreplace")
        write_json(result.json, {"runs": [asdict(run) | {"path": str(run.path)} for run in result.runs]})
    return result
