"""Fitting the gripper to an object along a seed's directions, and scoring the fit by geometry alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from simstrata.geometry.poses import Array, make_transform
from simstrata.grasps.grasp import Grasp
from simstrata.grasps.gripper import Gripper
from simstrata.grasps.seeds import GraspSeed
from simstrata.grasps.surface import Surface

CLEARANCE = 0.012
"""The desired gap between each pad and the object during the approach, in metres."""
MIN_CLEARANCE = 0.001
SNUG = 0.004
"""The clearance for a round object, and how far the fingertips go past its centre, in metres."""
PALM_CLEARANCE = 0.005
TABLE_CLEARANCE = (0.0015, 0.006)
"""The range of the gap under the gripper, in metres. Within it, the gap is a quarter of the object's
height.
"""
MARGIN = 0.002
"""Padding on the fingers' width and length, in metres, to allow for the arm's errors."""
MIN_ALIGNMENT = math.cos(math.radians(32))
"""The minimum cosine between the closing axis and the normal of the surface that a pad touches."""


@dataclass(frozen=True)
class FingerSlice:
    """The surface points that lie in the plane of the fingers, in the gripper's frame."""

    x: Array
    y: Array
    z: Array
    indices: Array


def fit(surface: Surface, gripper: Gripper, seed: GraspSeed) -> Grasp | None:
    """Return the best grasp with the seed's directions, or None. Its score is a geometric estimate."""
    axes = np.array([_cross(seed.closing, seed.approach), seed.closing, seed.approach])
    local = surface.seen_from(axes, seed.point)
    column = _finger_slice(local, gripper)
    if not len(column.z):
        return None
    centre = axes @ (surface.model.centre_of_mass - seed.point)
    pad = gripper.tip - gripper.pad_length / 2
    limit = _deepest(surface, gripper, seed, axes, local, 0.0)
    if surface.is_round:
        limit = min(limit, centre[2] + SNUG - gripper.tip)
    if limit == -math.inf:
        return None
    best = None
    for depth in _depths(centre[2] - pad, -pad, limit, column.z.min() - gripper.tip):
        if best is not None and depth < -pad - 0.001:
            break
        span = _span(surface, gripper, column, depth + gripper.tip)
        if span is None:
            continue
        middle = (span[0] + span[1]) / 2
        width = span[1] - span[0]
        if width > gripper.arm.max_opening - 2 * MIN_CLEARANCE:
            continue
        if abs(middle) > 0.004 and depth > _deepest(surface, gripper, seed, axes, local, middle) + 0.001:
            continue
        grip = _contact_score(surface, gripper, column, span, depth + gripper.tip, seed.closing)
        opening = min(
            gripper.arm.max_opening, width + 2 * min(SNUG if surface.is_round else CLEARANCE, span[2])
        )
        score = (
            grip
            * _balance_score(surface, centre - (0, middle, depth + pad))
            * clearance_score(width, opening)
        )
        if score > (best.score if best else 0):
            pose = make_transform(axes.T, seed.point + middle * axes[1] + depth * axes[2])
            best = Grasp(pose, float(width), float(opening), float(score), "generated")
    return best


def width_at(surface: Surface, gripper: Gripper, object_from_gripper: Array) -> float | None:
    """Return the width of what the fingers would close on, or None if they would close on nothing."""
    local = surface.seen_from(object_from_gripper[:3, :3].T, object_from_gripper[:3, 3])
    column = _finger_slice(local, gripper)
    half = gripper.arm.max_opening / 2
    span = _span(surface, gripper, column, gripper.tip)
    if span is None or span[0] > half or span[1] < -half or column.z.max() < gripper.hand_boxes[0, 1, 2]:
        return None
    return span[1] - span[0]


def clearance_score(width: float, opening: float) -> float:
    """Score, from 0 to 1, how well the gap beside each pad allows for the arm's errors."""
    return 1 - 0.7 * math.exp(-((opening - width) / 2 - MIN_CLEARANCE) / 0.0015)


def _cross(a: Array, b: Array) -> tuple[float, float, float]:
    """Return the cross product. NumPy's takes thirty times as long on a single pair."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def _finger_slice(local: Array, gripper: Gripper) -> FingerSlice:
    indices = np.flatnonzero(np.abs(local[0]) < gripper.half_width + MARGIN)
    x, y, z = local.take(indices, axis=1).astype(np.float64)
    return FingerSlice(x, y, z, indices)


def _deepest(
    surface: Surface, gripper: Gripper, seed: GraspSeed, axes: Array, local: Array, middle: float
) -> float:
    """Return how far past the seed the tool can go before the hand hits the object or any part the table.

    Without a resting pose, the table is assumed to lie behind the object, normal to the approach.
    """
    up = -seed.approach if seed.up is None else seed.up
    heights = (surface.hull - seed.point) @ up
    down = -(axes @ up)
    gap = min(max(np.ptp(heights) / 4, TABLE_CLEARANCE[0]), TABLE_CLEARANCE[1])
    reach = gripper.tip if down[2] > 0.9999 else float(gripper.reach(down, gripper.arm.max_opening))
    spare = -heights.min() - gap - reach - middle * down[1]
    limit = spare / down[2] if down[2] > 0.01 else math.copysign(math.inf, spare)
    nearest = float(local[2].min())
    for low, high in gripper.hand_boxes.tolist():
        if nearest - high[2] - PALM_CLEARANCE < limit:
            inside = np.abs(local[0]) < max(-low[0], high[0]) + MARGIN
            inside &= np.abs(local[1] - middle) < max(-low[1], high[1]) + MARGIN
            first = float(local[2].compress(inside).min(initial=math.inf))
            limit = min(limit, first - high[2] - PALM_CLEARANCE)
    return float(limit)


def _depths(centre: float, seed: float, limit: float, first_touch: float) -> Iterator[float]:
    """Yield depths to try, deepest first: at the centre of mass, at the seed, then further back."""
    last = math.inf
    start = min(seed, limit)
    backwards = (start + (first_touch - start) * fraction for fraction in (0.25, 0.5, 0.7))
    for depth in (*sorted((min(centre, limit), start), reverse=True), *backwards):
        if first_touch + 0.002 < depth < last - 0.003:
            last = depth
            yield depth


def _span(
    surface: Surface, gripper: Gripper, column: FingerSlice, tip: float
) -> tuple[float, float, float] | None:
    """Return the y range of the solid nearest the middle, and the room for a pad beside it, or None.

    It includes everything that the fingers pass on their way to `tip`.
    """
    passed = column.z < tip + MARGIN
    y = column.y[passed]
    parts = surface.parts[column.indices[passed]]
    if not len(y):
        return None
    starts = np.concatenate([[0], np.flatnonzero(parts[1:] != parts[:-1]) + 1])
    pieces = zip(
        np.minimum.reduceat(y, starts).tolist(), np.maximum.reduceat(y, starts).tolist(), strict=True
    )
    solids: list[list[float]] = []
    for low, high in sorted(pieces):
        if solids and low - solids[-1][1] < gripper.thickness + 3 * MARGIN:
            solids[-1][1] = max(solids[-1][1], high)
        else:
            solids.append([low, high])
    i = min(range(len(solids)), key=lambda i: max(solids[i][0], -solids[i][1]))
    gaps = [solids[k + 1][0] - solids[k][1] for k in (i - 1, i) if 0 <= k < len(solids) - 1]
    return solids[i][0], solids[i][1], (min(gaps, default=math.inf) - gripper.thickness) / 2


def _contact_score(
    surface: Surface,
    gripper: Gripper,
    column: FingerSlice,
    span: tuple[float, ...],
    tip: float,
    closing: Array,
) -> float:
    """Score, from 0 to 1, how squarely the pads touch, opposite each other and away from their ends."""
    on_pad = (
        (column.z < tip) & (column.z > tip - gripper.pad_length) & (np.abs(column.x) < gripper.half_width)
    )
    on_pad &= (column.y >= span[0]) & (column.y <= span[1]) & surface.outer[column.indices]
    chosen = np.flatnonzero(on_pad)
    y = column.y[chosen]
    facing = surface.normals[column.indices[chosen]] @ closing
    if len(chosen) < 4 or y.min() - span[0] > 0.003 or span[1] - y.max() > 0.003:
        return 0.0  # The fingers' shafts would touch first.
    score = 1.0
    middles = []
    for side in (-1, 1):
        touching = (side * y > (side * y).max() - 0.001) & (side * facing > 0.3)
        count = np.count_nonzero(touching)
        alignment = side * facing[touching].sum() / max(count, 1)
        if alignment < MIN_ALIGNMENT:
            return 0.0
        x = column.x[chosen[touching]]
        z = column.z[chosen[touching]]
        middles.append((x.sum() / count, z.sum() / count))
        score *= alignment**3 * min(1.0, 0.3 + (tip - z.min()) / 0.01)
        score *= 1 - 0.3 * (middles[-1][0] / gripper.half_width) ** 2
    score *= 1 - 0.3 * min(1.0, math.dist(*middles) / gripper.pad_length)
    return score * min(1.0, 0.6 + (tip - column.z.min()) / 0.05)


def _balance_score(surface: Surface, centre: Array) -> float:
    """Score, from 0 to 1, how near the pads are to the centre of mass. An offset along z matters least."""
    lever = math.hypot(centre[0], 0.6 * centre[1], 0.3 * centre[2])
    return math.pow(1 + (lever / 0.04) ** 2, -0.5 - min(surface.model.mass, 0.5))
