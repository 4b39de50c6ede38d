"""`adapt`: making a simulation package draw with `simstrata.Renderer`.

Each package opens a GL context in its own way, and then calls MuJoCo's `mjr_` functions. Only those two steps
are replaced, so its cameras, options, markers and image conventions stay its own.
"""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal, NoReturn, Self

from simstrata.utils.errors import InputError, unknown_name_error


def adapt(package: Literal["gymnasium", "robosuite", "dm_control"]) -> None:
    """Make a package draw all its images on the CPU, with no GL. Call it before you import the package.

    It holds for this process and those forked from it, and sets `MUJOCO_GL` to `disable`.

    Args:
        package: `gymnasium` for its MuJoCo environments and Meta-World, `robosuite` for that and LIBERO, or
            `dm_control` for that and gym-aloha.
    """
    if package not in _ADAPTERS:
        raise unknown_name_error("package", package, _ADAPTERS)
    if find_spec(package) is None:
        raise InputError(f"{package} is not installed: pip install {package}")
    os.environ["MUJOCO_GL"] = "disable"
    from simstrata.adapters.render_context import replace_mujoco_functions  # MuJoCo reads that on import.

    replace_mujoco_functions()
    _ADAPTERS[package]()


class _NoContext:
    """Stands in for each package's GL context."""

    terminated = True

    def __init__(self, *size: int, **options: int) -> None:
        self._kept: list[object] = []
        self.keep_alive = self._kept.append

    def make_current(self) -> Self:
        return self

    def call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords)

    def to_pixels(self, buffer: Any) -> Any:
        return buffer[::-1]

    def __enter__(self) -> Self:
        return self

    def _do_nothing(self, *arguments: object) -> None:
        pass

    __exit__ = free = increment_refcount = decrement_refcount = _do_nothing


def _adapt_gymnasium() -> None:
    def open_context(viewer: Any, width: int, height: int) -> None:
        viewer.opengl_context = _NoContext()

    def refuse_window(*arguments: object) -> NoReturn:
        raise InputError('A window needs GL. After simstrata.adapt, use render_mode="rgb_array".')

    rendering: Any = import_module("gymnasium.envs.mujoco.mujoco_rendering")
    rendering.OffScreenViewer._get_opengl_backend = open_context
    rendering.WindowViewer = refuse_window


def _adapt_robosuite() -> None:
    for backend in ("EGL", "OSMesa", "GLFW"):  # Importing any of these modules would load a GL library.
        module = ModuleType(f"robosuite.renderers.context.{backend.lower()}_context")
        setattr(module, f"{backend}GLContext", _NoContext)
        sys.modules[module.__name__] = module
    try:
        bindings: Any = import_module("robosuite.utils.binding_utils")
    except ImportError as error:
        if error.name != "cv2" and "libGL" not in str(error):
            raise
        raise InputError(
            f"robosuite imports OpenCV, which cannot load here ({error}). Use its build without GL: "
            "pip uninstall -y opencv-python && pip install opencv-python-headless"
        ) from error
    finally:
        os.environ["MUJOCO_GL"] = "disable"  # robosuite sets it to egl, which child processes would load.
    bindings.GLContext = _NoContext


def _adapt_dm_control() -> None:
    backend: Any = import_module("dm_control._render")
    backend.Renderer = _NoContext


_ADAPTERS = {"gymnasium": _adapt_gymnasium, "robosuite": _adapt_robosuite, "dm_control": _adapt_dm_control}
