"""The convex decomposition beside CoACD, on concave YCB scans: CPU time, number of parts and surface error.

pip install coacd    # Not a dependency of simstrata.
python -m benchmarks.decomposition

The scans come from `simstrata assets fetch`, or from SIMSTRATA_ASSETS. Everything runs on one thread.
"""

import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import coacd
import numpy as np
import trimesh
import tyro
from scipy.spatial import ConvexHull
from threadpoolctl import threadpool_limits

from benchmarks.timing import machine
from simstrata.assets.meshes.decomposition import convex_pieces
from simstrata.assets.objects import load_object
from simstrata.geometry.poses import Array

SAMPLES = 20_000
CRACK = 1e-4
"""Parts that are closer than this many metres count as joined."""


def scan(name: str) -> trimesh.Trimesh:
    """Load a scan's surface, with the vertices that its texture's seams had split merged again."""
    meshes = (trimesh.Trimesh(mesh.vertices, mesh.faces) for mesh, _ in load_object(name).surfaces)
    return trimesh.util.concatenate(list(meshes))


def simstrata_parts(mesh: trimesh.Trimesh) -> list[Array]:
    return convex_pieces(np.asarray(mesh.triangles))


def coacd_parts(mesh: trimesh.Trimesh, threshold: float) -> list[Array]:
    return [vertices for vertices, _ in coacd.run_coacd(coacd.Mesh(mesh.vertices, mesh.faces), threshold)]


def surface_errors(mesh: trimesh.Trimesh, parts: list[Array]) -> Array:
    """Return how far the parts' surface is from random points on the mesh, in metres.

    For a point inside the parts, that is the distance along its normal to where they end. For a point outside
    them, it is the height above the nearest part's faces.
    """
    points, faces = trimesh.sample.sample_surface(mesh, SAMPLES, seed=0)
    normals = mesh.face_normals[faces]
    heights = []
    entries = []
    exits = []
    for part in parts:
        planes = ConvexHull(part).equations
        above = points @ planes[:, :3].T + planes[:, 3]
        slopes = normals @ planes[:, :3].T
        crossings = -above / np.where(slopes == 0, 1e-12, slopes)
        heights.append(above.max(1))
        entries.append(np.where(slopes < 0, crossings, -np.inf).max(1))
        exits.append(np.where(slopes >= 0, crossings, np.inf).min(1))
    entries = np.where(np.less(entries, exits), entries, np.inf)
    covered = np.zeros(SAMPLES)
    for _ in parts:
        covered = np.maximum(covered, np.where(entries <= covered + CRACK, exits, 0).max(0))
    return np.maximum(covered, np.min(heights, axis=0))


def main(
    scans: tuple[str, ...] = ("011_banana", "024_bowl", "025_mug"),
    thresholds: tuple[float, ...] = (0.05, 0.03),
) -> None:
    """Print a table with a line for each scan and method.

    Args:
        scans: The YCB ids.
        thresholds: CoACD's concavity thresholds. 0.05 is its default.
    """
    coacd.set_log_level("error")
    methods: dict[str, Callable[[trimesh.Trimesh], list[Array]]] = {"simstrata": simstrata_parts}
    methods |= {f"CoACD, {value}": partial(coacd_parts, threshold=value) for value in thresholds}
    print(f"{machine()}. CoACD {version('coacd')}.\n")
    print("| Scan | Method | CPU s | Parts | Mean error, mm | 99th percentile, mm |")
    print("|---|---|---|---|---|---|")
    for name in scans:
        mesh = scan(name)
        for method, decompose in methods.items():
            started = time.process_time()
            with threadpool_limits(1):
                parts = decompose(mesh)
            seconds = time.process_time() - started
            errors = 1000 * surface_errors(mesh, parts)
            figures = f"{seconds:.1f} | {len(parts)} | {errors.mean():.2f} | {np.quantile(errors, 0.99):.2f}"
            print(f"| {name} | {method} | {figures} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
