"""Waiting for objects to come to rest."""

from collections.abc import Iterator, Sequence

import numpy as np

from simstrata.motion.planner import PlanningError
from simstrata.rollout import Simulation

STILL_SPEED = 0.003
STILL_SPIN = 0.08
MAX_WAIT_SECONDS = 6.0
"""The longest wait for objects to come to rest, in seconds."""


def until_still(
    simulation: Simulation, entities: Sequence[str], calm_rows: int, least: int = 0
) -> Iterator[None]:
    """Yield once per row to wait: at least `least` rows, and until `entities` are still for `calm_rows`.

    Raises `PlanningError` if they do not come to rest.
    """
    links = [simulation.world.scene.link(name).id - 1 for name in entities]
    calm = 0
    for row in range(least + round(MAX_WAIT_SECONDS * simulation.fps)):
        speeds = np.linalg.norm(simulation.row.velocities[links].reshape(-1, 2, 3), axis=2)
        calm = calm + 1 if (speeds < (STILL_SPEED, STILL_SPIN)).all() else 0
        if row >= least and calm >= calm_rows:
            return
        yield
    raise PlanningError("restless", f"{entities[int(speeds[:, 0].argmax())]} did not come to rest")
