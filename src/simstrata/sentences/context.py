"""Words that are harmless in one place, and in another ask for something that no job does.

"Put six Carters in a warehouse" only sets the scene, but "pick up a cube and put it down" is another task.
Out of place, such a word is unknown, and so is refused by name.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from simstrata.sentences.term import EDGE, ROBOTS, Term

_SKIPPED = ("filler", "number", "only")
_PLACES = ("scene", "rooms")
_ADDED = ("layers", "sensor", "racks", "randomise", "randomisation", "random")
_SEEING = ("seen", "viewed", "filmed", "film", "recorded", "rendered", "shot", "captured")

Rule = Callable[[list[Term], Term, list[Term]], bool]
"""Given the terms before a word, the word, and the terms after it: whether the word is in its place."""


def in_context(terms: list[Term]) -> list[Term]:
    """The terms, with each such word given the meaning that it has there."""
    resolved = []
    for index, term in enumerate(terms):
        if term.kind in _RULES:
            fits, kind = _RULES[term.kind]
            term = replace(term, kind=kind if fits(terms[:index], term, terms[index + 1 :]) else "unknown")
        elif term.kind == "each" and _describes_each(terms[:index], terms[index + 1 :]):
            term = replace(term, kind="filler")
        elif term.text == "recordings" and _first(terms[index + 1 :]).kind in ("source", "folder"):
            term = replace(term, kind="episodes")
        elif term.kind == "view" and _is_viewpoint(resolved, term, terms[index + 1 :]):
            term = replace(term, kind="camera")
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
    if thing.kind == "racks" and _has(after[after.index(thing) + 1 :][:1], "scene"):  # "A 40-rack warehouse".
        thing = after[after.index(thing) + 1]
    if verb.text == "drop":  # It also means "leave out".
        following = after[after.index(thing) + 1 :] if thing.kind in ROBOTS else []
        return not _has(before, "task") and any(term.text in ("in", "into") for term in following)
    if verb.text == "add" and (thing.kind in _ADDED or thing.value == "wrist"):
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


def _leads_to(*kinds: str) -> Rule:
    """The rule that the next thing named is of one of these kinds."""
    return lambda before, word, after: _first(after).kind in kinds


def _is_beside(*kinds: str) -> Rule:
    """The rule that the last thing named, or the next, is of one of these kinds."""
    return lambda before, word, after: _has([_first(reversed(before)), _first(after)], *kinds)


def _is_among(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Robots drive between racks, and a task is shared between arms."""
    if _first(after).kind in ROBOTS:
        return word.text == "between" and _first(reversed(before)).kind == "task"
    return _first(after).kind == "racks" or (_first(after).kind in _PLACES and word.text == "round")


def _is_during(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Not as in "for over a minute"."""
    return bool(before) and before[-1].kind != "filler" and _first(after).kind == "seconds"


def _has_one_total(before: list[Term], word: Term, after: list[Term]) -> bool:
    """A job counts the seconds of each episode and the episodes of each task, and never their sums."""
    terms = [*before, *after]
    tasks = [term for term in terms if term.kind == "task"]
    is_sweep = len(tasks) > 1 or any(term.value[0] == "*" for term in tasks)
    return not is_sweep and not (_has(terms, "seconds") and _has(terms, "episodes"))


def _is_of_arms(before: list[Term], word: Term, after: list[Term]) -> bool:
    """The arms of a task stand side by side. Mobile robots keep no formation."""
    terms = [*before, *after]
    return any(term.kind == "two arms" or (term.kind in ROBOTS and term.is_plural) for term in terms) and _has(
        terms, "task"
    )


def _is_of_looks(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Not "different cameras", which may be several."""
    return bool(after) and after[0].kind == "aspect" and not after[0].text.startswith(("view", "camera"))


def _is_of_varying(before: list[Term], word: Term, after: list[Term]) -> bool:
    return _has(before, "random", "randomisation", "different")


def _is_viewpoint(before: list[Term], view: Term, after: list[Term]) -> bool:
    """Whether a direction names a camera though no word for one follows, as in "an overhead video".

    A mobile robot's front camera looks out from it, so it does not show the robot from the front.
    """
    is_outside = view.value in ("top", "chase", "aisle", "wide") or _has([*before, *after], "task")
    if after and after[0].kind == "film":
        return is_outside
    while before and before[-1].kind in ("camera", "and"):
        before = before[:-1]
    is_seen = any(term.text in _SEEING or term.kind == "film" for term in before)
    return is_outside and is_seen and before[-1].kind == "from"


def _is_of_placing(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Not as in "driving randomly"."""
    return (
        (_has(before, "put", "placed") or len(word.text.split()) > 2) and not _has([*before, *after], "task") and not _has(before, "drives")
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


_RULES: dict[str, tuple[Rule, str]] = {
    "put": (_sets_the_scene, "filler"),
    "placed": (_is_of_robots, "filler"),
    "holds": (_only_has, "filler"),
    "by": (_leads_to(*ROBOTS, "fleet"), "filler"),
    "among": (_is_among, "filler"),
    "same": (_leads_to("scene"), "filler"),
    "over": (_is_during, "filler"),
    "total": (_has_one_total, "filler"),
    "enabled": (_is_beside("sensor", "layers", "camera", "camera noun", "randomisation"), "filler"),
    "abreast": (_is_of_arms, "filler"),
    "parallel": (_is_beside("workers"), "filler"),
    "folder": (_is_beside("source"), "filler"),
    "different": (_is_of_looks, "random"),
    "anew": (_is_of_varying, "filler"),
    "randomly": (_is_of_placing, "placement"),
    "scatter": (_sets_the_scene, "placement"),
    "grow": (_has_source, "mimic"),
}
"""By kind: whether a term is in its place, and the kind that it then has."""
