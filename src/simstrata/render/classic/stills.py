"""What a fixed camera keeps between frames, so that only the tiles that moving parts touch are drawn again.

The images are the same as without it.
"""

from collections import deque
from collections.abc import Hashable

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.classic import fragments
from simstrata.render.classic.canvas import Canvas, Placement
from simstrata.render.classic.draw_list import DrawList
from simstrata.render.classic.store import Store
from simstrata.render.classic.views import mirrored
from simstrata.render.cpu.lanes import LANES, SQUARE

RECENT = 32
"""A view is kept once it comes three times in this many frames, and may go after as many without it."""
MAX_PIXELS = 1 << 21
"""The most pixels that are kept, of all views together. Each takes 84 bytes."""


class Still:
    """One view's last frame, and the samples of the parts that have never changed."""

    def __init__(self, canvas: Canvas, parts: Array) -> None:
        self.canvas = canvas
        self._first = _bytes(parts)
        self._moves = np.zeros(len(parts), dtype=bool)
        self._base: Array | None = None
        self._mirror_tiles = np.zeros_like(canvas.touched)
        self._reflected = np.zeros_like(canvas.touched)
        self._covered = np.zeros_like(canvas.touched)

    def update(self, store: Store, drawn: DrawList, placement: Placement) -> Array:
        """Rasterise the opaque parts into the canvas, and return the tiles whose colours may have changed."""
        canvas = self.canvas
        moves = self._moves | (_bytes(drawn.parts) != self._first).any(1)
        solid = np.concatenate([drawn.opaque, drawn.sky])
        if self._base is None or (moves != self._moves).any():
            self._moves = moves
            canvas.clear(drawn.view)
            canvas.draw(store, placement, placement.nearest_first(solid[~moves[solid]]))
            self._base = canvas.buffers.copy()
            if drawn.mirror:
                low, high = drawn.ids_of(drawn.mirror.part)
                shown = (canvas.ids >= low) & (canvas.ids < high)
                self._mirror_tiles = shown.reshape(len(canvas.touched), SQUARE, -1, LANES).any((1, 3))
            tiles = np.ones_like(canvas.touched)
        else:
            fragments.restore(canvas.touched, self._base, canvas.buffers)
            tiles = canvas.touched | self._reflected
        canvas.touched.fill(False)
        canvas.draw(store, placement, placement.nearest_first(solid[moves[solid]]))
        if drawn.mirror and self._mirror_tiles.any():
            view = mirrored(drawn.view, drawn.mirror.plane)
            rects = Placement.of(drawn.parts, view, canvas.rect).placed["rect"][moves]
            self._reflected.fill(False)
            for left, top, right, bottom in rects[rects[:, 0] <= rects[:, 2]].tolist():
                columns = slice(left * canvas.samples // LANES, right * canvas.samples // LANES + 1)
                self._reflected[top // SQUARE : bottom // SQUARE + 1, columns] = True
            self._reflected &= self._mirror_tiles
        changed: Array = tiles | canvas.touched | self._reflected
        return changed

    def mark_covered(self, tiles: Array, covered: list[Array]) -> Array:
        """Return `tiles` and those that transparent parts cover, given their blocks, or covered last time."""
        tiles = tiles | self._covered
        self._covered.fill(False)
        for blocks in covered:
            self._covered.ravel()[blocks * self.canvas.samples // SQUARE] = True
        marked: Array = tiles | self._covered
        return marked


class Stills:
    """Finds the views that come again."""

    def __init__(self, height: int, width: int) -> None:
        self._size = (height, width)
        self._recent: deque[tuple[Hashable, Array]] = deque(maxlen=RECENT)
        self._kept: dict[Hashable, Still] = {}

    def find(self, drawn: DrawList) -> Still | None:
        """Return what is kept for this view and lighting. A shadow can fall anywhere, so it keeps nothing."""
        if drawn.shadows:
            return None
        arrays = (drawn.opaque, drawn.sky, drawn.haze, np.sort(drawn.transparent), drawn.lights, drawn.fog)
        settings = (drawn.view, drawn.mirror, len(drawn.parts), drawn.samples, drawn.is_additive)
        key = (*settings, *(array.tobytes() for array in arrays))
        earlier = [] if key in self._kept else [parts for known, parts in self._recent if known == key]
        self._recent.append((key, drawn.parts))
        if len(earlier) > 1:
            recent = {known for known, _ in self._recent}
            self._kept = {known: still for known, still in self._kept.items() if known in recent}
            if (len(self._kept) + 1) * self._size[0] * self._size[1] <= MAX_PIXELS:
                self._kept[key] = Still(Canvas(*self._size, drawn.samples), earlier[0])
        return self._kept.get(key)


def _bytes(parts: Array) -> Array:
    return parts.view(np.int32).reshape(len(parts), -1)
