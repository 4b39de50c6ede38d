"""Inverse kinematics for one arm."""

import math
from collections.abc import Sequence
from functools import cache

import mink
import mujoco
import numpy as np

from simstrata.assets.arms import ArmModel
from simstrata.geometry.poses import Array, invert, make_transform, to_matrix
from simstrata.world import CompiledWorld

TOLERANCE = 3e-4
"""The pose error at which IK has converged, in metres. A radian counts as `TURN_COST` metres."""
TURN_COST = 0.3
MAX_STEP = 0.5
"""The largest joint step in one iteration, in radians. Longer steps fling the elbow about."""
MAX_ITERATIONS = 30
LIMIT_MARGIN = 0.02
"""The distance kept from a joint's limits, in radians."""
ORIENTATION_TOLERANCE, GRASP_ORIENTATION_TOLERANCE = math.radians(45), math.radians(6)
"""The orientation error allowed for an arm with under six joints, in radians: in transit, and at a grasp."""
LOOSE_TURN_COST = 0.03

_TOOL = "simstrata_tool"


@cache
def _arm_only_model(arm: ArmModel) -> mujoco.MjModel:
    """Compile a model of the arm alone, so that IK costs the same however much else is in the world."""
    spec = arm.prefab.spec.copy()
    spec.body(arm.hand).add_site(name=_TOOL, pos=arm.hand_from_tool[:3], quat=arm.hand_from_tool[3:])
    model = spec.compile()
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    for joint in map(model.joint, arm.joints):
        joint.range += np.array([1, -1]) * min(LIMIT_MARGIN, 0.02 * np.ptp(joint.range))
    return model


class _Followers(mink.Task):
    """The constraint that an IK step moves each following joint with its leader."""

    def __init__(self, model: mujoco.MjModel, arm: ArmModel) -> None:
        super().__init__(cost=np.ones(len(arm.couplings)))
        self._jacobian = np.zeros((len(arm.couplings), model.nv))
        for row, coupling in zip(self._jacobian, arm.couplings, strict=True):
            row[model.joint(coupling.joint).dofadr] = 1
            row[model.joint(coupling.leader).dofadr] = -coupling.multiplier

    def compute_error(self, configuration: mink.Configuration) -> Array:
        return np.zeros(len(self._jacobian))

    def compute_jacobian(self, configuration: mink.Configuration) -> Array:
        return self._jacobian


class ArmIk:
    """Forward and inverse kinematics of one arm's tool frame, solved with mink."""

    def __init__(self, world: CompiledWorld, name: str) -> None:
        arm = world.arm(name).model
        model = _arm_only_model(arm)
        joints = [model.joint(joint).id for joint in arm.joints]
        self._qpos = model.jnt_qposadr[joints]
        self._dofs = model.jnt_dofadr[joints]
        self._rest = model.qpos0.copy()
        for joint, position in arm.posture(arm.home).items():
            self._rest[model.joint(joint).qposadr] = position
        self._followers = [
            (model.joint(c.joint).qposadr, arm.joints.index(c.leader), c) for c in arm.couplings
        ]
        self._constraints = [_Followers(model, arm)] if arm.couplings else []
        self._configuration = mink.Configuration(model, self._rest)
        self._hand = model.body(arm.hand).id
        self._hand_from_tool = to_matrix(arm.hand_from_tool)
        self._tool_from_hand = invert(self._hand_from_tool)
        self._world_from_mount = to_matrix(world.scene.link(name).pose) @ invert(self._body_pose(1))
        self._mount_from_world = invert(self._world_from_mount)
        self._reach = mink.FrameTask(arm.hand, "body", position_cost=1.0, orientation_cost=TURN_COST)
        self._loose = [mink.FrameTask(_TOOL, "site", 1.0, cost) for cost in (LOOSE_TURN_COST, 0.0)]
        self._posture = mink.PostureTask(model, cost=1e-3)
        self._posture.set_target(self._rest)
        self._limits = [mink.ConfigurationLimit(model)]

        limited = model.jnt_limited[joints].astype(bool)
        ranges = model.jnt_range[joints]
        self.low = np.where(limited, ranges[:, 0], np.subtract(arm.home, np.pi))
        self.high = np.where(limited, ranges[:, 1], np.add(arm.home, np.pi))
        """The upper joint limits that paths stay within. `low` has the lower ones."""

    def tool_pose(self, joints: Array) -> Array:
        """Return the (4, 4) world pose of the tool at these joint positions."""
        self._set(joints)
        pose: Array = self._world_from_mount @ self._body_pose(self._hand) @ self._hand_from_tool
        return pose

    def solve(
        self, world_from_tool: Array, seed: Array, slack: float = ORIENTATION_TOLERANCE
    ) -> Array | None:
        """Return joint positions that put the tool at a pose, iterating from `seed`, or None on failure.

        An arm with under six joints takes its nearest orientation, which must be within `slack` radians.
        """
        if len(self._qpos) < 6:
            joints = self.nearest(world_from_tool, seed)
            distance, angle = self.miss(world_from_tool, joints)
            return joints if distance < TOLERANCE and angle <= slack else None
        self._reach.set_target(
            mink.SE3.from_matrix(self._mount_from_world @ world_from_tool @ self._tool_from_hand)
        )
        joints = np.array(seed, dtype=np.float64)
        misses = [np.inf] * 3
        tasks = [self._reach, self._posture]
        for _ in range(MAX_ITERATIONS):
            self._set(joints)
            error = self._reach.compute_error(self._configuration)
            misses.append(float(np.linalg.norm(error[:3]) + TURN_COST * np.linalg.norm(error[3:])))
            if misses[-1] < TOLERANCE:
                return joints
            if misses[-1] > 0.97 * misses[-4]:  # Stretched out, or against a limit.
                break
            joints = self._step(joints, tasks, 1e-4 + 0.02 * misses[-1])
        return None

    def nearest(self, world_from_tool: Array, seed: Array, precision: float = 1e-3) -> Array:
        """Return the joint positions that bring the tool nearest to a pose, iterating from `seed`.

        Position takes priority over orientation. The result is good to about `precision` radians.
        """
        joints = np.clip(seed, self.low, self.high)
        target = mink.SE3.from_matrix(self._mount_from_world @ world_from_tool)
        for task in self._loose:
            task.set_target(target)
            for _ in range(MAX_ITERATIONS):
                self._set(joints)
                error = task.compute_error(self._configuration)
                if np.linalg.norm(task.cost * error) < LOOSE_TURN_COST * precision:
                    break
                last = joints
                joints = self._step(joints, [task], 2e-5 + 0.02 * math.hypot(*error[:3]))
                if np.abs(joints - last).max() < precision:
                    break
        return joints

    def miss(self, world_from_tool: Array, joints: Array) -> tuple[float, float]:
        """Return the tool's position error in metres and its orientation error in radians."""
        tool = self.tool_pose(joints)
        cosine = ((tool[:3, :3] * world_from_tool[:3, :3]).sum() - 1) / 2
        return math.dist(tool[:3, 3], world_from_tool[:3, 3]), math.acos(min(max(cosine, -1.0), 1.0))

    def _step(self, joints: Array, tasks: Sequence[mink.Task], damping: float) -> Array:
        """Return the joint positions after one IK iteration. `_set(joints)` must have been called."""
        velocity = mink.solve_ik(
            self._configuration,
            tasks,
            1.0,
            "daqp",
            damping,
            limits=self._limits,
            constraints=self._constraints,
        )
        step = velocity[self._dofs]
        moved: Array = joints + step * MAX_STEP / max(np.abs(step).max(), MAX_STEP)
        return np.clip(moved, self.low, self.high)

    def _set(self, joints: Array) -> None:
        qpos = self._rest.copy()
        qpos[self._qpos] = joints
        for address, leader, coupling in self._followers:
            qpos[address] = coupling.follow(joints[leader])
        self._configuration.update(qpos)

    def _body_pose(self, body: int) -> Array:
        data = self._configuration.data
        return make_transform(data.xmat[body].reshape(3, 3), data.xpos[body])
