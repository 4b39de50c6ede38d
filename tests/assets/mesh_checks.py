"""Measures of what a mesh file was read as."""

import numpy as np


def triangles(surfaces):
    return np.concatenate([mesh.vertices[mesh.faces] for mesh, _ in surfaces]).astype(float)


def area_vectors(surfaces):
    a, b, c = triangles(surfaces).swapaxes(0, 1)
    return np.cross(b - a, c - a) / 2


def area(surfaces):
    return np.linalg.norm(area_vectors(surfaces), axis=1).sum()


def bounds(surfaces):
    corners = triangles(surfaces)
    return np.stack([corners.min((0, 1)), corners.max((0, 1))])


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


U_SHAPE = np.array([(0, 0), (4, 0), (4, 3), (3, 3), (3, 1), (1, 1), (1, 3), (0, 3)])
"""An outline, anticlockwise, that no fan covers. Its area is 8."""
