"""What every source of actions offers."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from simstrata.geometry.poses import Array


@dataclass(frozen=True)
class Command:
    """A driver's answer to one row."""

    actions: dict[str, Array]
    """By robot. One that is left out keeps its action."""
    channels: dict[str, Any] = field(default_factory=dict)
    """Numbers or text to record with the row."""
    events: dict[str, str] = field(default_factory=dict)
    """Text by name, for the event table."""


class DriverGaveUp(Exception):
    """The attempt cannot go on. This is an ordinary rejection, not an error."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause, self.detail = cause, detail


class Driver(Protocol):
    """Drives one attempt. It is made with the simulation, which it reads but never steps."""

    def act(self) -> Command | None:
        """What to do from the simulation's present row; None when it has finished."""
        ...
