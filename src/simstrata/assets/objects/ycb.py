"""The YCB object set: its ids and masses, its layouts on disk, and its archives."""

import gzip
import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial import ConvexHull

from simstrata.assets.downloads.https import install_archive
from simstrata.assets.meshes.files import read_mesh
from simstrata.assets.objects.builtin import BUILTINS
from simstrata.assets.objects.model import Geometry, ObjectModel
from simstrata.assets.objects.preparation import prepare_object
from simstrata.assets.objects.store import cached_model, file_fingerprint
from simstrata.assets.progress import Progress
from simstrata.geometry.poses import Array
from simstrata.utils.errors import InputError
from simstrata.utils.folders import data_root

DEFAULT_URL = "https://ycb-benchmarks.s3.amazonaws.com/data/google"
CREDIT = "YCB Object and Model Set (Calli et al.), CC BY 4.0"

# fmt: off
GRAMS: dict[str, float | None] = {
    "002_master_chef_can": 414, "003_cracker_box": 411, "004_sugar_box": 514, "005_tomato_soup_can": 349,
    "006_mustard_bottle": 603, "007_tuna_fish_can": 171, "008_pudding_box": 187, "009_gelatin_box": 97,
    "010_potted_meat_can": 370, "011_banana": 66, "012_strawberry": 18, "013_apple": 68, "014_lemon": 29,
    "015_peach": 33, "016_pear": 49, "017_orange": 47, "018_plum": 25, "019_pitcher_base": 178,
    "021_bleach_cleanser": 1131, "022_windex_bottle": 1022, "024_bowl": 147, "025_mug": 118,
    "026_sponge": 6.2, "028_skillet_lid": 652, "029_plate": 279, "030_fork": 34, "031_spoon": 30,
    "032_knife": 31, "033_spatula": 51.5, "035_power_drill": 895, "036_wood_block": 729, "037_scissors": 82,
    "038_padlock": 208, "040_large_marker": 15.8, "042_adjustable_wrench": 252,
    "043_phillips_screwdriver": 97, "044_flat_screwdriver": 98.4, "048_hammer": 665, "050_medium_clamp": 59,
    "051_large_clamp": 125, "052_extra_large_clamp": 202, "053_mini_soccer_ball": 123, "054_softball": 191,
    "055_baseball": 138, "056_tennis_ball": 58, "057_racquetball": 41, "058_golf_ball": 46, "059_chain": 100,
    "061_foam_brick": 28, "062_dice": 5.2, "063-a_marbles": None, "063-b_marbles": None,
    "065-a_cups": 13, "065-b_cups": 14, "065-c_cups": 17, "065-d_cups": 19, "065-e_cups": 21,
    "065-f_cups": 26, "065-g_cups": 28, "065-h_cups": 31, "065-i_cups": 35, "065-j_cups": 38,
    "070-a_colored_wood_blocks": None, "070-b_colored_wood_blocks": 10.8, "071_nine_hole_peg_test": 1435,
    **{f"072-{c}_toy_airplane": None for c in "abcde"}, **{f"073-{c}_lego_duplo": None for c in "abcdefg"},
    "077_rubiks_cube": 94,
}
"""The mass of each object that has a 16k Google scan. None where only a whole set's mass is published."""
# fmt: on

SHA256 = {
    "005_tomato_soup_can": "264f28559475e8e548b20420a7b6db944b4b27471039a73733d2c08a4ba2cc3d",
    "006_mustard_bottle": "992621f78a4fa6267da71418e530cd547bd066775da0242e578ddfb561d7cb5d",
    "011_banana": "bad03e98066dec02ea1536ff2fa58f068efa97e9dbc89fceb4418f1ec633c881",
    "024_bowl": "ac73b566d4f17c3cd5956684875c3a20dd4c8777821df62f5fee81f6b7751868",
    "025_mug": "4b640afc1baaa940b66948d1e59426d8da2c5a16558c7c7a118bbe28d0737de5",
    "077_rubiks_cube": "f5a44bde4605f402247e7f4b5e2ef93469dabfd07062cb2b67efdcdbe088587c",
}
"""Checksums of the archives at `DEFAULT_URL`. YCB publishes none; two or more unrelated projects agree."""

STAND_INS = {entry.stands_in_for: name for name, entry in BUILTINS.items() if entry.stands_in_for}
"""For each YCB id, the name of the built-in object with the same size and mass."""

_LABELS = {
    "pitcher_base": "pitcher",
    "bleach_cleanser": "bleach bottle",
    "windex_bottle": "spray bottle",
    "cups": "cup",
    "colored_wood_blocks": "coloured block",
    "nine_hole_peg_test": "peg board",
    "lego_duplo": "toy brick",
}
_ID = re.compile(r"\d{3}(-[a-z])?_\w+")
_ARCHIVE_END = "_google_16k.tgz"
_FILES = ("textured.obj", "textured.mtl", "texture_map.png")
_MAX_FILE_BYTES = 1 << 28


def find_scans(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield the id and mesh or archive of each scan directly in `folder`, in YCB's or ManiSkill's layout."""
    for entry in sorted(folder.glob("[0-9][0-9][0-9]*")):
        name = entry.name.removesuffix(_ARCHIVE_END)
        places = [entry] if name != entry.name else [entry / "google_16k" / _FILES[0], entry / _FILES[0]]
        if _ID.fullmatch(name):
            yield from ((name, place) for place in places if place.is_file())


def load_scan(name: str, path: Path) -> ObjectModel:
    """Load a scan from an id and path that `find_scans` yielded."""
    archived = path.name.endswith(_ARCHIVE_END)
    files = [path] if archived else sorted(file for file in path.parent.iterdir() if file.is_file())

    def read() -> ObjectModel:
        with TemporaryDirectory() as temporary:
            mesh = Path(temporary, "google_16k", _FILES[0]) if archived else path
            if archived:
                _unpack(path, Path(temporary))
            try:
                surfaces = read_mesh(mesh)
            except InputError as error:
                raise InputError(str(error).replace(str(mesh), str(path))) from error
        grams = GRAMS.get(name)
        words = name.partition("_")[2]
        label = _LABELS.get(words, words.replace("_", " "))
        category = label.split()[-1]
        if name in STAND_INS:
            category = BUILTINS[STAND_INS[name]].category
            label = BUILTINS[STAND_INS[name]].label
        turn = _squaring_turn(np.concatenate([mesh.vertices[:, :2] for mesh, _ in surfaces]).astype(float))
        geometry = Geometry(surfaces, mass=grams and grams / 1000).transformed(turn)
        source = f"scan {name}, {CREDIT}"
        return prepare_object(
            geometry, str(path), "fill", key=f"ycb/{name}", category=category, label=label, source=source
        )

    return cached_model(f"ycb {name} {file_fingerprint(*files)}", read)


def fetch_scan(name: str, progress: Progress | None = None, checksum: str | None = None) -> None:
    """Download a scan into the user's data folder."""
    base = (os.environ.get("SIMSTRATA_YCB_URL") or DEFAULT_URL).rstrip("/")
    if base == DEFAULT_URL:  # A mirror may have packed its archives anew.
        checksum = checksum or SHA256.get(name)
    install_archive(f"{base}/{name}{_ARCHIVE_END}", data_root() / "ycb" / name, _unpack, progress, checksum)


def _unpack(archive: Path, folder: Path) -> None:
    """Extract a scan's three files. No path in the archive decides where anything is written."""
    (folder / "google_16k").mkdir()
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as members:
            for member in members:
                parts = PurePosixPath(member.name).parts
                if member.isfile() and parts[-2:] in [("google_16k", name) for name in _FILES]:
                    if member.size > _MAX_FILE_BYTES:
                        raise InputError(f"{archive} holds a {parts[-1]} that is too large to be a scan's.")
                    content = members.extractfile(member)
                    folder.joinpath(*parts[-2:]).write_bytes(content.read() if content else b"")
            while stream.read(1 << 20):  # The checksum is at the very end.
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{archive} is not a whole .tgz archive: {error}.") from error
    for name in _FILES:
        if not (folder / "google_16k" / name).exists():
            raise InputError(f"{archive} holds no google_16k/{name}.")


def _squaring_turn(footprint: Array) -> Array:
    """Return the rotation about z that lays a scan's long side along y, as for the built-in objects.

    Objects were scanned at any angle. One with straight sides is lined up by them, and any other by the
    direction in which it is longest.
    """
    hull = ConvexHull(footprint)
    angles = np.radians(np.arange(-90, 90, 0.25))
    lengths = np.ptp(footprint[hull.vertices] @ np.stack([-np.sin(angles), np.cos(angles)]), axis=0)
    widths = np.roll(lengths, len(angles) // 2)
    boxes = np.where(lengths >= widths, lengths * widths, np.inf)
    angle = angles[boxes.argmin() if hull.volume > 0.87 * boxes.min() else (lengths / widths).argmax()]
    c = np.cos(angle)
    s = np.sin(angle)
    return np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]])
