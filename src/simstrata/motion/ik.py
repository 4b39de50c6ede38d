"""Inverse kinematics for one arm, on its own copy of the state."""

import mink
import numpy as np

from simstrata.geometry.poses import Array, invert, to_matrix
from simstrata.world import CompiledWorld

TOLERANCE = 5e-4
"""Metres and radians."""
MAX_ITERATIONS = 8


class ArmIk:
    """Follows a path of tool poses. Each answer starts from the last, so the elbow does not swing."""

    def __init__(self, world: CompiledWorld, name: str) -> None:
        arm, model = world.arm(name), world.model
        self._qpos = model.jnt_qposadr[world.joints[arm.joint_columns]]
        self._hand, self._hand_from_tool = f"{name}/{arm.model.hand}", to_matrix(arm.model.hand_from_tool)
        self._tool_from_hand = invert(self._hand_from_tool)
        self._configuration = mink.Configuration(model, world.start)
        self._reach = mink.FrameTask(self._hand, "body", position_cost=1.0, orientation_cost=0.5)
        self._posture = mink.PostureTask(model, cost=2e-3)
        self._posture.set_target(world.start)
        self._limits = [mink.ConfigurationLimit(model)]

    @property
    def tool_pose(self) -> Array:
        """world_from_tool at the last answer."""
        hand: Array = self._configuration.get_transform_frame_to_world(self._hand, "body").as_matrix()
        return hand @ self._hand_from_tool

    def solve(self, world_from_tool: Array) -> tuple[Array, float]:
        """Joint positions, and by how much they miss: the largest error in metres or radians."""
        self._reach.set_target(mink.SE3.from_matrix(world_from_tool @ self._tool_from_hand))
        for _ in range(MAX_ITERATIONS):
            tasks = [self._reach, self._posture]
            step = mink.solve_ik(self._configuration, tasks, 1.0, "daqp", damping=1e-4, limits=self._limits)
            self._configuration.integrate_inplace(step, 1.0)
            miss = float(np.abs(self._reach.compute_error(self._configuration)).max())
            if miss < TOLERANCE:
                break
        return self._configuration.q[self._qpos], miss
