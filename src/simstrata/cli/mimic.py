"""`simstrata mimic`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import simstrata
from simstrata.cli.collect import Collect, flag
from simstrata.cli.output import print_json, show_progress


@dataclass(kw_only=True)
class _MimicFlags:
    source: Annotated[Path | None, flag("PATH")] = None
    """The demonstrations: an episode, a run, or a folder above runs. They may have been imported."""
    noise: Annotated[float | None, flag("SHARE", "0")] = None
    """Add noise to the actions, as a share of 5 cm and of 0.5 rad. MimicGen uses 0.05."""
    keep_hesitations: Annotated[bool, flag("")] = False
    """Keep the sources' pauses, tremor and overshoots near the objects."""
    subtasks: Annotated[Path | None, flag("FILE")] = None
    """Use these subtasks instead of those that are found."""
    show_subtasks: Annotated[bool, flag("")] = False
    """Print the subtasks as such a file, and generate nothing."""


@dataclass(kw_only=True)
class Mimic(Collect, _MimicFlags):
    """Make many episodes from a few demonstrations, by moving them to new layouts of the objects."""

    task: Annotated[str | None, flag("NAME", "the sources'")] = None
    """The task to generate. It may be another with the same objects. Imported sources need it."""
    name: Annotated[str | None, flag("NAME", "the task's, and _mimic")] = None
    """The run's folder inside --out."""

    def run(self) -> int:
        settings = self.settings()
        if settings.pop("show_subtasks", False):
            import yaml

            from simstrata.runs.mimic import source_subtasks

            found = {
                name: [subtask.model_dump(mode="json", exclude_none=True) for subtask in subtasks]
                for name, subtasks in source_subtasks(**settings).items()
            }
            if self.json:
                print_json(found)
            else:
                print(yaml.safe_dump(found, sort_keys=False, default_flow_style=None), end="")
            return 0
        with show_progress() as progress:
            summary = simstrata.mimic(**settings, progress=progress)
        return self.report(summary)
