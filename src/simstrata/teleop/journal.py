"""The journal of a take in progress: a JSON Lines file that is appended to as things happen.

It holds actions and the operator's choices, but no states. The world follows from the attempt's number, and
every row from the world and the actions.
"""

import json
import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from simstrata.episodes.layout import numbered_paths
from simstrata.utils.errors import DamagedDataError
from simstrata.utils.files import reading_from, sync

TAKES = ".takes"
"""The subfolder of a run that holds its journals."""
SYNC_LINES = 15
"""The journal is synced to disk after this many lines (half a second), in case the machine stops."""

Decision: TypeAlias = Literal["keep", "discarded", "skipped"]


@dataclass
class TakeLog:
    """The contents of a journal: what the operator did in one attempt."""

    steps: list[dict[str, list[float]]] = field(default_factory=list)
    """Each row's actions, by arm."""
    checkpoints: list[int] = field(default_factory=list)
    roll_backs: int = 0
    source: dict[str, Any] = field(default_factory=dict)
    """A description of the device and its mapping."""
    overridden: bool = False
    decision: Decision | None = None

    def apply(self, entry: dict[str, Any]) -> None:
        """Update the log with one journal entry."""
        match entry:
            case {"step": dict(actions)}:
                self.steps.append(actions)
                self.overridden = False
            case {"checkpoint": int(row)}:
                self.checkpoints.append(row)
            case {"back": int(row)}:
                del self.steps[row:]
                self.checkpoints = [earlier for earlier in self.checkpoints if earlier <= row]
                self.roll_backs += 1
                self.overridden = False
            case {"source": dict(source)}:
                self.source = source
            case {"override": True}:
                self.overridden = True
            case {"decision": "keep" | "discarded" | "skipped" as decision}:
                self.decision = decision
            case _:
                raise ValueError(f"{entry!r:.80} is not an entry of a recording")


def journal_path(run: Path, attempt: int) -> Path:
    """Return the path of an attempt's journal in a run."""
    return run / TAKES / f"attempt_{attempt:06d}.jsonl"


def journals(run: Path) -> dict[int, Path]:
    """Return the paths of a run's journals by attempt number, in order."""
    return numbered_paths(run / TAKES, r"attempt_([0-9]+)\.jsonl")


def read_log(path: Path) -> TakeLog:
    """Read a journal file, ignoring a last line that was cut short."""
    log = TakeLog()
    try:
        with reading_from(path):
            for line in path.read_bytes().split(b"\n")[:-1]:
                log.apply(json.loads(line))
    except DamagedDataError as error:
        raise DamagedDataError(f"{error}. Delete it to record that episode again.") from error
    return log


class Journal:
    """An append-only journal file. An existing one is continued; a new one is created by its first entry."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = TakeLog()
        self._lines = 0
        if path.exists():
            self.log = read_log(path)
            os.truncate(path, path.read_bytes().rfind(b"\n") + 1)

    def add(self, **entry: Any) -> None:
        """Append an entry to the file and apply it to `log`."""
        self.path.parent.mkdir(exist_ok=True)
        with self.path.open("a", encoding="ascii") as file:
            file.write(json.dumps(entry) + "\n")
        self.log.apply(entry)
        self._lines += 1
        if self._lines % SYNC_LINES == 1 or "step" not in entry:  # It can take longer than a row.
            threading.Thread(target=self._sync).start()

    def erase(self) -> None:
        """Delete the file and empty `log`."""
        self.path.unlink(missing_ok=True)
        self.log = TakeLog()

    def _sync(self) -> None:
        with suppress(FileNotFoundError):
            sync(self.path)
            sync(self.path.parent)
