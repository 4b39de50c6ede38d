"""What every physics engine offers."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

from simstrata.episodes.recording import Row, Steps
from simstrata.geometry.poses import Array
from simstrata.world import CompiledWorld
from simstrata.world.mechanisms import Weld


class Engine(Protocol):
    """Steps one compiled world at a fixed control rate. A class that inherits this gets the defaults."""

    packages: ClassVar[tuple[str, ...]] = ()
    """The distributions whose releases decide its results, for `job.json`."""
    restores_exactly: ClassVar[bool] = True
    """Whether a row's `engine_state` is all that the next rows depend on."""
    logs_steps: ClassVar[bool] = False
    """Whether it has `take_steps`. One that does not is stepped and observed once for every physics step."""

    def __init__(self, world: CompiledWorld, fps: int, controls: Array) -> None:
        """At the world's start, with `controls` in force."""

    @classmethod
    def lacks(cls, world: CompiledWorld) -> list[str]:
        """The features of a world that it cannot simulate, by name."""
        return []

    def observe(self, motion_only: bool = False) -> Row:
        """The present instant: poses, velocities and contacts all belong to it. Observing changes nothing.

        With `motion_only`, as for a controller between rows, it may leave out contacts and its own state.
        """
        ...

    def step(self, controls: Array) -> None:
        """Advance by one row with `controls`, one for each of the model's actuators, held throughout."""
        ...

    def take_steps(self) -> Steps:
        """The contacts of every physics step since this was last called, or since `restore`."""
        raise NotImplementedError

    def weld(self, welds: Sequence[Weld]) -> None:
        """From now on hold these pairs of links together, and no others."""
        ...

    def restore(self, engine_state: Array) -> None:
        """Go back to a row, given its `engine_state`."""
        ...
