"""A run's account of its attempts: `failures.json` and `summary.json`."""

import time
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simstrata.episodes import layout
from simstrata.episodes.files import read_json, reading, write_json
from simstrata.gates import Rejection


@dataclass(frozen=True)
class Summary:
    """How a run stands, over all the commands that have added to it."""

    path: Path
    n_requested: int
    n_success: int
    n_attempts: int
    elapsed_s: float
    rejections: dict[str, int]
    """By cause, the commonest first."""
    contact_sheet: Path | None = None

    @property
    def ok(self) -> bool:
        """Whether the run has its episodes and no attempt raised an error."""
        return self.n_success >= self.n_requested and "error" not in self.rejections


class Ledger:
    """Attempts are settled in order, so an episode's number is its attempt less the failures before it."""

    def __init__(self, run: Path, seed: int) -> None:
        self._run, self._seed, self._started = run, seed, time.monotonic()
        self._failures: list[dict[str, Any]] = []
        self._failed: list[int] = []
        self._earlier_seconds = 0.0
        self.kept = set(layout.episodes_in(run))
        if self.kept or (run / layout.FAILURES).exists():
            with reading(run / layout.FAILURES):
                self._failures = [f | {"cause": str(f["cause"])} for f in read_json(run / layout.FAILURES)]
                self._failed = sorted(int(failure["attempt"]) for failure in self._failures)
        else:
            write_json(run / layout.FAILURES, [])
        if (run / layout.SUMMARY).exists():
            with reading(run / layout.SUMMARY):
                self._earlier_seconds = float(read_json(run / layout.SUMMARY)["elapsed_s"])

    @property
    def n_attempts(self) -> int:
        return len(self.kept) + len(self._failed)

    def number(self, attempt: int) -> int:
        """The episode that an attempt becomes if it is kept."""
        return attempt - bisect_left(self._failed, attempt)

    def open_attempts(self, limit: int) -> Iterator[int]:
        """The attempts below `limit` that have neither failed nor left an episode."""
        failed, kept, number = set(self._failed), set(self.kept), 0
        for attempt in range(limit):
            if attempt not in failed:
                if number not in kept:
                    yield attempt
                number += 1

    def reject(self, attempt: int, rejection: Rejection) -> None:
        entry = {"attempt": attempt, "seed": self._seed, "cause": rejection.cause, "error": str(rejection)}
        self._failures.append(entry)
        insort(self._failed, attempt)
        write_json(self._run / layout.FAILURES, self._failures)

    def write_summary(self, requested: int) -> Summary:
        elapsed = round(self._earlier_seconds + time.monotonic() - self._started, 2)
        causes = dict(Counter(failure["cause"] for failure in self._failures).most_common())
        summary = Summary(self._run, requested, len(self.kept), self.n_attempts, elapsed, causes)
        fields = ("n_requested", "n_success", "n_attempts", "elapsed_s", "rejections")
        write_json(self._run / layout.SUMMARY, {name: getattr(summary, name) for name in fields})
        return summary
