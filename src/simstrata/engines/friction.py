"""Friction at contact points, for an engine that reports only the forces along their normals.

What a body's change of momentum leaves unexplained is friction. Where several points could bear it, the
answer is the smallest one, with each point's share weighed by how hard it presses.
"""

import numpy as np

from simstrata.engines.rows import cross
from simstrata.geometry.poses import Array

LEVER = 0.05
"""Metres: what weighs an error in torque against one in force."""


def recover_friction(
    bodies: Array, positions: Array, normals: Array, pressures: Array, centres: Array, wrenches: Array
) -> Array:
    """(n, 3): the friction on each point's second body.

    `bodies` (n, 2) index `centres` and `wrenches`, with -1 for a body of which nothing is known. `wrenches`
    (m, 6) hold the force and the torque about its centre that all contacts together gave a body.
    """
    count, points = len(bodies), np.arange(len(bodies))
    effect = np.zeros((len(centres) + 1, count, 6, 3))  # Of a force at a point on a body's wrench.
    for side, sign in ((0, -1.0), (1, 1.0)):
        arms = np.repeat((positions - centres[bodies[:, side]]) / LEVER, 3, axis=0)
        turning = cross(arms, np.tile(np.eye(3), (count, 1))).reshape(count, 3, 3).swapaxes(1, 2)
        effect[bodies[:, side], points, :3], effect[bodies[:, side], points, 3:] = (
            sign * np.eye(3),
            sign * turning,
        )
    matrix = effect[:-1].transpose(0, 2, 1, 3).reshape(-1, count, 3)
    pushes = np.einsum("wnk,nk->wn", matrix, normals)
    rest = (wrenches / (1, 1, 1, LEVER, LEVER, LEVER)).ravel() - pushes @ pressures
    sliding = matrix - pushes[:, :, None] * normals
    flat, weights = sliding.reshape(len(rest), -1), np.repeat(pressures, 3)
    gram = (flat * weights) @ flat.T
    gram += np.diag(1e-4 * gram.diagonal().reshape(-1, 6).mean(1).repeat(6) + 1e-12)
    friction: Array = weights * (np.linalg.solve(gram, rest) @ flat)
    return friction.reshape(count, 3)
