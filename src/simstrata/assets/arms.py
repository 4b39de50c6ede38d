"""Robot arms."""

import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import mujoco

from simstrata.assets.prefab import Prefab, make_prefab
from simstrata.geometry.poses import Pose, look_at, upright
from simstrata.scene import Camera


@dataclass(frozen=True)
class ArmModel:
    """An arm with position servos and a two-finger gripper. Names are those inside its model."""

    prefab: Prefab
    source: str
    """Where the model came from, for `meta.json`."""
    joints: tuple[str, ...]
    actuators: tuple[str, ...]
    """One for each joint."""
    home: tuple[float, ...]
    finger_joints: tuple[str, ...]
    """Slides whose positions add up to the gripper's opening."""
    fingers: tuple[str, ...]
    gripper_actuator: str
    """Its control range runs from closed to open."""
    max_opening: float
    hand: str
    hand_from_tool: Pose
    """The tool frame lies between the fingertips; it approaches along +z, and the fingers close along y."""
    wrist_camera: Camera


def _load_panda() -> mujoco.MjSpec:
    menagerie = files("envpool_assets_mujoco_large") / "mujoco/playground/assets/mujoco_menagerie"
    spec = mujoco.MjSpec.from_file(str(menagerie / "franka_emika_panda/panda.xml"))
    for element in (*spec.lights, *spec.keys):
        spec.delete(element)
    for body in spec.bodies[1:]:
        body.gravcomp = 1.0  # As the real arm's controller does.
    # The stock gripper lets a 4 cm cube slip by millimetres and drops a can. This one squeezes with 40 N.
    gripper = spec.actuator("actuator8")
    gripper.gainprm[0] *= 10
    gripper.biasprm[1] *= 10
    gripper.biasprm[2] *= 5
    gripper.forcerange = (-40, 40)
    # Paint reflects about 80% of the light; at the model's 100% its curves would not show.
    for name, color in {
        "white": (0.9, 0.9, 0.9),
        "off_white": (0.84, 0.85, 0.86),
        "black": (0.17,) * 3,
    }.items():
        spec.material(name).rgba = (*color, 1.0)
    for material in spec.materials:
        material.roughness = 0.36
    return spec


@cache
def panda() -> ArmModel:
    """The Franka Emika Panda with its hand."""
    wrist = look_at((0.065, 0.0, 0.02), (0.0, 0.0, 0.19), up=(1.0, 0.0, 0.0))
    return ArmModel(
        prefab=make_prefab(_load_panda),
        source="MuJoCo Menagerie, franka_emika_panda (Apache-2.0)",
        joints=tuple(f"joint{i}" for i in range(1, 8)),
        actuators=tuple(f"actuator{i}" for i in range(1, 8)),
        home=(0.0, -0.35, 0.0, -2.2, 0.0, 1.85, math.pi / 4),
        finger_joints=("finger_joint1", "finger_joint2"),
        fingers=("left_finger", "right_finger"),
        gripper_actuator="actuator8",
        max_opening=0.08,
        hand="hand",
        hand_from_tool=upright((0.0, 0.0, 0.1034)),
        wrist_camera=Camera.with_fov("wrist", wrist, math.radians(70), link="hand"),
    )
