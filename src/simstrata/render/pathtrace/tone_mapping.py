"""ACES filmic tone mapping, with Stephen Hill's fit."""

import numpy as np

from simstrata.geometry.poses import Array

_INTO = np.array([[0.59719, 0.35458, 0.04823], [0.076, 0.90834, 0.01566], [0.0284, 0.13383, 0.83777]])
_BACK = np.array(
    [[1.60475, -0.53108, -0.07367], [-0.10208, 1.10813, -0.00605], [-0.00327, -0.07276, 1.07602]]
)
GAIN = 1.5
"""The input gain that leaves middle grey unchanged."""


def aces(light: Array) -> Array:
    """Tone-map linear scene light (..., 3) to linear display light."""
    v = np.maximum(light, 0) @ (GAIN * _INTO.T)
    shown: Array = (
        (v * (v + 0.0245786) - 0.000090537) / (v * (0.983729 * v + 0.432951) + 0.238081)
    ) @ _BACK.T
    return shown
