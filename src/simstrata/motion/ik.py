"""Inverse kinematics for one arm."""

from functools import cache

import mink
import mujoco
import numpy as np

from simstrata.assets.arms import ArmModel
from simstrata.geometry.poses import Array, invert, to_matrix
from simstrata.world import CompiledWorld

TOLERANCE = 3e-4
"""Metres. A radian counts as `TURN_COST` metres."""
TURN_COST = 0.3
MAX_STEP = 0.5
"""Radians in one iteration; longer steps fling the elbow about."""
MAX_ITERATIONS = 30
LIMIT_MARGIN = 0.02
"""How far inside its limits a joint stays."""


@cache
def _alone(arm: ArmModel) -> mujoco.MjModel:
    """The arm by itself, so that solving costs the same however much else is in the world."""
    model = arm.prefab.spec.copy().compile()
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    for joint in map(model.joint, arm.joints):
        joint.range += np.array([1, -1]) * min(LIMIT_MARGIN, 0.02 * np.ptp(joint.range))
    return model


class ArmIk:
    def __init__(self, world: CompiledWorld, name: str) -> None:
        arm = world.arm(name).model
        model = _alone(arm)
        joints = [model.joint(joint).id for joint in arm.joints]
        self._qpos, self._dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self._rest = model.qpos0.copy()
        self._rest[self._qpos] = arm.home
        self._configuration = mink.Configuration(model, self._rest)
        self._hand, self._hand_from_tool = model.body(arm.hand).id, to_matrix(arm.hand_from_tool)
        self._tool_from_hand = invert(self._hand_from_tool)
        self._world_from_mount = to_matrix(world.scene.link(name).pose) @ invert(self._body_pose(1))
        self._mount_from_world = invert(self._world_from_mount)
        self._reach = mink.FrameTask(arm.hand, "body", position_cost=1.0, orientation_cost=TURN_COST)
        self._posture = mink.PostureTask(model, cost=1e-3)
        self._posture.set_target(self._rest)
        self._limits = [mink.ConfigurationLimit(model)]

        limited, ranges = model.jnt_limited[joints].astype(bool), model.jnt_range[joints]
        self.low = np.where(limited, ranges[:, 0], np.subtract(arm.home, np.pi))
        self.high = np.where(limited, ranges[:, 1], np.add(arm.home, np.pi))
        """With `low`, the joint positions that paths stay within."""

    def tool_pose(self, joints: Array) -> Array:
        """world_from_tool."""
        self._set(joints)
        pose: Array = self._world_from_mount @ self._body_pose(self._hand) @ self._hand_from_tool
        return pose

    def solve(self, world_from_tool: Array, seed: Array) -> Array | None:
        """The joint positions that are reached from `seed`, if they put the tool there."""
        self._reach.set_target(
            mink.SE3.from_matrix(self._mount_from_world @ world_from_tool @ self._tool_from_hand)
        )
        joints, misses, tasks = np.array(seed, dtype=np.float64), [np.inf] * 3, [self._reach, self._posture]
        for _ in range(MAX_ITERATIONS):
            self._set(joints)
            error = self._reach.compute_error(self._configuration)
            misses.append(float(np.linalg.norm(error[:3]) + TURN_COST * np.linalg.norm(error[3:])))
            if misses[-1] < TOLERANCE:
                return joints
            if misses[-1] > 0.97 * misses[-4]:  # Stretched out, or against a limit.
                break
            damping = 1e-4 + 0.02 * misses[-1]
            step = mink.solve_ik(self._configuration, tasks, 1.0, "daqp", damping, limits=self._limits)[
                self._dofs
            ]
            joints = np.clip(
                joints + step * MAX_STEP / max(np.abs(step).max(), MAX_STEP), self.low, self.high
            )
        return None

    def _set(self, joints: Array) -> None:
        qpos = self._rest.copy()
        qpos[self._qpos] = joints
        self._configuration.update(qpos)

    def _body_pose(self, body: int) -> Array:
        data, pose = self._configuration.data, np.eye(4)
        pose[:3, :3], pose[:3, 3] = data.xmat[body].reshape(3, 3), data.xpos[body]
        return pose
