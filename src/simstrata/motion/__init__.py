"""Inverse kinematics, and the segments that scripts are made of."""

from simstrata.motion.grasps import top_down_grasp
from simstrata.motion.segments import Grip, Move, Segment, Wait

__all__ = ["Grip", "Move", "Segment", "Wait", "top_down_grasp"]
