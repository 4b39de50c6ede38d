"""The commands that only look."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from tyro.conf import Positional

import simstrata
from simstrata.cli.output import counted, print_json, show_progress


@dataclass(kw_only=True)
class Validate:
    """Check that episodes are whole, and that their videos and labels agree with their poses."""

    path: Positional[Path]
    """An episode, a run, a folder above runs, or a LeRobot dataset."""
    quick: bool = False
    """Check files and frame counts, but no pictures."""
    json: bool = False
    """Print the result as JSON."""

    def run(self) -> int:
        with show_progress() as progress:
            result = simstrata.validate(self.path, self.quick, partial(progress, "Validating episodes"))
        if self.json:
            print_json(asdict(result) | {"ok": result.ok})
        else:
            for fault in result.faults:
                print(fault.message if str(fault.path) in fault.message else f"{fault.path}: {fault.message}")
            print(f"{counted(result.n_episodes, 'episode')} checked, {counted(len(result.faults), 'fault')}.")
        return 0 if result.ok else 1


@dataclass(kw_only=True)
class Tasks:
    """List the tasks, with their cameras and options."""

    names: Positional[tuple[str, ...]] = ()
    """Only these tasks, or task files."""
    json: bool = False
    """Print the result as JSON."""

    def run(self) -> int:
        from simstrata.tasks import describe_task, find_task, task_names

        tasks = [describe_task(find_task(name)) for name in self.names or task_names()]
        if self.json:
            print_json({"tasks": tasks})
            return 0
        for task in tasks:
            cameras = [
                f"{name} (default)" if name in task["default_cameras"] else name for name in task["cameras"]
            ]
            print(f"{task['name']}: {task['description']}")
            print(f"  cameras: {', '.join(cameras)}\n  options, for --set:")
            for name, option in task["options"].items():
                default = json.dumps(option["default"], separators=(",", ":"))
                print(f"    {name + '=' + default:18} {option['description']}")
        return 0


@dataclass(kw_only=True)
class Doctor:
    """Try physics, rendering and video on this machine."""

    json: bool = False
    """Print the result as JSON."""

    def run(self) -> int:
        from simstrata.runs.doctor import diagnose

        with show_progress() as progress:
            findings = diagnose(progress)
        ok = all(finding.ok for finding in findings)
        if self.json:
            print_json({"ok": ok, "findings": [asdict(finding) for finding in findings]})
        else:
            for finding in findings:
                print(f"{'ok' if finding.ok else 'FAULT':6}{finding.name:14}{finding.detail}")
        return 0 if ok else 1
