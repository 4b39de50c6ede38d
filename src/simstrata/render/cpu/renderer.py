"""The CPU renderer's face."""

from collections.abc import Collection

from simstrata.geometry.poses import Array
from simstrata.render.cpu.stage import Stage
from simstrata.render.cpu.view import View
from simstrata.render.frames import LAYERS, Frame, Renderer, check_layers
from simstrata.scene import Camera, Scene

MAX_VIEWS = 64
"""How many cameras keep their last frame."""


class CpuRenderer(Renderer):
    """Draws a scene on one core.

    Whatever has not moved since a camera's last frame is kept, and cameras share shadow maps. With
    `reuse` off, every frame is drawn from nothing; the pictures are the same.
    """

    def __init__(self, scene: Scene, reuse: bool = True) -> None:
        self._stage, self._reuse = Stage(scene), reuse
        self._views: dict[Camera, View] = {}

    def render(self, link_poses: Array, camera: Camera, layers: Collection[str] = LAYERS) -> Frame:
        """The layers that a camera sees when the scene's links are at `link_poses` (links, 7)."""
        check_layers(layers)
        return self.view(link_poses, camera).render(layers)

    def view(self, link_poses: Array, camera: Camera) -> View:
        """The camera's view at those poses, until others are given."""
        self._stage.move(link_poses, everything=not self._reuse)
        if not self._reuse or (camera not in self._views and len(self._views) == MAX_VIEWS):
            self._views.clear()
        if camera not in self._views:
            self._views[camera] = View(self._stage, camera)
        return self._views[camera]
