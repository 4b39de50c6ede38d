"""Shadow maps on the GPU, shared by all cameras."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.cpu.shadow_maps import MARGIN, MAX_SIDE, NEAR
from simstrata.render.cpu.stage import SceneState
from simstrata.render.gl.buffers import RenderTarget, SceneBuffers
from simstrata.render.gl.device import Device
from simstrata.scene import ROLES, Role

_SIDE = MAX_SIDE + 2 * MARGIN + 2
_MAP = np.dtype([("from_clip", "f4", (4, 4)), ("numbers", "i4", 8)])


class _Map(NamedTuple):
    view: Array
    """The projection (4, 4) from the world to the map's texels."""
    numbers: tuple[int, ...]
    """The integer fields of `ShadowMap` in `shade.comp`."""


class Shadows:
    """The shadow maps of every role and light, in one GPU buffer."""

    def __init__(self, device: Device, stage: SceneState, buffers: SceneBuffers) -> None:
        self._device = device
        self._stage = stage
        self._buffers = buffers
        counts = [sum(caster.n_faces for caster in stage.casters(role)) for role in ROLES]
        self._first = dict(zip(ROLES, np.cumsum([0, *counts]).tolist(), strict=False))
        self._depths = device.gl.buffer(reserve=max(4 * _SIDE**2 * sum(counts), 16))
        self._records = device.gl.buffer(reserve=_MAP.itemsize * max(sum(counts), 1), dynamic=True)
        self._raster = RenderTarget(device, (_SIDE, _SIDE))
        self._placements = buffers.new_placements()
        self._maps: dict[Role, tuple[Hashable, list[_Map]]] = {}

    def update(self) -> None:
        """Render the shadow maps of the roles that have moved. This changes the bound placements buffer."""
        for role in ROLES:
            if self._maps.get(role, (None,))[0] != (version := self._stage.version(role)):
                self._maps[role] = version, self._draw(role)

    def bind(self, world_from_clip: Array) -> int:
        """Bind the shadow maps for shading one view, and return their number."""
        maps = [each for _, maps in self._maps.values() for each in maps]
        if maps:
            records = np.zeros(len(maps), dtype=_MAP)
            records["from_clip"] = (np.array([each.view for each in maps]) @ world_from_clip).swapaxes(1, 2)
            records["numbers"] = [each.numbers for each in maps]
            self._records.write(records)
        self._depths.bind_to_storage_buffer(7)
        self._records.bind_to_storage_buffer(9)
        return len(maps)

    def _draw(self, role: Role) -> list[_Map]:
        stage = self._stage
        maps = list[_Map]()
        for caster in stage.casters(role):
            for view, rect, focal in caster.framings(stage.projection, stage.links):
                left = int(np.ceil(rect[0])) - MARGIN
                top = int(np.ceil(rect[1])) - MARGIN
                width, height = int(rect[2] - left) + MARGIN + 1, int(rect[3] - top) + MARGIN + 1
                view = view - np.outer((left, top, 0), view[2])
                window = (0, 0, width, height)
                start = (self._first[role] + len(maps)) * _SIDE**2
                self._buffers.place(self._placements, view)
                self._buffers.draw(self._raster, caster.shapes, window, NEAR, caster.distance, "shadow")
                self._raster.texture.use(0)
                self._depths.bind_to_storage_buffer(7)
                biases = {"texel_angle": 1 / focal, "curved_bias": caster.curved_bias}
                self._device.run("shadow_map", (width, height), window=window, start=start, **biases)
                numbers = (caster.index + 1, ROLES.index(role), start, 0, width, height, 0, 0)
                maps.append(_Map(np.vstack([view, (0, 0, 0, 1)]), numbers))
        return maps
