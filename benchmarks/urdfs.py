"""Loads every URDF in some folders, and compares its links, bounds and colours with an independent reader's.

pip install yourdfpy pycollada    # Not dependencies of simstrata.
pip download --no-deps --only-binary :all: pybullet && unzip pybullet-*.whl 'pybullet_data/*'
python -m benchmarks.urdfs pybullet_data

The URDFs of example-robot-data are always included. yourdfpy parses each file and trimesh reads its meshes.
Two rules are added to theirs, as docs/formats.md gives them: Collada's unit applies, and a visual's material
replaces that of an OBJ file of one colour.
"""

import json
import logging
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np
import trimesh
import tyro
import yourdfpy

from simstrata.assets.mjcf.geoms import GeomReader
from simstrata.assets.mjcf.model_files import model_errors, read_model_file
from simstrata.assets.objects.mjcf_reader import as_surface
from simstrata.geometry.poses import Array, to_matrix
from simstrata.utils.errors import InputError

PLAIN = (0.7, 0.7, 0.7)
DISTANCE, SHARE, COLOUR = 1e-4, 0.005, 0.02
"""Bounds may differ by this many metres plus this share of their size, and mean colours by this much."""


class Patch(NamedTuple):
    """Triangles (n, 3, 3) in their link's frame, with one colour, or None if they have a texture."""

    triangles: Array
    colour: Any


class Model(NamedTuple):
    """Each link's pose (4, 4) with all joints at zero, and its visuals."""

    poses: dict[str, Array]
    visuals: dict[str, list[Patch]]


def ours(path: Path) -> Model:
    with model_errors(path):
        model = read_model_file(path).spec().compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    reader = GeomReader(model)
    visuals = dict[str, list[Patch]]()
    for geom in np.flatnonzero(model.geom_contype == 0):
        shape = reader.shape(geom, "")
        mesh, material = as_surface(shape)
        points = trimesh.transform_points(mesh.vertices, to_matrix(shape.pose))
        colour = None if material.texture or mesh.colors is not None else material.color
        link = model.body(model.geom_bodyid[geom]).name
        visuals.setdefault(link, []).append(Patch(points[mesh.faces], colour))
    poses = {model.body(b).name: to_matrix([*data.xpos[b], *data.xquat[b]]) for b in range(model.nbody)}
    return Model(poses, visuals)


def theirs(path: Path) -> Model:
    robot = yourdfpy.URDF.load(str(path), build_scene_graph=False, load_meshes=False).robot
    above = {joint.child: joint for joint in robot.joints}

    def pose(link: str) -> Array:
        return pose(above[link].parent) @ _origin(above[link]) if link in above else np.eye(4)

    materials = [*robot.materials, *(visual.material for link in robot.links for visual in link.visuals)]
    named = {m.name: m for m in reversed(materials) if m and (m.color or m.texture)}
    visuals = {
        link.name: [patch for visual in link.visuals for patch in _patches(visual, named, path.parent)]
        for link in robot.links
    }
    return Model({"world": np.eye(4)} | {link.name: pose(link.name) for link in robot.links}, visuals)


def _origin(element: Any) -> Array:
    return np.eye(4) if element.origin is None else element.origin


def _patches(visual: Any, named: dict[str, Any], folder: Path) -> Iterator[Patch]:
    shape = visual.geometry
    material = visual.material
    if material and not (material.color or material.texture):
        material = named.get(material.name)
    colour = PLAIN if shape.mesh else (0.5, 0.5, 0.5)
    if material:
        colour = (
            None if material.texture and material.texture.filename else material.color.rgba[:3].clip(0, 1)
        )
    if shape.mesh:
        file = _find(shape.mesh.filename, folder)
        scale = 1 if shape.mesh.scale is None else shape.mesh.scale
        patches = [Patch(triangles * scale, own) for triangles, own in _read(file)]
        colours = {patch.colour for patch in patches}
        if material and file.suffix.lower() == ".obj" and len(colours) == 1 and None not in colours:
            patches = [Patch(patch.triangles, PLAIN) for patch in patches]
    elif shape.box:
        patches = [Patch(trimesh.creation.box(shape.box.size).triangles, PLAIN)]
    elif shape.sphere:
        patches = [Patch(trimesh.creation.icosphere(3).triangles * shape.sphere.radius, PLAIN)]
    else:
        patches = [
            Patch(trimesh.creation.cylinder(shape.cylinder.radius, shape.cylinder.length).triangles, PLAIN)
        ]
    origin = _origin(visual)
    for triangles, own in patches:
        yield Patch(triangles @ origin[:3, :3].T + origin[:3, 3], colour if own is PLAIN else own)


def _find(name: str, folder: Path) -> Path:
    name = name.split("://")[-1]
    places = (
        parent / tail for tail in (name, name.partition("/")[2]) for parent in (folder, *folder.parents)
    )
    return next(place for place in places if place.is_file())


@lru_cache(maxsize=64)
def _read(file: Path) -> list[Patch]:
    scene = trimesh.load_scene(file, process=False, ignore_broken=True)
    patches = []
    for node in scene.graph.nodes_geometry:
        matrix, name = scene.graph[node]
        mesh = scene.geometry[name]
        if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces):
            metres = (
                trimesh.units.unit_conversion(mesh.units, "meters") if file.suffix.lower() == ".dae" else 1
            )
            triangles = metres * (mesh.triangles @ matrix[:3, :3].T + matrix[:3, 3])
            patches.append(Patch(triangles, _colour(mesh.visual)))
    return patches


def _colour(visual: Any) -> Any:
    if visual.kind in ("vertex", "face"):
        colours = np.unique(visual.face_colors[:, :3], axis=0) / 255
        return tuple(colours[0]) if len(colours) == 1 else None
    material = getattr(visual, "material", None)
    image = getattr(material, "baseColorTexture", getattr(material, "image", None))
    if image is not None and image.size != (2, 2) and visual.uv is not None:  # trimesh makes up a tiny one.
        return None
    if getattr(material, "baseColorFactor", None) is not None:
        return tuple(material.baseColorFactor[:3] / 255)
    return tuple(material.diffuse[:3] / 255) if "kd" in getattr(material, "kwargs", ()) else PLAIN


def _summary(patches: list[Patch]) -> tuple[Array, Array]:
    """Return the bounds of triangles that have an area, and their mean colour and textured share by area."""
    areas = [trimesh.triangles.area(patch.triangles) for patch in patches]
    points = np.concatenate(
        [p.triangles[area > 0].reshape(-1, 3) for p, area in zip(patches, areas, strict=True)]
    )
    looks = [(0, 0, 0, 1) if patch.colour is None else (*patch.colour, 0) for patch in patches]
    return np.array([points.min(0), points.max(0)]), np.average(looks, 0, [area.sum() for area in areas])


def _differences(own: Model, other: Model) -> Iterator[str]:
    for link in sorted(own.poses.keys() ^ other.poses.keys()):
        yield f"only one has the link {link}"
    for link in (link for link in own.poses if link in other.poses):
        if not np.allclose(own.poses[link], other.poses[link], atol=1e-6):
            yield f"the pose of {link}"
        first, second = ([p for p in m.visuals.get(link, ()) if p.triangles.any()] for m in (own, other))
        if bool(first) != bool(second):
            yield f"only one draws {link}"
        elif first:
            bounds, look = _summary(first)
            their_bounds, their_look = _summary(second)
            if (gap := np.abs(bounds - their_bounds).max()) > DISTANCE + SHARE * np.ptp(bounds, axis=0).max():
                yield f"the bounds of {link}, by {gap:.4f} m"
            if np.abs(look - their_look).max() > COLOUR:
                yield f"the colour of {link}: {look.round(2)} against {their_look.round(2)}"


def check(path: Path) -> tuple[str, str]:
    """Return a file's outcome, and the reason for any but "agrees"."""
    try:
        own = ours(path)
    except InputError as error:
        return "refused", str(error)
    try:
        other = theirs(path)
    except Exception as error:  # yourdfpy and trimesh raise anything.
        return "loads, but not in yourdfpy", repr(error)
    differences = list(_differences(own, other))
    return ("differs", f"{len(differences)}: {'; '.join(differences[:3])}") if differences else ("agrees", "")


def main(
    folders: tyro.conf.Positional[list[Path]], results: Path = Path("build/urdfs.json"), again: bool = False
) -> None:
    """Check the URDFs, and print those that do not agree.

    Args:
        folders: Folders of URDFs.
        results: The file that keeps each outcome.
        again: Check only the files that did not agree in `results`.
    """
    warnings.simplefilter("ignore")
    logging.disable()
    wheels = [Path(path, "cmeel.prefix/share/example-robot-data") for path in sys.path]
    outcomes = json.loads(results.read_text()) if again else {}
    results.parent.mkdir(parents=True, exist_ok=True)
    for folder in filter(Path.is_dir, [*folders, *wheels]):
        paths = sorted(folder.absolute().rglob("*.urdf"))
        for path in (path for path in paths if outcomes.get(str(path), [""])[0] != "agrees"):
            outcome, reason = outcomes[str(path)] = check(path)
            results.write_text(json.dumps(outcomes))
            if reason:
                print(f"{path.relative_to(folder.absolute())}: {outcome}: {reason}", flush=True)
        print(folder.name, dict(Counter(outcomes[str(path)][0] for path in paths)), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
