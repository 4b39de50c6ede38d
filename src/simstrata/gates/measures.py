"""The quantities that predicates and goal conditions put limits on. Each is defined only here.

A measure of poses gives a value for each of `things`. A measure of contacts gives (steps, things).
"""

import math
from collections.abc import Sequence

import numpy as np

from simstrata.episodes.recording import Row, StepContacts
from simstrata.gates.patterns import PatternMatches
from simstrata.geometry.poses import Array, to_matrix
from simstrata.scene import Scene

UP = (0.0, 0.0, 1.0)
OPPOSED = -0.5
"""Two contacts are on opposite sides if the dot product of their normals is under this."""


def height(row: Row, things: PatternMatches) -> Array:
    """Return the world z of each origin, in metres."""
    heights: Array = row.poses[things.roots, 2]
    return heights


def speed(row: Row, things: PatternMatches) -> Array:
    """Return the linear speed of each origin, in m/s."""
    speeds: Array = np.linalg.norm(row.velocities[things.roots, :3], axis=1)
    return speeds


def distance(row: Row, things: PatternMatches, points: Sequence[float] | Array) -> Array:
    """Return each origin's distance in metres from points (..., 3), or from (..., 2) as seen from above."""
    distances: Array = np.linalg.norm(row.poses[things.roots, : np.shape(points)[-1]] - points, axis=-1)
    return distances


def tilt(row: Row, things: PatternMatches, up: Sequence[float] = UP) -> Array:
    """Return the angle in degrees between the world's z axis and `up` in each thing's frame."""
    cosines = to_matrix(row.poses[things.roots])[:, 2, :3] @ up / math.hypot(*up)
    angles: Array = np.degrees(np.arccos(cosines.clip(-1, 1)))
    return angles


def local_positions(row: Row, things: PatternMatches, frames: PatternMatches) -> Array:
    """Return the (things, frames, 3) positions of each origin in the frame of each of `frames`."""
    matrices = to_matrix(row.poses[frames.roots])
    offsets = row.poses[things.roots, None, :3] - matrices[:, :3, 3]
    positions: Array = np.einsum("fji,tfj->tfi", matrices[:, :3, :3], offsets)
    return positions


def _contacts_on(
    steps: StepContacts, things: PatternMatches, others: PatternMatches | None
) -> tuple[Array, Array]:
    """Return the contacts that `others` make with each thing, and the index of that thing for each.

    They are turned so that `link_b` is the other's, and the normal and the force act on the thing.
    """
    a = steps.contacts["link_a"]
    b = steps.contacts["link_b"]
    signs = things.owns.take(a, 1).astype(np.int8) - things.owns.take(b, 1)
    if others is not None:
        wanted = np.asarray(others.owns.any(0))
        signs = signs * np.where(signs > 0, wanted.take(b), wanted.take(a))
    thing, index = signs.nonzero()
    sign = signs[thing, index]
    contacts = steps.contacts.take(index)
    if (sign < 0).any():
        contacts["link_b"] = np.where(sign > 0, contacts["link_b"], contacts["link_a"])
        contacts["normal"] *= sign[:, None]
        contacts["force"] *= sign[:, None]
    return contacts, thing


def _by_step(
    reduce: np.ufunc, steps: StepContacts, things: PatternMatches, where: tuple[Array, Array], values: Array
) -> Array:
    """Reduce values, each at a step and a thing, to (steps, things). Where there is none it gives 0."""
    reduced = np.zeros((steps.count, len(things)))
    reduce.at(reduced, where, values)
    return reduced


def contact_count(steps: StepContacts, things: PatternMatches, others: PatternMatches) -> Array:
    """Return the number of contact points between each thing and the others."""
    contacts, thing = _contacts_on(steps, things, others)
    return _by_step(np.add, steps, things, (contacts["step"], thing), np.ones(len(thing)))


def support_force(steps: StepContacts, things: PatternMatches, supports: PatternMatches) -> Array:
    """Return the total upward force of the supports on each thing, in newtons."""
    contacts, thing = _contacts_on(steps, things, supports)
    return _by_step(np.add, steps, things, (contacts["step"], thing), contacts["force"][:, 2])


def support_normal(steps: StepContacts, things: PatternMatches, supports: PatternMatches) -> Array:
    """Return the upward part of the most upward normal with which a support touches each thing."""
    contacts, thing = _contacts_on(steps, things, supports)
    return _by_step(np.maximum, steps, things, (contacts["step"], thing), contacts["normal"][:, 2])


def _link_totals(contacts: Array, thing: Array, values: Array) -> Array:
    """For each contact, return the sum of `values` over those of the same step, thing and other link."""
    keys = (contacts["step"].astype(np.int64) << 32) | (thing << 16) | contacts["link_b"]
    group = np.unique(keys, return_inverse=True)[1]
    totals = np.zeros(values.shape)
    np.add.at(totals, group, values)
    return totals[group]


def link_force(steps: StepContacts, things: PatternMatches, others: PatternMatches | None) -> Array:
    """Return the greatest force of any one link on each thing, in newtons."""
    contacts, thing = _contacts_on(steps, things, others)
    forces = np.linalg.norm(_link_totals(contacts, thing, contacts["force"]), axis=1)
    return _by_step(np.maximum, steps, things, (contacts["step"], thing), forces)


def grip_force(scene: Scene, steps: StepContacts, things: PatternMatches, holders: PatternMatches) -> Array:
    """Return how hard each thing is pinched, in newtons.

    A pinch is two links of one robot that touch it on opposite sides. Its force is the lesser of their normal
    forces.
    """
    contacts, thing = _contacts_on(steps, things, holders)
    links = contacts["link_b"]
    normals = contacts["normal"]
    step = contacts["step"]
    robots = scene.link_entities()[links]
    forces = _link_totals(contacts, thing, (contacts["force"] * normals).sum(1))
    first, second = np.nonzero((step[:, None] == step) & (thing[:, None] == thing) & (links[:, None] < links))
    is_pinch = (robots[first] == robots[second]) & ((normals[first] * normals[second]).sum(1) < OPPOSED)
    pinches = np.minimum(forces[first], forces[second]) * is_pinch
    return _by_step(np.maximum, steps, things, (step[first], thing[first]), pinches)
