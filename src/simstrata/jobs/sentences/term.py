"""`Term`: a phrase of a sentence, with its meaning."""

from dataclasses import dataclass
from typing import Any

ROBOTS = ("robot", "any robot", "any arm", "two arms")
"""The kinds of term that name a robot."""


@dataclass(frozen=True)
class Term:
    """A phrase of a sentence, with its kind, its value and any number that counts it."""

    kind: str
    value: Any
    text: str
    """The phrase as the sentence has it."""
    is_plural: bool = False
    count: float | None = None


EDGE = Term("edge", None, "")
"""The placeholder for the term before the first, and after the last."""
