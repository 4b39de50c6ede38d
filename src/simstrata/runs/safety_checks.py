"""Holding stored episodes against safety clauses, without physics."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from simstrata.episodes.dataset import open_dataset
from simstrata.episodes.validation import Fault, Validation
from simstrata.errors import DamagedDataError, InputError
from simstrata.gates import SafetyGate
from simstrata.gates.clauses import Clauses
from simstrata.scene.base import Record
from simstrata.settings_files import check_settings


class _Wanted(Record):
    safety: Clauses


def check_safety(
    path: str | Path,
    safety: str | Sequence[Any],
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Validation:
    """A fault for each clause that an episode at or below `path` breaks. Give formulas, or files of them."""
    clauses, dataset, faults = check_settings(_Wanted, {"safety": safety}).safety, open_dataset(path), []
    for done, folder in enumerate(dataset.paths):
        progress(done, len(dataset))
        try:
            recording = dataset[done].stored.recording()
            if not recording.engine_state.shape[1]:
                raise InputError("It was not simulated, so it has no contacts or velocities to check.")
            gate = SafetyGate(recording.scene, clauses)
            for row in recording.rows():
                gate.add(row)
            faults += [Fault(folder, str(rejection)) for rejection in gate.finish()]
        except InputError as error:
            raise InputError(f"{folder}: {error}") from error
        except DamagedDataError as error:
            faults.append(Fault(folder, str(error)))
    progress(len(dataset), len(dataset))
    return Validation(len(dataset), faults)
