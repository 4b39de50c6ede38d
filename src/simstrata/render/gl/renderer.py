"""The OpenGL renderer."""

from collections.abc import Callable, Collection

from simstrata.geometry.poses import Array
from simstrata.render.cpu.stage import SceneState
from simstrata.render.frames import LAYERS, Frame, Renderer, check_layers
from simstrata.render.gl.buffers import SceneBuffers
from simstrata.render.gl.device import device
from simstrata.render.gl.shadows import Shadows
from simstrata.render.gl.view import View
from simstrata.scene import Camera, Scene

MAX_PIXELS = 20_000_000
"""The limit on the total pixels of cached camera views. That many take about 2 GB of GPU memory."""


class GlRenderer(Renderer):
    """Renders a scene on a GPU, without a display."""

    lag = 1

    def __init__(self, scene: Scene) -> None:
        self._device = device()
        self._stage = SceneState(scene)
        with self._device.current():
            self._buffers = SceneBuffers(self._device, self._stage.tables)
            self._buffers.pose(self._stage.links)
            self._shadows = Shadows(self._device, self._stage, self._buffers)
        self._views: dict[Camera, View] = {}

    def render(self, link_poses: Array, camera: Camera, layers: Collection[str] = LAYERS) -> Frame:
        return self._begin(link_poses, camera, layers, for_video=False)()

    def begin(self, link_poses: Array, camera: Camera, layers: Collection[str]) -> Callable[[], Frame]:
        return self._begin(link_poses, camera, layers, for_video=True)

    def _begin(
        self, poses: Array, camera: Camera, layers: Collection[str], for_video: bool
    ) -> Callable[[], Frame]:
        check_layers(layers)
        with self._device.current():
            if self._stage.move(poses, everything=False):
                self._buffers.pose(self._stage.links)
            if (view := self._views.get(camera)) is None:
                if sum(each.width * each.height for each in (camera, *self._views)) > MAX_PIXELS:
                    self._views.clear()
                view = self._views[camera] = View(
                    self._device, self._stage, self._buffers, self._shadows, camera
                )
            return view.begin(layers, for_video)
