"""A bounding volume hierarchy over a large scene's static shapes, for frustum and occlusion culling.

It is traversed from near to far. A box is skipped if it holds no pixel centre, or if every pixel that it
could cover already shows something nearer. Neither test changes the image.
"""

import math
from typing import NamedTuple

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import inline
from simstrata.render.cpu.lanes import LANES, bits, load, ramp
from simstrata.render.cpu.placement import apply, box_in_frame, nearest_depth

LEAF = 8
"""The maximum number of shapes in a leaf."""
MIN_TREE_SHAPES = 256
"""The minimum number of shapes for which a tree is built."""
LARGE = 1 / 4
"""A shape that spans this fraction of the scene stays outside the tree, as it would enlarge every parent."""
MAX_DEPTH = 32


class Hierarchy(NamedTuple):
    """A set of shapes, some of them in a complete binary tree of bounding boxes."""

    shapes: Array
    """Shape indices: first those outside the tree, then those of each leaf."""
    starts: Array
    """The offset in `shapes` of each leaf's start, and of the last leaf's end."""
    boxes: Array
    """Bounding boxes (nodes, 2, 3) in the world frame. Node i has the children 2i + 1 and 2i + 2."""


def flat_hierarchy(shapes: Array) -> Hierarchy:
    """Return a `Hierarchy` that lists the shapes without a tree."""
    return Hierarchy(shapes, np.array([len(shapes)], dtype=np.int32), np.zeros((0, 2, 3)))


def world_boxes(rows: Array, links: Array) -> Array:
    """Return the world bounding boxes (n, 2, 3) of these rows of the shape table."""
    turn = links[rows["link"], :3, :3]
    local = rows["link_from_shape"]
    world_from_shape = turn @ local
    axes = world_from_shape[..., :3]
    origins = world_from_shape[..., 3] + links[rows["link"], :3, 3]
    middle = origins + (axes @ rows["bounds"].mean(1)[..., None])[..., 0]
    half = (np.abs(axes) @ np.ptp(rows["bounds"], axis=1)[..., None])[..., 0] / 2
    return np.stack([middle - half, middle + half], axis=1)


def build_hierarchy(shapes: Array, boxes: Array, still: Array) -> Hierarchy:
    """Build a tree by repeatedly halving the static shapes across their longest extent."""
    centres = boxes.mean(1)
    if np.count_nonzero(still) >= MIN_TREE_SHAPES:
        still = still & (np.ptp(boxes, axis=1).max(1) < LARGE * np.ptp(centres[still], axis=0).max())
    members = np.flatnonzero(still)
    if len(members) < MIN_TREE_SHAPES:
        return flat_hierarchy(shapes)
    depth = math.ceil(math.log2(len(members) / LEAF))
    # Some shapes are repeated, so that all leaves have the same length.
    slots: Array = np.arange(-(-len(members) >> depth) << depth)
    picks = slots * len(members) // len(slots)
    repeated = np.diff(picks, prepend=-1) == 0
    picks = members[picks]
    for level in range(depth):
        slots = slots.reshape(1 << level, -1)
        points = centres[picks[slots]]
        keys = np.take_along_axis(points, np.ptp(points, axis=1).argmax(1)[:, None, None], 2)[..., 0]
        slots = np.take_along_axis(slots, keys.argsort(1, kind="stable"), 1)
    slots = slots.reshape(1 << depth, -1)
    levels = [boxes[picks[slots]]]
    for _ in range(depth + 1):
        levels[-1] = np.stack([levels[-1][:, :, 0].min(1), levels[-1][:, :, 1].max(1)], axis=1)
        levels.append(levels[-1][: len(levels[-1]) & -2].reshape(-1, 2, 2, 3))
    order = np.concatenate([np.flatnonzero(~still), picks[slots][~repeated[slots]]])
    starts = np.cumsum([np.count_nonzero(~still), *np.count_nonzero(~repeated[slots], axis=1)])
    return Hierarchy(shapes[order], starts.astype(np.int32), np.concatenate(levels[-2::-1]))


@inline
def is_hidden(rect: Array, depth: float, x0: int, y0: int, closeness: Array) -> bool:
    """Return whether every pixel in `rect` already shows something nearer than `depth`."""
    if depth <= 0:
        return False
    limit = 1.0001 / depth
    first = math.ceil(rect[0])
    last = math.floor(rect[2])
    for y in range(math.ceil(rect[1]), math.floor(rect[3]) + 1):
        for x in range(first & -LANES, last + 1, LANES):
            inside = (ramp(x) >= first) & (ramp(x) <= last)
            if bits(inside & (load(closeness, (y - y0) * closeness.shape[1] + x - x0) < limit)):
                return False
    return True


@inline
def next_leaf(
    boxes: Array,
    stack: Array,
    view: Array,
    near: float,
    frame: Array,
    rect: Array,
    x0: int,
    y0: int,
    closeness: Array,
) -> int:
    """Return the nearest leaf that may be visible, or -1. `stack` holds its size, then the pending nodes."""
    first_leaf = len(boxes) // 2
    while stack[0]:
        node = stack[stack[0]]
        stack[0] -= 1
        box_in_frame(view, boxes[node], near, frame, rect)
        if rect[0] > rect[2]:
            continue
        if is_hidden(rect, nearest_depth(view, boxes[node]), x0, y0, closeness):
            continue
        if node >= first_leaf:
            return int(node - first_leaf)
        a = boxes[2 * node + 1]
        b = boxes[2 * node + 2]
        swap = _depth(view, a) < _depth(view, b)
        stack[stack[0] + 1] = 2 * node + 1 + swap
        stack[stack[0] + 2] = 2 * node + 2 - swap
        stack[0] += 2
    return -1


@inline
def _depth(view: Array, box: Array) -> float:
    return apply(view, box[0, 0] + box[1, 0], box[0, 1] + box[1, 1], box[0, 2] + box[1, 2])[2]
