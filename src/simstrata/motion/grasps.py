"""Where to put the tool."""

import math

import numpy as np

from simstrata.geometry.poses import Array


def top_down_grasp(world_from_object: Array, world_from_tool: Array, symmetry: int = 4) -> Array:
    """The tool pose at an upright object's origin, pointing down, with the fingers across its y axis.

    The object looks the same after 1 / `symmetry` of a turn; the grasp nearest the tool's yaw is taken.
    """
    object_yaw, tool_yaw = (math.atan2(m[1, 0], m[0, 0]) for m in (world_from_object, world_from_tool))
    yaw = tool_yaw + math.remainder(object_yaw - tool_yaw, math.tau / symmetry)
    grasp = np.eye(4)
    cos, sin = math.cos(yaw), math.sin(yaw)
    grasp[:3, :3] = [[cos, sin, 0.0], [sin, -cos, 0.0], [0.0, 0.0, -1.0]]
    grasp[:3, 3] = world_from_object[:3, 3]
    return grasp
