"""A phrase of a sentence, with its meaning."""

from dataclasses import dataclass
from typing import Any

ROBOTS = ("robot", "any robot", "any arm", "two arms")
"""The kinds of term that name a robot."""


@dataclass(frozen=True)
class Term:
    kind: str
    value: Any
    text: str
    """As it was said."""
    is_plural: bool = False
    count: float | None = None


EDGE = Term("edge", None, "")
"""What comes before the first term, and after the last."""
