"""Household objects made by this package's own code."""

from simstrata.assets.builtin.forms import revolve, rounded, skin, spline, wall_parts
from simstrata.assets.hulls import small_hull
from simstrata.assets.model import ObjectModel, make_model
from simstrata.scene import Material

BUILTINS = ("apple", "bowl", "can")


def builtin_object(name: str) -> ObjectModel:
    if name == "apple":
        points = [(0, 6), (12, 0), (28, 10), (37.5, 42), (30, 66), (15, 72), (0, 62)]
        rings, mass = revolve(spline(points, 32) / 1000), 0.068
        parts = [small_hull(rings.reshape(-1, 3))]
    elif name == "can":
        rings, mass = revolve(rounded([(0, 0), (34, 0), (34, 102), (0, 102)], 1) / 1000), 0.349
        parts = [revolve([(0.034, 0), (0.034, 0.102)], 32).reshape(-1, 3)]
    else:
        outer, inner = (
            [(0.04, 0), (0.066, 0.022), (0.08, 0.055)],
            [(0.038, 0.005), (0.062, 0.024), (0.076, 0.055)],
        )
        rings, mass = revolve(rounded([(0, 0), *outer, *inner[::-1], (0, 0.005)], 0.004)), 0.147
        parts = [revolve([(0.04, 0), (0.04, 0.005)], 16).reshape(-1, 3), *wall_parts(outer, inner, 16)]
    surfaces = [(skin(rings), Material(color=(0.7, 0.15, 0.1)))]
    return make_model(f"builtin/{name}", surfaces, parts, mass, category=name, label=name, source="built in")
