"""What differs from one attempt's picking and placing to the next."""

from dataclasses import dataclass

import numpy as np

from simstrata.geometry.poses import Array

LEAST_LIFT = 0.03


@dataclass(frozen=True)
class Variation:
    stand_off: float
    """How far from the object the straight approach begins, in metres."""
    lateral: float
    """How far the free path bows to the left, in metres."""
    lift_factor: float
    """The lift, as a multiple of the clearance."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Variation":
        return cls(rng.uniform(0.06, 0.11), rng.uniform(-0.04, 0.04), rng.uniform(1.0, 1.5))

    def lift(self, clearance: float) -> float:
        return max(self.lift_factor * clearance, LEAST_LIFT)

    def bow(self, start: Array, end: Array) -> tuple[float, float, float]:
        """Aside and a little upwards, in proportion to a short path's length."""
        x, y = end[:2] - start[:2]
        scale = self.lateral / max(float(np.hypot(x, y)), 0.2)
        return -y * scale, x * scale, min(0.1 * float(np.hypot(x, y)), 0.03)
