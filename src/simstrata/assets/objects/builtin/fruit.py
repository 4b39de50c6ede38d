"""Fruit."""

import numpy as np
from numpy.typing import ArrayLike

from simstrata.assets.meshes.surface import Surface
from simstrata.assets.objects.builtin.design import Design, make_material
from simstrata.assets.objects.builtin.geometry import loft, revolve, spline, sweep, tube_parts
from simstrata.assets.objects.builtin.surface_painter import SurfacePainter, smoothstep
from simstrata.geometry.mesh import join_meshes
from simstrata.geometry.poses import Array


def _body(profile: ArrayLike, lobes: int = 0, depth: float = 0.0, sides: int = 40) -> Array:
    """Return the rings of a revolved profile, with lobes that are strongest at the shoulders."""
    rings = revolve(spline(profile, 32), sides)
    turn = np.arctan2(rings[..., 1], rings[..., 0])
    along = np.linspace(0, 1, len(rings))[:, None]
    wave = np.cos(lobes * turn + 0.6 * np.sin(2 * turn)) + 0.5 * np.sin(turn + 1)
    swell = depth * wave * np.sin(np.pi * along) * (0.15 + np.abs(2 * along - 1) ** 1.5) * 3
    middle = rings.mean((0, 1))
    swollen: Array = middle + (rings - middle) * (1 + swell)[..., None]
    return swollen


def _cleft(rings: Array, depth: float) -> Array:
    """Add the groove that runs down a stone fruit, in place, and return the rings."""
    turn = np.arctan2(rings[..., 1], rings[..., 0])
    rings[..., :2] *= 1 - depth * np.exp(-np.abs(turn - np.pi / rings.shape[1]) / 0.16)[..., None]
    return rings


def _stalk(points: ArrayLike, radius: float, color: str = "#54381e") -> Surface:
    radii = radius * np.array([1.2, 0.9, 0.85, 0.85, 1.0, 1.3])[:, None]
    return loft(sweep(spline(points, 6), radii, 8)), make_material(color, 0.8)


def _sepals(path: ArrayLike, count: int, width: float, color: str) -> list[Surface]:
    """Return a star of pointed leaves, each following a (radius, height) path."""
    radii, heights = spline(path, 7).T
    widths = width * np.array([0.5, 0.9, 1.0, 0.85, 0.6, 0.33, 0.06])
    leaves = []
    for k in range(count):
        turn = 2 * np.pi * k / count + 0.18 * np.sin(5 * k) + 0.012 * np.sin(3 * k) * radii
        curl = (1 + np.sin(7 * k)) * np.linspace(0, 1, 7) ** 3
        spine = np.stack([radii * np.cos(turn), radii * np.sin(turn), heights + curl], axis=1)
        across = (-np.sin(turn[0]), np.cos(turn[0]), 0)
        leaves.append(loft(sweep(spine, np.stack([widths, np.full(7, 0.5)], axis=1), 6, across)))
    return [(join_meshes(leaves), make_material(color, 0.6))]


def _fruit(rings: Array, coat: SurfacePainter, roughness: float, *extras: Surface) -> Design:
    return Design([(loft(rings), make_material(coat.texture(), roughness)), *extras], [rings.reshape(-1, 3)])


def apple() -> Design:
    profile = [(0, 7), (6, 4), (14, 0), (25, 7), (34, 24), (37.5, 44), (32, 63), (18, 71), (7, 66), (0, 59)]
    rings = _body(profile, 5, 0.012)
    coat = SurfacePainter(rings, "#b5201f")
    blush = coat.noise(45) * 0.35 + coat.y / 45 + 0.3 * coat.streaks(70, 0.3) + 0.2 * coat.streaks(160, 0.08)
    coat.paint("#dc8a38", 0.8 * smoothstep(blush, -0.3, 1.7)).paint(
        "#7c1018", 0.7 * smoothstep(blush, -0.2, -1.6)
    )
    coat.paint("#b4ad45", smoothstep(coat.along + 0.015 * coat.streaks(40, 0.3), 0.82, 0.95))
    coat.paint("#efd08a", 0.6 * smoothstep(coat.noise(0.9), 2.2, 2.9)).paint(
        "#40301a", smoothstep(coat.along, 0.04, 0.01)
    )
    return _fruit(rings, coat, 0.33, _stalk([(0, 0, 58), (0, 1, 66), (1, 4, 72.5)], 1.3))


def tomato() -> Design:
    profile = [(0, 1), (10, 0), (23, 6), (31, 20), (31.5, 33), (25, 46), (14, 51), (6, 49), (0, 47)]
    rings = _body(profile, 6, 0.015, sides=48)
    coat = SurfacePainter(rings, "#d02a17")
    coat.paint("#e5581c", 0.8 * smoothstep(coat.along + 0.04 * coat.streaks(18, 0.5), 0.6, 1.0))
    coat.paint("#b81a12", 0.5 * smoothstep(coat.noise(25), 0, 2)).paint(
        "#c9a23a", smoothstep(coat.along, 0.93, 1.0)
    )
    leaves = _sepals([(0, 48.5), (7, 51), (14, 52.6), (21, 51)], 6, 2.6, "#48722a")
    return _fruit(
        rings, coat, 0.24, *leaves, _stalk([(0, 0, 47), (0, 0.5, 52), (1, 2.5, 56)], 1.8, "#5c8032")
    )


def orange() -> Design:
    profile = [(0, 0.5), (10, 1), (26, 10), (36.5, 35), (26, 61), (11, 70), (4, 70.3), (0, 69.5)]
    rings = _body(profile, 7, 0.003)
    coat = SurfacePainter(rings, "#f08418", (768, 384))
    coat.paint("#f7a023", 0.7 * smoothstep(coat.noise(30), -1, 2)).paint(
        "#cf6210", 0.5 * smoothstep(coat.noise(1), 0.2, 2)
    )
    coat.paint("#c77a1c", 0.7 * smoothstep(coat.along + 0.015 * coat.streaks(14, 1), 0.94, 0.99))
    return _fruit(rings, coat, 0.42, *_sepals([(0, 70.4), (2, 70.8), (4.2, 70.6)], 5, 1.6, "#66772c"))


def lemon() -> Design:
    profile = [(0, 0), (4.5, 1.5), (10, 6), (21, 15), (27, 33), (21, 51), (10, 60), (5, 65), (0, 68)]
    rings = _body(profile, 3, 0.008)
    coat = SurfacePainter(rings, "#f2d028")
    coat.paint("#f7e04a", 0.7 * smoothstep(coat.noise(22), -1, 2)).paint(
        "#d0a818", 0.45 * smoothstep(coat.noise(1), 0.2, 2)
    )
    coat.paint("#b5b830", 0.7 * smoothstep(np.abs(coat.along - 0.5), 0.38, 0.5))
    coat.paint("#6d6a26", smoothstep(coat.along, 0.03, 0.02))
    return _fruit(rings[..., [1, 2, 0]], coat, 0.4)


def peach() -> Design:
    profile = [(0, 1), (9, 0), (22, 9), (30, 30), (25, 50), (14, 58), (5, 56), (0, 52)]
    rings = _cleft(_body(profile, 2, 0.01, sides=48), 0.07)
    coat = SurfacePainter(rings, "#f3b458")
    blush = 0.4 * coat.noise(28) + 0.18 * coat.noise(3) + (coat.z - 22 - coat.y) / 30
    coat.paint("#e5693c", smoothstep(blush, -0.9, 0.6)).paint("#b43532", 0.85 * smoothstep(blush, 0.2, 1.7))
    coat.paint("#f6d9b8", 0.1 + 0.05 * coat.noise(0.8))
    return _fruit(rings, coat, 0.85, _stalk([(0, 0, 51), (0, 0.2, 54), (0, 0.8, 56)], 1.6))


def plum() -> Design:
    profile = [(0, 1), (8, 0), (19, 8), (26, 27), (21, 44), (11, 51), (4, 50), (0, 47.5)]
    rings = _cleft(_body(profile, 2, 0.008, sides=48), 0.05)
    coat = SurfacePainter(rings, "#4d1634")
    coat.paint("#8c2238", 0.8 * smoothstep(coat.noise(30) + 0.3 * coat.streaks(60, 0.3), -0.3, 2))
    coat.paint("#77709e", 0.4 * smoothstep(coat.noise(14) + 0.4 * coat.noise(2.5), -0.8, 2))
    coat.paint("#cf9a72", 0.4 * smoothstep(coat.noise(0.7), 2.1, 2.9))
    return _fruit(rings, coat, 0.36, _stalk([(0, 0, 47), (0, 0.2, 50), (0, 1, 52)], 0.9))


def pear() -> Design:
    profile = [(0, 4), (6, 2), (14, 0), (27, 9), (33, 28), (28, 48), (19, 64), (14.5, 80), (8, 90), (0, 91)]
    rings = _body(profile, 3, 0.008)
    rings[..., 1] += 4 * (rings[..., 2] / 90) ** 3
    coat = SurfacePainter(rings, "#aab83c")
    coat.paint("#d5c84c", smoothstep(0.4 * coat.noise(35) - coat.z / 40, -1.8, 0.4))
    coat.paint(
        "#cc7138", 0.6 * smoothstep(coat.x + coat.y - 0.5 * np.abs(coat.z - 32) + 3 * coat.noise(4), 18, 50)
    )
    russet = coat.noise(0.9) + 0.3 * coat.noise(8) + 4 * smoothstep(np.abs(coat.along - 0.5), 0.36, 0.52)
    coat.paint("#84692c", 0.65 * smoothstep(russet, 1.4, 2.6))
    stalk = _stalk([(0, 4, 89), (0, 5, 95), (0, 8.5, 100)], 1.5)
    parts = [rings[:21].reshape(-1, 3), rings[20:].reshape(-1, 3)]
    return Design(_fruit(rings, coat, 0.45, stalk).surfaces, parts)


def strawberry() -> Design:
    profile = [(0, 0), (6, 2.5), (14, 14), (20.5, 29), (21.5, 39), (16, 48), (7, 50), (0, 49)]
    rings = _body(profile, 3, 0.012)
    coat = SurfacePainter(rings, "#cf1d24")
    coat.paint("#ea6a3c", 0.8 * smoothstep(coat.along + 0.02 * coat.noise(6), 0.72, 0.95))
    share = np.abs(coat.points[:, 0, 0] - coat.points[:, 256, 0]).cumsum()
    rows = np.searchsorted(share, (np.arange(190) + 0.5) / 190 * share[-1])
    seeds = coat.distance(coat.points[rows, (np.arange(190) * 0.381966 % 1 * 512).astype(int)], 3)
    coat.paint("#8c0c18", 0.7 * smoothstep(seeds, 2.1, 0.7)).paint("#ecc95c", smoothstep(seeds, 0.8, 0.45))
    leaves = _sepals([(0, 50), (7, 51.5), (13, 51.3), (19, 48.5)], 8, 3.4, "#3f7a2c")
    standing = _fruit(
        rings, coat, 0.28, *leaves, _stalk([(0, 0, 49), (0, 0.3, 52), (0, 1, 55)], 1.2, "#5f8f38")
    )
    # It lies on its tapering side.
    c = np.cos(1.95)
    s = np.sin(1.95)
    tipped = np.array([[1, 0, 0], [0, -c, s], [0, -s, -c]])
    surfaces = [(mesh.transformed(tipped), material) for mesh, material in standing.surfaces]
    return Design(surfaces, [standing.parts[0] @ tipped.T])


def banana() -> Design:
    along = np.linspace(0, 1, 40)
    path = spline([(24, -96, 0), (-4, -58, 0), (-17, 0, 0), (-5, 56, 0), (27, 96, 0)], len(along))
    girth = [
        (0, 3),
        (0.03, 7),
        (0.1, 14),
        (0.22, 17.6),
        (0.5, 18.5),
        (0.72, 17),
        (0.82, 12.5),
        (0.9, 5.6),
        (1, 5.4),
    ]
    radii = np.interp(along, *np.transpose(girth))
    radii[1:-1] = np.convolve(radii, (0.25, 0.5, 0.25), "valid")
    rings = sweep(path, radii[:, None], 30, (0, 0, 1))
    spine = rings.mean(1, keepdims=True)
    rings = (
        spine + (rings - spine) * (1 - 0.035 * np.cos(5 * 2 * np.pi * (np.arange(30) + 0.5) / 30))[:, None]
    )
    coat = SurfacePainter(rings, "#efcb38", (256, 640))
    ends = np.abs(coat.along - 0.48)
    coat.paint("#f6dc5c", 0.7 * smoothstep(coat.streaks(12, 0.6), -1, 2))
    coat.paint("#a3ad38", 0.85 * smoothstep(ends + 0.015 * coat.streaks(20, 0.3), 0.27, 0.45))
    ridges = smoothstep(-np.cos(10 * np.pi * coat.around), 0.9, 1)
    coat.paint("#96702a", 0.45 * ridges * smoothstep(coat.noise(14), -1.5, 1.5))
    coat.paint("#6e4820", 0.7 * smoothstep(coat.noise((1.1, 1.7, 1.1)) + 0.45 * coat.noise(16), 2.2, 3.1))
    coat.paint("#33261a", smoothstep(np.abs(coat.along - 0.502) + 0.004 * coat.noise(3), 0.462, 0.48))
    return Design([(loft(rings), make_material(coat.texture(), 0.5))], tube_parts(rings, 5))
