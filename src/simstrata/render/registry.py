"""Renderers by name."""

from simstrata.errors import unknown
from simstrata.render.frames import Renderer
from simstrata.scene import Scene


def resolve_renderer(name: str) -> str:
    """The renderer that a name stands for on this machine."""
    if name not in ("auto", "cpu"):
        raise unknown("renderer", name, ("auto", "cpu"))
    return "cpu"


def make_renderer(name: str, scene: Scene) -> Renderer:
    resolve_renderer(name)
    from simstrata.render.cpu.renderer import CpuRenderer  # Numba takes half a second to import.

    return CpuRenderer(scene)
