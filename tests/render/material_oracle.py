"""Every hit of every ray on a scene's meshes, by brute force, with materials evaluated by glTF's rules."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

_PADDING = {"repeat": "wrap", "clamp": "edge", "mirror": "symmetric"}
_TILES = 12


def linear(srgb):
    srgb = np.asarray(srgb, float)
    return np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)


def levels(light):
    light = np.clip(light, 0, 1)
    return 255 * np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)


def look_up(image, uvs, placing):
    """One channel of an image, from 0 to 1, at texture coordinates (N, 2) that `placing` transforms."""
    u, v = (uvs * placing.scale[:2]).T
    turned = (u + 1j * v) * np.exp(-1j * placing.rotation) + complex(*placing.offset)
    height, width = image.shape
    image = np.pad(image / 255, ((0, 0), (_TILES * width,) * 2), _PADDING[placing.wrap[0]])
    image = np.pad(image, ((_TILES * height,) * 2, (0, 0)), _PADDING[placing.wrap[1]])
    places = ((turned.imag + _TILES) * height - 0.5, (turned.real + _TILES) * width - 0.5)
    return ndimage.map_coordinates(image, places, order=0 if placing.nearest else 1)


@dataclass
class Hits:
    """Arrays by triangle and ray, sorted from near to far. Holes and misses are at infinity."""

    distance: np.ndarray
    link: np.ndarray
    rgba: np.ndarray

    def nearest(self, link=None):
        """The distance and link of each ray's first hit, on any link or on one. Both are 0 for none."""
        distance = np.where((self.link == link) | (link is None), self.distance, np.inf)
        first = distance.argmin(0), np.arange(distance.shape[1])
        is_hit = np.isfinite(distance[first])
        return np.where(is_hit, distance[first], 0), self.link[first] * is_hit

    def blended(self):
        """The base colours, laid over each other from the back."""
        light = 0
        for distance, rgba in zip(self.distance[::-1], self.rgba[::-1], strict=True):
            alpha = rgba[:, 3:] * np.isfinite(distance)[:, None]
            light = alpha * rgba[:, :3] + (1 - alpha) * light
        return light


def _moved(pose, points):
    return Rotation.from_quat(pose[3:], scalar_first=True).apply(points) + pose[:3]


def pixel_rays(camera):
    """A pinhole's position, and each pixel's step per unit of depth."""
    v, u = np.mgrid[: camera.height, : camera.width].reshape(2, -1)
    steps = np.column_stack([(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones(len(u))])
    return np.array(camera.pose[:3]), _moved(camera.pose, steps) - camera.pose[:3]


def cast(scene, origins, steps):
    found = []
    for shape in scene.shapes:
        link = scene.link(shape.link)
        vertices = _moved(link.pose, _moved(shape.pose, shape.mesh.vertices * shape.size))
        for face, (a, b, c) in enumerate(vertices[shape.mesh.faces]):
            systems = np.stack(np.broadcast_arrays(b - a, c - a, -steps), axis=-1)
            s, t, distance = np.linalg.solve(systems, np.broadcast_to(origins - a, steps.shape)[..., None])[
                ..., 0
            ].T
            weights = np.column_stack([1 - s - t, s, t])
            is_hit = (weights.min(1) >= 0) & (distance > 1e-6)
            is_hit &= shape.material.double_sided | (steps @ np.cross(b - a, c - a) < 0)
            rgba = np.zeros((len(steps), 4))
            rgba[is_hit] = _base_color(shape, face, weights[is_hit])
            found.append((np.where(rgba[:, 3] > 0, distance, np.inf), np.full(len(steps), link.id), rgba))
    distance, links, rgba = map(np.array, zip(*found, strict=True))
    order = distance.argsort(0), np.arange(len(steps))
    return Hits(distance[order], links[order], rgba[order])


def _base_color(shape, face, weights):
    look = shape.material
    mesh = shape.mesh
    rgba = np.ones((len(weights), 4)) if mesh.colors is None else weights @ mesh.colors[face]
    if look.texture:
        uvs = weights @ (mesh.uvs, mesh.uvs2)[look.uv_set][face]
        rgba[:, :3] *= linear([look_up(look.texture.pixels[..., k], uvs, look) for k in range(3)]).T
        rgba[:, 3] *= 1 if look.texture.alpha is None else look_up(look.texture.alpha, uvs, look)
    alpha = rgba[:, 3] * look.opacity
    modes = {"opaque": 1, "mask": alpha >= look.alpha_cutoff, "blend": alpha * (rgba[:, 3] >= 0.02)}
    rgba[:, 3] = modes[look.alpha_mode]
    return rgba * (*linear(look.color), 1)
