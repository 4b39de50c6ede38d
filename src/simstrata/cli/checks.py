"""The commands that check and list things: `validate`, `tasks` and `doctor`."""

import json
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

import simstrata
from simstrata.cli.flags import JsonCommand
from simstrata.cli.output import pluralise, print_json, show_progress


@dataclass(kw_only=True)
class Validate(JsonCommand):
    """Check that episodes are intact, and that their videos and labels agree with their poses."""

    path: Positional[Path]
    """An episode, a run, a folder above runs, or a LeRobot dataset."""
    quick: bool = False
    """Check files and frame counts, but not the images or the safety verdicts."""
    safety: Annotated[list[str], arg(metavar="FORMULA|FILE", help_behavior_hint="")] = field(
        default_factory=list
    )
    """Also check the episodes against a safety clause, or a file of them. May be repeated."""
    backend: Annotated[str | None, arg(metavar="NAME", help_behavior_hint="")] = None
    """Also replay the episodes' actions on this physics engine. One that no longer succeeds is a fault."""
    task: Annotated[str | None, arg(metavar="FILE", help_behavior_hint="")] = None
    """The episodes' task, if it is your own, for --backend or for episodes that do not store their world."""

    def run(self) -> int:
        from simstrata.analysis.safety_checks import check_verdicts
        from simstrata.episodes.validation import Fault
        from simstrata.formats.lerobot.reader import is_lerobot

        checks_verdicts = not self.quick and not is_lerobot(self.path)
        if self.task and not (self.backend or self.safety or checks_verdicts):
            raise simstrata.InputError("--task is for --backend, --safety and the check of stored verdicts.")
        with show_progress() as progress:
            unsafe = []
            replays = (
                simstrata.transfer(self.path, self.backend, self.task, progress)
                if self.backend is not None
                else []
            )
            if self.safety:
                unsafe = simstrata.check_safety(
                    self.path, self.safety, partial(progress, "Checking safety"), self.task
                ).faults
            result = simstrata.validate(self.path, self.quick, partial(progress, "Validating episodes"))
            if checks_verdicts:
                named = {fault.path for fault in result.faults}
                sound = [path for path in simstrata.open_dataset(self.path).paths if path not in named]
                result.faults.extend(check_verdicts(sound, partial(progress, "Checking verdicts"), self.task))
            result.faults.extend([fault for fault in unsafe if fault not in result.faults])
            result.faults.extend(Fault(r.path, f"On {r.backend}: {r.failure}") for r in replays if r.failure)
        if self.json:
            print_json(
                asdict(result) | {"ok": result.ok} | ({"replays": [*map(asdict, replays)]} if replays else {})
            )
        else:
            for fault in result.faults:
                print(fault.message if str(fault.path) in fault.message else f"{fault.path}: {fault.message}")
            if replays:
                kept = sum(not replay.failure for replay in replays)
                print(f"Replayed on {replays[0].backend}, {kept} of {len(replays)} still succeed.")
            print(
                f"{pluralise(result.n_episodes, 'episode')} checked, "
                f"{pluralise(len(result.faults), 'fault')}."
            )
        return 0 if result.ok else 1


@dataclass(kw_only=True)
class Tasks(JsonCommand):
    """List the tasks, with their cameras and options."""

    names: Positional[tuple[str, ...]] = ()
    """Only these tasks, or task files."""
    save: Annotated[Path | None, arg(metavar="FOLDER", help_behavior_hint="")] = None
    """Write one numbered task, such as clutter_pickup/task_0007, to a folder, to edit it and run it with
    --task-dir."""

    def run(self) -> int:
        from simstrata.tasks import describe_task, find_task, task_names

        if self.save is not None:
            from simstrata.tasks.families import save_task

            if len(self.names) != 1:
                raise simstrata.InputError("--save needs one task, such as clutter_pickup/task_0007.")
            path = save_task(self.names[0], self.save)
            print(json.dumps({"path": str(path)}) if self.json else f"Saved {path}")
            return 0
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
class Doctor(JsonCommand):
    """Test physics, rendering and video on this machine."""

    def run(self) -> int:
        from simstrata.analysis.doctor import diagnose

        with show_progress() as progress:
            findings = diagnose(progress)
        ok = all(finding.ok for finding in findings)
        if self.json:
            print_json({"ok": ok, "findings": [asdict(finding) for finding in findings]})
        else:
            for finding in findings:
                print(f"{'ok' if finding.ok else 'FAULT':6}{finding.name:14}{finding.detail}")
        return 0 if ok else 1
