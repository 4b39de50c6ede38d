"""What every physics engine offers."""

from collections.abc import Sequence
from typing import Protocol

from simstrata.episodes.recording import Row
from simstrata.geometry.poses import Array
from simstrata.world.mechanisms import Weld


class Engine(Protocol):
    """Steps one compiled world at a fixed control rate."""

    def observe(self, motion_only: bool = False) -> Row:
        """The present instant: poses, velocities and contacts all belong to it. Observing changes nothing.

        With `motion_only`, as for a controller between rows, it may leave out contacts and its own state.
        """
        ...

    def step(self, controls: Array) -> None:
        """Advance by one row with `controls`, one for each of the model's actuators, held throughout."""
        ...

    def weld(self, welds: Sequence[Weld]) -> None:
        """From now on hold these pairs of links together, and no others."""
        ...

    def restore(self, engine_state: Array) -> None:
        """Go back to a row, given its `engine_state`."""
        ...
