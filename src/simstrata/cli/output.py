"""Progress on standard error, and results on standard output."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

LOG_INTERVAL = 10.0
"""Seconds between progress lines where there is no terminal to draw bars on."""


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def show_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function to call with a stage, how much of it is done, and how much there is."""
    if not sys.stderr.isatty():
        yield _log_lines()
        return
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(finished_text="✓"),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), refresh_per_second=4) as bars:
        stages: dict[str, progress.TaskID] = {}

        def report(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage, total=total)
            bars.update(stages[stage], completed=done, total=total)

        yield report


def _log_lines() -> Callable[[str, int, int], None]:
    printed: dict[str, tuple[int, float]] = {}

    def report(stage: str, done: int, total: int) -> None:
        last, when = printed.get(stage, (-1, -LOG_INTERVAL))
        if done != last and (done == total or last < 0 or time.monotonic() - when >= LOG_INTERVAL):
            printed[stage] = done, time.monotonic()
            print(f"{stage}: {done}/{total}", file=sys.stderr, flush=True)

    return report
