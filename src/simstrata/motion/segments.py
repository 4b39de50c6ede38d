"""The steps of a script. A step's `label` is recorded with its rows, as the channel `subtask`.

`arm` is needed only where there are several, and not inside `Together`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias

from simstrata.geometry.poses import Array
from simstrata.grasps import Grasp
from simstrata.motion.live import Goal, Live


@dataclass(frozen=True)
class Move:
    """Take the tool to a pose, starting and stopping smoothly."""

    label: str
    target: Array | Callable[[Live], Array]
    """(4, 4) world_from_tool, or a function that gives it when the move begins."""
    _: KW_ONLY
    path: Literal["straight", "free"] = "straight"
    """A straight path fails where anything is in its way. A free one goes round."""
    speed: float = 0.3
    """The tool's mean speed in metres a second, unless the arm's limits make it slower."""
    gripper: float | None = None
    """An opening to go to on the way, in metres."""
    held: str | None = None
    """The object in the fingers. It is kept clear of obstacles too, and the move fails if it slips out."""
    ignore: Sequence[str] = ()
    """Entities that are not obstacles."""
    clearance: float | None = None
    """The move fails unless it raises the lowest point of `held` by this many metres."""
    tolerance: float = 0.002
    """The move ends once the tool is this near its target."""
    via: Sequence[Array] = ()
    """Poses that a straight path passes on the way, without stopping."""
    bow: Sequence[float] = (0.0, 0.0, 0.0)
    """How far the middle of a free path is pushed aside, in the world's frame, if there is room."""
    joints: Array | None = None
    """For a free path, joint positions to end nearest to, of the many that reach the target."""
    arm: str | None = None


@dataclass(frozen=True)
class Grip:
    """Move the fingers towards an opening, in metres. Aiming at 0 squeezes whatever is between them."""

    label: str
    opening: float
    _: KW_ONLY
    seconds: float = 0.5
    held: str | None = None
    """The step fails unless every finger ends up pressing on this object."""
    arm: str | None = None


@dataclass(frozen=True)
class Wait:
    """Keep every target as it is."""

    label: str
    seconds: float
    _: KW_ONLY
    still: Sequence[str] = ()
    """Then go on waiting until these objects have come to rest."""


@dataclass(frozen=True)
class Home:
    """Go back to the joint positions that the arm started in, by a free path."""

    label: str = "move the arm back"
    _: KW_ONLY
    arm: str | None = None


@dataclass(frozen=True)
class Pick:
    """Choose a grasp that the arm can reach, take the object with it, and lift it."""

    name: str
    _: KW_ONLY
    clearance: float | None = None
    """The least lift in metres. By default, enough to pass over the other objects."""
    destination: "Place | Carry | None" = None
    """Choose only among grasps with which this can then be done."""
    grasps: Sequence[Grasp] | None = None
    """In its frame, instead of its own. With them `name` may be a link, such as a drawer."""
    lift: bool = True
    tilt: tuple[float, float] = (0.0, 100.0)
    """The approaches to allow, in degrees from straight down. Steeper ones are tried first."""
    arm: str | None = None


@dataclass(frozen=True)
class Place:
    """Carry the held object over a goal, lower it until it meets something, let go and back away."""

    name: str
    goal: Goal
    """An entity to centre it on or in, or a point (x, y)."""
    _: KW_ONLY
    words: str | None = None
    """For the labels, such as "into the bowl"."""
    yaw: float | None = None
    """Turn the object's x axis to this heading, give or take multiples of a `symmetry`th of a turn."""
    symmetry: int = 1
    arm: str | None = None


@dataclass(frozen=True)
class Carry:
    """Move what is held along the first of several routes that the arm can follow to its end."""

    name: str
    routes: Callable[[Array, Array], Iterable[Sequence[Move]]]
    """Given the poses of the object and the tool at the start, the choices: straight moves to fixed poses."""
    _: KW_ONLY
    arm: str | None = None


@dataclass(frozen=True)
class Together:
    """Run a script for each of several arms at once. It ends when all have ended."""

    scripts: Mapping[str, Iterable["Segment"]]


Segment: TypeAlias = Move | Grip | Wait | Home | Pick | Place | Carry | Together
