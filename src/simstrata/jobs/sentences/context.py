"""Resolution of words whose meaning depends on their context.

"Put six Carters in a warehouse" only sets the scene, but "pick up a cube and put it down" is another task.
Out of place, such a word is unknown, and so is refused by name.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from simstrata.jobs.sentences.term import EDGE, ROBOTS, Term
from simstrata.utils.errors import InputError

_SKIPPED = ("filler", "number", "only")
_PLACES = ("scene", "rooms")
_ADDED = ("layers", "sensor", "racks", "randomise", "randomisation", "random")
_SEEING = ("seen", "viewed", "filmed", "film", "recorded", "rendered", "shot", "captured")

Rule = Callable[[list[Term], Term, list[Term]], bool]
"""A test of whether a word is in a valid context, given the terms before it, itself, and those after."""


def in_context(terms: list[Term]) -> list[Term]:
    """Return the terms, with each context-dependent word given the kind that it has in this sentence."""
    resolved: list[Term] = []
    for index, term in enumerate(terms):
        before = resolved if term.kind == "view" else terms[:index]  # A view may follow others in a list.
        resolved.append(replace(term, kind=_kind_of(before, term, terms[index + 1 :])))
    return resolved


def _kind_of(before: list[Term], term: Term, after: list[Term]) -> str:
    if term.kind == "each":
        _check_each(before, after)
        return "filler" if _describes_each(before, after) else "each"
    if term.kind == "view":
        return "camera" if _is_listed(before) or _is_viewpoint(before, term, after) else "view"
    if term.text == "different" and _has(after[:1], "episodes"):
        return "filler"
    if term.text == "recordings" and _first(after).kind in ("source", "folder"):
        return "episodes"
    if term.kind == "by" and _first(after).kind in ("camera", "view"):
        return "from"
    if term.kind == "abreast" and term.text.startswith("work") and not _has([*before, *after], "task"):
        return "works"
    if term.kind in _RULES:
        fits, kind = _RULES[term.kind]
        return kind if fits(before, term, after) else "unknown"
    return term.kind


def _first(terms: Iterable[Term]) -> Term:
    """Return the first term that is not a filler, a number or "only". If there is none, return `EDGE`."""
    return next((term for term in terms if term.kind not in _SKIPPED), EDGE)


def _has(terms: list[Term], *kinds: str) -> bool:
    return any(term.kind in kinds for term in terms)


def _sets_the_scene(before: list[Term], verb: Term, after: list[Term]) -> bool:
    """Return whether "put" or the like is an instruction to simstrata, and not a robot's action."""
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
    """Return whether "placed" or "put them" refers to robots. With a task, it would mean its objects."""
    return not _has([*before, *after], "task") and _first(reversed(before)).kind != "racks"


def _only_has(before: list[Term], verb: Term, after: list[Term]) -> bool:
    """Return whether the verb only means "has": a warehouse holds racks, or a robot carries a lidar."""
    is_device = _first(after).kind in ("sensor", "camera", "view")
    return is_device or (_first(reversed(before)).kind in _PLACES and verb.text.startswith("hold"))


def _leads_to(*kinds: str) -> Rule:
    """Return a rule that the next thing named is of one of these kinds."""
    return lambda before, word, after: _first(after).kind in kinds


def _is_beside(*kinds: str) -> Rule:
    """Return a rule that the previous or the next thing named is of one of these kinds."""
    return lambda before, word, after: _has([_first(reversed(before)), _first(after)], *kinds)


def _is_among(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Return whether the word is used as in driving between racks, or a task shared between arms."""
    if _first(after).kind in ROBOTS:
        return word.text == "between" and _first(reversed(before)).kind == "task"
    return _first(after).kind == "racks" or (_first(after).kind in _PLACES and word.text == "round")


def _is_among_them(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Return whether "them" refers to the racks."""
    return _has(before, "racks") and _first(reversed(before)).kind == "drives"


def _names_a_file(before: list[Term], word: Term, after: list[Term]) -> bool:
    return any(
        term.kind == "scene" and term.value == term.text and "." in term.text for term in [*before, *after]
    )


def _is_of_distractors(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Return whether a vague number refers to distractors, whose number is random anyway."""
    return bool(_first(after).value == "distractors")


def _is_of_the_result(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Return whether the word describes the output, as in "a sample dataset".

    "A test set" does not count, since it would have to differ from some other set.
    """
    if word.text == "test" and _first(after).kind == "noun":
        return False
    return bool(after) and (
        after[0].kind in ("episodes", "film") or after[0].text in ("dataset", "run", "simulation")
    )


def _is_during(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Return whether "over" introduces a duration, and not a lower bound as in "for over a minute"."""
    return bool(before) and before[-1].kind != "filler" and _first(after).kind == "seconds"


def _has_one_total(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Return whether "in total" is harmless. Jobs count seconds per episode and episodes per task."""
    terms = [*before, *after]
    tasks = [term for term in terms if term.kind == "task"]
    is_sweep = len(tasks) > 1 or any(term.value[0] == "*" for term in tasks)
    return not is_sweep and not (_has(terms, "seconds") and _has(terms, "episodes"))


def _is_of_arms(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Return whether "side by side" refers to a task's arms. Mobile robots keep no formation."""
    terms = [*before, *after]
    return any(
        term.kind == "two arms" or (term.kind in ROBOTS and term.is_plural) for term in terms
    ) and _has(terms, "task")


def _is_of_looks(before: list[Term], word: Term, after: list[Term]) -> bool:
    """Return whether "different" asks for randomisation. "Different cameras" may just mean several."""
    return bool(after) and after[0].kind == "aspect" and not after[0].text.startswith(("view", "camera"))


def _is_of_varying(before: list[Term], word: Term, after: list[Term]) -> bool:
    return _has(before, "random", "randomisation", "different")


def _is_viewpoint(before: list[Term], view: Term, after: list[Term]) -> bool:
    """Return whether a direction names a camera without a word for one, as in "an overhead video".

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
    """Return whether "randomly" refers to the robots' placement, unlike in "driving randomly"."""
    return (
        (_has(before, "put", "placed") or len(word.text.split()) > 2)
        and not _has([*before, *after], "task")
        and not _has(before, "drives")
    )


def _has_source(before: list[Term], verb: Term, after: list[Term]) -> bool:
    return _has([*before, *after], "source")


def _is_listed(before: list[Term]) -> bool:
    """Return whether these terms end within a list of cameras, as in "cameras: front, side"."""
    heading = next((term for term in reversed(before) if term.kind not in ("camera", "and")), EDGE)
    return heading.text in ("cameras", "views")


def _check_each(before: list[Term], after: list[Term]) -> None:
    """Raise `InputError` where "each" would multiply places by robots, or robots by places."""
    places = (*_PLACES, "racks")
    last = _first(term for term in reversed(before) if term.kind != "and").kind
    following = _first(after).kind
    is_of_robots = following in places and last not in ("episodes", "seconds", "task")
    if is_of_robots or (last in places and following in (*ROBOTS, "edge")):
        raise InputError("Robots and places are not shared out. Say how many of each there are in all.")
    if after and after[0].kind in ROBOTS and not _has(before, *ROBOTS):
        raise InputError(f"Say how many robots 'each {after[0].text}' stands for.")


def _describes_each(before: list[Term], after: list[Term]) -> bool:
    """Return whether "each" describes every episode or robot, rather than how many of each to make."""
    if sum(term.kind == "task" for term in [*before, *after]) > 1 or _has(before, "seconds") or not after:
        return False
    if any(term.kind == "task" and term.value[0] == "*" for term in [*before, *after]):
        return False
    if _first(after).kind == "task" and any(term.kind in ROBOTS and term.is_plural for term in before):
        return not _has([*before, *after], "episodes")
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
    "map": (_names_a_file, "filler"),
    "them": (_is_among_them, "filler"),
    "some": (_is_of_distractors, "filler"),
    "sample": (_is_of_the_result, "filler"),
    "different": (_is_of_looks, "random"),
    "anew": (_is_of_varying, "filler"),
    "randomly": (_is_of_placing, "placement"),
    "scatter": (_sets_the_scene, "placement"),
    "grow": (_has_source, "mimic"),
}
"""For each context-dependent kind of term: its rule, and the kind that it becomes if the rule holds."""
