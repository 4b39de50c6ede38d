"""Converts SO-101 states and actions between simulation units and LeRobot's motor units.

Simulation uses five joints in radians and the gripper's opening in metres. Every function takes arrays (...,
6). In both, zero is the middle of each joint's range, as LeRobot's calibration sets it.
"""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from simstrata.geometry.poses import Array

SO101 = "so101"
MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
COLUMNS = tuple(f"{motor}.pos" for motor in MOTORS)
"""The motors' feature names in a LeRobot dataset."""
FULL_OPENING = 0.14591
"""The gripper opening in metres that LeRobot calls 100. Closed is 0."""

HOME = (0, -0.6, 0.25, 1.55, -1.52)
"""The initial joint positions of simulated episodes, used to infer a dataset's unrecorded units."""

Units: TypeAlias = Literal["degrees", "percent", "percent_urdf"]
"""LeRobot's `use_degrees`, on or off. With it off, each joint's range is -100 to 100, and the wrist roll's
range is a full turn. In "percent_urdf", which only existing datasets have, it is the URDF's 320°."""

_SCALES = {
    "degrees": np.append(np.degrees(np.ones(5)), 100 / FULL_OPENING),
    "percent": 100 / np.array([1.91986, 1.74533, 1.69, 1.65806, np.pi, FULL_OPENING]),
    "percent_urdf": 100 / np.array([1.91986, 1.74533, 1.69, 1.65806, 2.79253, FULL_OPENING]),
}


def to_lerobot(simulated: ArrayLike, units: Units = "degrees") -> Array:
    """Convert simulated states or actions to LeRobot's units.

    Args:
        simulated: An array (..., 6) of five joint angles in radians and the opening in metres.
        units: "degrees", or "percent" for a robot with `use_degrees` off.

    Returns:
        The motor positions (..., 6), with the gripper from 0 to 100.
    """
    real: Array = np.asarray(simulated) * _SCALES[units]
    return real


def from_lerobot(real: ArrayLike, units: Units = "degrees") -> Array:
    """Convert LeRobot's motor positions to simulation units.

    Nothing is clipped: the simulated servos keep to their limits, as real ones do.

    Args:
        real: Motor positions (..., 6), with the gripper from 0 to 100.
        units: "degrees", or "percent" for a robot with `use_degrees` off.

    Returns:
        An array (..., 6) of five joint angles in radians and the opening in metres.
    """
    simulated: Array = np.asarray(real) / _SCALES[units]
    return simulated
