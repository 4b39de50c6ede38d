"""The names and conventions that exports and imports share."""

from pathlib import Path

import numpy as np

from simstrata.scene import Scene

CONFIG, STAGE, MAP, COMMON = "config.json", "stage.usd", "occupancy_map", "state/common"
PACKAGED_STAGE = "stage.usdz"
"""Isaac Sim writes this in place of `STAGE` for a scene that was packaged, and opens it first."""
OVERRIDES = "sensor_overrides.usda"
ROBOT_PRIM = "/World/robot"
"""A stage may hold the robot as it stood when it was saved. That is no part of the scene."""
EXTRAS = "simstrata.json"
"""What the format has no place for: the rate, lenses, and the names of joints and ids."""
STEP = 0.005
"""Seconds. Files are numbered in these."""
STEREO = {"front_left": "robot.front_camera.left", "front_right": "robot.front_camera.right"}
"""The cameras of its robots that have no rig, whose keys its examples ask for."""
RIG = "robot.sensor_rig"
USD_FROM_CAMERA = np.diag([1.0, -1.0, -1.0, 1.0])
"""Its cameras look along -z, with y up. This is its own inverse."""

ROBOTS = {"jetbot": "Jetbot", "carter": "Carter", "spot": "Spot", "h1": "H1"}
SCENARIOS = {
    "random_path": "RandomPathFollowingScenario",
    "random_acceleration": "RandomAccelerationScenario",
    "keyboard": "KeyboardTeleoperationScenario",
    "gamepad": "GamepadTeleoperationScenario",
}


def is_recording(path: Path) -> bool:
    return (path / CONFIG).is_file() and (path / "state").is_dir()


def joint_order(scene: Scene, robot: str) -> list[int]:
    """The columns of a robot's joints in Isaac Sim's order, which is breadth first.

    A leg's joints follow each other and share the first word of their names.
    """
    own = {
        i: j.name.partition("/")[2].partition("_")[0]
        for i, j in enumerate(scene.joints)
        if j.name.startswith(f"{robot}/")
    }
    return sorted(own, key=lambda column: sum(i < column and limb == own[column] for i, limb in own.items()))
