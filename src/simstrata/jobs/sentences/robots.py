"""The robots that a sentence names, and their numbers."""

from dataclasses import replace

from simstrata.jobs.sentences.lexicon import Lexicon
from simstrata.jobs.sentences.sentence import Sentence
from simstrata.jobs.sentences.term import ROBOTS, Term
from simstrata.tasks.fleet.options import is_mobile
from simstrata.utils.errors import InputError

ANY_ARM = "arm"


def can_drive(robot: str) -> bool:
    return robot != ANY_ARM and is_mobile(robot)


def _is_listed(term: Term, sentence: Sentence) -> bool:
    """Return whether a robot term is a further item in a list, as in "and also two Spots"."""
    before = sentence.before(term)
    if before.text == "with":
        return sentence.before(before).kind == "scene" and term.count is not None
    while before.text in ("add", "also", "put"):
        before = sentence.before(before)
    return before.kind == "and"


def count_robots(sentence: Sentence, lexicon: Lexicon) -> dict[str, int]:
    """Return the number of each robot that is named. `ANY_ARM` stands for an arm of no given model."""
    terms: list[Term] = []
    for term in sentence.take(*ROBOTS):
        if terms and sentence.before(term).kind in ROBOTS and term.kind != "robot" and term.count is None:
            if term.kind == "any arm" and terms[-1].kind == "robot" and is_mobile(terms[-1].value):
                raise InputError(f"{terms[-1].text!r} has no arm.")
            terms[-1] = replace(terms[-1], is_plural=term.is_plural)  # As in "Carter robots".
        elif terms and sentence.before(term).kind == "two arms":
            terms[-1] = replace(term, count=2)
        elif terms and not _is_listed(term, sentence):
            raise InputError(
                f"It is not clear how {terms[-1].text!r} and {term.text!r} go together. Use 'and'."
            )
        else:
            terms.append(replace(term, count=2) if term.kind == "two arms" else term)
    total = terms.pop(0) if terms[1:] and terms[0].kind == "any robot" and terms[0].count else None
    robots: dict[str, int] = {}
    for term in terms:
        if term.kind == "any robot" and term.text.startswith("mobile") and sentence.has("task"):
            raise InputError("The tasks are for fixed-base arms, and no mobile robot has an arm.")
        if term.kind == "any robot" and not sentence.has("task", "mimic"):
            raise InputError(f"Say which {term.text}. Choices: {', '.join(lexicon.robots)}.")
        if term.count is None and term.is_plural:
            raise InputError(f"Say how many {term.text}.")
        if (name := term.value or ANY_ARM) in robots:
            raise InputError(f"{term.text!r} is named twice. Give one number for each kind of robot.")
        robots[name] = 1 if term.count is None else round(term.count)
    if total and total.count != sum(robots.values()):
        raise InputError(f"It says {total.text!r}, but names {sum(robots.values())}.")
    return robots
