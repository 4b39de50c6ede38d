"""An object's grasps: the user's saved ones if there are any, and otherwise generated ones."""

import hashlib
import json
import warnings
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock

from simstrata.assets.arms import ArmModel
from simstrata.assets.model import ObjectModel
from simstrata.assets.resting import RestingPose
from simstrata.episodes.files import write_json
from simstrata.errors import InputError
from simstrata.folders import cache_root
from simstrata.geometry.poses import Array
from simstrata.grasps.files import Entry, GraspFile
from simstrata.grasps.fitting import CLEARANCE, width_at
from simstrata.grasps.grasp import Grasp, NoGraspError
from simstrata.grasps.gripper import gripper_of
from simstrata.grasps.search import MIN_GAP, STEEP, search
from simstrata.grasps.surface import Surface
from simstrata.grasps.trials import Rig, Trial

_KEPT = 12
"""How many objects' grasps a process remembers."""


def grasps_for(
    model: ObjectModel,
    arm: ArmModel,
    source: Literal["all", "annotated"] = "all",
    file: str | Path | None = None,
) -> tuple[Grasp, ...]:
    """An object's grasps, best first; never none.

    They are those in the saved `file`, by default the user's. Without any, they are generated and cached.
    """
    saved = tuple(sorted(saved_grasps(model, arm, file).values(), key=lambda grasp: -grasp.score))
    if source == "all":
        return saved or generate_grasps(model, arm)
    if chosen := tuple(grasp for grasp in saved if grasp.source == source):
        return chosen
    raise NoGraspError(f"{GraspFile(file).path} has no {source} grasp of {model.key} for the {arm.name} arm.")


def saved_grasps(model: ObjectModel, arm: ArmModel, file: str | Path | None = None) -> dict[int, Grasp]:
    """The saved grasps that an arm can use, by their place in the object's list, from 1."""
    path = GraspFile(file).path
    stat = path.stat() if path.exists() else None
    return dict(_saved(model, arm, path, stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns)))


def generate_grasps(model: ObjectModel, arm: ArmModel, seed: int = 0) -> tuple[Grasp, ...]:
    """Grasps found by search and tried in physics, best first. They come from the cache if they can."""
    found = _generated(model, arm, seed)
    if isinstance(found, str):
        raise NoGraspError(found)
    return found


def grasp_at(model: ObjectModel, arm: ArmModel, object_from_gripper: Array) -> Grasp:
    """The annotated grasp at a pose, with the object's width there and an opening at which it fits."""
    width = width_at(_surface(model), gripper_of(arm), object_from_gripper)
    if width is None:
        raise NoGraspError(f"No part of {model.key} lies between the fingers at that pose.")
    openings = [min(width + 2 * CLEARANCE * share, arm.max_opening) for share in (1.0, 0.6, 0.3, 2.0, 10.0)]
    choices = [Grasp(object_from_gripper, width, opening) for opening in openings]
    return next((grasp for grasp in choices if not is_blocked(model, arm, grasp)), choices[0])


def is_blocked(model: ObjectModel, arm: ArmModel, grasp: Grasp) -> bool:
    """Whether the open gripper touches the object on its way in."""
    return _rig(model, arm).is_blocked(grasp)


def try_grasp(model: ObjectModel, arm: ArmModel, grasp: Grasp) -> Trial:
    """Approach, close, lift and shake."""
    return _rig(model, arm).run(grasp)


def graspable_poses(model: ObjectModel, arm: ArmModel, grasps: tuple[Grasp, ...]) -> dict[RestingPose, float]:
    """The resting poses in which a grasp comes from above and clears the table, with the best one's score."""
    rig = _rig(model, arm)
    tilts, gaps = np.array([rig.stances(grasp) for grasp in grasps]).transpose(1, 2, 0)
    best = np.where((tilts < STEEP) & (gaps >= MIN_GAP), [grasp.score for grasp in grasps], -1).max(1)
    return {pose: float(score) for pose, score in zip(model.resting, best, strict=True) if score >= 0}


_surface = lru_cache(maxsize=4)(Surface)


@lru_cache(maxsize=4)
def _rig(model: ObjectModel, arm: ArmModel) -> Rig:
    return Rig(model, gripper_of(arm))


def _grasp(entry: Entry, width: float, opening: float) -> Grasp:
    pose = entry.object_from_gripper
    pose.setflags(write=False)  # Every caller gets the same one.
    return Grasp(pose, width, opening, entry.score, entry.source)


@lru_cache(maxsize=_KEPT)
def _saved(model: ObjectModel, arm: ArmModel, path: Path, version: object) -> dict[int, Grasp]:
    """Each is measured, so that one in other units, or for an object that has since changed, is noticed."""
    entries, grasps, widths = GraspFile(path).entries(model.key), {}, []
    for number, entry in enumerate(entries, 1):
        if entry.gripper not in (None, arm.name):
            continue
        width = width_at(_surface(model), gripper_of(arm), entry.object_from_gripper)
        if width is None:
            size = " × ".join(f"{edge:.3f}" for edge in model.size)
            raise InputError(
                f"{path}, grasp {number} of {model.key}: nothing lies between the fingers. Its position, "
                f"{list(entry.position)}, is in metres from the middle of the object, which is {size} m."
            )
        widths.append(width if entry.width is None else entry.width)
        if widths[-1] < arm.max_opening:
            opening = entry.opening or grasp_at(model, arm, entry.object_from_gripper).opening
            grasps[number] = _grasp(entry, widths[-1], min(opening, arm.max_opening))
    if widths and not grasps:
        raise NoGraspError(
            f"The grasps of {model.key} in {path} are {1000 * min(widths):.0f} mm wide or more, "
            f"and the {arm.name} gripper opens to {1000 * arm.max_opening:.0f} mm."
        )
    return grasps


@lru_cache(maxsize=_KEPT)
def _generated(model: ObjectModel, arm: ArmModel, seed: int) -> tuple[Grasp, ...] | str:
    """The grasps, or why there are none. One process searches while any others wait for its result."""
    rig = _rig(model, arm)
    inputs = (model.key, model.digest, arm.name, rig.digest, _method_digest(), seed)
    path = cache_root() / "grasps" / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]}.json"
    if (found := _read_cached(path)) is not None:
        return found
    result = None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if (found := _read_cached(path)) is not None:
                return found
            write_json(path, result := _search(rig, seed), indent=None)
    except OSError as error:
        warnings.warn(
            f"Cannot cache grasps in {path.parent}: {error.strerror}. Set SIMSTRATA_CACHE to a folder that "
            "can be written, or every process will search anew.",
            stacklevel=2,
        )
    return _parsed(result or _search(rig, seed))


def _search(rig: Rig, seed: int) -> list[object] | str:
    """As the cache holds it, so that a first run and a later one get the very same numbers."""
    try:
        return [Entry.of(grasp).model_dump() for grasp in search(rig, seed)]
    except NoGraspError as error:
        return str(error)


def _read_cached(path: Path) -> tuple[Grasp, ...] | str | None:
    try:
        return _parsed(json.loads(path.read_bytes())) or None
    except (OSError, ValueError, TypeError):  # Missing or damaged, so it is made again.
        return None


def _parsed(result: list[object] | str) -> tuple[Grasp, ...] | str:
    if isinstance(result, str):
        return result
    entries = [Entry.model_validate(raw) for raw in result]
    return tuple(_grasp(entry, entry.width or 0.0, entry.opening or 0.0) for entry in entries)


@cache
def _method_digest() -> str:
    """A hash of the code that searches, so that no version uses another's results."""
    names = ("gripper", "surface", "seeds", "fitting", "trials", "search")
    return hashlib.sha256(
        b"".join(Path(__file__).with_name(f"{n}.py").read_bytes() for n in names)
    ).hexdigest()
