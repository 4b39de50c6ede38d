"""The segments that scripts are made of, and the planning that turns them into joint paths."""

from simstrata.motion.live import Live
from simstrata.motion.segments import Grip, Home, Move, Pick, Place, Segment, Together, Wait

__all__ = ["Grip", "Home", "Live", "Move", "Pick", "Place", "Segment", "Together", "Wait"]
