"""Renderers by name."""

from pkgutil import resolve_name

from simstrata.errors import unknown
from simstrata.render.effects.distorting import Distorting
from simstrata.render.frames import Renderer
from simstrata.scene import Scene

DEFAULT = "cpu"
AUTO = "auto"
"""The run's own renderer, or else the default. It never depends on the machine."""
RENDERERS = {
    "cpu": "simstrata.render.cpu.renderer:CpuRenderer",
    "gl": "simstrata.render.gl.renderer:GlRenderer",
    "pathtrace": "simstrata.render.pathtrace.renderer:PathRenderer",
}
"""They are imported when they are used, as Numba alone takes half a second."""


def check_renderer_name(name: str) -> str:
    if name != AUTO and name not in RENDERERS:
        raise unknown("renderer", name, [AUTO, *RENDERERS])
    return name


def usable_renderer(name: str) -> str:
    """The same name, once that renderer has shown that it starts here."""
    if name != "cpu":
        make_renderer(name, Scene(entities=(), links=(), shapes=()))
    return name


def make_renderer(name: str, scene: Scene) -> Renderer:
    chosen = DEFAULT if check_renderer_name(name) == AUTO else name
    return Distorting(scene, resolve_name(RENDERERS[chosen])(scene))
