"""Mobile robots in a compiled world. Wheeled or legged, their action is a forward speed and a turn rate."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import mujoco
import numpy as np

from simstrata.assets.mobile.gaits import RATE, Feeling, Gait
from simstrata.assets.mobile.robots import MobileModel
from simstrata.episodes.recording import Row
from simstrata.geometry.poses import Array
from simstrata.scene import Column, Robot, Scene
from simstrata.scene.occupancy import FREE
from simstrata.world.mechanisms import Mechanism

if TYPE_CHECKING:
    from simstrata.world.compiled import CompiledWorld

ACTION = (Column(name="linear_velocity", unit="m/s"), Column(name="angular_velocity", unit="rad/s"))
CHASE_LAG, CHASE_RETREAT, CHASE_ADVANCE = 0.7, 1.0, 0.2
"""The chase camera's time constants in seconds: following a turn, backing away, and avoiding a wall."""
FALLEN_DEGREES, FALLEN_SHARE = 50.0, 0.5
"""A robot has fallen if it leans this many degrees, or a legged one sinks to this fraction of its height."""


def aimed(position: Sequence[float], yaw: float, pitch: float) -> tuple[float, ...]:
    """Return a pose without roll whose x axis has heading `yaw` and points down by `pitch`."""
    cy, sy, cp, sp = math.cos(yaw / 2), math.sin(yaw / 2), math.cos(pitch / 2), math.sin(pitch / 2)
    return (*position, cy * cp, -sy * sp, cy * sp, sy * cp)


def heading(pose: Array) -> float:
    """Return the heading of a pose's x axis, in radians."""
    w, i, j, k = pose[3:].tolist()
    return math.atan2(2 * (w * k + i * j), 1 - 2 * (j * j + k * k))


class Mobile:
    """A mobile robot in a compiled world. Its state is x, y, its heading and its joint positions."""

    def __init__(self, name: str, robot: MobileModel, model: mujoco.MjModel, scene: Scene) -> None:
        self.name, self.model, self.root = name, robot, scene.link(name).id - 1
        own = {joint.name: i for i, joint in enumerate(scene.joints) if joint.name.startswith(f"{name}/")}
        self.driven_columns = np.array([own[f"{name}/{joint}"] for joint in robot.driven])
        self.actuators = np.array([model.actuator(f"{name}/{joint}").id for joint in robot.driven])
        self._columns, self._wheel_speeds = np.array(list(own.values())), np.array(robot.wheel_speeds)
        units = {"x": "m", "y": "m", "yaw": "rad"}
        state = [Column(name=column, unit=unit) for column, unit in units.items()] + [
            Column(name=joint.partition("/")[2], unit="rad" if scene.joints[i].kind == "hinge" else "m")
            for joint, i in own.items()
        ]
        self.description = Robot(name=name, state=tuple(state), action=ACTION)

    def place(self, link_poses: Array) -> tuple[float, float, float]:
        """Return the robot's x, y and heading."""
        x, y = link_poses[self.root, :2].tolist()
        return x, y, heading(link_poses[self.root])

    def lean(self, link_poses: Array) -> float:
        """Return the robot's tilt from upright, in degrees."""
        return math.degrees(2 * math.asin(min(math.hypot(*link_poses[self.root, 4:6].tolist()), 1)))

    def fall(self, link_poses: Array) -> str | None:
        """Return a description of how the robot lies if it has fallen, otherwise None."""
        z, lean = link_poses[self.root, 2], self.lean(link_poses)
        if lean > FALLEN_DEGREES or (self.model.gait and z < FALLEN_SHARE * self.model.height):
            return f"{self.name} leans by {lean:.0f} degrees, at a height of {z:.2f} m"
        return None

    def limited(self, wanted: tuple[float, float], last: Array, fps: int) -> Array:
        """Clamp an action to the robot's speed limits, and to its acceleration limits from the `last` one."""
        file = self.model.file
        limits = (file.max_speed, file.max_acceleration), (file.max_turn_rate, file.max_turn_acceleration)
        return np.array(
            [
                min(max(min(max(new, -most), most), old - change / fps), old + change / fps)
                for new, old, (most, change) in zip(wanted, last.tolist(), limits, strict=True)
            ]
        )

    def state(self, link_poses: Array, joint_positions: Array) -> Array:
        return np.concatenate([self.place(link_poses), joint_positions[self._columns]])

    def hold(self, state: Array, last_action: Array | None) -> Array:
        return np.zeros(2)

    def write_controls(self, action: Array, controls: Array) -> None:
        """Set the wheels' target speeds. Legs are driven by `Walking` instead."""
        if self.model.gait is None:
            controls[self.actuators] = self._wheel_speeds @ action


class Walking(Mechanism):
    """A mechanism that runs a walking policy. Its state is the joint targets, then the policy's memory."""

    rate = RATE

    def __init__(self, robot: str, gait: Gait) -> None:
        self._robot, self._gait, self._count = robot, gait, len(gait.joints)

    def start(self, world: "CompiledWorld") -> Array:
        return np.concatenate([self._gait.start, np.zeros(self._gait.memory)])

    def advance(self, world: "CompiledWorld", state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        return state

    def control(self, world: "CompiledWorld", state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        robot, rotation = world.mobile(self._robot), np.empty((3, 3))
        mujoco.mju_quat2Mat(rotation.reshape(9), row.poses[robot.root, 3:])
        velocity, spin = row.velocities[robot.root].reshape(2, 3) @ rotation
        joints = row.joint_positions[robot.driven_columns], row.joint_velocities[robot.driven_columns]
        if robot.fall(row.poses):  # Go limp, since the policy would thrash.
            return np.concatenate([joints[0], state[self._count :]])
        feeling, (forward, turn) = (
            Feeling(row.time, velocity, spin, -rotation[2], *joints),
            actions[self._robot],
        )
        return np.concatenate(self._gait.step(feeling, forward, turn, state[self._count :]))

    def write_controls(self, world: "CompiledWorld", state: Array, controls: Array) -> None:
        controls[world.mobile(self._robot).actuators] = state[: self._count]


class Chasing(Mechanism):
    """A mechanism that keeps a camera behind a robot, lagging in turns and in front of mapped obstacles.

    Its state is the time, the camera's bearing and its distance.
    """

    def __init__(self, robot: str, carrier: str) -> None:
        self._robot, self._carrier, self._steps = robot, carrier, np.linspace(0.1, 1.1, 21)[:, None]

    def start(self, world: "CompiledWorld") -> Array:
        x, y, yaw = world.mobile(self._robot).place(world.scene.link_poses())
        return np.array([0.0, yaw, self._room(world, x, y, yaw)])

    def advance(self, world: "CompiledWorld", state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        (x, y, yaw), (then, bearing, distance) = world.mobile(self._robot).place(row.poses), state.tolist()
        bearing -= math.remainder(yaw - bearing, math.tau) * math.expm1((then - row.time) / CHASE_LAG)
        gap = self._room(world, x, y, bearing) - distance
        distance -= gap * math.expm1((then - row.time) / (CHASE_RETREAT if gap > 0 else CHASE_ADVANCE))
        return np.array([row.time, bearing, distance])

    def poses(self, world: "CompiledWorld", state: Array, poses: Array) -> Array:
        robot, (_, bearing, distance) = world.mobile(self._robot), state.tolist()
        (x, y, _), file = robot.place(poses), robot.model.file
        pitch = math.atan2(
            max(file.chase.height - file.height_band[1] / 2, 0.6 * file.chase.height), 1.2 * distance
        )
        position = (x - distance * math.cos(bearing), y - distance * math.sin(bearing), file.chase.height)
        poses = poses.copy()
        poses[world.scene.link(self._carrier).id - 1] = aimed(position, bearing, pitch)
        return poses

    def _room(self, world: "CompiledWorld", x: float, y: float, bearing: float) -> float:
        behind = world.mobile(self._robot).model.file.chase.behind
        if world.site is None:
            return behind
        points = self._steps * (-behind * math.cos(bearing), -behind * math.sin(bearing)) + (x, y)
        blocked = self._steps[world.site.occupancy.at(points) != FREE]
        return behind * (max(float(blocked[0, 0]) - 0.15, 0.0) if len(blocked) else 1.0)
