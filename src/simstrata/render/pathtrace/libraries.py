"""Mitsuba and Intel's denoiser, on no more threads than this process may use."""

import os
from functools import cache
from typing import Any

import numpy as np

from simstrata.errors import InputError
from simstrata.geometry.poses import Array


@cache
def mitsuba() -> Any:
    """Its scalar variant, which needs neither LLVM nor a GPU."""
    threads = os.environ.get("OMP_NUM_THREADS", "")  # Workers have it.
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
    return mitsuba().load_dict(description, parallel=False, optimize=False)


def transform(matrix: Array) -> Any:
    return mitsuba().ScalarTransform4f(matrix.tolist())


def rgb(color: Any) -> dict[str, Any]:
    return {"type": "rgb", "value": [float(part) for part in color]}


def denoised(light: Array, albedo: Array, normals: Array) -> Array:
    from pyoidn import denoise

    clean: Array = denoise(light, np.clip(albedo, 0, 1), normals, hdr=True, quality="balanced")
    return clean
