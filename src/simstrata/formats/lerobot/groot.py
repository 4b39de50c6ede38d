"""`meta/modality.json`, which tells NVIDIA's GR00T the parts of the state and action, and the cameras."""

from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

from simstrata.episodes.files import read_json, reading
from simstrata.errors import InputError
from simstrata.formats.controls import EEF_ACTION, EEF_STATE
from simstrata.formats.lerobot import schema
from simstrata.formats.lerobot.keys import control_keys
from simstrata.formats.lerobot.reader import LeRobotReader
from simstrata.formats.lerobot.schema import Entry, Feature

Modality: TypeAlias = dict[str, dict[str, dict[str, Any]]]
"""By section and then by GR00T's name for it, each part with its feature's key as `original_key`."""

_PROMPTS = ("human.task_description", "human.action.task_description")
"""GR00T's own configurations ask for the prompt under either name."""
_DEFAULT_KEYS = {
    "state": "observation.state",
    "action": "action",
    "video": "{}",
    "annotation": "annotation.{}",
}
_EEF_PARTS = ["eef_position"] * 3 + ["eef_rotation"] * 3


def modality_of(features: Mapping[str, Feature]) -> Modality:
    """The parts that the features' keys and column names show."""
    modality: Modality = {
        "state": {},
        "action": {},
        "video": {
            key.removeprefix("observation.images."): {"original_key": key}
            for key, feature in features.items()
            if feature.dtype == "video" and not feature.is_depth
        },
        "annotation": {name: {"original_key": "task_index"} for name in _PROMPTS},
    }
    keys = control_keys(features)
    if keys and keys.is_droid:
        joints = features["joint_position"].shape[0]
        modality["state"] = {key: _part(key, 0, features[key].shape[0]) for key in keys.state}
        modality["action"] = {
            "joint_velocity": _part(keys.action, 0, joints) | {"absolute": False},
            "gripper_position": _part(keys.action, joints, joints + 1),
        }
    elif keys:
        modality["state"] = _parts(keys.state[0], features[keys.state[0]])
        modality["action"] = _parts(keys.action, features[keys.action])
    return modality


def _part(key: str, start: int, end: int) -> dict[str, Any]:
    return {"start": start, "end": end, "original_key": key}


def _parts(key: str, feature: Feature) -> dict[str, dict[str, Any]]:
    """Robots lie side by side, with columns named "robot/column" where there are several."""
    columns = feature.columns or [""] * feature.shape[0]
    parts: dict[str, dict[str, Any]] = {}
    start = 0
    for robot, own in groupby(columns, lambda column: column.rpartition("/")[0]):
        names = tuple(column.rpartition("/")[2] for column in own)
        for kind, run in groupby(_kinds(names)):
            end = start + len(list(run))
            part = _part(key, start, end)
            if kind == "eef_rotation":
                part["rotation_type"] = "axis_angle"
            if kind != "gripper" and names == EEF_ACTION:
                part["absolute"] = False
            name = f"{robot}_{kind}" if robot else "single_arm" if kind == "arm" else kind
            parts[f"{name}_{start}" if name in parts else name] = part
            start = end
    return parts


def _kinds(names: tuple[str, ...]) -> list[str]:
    """The part that each column of one robot belongs to."""
    if names in (EEF_STATE, EEF_ACTION):
        return _EEF_PARTS + ["gripper"] * (len(names) - len(_EEF_PARTS))
    kinds = ["gripper" if "gripper" in name else "arm" for name in names]
    return kinds if "gripper" in kinds else ["all"] * len(names)


def own_modality(dataset: LeRobotReader) -> Modality | None:
    """A dataset's file, unless it has none or only the one that `modality_of` gives."""
    path = dataset.root / schema.MODALITY
    if not path.exists():
        return None
    stored = read_json(path)
    if stored == modality_of(dataset.info.features):
        return None
    with reading(path):
        return {
            section: {
                name: part | {"original_key": part.get("original_key") or default.format(name)}
                for name, part in (stored.get(section) or {}).items()
            }
            for section, default in _DEFAULT_KEYS.items()
        }


def renamed_modality(modality: Modality, keys: Mapping[str, str]) -> Modality:
    """With only the parts of features that `keys` has a new name for."""
    keys = {**keys, "task_index": "task_index"}
    return {
        section: {
            name: part | {"original_key": keys[part["original_key"]]}
            for name, part in parts.items()
            if part["original_key"] in keys
        }
        for section, parts in modality.items()
    }


def joined_modality(modalities: Mapping[Path, Modality], ignore_names: bool) -> Modality | None:
    """The first, if the others give the same names to the same numbers."""
    if not modalities:
        return None
    (first_path, first), *others = modalities.items()
    for path, other in others:
        for section in ("state", "action"):
            if first[section] != other[section] and not ignore_names:
                raise InputError(
                    f"{first_path} and {path} divide the {section} differently in {schema.MODALITY}. "
                    "If they mean the same, give --ignore-names."
                )
    return first


def annotations_of(entry: Entry, dataset: LeRobotReader, modality: Modality | None) -> dict[str, list[str]]:
    """By key, the text that a column of task numbers stands for. A merge numbers the tasks anew."""
    keys = {part["original_key"] for part in modality["annotation"].values()} if modality else set()
    annotations = {}
    with reading(dataset.root / schema.MODALITY):
        for key, feature in dataset.info.content.items():
            if key in keys and feature.is_number:
                numbers = entry.numbers(key)[:, 0].tolist()
                if unlisted := set(numbers) - dataset.prompts.keys():
                    raise ValueError(
                        f"its {key} has {unlisted.pop()}, which is not among the dataset's tasks"
                    )
                annotations[key] = [dataset.prompts[number] for number in numbers]
    return annotations
