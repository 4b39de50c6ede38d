"""MobilityGen's file names and conventions, shared by the export and the import."""

from pathlib import Path

import numpy as np

from simstrata.scene import Scene

CONFIG = "config.json"
STAGE = "stage.usd"
MAP = "occupancy_map"
COMMON = "state/common"
PACKAGED_STAGE = "stage.usdz"
"""Isaac Sim writes this in place of `STAGE` for a scene that was packaged, and opens it first."""
OVERRIDES = "sensor_overrides.usda"
ROBOT_PRIM = "/World/robot"
"""The prim at which a stage may hold the robot as it was when saved. It is not part of the scene."""
EXTRAS = "simstrata.json"
"""An extra file for what the format cannot store, such as intrinsics and the names of joints and ids."""
STEP = 0.005
"""The timestep by which files are numbered, in seconds."""
STEREO = {"front_left": "robot.front_camera.left", "front_right": "robot.front_camera.right"}
"""The keys of the stereo cameras on robots without a sensor rig, which MobilityGen's examples read."""
RIG = "robot.sensor_rig"
USD_FROM_CAMERA = np.diag([1.0, -1.0, -1.0, 1.0])
"""The change to USD's camera axes, which look along -z with y up. It is its own inverse."""

ROBOTS = {"jetbot": "Jetbot", "carter": "Carter", "spot": "Spot", "h1": "H1"}
SCENARIOS = {
    "random_path": "RandomPathFollowingScenario",
    "random_acceleration": "RandomAccelerationScenario",
    "keyboard": "KeyboardTeleoperationScenario",
    "gamepad": "GamepadTeleoperationScenario",
}


def is_recording(path: Path) -> bool:
    """Return whether a folder is a MobilityGen recording."""
    return (path / CONFIG).is_file() and (path / "state").is_dir()


def joint_order(scene: Scene, robot: str) -> list[int]:
    """Return the columns of a robot's joints in Isaac Sim's order, which is breadth first.

    It assumes that a leg's joints are consecutive and share the first word of their names.
    """
    own = {
        i: j.name.partition("/")[2].partition("_")[0]
        for i, j in enumerate(scene.joints)
        if j.name.startswith(f"{robot}/")
    }
    return sorted(own, key=lambda column: sum(i < column and limb == own[column] for i, limb in own.items()))
