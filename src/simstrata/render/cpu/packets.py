"""Packets of sixteen triangles, which a rasteriser culls and sets up together."""

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.cpu.lanes import LANES


def packet_order(corners: Array, facing: Array) -> Array:
    """Order triangles by the axis that they face, then along a Z curve, so that whole packets get culled."""
    centres = corners.mean(1)
    centres -= centres.min(0)
    cells = (centres * (1023 / max(centres.max(), 1e-30))).astype(np.int64)
    axis = np.abs(facing).argmax(1)
    key = 2 * axis + (facing[np.arange(len(axis)), axis] > 0)
    for bit in range(9, -1, -1):
        key = key << 3 | ((cells >> bit) & 1) @ (1, 2, 4)
    return np.argsort(key, kind="stable")


def to_packets(corners: Array) -> Array:
    """Return triangles (F, 3, 3) as packets (P, 9, 16)."""
    padded = np.empty((-(-len(corners) // LANES) * LANES, 3, 3), dtype=np.float32)
    padded[: len(corners)] = corners
    padded[len(corners) :] = corners[-1, 0]  # Degenerate, so never rendered.
    return np.ascontiguousarray(padded.reshape(-1, LANES, 9).transpose(0, 2, 1))
