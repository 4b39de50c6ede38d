"""A run's account of its attempts: `failures.json` and `summary.json`.

The episodes are the truth. An attempt that neither they nor `failures.json` account for is simply run again,
so the account may lag behind them, or be lost.
"""

import json
import time
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from simstrata.episodes import layout
from simstrata.episodes.files import read_json, reading
from simstrata.errors import DamagedDataError, InputError
from simstrata.formats.exporting import Exported
from simstrata.gates import Rejection
from simstrata.runs.attempt import ERROR
from simstrata.runs.folder import RunFolder
from simstrata.runs.starts import Starts
from simstrata.runs.survey import survey

SAVE_INTERVAL = 2.0
"""The least seconds between saves. A long account is saved less often, so that saving stays a small cost."""

_STORED = ("n_requested", "n_success", "n_attempts", "elapsed_s", "rejections")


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
    n_remade: int = 0
    """How many damaged or missing episodes this command made again."""
    problem: str | None = None
    """Why the run fell short or which error it met, with advice."""
    contact_sheet: Path | None = None
    export: Exported | None = None

    @property
    def ok(self) -> bool:
        """Whether the run has its episodes and no attempt raised an error."""
        return self.n_success >= self.n_requested and ERROR not in self.rejections


_SUMMARY = TypeAdapter(Summary)


def read_summary(run: Path) -> Summary:
    stored = read_json(run / layout.SUMMARY)
    with reading(run / layout.SUMMARY):
        return _SUMMARY.validate_python({name: stored[name] for name in _STORED} | {"path": run})


def read_failures(run: Path) -> dict[int, dict[str, Any]]:
    """The entries of `failures.json`, by attempt."""
    stored = read_json(run / layout.FAILURES)
    with reading(run / layout.FAILURES):
        return {int(f["attempt"]): f | {"cause": str(f["cause"]), "error": str(f["error"])} for f in stored}


class Ledger:
    """Attempts are settled in order, so an episode's number is its attempt less the failures before it."""

    def __init__(self, folder: RunFolder, seed: int, requested: int) -> None:
        self._run, self._seed, self._requested = folder.path, seed, requested
        self._files = folder.files
        self._started, self._earlier_seconds, self._next_save = time.monotonic(), 0.0, 0.0
        self.kept, damaged = survey(folder)
        """The attempt of each whole episode, by its number."""
        self.failures: dict[int, dict[str, Any]] = {}
        self.goal = max(requested, max(self.kept, default=-1) + 1)
        """Gaps beyond the episodes that are asked for are filled too."""
        self._reached = max((*self.kept, *damaged), default=-1) + 1
        for number, fault in damaged.items():
            folder.log(f"{layout.episode_name(number)} will be made again: {fault}")
        try:
            if self._reached or (self._run / layout.FAILURES).exists():
                self.failures = read_failures(self._run)
                earlier = read_summary(self._run)
                self._earlier_seconds, self._reached = (
                    earlier.elapsed_s,
                    max(self._reached, earlier.n_success),
                )
        except DamagedDataError as error:
            folder.log(f"The account of attempts will be made again: {error}")
        self._failed, self._numbers = sorted(self.failures), sorted(self.kept)
        self.frontier = max(self.kept.values(), default=-1)
        """The attempt of the last episode that was found whole."""
        self._n_remade, self._unsaved = 0, True
        self._check_order()

    def number(self, attempt: int) -> int:
        """The episode that an attempt becomes if it is kept, once those before it are settled."""
        return attempt - bisect_left(self._failed, attempt)

    def open_attempts(self, limit: int) -> Iterator[int]:
        """The attempts that have neither failed nor left a whole episode, up to `limit` or the frontier."""
        settled = {*self.failures, *self.kept.values()}
        return (attempt for attempt in range(max(limit, self.frontier)) if attempt not in settled)

    def may_fail(self, attempt: int) -> bool:
        """False if the episodes after an attempt are numbered as if it had been kept."""
        later = bisect_left(self._numbers, attempt, key=self.kept.__getitem__)
        return all(self.number(self.kept[number]) > number for number in self._numbers[later : later + 1])

    def keep(self, attempt: int) -> None:
        self._n_remade += self.number(attempt) < self._reached
        self.kept[self.number(attempt)] = attempt
        self._save_now_and_then()

    def reject(self, attempt: int, rejection: Rejection, starts: Starts) -> None:
        self.failures[attempt] = {
            "attempt": attempt,
            "seed": self._seed,
            "cause": rejection.cause,
            "error": str(rejection),
            "starts": starts,
        }
        insort(self._failed, attempt)
        self._unsaved = True
        if rejection.cause == ERROR:  # Unlike a rejection, it might not happen again.
            self.save()
        self._save_now_and_then()

    def save(self) -> Summary:
        began = time.monotonic()
        if self._unsaved:
            lines = ",\n".join(json.dumps(self.failures[attempt]) for attempt in self._failed)
            self._files.write_text(layout.FAILURES, f"[\n{lines}\n]\n" if lines else "[]\n")
            self._unsaved = False
        causes = Counter(self.failures[attempt]["cause"] for attempt in self._failed)
        summary = Summary(
            path=self._run,
            n_requested=self._requested,
            n_success=len(self.kept),
            n_attempts=len(self.kept) + len(self.failures),
            elapsed_s=round(self._earlier_seconds + began - self._started, 2),
            rejections=dict(causes.most_common()),
            n_remade=self._n_remade,
        )
        self._files.write_json(layout.SUMMARY, {name: getattr(summary, name) for name in _STORED})
        self._next_save = began + max(SAVE_INTERVAL, 50 * (time.monotonic() - began))
        return summary

    def _save_now_and_then(self) -> None:
        if time.monotonic() >= self._next_save:
            self.save()

    def _check_order(self) -> None:
        """Each episode's attempt must leave room for the episodes and failures before it."""
        unaccounted = 0
        for number in self._numbers:
            attempt = self.kept[number]
            if attempt in self.failures or self.number(attempt) - number < unaccounted:
                raise InputError(
                    f"{self._run / layout.episode_name(number)} was not made under that number in this run. "
                    "Move it away, and the same command makes the right one."
                )
            unaccounted = self.number(attempt) - number
