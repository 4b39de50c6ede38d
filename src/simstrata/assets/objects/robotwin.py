"""RoboTwin-OD, the object set of the RoboTwin 2.0 benchmark."""

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel, PositiveFloat, ValidationError

from simstrata.assets.downloads.https import DownloadError, install_archive
from simstrata.assets.meshes.files import read_mesh
from simstrata.assets.objects.model import Geometry, ObjectModel, bounds_of
from simstrata.assets.objects.preparation import UP_AXES, prepare_object
from simstrata.assets.objects.store import cached_model, file_fingerprint
from simstrata.assets.progress import Progress
from simstrata.utils.errors import InputError, format_validation_error
from simstrata.utils.folders import data_root

DEFAULT_URL = "https://huggingface.co/datasets/TianxingChen/RoboTwin2.0/resolve/main/objects.zip"
TERMS = (
    "RoboTwin-OD is labelled MIT as a whole, but some of its objects come from Objaverse and "
    "PartNet-Mobility, which have their own terms. The articulated objects are left out."
)

_MEMBER = re.compile(r"objects/(\d{3}_[\w-]+)/((visual|collision)/base\d+\.glb|model_data\d+\.json)")
_MAX_UNSCALED = 0.5
"""The length above which a mesh with no scale is assumed not to be in metres."""


class _ModelData(BaseModel):
    scale: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | PositiveFloat | None = None


def find_objects(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name (`robotwin/071_can_base3`) and visual mesh of each rigid object directly in `folder`."""
    for entry in sorted(folder.glob("[0-9][0-9][0-9]_*/visual")):
        if not any(entry.parent.glob("mobility.urdf")) and not any(entry.parent.glob("*/mobility.urdf")):
            meshes = [mesh for mesh in entry.glob("base*.glb") if mesh.stem[4:].isdecimal()]
            for mesh in sorted(meshes, key=lambda mesh: int(mesh.stem[4:])):
                yield f"robotwin/{entry.parent.name}_{mesh.stem}", mesh


def load_robotwin(name: str, visual: Path) -> ObjectModel:
    """Load a RoboTwin object from a name and path that `find_objects` yielded."""
    folder = visual.parents[1]
    collision = folder / "collision" / visual.name
    data = folder / f"model_data{visual.stem[4:]}.json"

    def read() -> ObjectModel:
        try:
            scale = _ModelData.model_validate_json(data.read_bytes()).scale if data.exists() else None
        except ValidationError as error:
            raise InputError(f"{data} is damaged: {format_validation_error(error)}") from error
        surfaces = read_mesh(visual)
        if scale is None and (length := np.ptp(bounds_of(surfaces), axis=0).max()) > _MAX_UNSCALED:
            raise InputError(
                f"{data} gives no scale, and {name} would be {length:.2g} m long. Give it one with "
                "`simstrata assets add FILE --scale S`."
            )
        solids = tuple(mesh for mesh, _ in read_mesh(collision, False)) if collision.exists() else ()
        geometry = Geometry(surfaces, solids).transformed(UP_AXES["y"] * np.asarray(scale or 1.0))
        label = re.sub("[-_]", " ", folder.name[4:])
        source = f"RoboTwin-OD {folder.name} {visual.stem}"
        return prepare_object(
            geometry, name, "fill", key=name, category=label.replace(" ", "_"), label=label, source=source
        )

    return cached_model(
        f"{name} {file_fingerprint(*(file for file in (visual, collision, data) if file.exists()))}", read
    )


def fetch_robotwin(progress: Progress | None = None, checksum: str | None = None) -> None:
    """Download the whole set, 3.7 GB, into the user's data folder."""
    url = os.environ.get("SIMSTRATA_ROBOTWIN_URL") or DEFAULT_URL
    install_archive(url, data_root() / "robotwin", partial(_unpack, progress=progress), progress, checksum)


def _unpack(archive: Path, folder: Path, progress: Progress | None) -> None:
    """Extract the rigid objects' meshes and scales, skipping entries with any other form of name."""
    try:
        with zipfile.ZipFile(archive) as members:
            jointed = {n.split("/")[1] for n in members.namelist() if n.endswith("/mobility.urdf")}
            matches = ((info, _MEMBER.fullmatch(info.filename)) for info in members.infolist())
            wanted = {info: folder / m[1] / m[2] for info, m in matches if m and m[1] not in jointed}
            if not wanted:
                raise InputError(f"{archive} holds no RoboTwin objects.")
            if (size := sum(info.file_size for info in wanted)) > shutil.disk_usage(folder).free:
                raise DownloadError(
                    f"RoboTwin-OD needs {size / 1e9:.1f} GB, and {archive.parent} has less free."
                )
            for done, (info, target) in enumerate(wanted.items(), start=1):
                target.parent.mkdir(parents=True, exist_ok=True)
                with members.open(info) as source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)
                if progress:
                    progress("Unpacking robotwin", done, len(wanted))
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{archive} is not a whole zip archive: {error}.") from error
