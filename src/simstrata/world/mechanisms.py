"""What a world does besides rigid-body physics."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from simstrata.episodes.recording import Row
from simstrata.geometry.poses import Array

if TYPE_CHECKING:
    from simstrata.world.compiled import CompiledWorld


class Weld(NamedTuple):
    """Two links, held rigidly together."""

    first: str
    second: str
    first_from_second: tuple[float, ...]


class Mechanism:
    """Rules that run after every row, whatever drives the robots.

    It keeps nothing itself. Its state is a fixed number of floats, which are saved and restored with the
    engine's, so replaying actions or restarting at a row repeats it exactly.
    """

    rate = 0
    """How many times a second `control` is called, between rows too."""

    def start(self, world: "CompiledWorld") -> Array:
        """The first state."""
        raise NotImplementedError

    def advance(self, world: "CompiledWorld", state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        """The state in a new row."""
        raise NotImplementedError

    def control(self, world: "CompiledWorld", state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        """The state after one tick of a controller that is inside the robot, such as a gait."""
        return state

    def write_controls(self, world: "CompiledWorld", state: Array, controls: Array) -> None:
        """Set the entries of `controls` for the actuators that it drives."""

    def poses(self, world: "CompiledWorld", state: Array, poses: Array) -> Array:
        """The link poses to record. A mechanism may move links that take no part in physics."""
        return poses

    def welds(self, world: "CompiledWorld", state: Array) -> list[Weld]:
        """Of the pairs that `World.allow_weld` declared."""
        return []

    def channels(self, world: "CompiledWorld", state: Array) -> dict[str, Any]:
        return {}
