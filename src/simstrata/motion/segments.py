"""The steps of a script. A step's `label` is recorded with its rows, as the channel `subtask`."""

from dataclasses import dataclass
from typing import TypeAlias

from simstrata.geometry.poses import Array


@dataclass(frozen=True)
class Move:
    """Take the tool along a straight line, starting and stopping smoothly."""

    label: str
    target: Array
    """(4, 4) world_from_tool."""
    speed: float = 0.3
    """The mean speed, in metres a second."""
    arm: str | None = None
    """Needed only where there are several."""


@dataclass(frozen=True)
class Grip:
    """Move the fingers towards an opening, in metres. Aiming at 0 squeezes whatever is between them."""

    label: str
    opening: float
    seconds: float = 0.5
    arm: str | None = None


@dataclass(frozen=True)
class Wait:
    """Keep every target as it is."""

    label: str
    seconds: float


Segment: TypeAlias = Move | Grip | Wait
