"""Goal conditions on one row. Each measures a number, so that a rejection can say how far off it was."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from simstrata.episodes.recording import Row
from simstrata.geometry.poses import Array, to_matrix
from simstrata.scene import Scene


@dataclass(frozen=True)
class Condition:
    """A goal condition, which holds in a row if `measure` is between `low` and `high`, inclusive.

    Attributes:
        name: What the condition requires, such as "cube is held". A rejection is named after it.
        quantity: What is measured, in words, such as "its height".
        unit: The unit of the measurement.
        measure: A function that computes the measurement from the scene and a row.
        low: The lowest value that passes.
        high: The highest value that passes.
    """

    name: str
    quantity: str
    unit: str
    measure: Callable[[Scene, Row], float]
    low: float = -math.inf
    high: float = math.inf

    def failure(self, scene: Scene, row: Row) -> str | None:
        """Return None if the condition holds in a row, or else a message with the value and its limit."""
        value = self.measure(scene, row)
        if self.low <= value <= self.high:
            return None
        limit = f"at most {self.high:.4g}" if value > self.high else f"at least {self.low:.4g}"
        return f"{self.quantity} is {value:.4g} {self.unit}, and must be {limit}"


def above(name: str, height: float) -> Condition:
    """Require an origin to be at least at a given height.

    Args:
        name: An entity, or "entity/link".
        height: The lowest world z, in metres.
    """
    return Condition(
        f"{name} is lifted",
        "its height",
        "m",
        lambda scene, row: row.poses[scene.link(name).id - 1, 2],
        low=height,
    )


def near(name: str, position: Sequence[float], tolerance: float) -> Condition:
    """Require an origin to be near a point.

    Args:
        name: An entity, or "entity/link".
        position: The point (x, y, z) in the world.
        tolerance: The greatest distance, in metres.
    """

    def distance(scene: Scene, row: Row) -> float:
        return math.dist(row.poses[scene.link(name).id - 1, :3], position)

    return Condition(f"{name} is at its target", "the distance", "m", distance, high=tolerance)


def at_rest(name: str, speed: float = 0.02) -> Condition:
    """Require an origin to be nearly still.

    Args:
        name: An entity, or "entity/link".
        speed: The greatest linear speed, in m/s.
    """

    def measure(scene: Scene, row: Row) -> float:
        return math.hypot(*row.velocities[scene.link(name).id - 1, :3])

    return Condition(f"{name} is at rest", "its speed", "m/s", measure, high=speed)


def held(name: str, fingers: Sequence[str], force: float = 0.5) -> Condition:
    """Require every finger to press on an entity.

    Args:
        name: The entity.
        fingers: The fingers' links, such as `world.arm("panda").fingers`.
        force: The least normal force of each finger, in newtons.
    """

    def weakest(scene: Scene, row: Row) -> float:
        contacts = row.contacts
        entities = scene.link_entities()
        a = contacts["link_a"]
        b = contacts["link_b"]
        entity = entities[scene.link(name).id]
        pressure = (contacts["force"] * contacts["normal"]).sum(1)
        other = np.where(entities[a] == entity, b, np.where(entities[b] == entity, a, 0))
        return min(float(pressure[other == scene.link(finger).id].sum()) for finger in fingers)

    return Condition(f"{name} is held", "the weakest finger's force", "N", weakest, low=force)


def over(name: str, goal: str | Sequence[float], tolerance: float = 0.01) -> Condition:
    """Require an entity's origin to be horizontally near another's, or near a point.

    Args:
        name: An entity, or "entity/link".
        goal: Another entity or link, or a point (x, y).
        tolerance: The greatest horizontal distance, in metres.
    """

    def distance(scene: Scene, row: Row) -> float:
        point = row.poses[scene.link(goal).id - 1, :2] if isinstance(goal, str) else goal[:2]
        return math.dist(row.poses[scene.link(name).id - 1, :2], point)

    where = goal if isinstance(goal, str) else "its place"
    return Condition(f"{name} is over {where}", "the distance", "m", distance, high=tolerance)


def _between(scene: Scene, row: Row, name: str, other: str) -> Array:
    """Return the (n, 3) contact forces on the entity `name` from the entity `other`."""
    a, b = (scene.link_entities()[row.contacts[side]] for side in ("link_a", "link_b"))
    first = scene.entity(name).id
    second = scene.entity(other).id
    forces = row.contacts["force"]
    return np.concatenate([forces[(a == first) & (b == second)], -forces[(a == second) & (b == first)]])


def apart(name: str, other: str) -> Condition:
    """Require two entities not to touch.

    Args:
        name: One entity.
        other: The other entity, such as an arm.
    """

    def count(scene: Scene, row: Row) -> float:
        return len(_between(scene, row, name, other))

    return Condition(f"{name} does not touch {other}", "their contact", "points", count, high=0)


def rests_on(name: str, support: str) -> Condition:
    """Require an entity to be pushed upwards by another, as when it lies on it or in it.

    Args:
        name: The entity that is supported.
        support: The entity that supports it.
    """

    def lift(scene: Scene, row: Row) -> float:
        return float(_between(scene, row, name, support)[:, 2].sum())

    return Condition(f"{name} rests on {support}", "the upward force", "N", lift, low=1e-3)


def level(name: str, degrees: float = 15.0, up: Sequence[float] = (0.0, 0.0, 1.0)) -> Condition:
    """Require an entity to be upright.

    Args:
        name: An entity, or "entity/link".
        degrees: The greatest angle between `up` and the world's z axis.
        up: The direction in the entity's own frame that should point up.
    """

    def tilt(scene: Scene, row: Row) -> float:
        cosine = float(to_matrix(row.poses[scene.link(name).id - 1])[2, :3] @ up) / math.hypot(*up)
        return math.degrees(math.acos(min(max(cosine, -1.0), 1.0)))

    return Condition(f"{name} is upright", "its tilt", "degrees", tilt, high=degrees)


def placed(
    name: str, goal: str | Sequence[float], support: str, arm: str, tolerance: float = 0.01
) -> list[Condition]:
    """Require an entity to lie still on a support, over its goal, and not touch the arm.

    Args:
        name: The entity that is placed.
        goal: The entity or the point (x, y) that it must be over.
        support: The entity that it must rest on.
        arm: The arm that must have released it.
        tolerance: The greatest horizontal distance from the goal, in metres.

    Returns:
        Four conditions. Spread them into a longer goal with `*`.
    """
    return [over(name, goal, tolerance), rests_on(name, support), apart(name, arm), at_rest(name, 0.005)]


def reaches(name: str, half: Sequence[float], centre: Sequence[float], radius: float) -> Condition:
    """Require a box round an entity's origin to touch a sphere.

    Args:
        name: An entity, or "entity/link".
        half: The box's half-extents in the entity's frame, in metres.
        centre: The sphere's centre in the world.
        radius: The sphere's radius, in metres.
    """

    def gap(scene: Scene, row: Row) -> float:
        pose = to_matrix(row.poses[scene.link(name).id - 1])
        local = (centre - pose[:3, 3]) @ pose[:3, :3]
        return math.hypot(*np.maximum(np.abs(local) - half, 0))

    return Condition(f"{name} is at the goal", "its distance from the centre", "m", gap, high=radius)


def within(name: str, container: str, low: Sequence[float], high: Sequence[float]) -> Condition:
    """Require an entity's origin to lie inside a box in a container's frame.

    Args:
        name: An entity, or "entity/link".
        container: The entity or link in whose frame the box is.
        low: The box's lowest corner (x, y, z), in metres.
        high: The box's highest corner.
    """

    def gap(scene: Scene, row: Row) -> float:
        pose = to_matrix(row.poses[scene.link(container).id - 1])
        local = (row.poses[scene.link(name).id - 1, :3] - pose[:3, 3]) @ pose[:3, :3]
        return math.dist(local, np.clip(local, low, high))

    return Condition(f"{name} is in {container}", "its distance outside", "m", gap, high=0)


def count_within(
    scene: Scene, row: Row, names: Sequence[str], container: str, radius: float, top: float
) -> int:
    """Count the entities or links in a cylindrical container whose rim is `top` above its origin."""
    pose = to_matrix(row.poses[scene.link(container).id - 1])
    local = (row.poses[[scene.link(name).id - 1 for name in names], :3] - pose[:3, 3]) @ pose[:3, :3]
    return int(np.count_nonzero((np.hypot(local[:, 0], local[:, 1]) < radius) & (np.abs(local[:, 2]) < top)))
