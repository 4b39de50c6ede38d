"""The commands for other dataset formats: `export`, `merge`, `import` and `push`."""

from typing import Any

import simstrata
from simstrata.cli.output import Outcome, pluralise, print_notices, show_progress
from simstrata.formats.common.result import ExportResult


def export_outcome(result: ExportResult) -> Outcome:
    """Print an export's notices, and return its outcome."""
    print_notices(result.notices)
    written = f"{pluralise(result.n_episodes, 'episode')} ({pluralise(result.n_frames, 'frame')})"
    written = "a stage" if result.format == "usd" and not result.n_episodes else written
    skipped = f"; it already held {result.n_skipped:,}" if result.n_skipped else ""
    return Outcome(result, [f"Wrote {written} as {result.format} to {result.path}{skipped}"])


def export(**settings: Any) -> Outcome:
    """Write episodes as a dataset that other tools load. It appears whole or not at all."""
    with show_progress() as progress:
        return export_outcome(simstrata.export(**settings, progress=progress))


def merge(**settings: Any) -> Outcome:
    """Join LeRobot datasets of either version, with new numbers and statistics."""
    settings["drop"] = ",".join(settings.get("drop", ())) or None
    with show_progress() as progress:
        return export_outcome(simstrata.merge(**settings, progress=progress))


def import_episodes(**settings: Any) -> Outcome:
    """Make a run of Franka captures, or robosuite, robomimic, Isaac Lab, LeRobot or MobilityGen data."""
    with show_progress() as progress:
        result = simstrata.import_episodes(**settings, progress=progress)
    print_notices(result.notices)
    skipped = f" ({result.n_skipped:,} were already there)" if result.n_skipped else ""
    line = f"Imported {pluralise(result.n_episodes, 'episode')} into {result.path}{skipped}"
    return Outcome(vars(result) | {"ok": result.ok}, [line], result.faults)


def push(**settings: Any) -> Outcome:
    """Upload an exported dataset to the Hugging Face Hub. Log in first, with `hf auth login` or HF_TOKEN."""
    result = simstrata.push(**settings)
    tag = f", tagged {result.tag}" if result.tag else ""
    return Outcome(result, [f"Pushed to {result.url} ({'private' if result.private else 'public'}{tag})"])
