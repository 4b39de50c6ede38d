"""Generated textures. Each tiles without a seam and depends only on its arguments."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import fft

from simstrata.geometry.poses import Array, Vector
from simstrata.scene import Texture


def _noise(rng: np.random.Generator, size: int, across: float, down: float) -> Array:
    """Smooth periodic noise of unit variance, with features about this many pixels across and down."""
    spectrum = fft.rfft2(rng.standard_normal((size, size), dtype=np.float32))
    spectrum *= np.exp(-((2 * down * fft.fftfreq(size)[:, None]) ** 2)).astype(np.float32)
    spectrum *= np.exp(-((2 * across * fft.rfftfreq(size)) ** 2)).astype(np.float32)
    spectrum[0, 0] = 0
    noise: Array = fft.irfft2(spectrum)
    noise /= noise.std()
    return noise


def _tinted(brightness: Array, color: Vector, warmth: float = 0.0) -> Texture:
    """With `warmth`, darker places lose more blue than red, as stains do."""
    channels = [color[c] * (1 + (brightness - 1) * (1 + warmth * (c - 1))) for c in range(3)]
    return Texture((np.clip(np.stack(channels, axis=-1), 0, 1) * 255 + 0.5).astype(np.uint8))


@lru_cache(maxsize=8)
def wood(color: Vector, boards: int = 8, gap: float = 0.1, seed: int = 0, size: int = 1024) -> Texture:
    """Boards that run from left to right; `gap` is how dark their joints are, from 0 to 1."""
    rng = np.random.default_rng(seed)
    rows = np.arange(size, dtype=np.float32)[:, None]
    rings = rows / size * 90 + 1.7 * _noise(rng, size, size / 3, size / 22) + 0.1 * _noise(rng, size, 30, 4)
    grain = 0.035 * _noise(rng, size, size / 4, 9) + 0.016 * _noise(rng, size, 22, 1)
    brightness = 1.03 + grain - 0.1 * (0.5 + 0.5 * np.cos(2 * np.pi * rings)) ** 2
    edges = np.linspace(0, size, boards + 1).astype(int)
    for top, bottom in pairwise(edges):
        board = brightness[top:bottom] * (1 + rng.uniform(-0.045, 0.045) * (1 + 2 * gap))
        board[: max(size // 512, 1)] *= 1 - gap
        board[:, : max(size // 512, 1)] *= 1 - gap
        brightness[top:bottom] = np.roll(board, rng.integers(size), axis=1)
    return _tinted(brightness, color, warmth=0.3)


@lru_cache(maxsize=8)
def plaster(color: Vector, seed: int = 0, size: int = 256) -> Texture:
    """A painted wall."""
    rng = np.random.default_rng(seed)
    return _tinted(1 + 0.005 * _noise(rng, size, 30, 30) + 0.009 * _noise(rng, size, 1.5, 1.5), color)
