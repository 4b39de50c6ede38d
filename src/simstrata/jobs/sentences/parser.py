"""`parse_sentence`: the choice and assembly of the job that a sentence's terms describe."""

from typing import Any

from simstrata.jobs.sentences import outputs
from simstrata.jobs.sentences.arm_jobs import mimic_job, task_job
from simstrata.jobs.sentences.lexicon import Lexicon
from simstrata.jobs.sentences.mobile_jobs import drive_job, fleet_job
from simstrata.jobs.sentences.robots import can_drive, count_robots
from simstrata.jobs.sentences.sentence import Sentence
from simstrata.jobs.sentences.term_parser import parse_terms
from simstrata.tasks import task_names
from simstrata.utils.errors import InputError


def parse_sentence(sentence: str) -> dict[str, Any]:
    """Convert a sentence to a job by fixed rules, without using the network.

    Args:
        sentence: A description of the data to make, such as "20 episodes of a Franka stacking cubes".

    Returns:
        The job as a job file would hold it.

    Raises:
        InputError: For any word that is not understood or cannot be honoured, with the nearest choices.
    """
    lexicon = Lexicon()
    parsed = Sentence(parse_terms(sentence, lexicon))
    robots = count_robots(parsed, lexicon)
    if parsed.has("mimic", "source"):
        job = mimic_job(parsed, robots)
    elif parsed.has("task"):
        job = task_job(parsed, robots, lexicon)
    elif not robots:
        raise InputError(
            f"Name a task or a robot. Tasks: {', '.join(task_names())}. Robots: {', '.join(lexicon.robots)}."
        )
    elif sum(robots.values()) == 1 and can_drive(*robots) and not parsed.has("seconds", "fleet"):
        job = drive_job(parsed, next(iter(robots)), lexicon)
    else:
        job = fleet_job(parsed, robots, lexicon)
    is_mobile = job["kind"] in ("drive", "fleet")
    job |= {
        "episodes": _episodes(parsed),
        "randomise": _randomised(parsed, is_mobile),
        "backend": parsed.value("backend"),
        "seed": parsed.count("seed"),
        "workers": parsed.count("workers"),
        "exports": outputs.exports(parsed, not is_mobile),
    }
    if job["kind"] != "drive" and "mobilitygen" in parsed.values("format"):
        raise InputError("MobilityGen's format is for one mobile robot, with no set duration.")
    if is_mobile and parsed.has("renderer") and (parsed.has("film") or job.get("video")):
        raise InputError("The film of mobile robots is not path traced. Only their cameras' images can be.")
    names = {"drive": "one mobile robot's trips", "fleet": "a fleet"}
    parsed.refuse_rest(
        names.get(job["kind"], "an arm's task, which has its own setting and lasts until it is done")
    )
    return {key: value for key, value in (job | {"request": sentence}).items() if value is not None}


def _episodes(sentence: Sentence) -> int | None:
    count = sentence.count("episodes")
    for term in sentence.take("episodes"):
        if count is None and term.is_plural:
            raise InputError(f"Say how many {term.text} to make.")
    return count


def _randomised(sentence: Sentence, is_mobile: bool) -> list[str] | None:
    """Return the kinds of randomisation asked for. For mobile robots, "all" means only "visual"."""
    kinds = [kind for value in sentence.values("randomise") for kind in value.split(",")]
    for term in sentence.take("randomise") if is_mobile else ():
        if term.value in ("physical", "table_height", "distractors", "mass", "friction"):
            raise InputError(f"{term.text!r} is for arms' tasks.")
    return ["visual" if kind == "all" and is_mobile else kind for kind in kinds] or None
