"""All that an image depends on."""

from dataclasses import dataclass, replace

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.classic.shadows import ShadowSettings
from simstrata.render.classic.views import View
from simstrata.render.cpu.lanes import LANES


@dataclass(frozen=True)
class Mirror:
    """The part that reflects the others."""

    part: int
    plane: tuple[float, ...]
    reflectance: float


@dataclass(frozen=True)
class DrawList:
    """Parts, and how each is drawn. A list of parts holds their indices, as int64."""

    view: View
    parts: Array
    opaque: Array
    transparent: Array
    """In the order of blending. A part may be listed twice."""
    casters: Array
    sky: Array
    haze: Array
    lights: Array
    shadows: ShadowSettings | None
    """None if no light casts a shadow."""
    mirror: Mirror | None
    fog: Array
    """As `fragments.shade` takes it."""
    is_additive: bool
    samples: int

    def ids_of(self, part: int) -> tuple[int, int]:
        """Return the first id of a part's triangles, and the first after them."""
        first = int(self.parts["first_id"][part])
        return first, first + int(self.parts["packet_count"][part]) * LANES

    def only(self, kept: Array) -> "DrawList":
        """Return the list of the parts that a boolean mask keeps."""
        names = ("opaque", "transparent", "casters", "sky", "haze")
        lists = {name: getattr(self, name)[kept[getattr(self, name)]] for name in names}
        return replace(self, **lists, mirror=self.mirror if self.mirror and kept[self.mirror.part] else None)


def copy_rows(table: Array) -> Array:
    """Copy a structured array as bytes. NumPy's own copy goes field by field, and skips padding."""
    return np.frombuffer(bytearray(table.view(np.uint8)), dtype=table.dtype)
