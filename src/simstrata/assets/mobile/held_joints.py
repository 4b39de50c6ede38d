"""The joints that a mobile robot holds still while it drives, such as those of an arm or a head."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import mujoco
import numpy as np

from simstrata.assets.mjcf.couplings import read_couplings, with_followers
from simstrata.assets.mjcf.geoms import collision_mask, geom_points
from simstrata.geometry.poses import Array, to_matrix, transform_points
from simstrata.utils.errors import InputError, unknown_name_error

SAG = 0.002
"""The most that its load bends a held joint under gravity, in radians. A slide gives a quarter, in metres."""
RESPONSE = 0.05
"""The time constant of a held joint's servo, in seconds."""
GROUND_CLEARANCE = 0.01
"""A part that is at most this many metres above the floor may carry the robot."""

_HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)
_SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)


def keyframe_home(spec: mujoco.MjSpec) -> dict[str, float]:
    """Return the positions of the hinges and slides in a model's keyframe `home`, if it has one."""
    key = spec.key("home")
    widths = [{0: 7, 1: 4}.get(int(joint.type), 1) for joint in spec.joints]
    if key is None or len(key.qpos) != sum(widths):
        return {}
    places = zip(spec.joints, widths, np.cumsum(widths).tolist(), strict=True)
    return {joint.name: float(key.qpos[end - 1]) for joint, width, end in places if width == 1}


def find_held_joints(
    model: mujoco.MjModel,
    driven: Collection[str],
    floor: float,
    given: Mapping[str, float],
    defaults: Mapping[str, float],
) -> dict[str, float]:
    """Return the position at which each joint is held: all hinges and slides but the running gear's.

    Args:
        model: The robot, with its root at the origin.
        driven: The joints that move the robot.
        floor: The height of the floor in the root's frame.
        given: Positions from the robot's file. These joints are held whatever they carry.
        defaults: Positions for other joints. Without one, a joint is held as near its zero as it can be.
    """
    couplings = read_couplings(model)
    joints = [model.joint(j) for j in np.flatnonzero(np.isin(model.jnt_type, (_HINGE, _SLIDE)))]
    free = {j.name: j for j in joints if j.name and j.name not in (*driven, *couplings)}
    for name, position in given.items():
        if name in couplings:
            raise InputError(f"`home` cannot place {name!r}, which mimics {couplings[name].leader!r}.")
        if name not in free:
            raise unknown_name_error("joint in `home`:", name, free)
        low, high = free[name].range
        if free[name].limited[0] and not low <= position <= high:
            raise InputError(
                f"`home` puts {name} at {position:g}, outside its limits of {low:.4g} to {high:.4g}."
            )
    gear = _running_gear(model, driven, floor)
    held = {
        name: float(np.clip(defaults.get(name, joint.qpos0[0]), *_limits(joint)))
        for name, joint in free.items()
        if joint.id not in gear
    }
    return with_followers(held | dict(given), (c for c in couplings.values() if c.joint not in driven))


def servo_gains(model: mujoco.MjModel, name: str) -> tuple[float, float]:
    """Return the stiffness and damping that hold a joint in any posture."""
    joint = model.joint(name)
    body = joint.bodyid[0]
    lever = 4.0
    if joint.type[0] == _HINGE:
        below = _subtree(model, body)
        lengths = {int(body): 0.0}
        for child in below[1:].tolist():
            lengths[child] = lengths[model.body_parentid[child]] + float(
                np.linalg.norm(model.body_pos[child])
            )
        reaches = np.array(list(lengths.values())) + np.linalg.norm(model.body_ipos[below], axis=1)
        lever = max(float(np.average(reaches, weights=model.body_mass[below] + 1e-9)), 0.05)
    stiffness = max(float(model.body_subtreemass[body]) * 9.81 * lever / SAG, 1.0)
    return stiffness, stiffness * RESPONSE


def spins(joint: Any) -> bool:
    """Return whether a compiled model's joint is a hinge that can make a full turn."""
    low, high = _limits(joint)
    return bool(joint.type[0] == _HINGE and high - low > math.tau - 0.01)


def _limits(joint: Any) -> tuple[float, float]:
    return (joint.range[0], joint.range[1]) if joint.limited[0] else (-math.inf, math.inf)


def _subtree(model: mujoco.MjModel, root: int) -> Array:
    """Return the ids of a body and its descendants, which MuJoCo numbers in one run."""
    outside = np.flatnonzero(model.body_parentid[root + 1 :] < root)
    return np.arange(root, root + 1 + outside[0] if len(outside) else model.nbody)


def _running_gear(model: mujoco.MjModel, driven: Collection[str], floor: float) -> set[int]:
    """Return the joints that stay free: those of casters, idle wheels and sprung suspensions."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    lowest = np.full(model.nbody, np.inf)
    for geom in np.flatnonzero(collision_mask(model)).tolist():
        body = model.geom_bodyid[geom]
        points = transform_points(to_matrix([*data.xpos[body], *data.xquat[body]]), geom_points(model, geom))
        lowest[body] = min(lowest[body], points[:, 2].min())
    wheels = [model.joint(name).bodyid[0] for name in driven]
    gear = set()
    for joint in map(model.joint, range(model.njnt)):
        below = _subtree(model, joint.bodyid[0])
        is_idle = spins(joint) and not np.isin(below, wheels).any()
        # An arm may hang through the floor at its zero, but a wheel only touches it.
        if abs(lowest[below].min() - floor) < GROUND_CLEARANCE and (is_idle or joint.stiffness[0] > 0):
            gear.add(joint.id)
    return gear
