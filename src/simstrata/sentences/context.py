"""Words that are harmless in one place, and in another ask for something that no job does.

"Put six Carters in a warehouse" only sets the scene, but "pick up a cube and put it down" is another task.
Out of place, such a word is unknown, and so is refused by name.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from simstrata.sentences.term import EDGE, ROBOTS, Term

_SKIPPED = ("filler", "number", "only")
_PLACES = ("scene", "rooms")


def in_context(terms: list[Term]) -> list[Term]:
    """The terms, with each such word given the meaning that it has there."""
    resolved = []
    for index, term in enumerate(terms):
        if term.kind in _RULES:
            fits, kind = _RULES[term.kind]
            term = replace(term, kind=kind if fits(terms[:index], term, terms[index + 1 :]) else "unknown")
        elif term.kind == "each" and _describes_each(terms[:index], terms[index + 1 :]):
            term = replace(term, kind="filler")
        resolved.append(term)
    return resolved


def _first(terms: Iterable[Term]) -> Term:
    """The first term that names something."""
    return next((term for term in terms if term.kind not in _SKIPPED), EDGE)


def _has(terms: list[Term], *kinds: str) -> bool:
    return any(term.kind in kinds for term in terms)


def _sets_the_scene(before: list[Term], verb: Term, after: list[Term]) -> bool:
    """Whether "put" or the like is said to simstrata, and not of a robot."""
    if _first(reversed(before)).kind in ROBOTS:
        return False
    thing = _first(after)
    if verb.text == "drop":  # It also means "leave out".
        following = after[after.index(thing) + 1 :] if thing.kind in ROBOTS else []
        return not _has(before, "task") and any(term.text in ("in", "into") for term in following)
    if verb.text == "add" and (thing.kind in ("layers", "sensor", "racks") or thing.value == "wrist"):
        return True
    if thing.kind in ("film", "episodes", "seconds"):
        return True
    return thing.kind in (*ROBOTS, *_PLACES, "fleet") and not _has(before, "task")


def _is_of_robots(before: list[Term], word: Term, after: list[Term]) -> bool:
    """With a task, "placed" or "put them" would be said of its objects."""
    return not _has([*before, *after], "task") and _first(reversed(before)).kind != "racks"


def _only_has(before: list[Term], verb: Term, after: list[Term]) -> bool:
    """A warehouse holds racks and a robot carries a lidar, but no robot carries racks."""
    is_device = _first(after).kind in ("sensor", "camera", "view")
    return is_device or (_first(reversed(before)).kind in _PLACES and verb.text.startswith("hold"))


def _names_the_robot(before: list[Term], word: Term, after: list[Term]) -> bool:
    return _first(after).kind in (*ROBOTS, "fleet")


def _is_of_placing(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Not as in "driving randomly"."""
    return (
        _has(before, "put", "placed") and not _has([*before, *after], "task") and not _has(before, "drives")
    )


def _has_source(before: list[Term], verb: Term, after: list[Term]) -> bool:
    return _has([*before, *after], "source")


def _describes_each(before: list[Term], after: list[Term]) -> bool:
    """Whether "each" says what every episode or robot is like, and not how many of each to make."""
    if sum(term.kind == "task" for term in [*before, *after]) > 1 or _has(before, "seconds") or not after:
        return False
    if any(term.kind == "task" and term.value[0] == "*" for term in [*before, *after]):
        return False
    is_described = after[0].text in ("with", "has", "having", "including", "equipped", "fitted", "carrying")
    return is_described or _first(after).kind == "seconds" or after[0].text in ("episode", "demo", "trip")


_RULES: dict[str, tuple[Callable[[list[Term], Term, list[Term]], bool], str]] = {
    "put": (_sets_the_scene, "filler"),
    "placed": (_is_of_robots, "filler"),
    "holds": (_only_has, "filler"),
    "by": (_names_the_robot, "filler"),
    "randomly": (_is_of_placing, "placement"),
    "scatter": (_sets_the_scene, "placement"),
    "grow": (_has_source, "mimic"),
}
"""By kind: whether a term is in its place, and the kind that it then has."""
