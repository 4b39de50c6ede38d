"""The command that runs a job file or a sentence."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

import simstrata
from simstrata.cli.output import Outcome, show_progress
from simstrata.jobs.job_file import job_schema, schema_text
from simstrata.jobs.runner import load_job
from simstrata.scene.fields import Flag
from simstrata.utils.errors import InputError


def run(
    job: Annotated[Sequence[str], Flag("FILE|SENTENCE")] = (),
    *,
    overrides: Sequence[str] = (),
    dry_run: bool = False,
    llm: Annotated[str | None, Flag("URL")] = None,
    llm_model: str | None = None,
    llm_timeout: float = 120.0,
    schema: bool = False,
    **settings: Any,
) -> Outcome:
    """Check, try, run, validate and deliver a job file or a sentence. Run it again to resume.

    By default a job is named after its file or what it makes, and uses as many workers as memory allows.

    Args:
        job: A YAML job file, or words such as "20 episodes of a Franka stacking cubes, as LeRobot".
        overrides: Set a key of the job, such as video.fps=30 or options.size=0.05.
        dry_run: Print the job, and stop.
        llm: Have the OpenAI-compatible server at this URL read the sentence. Its key is taken from
            SIMSTRATA_LLM_KEY.
        llm_model: The server's model. By default its only one.
        llm_timeout: Seconds to wait for each answer.
        schema: Print the JSON Schema of job files, and stop.
    """
    if schema:
        return Outcome(job_schema(), schema_text().splitlines())
    text = " ".join(job)
    has_suffix = text.lower().endswith((".yaml", ".yml", ".json"))
    is_file = os.path.isfile(text) or (has_suffix and len(text.split()) == 1)  # noqa: PTH113 - never raises
    if llm and (is_file or not text.strip()):
        raise InputError("--llm is for a sentence. Leave it out for a job file.")
    if llm_model and not llm:
        raise InputError("--llm-model goes with --llm.")
    source: str | dict[str, Any] = text
    if llm:
        source = simstrata.ask_model(text, llm, llm_model, llm_timeout)
    elif not is_file:
        source = simstrata.parse_sentence(text)
    file = load_job(source, overrides, **settings)
    if dry_run:
        return Outcome(file.written, [file.text().removesuffix("\n")])
    print(file.text(), flush=True)
    with show_progress() as progress:
        result = simstrata.run_job(file, progress=progress)
    failure = result.failure
    data = vars(result) | {"ok": result.ok, "failure": failure and failure.model_dump()}
    if failure:
        where = f"The phase '{failure.phase}' failed at '{failure.capability}'"
        error = f"{where}: {failure.problem}\nThe work log: {result.worklog}"
        return Outcome(data, [], [error], failure.exit_code)
    paths = result.deliverables | {"work log": result.worklog}
    title = "Finished and validated:" if result.phases else "Already finished:"
    return Outcome(data, [title, *(f"  {what}: {path}" for what, path in paths.items())])
