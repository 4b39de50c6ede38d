"""The CPU rasteriser: Numba kernels that work on eight triangles or eight pixels at a time."""
