"""Checks that refuse known words in positions where they would ask for something that no job can do."""

import re

from simstrata.jobs.sentences.term import EDGE, ROBOTS, Term
from simstrata.utils.errors import InputError

_PLACES = ("scene", "racks", "rooms", "placement", "setting")
_EMPTY = ("filler", "noun")
_HANDLING = "get|collect|gather|build|mak|stor|set up|prepar|launch|put"
"""The stems of verbs that ask for data, but after a robot's name would describe the robot's action."""
_GRASPING = "pick|grasp|grab|lift"


def check_neighbours(terms: list[Term]) -> None:
    """Raise `InputError` for a term whose neighbours give it a meaning that no job supports."""
    for i, term in enumerate(terms):
        before = terms[i - 1] if i else EDGE
        after = terms[i + 1] if terms[i + 1 :] else EDGE
        earlier = next((other for other in reversed(terms[:i]) if other.kind not in _EMPTY), EDGE)
        if term.kind == "size" and re.fullmatch(r"\d+x\d+", term.text):
            is_of_place = (
                earlier.kind in _PLACES
                and before.text not in ("at", "with")
                and after.kind not in ("noun", "layers", "film", "camera", "camera noun")
            )
            if after.kind in _PLACES or is_of_place:
                raise InputError(
                    f"A scene cannot be given a size such as {term.text}. For images, say 'at {term.text}'."
                )
        if term.kind == "format":
            is_output = after.text in ("export", "output", "format") or before.text in ("as", "to", "into")
            is_input = before.text in ("from", "with", "use", "using", "on", "via", "my", "our")
            if not is_output and (
                is_input
                or after.kind == "task"
                or after.text in ("scene", "environment", "world", "task", "file", "camera")
            ):
                raise InputError(
                    f"{term.text!r} is a format to write: say 'as {term.text}'. Name an input by its path."
                )
        if term.kind == "own" and not any(
            other.kind == "source" or _is_file(other) for other in terms[i + 1 : i + 5]
        ):
            raise InputError(f"Name '{term.text} {after.text}' by its path.")
        is_handled = earlier.kind in ROBOTS and before.kind == "filler" and re.match(_HANDLING, before.text)
        if (
            term.kind == "racks"
            and after.kind != "scene"
            and (is_handled or before.kind == "drives" or before.text in ("to", "into", "on"))
        ):
            raise InputError(f"'{before.text} {term.text}' is not supported: robots drive among racks.")
        if term.text == "from above" and before.kind == "task" and re.search(_GRASPING, before.text):
            raise InputError(
                "'from above' can be the grasp or the camera. For the camera, say 'seen from above'."
            )
        if term.kind == "source" and before.text in ("to", "into"):
            raise InputError("To say where the result goes, give --out.")
        if term.kind == "fps" and earlier.kind == "sensor":
            raise InputError(
                f"A rate in a sentence sets the cameras' frame rate. "
                f"For the {earlier.text}'s, use --set sensor.{earlier.value}.rate=N."
            )
        if (
            term.kind in ("size", "fps")
            and after.kind == "camera"
            and sum(t.kind == "camera noun" for t in terms) > 1
        ):
            raise InputError(
                f"{term.text!r} would apply to every camera. To set one camera's, write a job file."
            )
    _check_length(terms)


def _is_file(term: Term) -> bool:
    return bool(re.search(r"[/.]\w|/$", term.text))


def _check_length(terms: list[Term]) -> None:
    """Refuse a total duration: "an hour of data in 10 episodes" is not 10 episodes of an hour."""
    kinds = [term.kind for term in terms]
    episodes = next(
        (i for i, term in enumerate(terms) if term.kind == "episodes" and (term.count or 0) > 1), 0
    )
    if (
        "seconds" in kinds[:episodes]
        and "each" not in kinds
        and set(kinds[kinds.index("seconds") : episodes]) & {"filler", "and", "from"}
    ):
        raise InputError("Say how long each episode is, as in '10 episodes of 60 seconds'.")
