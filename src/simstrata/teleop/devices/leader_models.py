"""The supported models of leader arm, and their forward kinematics."""

from dataclasses import dataclass
from math import pi

import numpy as np
from scipy.spatial.transform import Rotation

from simstrata.geometry.poses import Array, Vector
from simstrata.teleop.devices.buses import Bus, Dynamixel, Feetech

FIVE_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll")
_Z = (0, 0, 1)
_Y = (0, 1, 0)
_NONE = (0, 0, 0)


class KinematicChain:
    """A serial chain of hinges, each a URDF joint's xyz, rpy and axis. The last, with no axis, is the tip."""

    def __init__(self, *joints: tuple[Vector, Vector, Vector]) -> None:
        self._places, turns, self._axes = (np.array(part, dtype=float) for part in zip(*joints, strict=True))
        self._frames = Rotation.from_euler("xyz", turns).as_matrix()

    def tip(self, joints: Array) -> Array:
        """Return the tip's (4, 4) pose in the base frame, for joint angles in radians."""
        turns = self._frames @ Rotation.from_rotvec(self._axes * np.append(joints, 0)[:, None]).as_matrix()
        pose = np.eye(4)
        for place, turn in zip(self._places, turns, strict=True):
            pose[:3, 3] += pose[:3, :3] @ place
            pose[:3, :3] = pose[:3, :3] @ turn
        return pose


SO101_CHAIN = KinematicChain(  # From so101_new_calib.urdf in TheRobotStudio's SO-ARM100.
    ((0.0388353, 0, 0.0624), (pi, 0, -pi), _Z),
    ((-0.0303992, -0.0182778, -0.0542), (-pi / 2, -pi / 2, 0), _Z),
    ((-0.11257, -0.028, 0), (0, 0, pi / 2), _Z),
    ((-0.1349, 0.0052, 0), (0, 0, -pi / 2), _Z),
    ((0, -0.0611, 0.0181), (pi / 2, 0.0486795, pi), _Z),
    ((-0.0079, -0.000218121, -0.0981274), (0, pi, 0), _NONE),
)
# From omx_l.urdf in ROBOTIS's open_manipulator, with pan and roll turning as the SO-101's.
OMX_CHAIN = KinematicChain(
    ((-0.0095, 0, 0.0545), _NONE, (0, 0, -1)),
    ((0, 0, 0.042), _NONE, _Y),
    ((0.0375, 0, 0.09), _NONE, _Y),
    ((0.1275, 0, 0), _NONE, _Y),
    ((0.0287, 0, 0), _NONE, (-1, 0, 0)),
    ((0.0298, 0, 0.0175), (0, pi / 2, 0), _NONE),
)


@dataclass(frozen=True)
class LeaderModel:
    """A model of leader arm.

    Its joints have servo ids 1 to N and its trigger N + 1. Five-joint arms report their angles in the
    SO-101's convention.
    """

    name: str
    title: str
    bus: type[Bus]
    baud: int
    joints: tuple[str, ...] = FIVE_JOINTS
    signs: tuple[int, ...] = (1,) * 5
    zero_pose: tuple[float, ...] = (0.0,) * 5
    """The joint angles of the calibration pose, in degrees."""
    chain: KinematicChain | None = None
    lerobot_folders: tuple[str, ...] = ()
    """The folders in which LeRobot keeps its calibrations, if each arm has its own."""
    zero_tick: float = 0.0
    """A servo's reading at 0°, for arms without a LeRobot calibration."""
    trigger_degrees: tuple[float, float] | None = None
    """The trigger's open and closed angles, for arms without a LeRobot calibration."""
    quarter_turns: bool = False
    """Whether its offsets depend on assembly: they are multiples of 90°, found by calibration."""


LEADER_MODELS = {
    kind.name: kind
    for kind in (
        LeaderModel(
            "so101",
            "SO-101 leader",
            Feetech,
            1_000_000,
            chain=SO101_CHAIN,
            lerobot_folders=("so_leader", "so101_leader"),
        ),
        LeaderModel(
            "gello",
            "GELLO",
            Dynamixel,
            57_600,
            joints=tuple(f"joint{i}" for i in range(1, 8)),
            signs=(1,) * 7,
            zero_pose=(0, 0, 0, -90, 0, 90, 0),
            quarter_turns=True,
        ),
        LeaderModel(
            "omx",
            "OMX leader",
            Dynamixel,
            1_000_000,
            signs=(-1, 1, 1, 1, -1),
            chain=OMX_CHAIN,
            zero_tick=2048,
            trigger_degrees=(36, 0),
        ),
        LeaderModel(
            "koch", "Koch leader", Dynamixel, 1_000_000, chain=SO101_CHAIN, lerobot_folders=("koch_leader",)
        ),
    )
}
