"""The CPU rasteriser: Numba kernels that work on sixteen triangles or sixteen pixels at a time."""
