"""Conditions on one row. Each measures a number, so that a rejection can say how far off it was."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from simstrata.episodes.recording import Row
from simstrata.scene import Scene


@dataclass(frozen=True)
class Condition:
    """Holds while `measure` lies between `low` and `high`."""

    name: str
    quantity: str
    unit: str
    measure: Callable[[Scene, Row], float]
    low: float = -math.inf
    high: float = math.inf

    def failure(self, scene: Scene, row: Row) -> str | None:
        """None if it holds; otherwise the value and the limit that it misses."""
        value = self.measure(scene, row)
        if self.low <= value <= self.high:
            return None
        limit = f"at most {self.high:.4g}" if value > self.high else f"at least {self.low:.4g}"
        return f"{self.quantity} is {value:.4g} {self.unit}, and must be {limit}"


def above(name: str, height: float) -> Condition:
    """An entity's or link's origin is at least this high in the world."""
    return Condition(
        f"{name} is lifted",
        "its height",
        "m",
        lambda scene, row: row.poses[scene.link(name).id - 1, 2],
        low=height,
    )


def near(name: str, position: Sequence[float], tolerance: float) -> Condition:
    """An entity's or link's origin is within `tolerance` metres of a point."""

    def distance(scene: Scene, row: Row) -> float:
        return math.dist(row.poses[scene.link(name).id - 1, :3], position)

    return Condition(f"{name} is at its target", "the distance", "m", distance, high=tolerance)


def at_rest(name: str, speed: float = 0.02) -> Condition:
    """An entity's or link's origin moves no faster than this."""

    def measure(scene: Scene, row: Row) -> float:
        return math.hypot(*row.velocities[scene.link(name).id - 1, :3])

    return Condition(f"{name} is at rest", "its speed", "m/s", measure, high=speed)


def held(name: str, fingers: Sequence[str], force: float = 0.5) -> Condition:
    """Every one of these links presses on the entity with at least `force` newtons."""

    def weakest(scene: Scene, row: Row) -> float:
        contacts, entities, entity = row.contacts, scene.link_entities(), scene.entity(name).id
        a, b, pressure = (
            contacts["link_a"],
            contacts["link_b"],
            (contacts["force"] * contacts["normal"]).sum(1),
        )
        other = np.where(entities[a] == entity, b, np.where(entities[b] == entity, a, 0))
        return min(float(pressure[other == scene.link(finger).id].sum()) for finger in fingers)

    return Condition(f"{name} is held", "the weakest finger's force", "N", weakest, low=force)
