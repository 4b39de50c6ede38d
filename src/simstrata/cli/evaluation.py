"""`simstrata eval`, which evaluates a policy."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

import simstrata
from simstrata.cli.collect import flag
from simstrata.cli.output import print_json, show_progress


@dataclass(kw_only=True)
class Eval:
    """Run a policy closed-loop in worlds that no collection uses, and report its success and safety."""

    policy: Annotated[str | None, flag("MODULE:CALLABLE")] = None
    """The policy, or FILE.py:CALLABLE. It takes an observation, and returns an action or an action chunk."""
    policy_arg: Annotated[list[str], flag("KEY=VALUE")] = field(default_factory=list)
    """Build the policy by calling it once with this argument. A class is always called. May be repeated."""
    task: Annotated[str | None, flag("NAME")] = None
    """A task that `simstrata tasks` lists, or your own .py or .yaml file."""
    episodes: Annotated[int | None, flag("N", "50")] = None
    """The number of trials."""
    seed: Annotated[int | None, flag("N", "0")] = None
    """The same seed gives the same worlds. None of them is a world of `collect` or `mimic`."""
    max_seconds: Annotated[float | None, flag("SECONDS", "the task's limit")] = None
    """The limit on each trial's simulated time."""
    like: Annotated[Path | None, flag("DATASET")] = None
    """Take the cameras, effects, rate, controller, units and keys from the policy's LeRobot dataset."""
    cameras: Annotated[str | None, flag("A,B", "the task's")] = None
    """Which cameras the policy sees, and the videos show."""
    resolution: Annotated[str | None, flag("WxH", "640x480")] = None
    """The size of the policy's images."""
    state_only: Annotated[bool, flag("")] = False
    """Give the policy no images."""
    object_poses: Annotated[bool, flag("")] = False
    """Give the policy the objects' poses, as observation.environment_state."""
    keys: Annotated[str | None, flag("lerobot|openpi|droid", "lerobot")] = None
    """How observations are named."""
    controller: Annotated[str | None, flag("joint|eef|droid", "joint")] = None
    """Joint positions, the tool's pose and its changes, or DROID's joint steps."""
    units: Annotated[str | None, flag("degrees|percent|radians", "degrees")] = None
    """The units of an SO-101's joints, as in the export."""
    commanded: Annotated[bool, flag("")] = False
    """Treat actions as servo targets, as in action_commanded, rather than as positions to reach."""
    fps: Annotated[int | None, flag("N", "30")] = None
    """The policy's actions per second."""
    safety: Annotated[list[str], flag("FORMULA|FILE")] = field(default_factory=list)
    """Also check this safety clause, or this file of them. May be repeated."""
    randomise: Annotated[str | None, flag("visual|physical|all|A,B")] = None
    """Randomise the worlds, as `collect` does."""
    out: Annotated[Path | None, flag("FOLDER", "data/eval")] = None
    """Where a new folder is made for the report and the videos."""
    videos: Annotated[int | None, flag("N", "2")] = None
    """Save videos of the first N successes, failures and unsafe trials."""
    workers: Annotated[int | None, flag("N", "0, which is this process")] = None
    """The number of worker processes. Each loads the policy."""
    config: Annotated[Path | None, flag("FILE")] = None
    """A YAML or JSON file of settings. Flags win over it."""
    set: Annotated[list[str], flag("KEY=VALUE")] = field(default_factory=list)
    """Set a task option or a setting, such as size=0.05 or camera.wrist.fov_degrees=60. May be repeated."""
    json: Annotated[bool, flag("")] = False
    """Print the result as JSON."""

    def run(self) -> int:
        from simstrata.utils.settings_files import read_settings

        given = {
            k: v for k, v in asdict(self).items() if v is not False and v not in (None, []) and k != "json"
        }
        overrides = [
            *(f"policy_arguments.{text}" for text in given.pop("policy_arg", [])),
            *given.pop("set", []),
        ]
        if "safety" in given:
            given["options"] = {"safety": given.pop("safety")}
        if not (self.config and "out" in read_settings(self.config)):
            given.setdefault("out", "data/eval")
        with show_progress() as progress:
            result = simstrata.evaluate(**given, overrides=overrides, progress=progress)
        if self.json:
            print_json(asdict(result))
            return 0
        watched = "" if result.clauses else "; the task has no clauses"
        lines = {
            "success": result.success,
            "safe": f"{result.safe}{watched}",
            "success and safe": result.success_and_safe,
            "safe once touching": result.safe_once_touching,
        } | {f"ended as {stage}": rate for stage, rate in result.stages.items() if stage != "success"}
        print(f"{result.task}, with 95% intervals")
        for name, rate in lines.items():
            print(f"  {name:22}{rate}")
        faults = (fault for trial in result.trials for fault in {trial.failure, *trial.violations} if fault)
        for cause, count in Counter(": ".join(fault.split(": ")[:2]) for fault in faults).most_common(5):
            print(f"  {count} × {cause}")
        print(f"The report and the videos are in {result.path}")
        return 0
