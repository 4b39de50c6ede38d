"""What renderers make, and the interface that they share."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from simstrata.errors import unknown
from simstrata.geometry.poses import Array
from simstrata.scene import Camera, Role

ROLE_LAYERS: dict[Role, str] = {
    "robot": "robot_only",
    "object": "object_only",
    "background": "background_only",
}
COLOR_LAYERS = ("composite", *ROLE_LAYERS.values())
LAYERS = (*COLOR_LAYERS, "ids", "depth", "normals")
"""`ids` gives visible masks; `depth` gives the scene's and each entity's depth, and so amodal masks."""
STATS_SPACING = 4
"""Image statistics count every fourth pixel of every fourth row, in every frame."""


def check_layers(layers: Collection[str]) -> None:
    for layer in layers:
        if layer not in LAYERS:
            raise unknown("layer", layer, LAYERS)


@dataclass(frozen=True, eq=False)
class Patch:
    """A window of a picture that is zero everywhere else. It may overhang on the right and below."""

    x: int
    y: int
    pixels: Array

    def whole(self, camera: Camera) -> Array:
        """The whole picture."""
        picture = np.zeros((camera.height, camera.width, *self.pixels.shape[2:]), dtype=self.pixels.dtype)
        window = picture[self.y : self.y + self.pixels.shape[0], self.x : self.x + self.pixels.shape[1]]
        window[...] = self.pixels[: window.shape[0], : window.shape[1]]
        return picture


def nearest_depth(patches: Iterable[Patch], camera: Camera) -> Array:
    """The whole picture of several depths laid over each other."""
    depth = np.zeros((camera.height, camera.width), dtype=np.float32)
    for index, patch in enumerate(patches):
        window = depth[patch.y :, patch.x :][: patch.pixels.shape[0], : patch.pixels.shape[1]]
        own = patch.pixels[: window.shape[0], : window.shape[1]]
        np.copyto(window, own, where=not index or (own > 0) & ((window == 0) | (own < window)))
    return depth


@dataclass(frozen=True, eq=False)
class VideoPatch:
    """A patch of colour as encoders take it: planar 4:2:0, BT.601, limited range."""

    x: int
    y: int
    planes: tuple[Array, ...]
    counts: Array
    """(3, 256): how often each level of red, green and blue above 0 is on the grid of `STATS_SPACING`."""


@dataclass(frozen=True)
class Frame:
    """One camera's layers at one instant.

    Patches are never written to again. One that is the same object as in the last frame has not changed,
    which lets writers skip it.
    """

    camera: Camera
    colors: dict[str, Patch] = field(default_factory=dict)
    """By layer: int32 whose bytes are red, green, blue and a spare. Edges and sizes are even."""
    link_ids: Patch | None = None
    """uint16: the visible link."""
    entity_depths: dict[str, Patch] = field(default_factory=dict)
    """float32: each robot and object, alone."""
    background_depth: Patch | None = None
    normals: Patch | None = None
    """(h, w, 3) float32."""
    videos: dict[str, Patch | VideoPatch] = field(default_factory=dict)
    """Colour layers that `Renderer.begin` gives in place of `colors`."""
    noisy_depth: Patch | None = None
    """float32: the whole scene's, for a camera whose effects ask for it."""

    def depth(self) -> Array:
        """The whole scene's, as (H, W) float32."""
        assert self.background_depth is not None
        return nearest_depth([self.background_depth, *self.entity_depths.values()], self.camera)

    def rgb(self, layer: str = "composite") -> Array:
        """A colour layer as (H, W, 3) uint8."""
        packed = self.colors[layer].whole(self.camera)
        channels = packed.view(np.uint8).reshape(*packed.shape, 4)
        return np.stack([channels[..., k] for k in range(3)], axis=-1)  # Five times as fast as one slice.


class Renderer(Protocol):
    """Draws one scene. A frame depends on the poses that it is given and not on those before them."""

    lag: int = 0
    """How many more frames are worth beginning before one is asked for."""

    def render(self, link_poses: Array, camera: Camera, layers: Collection[str] = LAYERS) -> Frame:
        """The layers that a camera sees when the scene's links are at `link_poses` (links, 7)."""
        ...

    def begin(self, link_poses: Array, camera: Camera, layers: Collection[str]) -> Callable[[], Frame]:
        """Start a frame that is only going to be stored. What is returned waits for it."""
        frame = self.render(link_poses, camera, layers)
        return lambda: frame
