"""The guided flow's generation step, which runs `mimic` with progress and a stop button."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from simstrata.analysis.report.run_statistics import measure_run
from simstrata.runs.mimic import STAGES, mimic
from simstrata.runs.progress import silent
from simstrata.runs.workers.pool import usable_cores
from simstrata.teleop.projects import episodes_of
from simstrata.web.sockets import Message

LOW_RATE = 0.5
FEW_ATTEMPTS = 5
ADVICE = (
    "The success rate is low. Narrow the ranges of the cube and the box, or record a demonstration that "
    "grips the cube squarely, lifts it well clear, and lets go over the middle of the box."
)


class _Stopped(Exception):
    pass


class GenerationStep:
    """One `mimic` job. Other threads may read `state` and call `stop` while `run` works."""

    def __init__(self) -> None:
        self._stopping = False
        self._stage = -1
        self._kept = 0
        self._attempts = 0
        self._n_requested = 0
        self._running = False
        self._cores = usable_cores()
        self.note = ""
        self.advice: list[str] = []

    @property
    def state(self) -> Message:
        """The job's progress, for the page."""
        stages = range(len(STAGES))
        working = (
            {self._stage, *stages[2:]} if self._stage >= 2 else {self._stage}
        )  # Each episode passes both.
        return {
            "running": self._running,
            "stopping": self._stopping,
            "cores": self._cores,
            "kept": self._kept,
            "wanted": self._n_requested,
            "attempts": self._attempts,
            "stages": [stage.partition(" ")[2] for stage in STAGES],
            "stage": ["now" if i in working else "done" if i < self._stage else "" for i in stages],
            "advice": self.advice,
        }

    def stop(self) -> None:
        """Ask the job to stop at its next progress report."""
        self._stopping = True

    def run(self, source: Path, run: Path, episodes: int, settings: Mapping[str, Any]) -> None:
        """Generate episodes from `source` into the folder `run`, then set `note` and `advice`."""
        self._n_requested = episodes
        self._running = True
        problem = None
        try:
            with suppress(_Stopped):
                summary = mimic(
                    source, episodes, run.parent, name=run.name, progress=self._on_progress, **settings
                )
                problem = None if summary.ok else f"It gave up after {summary.n_attempts} attempts."
        finally:
            self._running = False
        if not self._attempts:
            return
        self._kept = len(episodes_of(run))
        rate = f"Kept {self._kept} of {self._attempts} attempts ({self._kept / self._attempts:.0%})."
        self.note = f"Stopped early. {rate}" if self._stopping and self._kept < episodes else rate
        if problem or self.advice:
            figures = measure_run(run, silent)[0]
            causes = [f"{cause.count} failed by “{name}”." for name, cause in figures.rejections.items()][:3]
            self.advice = [ADVICE, " ".join([problem or "", *causes, *figures.advice]).strip()]

    def _on_progress(self, stage: str, done: int, total: int, note: str = "") -> None:
        if stage in STAGES:
            self._stage = max(self._stage, STAGES.index(stage))
        if stage == STAGES[2] and (tried := re.search(r"in ([0-9,]+) attempt", note)):
            self._kept = done
            self._attempts = int(tried[1].replace(",", ""))
            is_low = self._attempts >= FEW_ATTEMPTS and done / self._attempts < LOW_RATE
            self.advice = [ADVICE] * is_low
        if self._stopping:
            raise _Stopped
