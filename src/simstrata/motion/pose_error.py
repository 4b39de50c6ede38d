"""The error between two poses as a twist, and its derivative."""

import math

import mujoco
import numpy as np

from simstrata.geometry.poses import Array

_IDENTITY = np.eye(6)


def pose_error(pose: Array, target: Array) -> tuple[Array, Array]:
    """Return the twist that takes a (4, 4) pose to a target in unit time, and its (6, 6) derivative.

    Twists are linear then angular, in the pose's own frame. The derivative is by a twist of the pose.
    """
    inverse = pose[:3, :3].T
    quaternion = np.empty(4)
    rotvec = np.empty(3)
    mujoco.mju_mat2Quat(quaternion, (inverse @ target[:3, :3]).ravel())
    mujoco.mju_quat2Vel(rotvec, quaternion, 1.0)
    angle = math.hypot(*rotvec)
    second, fourth = _coefficients(angle)

    adjoint = np.zeros((6, 6))
    adjoint[:3, :3] = adjoint[3:, 3:] = spin = _cross_matrix(rotvec)
    offset = inverse @ (target[:3, 3] - pose[:3, 3])
    swept = spin @ offset
    shift = offset - swept / 2 + (second - angle**2 * fourth) * (spin @ swept)
    adjoint[:3, 3:] = _cross_matrix(shift)
    square = adjoint @ adjoint
    inverse_left_jacobian = _IDENTITY - adjoint / 2 + second * square + fourth * (square @ square)
    return np.concatenate([shift, rotvec]), -inverse_left_jacobian


def _coefficients(angle: float) -> tuple[float, float]:
    """Return the factors of the adjoint's second and fourth powers in SE(3)'s inverse left Jacobian."""
    if angle < 0.1:  # The closed forms lose their digits here.
        return 1 / 12 - angle**4 / 30240, -1 / 720 - angle**2 / 15120 - angle**4 / 403200
    sine = math.sin(angle)
    scale = 8 * angle * math.sin(angle / 2) ** 2
    return 2 / angle**2 - (angle + 3 * sine) / scale, 1 / angle**4 - (angle + sine) / (angle**2 * scale)


def _cross_matrix(vector: Array) -> Array:
    x, y, z = vector.tolist()
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
