"""What a task declares."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import AfterValidator, ConfigDict

from simstrata.gates import Condition
from simstrata.motion import Segment
from simstrata.rollout.simulation import Simulation
from simstrata.scene.base import Record
from simstrata.world import CompiledWorld, World


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError(f"a range is [low, high], not [{ends[0]:g}, {ends[1]:g}]")
    return ends


Range = Annotated[tuple[float, float], AfterValidator(_ordered)]


class Task(Record, ABC):
    """A scene, a goal and a script. Its fields are its options; it holds no state and names no engine."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    name: ClassVar[str]
    cameras: ClassVar[tuple[str, ...]] = ("front",)
    """Those of the world's cameras that are rendered by default."""
    fps: ClassVar[int] = 30
    max_travel: ClassVar[float] = 10.0
    """A link that gets this many metres from its start counts as diverged."""

    def time_limit(self) -> float:
        """Seconds of simulated time after which an attempt is rejected."""
        return 120.0

    @abstractmethod
    def build(self, rng: np.random.Generator) -> World:
        """The world for one attempt. All randomness must come from `rng`."""

    @abstractmethod
    def prompt(self, world: CompiledWorld) -> str:
        """The instruction, in words."""

    @abstractmethod
    def goal(self, world: CompiledWorld) -> Sequence[Condition]:
        """What must hold at the end."""

    @abstractmethod
    def script(self, simulation: Simulation, rng: np.random.Generator) -> Iterator[Segment]:
        """The expert's steps. Each is asked for when the last has ended, so it can use the live state."""
