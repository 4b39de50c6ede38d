"""Rigid poses: `xyz` followed by a unit quaternion `wxyz`. Every function broadcasts over leading axes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
Pose: TypeAlias = tuple[float, float, float, float, float, float, float]
Vector: TypeAlias = tuple[float, float, float]

IDENTITY: Pose = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)


def _quaternion_products() -> Array:
    """Return the (16, 9) table that maps the products of a quaternion's components to a rotation matrix."""
    table = np.zeros((4, 4, 3, 3))
    table[0, 0] = np.eye(3)
    for i, axis in enumerate(np.eye(3)):
        table[0, i + 1] = 2 * np.cross(np.eye(3), axis)
        table[i + 1, i + 1] -= np.eye(3)
        for j in range(3):
            table[i + 1, j + 1, i, j] += 2
    return table.reshape(16, 9)


_PRODUCTS = _quaternion_products()


def make_transform(rotation: Array, position: ArrayLike) -> Array:
    """Build homogeneous transforms (..., 4, 4) from rotation matrices (..., 3, 3) and positions (..., 3)."""
    matrix = np.zeros((*rotation.shape[:-2], 4, 4))
    matrix[..., :3, :3] = rotation
    matrix[..., :3, 3] = position
    matrix[..., 3, 3] = 1.0
    return matrix


def to_matrix(pose: ArrayLike) -> Array:
    """Convert poses to homogeneous transforms.

    Args:
        pose: Poses (..., 7): `xyz`, then a quaternion `wxyz`.

    Returns:
        Matrices (..., 4, 4).
    """
    pose = np.asarray(pose, dtype=np.float64)
    lead = pose.shape[:-1]
    quat = pose[..., 3:]
    products = (quat[..., :, None] * quat[..., None, :]).reshape(*lead, 16)
    # einsum, unlike BLAS, rounds a pose the same way whatever else is in the batch.
    rotation = np.einsum("...p,pr->...r", products, _PRODUCTS) / (quat * quat).sum(-1)[..., None]
    return make_transform(rotation.reshape(*lead, 3, 3), pose[..., :3])


def from_matrix(matrix: ArrayLike) -> Array:
    """Convert homogeneous transforms to poses.

    Args:
        matrix: Rigid transforms (..., 4, 4).

    Returns:
        Poses (..., 7): `xyz`, then a quaternion `wxyz` with w >= 0.
    """
    from scipy.spatial.transform import Rotation  # Imported late, as it takes half a second.

    matrix = np.asarray(matrix, dtype=np.float64)
    quat = Rotation.from_matrix(matrix[..., :3, :3].reshape(-1, 3, 3)).as_quat(True, scalar_first=True)
    return np.concatenate([matrix[..., :3, 3], quat.reshape(*matrix.shape[:-2], 4)], axis=-1)


def invert(a_from_b: Array) -> Array:
    """Return the inverses of rigid transforms (..., 4, 4)."""
    b_from_a = np.zeros_like(a_from_b)
    rotation = np.swapaxes(a_from_b[..., :3, :3], -1, -2)
    b_from_a[..., :3, :3] = rotation
    b_from_a[..., :3, 3:] = -rotation @ a_from_b[..., :3, 3:]
    b_from_a[..., 3, 3] = 1.0
    return b_from_a


def transform_points(a_from_b: Array, points: Array) -> Array:
    """Transform points (..., 3) from frame b to frame a."""
    moved: Array = points @ a_from_b[:3, :3].T + a_from_b[:3, 3]
    return moved


def angles_between(poses: Array, other: Array) -> Array:
    """Return the rotation angles, in radians, between two sets of transforms (..., 4, 4)."""
    cosines = ((poses[..., :3, :3] * other[..., :3, :3]).sum((-1, -2)) - 1) / 2
    turned: Array = np.arccos(np.clip(cosines, -1, 1))
    return turned


def as_pose(values: ArrayLike) -> Pose:
    """Convert seven numbers to a `Pose` tuple of Python floats."""
    x, y, z, qw, qx, qy, qz = np.asarray(values, dtype=np.float64).tolist()
    return (x, y, z, qw, qx, qy, qz)


def as_vector(values: ArrayLike) -> Vector:
    """Convert three numbers to a `Vector` tuple of Python floats."""
    x, y, z = np.asarray(values, dtype=np.float64).tolist()
    return (x, y, z)


def upright(position: ArrayLike, yaw: float = 0.0) -> Pose:
    """Return an upright pose.

    Args:
        position: x, y and z in metres.
        yaw: The rotation about z, in radians.

    Returns:
        The pose: `xyz`, then a quaternion `wxyz`.
    """
    return (*as_vector(position), float(np.cos(yaw / 2)), 0.0, 0.0, float(np.sin(yaw / 2)))


def look_at(position: ArrayLike, target: ArrayLike, up: ArrayLike = (0.0, 0.0, 1.0)) -> Pose:
    """Return the pose of a camera that looks at a point.

    Args:
        position: The camera's position.
        target: The point at the centre of the view.
        up: The direction that is up in the image. If the view is parallel to it, +y is used, or else +z.

    Returns:
        The pose, in OpenCV's convention: x right, y down, z forward.
    """
    position = np.asarray(position, dtype=np.float64)
    forward = np.asarray(target, dtype=np.float64) - position
    if not np.linalg.norm(forward) > 1e-9:
        raise ValueError("a camera cannot look at its own position")
    forward /= np.linalg.norm(forward)
    rights = (np.cross(forward, np.asarray(top, dtype=np.float64)) for top in (up, (0, 1, 0), (0, 0, 1)))
    right = next(r / np.linalg.norm(r) for r in rights if np.linalg.norm(r) > 1e-6)
    axes = np.column_stack([right, np.cross(forward, right), forward])
    return as_pose(from_matrix(make_transform(axes, position)))
