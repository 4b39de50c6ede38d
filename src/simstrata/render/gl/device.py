"""This process's OpenGL context, and the shader programs that its renderers share."""

import ctypes
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from simstrata.render.cpu import ambient_occlusion, antialias, lanes, lighting, shadow_maps, tables, textures
from simstrata.utils.errors import InputError

DEVICE = "SIMSTRATA_GL_DEVICE"
"""The environment variable that selects the EGL device, numbered from 0."""
_CONSTANTS = {
    "BLEND": textures.BLEND,
    "BLOCK_BITS": tables.BLOCK_BITS,
    "CONTRAST": antialias.CONTRAST,
    "EDGE_REACH": antialias.REACH,
    "LANES": lanes.LANES,
    "SHOULDER": lighting.SHOULDER,
    "SHADOW_NEAR": shadow_maps.NEAR,
    "HOLLOW_REACH": ambient_occlusion.REACH,
    "HOLLOW_STRENGTH": ambient_occlusion.STRENGTH,
    "DARKEST": ambient_occlusion.DARKEST,
}
_SHADERS = Path(__file__).with_name("shaders")


def _source(name: str) -> str:
    text = (_SHADERS / name).read_text(encoding="utf-8")
    text = re.sub(r"#include (\w+)", lambda m: (_SHADERS / f"{m[1]}.glsl").read_text(encoding="utf-8"), text)
    return "#version 430\n" + "".join(f"#define {key} {value}\n" for key, value in _CONSTANTS.items()) + text


class Program:
    """A shader program that sets only the uniforms that have changed, since each costs microseconds."""

    def __init__(self, compiled: Any) -> None:
        self.compiled = compiled
        self._values = dict[str, Any]()

    def set(self, **uniforms: Any) -> None:
        for name, value in uniforms.items():
            if self._values.get(name) != value:
                self.compiled[name].value = self._values[name] = value


class Device:
    """A headless OpenGL 4.3 context with the compiled shaders."""

    def __init__(self) -> None:
        try:
            import moderngl
        except ImportError as error:
            raise InputError(
                'The gl renderer needs an extra. In simstrata\'s folder, run: pip install ".[gl]"'
            ) from error
        if not (index := os.environ.get(DEVICE) or "0").isdecimal():
            raise InputError(f"{DEVICE} takes the number of a device, from 0, not {index!r}.")
        settings: dict[str, Any] = {"backend": "egl", "libgl": "libGL.so.1", "libegl": "libEGL.so.1"}
        settings["device_index"] = int(index)
        try:
            self.gl: Any = moderngl.create_context(430, standalone=True, **settings)
        except Exception as error:  # ModernGL raises no more specific type.
            advice = "It needs a graphics driver with EGL, and on Debian the packages libegl1 and libgl1"
            raise InputError(f"The gl renderer found no OpenGL 4.3: {error}. {advice}.") from error
        self.gl.gc_mode = "context_gc"
        self._lock = threading.RLock()
        self.name = str(self.gl.info["GL_RENDERER"])
        self.is_software = bool(re.search("llvmpipe|softpipe|swrast|swiftshader", self.name, re.I))
        self.spare_buffers: list[Any] = []
        self.gl.enable(moderngl.DEPTH_TEST)
        self.flush = ctypes.CDLL(settings["libgl"]).glFlush
        """Makes the GPU start on the queued commands."""
        try:
            self.visibility = Program(self.gl.program(_source("visibility.vert"), _source("visibility.frag")))
            self._kernels = {
                p.stem: Program(self.gl.compute_shader(_source(p.name))) for p in _SHADERS.glob("*.comp")
            }
        except moderngl.Error as error:
            raise InputError(
                f"{self.name} cannot run the gl renderer: {' '.join(str(error).split())[:600]}"
            ) from error

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this context current, then restore the previous one, which may be MuJoCo's."""
        with self._lock, self.gl:
            self.gl.gc()
            yield

    def buffer_of(self, size: int) -> Any:
        """Return a buffer of at least `size` bytes, reusing a spare one if possible."""
        while self.spare_buffers:
            if (buffer := self.spare_buffers.pop()).size >= size:
                return buffer
        return self.gl.buffer(reserve=size + size // 8, dynamic=True)

    def run(self, kernel: str, threads: tuple[int, int], **uniforms: Any) -> None:
        """Run a compute shader on at least `threads` (x, y) threads. Later commands see its writes."""
        self._kernels[kernel].set(**uniforms)
        group = (64, 1) if kernel == "place" else (16, 8)
        self._kernels[kernel].compiled.run(-(-threads[0] // group[0]), -(-threads[1] // group[1]))
        self.gl.memory_barrier()


@cache
def device() -> Device:
    """Return this process's `Device`, creating it on first use."""
    return Device()
