"""Scenarios in which a person steers the robot from the browser."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from simstrata.drivers.navigation import Steering
from simstrata.rollout import Simulation
from simstrata.tasks.driving.scenario import Scenario
from simstrata.utils.errors import InputError


class ManualScenario(Scenario):
    """The base class of scenarios that a person steers, which run only under `simstrata drive`."""

    def time_limit(self) -> float:
        return 3600.0

    def steer(
        self,
        simulation: Simulation,
        rng: np.random.Generator,
        read_input: Callable[[], tuple[float, float]] | None = None,
    ) -> Steering:
        """Yield a person's commands. `read_input` returns the forward and left-turn inputs, from -1 to 1."""
        if read_input is None:
            raise self.needs_a_person()
        file = self.model.file
        while True:
            forward, turn_input = read_input()
            yield forward * file.max_speed, turn_input * file.max_turn_rate

    @classmethod
    def needs_a_person(cls) -> InputError:
        """Return the error that tells the user to run this scenario with `simstrata drive`."""
        return InputError(f"A person steers this. Run: simstrata drive --scenario {cls.name}")


class Keyboard(ManualScenario):
    """W and S drive, and A and D turn."""

    name: ClassVar[str] = "keyboard"


class Gamepad(ManualScenario):
    """The left stick drives, and the right stick turns."""

    name: ClassVar[str] = "gamepad"
