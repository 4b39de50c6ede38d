"""The commands that record an arm's task: `collect`, `mimic` and `sweep`."""

import shlex
from typing import Any

import yaml

import simstrata
from simstrata.cli.formats import export_outcome
from simstrata.cli.output import Outcome, pluralise, show_progress
from simstrata.runs.ledger import Summary


def run_outcome(summary: Summary, *more_lines: str) -> Outcome:
    """Return the outcome of a command that recorded a run."""
    kept = pluralise(summary.n_success, "episode")
    lines = [f"{kept} from {pluralise(summary.n_attempts, 'attempt')} in {summary.path}"]
    if summary.n_remade:
        lines.append(f"  made {summary.n_remade} again that were damaged or missing")
    lines += [f"  rejected {count}: {cause}" for cause, count in summary.rejections.items()]
    if summary.contact_sheet:
        lines.append(f"Contact sheet of the layers: {summary.contact_sheet}")
    elif summary.n_success:
        lines.append(f"State only. For images: simstrata render {shlex.quote(str(summary.path))}")
    if summary.export:
        lines += export_outcome(summary.export).lines
    errors = [] if summary.ok else [str(summary.problem)]
    return Outcome(vars(summary) | {"ok": summary.ok}, [*lines, *more_lines], errors)


def collect(**settings: Any) -> Outcome:
    """Record episodes of a task, and render their layers. Run it again to resume after an interruption."""
    with show_progress() as progress:
        return run_outcome(simstrata.collect(**settings, progress=progress))


def mimic(*, show_subtasks: bool = False, **settings: Any) -> Outcome:
    """Make many episodes from a few demonstrations, by moving them to new layouts of the objects.

    By default the task is that of the sources, and the run is named TASK_mimic. Imported sources need --task.

    Args:
        show_subtasks: Print the subtasks as a file for --subtasks, and generate nothing.
    """
    if show_subtasks:
        from simstrata.runs.mimic import source_subtasks

        found = {
            name: [subtask.model_dump(mode="json", exclude_none=True) for subtask in subtasks]
            for name, subtasks in source_subtasks(**settings).items()
        }
        return Outcome(found, yaml.safe_dump(found, sort_keys=False, default_flow_style=None).splitlines())
    with show_progress() as progress:
        return run_outcome(simstrata.mimic(**settings, progress=progress))


def sweep(**settings: Any) -> Outcome:
    """Collect many tasks, each into its own run. One that fails does not stop the rest."""
    with show_progress() as progress:
        results = simstrata.sweep(**settings, progress=progress)
    errors = [f"{result.path.name}: {result.problem}" for result in results if result.status == "failed"]
    lines = []
    for result in results:
        kept = f"{result.summary.n_success if result.summary else 0}/{result.episodes}"
        lines.append(f"{result.status:8}{kept:>11}  {result.path}")
    lines.append(f"{pluralise(len(results), 'task')}, {len(errors)} failed.")
    return Outcome({"ok": not errors, "runs": results}, lines, errors)
