"""Script segments such as `Pick` and `Place`, and the motion planning that turns them into joint paths."""

from simstrata.motion.live import Live
from simstrata.motion.segments import Carry, Grip, Home, Move, Pick, Place, Segment, Together, Wait, pick_then

__all__ = [
    "Carry",
    "Grip",
    "Home",
    "Live",
    "Move",
    "Pick",
    "Place",
    "Segment",
    "Together",
    "Wait",
    "pick_then",
]
