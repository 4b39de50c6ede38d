"""Conditions on one row. Each measures a number, so that a rejection can say how far off it was."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from simstrata.episodes.recording import Row
from simstrata.geometry.poses import Array, to_matrix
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
        contacts, entities = row.contacts, scene.link_entities()
        a, b, entity = contacts["link_a"], contacts["link_b"], entities[scene.link(name).id]
        pressure = (contacts["force"] * contacts["normal"]).sum(1)
        other = np.where(entities[a] == entity, b, np.where(entities[b] == entity, a, 0))
        return min(float(pressure[other == scene.link(finger).id].sum()) for finger in fingers)

    return Condition(f"{name} is held", "the weakest finger's force", "N", weakest, low=force)


def over(name: str, goal: str | Sequence[float], tolerance: float = 0.01) -> Condition:
    """Seen from above, an entity's origin is within `tolerance` metres of another's, or of a point (x, y)."""

    def distance(scene: Scene, row: Row) -> float:
        point = row.poses[scene.link(goal).id - 1, :2] if isinstance(goal, str) else goal[:2]
        return math.dist(row.poses[scene.link(name).id - 1, :2], point)

    where = goal if isinstance(goal, str) else "its place"
    return Condition(f"{name} is over {where}", "the distance", "m", distance, high=tolerance)


def _between(scene: Scene, row: Row, name: str, other: str) -> Array:
    """The forces (n, 3) on one entity from another."""
    a, b = (scene.link_entities()[row.contacts[side]] for side in ("link_a", "link_b"))
    first, second = scene.entity(name).id, scene.entity(other).id
    forces = row.contacts["force"]
    return np.concatenate([forces[(a == first) & (b == second)], -forces[(a == second) & (b == first)]])


def apart(name: str, other: str) -> Condition:
    """Two entities do not touch."""

    def count(scene: Scene, row: Row) -> float:
        return len(_between(scene, row, name, other))

    return Condition(f"{name} does not touch {other}", "their contact", "points", count, high=0)


def rests_on(name: str, support: str) -> Condition:
    """An entity is pushed upwards by another: it lies on it, or in it."""

    def lift(scene: Scene, row: Row) -> float:
        return float(_between(scene, row, name, support)[:, 2].sum())

    return Condition(f"{name} rests on {support}", "the upward force", "N", lift, low=1e-3)


def level(name: str, degrees: float = 15.0, up: Sequence[float] = (0.0, 0.0, 1.0)) -> Condition:
    """The direction `up` of an entity's own frame is within this angle of straight up."""

    def tilt(scene: Scene, row: Row) -> float:
        cosine = float(to_matrix(row.poses[scene.link(name).id - 1])[2, :3] @ up) / math.hypot(*up)
        return math.degrees(math.acos(min(max(cosine, -1.0), 1.0)))

    return Condition(f"{name} is upright", "its tilt", "degrees", tilt, high=degrees)


def placed(
    name: str, goal: str | Sequence[float], support: str, arm: str, tolerance: float = 0.01
) -> list[Condition]:
    """An entity lies still on `support`, over its goal, and the arm has let go of it."""
    return [over(name, goal, tolerance), rests_on(name, support), apart(name, arm), at_rest(name, 0.005)]


def reaches(name: str, half: Sequence[float], centre: Sequence[float], radius: float) -> Condition:
    """The box of these half-extents round an entity's origin touches a sphere."""

    def gap(scene: Scene, row: Row) -> float:
        pose = to_matrix(row.poses[scene.link(name).id - 1])
        local = (centre - pose[:3, 3]) @ pose[:3, :3]
        return math.hypot(*np.maximum(np.abs(local) - half, 0))

    return Condition(f"{name} is at the goal", "its distance from the centre", "m", gap, high=radius)


def within(name: str, container: str, low: Sequence[float], high: Sequence[float]) -> Condition:
    """An entity's origin lies between two corners in another's frame."""

    def gap(scene: Scene, row: Row) -> float:
        pose = to_matrix(row.poses[scene.link(container).id - 1])
        local = (row.poses[scene.link(name).id - 1, :3] - pose[:3, 3]) @ pose[:3, :3]
        return math.dist(local, np.clip(local, low, high))

    return Condition(f"{name} is in {container}", "its distance outside", "m", gap, high=0)


def count_within(
    scene: Scene, row: Row, names: Sequence[str], container: str, radius: float, top: float
) -> int:
    """How many entities or links lie in a round container, whose rim is `top` above its origin."""
    pose = to_matrix(row.poses[scene.link(container).id - 1])
    local = (row.poses[[scene.link(name).id - 1 for name in names], :3] - pose[:3, 3]) @ pose[:3, :3]
    return int(np.count_nonzero((np.hypot(local[:, 0], local[:, 1]) < radius) & (np.abs(local[:, 2]) < top)))
