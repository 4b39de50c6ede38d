"""The grasp type."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from simstrata.geometry.poses import Array
from simstrata.utils.errors import InputError

Approach: TypeAlias = Literal["top_down", "side", "bottom_up"]
Source: TypeAlias = Literal["generated", "annotated"]


class NoGraspError(InputError):
    """The gripper cannot hold the object. The message says why."""


@dataclass(frozen=True, eq=False)
class Grasp:
    """A gripper pose that holds an object. The same pose rotated half a turn about z is implied."""

    object_from_gripper: Array
    """The arm's tool frame in the object's frame, (4, 4). It approaches along +z and closes along y."""
    width: float
    """The object's width between the pads, in metres."""
    opening: float
    """The gripper's opening during the approach, in metres."""
    score: float = 1.0
    """The grasp's quality, from 0 to 1. Higher is more robust."""
    source: Source = "annotated"

    @property
    def approach(self) -> Approach:
        """The side that the gripper comes from when the object is upright."""
        return approach_of(self.object_from_gripper)


def approach_of(object_from_gripper: Array) -> Approach:
    """Classify an approach by its angle from straight down: top-down under 60°, bottom-up over 120°."""
    angle = round(math.degrees(math.acos(min(max(-object_from_gripper[2, 2], -1.0), 1.0))), 6)
    return "top_down" if angle < 60 else "side" if angle <= 120 else "bottom_up"
