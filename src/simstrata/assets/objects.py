"""Objects by name."""

import os
import tarfile
import tempfile
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from simstrata.assets.builtin import BUILTINS, builtin_object
from simstrata.assets.hulls import small_hull
from simstrata.assets.model import ObjectModel, make_model
from simstrata.assets.resting import RestingPose
from simstrata.errors import unknown
from simstrata.geometry.mesh import make_mesh
from simstrata.scene import Material, Texture

__all__ = ["AssetChoice", "ObjectModel", "RestingPose", "installed_objects", "load_object"]

AssetChoice: TypeAlias = Literal["auto", "scanned", "builtin"]

_GRAMS = {
    "004": 514,
    "005": 349,
    "006": 603,
    "009": 97,
    "010": 370,
    "011": 66,
    "013": 68,
    "024": 147,
    "025": 118,
    "061": 28,
}
_STAND_INS = {entry.stands_in_for: name for name, entry in BUILTINS.items()}


def _scans() -> dict[str, Path]:
    folders = [Path(folder) for folder in os.environ.get("SIMSTRATA_ASSETS", "").split(os.pathsep) if folder]
    found = {p.name.removesuffix("_google_16k.tgz"): p for f in folders for p in f.glob("*_google_16k.tgz")}
    return found | {p.parent.name: p for f in folders for p in f.glob("*/google_16k")}


def installed_objects() -> list[str]:
    """The ids of the installed YCB scans."""
    return sorted(_scans())


@cache
def load_object(name: str, assets: AssetChoice = "auto") -> ObjectModel:
    """A YCB scan or a built-in object."""
    if assets != "builtin" and name in (scans := _scans()):
        return _scan(name, scans[name])
    if name in BUILTINS or (name in _STAND_INS and assets != "scanned"):
        return builtin_object(_STAND_INS.get(name, name))
    raise unknown("object", name, [*BUILTINS, *_scans()])


def _scan(name: str, folder: Path) -> ObjectModel:
    import coacd
    import fast_simplification
    import trimesh

    with tempfile.TemporaryDirectory() as temporary:
        if folder.is_file():
            with tarfile.open(folder) as archive:
                archive.extractall(temporary, filter="data")
            folder = Path(temporary, name, "google_16k")
        read: Any = trimesh.load_mesh(folder / "textured.obj", process=False)
        texture = Texture(np.asarray(read.visual.material.image.convert("RGB")))
    mesh = make_mesh(
        read.vertices, read.faces, uvs=(read.visual.uv * (1, -1) + (0, 1))[read.faces]
    ).smoothed()
    pieces = [mesh.vertices.astype(float)]
    if read.volume < 0.75 * read.convex_hull.volume:
        coacd.set_log_level("error")
        coarse = coacd.Mesh(*fast_simplification.simplify(pieces[0], mesh.faces, target_count=1500))
        search = {"resolution": 600, "mcts_nodes": 4, "mcts_iterations": 10, "mcts_max_depth": 2}
        pieces = [vertices for vertices, _ in coacd.run_coacd(coarse, 0.007, real_metric=True, **search)]
    label = name[4:].replace("_", " ")
    return make_model(
        f"ycb/{name}",
        [(mesh, Material(color=(1, 1, 1), texture=texture))],
        [small_hull(piece) for piece in pieces],
        _GRAMS[name[:3]] / 1000 if name[:3] in _GRAMS else None,
        category=label.split()[-1],
        label=label,
        source=f"YCB {name} (CC BY 4.0)",
    )
