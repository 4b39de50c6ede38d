"""A way to hold an object."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from simstrata.errors import InputError
from simstrata.geometry.poses import Array

Approach: TypeAlias = Literal["top_down", "side", "bottom_up"]
Source: TypeAlias = Literal["generated", "annotated"]


class NoGraspError(InputError):
    """The gripper cannot hold the object. The message says why."""


@dataclass(frozen=True, eq=False)
class Grasp:
    """Where the gripper goes, in the object's frame. The same pose turned half a turn about z is implied."""

    object_from_gripper: Array
    """(4, 4). The gripper's frame is the arm's tool frame: it approaches along +z and closes along y."""
    width: float
    """Of the object between the pads, in metres."""
    opening: float
    """How wide to hold the fingers on the way in."""
    score: float = 1.0
    """From 0 to 1; higher is more robust."""
    source: Source = "annotated"

    @property
    def approach(self) -> Approach:
        """Where the gripper comes from when the object stands as it normally does."""
        return approach_of(self.object_from_gripper)


def approach_of(object_from_gripper: Array) -> Approach:
    """Top-down under 60° from straight down, side up to 120°, then bottom-up."""
    angle = round(math.degrees(math.acos(min(max(-object_from_gripper[2, 2], -1.0), 1.0))), 6)
    return "top_down" if angle < 60 else "side" if angle <= 120 else "bottom_up"


def grasps_digest(grasps: Iterable[Grasp]) -> str:
    """A hash of the grasps and their order."""
    digest = hashlib.sha256()
    for grasp in grasps:
        digest.update(grasp.object_from_gripper.tobytes())
        digest.update(f"{float(grasp.width)} {float(grasp.opening)} {float(grasp.score)}".encode())
    return digest.hexdigest()[:24]
