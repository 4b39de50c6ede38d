"""A recording in progress, on disk: one line of JSON for each thing that happens, written as it happens.

It holds only actions. A world follows from its attempt's number, and every row from the world and those.
"""

import json
import os
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from simstrata.episodes.files import reading, sync
from simstrata.errors import DamagedDataError

TAKES = ".takes"
"""The folder of a run that holds its journals."""
SYNC_LINES = 15
"""The file reaches the disk after this many lines, half a second, in case the machine itself stops."""

Decision: TypeAlias = Literal["keep", "discarded", "skipped"]


@dataclass
class Log:
    """What a person did in one attempt."""

    steps: list[dict[str, list[float]]] = field(default_factory=list)
    """Each row's actions, by arm."""
    checkpoints: list[int] = field(default_factory=list)
    roll_backs: int = 0
    source: dict[str, Any] = field(default_factory=dict)
    """The device, and how it was mapped."""
    overridden: bool = False
    decision: Decision | None = None

    def apply(self, entry: dict[str, Any]) -> None:
        match entry:
            case {"step": dict(actions)}:
                self.steps.append(actions)
                self.overridden = False
            case {"checkpoint": int(row)}:
                self.checkpoints.append(row)
            case {"back": int(row)}:
                del self.steps[row:]
                self.checkpoints = [earlier for earlier in self.checkpoints if earlier <= row]
                self.roll_backs, self.overridden = self.roll_backs + 1, False
            case {"source": dict(source)}:
                self.source = source
            case {"override": True}:
                self.overridden = True
            case {"decision": "keep" | "discarded" | "skipped" as decision}:
                self.decision = decision
            case _:
                raise ValueError(f"{entry!r:.80} is not an entry of a recording")


def journal_path(run: Path, attempt: int) -> Path:
    return run / TAKES / f"attempt_{attempt:06d}.jsonl"


def journals(run: Path) -> dict[int, Path]:
    """By attempt, in order."""
    matches = (
        (re.fullmatch(r"attempt_([0-9]+)\.jsonl", path.name), path) for path in (run / TAKES).glob("*")
    )
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def read_log(path: Path) -> Log:
    """A last line that a kill cut short is left out."""
    log = Log()
    try:
        with reading(path):
            for line in path.read_bytes().split(b"\n")[:-1]:
                log.apply(json.loads(line))
    except DamagedDataError as error:
        raise DamagedDataError(f"{error}. Delete it to record that episode again.") from error
    return log


class Journal:
    """Goes on from what the file holds. The file is made by the first entry."""

    def __init__(self, path: Path) -> None:
        self.path, self.log, self._lines = path, Log(), 0
        if path.exists():
            self.log = read_log(path)
            os.truncate(path, path.read_bytes().rfind(b"\n") + 1)

    def add(self, **entry: Any) -> None:
        self.path.parent.mkdir(exist_ok=True)
        with self.path.open("a", encoding="ascii") as file:
            file.write(json.dumps(entry) + "\n")
        self.log.apply(entry)
        self._lines += 1
        if self._lines % SYNC_LINES == 1 or "step" not in entry:  # It can take longer than a row.
            threading.Thread(target=self._sync).start()

    def erase(self) -> None:
        self.path.unlink(missing_ok=True)
        self.log = Log()

    def _sync(self) -> None:
        with suppress(FileNotFoundError):
            sync(self.path)
            sync(self.path.parent)
