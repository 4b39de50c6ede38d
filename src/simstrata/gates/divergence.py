"""The divergence gate. A simulation that blows up often stays finite, so it limits speed and travel too."""

import numpy as np

from simstrata.episodes.recording import Row
from simstrata.gates.rejection import Rejection
from simstrata.scene import Scene

MAX_SPEED = 25.0
MAX_SPIN = 1000.0


def check_divergence(scene: Scene, first: Row, row: Row, index: int, max_travel: float) -> Rejection | None:
    """Return a rejection if a row has a fault, or a link is too fast or too far from its start."""
    if row.fault is not None:
        return Rejection("diverged", row.fault, index)
    measures = (
        ("moves at", row.velocities[:, :3], MAX_SPEED, "m/s"),
        ("spins at", row.velocities[:, 3:], MAX_SPIN, "rad/s"),
        ("has travelled", row.poses[:, :3] - first.poses[:, :3], max_travel, "m"),
    )
    for verb, vectors, limit, unit in measures:
        sizes = np.sqrt(np.einsum("li,li->l", vectors, vectors))
        link = int(sizes.argmax())  # The first NaN, if there is one.
        if not sizes[link] <= limit:
            detail = f"{scene.links[link].name} {verb} {sizes[link]:.3g} {unit}; the limit is {limit:g}"
            return Rejection("diverged", detail, index)
    return None
