"""RRT-Connect in joint space. Its budgets are counts, not times, so a seed always gives the same path."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from simstrata.geometry.poses import Array

IsFree: TypeAlias = Callable[[Array], bool]

CHECK_STEP = 0.02
"""The farthest that any joint moves between two collision checks, in radians."""
BRANCH_LENGTH = 0.4
MAX_SAMPLES = 400
SHORTCUTS = 40


def subdivided(points: Array, step: float) -> Array:
    """Return a polyline subdivided so that no joint changes by more than `step` between points."""
    counts = np.ceil(np.abs(np.diff(points, axis=0)).max(1) / step).astype(int)
    pieces = [
        np.linspace(a, b, n, endpoint=False) for a, b, n in zip(points, points[1:], counts, strict=False)
    ]
    return np.concatenate([*pieces, points[-1:]])


def is_path_free(points: Array, is_free: IsFree) -> bool:
    """Return whether a polyline is collision-free. Checking coarse to fine finds an obstacle sooner."""
    dense = subdivided(points, CHECK_STEP)
    return all(is_free(joints) for offset in (0, 4, 2, 6, 1, 5, 3, 7) for joints in dense[offset::8])


class _Tree:
    def __init__(self, root: Array) -> None:
        self.nodes = root[None]
        self._parents = [0]

    def grow(self, toward: Array, is_free: IsFree, branches: int) -> bool:
        """Extend the nearest node towards a point by up to `branches` steps. Return whether it arrived."""
        parent = int(((self.nodes - toward) ** 2).sum(1).argmin())
        for _ in range(branches):
            start = self.nodes[parent]
            distance = float(np.linalg.norm(toward - start))
            end = toward if distance <= BRANCH_LENGTH else start + (toward - start) * BRANCH_LENGTH / distance
            if not is_path_free(np.stack([end, start]), is_free):
                return False
            self.nodes = np.vstack([self.nodes, end])
            self._parents.append(parent)
            parent = len(self._parents) - 1
            if distance <= BRANCH_LENGTH:
                return True
        return False

    def from_root(self) -> Array:
        """Return the path from the root to the newest node."""
        chain = [len(self._parents) - 1]
        while chain[-1]:
            chain.append(self._parents[chain[-1]])
        return self.nodes[chain[::-1]]


def rrt_connect(
    start: Array, goal: Array, low: Array, high: Array, is_free: IsFree, rng: np.random.Generator
) -> Array | None:
    """Return a shortened polyline from `start` to `goal`, found by RRT-Connect, or None.

    Samples spread ever farther from the direct line, so a small detour is found before a wild one.
    """
    trees = [_Tree(start), _Tree(goal)]
    for count in range(MAX_SAMPLES):
        spread = 0.25 + 2.0 * count / MAX_SAMPLES
        sample = np.clip(start + rng.random() * (goal - start) + rng.normal(0, spread, len(start)), low, high)
        growing = trees[count % 2]
        other = trees[1 - count % 2]
        size = len(growing.nodes)
        growing.grow(sample, is_free, 2)
        if len(growing.nodes) > size and other.grow(growing.nodes[-1], is_free, 100):
            return _shortened(
                np.concatenate([trees[0].from_root(), trees[1].from_root()[-2::-1]]), is_free, rng
            )
    return None


def _shortened(points: Array, is_free: IsFree, rng: np.random.Generator) -> Array:
    for _ in range(SHORTCUTS):
        points = subdivided(points, 0.15)
        i, j = sorted(rng.choice(len(points), 2, replace=False))
        if j > i + 1 and is_path_free(points[[i, j]], is_free):
            points = np.concatenate([points[: i + 1], points[j:]])
    return points
