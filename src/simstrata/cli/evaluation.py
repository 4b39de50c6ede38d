"""`simstrata eval`, which evaluates a policy."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Annotated

import simstrata
from simstrata.cli.flags import ConfigCommand, flag, with_settings
from simstrata.cli.output import print_json, show_progress


@with_settings("eval")
@dataclass(kw_only=True)
class Eval(ConfigCommand):
    """Run a policy closed-loop in worlds that no collection uses, and report its success and safety.

    By default the trials run in this process, since each worker loads the policy, and --out is data/eval.
    """

    policy_arg: Annotated[list[str], flag("KEY=VALUE")] = field(default_factory=list)
    """Build the policy by calling it once with this argument. A class is always called. May be repeated."""
    safety: Annotated[list[str], flag("FORMULA|FILE")] = field(default_factory=list)
    """Also check this safety clause, or this file of them. May be repeated."""

    def run(self) -> int:
        from simstrata.utils.settings_files import read_settings

        given = self.settings()
        given["overrides"] = [*(f"policy_arguments.{text}" for text in self.policy_arg), *self.set]
        if self.safety:
            given["options"] = {"safety": self.safety}
        if not (self.config and "out" in read_settings(self.config)):
            given.setdefault("out", "data/eval")
        with show_progress() as progress:
            result = simstrata.evaluate(**given, progress=progress)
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
