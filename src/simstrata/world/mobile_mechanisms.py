"""The mechanisms of a mobile robot: its gait, and the camera that follows it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import mujoco
import numpy as np

from simstrata.assets.mobile.gaits import GAIT_RATE, Gait, GaitObservation
from simstrata.episodes.recording import Row
from simstrata.geometry.poses import Array
from simstrata.scene.occupancy import FREE
from simstrata.world.compiled import CompiledWorld, Mechanism
from simstrata.world.mobile import pose_from_yaw_pitch

CHASE_LAG, CHASE_RETREAT, CHASE_ADVANCE = 0.7, 1.0, 0.2
"""The chase camera's time constants in seconds: following a turn, backing away, and avoiding a wall."""
_CHASE_STEPS = np.linspace(0.1, 1.1, 21)[:, None]


@dataclass(frozen=True)
class GaitController(Mechanism):
    """A mechanism that runs a walking policy. Its state is the joint targets, then the policy's memory."""

    rate = GAIT_RATE

    robot: str
    gait: Gait

    def start(self, world: CompiledWorld) -> Array:
        return np.concatenate([self.gait.start, np.zeros(self.gait.memory)])

    def advance(self, world: CompiledWorld, state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        return state

    def control(self, world: CompiledWorld, state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        robot = world.mobile(self.robot)
        rotation = np.empty((3, 3))
        mujoco.mju_quat2Mat(rotation.reshape(9), row.poses[robot.root, 3:])
        velocity, spin = row.velocities[robot.root].reshape(2, 3) @ rotation
        joints = row.joint_positions[robot.driven_columns], row.joint_velocities[robot.driven_columns]
        if robot.fall(row.poses):  # Go limp, since the policy would thrash.
            return np.concatenate([joints[0], state[len(self.gait.joints) :]])
        observation = GaitObservation(row.time, velocity, spin, -rotation[2], *joints)
        forward, turn_rate = actions[self.robot]
        return np.concatenate(self.gait.step(observation, forward, turn_rate, state[len(self.gait.joints) :]))

    def write_controls(self, world: CompiledWorld, state: Array, controls: Array) -> None:
        controls[world.mobile(self.robot).actuators] = state[: len(self.gait.joints)]


@dataclass(frozen=True)
class ChaseCamera(Mechanism):
    """A mechanism that keeps a camera behind a robot. It lags in turns, and closes in to avoid obstacles.

    Its state is the time, the camera's bearing and its distance.
    """

    robot: str
    carrier: str

    def start(self, world: CompiledWorld) -> Array:
        x, y, yaw = world.mobile(self.robot).place(world.scene.link_poses())
        return np.array([0.0, yaw, self._room(world, x, y, yaw)])

    def advance(self, world: CompiledWorld, state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        x, y, yaw = world.mobile(self.robot).place(row.poses)
        then, bearing, distance = state.tolist()
        bearing -= math.remainder(yaw - bearing, math.tau) * math.expm1((then - row.time) / CHASE_LAG)
        gap = self._room(world, x, y, bearing) - distance
        distance -= gap * math.expm1((then - row.time) / (CHASE_RETREAT if gap > 0 else CHASE_ADVANCE))
        return np.array([row.time, bearing, distance])

    def poses(self, world: CompiledWorld, state: Array, poses: Array) -> Array:
        robot = world.mobile(self.robot)
        _, bearing, distance = state.tolist()
        x, y, _ = robot.place(poses)
        file = robot.model.file
        pitch = math.atan2(
            max(file.chase.height - file.height_band[1] / 2, 0.6 * file.chase.height), 1.2 * distance
        )
        position = (x - distance * math.cos(bearing), y - distance * math.sin(bearing), file.chase.height)
        poses = poses.copy()
        poses[world.scene.link(self.carrier).id - 1] = pose_from_yaw_pitch(position, bearing, pitch)
        return poses

    def _room(self, world: CompiledWorld, x: float, y: float, bearing: float) -> float:
        behind = world.mobile(self.robot).model.file.chase.behind
        if world.site is None:
            return behind
        points = _CHASE_STEPS * (-behind * math.cos(bearing), -behind * math.sin(bearing)) + (x, y)
        blocked = _CHASE_STEPS[world.site.occupancy.at(points) != FREE]
        return behind * (max(float(blocked[0, 0]) - 0.15, 0.0) if len(blocked) else 1.0)
