"""Estimates contact friction for an engine that reports only normal forces.

Friction is the part of a body's change of momentum that those leave unexplained. Where several points could
bear it, the smallest solution is used, with each point weighted by its normal force.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from simstrata.geometry.poses import Array

LEVER = 0.05
"""The length in metres that weighs an error in torque against one in force."""


def recover_friction(
    bodies: Array, positions: Array, normals: Array, pressures: Array, centres: Array, wrenches: Array
) -> Array:
    """Return the friction force (n, 3) on each contact point's second body.

    `bodies` (n, 2) index `centres` and `wrenches`, with -1 for a body of which nothing is known. `wrenches`
    (m, 6) hold the force and the torque about its centre that all contacts together gave a body.
    """
    count = len(bodies)
    point, side = (bodies >= 0).nonzero()
    body = bodies[point, side]
    x, y, z = ((positions[point] - centres[body]) / LEVER).T
    effect = np.zeros((len(point), 3, 6))  # Of a force at a point, along each axis, on a body's wrench.
    effect[:, :, :3] = np.eye(3)
    effect[:, (0, 0, 1, 1, 2, 2), (4, 5, 3, 5, 3, 4)] = np.column_stack([z, -y, -z, x, y, -x])
    effect *= (2.0 * side - 1)[:, None, None]
    pushes = normals[point, None] @ effect
    rest = wrenches / (1, 1, 1, LEVER, LEVER, LEVER)
    np.subtract.at(rest, body, pushes[:, 0] * pressures[point, None])
    roots = np.sqrt(pressures)
    blocks = (effect - normals[point, :, None] * pushes) * roots[point, None, None]
    sliding = sparse.bsr_array(
        (blocks, body, point.searchsorted(np.arange(count + 1))), shape=(3 * count, rest.size)
    )
    gram = sliding.T @ sliding
    damping = 1e-4 * gram.diagonal().reshape(-1, 6).mean(1).repeat(6) + 1e-12
    solution = spsolve(gram.tocsc() + sparse.diags_array(damping, format="csc"), rest.ravel())
    friction: Array = (sliding @ solution).reshape(count, 3) * roots[:, None]
    return friction
