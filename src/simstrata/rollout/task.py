"""What a task declares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from simstrata.assets.objects import AssetChoice, ObjectModel, load_object
from simstrata.gates import Clause, Condition
from simstrata.gates.clauses import Clauses, gathered
from simstrata.motion import Segment
from simstrata.rollout.driver import Driver
from simstrata.rollout.simulation import Simulation
from simstrata.scene.base import Record
from simstrata.world import CompiledWorld, World
from simstrata.world.robots import Arm


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError(f"a range is [low, high], not [{ends[0]:g}, {ends[1]:g}]")
    return ends


def _widened(value: Any) -> Any:
    return (value, value) if isinstance(value, str | int | float) else value


Range = Annotated[
    tuple[float, float], BeforeValidator(_widened, tuple[float, float] | float), AfterValidator(_ordered)
]
"""[low, high], or one number for both."""

GraspingMode = Literal["physical", "assisted", "sticky"]
GraspChoice = Literal["all", "annotated"]


class Task(Record, ABC):
    """A scene, a goal and a script. Its fields are its options; it holds no state and names no engine."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    name: ClassVar[str]
    synonyms: ClassVar[tuple[str, ...]] = ()
    """What a sentence may call it, such as "pick|lift up? cube". docs/sentences.md explains the patterns."""
    cameras: ClassVar[tuple[str, ...]] = ("front",)
    """Those of the world's cameras that are rendered by default."""
    offered_cameras: ClassVar[tuple[str, ...] | None] = None
    """All of them, for `simstrata tasks`, which otherwise builds a world to find out."""
    layers: ClassVar[str] = "all"
    """Those that are rendered by default."""
    sensors: ClassVar[tuple[str, ...]] = ()
    """Likewise, of the world's LiDARs and IMUs."""
    stride: ClassVar[int] = 1
    """By default every so many rows are rendered."""
    stream: ClassVar[int] = 0
    """Tasks that are collected with one seed, and must not share their draws, differ in this."""
    fps: ClassVar[int] = 30
    max_travel: ClassVar[float] = 10.0
    """A link that gets this many metres from its start counts as diverged."""

    assets: AssetChoice = "auto"
    """Whether YCB objects are scans where installed (auto), must be (scanned) or never are (builtin)."""
    safety: Clauses = ()
    """More clauses for the safety gate: formulas, or files of them."""
    grasping_mode: GraspingMode = "physical"
    """Friction holds an object, or it attaches when both fingers (assisted) or either (sticky) touch it."""
    grasps: GraspChoice = Field(default="all", exclude_if=lambda choice: choice == "all")
    """With annotated, whatever is picked is held only by grasps that were stored for it."""

    @property
    def run_name(self) -> str:
        """The name of its run folder, unless the user gives another."""
        return self.name.replace("/", "_")

    def resolved(self, progress: Callable[[int, int], None]) -> Self:
        """This task with any option that depends on the machine filled in, so that a job can freeze it."""
        return self

    def fetch(self, progress: Callable[[str, int, int], None]) -> None:
        """For `--fetch`: download whatever it needs besides its objects."""

    def objects(self) -> Sequence[str]:
        """The names that `build` may pass to `load`, so that they can be fetched and checked before a run."""
        return ()

    def load(self, name: str) -> ObjectModel:
        """A built-in object, a YCB id, or one that `simstrata assets add` installed."""
        return load_object(name, self.assets)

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

    def clauses(self, world: CompiledWorld) -> Sequence[Clause | str]:
        """What must hold on the way, in temporal logic."""
        return ()

    def all_clauses(self, world: CompiledWorld) -> list[Clause]:
        """The task's, the user's, and that no two arms touch."""
        pairs = combinations((name for name, robot in world.robots.items() if isinstance(robot, Arm)), 2)
        apart = [Clause(id="arms_apart", ltl=f'G !touching("name:{a}", "name:{b}")') for a, b in pairs]
        return [*apart, *gathered(self.clauses(world)), *self.safety]

    def driver(self, simulation: Simulation, rng: np.random.Generator) -> Driver | None:
        """The expert, if it is not the arms' executor of `script`."""
        return None

    @abstractmethod
    def script(self, simulation: Simulation, rng: np.random.Generator) -> Iterator[Segment]:
        """The expert's steps. Each is asked for when the last has ended, so it can use the live state."""
