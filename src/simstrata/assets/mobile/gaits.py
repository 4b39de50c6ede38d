"""Locomotion controllers for legged robots, which run published walking policies."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, NamedTuple

import mujoco
import numpy as np

from simstrata.assets.mjcf.geoms import COLLISION_GROUP
from simstrata.assets.mobile.policies import H1_POLICY, SPOT_POLICY, WalkingPolicy
from simstrata.geometry.poses import Array

GAIT_RATE = 50
"""The control rate of the walking policies, in Hz."""


class GaitObservation(NamedTuple):
    """A walking policy's observation. Vectors are in the body frame, and joints in the gait's order."""

    time: float
    velocity: Array
    spin: Array
    down: Array
    positions: Array
    speeds: Array


class Gait(ABC):
    """A walking controller: a policy, with the joints, gains and initial pose that it expects."""

    policy: ClassVar[WalkingPolicy]
    joints: ClassVar[tuple[str, ...]]
    gains: ClassVar[tuple[tuple[float, float], ...]]
    """Each joint's stiffness and damping."""
    start: ClassVar[tuple[float, ...]]
    height: ClassVar[float]
    """The initial height of the root body, in metres."""
    memory: ClassVar[int]
    """The size of the state that the policy keeps between steps. It starts as zeros."""

    @cached_property
    def weights(self) -> list[Array]:
        """The policy's weights, loaded on first use, since a robot that is only displayed needs none."""
        return self.policy.weights()

    @classmethod
    @abstractmethod
    def fit(cls, spec: mujoco.MjSpec) -> None:
        """Adjust a model in place, actuators aside, to match the one that the policy was trained on."""

    @abstractmethod
    def step(
        self, feeling: GaitObservation, forward: float, turn: float, memory: Array
    ) -> tuple[Array, Array]:
        """Run one policy step for a velocity command, and return the joint targets and the new memory."""


def _dense(layers: list[Array], values: Array) -> Array:
    """Evaluate an MLP with ELU between its layers. `layers` alternates weights and biases."""
    for index in range(0, len(layers), 2):
        if index:
            values = np.maximum(values, 0) + np.expm1(np.minimum(values, 0))
        values = layers[index] @ values + layers[index + 1]
    return values


class SpotGait(Gait):
    """Spot's gait. The policy was trained with an arm, so its observation reports the arm as stowed."""

    policy = SPOT_POLICY
    joints = tuple(f"{leg}_{part}" for leg in ("fl", "fr", "hl", "hr") for part in ("hx", "hy", "kn"))
    gains = ((60.0, 1.5),) * 12
    start = (0.12, 0.72, -1.45, -0.12, 0.72, -1.45) * 2
    height = 0.55
    memory = 12

    _REST = np.array((0.12, 0.5, -1, -0.12, 0.5, -1) * 2)
    _STOWED = np.array([0, -3.11, 3.13, 1.56, 0, -1.56, 0])
    _ARM_OFFSETS = _STOWED - (0, -0.9, 1.8, 0, -0.9, 0, -1.54)
    _FIXED = np.concatenate([_STOWED, np.zeros(12), (0, 0, 0.52)])
    _INPUT_ORDER = np.array([12, 0, 3, 6, 9, 13, 1, 4, 7, 10, 14, 2, 5, 8, 11, 15, 16, 17, 18])
    _OUTPUT_ORDER = np.array([0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11])

    @classmethod
    def fit(cls, spec: mujoco.MjSpec) -> None:
        for name, armature in zip(cls.joints, (0.0403, 0.0403, 0.0731) * 4, strict=True):
            joint = spec.joint(name)
            joint.armature = armature
            joint.damping[0] = 0.25
            joint.frictionloss = 0.5

    def step(
        self, feeling: GaitObservation, forward: float, turn: float, memory: Array
    ) -> tuple[Array, Array]:
        offsets = np.concatenate([feeling.positions - self._REST, self._ARM_OFFSETS])[self._INPUT_ORDER]
        speeds = np.concatenate([feeling.speeds, np.zeros(7)])[self._INPUT_ORDER]
        body = (feeling.velocity, feeling.spin, feeling.down, (forward, 0, turn))
        seen = np.concatenate([*body, self._FIXED, offsets, speeds, memory], dtype=np.float32)
        output = _dense(self.weights, seen)
        return self._REST + 0.2 * output[self._OUTPUT_ORDER], output


class H1Gait(Gait):
    """The Unitree H1's gait. It moves the legs only."""

    policy = H1_POLICY
    joints = tuple(
        f"{side}_{part}"
        for side in ("left", "right")
        for part in ("hip_yaw", "hip_roll", "hip_pitch", "knee", "ankle")
    )
    gains = ((150.0, 2.0), (150.0, 2.0), (150.0, 2.0), (200.0, 4.0), (40.0, 2.0)) * 2
    start = (0.0, 0.0, -0.1, 0.3, -0.2) * 2
    height = 1.05
    memory = 10 + 2 * 64

    _CREEP = 0.1
    """The speed in m/s at which the policy drifts backwards under a zero command. `step` compensates."""

    @classmethod
    def fit(cls, spec: mujoco.MjSpec) -> None:
        """Fix the upper body's joints and fit flat soles, since the policy falls over on round feet."""
        for joint in spec.joints:
            if joint.type != mujoco.mjtJoint.mjJNT_FREE and joint.name not in cls.joints:
                spec.delete(joint)
        for joint in map(spec.joint, cls.joints):
            joint.armature = 0.01
            joint.damping[0] = 0.001
            joint.frictionloss = 0.1
        for ankle in (spec.joint(name).parent for name in cls.joints if name.endswith("ankle")):
            for geom in [geom for geom in ankle.geoms if geom.contype]:
                spec.delete(geom)
            sole = ankle.add_geom(
                type=mujoco.mjtGeom.mjGEOM_BOX, size=(0.12, 0.04, 0.01), pos=(0.055, 0, -0.06)
            )
            sole.group = COLLISION_GROUP
            sole.contype = 1
            sole.conaffinity = 1

    def step(
        self, feeling: GaitObservation, forward: float, turn: float, memory: Array
    ) -> tuple[Array, Array]:
        last = memory[:10]
        hidden = memory[10:74].astype(np.float32)
        cell = memory[74:]
        phase = math.tau * feeling.time / 0.8
        body = (
            0.25 * feeling.spin,
            feeling.down,
            (2 * (forward + self._CREEP * (1 - abs(forward))), 0, 0.25 * turn),
        )
        joints = (feeling.positions - self.start, 0.05 * feeling.speeds)
        seen = np.concatenate([*body, *joints, last, (math.sin(phase), math.cos(phase))], dtype=np.float32)
        from_input, from_hidden, bias, hidden_bias, *head = self.weights
        sums = (from_input @ seen + bias + from_hidden @ hidden + hidden_bias).reshape(4, 64)
        admit, keep, _, show = 0.5 + 0.5 * np.tanh(sums / 2)
        cell = keep * cell + admit * np.tanh(sums[2])
        hidden = (show * np.tanh(cell)).astype(np.float32)
        output = _dense(head, hidden)
        return self.start + 0.25 * output, np.concatenate([output, hidden, cell])


GAITS: dict[str, type[Gait]] = {"spot": SpotGait, "h1": H1Gait}
