"""The buffers of one image, and the passes that fill them."""

from dataclasses import dataclass

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.classic import fragments, raster
from simstrata.render.classic.layout import PLACED, SHADOW, SHADOWED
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

NO_SHADOWS = (np.zeros(0, dtype=SHADOW), np.zeros(0, dtype=np.float32))
NO_REFLECTION = np.zeros((0, 0, 4, LANES), dtype=np.float32)
_NO_BIAS = np.zeros(2, dtype=np.float32)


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
        raster.place(parts, view.matrix, view.ceiling, rect, placed)
        return cls(parts, view, placed)

    def in_view(self, chosen: Array) -> Array:
        """Return those of the chosen parts that may cover a pixel."""
        rects = self.placed["rect"][chosen]
        return chosen[rects[:, 0] <= rects[:, 2]]


class Canvas:
    """The samples and colours of an image, padded to whole vectors and blocks."""

    def __init__(self, height: int, width: int, samples: int) -> None:
        self.samples = samples
        self.rect = np.array([0, 0, width - 1, height - 1], dtype=np.int32)
        height = -(-height // SQUARE) * SQUARE
        width = -(-width // LANES) * LANES
        self.closeness = memory.empty((height, width * samples), np.float32)
        self.ids = memory.empty((height, width * samples), np.int32)
        self.colors = memory.zeros((height // SQUARE, width // SQUARE, 4, LANES), np.float32)
        self._layer_closeness = memory.empty(self.closeness.shape, np.float32)
        self._layer_colors = memory.empty(self.colors.shape, np.float32)
        self._blocks = memory.empty((2, height * width), np.int32)
        self._others = memory.empty((2, height * width * (samples - 1) + LANES), np.int32)
        self._setup = memory.empty((raster.SETUP_SIZE,), np.float32)
        self._seen = np.zeros(0, dtype=np.uint8)
        self._starts = np.zeros(0, dtype=np.int32)
        self._listed = np.zeros(0, dtype=np.int32)
        self._planes = np.zeros(0, dtype=np.float32)

    def clear(self, view: View) -> None:
        """Empty all samples."""
        self.closeness.fill(view.farthest)
        self.ids.fill(0)

    def draw(self, store: Store, placement: Placement, chosen: Array, closeness: Array | None = None) -> None:
        """Rasterise the chosen parts."""
        view = placement.view
        raster.draw(
            placement.parts,
            placement.placed,
            chosen,
            store.packets,
            view.ceiling,
            view.winding,
            _NO_BIAS,
            PATTERNS[self.samples],
            self.samples,
            self.closeness if closeness is None else closeness,
            self.ids,
            self._setup,
        )

    def shade(
        self,
        store: Store,
        placement: Placement,
        chosen: Array,
        rect: Array,
        lights: Array,
        fog: Array,
        shadows: tuple[Array, Array] = NO_SHADOWS,
        reflection: Array = NO_REFLECTION,
        blends: bool = False,
    ) -> None:
        """Colour `rect`, whose samples show only the chosen parts. If it `blends`, that makes a layer."""
        parts = placement.parts
        id_count = int(parts["first_id"][-1] + parts["packet_count"][-1] * LANES) if len(parts) else 0
        if len(self._seen) < id_count + LANES:
            self._seen = np.zeros(2 * id_count + LANES, dtype=np.uint8)
            self._starts = np.empty(len(self._seen), dtype=np.int32)
            self._listed = np.empty(len(self._seen), dtype=np.int32)
        ends = fragments.list_fragments(self.ids, self.samples, rect, self._blocks, self._others, self._seen)
        plane_count = SHADOWED + 3 * len(shadows[0])
        needed = (min(sum(ends), id_count) + LANES * len(chosen)) * plane_count * 4
        if len(self._planes) < needed:
            self._planes = memory.empty((2 * needed,), np.float32)
        light_triangles(
            parts,
            placement.placed,
            chosen,
            store.corners,
            lights,
            placement.view.eye,
            self._seen,
            self._starts,
            self._planes,
            self._listed,
            self._setup,
            np.empty((plane_count, 3, LANES), dtype=np.float32),
            np.zeros((plane_count, LANES), dtype=np.float32),
        )
        sums = self._layer_colors if blends else self.colors
        left, top, right, bottom = (rect // SQUARE).tolist()
        sums[top : bottom + 1, left : right + 1] = 0
        tables = (self._starts, self._planes, store.texels, store.levels, *shadows, reflection, fog)
        fragments.shade(self._blocks, ends[0], True, self.samples, *tables, blends, sums, self._setup)
        fragments.shade(self._others, ends[1], False, self.samples, *tables, blends, sums, self._setup)

    def blend(
        self, store: Store, placement: Placement, order: Array, lights: Array, fog: Array, is_additive: bool
    ) -> None:
        """Blend each part's nearest surface over the colours, in this order. It overwrites the ids."""
        previous = -1
        for index in placement.in_view(order).tolist():
            rect = placement.placed["rect"][index]
            if index != previous:
                left, top, right, bottom = rect.tolist()
                rows = slice(top & -SQUARE, (bottom | (SQUARE - 1)) + 1)
                columns = slice((left & -LANES) * self.samples, ((right | (LANES - 1)) + 1) * self.samples)
                self._layer_closeness[rows, columns] = self.closeness[rows, columns]
                self.ids[rows, columns] = 0
                chosen = np.array([index])
                self.draw(store, placement, chosen, self._layer_closeness)
                self.shade(store, placement, chosen, rect, lights, fog, blends=True)
            fragments.blend(self._layer_colors, rect, is_additive, self.colors)
            previous = index

    def packed(self) -> Array:
        """Return the padded image as int32, whose bytes are red, green, blue and 0."""
        packed = np.empty((len(self.ids), self.ids.shape[1] // self.samples), dtype=np.int32)
        fragments.pack(self.colors, packed)
        return packed
