"""A simulated SO-101's state or action, to and from the numbers that LeRobot reads from a real one.

The simulated ones are five joints in radians and the gripper's opening in metres. Every function takes
(..., 6). Zero is the middle of each joint's range in both, as LeRobot's calibration sets it.
"""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from simstrata.geometry.poses import Array

SO101 = "so101"
MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
COLUMNS = tuple(f"{motor}.pos" for motor in MOTORS)
"""As a LeRobot dataset names them."""
FULL_OPENING = 0.14591
"""The opening that LeRobot calls 100. Shut is 0."""

HOME = (0, -0.6, 0.25, 1.55, -1.52)
"""The joints with which simulated episodes start, by which a dataset without a record shows its units."""

Units: TypeAlias = Literal["degrees", "percent", "percent_urdf"]
"""LeRobot's `use_degrees`, on or off. With it off, each joint's range is -100 to 100, and the wrist roll's
range is a full turn. In "percent_urdf", which only existing datasets have, it is the URDF's 320°."""

_SCALES = {
    "degrees": np.append(np.degrees(np.ones(5)), 100 / FULL_OPENING),
    "percent": 100 / np.array([1.91986, 1.74533, 1.69, 1.65806, np.pi, FULL_OPENING]),
    "percent_urdf": 100 / np.array([1.91986, 1.74533, 1.69, 1.65806, 2.79253, FULL_OPENING]),
}


def to_lerobot(simulated: ArrayLike, units: Units = "degrees") -> Array:
    real: Array = np.asarray(simulated) * _SCALES[units]
    return real


def from_lerobot(real: ArrayLike, units: Units = "degrees") -> Array:
    """Nothing is clipped: the simulated servos keep to their limits, as real ones do."""
    simulated: Array = np.asarray(real) / _SCALES[units]
    return simulated
