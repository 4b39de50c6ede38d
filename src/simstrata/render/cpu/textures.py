"""Mip-mapped textures: their layout, and filtered look-ups."""

import numpy as np
from PIL import Image

from simstrata.geometry.poses import Array
from simstrata.recent import recent
from simstrata.render.colors import LIGHT_OF_LEVEL
from simstrata.render.cpu.jit import inline
from simstrata.render.cpu.lanes import (
    Floats,
    Ints,
    Mask,
    ceil,
    floor,
    gather2,
    get,
    greatest,
    least,
    maximum,
    select,
    splat,
    sqrt,
    to_float,
    to_int,
)
from simstrata.render.cpu.vectors import Triple, clamp, log2, moved, product, scaled
from simstrata.scene import Texture

BLEND = 0.4
"""Over this share of the way from one mip level to the next, both are read."""


@recent(32, 48, lambda prepared: prepared[0].nbytes * 3 // 2)  # With the texture itself.
def prepare_texture(texture: Texture, cube: bool) -> tuple[Array, Array]:
    """The texels of all levels, and each level's (first texel, width, height, texels from face to face).

    A texel holds the square root of linear RGB in three ten-bit fields. Each picture has a border of
    one texel, wrapped round or for a cube repeated, so that look-ups need no special cases.
    """
    height, width, _ = texture.pixels.shape
    faces = 6 if cube and height == 6 * width else 1
    height //= faces
    linear = LIGHT_OF_LEVEL[texture.pixels]
    planes = [Image.fromarray(face[..., c]) for face in np.split(linear, faces) for c in range(3)]
    texels: list[Array] = []
    levels = []
    while True:
        roots = np.stack([np.asarray(plane) for plane in planes]).reshape(faces, 3, height, width)
        fields = (np.sqrt(roots) * 1023 + 0.5).astype(np.int32)
        words = fields[:, 0] | fields[:, 1] << 10 | fields[:, 2] << 20
        words = np.pad(words, ((0, 0), (1, 1), (1, 1)), mode="edge" if cube else "wrap")
        levels.append((sum(map(len, texels)), width, height, words[0].size if faces == 6 else 0))
        texels.append(words.ravel())
        if width == height == 1:
            return np.concatenate(texels), np.array(levels, dtype=np.int32)
        width, height = max(width // 2, 1), max(height // 2, 1)
        planes = [plane.resize((width, height), Image.Resampling.BOX) for plane in planes]


@inline
def _fields(word: Ints) -> Triple:
    """Ten-bit fields left where they are, which saves shifting them."""
    return to_float(word & 1023), to_float(word & (1023 << 10)), to_float(word & (1023 << 20))


@inline
def _add_bilinear(
    total: Triple, weight: Floats, texels: Array, levels: Array, level: int, face: Ints, u: Floats, v: Floats
) -> Triple:
    first, width, height = get(levels, 4 * level), get(levels, 4 * level + 1), get(levels, 4 * level + 2)
    x, y = u * width + 0.5, v * height + 0.5
    column, row = to_int(x), to_int(y)
    index = face * get(levels, 4 * level + 3) + row * (width + 2) + column
    a, b = gather2(texels, first, index)
    c, d = gather2(texels, first + width + 2, index)
    right, below = x - to_float(column), (y - to_float(row)) * weight
    above = weight - below
    total = moved(moved(total, _fields(a), above - above * right), _fields(b), above * right)
    return moved(moved(total, _fields(c), below - below * right), _fields(d), below * right)


@inline
def sample(
    texels: Array,
    levels: Array,
    first_level: int,
    last_level: int,
    face: Ints,
    wraps: bool,
    uv: tuple[Floats, Floats],
    along_x: tuple[Floats, Floats],
    along_y: tuple[Floats, Floats],
    active: Mask,
    max_probes: int,
) -> Triple:
    """Linear RGB, averaged over a pixel in which `uv` changes by `along_x` and `along_y`.

    A stretched footprint gets up to `max_probes` trilinear look-ups along its length.
    """
    width, height = levels[first_level, 1], levels[first_level, 2]
    x_squared = (along_x[0] * width) * (along_x[0] * width) + (along_x[1] * height) * (along_x[1] * height)
    y_squared = (along_y[0] * width) * (along_y[0] * width) + (along_y[1] * height) * (along_y[1] * height)
    length = sqrt(maximum(x_squared, y_squared))
    breadth = abs(along_x[0] * along_y[1] - along_x[1] * along_y[0]) * (float(width) * height) / length
    probes = clamp(ceil(length / maximum(breadth, 1.0) - 0.6), 1.0, float(max_probes))
    probes = select(active, probes, 1.0)
    share = 1.0 / probes
    detail = clamp(log2(length * share) - 0.3, 0.0, float(last_level - first_level))
    # As graphics cards do, two levels are mixed only round the middle between them.
    detail = floor(detail) + clamp((detail - floor(detail) - 0.5) * (1 / BLEND) + 0.5, 0.0, 1.0)
    finest = int(least(select(active, detail, 99.0)))
    coarsest = int(greatest(ceil(select(active, detail, 0.0))))
    du = select(x_squared > y_squared, along_x[0], along_y[0])
    dv = select(x_squared > y_squared, along_x[1], along_y[1])
    total = (splat(0.0), splat(0.0), splat(0.0))
    for probe in range(int(greatest(probes))):
        shift = (probe + 0.5) * share - 0.5
        u, v = uv[0] + du * shift, uv[1] + dv * shift
        if wraps:
            u, v = u - floor(u), v - floor(v)
        u, v = clamp(u, 0.0, 1.0), clamp(v, 0.0, 1.0)
        for level in range(finest, coarsest + 1):
            weight = select(probes > float(probe), share * maximum(1.0 - abs(detail - level), 0.0), 0.0)
            total = _add_bilinear(total, weight, texels, levels, first_level + level, face, u, v)
    total = product(total, (1 / 1023, 1 / (1023 << 10), 1 / (1023 << 20)))
    return product(total, total)


@inline
def cube_coordinates(p: Triple) -> tuple[Ints, Floats, Floats, Triple, Triple]:
    """The face and (u, v) of a direction, and the gradients of u and v."""
    x, y, z = p
    on_x = (abs(x) >= abs(y)) & (abs(x) >= abs(z))
    on_y = ~on_x & (abs(y) >= abs(z))
    on_z = ~on_x & ~on_y
    major = select(on_x, x, select(on_y, y, z))
    sign = select(major < 0.0, -1.0, 1.0)
    face = select(on_x, 0, select(on_y, 2, 4)) + select(major < 0.0, 1, 0)
    outward = (select(on_x, sign, 0.0), select(on_y, sign, 0.0), select(on_z, sign, 0.0))
    right = (select(on_y, 1.0, outward[2]), splat(0.0), -outward[0])
    down = (splat(0.0), select(on_y, 0.0, -1.0), outward[1])
    inverse = 1.0 / abs(major)
    s, t = (right[0] * x + right[2] * z) * inverse, (down[1] * y + down[2] * z) * inverse
    u_gradient = scaled(moved(right, outward, -s), 0.5 * inverse)
    v_gradient = scaled(moved(down, outward, -t), 0.5 * inverse)
    return face, 0.5 * s + 0.5, 0.5 * t + 0.5, u_gradient, v_gradient
