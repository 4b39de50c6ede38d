"""The interface of a driver: any source of actions, such as a script, a policy or a person."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from simstrata.geometry.poses import Array


@dataclass(frozen=True)
class Command:
    """A driver's output for one row: actions, and anything else to record."""

    actions: dict[str, Array]
    """Actions by robot name. A robot that is left out keeps its previous action."""
    channels: dict[str, Any] = field(default_factory=dict)
    """Numbers or text to record with the row, by channel name."""
    events: dict[str, str] = field(default_factory=dict)
    """Text to add to the episode's event table, by event name."""


class DriverGaveUp(Exception):
    """Raised by a driver that cannot continue. The attempt is rejected as usual; this is not an error."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail


class Driver(Protocol):
    """The source of one attempt's actions.

    It reads the simulation that it was made with, but never steps it.
    """

    def act(self) -> Command | None:
        """Return the command for the simulation's current row, or None when finished."""
        ...
