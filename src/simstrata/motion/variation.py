"""Random variation of pick and place motions between attempts."""

from dataclasses import dataclass

import numpy as np

from simstrata.geometry.poses import Array

LEAST_LIFT = 0.03


@dataclass(frozen=True)
class Variation:
    """One attempt's random approach distance, path curvature and lift height."""

    stand_off: float
    """How far from the object the straight approach begins, in metres."""
    lateral: float
    """The sideways offset of the middle of the free path, in metres to the left."""
    lift_factor: float
    """The lift height, as a multiple of the clearance."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Variation":
        """Sample a variation."""
        return cls(rng.uniform(0.06, 0.11), rng.uniform(-0.04, 0.04), rng.uniform(1.0, 1.5))

    def lift(self, clearance: float) -> float:
        """Return the lift height for a required clearance, in metres."""
        return max(self.lift_factor * clearance, LEAST_LIFT)

    def bow(self, start: Array, end: Array) -> tuple[float, float, float]:
        """Return a `Move.bow` offset: sideways and a little upwards, scaled down for a short path."""
        x, y = end[:2] - start[:2]
        distance = float(np.hypot(x, y))
        scale = self.lateral / max(distance, 0.2)
        return -y * scale, x * scale, min(0.1 * distance, 0.03)
