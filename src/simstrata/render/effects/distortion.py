"""Lens distortion for any renderer."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.colors import blank_patch
from simstrata.render.frames import COLOR_LAYERS, LAYERS, Frame, Patch, Renderer, check_layers
from simstrata.render.lens import lens_of
from simstrata.scene import Camera, Scene
from simstrata.scene.camera_settings import distortion_of

if TYPE_CHECKING:
    from simstrata.render.effects.ray_labels import RayLabels


class DistortionRenderer(Renderer):
    """Wraps a renderer to add lens distortion. Undistorted cameras pass straight through."""

    def __init__(self, scene: Scene, renderer: Renderer) -> None:
        self._scene = scene
        self._renderer = renderer
        self.lag = renderer.lag
        self._last: dict[tuple[Camera, str], tuple[Patch, Patch]] = {}

    def render(self, link_poses: Array, camera: Camera, layers: Collection[str] = LAYERS) -> Frame:
        if not any(distortion_of(camera)):
            return self._renderer.render(link_poses, camera, layers)
        check_layers(layers)
        lens = lens_of(camera)
        wanted = [layer for layer in layers if layer in COLOR_LAYERS]
        straight = self._renderer.render(link_poses, lens.pinhole, wanted).colors if wanted else {}
        for layer, patch in straight.items():
            if (camera, layer) not in self._last or self._last[camera, layer][0] is not patch:
                self._last[camera, layer] = patch, resample_patch(patch, lens.places)
        labels = self._labels.render(link_poses, camera, layers) if len(wanted) < len(layers) else {}
        return Frame(camera, {layer: self._last[camera, layer][1] for layer in straight}, **labels)

    def begin(self, link_poses: Array, camera: Camera, layers: Collection[str]) -> Callable[[], Frame]:
        begin = super().begin if any(distortion_of(camera)) else self._renderer.begin
        return begin(link_poses, camera, layers)

    @cached_property
    def _labels(self) -> "RayLabels":
        from simstrata.render.effects.ray_labels import RayLabels

        return RayLabels(self._scene)


def resample_patch(patch: Patch, places: Array) -> Patch:
    """Return the image made by sampling a colour patch at the pixel coordinates `places` (H, W, 2)."""
    from simstrata.render.cpu.resampling import resample

    result = blank_patch(*places.shape[:2])
    resample(np.array(patch.pixels, order="C"), patch.x, patch.y, places, result.pixels)
    return result
