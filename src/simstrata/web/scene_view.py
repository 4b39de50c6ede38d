"""Display of a `Scene` in viser's 3D view."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import viser

from simstrata.geometry.poses import IDENTITY, Array, Pose, to_matrix
from simstrata.grasps.meshes import glb_of
from simstrata.scene import Scene, Shape


class SceneView:
    """A scene shown under the node `name`, in `server.viser.scene` for everyone or in one client's `scene`.

    In a scene without shapes, such as an imported episode's, moving links are shown as axes.
    """

    def __init__(self, api: viser.SceneApi, scene: Scene, name: str) -> None:
        self._root = api.add_frame(name, show_axes=False)
        self._poses = scene.link_poses()
        self._nodes: dict[int, viser.SceneNodeHandle] = {}
        by_link: dict[int, list[Shape]] = {}
        for shape in scene.shapes:
            by_link.setdefault(scene.link(shape.link).id, []).append(shape)
        fixed = [(s, link.pose) for link in scene.links if not link.moving for s in by_link.get(link.id, ())]
        if fixed:
            api.add_glb(f"{name}/fixed", _glb(tuple(fixed)), cast_shadow=False)
        node: viser.SceneNodeHandle
        for link in scene.moving_links:
            if link.id in by_link:
                node = add_shapes(api, f"{name}/{link.id}", by_link[link.id])
            elif not scene.shapes:
                node = api.add_frame(f"{name}/{link.id}", axes_length=0.08, axes_radius=0.004)
            else:
                continue
            set_node_pose(node, link.pose)
            self._nodes[link.id - 1] = node

    def update(self, link_poses: Array) -> None:
        """Move the links to poses (links, 7). Inside an `atomic()` block they all move at once."""
        for index in np.flatnonzero(np.abs(link_poses - self._poses).max(1) > 1e-5).tolist():
            if index in self._nodes:
                self._poses[index] = link_poses[index]
                set_node_pose(self._nodes[index], link_poses[index])

    def remove(self) -> None:
        """Remove the scene from the view."""
        self._root.remove()


def add_shapes(
    api: viser.SceneApi, name: str, shapes: Iterable[Shape], opacity: float = 1.0
) -> viser.GlbHandle:
    """Add shapes that move together as one viser node, and return its handle."""
    return api.add_glb(name, _glb(tuple((shape, IDENTITY) for shape in shapes), opacity))


def add_floor(api: viser.SceneApi, name: str, side: float, cell: float, height: float = 0.0) -> None:
    """Add a square floor grid, for a scene that has no ground of its own."""
    api.add_grid(
        name,
        side,
        side,
        cell_size=cell,
        cell_thickness=0.6,
        cell_color=(58, 63, 74),
        section_size=5 * cell,
        section_thickness=0.8,
        section_color=(92, 100, 115),
        position=(0, 0, height),
    )


def set_node_pose(node: viser.SceneNodeHandle, pose: Pose | Array) -> None:
    """Set a node's pose (xyz, wxyz) relative to its parent."""
    node.position = np.array(pose[:3])
    node.wxyz = np.array(pose[3:])


def aim_camera(camera: viser.CameraHandle | viser.InitialCameraConfig, points: Array) -> None:
    """Aim a camera so that (n, 3) points are in view, from above and to one side."""
    low, high = points.min(0), points.max(0)
    towards = np.array([math.cos(0.6), -math.sin(0.6), 0.6])
    camera.fov = math.radians(45)
    camera.position = (low + high) / 2 + 1.3 * max(float(np.linalg.norm(high - low)), 0.1) * towards
    camera.look_at = (low + high) / 2


@lru_cache(maxsize=48)
def _glb(placed: tuple[tuple[Shape, Pose], ...], opacity: float = 1.0) -> bytes:
    return glb_of(((shape, to_matrix(pose)) for shape, pose in placed), opacity)
