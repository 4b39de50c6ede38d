"""Stand-ins for `mujoco.MjrContext` and the `mjr_` functions with which packages draw offscreen."""

import warnings
from typing import Any

import mujoco
import numpy as np

from simstrata.dropin.renderer import Renderer
from simstrata.geometry.poses import Array
from simstrata.utils.errors import Notice


class RenderContext:
    """A render context that draws when its pixels are read, since only then is it known which are wanted."""

    def __init__(self, model: mujoco.MjModel, font_scale: int = 0) -> None:
        self.offWidth = model.vis.global_.offwidth
        self.offHeight = model.vis.global_.offheight
        self.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZERONEAR
        self._model = model
        self._renderers: dict[tuple[int, int], Renderer] = {}
        self._scene: mujoco.MjvScene | None = None
        self._flags = np.zeros(0)

    def free(self) -> None:
        """Drop the renderers. New ones read the model's meshes and textures again."""
        self._renderers = {}

    def render(self, scene: mujoco.MjvScene) -> None:
        self._scene = scene
        self._flags = scene.flags.copy()

    def read(self, rgb: Array | None, depth: Array | None, height: int, width: int) -> None:
        """Fill the buffers as OpenGL does: from the bottom row up, and with depth from 0 to 1."""
        scene = self._scene
        assert scene is not None
        if (height, width) not in self._renderers:
            self._renderers[height, width] = Renderer(self._model, height, width, max_geom=0)
        renderer = self._renderers[height, width]
        renderer.scene = scene
        flags = scene.flags.copy()
        scene.flags[:] = self._flags  # robosuite has cleared those of a segmentation by now.
        try:
            if rgb is not None:
                renderer.disable_depth_rendering()
                rgb.reshape(height, width, 3)[::-1] = renderer.render()
            if depth is not None:
                renderer.enable_depth_rendering()
                depth.reshape(height, width)[::-1] = self._buffer_depth(renderer.render(), scene.camera[0])
        finally:
            scene.flags[:] = flags

    def _buffer_depth(self, metres: Array, camera: mujoco.MjvGLCamera) -> Array:
        near = camera.frustum_near
        far = camera.frustum_far
        share = (metres.astype(np.float64) - near) / (far - near)
        values: Array = np.clip(share if camera.orthographic else share * far / metres, 0, 1)
        return values if self.readDepthMap == mujoco.mjtDepthMap.mjDEPTH_ZERONEAR else 1 - values


def replace_mujoco_functions() -> None:
    """Make the `mujoco` module's offscreen drawing use `RenderContext`."""

    def render(viewport: mujoco.MjrRect, scn: mujoco.MjvScene, con: RenderContext) -> None:
        con.render(scn)

    def read(rgb: Array | None, depth: Array | None, viewport: mujoco.MjrRect, con: RenderContext) -> None:
        con.read(rgb, depth, viewport.height, viewport.width)

    def upload(model: mujoco.MjModel, con: RenderContext, index: int) -> None:
        con.free()

    def overlay(*arguments: Any, **keywords: Any) -> None:
        warnings.warn("Text overlays are not drawn.", Notice, stacklevel=2)

    vars(mujoco).update(
        dict.fromkeys(("mjr_uploadTexture", "mjr_uploadMesh", "mjr_uploadHField"), upload),
        MjrContext=RenderContext,
        mjr_setBuffer=lambda framebuffer, con: None,
        mjr_render=render,
        mjr_readPixels=read,
        mjr_overlay=overlay,
    )
