"""Driving scenarios: tasks for one mobile robot."""

from simstrata.drivers.navigation import Steering
from simstrata.tasks.driving.manual import Gamepad, Keyboard
from simstrata.tasks.driving.random_acceleration import RandomAcceleration
from simstrata.tasks.driving.random_path import RandomPath
from simstrata.tasks.driving.scenario import Scenario

SCENARIOS: dict[str, type[Scenario]] = {
    kind.name: kind for kind in (RandomPath, RandomAcceleration, Keyboard, Gamepad)
}

__all__ = ["SCENARIOS", "RandomAcceleration", "RandomPath", "Scenario", "Steering"]
