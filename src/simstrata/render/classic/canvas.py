"""The buffers of one image, and the passes that fill them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.classic import fragments, raster
from simstrata.render.classic.layout import CLOSENESS, PLACED, SHADOW, SHADOWED
from simstrata.render.classic.lighting import light_triangles
from simstrata.render.classic.store import Store
from simstrata.render.classic.views import View
from simstrata.render.cpu import memory
from simstrata.render.cpu.lanes import LANES, SQUARE

PATTERNS = {
    1: np.array([np.arange(LANES), np.zeros(LANES)], dtype=np.float32),
    4: np.array(
        [np.arange(LANES) // 4 + np.tile([-1, 3, -3, 1], 4) / 8, np.tile([3, 1, -1, -3], 4) / 8], np.float32
    ),
}
"""Sixteen samples' offsets, by the samples in a pixel. Four lie on the rotated grid that GPUs use."""

_NO_BIAS = np.zeros(2, dtype=np.float32)


class Lighting(NamedTuple):
    """The lights, and the arguments of `fragments.shade` that have these names."""

    lights: Array
    shadows: Array = np.zeros(0, dtype=SHADOW)
    maps: Array = np.zeros(0, dtype=np.float32)
    reflection: Array = np.zeros((0, 0, 4, LANES), dtype=np.float32)
    fog: Array = np.zeros(0, dtype=np.float32)


@dataclass(frozen=True)
class Placement:
    """Parts in a view."""

    parts: Array
    view: View
    placed: Array

    @classmethod
    def of(cls, parts: Array, view: View, rect: Array) -> "Placement":
        """Place parts within a rectangle of pixels: its left, top, right and bottom, as int32."""
        placed = np.empty(len(parts), dtype=PLACED)
        raster.place(parts, view.matrix, view.eye, view.ceiling, rect, placed)
        return cls(parts, view, placed)

    @cached_property
    def id_count(self) -> int:
        """One more than the highest id of a triangle."""
        return int(self.parts["first_id"][-1]) + int(self.parts["packet_count"][-1]) * LANES

    def in_view(self, chosen: Array) -> Array:
        """Return those of the chosen parts that may cover a pixel."""
        rects = self.placed["rect"][chosen]
        return chosen[rects[:, 0] <= rects[:, 2]]

    def nearest_first(self, chosen: Array) -> Array:
        """Sort parts so that the hidden ones tend to come late."""
        return chosen[self.placed["rank"][chosen].argsort()]


class Canvas:
    """The samples and colours of an image, padded to whole tiles."""

    def __init__(self, height: int, width: int, samples: int) -> None:
        self.samples = samples
        self.rect = np.array([0, 0, width - 1, height - 1], dtype=np.int32)
        height = -(-height // SQUARE) * SQUARE
        width = -(-width // LANES) * LANES
        self.buffers = memory.zeros((2, height, width * samples), np.int32)
        self.closeness = self.buffers[0].view(np.float32)
        self.ids = self.buffers[1]
        self.touched = np.zeros((height // SQUARE, width * samples // LANES), dtype=bool)
        """The tiles that `draw` has changed since this was last cleared."""
        self.colors = memory.zeros((height // SQUARE, width // SQUARE, 4, LANES), np.float32)
        self.packed = np.zeros((height, width), dtype=np.int32)
        """The image as `pack` left it: int32, whose bytes are red, green, blue and 0."""
        self._setup = memory.empty((raster.SETUP_SIZE,), np.float32)

    def clear(self, view: View) -> None:
        """Empty all samples."""
        self.closeness.fill(view.farthest)
        self.ids.fill(0)

    def draw(self, store: Store, placement: Placement, chosen: Array) -> None:
        """Rasterise the chosen parts."""
        view = placement.view
        raster.draw(
            placement.parts,
            placement.placed,
            chosen,
            store.packets,
            store.spheres,
            view.ceiling,
            view.winding,
            _NO_BIAS,
            PATTERNS[self.samples],
            self.samples,
            self.closeness,
            self.ids,
            self.touched,
            self._setup,
        )

    def pack(self, tiles: Array) -> None:
        """Bring the marked tiles of `packed` up to date."""
        fragments.pack(self.colors, tiles, self.samples, self.packed)


class Shader:
    """Colours the samples of canvases that have one size and sample count."""

    def __init__(self, height: int, width: int, samples: int) -> None:
        self._layer = Canvas(height, width, samples)
        self._layer_ids = memory.empty(self._layer.ids.shape, np.int32)
        pixels = self._layer.packed.size
        self._blocks = memory.empty((2, pixels), np.int32)
        self._others = memory.empty((2, pixels * (samples - 1) + LANES), np.int32)
        self._scratch = memory.empty((9 * LANES,), np.float32)
        self._seen = np.zeros(0, dtype=np.uint8)
        self._starts = np.zeros(0, dtype=np.int32)
        self._listed = np.zeros(0, dtype=np.int32)
        self._planes = np.zeros(0, dtype=np.float32)

    def shade(
        self,
        store: Store,
        placement: Placement,
        chosen: Array,
        ids: Array,
        tiles: Array,
        sums: Array,
        lighting: Lighting,
        blends: bool = False,
    ) -> None:
        """Colour the marked tiles, whose `ids` are all of the chosen parts. Alpha counts if it `blends`."""
        samples = self._layer.samples
        id_count = placement.id_count
        if len(self._seen) < id_count + LANES:
            self._seen = np.zeros(2 * id_count + LANES, dtype=np.uint8)
            self._starts = np.empty(len(self._seen), dtype=np.int32)
            self._listed = np.empty(len(self._seen), dtype=np.int32)
        ends = fragments.list_fragments(ids, samples, tiles, self._blocks, self._others, self._seen, sums)
        if not any(ends):
            return
        plane_count = SHADOWED + 3 * len(lighting.shadows)
        wanted = plane_count if blends or len(lighting.shadows) or len(lighting.fog) else CLOSENESS
        needed = (min(sum(ends), id_count) + LANES * (len(chosen) + 1)) * plane_count * 4
        if len(self._planes) < needed:
            self._planes = memory.empty((2 * needed,), np.float32)
        light_triangles(
            placement.parts,
            placement.placed,
            chosen,
            store.corners,
            lighting.lights,
            placement.view.eye,
            wanted,
            self._seen,
            self._starts,
            self._planes,
            self._listed,
            self._scratch,
            np.empty((plane_count, 3, LANES), dtype=np.float32),
            np.zeros((plane_count, LANES), dtype=np.float32),
        )
        tables = (self._starts, self._planes, store.texels, store.levels, *lighting[1:])
        fragments.shade(self._blocks, ends[0], True, samples, *tables, blends, sums, self._scratch)
        fragments.shade(self._others, ends[1], False, samples, *tables, blends, sums, self._scratch)

    def layers(
        self, store: Store, placement: Placement, order: Array, opaque: Canvas, lighting: Lighting
    ) -> list[tuple[Array, Array]]:
        """Return each transparent part's nearest surface as `fragments.blend` takes it, in this order."""
        layer = self._layer
        order = placement.in_view(order).tolist()
        found = {}
        for index in set(order):
            chosen = np.array([index])
            layer.draw(store, placement, chosen)
            if len(blocks := layer.touched.ravel().nonzero()[0]):
                fragments.take_layer(layer.touched, layer.buffers, opaque.buffers, self._layer_ids)
                self.shade(
                    store, placement, chosen, self._layer_ids, layer.touched, layer.colors, lighting, True
                )
                if layer.samples == 1:
                    blocks = (SQUARE * blocks[:, None] + np.arange(SQUARE)).ravel()
                found[index] = (blocks, layer.colors.reshape(-1, 4, LANES).take(blocks, axis=0))
                layer.touched.fill(False)
        return [found[index] for index in order if index in found]
