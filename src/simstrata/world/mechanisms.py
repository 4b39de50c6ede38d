"""The interface for scripted world behaviour beyond rigid-body physics, such as latches and gaits."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from simstrata.episodes.recording import Row
from simstrata.geometry.poses import Array

if TYPE_CHECKING:
    from simstrata.world.compiled import CompiledWorld


class Weld(NamedTuple):
    """A rigid attachment between two links."""

    first: str
    second: str
    first_from_second: tuple[float, ...]


class Mechanism:
    """Scripted behaviour that runs after every row, whatever drives the robots.

    A mechanism must keep no state of its own. Its state is a fixed-size float array that is saved and
    restored with the engine's, so replaying actions or restarting at a row repeats it exactly.
    """

    rate = 0
    """The rate in Hz at which `control` is called, between rows too. 0 means never."""

    def start(self, world: "CompiledWorld") -> Array:
        """Return the initial state."""
        raise NotImplementedError

    def advance(self, world: "CompiledWorld", state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        """Return the state after a new row."""
        raise NotImplementedError

    def control(self, world: "CompiledWorld", state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        """Return the state after one tick of a robot's onboard controller, such as a gait."""
        return state

    def write_controls(self, world: "CompiledWorld", state: Array, controls: Array) -> None:
        """Set the entries of `controls` for the actuators that it drives."""

    def poses(self, world: "CompiledWorld", state: Array, poses: Array) -> Array:
        """Return the link poses to record. A mechanism may move links that take no part in physics."""
        return poses

    def welds(self, world: "CompiledWorld", state: Array) -> list[Weld]:
        """Return the active welds, among the pairs declared with `World.allow_weld`."""
        return []

    def channels(self, world: "CompiledWorld", state: Array) -> dict[str, Any]:
        """Return extra values to record in this row, by channel name."""
        return {}
