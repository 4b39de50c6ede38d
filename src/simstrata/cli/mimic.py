"""`simstrata mimic`."""

from dataclasses import dataclass
from typing import Annotated

import simstrata
from simstrata.cli.collect import RunCommand
from simstrata.cli.flags import flag, with_settings
from simstrata.cli.output import print_json, show_progress


@with_settings("mimic")
@dataclass(kw_only=True)
class Mimic(RunCommand):
    """Make many episodes from a few demonstrations, by moving them to new layouts of the objects.

    By default the task is that of the sources, and the run is named TASK_mimic. Imported sources need --task.
    """

    show_subtasks: Annotated[bool, flag("")] = False
    """Print the subtasks as a file for --subtasks, and generate nothing."""

    def run(self) -> int:
        settings = self.settings()
        if self.show_subtasks:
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
