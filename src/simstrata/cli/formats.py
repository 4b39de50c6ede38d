"""The commands for other dataset formats: `export`, `merge`, `import` and `push`."""

import sys
from dataclasses import asdict

import simstrata
from simstrata.cli.flags import JsonCommand, with_settings
from simstrata.cli.output import pluralise, print_json, print_notices, report_export, show_progress


@with_settings("export")
class Export(JsonCommand):
    """Write episodes as a dataset that other tools load. It appears whole or not at all."""

    def run(self) -> int:
        with show_progress() as progress:
            result = simstrata.export(**self.settings(), progress=progress)
        report_export(result, self.json)
        return 0


@with_settings("merge")
class Merge(JsonCommand):
    """Join LeRobot datasets of either version, with new numbers and statistics."""

    def run(self) -> int:
        given = self.settings()
        given["drop"] = ",".join(given.get("drop", ())) or None
        with show_progress() as progress:
            result = simstrata.merge(**given, progress=progress)
        report_export(result, self.json)
        return 0


@with_settings("import")
class Import(JsonCommand):
    """Turn Franka captures, or robomimic, Isaac Lab, LeRobot or MobilityGen data, into a run."""

    def run(self) -> int:
        with show_progress() as progress:
            result = simstrata.import_episodes(**self.settings(), progress=progress)
        print_notices(result.notices)
        if self.json:
            print_json(asdict(result) | {"ok": result.ok})
        else:
            skipped = f" ({result.n_skipped:,} were already there)" if result.n_skipped else ""
            print(f"Imported {pluralise(result.n_episodes, 'episode')} into {result.path}{skipped}")
        for fault in result.faults:
            print(f"error: {fault}", file=sys.stderr)
        return 0 if result.ok else 1


@with_settings("push")
class Push(JsonCommand):
    """Upload an exported dataset to the Hugging Face Hub. Log in first, with `hf auth login` or HF_TOKEN."""

    def run(self) -> int:
        result = simstrata.push(**self.settings())
        if self.json:
            print_json(asdict(result))
        else:
            tag = f", tagged {result.tag}" if result.tag else ""
            print(f"Pushed to {result.url} ({'private' if result.private else 'public'}{tag})")
        return 0
