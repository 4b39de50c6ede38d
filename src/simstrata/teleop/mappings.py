"""Mappings from device input to arm actions. A new one is created whenever the arm starts to follow."""

import math
from abc import ABC, abstractmethod
from typing import Annotated, Protocol

import numpy as np
from pydantic import Field
from scipy.spatial.transform import Rotation

from simstrata.assets.arms import ArmModel
from simstrata.assets.so101_units import SO101
from simstrata.geometry.poses import Array
from simstrata.motion.ik import ArmIk
from simstrata.rollout import Simulation
from simstrata.scene.base import Record
from simstrata.teleop.devices.leader import Leader
from simstrata.teleop.devices.leader_models import LeaderModel
from simstrata.utils.errors import InputError

RAMP_SECONDS = 2.0
DEAD_ZONE = 0.001
"""How far a leader's tip must move before the tool does, in metres."""
GRIP_SECONDS = 0.4
"""The shortest time in which the gripper is commanded across its full range, in seconds."""
SPEED, SPIN = 0.15, 0.9
"""The tool's speed under a key or a full stick, in m/s and rad/s."""
MAX_TARGET_LEAD = 0.03
"""How many metres a key or a stick can push the target ahead of a blocked tool."""


class TeleopMapping(Record):
    """Settings for how a device's motion is mapped to the arm's."""

    position_scale: Annotated[float, Field(gt=0, le=20)] = 1.0
    """The tool's translation per unit of the device's, unless joints are mirrored."""
    rotation_scale: Annotated[float, Field(ge=0, le=20)] = 1.0
    """The tool's rotation per unit of the device's, unless joints are mirrored."""
    gripper_threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """With pose deltas, the gripper is open while the leader's is opened by more than this share."""
    invert_gripper: bool = False
    """Close the gripper when the leader's opens."""


class Sticks(Protocol):
    """A keyboard or a gamepad."""

    def read(self) -> Array:
        """Return six axes from -1 to 1: motion away, left and up, then rotation about those directions.

        Raises `DeviceError` if the device is disconnected.
        """
        ...


def mapping_name(kind: LeaderModel | None, arm: ArmModel) -> str:
    """Return the name of the mapping from a leader, or a keyboard or gamepad if None, to an arm."""
    if kind is None:
        return "tool velocity"
    if kind.chain is not None:
        return "joint mirroring" if arm.name == SO101 else "pose deltas"
    if len(arm.joints) != len(kind.joints):
        raise InputError(
            f"A {kind.title} mirrors {len(kind.joints)} joints, but the {arm.name} has {len(arm.joints)}."
        )
    return "joint mirroring"


class InputMapper(ABC):
    """The base class of mappings from a device's input to one arm's actions."""

    def __init__(self, simulation: Simulation, name: str, settings: TeleopMapping) -> None:
        self._simulation = simulation
        self._name = name
        self._settings = settings
        self._arm = simulation.world.arm(name).model
        self._start = simulation.actions[name]
        self.closed = bool(self._start[-1] < self._arm.max_opening / 2)
        """Whether the gripper is closed, for a device that has no trigger."""

    def act(self) -> Array:
        """Return the next action, limited to what the arm can move in one row."""
        last = self._simulation.actions[self._name]
        arm = self._arm
        change = self._target_action(last[:-1]) - last
        reach = np.append(arm.max_velocities, arm.full_opening / GRIP_SECONDS) / self._simulation.fps
        change[:-1] /= max(np.abs(change[:-1] / reach[:-1]).max(), 1)
        change[-1] = np.clip(change[-1], -reach[-1], reach[-1])
        action: Array = last + change
        return action

    @abstractmethod
    def _target_action(self, joints: Array) -> Array:
        """Return the desired action before rate limiting, given the current joint targets."""


class JointMirrorMapper(InputMapper):
    """Copies the leader's joint angles to the arm, after a smooth ramp from the arm's starting position."""

    def __init__(self, simulation: Simulation, name: str, settings: TeleopMapping, leader: Leader) -> None:
        super().__init__(simulation, name, settings)
        ik = ArmIk(simulation.world, name)
        self._leader = leader
        self._limits = (ik.low, ik.high)
        self._rows = 0

    def _target_action(self, joints: Array) -> Array:
        reading = self._leader.read()
        self._rows += 1
        fraction = min(self._rows / (RAMP_SECONDS * self._simulation.fps), 1.0)
        opening = (
            1 - reading.opening
            if reading.opening is not None and self._settings.invert_gripper
            else reading.opening
        )
        target = np.append(np.clip(reading.joints, *self._limits), self._arm.full_opening * (opening or 0))
        action: Array = self._start + fraction * fraction * (3 - 2 * fraction) * (target - self._start)
        if opening is None:
            action[-1] = 0.0 if self.closed else self._arm.max_opening
        return action


class _ToolMapper(InputMapper):
    def __init__(self, simulation: Simulation, name: str, settings: TeleopMapping) -> None:
        super().__init__(simulation, name, settings)
        self._ik = ArmIk(simulation.world, name)
        self._tool = self._ik.tool_pose(self._start[:-1])

    def _towards(self, tool: Array, joints: Array) -> Array:
        """Return the action that brings the tool nearest to a pose."""
        exact = self._ik.solve(tool, joints) if len(joints) >= 6 else None
        found = self._ik.nearest(tool, joints) if exact is None else exact
        return np.append(found, 0.0 if self.closed else self._arm.max_opening)


class PoseDeltaMapper(_ToolMapper):
    """Applies the leader's tip motion since the start to the arm's tool, taking their bases as aligned."""

    def __init__(self, simulation: Simulation, name: str, settings: TeleopMapping, leader: Leader) -> None:
        super().__init__(simulation, name, settings)
        tip = leader.read().tip
        assert tip is not None
        self._leader = leader
        self._first_tip = tip
        self._place = tip[:3, 3]
        self._base = simulation.pose(name)[:3, :3]

    def _target_action(self, joints: Array) -> Array:
        reading = self._leader.read()
        settings = self._settings
        tool = self._tool.copy()
        assert reading.tip is not None and reading.opening is not None
        if math.dist(reading.tip[:3, 3], self._place) >= DEAD_ZONE:  # Slow motion adds up, and is not lost.
            self._place = reading.tip[:3, 3]
        tool[:3, 3] += self._base @ (self._place - self._first_tip[:3, 3]) * settings.position_scale
        rotvec = Rotation.from_matrix(reading.tip[:3, :3] @ self._first_tip[:3, :3].T).as_rotvec()
        tool[:3, :3] = (
            Rotation.from_rotvec(self._base @ rotvec * settings.rotation_scale).as_matrix() @ tool[:3, :3]
        )
        self.closed = (reading.opening <= settings.gripper_threshold) != settings.invert_gripper
        return self._towards(tool, joints)


class ToolVelocityMapper(_ToolMapper):
    """Maps keys or sticks to tool velocity. `heading` is the yaw of their "away" direction, in radians."""

    def __init__(
        self, simulation: Simulation, name: str, settings: TeleopMapping, sticks: Sticks, heading: float
    ) -> None:
        super().__init__(simulation, name, settings)
        self._sticks = sticks
        self.face(heading)

    def face(self, heading: float) -> None:
        """Set the yaw of the "away" direction, in radians."""
        self._axes = Rotation.from_euler("z", heading).as_matrix()

    def _target_action(self, joints: Array) -> Array:
        motion, rotvec = self._sticks.read().reshape(2, 3) @ self._axes.T / self._simulation.fps
        distance, angle = self._ik.pose_error_norms(self._tool, joints)
        if distance > 0.003 or angle > 0.03:  # It could not follow, so the target waits for it.
            self._tool = self._ik.tool_pose(joints)
        tool = self._tool.copy()
        actual = self._simulation.tool_pose(self._name)[:3, 3]
        tool[:3, 3] += motion * SPEED * self._settings.position_scale
        ahead = tool[:3, 3] - actual
        leash = MAX_TARGET_LEAD * max(self._settings.position_scale, 1)
        if motion.any() and (length := float(np.linalg.norm(ahead))) > leash:
            tool[:3, 3] = actual + ahead * leash / length
        tool[:3, :3] = (
            Rotation.from_rotvec(rotvec * SPIN * self._settings.rotation_scale).as_matrix() @ tool[:3, :3]
        )
        action = self._towards(tool, joints)
        self._tool = tool
        if not (motion.any() or rotvec.any()):
            action[:-1] = joints
        return action
