"""Blocks, toys and a sponge."""

from itertools import product

import numpy as np

from simstrata.assets.objects.builtin.design import Design, make_material
from simstrata.assets.objects.builtin.geometry import box_part, loft, revolve, rounded_box_rings
from simstrata.assets.objects.builtin.labels import Label, printed
from simstrata.assets.objects.builtin.surface_painter import SurfacePainter, smoothstep
from simstrata.assets.textures import foam, wood
from simstrata.geometry.mesh import join_meshes
from simstrata.scene import Texture


def foam_brick() -> Design:
    size = (52, 78, 51)
    top = foam((0.7, 0.29, 0.2)).pixels.astype(float)
    down, across = (np.mgrid[: len(top), : len(top)] + 0.5) / len(top)
    for y in (-22, 0, 22):  # The hollows of a brick, as dimples that are darker towards one side.
        x_off = (down - 0.5) * size[0]
        y_off = (across - 0.5) * size[1] - y
        top *= (1 - smoothstep(np.hypot(x_off, y_off), 7.4, 6.6) * (0.5 - 0.03 * x_off))[..., None]
    side = foam((0.7, 0.29, 0.2))
    panels = [side, side, Texture(top.astype(np.uint8))]
    return Design([printed(loft(rounded_box_rings(size, 2)), panels, 0.95, 0.1)], [box_part(size)])


def sponge() -> Design:
    surfaces = []
    for color, bottom, height in (((0.96, 0.82, 0.25), 0, 24), ((0.16, 0.42, 0.26), 22, 10)):
        face = foam(color, seed=bottom)
        edge = Texture(face.pixels[: 3 * height])
        rings = rounded_box_rings((62, 92, height), 2.4) + np.array([0, 0, bottom])
        surfaces.append(printed(loft(rings), [edge, edge, face], 1.0, 0.05))
    return Design(surfaces, [box_part((62, 92, 32))])


def wood_block() -> Design:
    size = (85, 85, 200)
    grain = wood((0.82, 0.66, 0.45), boards=1, gap=0.0, seed=3).pixels.transpose(1, 0, 2)
    down, across = np.mgrid[:256, :256]
    years = np.hypot(down + 40, across - 70) / 13
    shade = 0.96 - 0.16 * (0.5 + 0.5 * np.cos(2 * np.pi * (years + 0.3 * np.sin(years)))) ** 3
    end = Texture((shade[..., None] ** (0.7, 1, 1.3) * (204, 162, 110)).astype(np.uint8))
    panels = [Texture(grain[:512, :220]), Texture(grain[512:, 300:520]), end]
    return Design([printed(loft(rounded_box_rings(size, 1.5)), panels, 0.65, 0.3)], [box_part(size)])


def puzzle_cube() -> Design:
    colors = ["#d32b25", "#f5f3ec", "#1f58b8", "#f6d327", "#1f9c4c", "#f27d1c"]
    rng = np.random.default_rng(4)
    panels = []
    for _ in range(3):
        panel = Label(57, 57, "#161616")
        for x, y in product((9.5, 28.5, 47.5), repeat=2):
            panel.box(x, y, 15.6, 15.6, colors[rng.integers(6)], 2)
        panels.append(panel.texture())
    cubie = loft(rounded_box_rings((19, 19, 19), 1.1, steps=2))
    places = [
        np.array(place) for place in product((-19, 0, 19), (-19, 0, 19), (0, 19, 38)) if place != (0, 0, 19)
    ]
    mesh = join_meshes([cubie.transformed(offset=place) for place in places])
    return Design([printed(mesh, panels, 0.3)], [box_part((57, 57, 57))])


def tennis_ball() -> Design:
    radius = 32.35
    turn = np.linspace(0, np.pi, 25)
    rings = revolve(radius * np.stack([np.sin(turn).round(12), 1 - np.cos(turn)], axis=1), 40)
    t = np.linspace(0, 2 * np.pi, 600)
    seam = np.stack(
        [
            0.72 * np.cos(t) + 0.28 * np.cos(3 * t),
            0.72 * np.sin(t) - 0.28 * np.sin(3 * t),
            0.898 * np.sin(2 * t),
        ],
        1,
    )
    coat = SurfacePainter(rings, "#c9dc3a")
    coat.paint("#e4ef70", 0.3 + 0.22 * coat.noise(0.8)).paint("#a4b82a", 0.15 + 0.1 * coat.noise(3))
    away = coat.distance(radius * (seam + np.array([0, 0, 1])), 4)
    coat.paint("#8c9c28", 0.6 * smoothstep(away, 3.2, 1.4)).paint("#eeeee0", smoothstep(away, 1.7, 1.2))
    return Design([(loft(rings), make_material(coat.texture(), 1.0, 0.05))], [rings.reshape(-1, 3)])
