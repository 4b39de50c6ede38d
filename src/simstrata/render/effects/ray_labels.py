"""Labels for a distorted camera. A ray is cast for each pixel, since resampling would shift every edge."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.frames import Patch
from simstrata.render.lens import lens_of
from simstrata.render.rays import RayCaster
from simstrata.scene import Camera, Scene, Shape

NUDGE = 1e-8
"""The offset of the two extra rays per pixel from which the surface normal is computed."""


class _Hits(NamedTuple):
    links: Array
    depth: Patch
    normals: Array | None


class _Part:
    """Casts rays at one robot, one object or the whole background, in isolation."""

    def __init__(self, scene: Scene, shapes: list[Shape]) -> None:
        self._caster = RayCaster(scene.model_copy(update={"shapes": tuple(shapes)}))
        self._links = sorted({scene.link(shape.link).id - 1 for shape in shapes})
        self._last: dict[Camera, tuple[bytes, _Hits]] = {}

    def hits(self, link_poses: Array, camera: Camera, pose: Array, with_normals: bool) -> _Hits:
        key = link_poses[self._links].tobytes() + pose.tobytes() + bytes([with_normals])
        if camera not in self._last or self._last[camera][0] != key:
            self._last[camera] = key, self._cast(link_poses, camera, pose, with_normals)
        return self._last[camera][1]

    def _cast(self, link_poses: Array, camera: Camera, pose: Array, with_normals: bool) -> _Hits:
        def cast(rays: Array) -> tuple[Array, Array]:
            return self._caster.trace(link_poses, pose[:3, 3], rays @ pose[:3, :3].T, camera.near, 1e30)

        rays = lens_of(camera).rays.reshape(-1, 3)
        size = (camera.height, camera.width)
        depth, links = cast(rays)
        normals = None
        seen = links > 0
        if with_normals:
            nudged = (rays[seen] + NUDGE * axis for axis in np.eye(3)[:2])
            right, down = (cast(r)[0][:, None] * r - depth[seen, None] * rays[seen] for r in nudged)
            across = np.cross(down, right)
            normals = np.zeros((*size, 3), dtype=np.float32)
            normals.reshape(-1, 3)[seen] = across / (np.linalg.norm(across, axis=1, keepdims=True) + 1e-300)
        return _Hits(links.reshape(size), _cropped(depth.reshape(size).astype(np.float32)), normals)


def _cropped(depth: Array) -> Patch:
    rows = np.flatnonzero(depth.any(1))
    columns = np.flatnonzero(depth.any(0))
    if not len(rows):
        return Patch(0, 0, depth[:0, :0])
    return Patch(int(columns[0]), int(rows[0]), depth[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])


class RayLabels:
    """Renders link ids, depth and normals by ray casting."""

    def __init__(self, scene: Scene) -> None:
        shapes: dict[str, list[Shape]] = {"": []} | {
            e.name: [] for e in scene.entities if e.role != "background"
        }
        for shape in scene.shapes:
            shapes.get(scene.link(shape.link).entity, shapes[""]).append(shape)
        self._scene = scene
        self._parts = {name: _Part(scene, own) for name, own in shapes.items()}

    def render(self, link_poses: Array, camera: Camera, layers: Collection[str]) -> dict[str, Any]:
        """Return the requested label layers, as keyword arguments for `Frame`."""
        pose = self._scene.camera_pose(camera, link_poses)
        size = (camera.height, camera.width)
        parts = {n: p.hits(link_poses, camera, pose, "normals" in layers) for n, p in self._parts.items()}
        nearest = np.full(size, np.inf, np.float32)
        links = np.zeros(size, np.uint16)
        normals = np.zeros((*size, 3), np.float32)
        for hits in parts.values():
            depth = hits.depth.pixels
            window = np.s_[
                hits.depth.y : hits.depth.y + len(depth), hits.depth.x : hits.depth.x + depth.shape[1]
            ]
            nearer = (depth > 0) & (depth < nearest[window])
            np.copyto(nearest[window], depth, where=nearer)
            np.copyto(links[window], hits.links[window], where=nearer)
            if hits.normals is not None:
                np.copyto(normals[window], hits.normals[window], where=nearer[..., None])
        labels: dict[str, Any] = {}
        if "ids" in layers:
            labels["link_ids"] = Patch(0, 0, links)
        if "normals" in layers:
            labels["normals"] = Patch(0, 0, normals)
        if "depth" in layers:
            depths = {name: hits.depth for name, hits in parts.items()}
            labels |= {"background_depth": depths.pop(""), "entity_depths": depths}
        return labels
