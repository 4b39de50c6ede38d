"""Tries a robot's sensors against its own shapes. A sensor's frame often lies inside a solid casing."""

from collections.abc import Sequence

import numpy as np

from simstrata.geometry.poses import Array, to_matrix
from simstrata.geometry.primitives import primitive_mesh
from simstrata.scene import Camera, Entity, Link, Scene, Shape
from simstrata.scene.sensors import Lidar

CASING_MARGIN = 0.05
"""A shape may be part of a sensor's casing if its bounding box is within this many metres of the sensor."""

_DISTANCES = np.geomspace(0.002, 2.0, 142)
"""The nearest distances that are tried, in metres. Each is 5% more than the last."""
_FAR = 100.0
_LINK = "own/own"


def shape_points(shape: Shape) -> Array:
    """Return a shape's vertices in its own frame."""
    mesh, scale = (shape.mesh, shape.size) if shape.mesh else primitive_mesh(shape.kind, shape.size)
    points: Array = mesh.vertices * scale
    return points


def clear_casing(sensor: Camera | Lidar, pose: Array, shapes: Sequence[Shape]) -> tuple[float, float]:
    """Find the nearest distance from which a sensor sees past its casing.

    Args:
        sensor: The sensor.
        pose: Its pose (4, 4), in the frame that the shapes' poses are in.
        shapes: The robot's visible shapes.

    Returns:
        Its `near` or `min_range`, and the fraction of its rays that then hit the robot.
    """
    if isinstance(sensor, Lidar):
        rays = sensor.directions().reshape(-1, 3)
        near = sensor.min_range
    else:
        u, v = np.meshgrid(np.linspace(0, sensor.width - 1, 64), np.linspace(0, sensor.height - 1, 40))
        rays = np.stack(
            [(u - sensor.cx) / sensor.fx, (v - sensor.cy) / sensor.fy, np.ones_like(u)], -1
        ).reshape(-1, 3)
        near = sensor.near
    origin = pose[:3, 3]
    rays = rays @ pose[:3, :3].T
    blocked = _blocked([shape for shape in shapes if _is_near(shape, origin)], origin, rays, _DISTANCES)
    if len(enclosed := _DISTANCES[blocked > 0.5]):  # The corners of a casing are up to twice as far.
        beyond = np.interp(2.1 * enclosed[-1], _DISTANCES, blocked)
        near = max(near, float(np.ceil(_DISTANCES[blocked <= beyond][0] * 1000) / 1000))
    return near, float(_blocked(shapes, origin, rays, np.array([near]))[0])


def _is_near(shape: Shape, point: Array) -> bool:
    frame = to_matrix(shape.pose)
    own = (point - frame[:3, 3]) @ frame[:3, :3]
    points = shape_points(shape)
    return bool(np.linalg.norm(own - own.clip(points.min(0), points.max(0))) < CASING_MARGIN)


def _blocked(shapes: Sequence[Shape], origin: Array, rays: Array, distances: Array) -> Array:
    """Return the fraction of the rays that hit a shape beyond each of the distances."""
    from simstrata.render.rays import RayCaster  # It loads compiled kernels.

    scene = Scene(
        entities=(Entity.model_validate({"id": 1, "name": "own", "class": "own", "role": "robot"}),),
        links=(Link(id=1, name=_LINK, entity="own"),),
        shapes=tuple(shape.changed(link=_LINK) for shape in shapes),
    )
    caster = RayCaster(scene)
    poses = scene.link_poses()
    return np.array([(caster.trace(poses, origin, rays, near, _FAR)[1] > 0).mean() for near in distances])
