"""The command that runs a job file or a sentence."""

import os
import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from tyro.conf import Positional, arg

import simstrata
from simstrata.cli.flags import Command, flag, with_settings
from simstrata.cli.output import print_json, show_progress
from simstrata.utils.errors import InputError

if TYPE_CHECKING:
    from simstrata.jobs.job_file import JobFile


@with_settings("run")
@dataclass(kw_only=True)
class Run(Command):
    """Check, try, run, validate and deliver a job file or a sentence. Run it again to resume.

    By default a job is named after its file or what it makes, and uses as many workers as memory allows.
    """

    job: Positional[Annotated[tuple[str, ...], arg(metavar="FILE|SENTENCE", help_behavior_hint="")]] = ()
    """A YAML job file, or words such as "20 episodes of a Franka stacking cubes, as LeRobot"."""
    set: Annotated[list[str], flag("KEY=VALUE")] = field(default_factory=list)
    """Set a key of the job, such as video.fps=30 or options.size=0.05. May be repeated."""
    dry_run: Annotated[bool, flag("")] = False
    """Print the job, and stop."""
    llm: Annotated[str | None, flag("URL")] = None
    """Have this OpenAI-compatible server read the sentence. Its key is taken from SIMSTRATA_LLM_KEY."""
    llm_model: Annotated[str | None, flag("NAME", "its only one")] = None
    """The server's model."""
    llm_timeout: Annotated[float, arg(metavar="SECONDS")] = 120.0
    """How long to wait for each answer."""
    schema: Annotated[bool, flag("")] = False
    """Print the JSON Schema of job files, and stop."""
    json: Annotated[bool, flag("")] = False
    """Print the result as JSON. With --dry-run, that is the job."""

    def run(self) -> int:
        from simstrata.jobs.job_file import schema_text

        if self.schema:
            print(schema_text(), end="")
            return 0
        file = self._load()
        if self.dry_run and self.json:
            print_json(file.written)
            return 0
        print(
            file.text(),
            end="" if self.dry_run else "\n",
            file=sys.stderr if self.json else sys.stdout,
            flush=True,
        )
        if self.dry_run:
            return 0
        with show_progress() as progress:
            result = simstrata.run_job(file, progress=progress)
        failure = result.failure
        if self.json:
            print_json(vars(result) | {"ok": result.ok, "failure": failure and failure.model_dump()})
        elif not failure:
            print("Finished and validated:" if result.phases else "Already finished:")
            for what, path in (result.deliverables | {"work log": result.worklog}).items():
                print(f"  {what}: {path}")
        if failure:
            where = f"The phase '{failure.phase}' failed at '{failure.capability}'"
            print(f"error: {where}: {failure.problem}\nThe work log: {result.worklog}", file=sys.stderr)
        return failure.exit_code if failure else 0

    def _load(self) -> "JobFile":
        from simstrata.jobs.runner import load_job

        text = " ".join(self.job)
        has_suffix = text.lower().endswith((".yaml", ".yml", ".json"))
        is_file = os.path.isfile(text) or (has_suffix and len(text.split()) == 1)  # noqa: PTH113 - never raises
        if self.llm and (is_file or not text.strip()):
            raise InputError("--llm reads a sentence. A job file needs no model.")
        if self.llm_model and not self.llm:
            raise InputError("--llm-model goes with --llm.")
        job: str | dict[str, Any] = text
        if self.llm:
            job = simstrata.ask_model(text, self.llm, self.llm_model, self.llm_timeout)
        elif not is_file:
            job = simstrata.parse_sentence(text)
        return load_job(job, self.set, **self.settings())
