"""Where a gripper can hold an object: found by search, tried in physics, or saved by the user."""

from simstrata.grasps.files import Entry, GraspFile
from simstrata.grasps.grasp import Grasp, NoGraspError, grasps_digest
from simstrata.grasps.library import (
    generate_grasps,
    grasp_at,
    graspable_poses,
    grasps_for,
    saved_grasps,
    try_grasp,
)
from simstrata.grasps.trials import Trial

__all__ = [
    "Entry",
    "Grasp",
    "GraspFile",
    "NoGraspError",
    "Trial",
    "generate_grasps",
    "grasp_at",
    "graspable_poses",
    "grasps_digest",
    "grasps_for",
    "saved_grasps",
    "try_grasp",
]
