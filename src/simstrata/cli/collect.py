"""The commands `collect`, `sweep` and `render`."""

import shlex
import sys
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

import simstrata
from simstrata.cli.flags import ConfigCommand, flag, with_settings
from simstrata.cli.output import pluralise, print_json, report_export, show_progress
from simstrata.utils.errors import InputError

if TYPE_CHECKING:
    from simstrata.runs.ledger import Summary


class RunCommand(ConfigCommand):
    """A command that records a run."""

    def report(self, summary: "Summary") -> int:
        """Print a run's summary, and return the exit code."""
        if self.json:
            print_json(asdict(summary) | {"ok": summary.ok})
        else:
            kept = pluralise(summary.n_success, "episode")
            tried = pluralise(summary.n_attempts, "attempt")
            print(f"{kept} from {tried} in {summary.path}")
            if summary.n_remade:
                print(f"  made {summary.n_remade} again that were damaged or missing")
            for cause, count in summary.rejections.items():
                print(f"  rejected {count}: {cause}")
            if summary.contact_sheet:
                print(f"Contact sheet of the layers: {summary.contact_sheet}")
            elif summary.n_success:
                print(f"State only. For images: simstrata render {shlex.quote(str(summary.path))}")
            if summary.export:
                report_export(summary.export)
        if not summary.ok:
            print(f"error: {summary.problem}", file=sys.stderr)
        return 0 if summary.ok else 1


@with_settings("collect")
class Collect(RunCommand):
    """Record episodes of a task, and render their layers. Run it again to resume after an interruption."""

    def run(self) -> int:
        with show_progress() as progress:
            summary = simstrata.collect(**self.settings(), progress=progress)
        return self.report(summary)


@with_settings("sweep")
class Sweep(ConfigCommand):
    """Collect many tasks, each into its own run. One that fails does not stop the rest."""

    def run(self) -> int:
        with show_progress() as progress:
            results = simstrata.sweep(**self.settings(), progress=progress)
        failed = [result for result in results if result.status == "failed"]
        if self.json:
            print_json({"ok": not failed, "runs": [asdict(result) for result in results]})
        else:
            for result in results:
                kept = f"{result.summary.n_success if result.summary else 0}/{result.episodes}"
                print(f"{result.status:8}{kept:>11}  {result.path}")
            print(f"{pluralise(len(results), 'task')}, {len(failed)} failed.")
        for result in failed:
            print(f"error: {result.path.name}: {result.problem}", file=sys.stderr)
        return 1 if failed else 0


@with_settings("render")
@dataclass(kw_only=True)
class Render(ConfigCommand):
    """Render stored episodes again, without physics. Settings that are not given stay as the run had them."""

    with_physics: Annotated[bool, flag("")] = False
    """First step each episode's actions through physics, and report any drift from its stored poses."""
    task: Annotated[str | None, flag("FILE")] = None
    """For --with-physics: the episodes' task, if it is your own and they do not store their world."""

    def run(self) -> int:
        settings = self.settings()
        if self.task and not self.with_physics:
            raise InputError("--task goes with --with-physics. Rendering needs no task.")
        with show_progress() as progress:
            drifts = simstrata.replay(settings["path"], self.task, progress) if self.with_physics else []
            runs = simstrata.rerender(**settings, progress=progress)
        drifted = [drift for drift in drifts if drift.row is not None]
        if self.json:
            replayed = {"drift": [asdict(drift) for drift in drifts]} if drifts else {}
            print_json({"runs": [asdict(run) for run in runs]} | replayed)
            return int(bool(drifted))
        for run in runs:
            skipped = run.n_episodes - run.n_rendered
            note = f" ({skipped} already had these images; --overwrite draws them again)" if skipped else ""
            print(f"Rendered {pluralise(run.n_rendered, 'episode')} in {run.path}{note}")
            print(f"Contact sheet of the layers: {run.contact_sheet}")
        if drifts:
            metres = max(d.metres for d in drifts)
            degrees = max(d.degrees for d in drifts)
            within = (
                f"to within {1000 * metres:.3g} mm and {degrees:.3g}°" if metres or degrees else "exactly"
            )
            print(f"Physics repeats {pluralise(len(drifts), 'episode')} {within}.")
        for drift in drifted:
            sizes = f"{1000 * drift.metres:.3g} mm and {drift.degrees:.3g}°"
            print(
                f"error: {drift.path} drifts by {sizes}, first in {drift.link} at row {drift.row}.",
                file=sys.stderr,
            )
        return int(bool(drifted))
