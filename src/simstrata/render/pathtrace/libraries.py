"""Wrappers for Mitsuba and Intel Open Image Denoise, limited to this process's thread count."""

import os
from functools import cache
from typing import Any

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.utils.errors import InputError


@cache
def mitsuba() -> Any:
    """Import and return Mitsuba, set to its scalar variant, which needs neither LLVM nor a GPU."""
    threads = os.environ.get("OMP_NUM_THREADS", "")  # Set in worker processes.
    if threads.isdecimal():
        os.environ.setdefault("OIDN_NUM_THREADS", threads)
        os.environ.setdefault("OIDN_SET_AFFINITY", "0")
    try:
        import drjit
        import mitsuba as library
        import pyoidn  # noqa: F401
    except ImportError as error:
        raise InputError(
            'The pathtrace renderer needs an extra. In simstrata\'s folder, run: pip install ".[pathtrace]"'
        ) from error
    if threads.isdecimal():
        drjit.set_thread_count(int(threads))
    library.set_variant("scalar_rgb")
    library.logger().set_log_level(library.LogLevel.Error)
    return library


def load(description: dict[str, Any]) -> Any:
    """Create a Mitsuba object from its dictionary description."""
    return mitsuba().load_dict(description, parallel=False, optimize=False)


def transform(matrix: Array) -> Any:
    """Convert a (4, 4) matrix to a Mitsuba transform."""
    return mitsuba().ScalarTransform4f(matrix.tolist())


def rgb(color: Any) -> dict[str, Any]:
    """Return Mitsuba's description of a linear RGB colour."""
    return {"type": "rgb", "value": [float(part) for part in color]}


def denoised(light: Array, albedo: Array, normals: Array) -> Array:
    """Denoise an HDR image, guided by its albedo and normals."""
    from pyoidn import denoise

    clean: Array = denoise(light, np.clip(albedo, 0, 1), normals, hdr=True, quality="balanced")
    return clean
