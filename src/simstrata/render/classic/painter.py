"""The order of the passes that make an image."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.classic import fragments
from simstrata.render.classic.canvas import NO_REFLECTION, NO_SHADOWS, Canvas, Placement
from simstrata.render.classic.shadows import ShadowMaps, ShadowSettings
from simstrata.render.classic.store import Store
from simstrata.render.classic.views import View
from simstrata.render.cpu.lanes import LANES

FAINT = 0.35
"""The reflectance up to which a reflection has one sample a pixel."""


@dataclass(frozen=True)
class Mirror:
    """The part that reflects the others."""

    part: int
    point: Array
    normal: Array
    reflectance: float


@dataclass(frozen=True)
class DrawList:
    """All that an image depends on. Lists of parts are their indices, int64, in the order of drawing."""

    view: View
    parts: Array
    opaque: Array
    transparent: Array
    """A part is blended as often as it is listed."""
    casters: Array
    sky: Array
    haze: Array
    lights: Array
    shadows: ShadowSettings | None
    mirror: Mirror | None
    fog: Array
    """As `fragments.shade` takes it."""
    is_additive: bool
    samples: int

    def only(self, kept: Array) -> "DrawList":
        """Return the list of the parts that a boolean mask keeps."""
        names = ("opaque", "transparent", "casters", "sky", "haze")
        lists = {name: getattr(self, name)[kept[getattr(self, name)]] for name in names}
        return replace(self, **lists, mirror=self.mirror if self.mirror and kept[self.mirror.part] else None)


class Painter:
    """Draws images of one size."""

    def __init__(self, height: int, width: int) -> None:
        self._canvas = cache(lambda purpose, samples: Canvas(height, width, samples))
        self._shadow_maps = ShadowMaps()

    def labels(self, store: Store, parts: Array, chosen: Array, view: View) -> Canvas:
        """Rasterise the chosen parts at pixel centres. The result lasts until the next call."""
        canvas: Canvas = self._canvas("labels", 1)
        canvas.clear(view)
        canvas.draw(store, Placement.of(parts, view, canvas.rect), chosen)
        return canvas

    def colors(self, store: Store, drawn: DrawList) -> Array:
        """Return the image, as `Canvas.packed` does."""
        canvas: Canvas = self._canvas("colors", drawn.samples)
        placement = Placement.of(drawn.parts, drawn.view, canvas.rect)
        canvas.clear(drawn.view)
        canvas.draw(store, placement, drawn.opaque)
        shadows = NO_SHADOWS
        if drawn.shadows and len(casting := drawn.lights[drawn.lights["casts_shadow"]]):
            shadows = self._shadow_maps.draw(store, placement, drawn.casters, casting, drawn.shadows, canvas)
        canvas.draw(store, placement, drawn.sky)
        reflection = self._reflection(store, drawn, drawn.mirror, canvas) if drawn.mirror else NO_REFLECTION
        chosen = np.concatenate([drawn.opaque, drawn.sky])
        canvas.shade(store, placement, chosen, canvas.rect, drawn.lights, drawn.fog, shadows, reflection)
        canvas.blend(store, placement, drawn.haze, drawn.lights, drawn.fog, False)
        canvas.blend(store, placement, drawn.transparent, drawn.lights, drawn.fog, drawn.is_additive)
        return canvas.packed()

    def _reflection(self, store: Store, drawn: DrawList, mirror: Mirror, front: Canvas) -> Array:
        """Return the colours that the mirror adds, where `front` shows it."""
        view = drawn.view.mirrored(mirror.point, mirror.normal)
        canvas: Canvas = self._canvas("reflection", 1)
        low = int(drawn.parts["first_id"][mirror.part])
        high = low + int(drawn.parts["packet_count"][mirror.part]) * LANES
        rect = np.empty(4, dtype=np.int32)
        fragments.open_mirror(front.ids, front.samples, low, high, view.farthest, canvas.closeness, rect)
        if rect[0] > rect[2]:
            return NO_REFLECTION
        if mirror.reflectance > FAINT and front.samples > 1:
            canvas = self._canvas("reflection", front.samples)
            canvas.closeness.fill(view.farthest)
        canvas.ids.fill(0)
        parts = drawn.parts.copy()
        parts["rgba"][:, :3] *= mirror.reflectance
        placement = Placement.of(parts, view, rect)
        opaque = drawn.opaque[drawn.opaque != mirror.part]
        canvas.draw(store, placement, opaque)
        canvas.shade(store, placement, opaque, rect, drawn.lights, drawn.fog)
        canvas.blend(store, placement, drawn.transparent, drawn.lights, drawn.fog, drawn.is_additive)
        return canvas.colors
