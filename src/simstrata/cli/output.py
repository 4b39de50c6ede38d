"""Progress on standard error, and results on standard output."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from datetime import timedelta
from typing import Any

from simstrata.assets.progress import report_stages
from simstrata.runs.progress import Progress

LOG_INTERVAL = 10.0
"""Seconds between progress lines when standard error is not a terminal."""
MAX_BARS = 12


@dataclass(frozen=True)
class Outcome:
    """What a command reports when it ends."""

    data: Any
    """The result, for --json. Dataclasses become objects, and paths become text."""
    lines: Sequence[str]
    """The result as text."""
    errors: Sequence[str] = ()
    code: int = 0
    """The exit code. With `errors` it is at least 1."""


def print_outcome(outcome: Outcome, as_json: bool) -> int:
    """Print a command's result and errors, and return its exit code."""
    for line in [json.dumps(outcome.data, indent=2, default=_plain)] if as_json else outcome.lines:
        print(line)
    for error in outcome.errors:
        print(f"error: {error}", file=sys.stderr)
    return outcome.code or int(bool(outcome.errors))


def _plain(value: Any) -> Any:
    return vars(value) if is_dataclass(value) else str(value)


def pluralise(count: int, noun: str) -> str:
    """Return a count with its noun, pluralised if needed, such as "2 episodes"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_notices(notices: Iterable[object]) -> None:
    for notice in notices:
        print(f"note: {notice}", file=sys.stderr)


def pair_lines(values: Mapping[str, Any]) -> list[str]:
    """Return lines that show names and values in two columns."""
    lines = []
    for key, value in values.items():
        if isinstance(value, dict):
            value = [f"{text} onto {name}" for name, text in value.items()]
        shown = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
        lines.append(f"{key.replace('_', ' '):19}{shown}")
    return lines


class _Clock:
    """Estimates each stage's time left. It measures from the first advance, so start-up does not count."""

    def __init__(self) -> None:
        self._first: dict[str, int] = {}
        self._marks: dict[str, tuple[int, float]] = {}

    def remark(self, stage: str, done: int, total: int, note: str) -> str:
        """Return the note, with the time left appended once that can be estimated."""
        if done > self._first.setdefault(stage, done):
            self._marks.setdefault(stage, (done, time.monotonic()))
        then, when = self._marks.get(stage, (done, 0.0))
        if not then < done < total or time.monotonic() - when < 1:
            return note
        left = timedelta(seconds=round((time.monotonic() - when) * (total - done) / (done - then)))
        return f"{note}, {left} left".removeprefix(", ")


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a `Progress` callback that shows bars on a terminal, and log lines otherwise.

    Objects that are prepared within the block report their stages to it too.
    """
    with _display() as progress, report_stages(progress):
        yield progress


@contextmanager
def _display() -> Iterator[Progress]:
    clock = _Clock()
    if not sys.stderr.isatty():
        yield _log_lines(clock)
        return
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(finished_text="✓"),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[remark]}", markup=False),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), refresh_per_second=4) as bars:
        stages: dict[str, progress.TaskID] = {}

        def report(stage: str, done: int, total: int, note: str = "") -> None:
            if stage not in stages:
                if len(stages) == MAX_BARS:
                    bars.remove_task(stages.pop(next(iter(stages))))
                stages[stage] = bars.add_task(stage, total=total, remark="")
            stages[stage] = stages.pop(stage)  # The bar idle for longest is removed first.
            bars.update(
                stages[stage], completed=done, total=total, remark=clock.remark(stage, done, total, note)
            )

        yield report


def _log_lines(clock: _Clock) -> Progress:
    printed: dict[str, tuple[object, float]] = {}

    def report(stage: str, done: int, total: int, note: str = "") -> None:
        remark = clock.remark(stage, done, total, note)
        last, when = printed.get(stage, (None, 0.0))
        if (done, note) != last and (done == total or not last or time.monotonic() - when >= LOG_INTERVAL):
            printed[stage] = (done, note), time.monotonic()
            print(f"{stage}: {done}/{total}" + (remark and f" ({remark})"), file=sys.stderr, flush=True)

    return report
