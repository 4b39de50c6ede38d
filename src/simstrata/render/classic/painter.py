"""The order of the passes that make an image."""

from functools import cache

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.classic import fragments
from simstrata.render.classic.canvas import Canvas, Lighting, Placement, Shader
from simstrata.render.classic.draw_list import DrawList, Mirror, copy_rows
from simstrata.render.classic.shadows import ShadowMaps
from simstrata.render.classic.stills import Stills
from simstrata.render.classic.store import Store
from simstrata.render.classic.views import View, mirrored
from simstrata.render.cpu.lanes import LANES, SQUARE

FAINT = 0.35
"""The reflectance up to which a reflection has one sample a pixel."""


class Painter:
    """Draws images of one size."""

    def __init__(self, height: int, width: int) -> None:
        self._canvas = cache(lambda purpose, samples: Canvas(height, width, samples))
        self._shader = cache(lambda samples: Shader(height, width, samples))
        self._stills = Stills(height, width)
        self._shadow_maps = ShadowMaps()

    def labels(self, store: Store, parts: Array, chosen: Array, view: View) -> Canvas:
        """Rasterise the chosen parts at pixel centres. The result lasts until the next call."""
        canvas: Canvas = self._canvas("labels", 1)
        canvas.clear(view)
        placement = Placement.of(parts, view, canvas.rect)
        canvas.draw(store, placement, placement.nearest_first(chosen))
        return canvas

    def colors(self, store: Store, drawn: DrawList) -> Array:
        """Return the image, as `Canvas.packed`. It lasts until the next call."""
        canvas: Canvas = self._canvas("colors", drawn.samples)
        placement = Placement.of(drawn.parts, drawn.view, canvas.rect)
        lighting = plain = Lighting(drawn.lights, fog=drawn.fog)
        if still := self._stills.find(drawn):
            canvas = still.canvas
            tiles = still.update(store, drawn, placement)
        else:
            tiles = np.ones(canvas.touched.shape, dtype=bool)
            canvas.clear(drawn.view)
            canvas.draw(store, placement, placement.nearest_first(drawn.opaque))
            if drawn.shadows:
                casting = drawn.lights[drawn.lights["casts_shadow"]]
                shadows, maps = self._shadow_maps.draw(
                    store, placement, drawn.casters, casting, drawn.shadows, canvas
                )
                lighting = lighting._replace(shadows=shadows, maps=maps)
            canvas.draw(store, placement, drawn.sky)
        if drawn.mirror and (reflection := self._reflection(store, drawn, drawn.mirror, canvas, tiles)):
            lighting = lighting._replace(reflection=reflection.colors)
        shader = self._shader(drawn.samples)
        shader.shade(
            store,
            placement,
            np.concatenate([drawn.opaque, drawn.sky]),
            canvas.ids,
            tiles,
            canvas.colors,
            lighting,
        )
        covered = self._blend(store, placement, drawn.haze, canvas, plain, False)
        covered += self._blend(store, placement, drawn.transparent, canvas, plain, drawn.is_additive)
        if still:
            tiles = still.mark_covered(tiles, [blocks for blocks, _ in covered])
        canvas.pack(tiles)
        for blocks, colors in reversed(covered if still else []):
            canvas.colors.reshape(-1, 4, LANES)[blocks] = colors
        return canvas.packed

    def _blend(
        self,
        store: Store,
        placement: Placement,
        order: Array,
        canvas: Canvas,
        lighting: Lighting,
        is_additive: bool,
    ) -> list[tuple[Array, Array]]:
        """Blend parts over the canvas. Return each one's blocks, with the colours that they had before."""
        covered = []
        for blocks, layer in (
            self._shader(canvas.samples).layers(store, placement, order, canvas, lighting)
            if len(order)
            else []
        ):
            covered.append((blocks, canvas.colors.reshape(-1, 4, LANES).take(blocks, axis=0)))
            fragments.blend(blocks, layer, is_additive, canvas.colors)
        return covered

    def _reflection(
        self, store: Store, drawn: DrawList, mirror: Mirror, front: Canvas, tiles: Array
    ) -> Canvas | None:
        """Draw what the mirror adds, where the marked tiles of `front` show it."""
        canvas: Canvas = self._canvas("reflection", 1)
        low, high = drawn.ids_of(mirror.part)
        opened = np.zeros(canvas.touched.shape, dtype=bool)
        rect = np.array([*canvas.rect[2:].tolist(), -1, -1], dtype=np.int32)
        far = drawn.view.farthest
        fragments.open_mirror(front.ids, front.samples, tiles, low, high, far, canvas.closeness, opened, rect)
        if rect[2] < 0:
            return None
        if mirror.reflectance > FAINT and front.samples > 1:
            canvas = self._canvas("reflection", front.samples)
            canvas.closeness.fill(far)
            opened = opened.repeat(front.samples, axis=1)
        canvas.ids[rect[1] & -SQUARE : (rect[3] | (SQUARE - 1)) + 1] = 0
        parts = copy_rows(drawn.parts)
        parts["rgba"][:, :3] *= mirror.reflectance
        placement = Placement.of(parts, mirrored(drawn.view, mirror.plane), rect)
        opaque = drawn.opaque[drawn.opaque != mirror.part]
        lighting = Lighting(drawn.lights, fog=drawn.fog)
        canvas.draw(store, placement, opaque)
        self._shader(canvas.samples).shade(
            store, placement, opaque, canvas.ids, opened, canvas.colors, lighting
        )
        self._blend(store, placement, drawn.transparent, canvas, lighting, drawn.is_additive)
        return canvas
