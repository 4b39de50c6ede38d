"""The Franka Panda's state columns and forward kinematics, for importers."""

import math

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.scene import Column

PANDA = "panda"
PANDA_JOINTS = 7
PANDA_OPENING = 0.08
PANDA_COLUMNS = (
    *(Column(name=f"joint{i + 1}", unit="rad") for i in range(PANDA_JOINTS)),
    Column(name="gripper", unit="m"),
)
"""The simulated Panda's state columns, so that real and simulated episodes fit in one dataset."""

_LINKS = (
    (0, 0.333, 0),
    (0, 0, -90),
    (0, 0.316, 90),
    (0.0825, 0, 90),
    (-0.0825, 0.384, -90),
    (0, 0, 90),
    (0.088, 0, 90),
    (0, 0.107 + 0.1034, 0),
)
"""Franka's modified Denavit-Hartenberg a, d and alpha in degrees; the last is the flange and the hand."""


def tool_poses(joints: Array) -> Array:
    """Return the (T, 7) tool poses in the base's frame, for (T, 7) joint positions."""
    from scipy.spatial.transform import Rotation

    angles = np.column_stack([joints, np.full(len(joints), -math.pi / 4)])
    position = np.zeros((len(joints), 3))
    rotation = Rotation.identity(len(joints))
    for (a, d, alpha), angle in zip(_LINKS, angles.T, strict=True):
        rotation = rotation * Rotation.from_rotvec((math.radians(alpha), 0, 0))
        position += rotation.apply((a, 0, d))
        rotation = rotation * Rotation.from_rotvec(np.outer(angle, (0, 0, 1)))
    return np.column_stack([position, rotation.as_quat(scalar_first=True)])
