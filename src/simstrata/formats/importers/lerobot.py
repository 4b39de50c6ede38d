"""Import of the episodes of a LeRobot dataset."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from simstrata.formats.common.controls import COMMANDED
from simstrata.formats.common.conventions import Conventions
from simstrata.formats.common.datasets import LEROBOT_INFO
from simstrata.formats.common.units import with_units
from simstrata.formats.common.video import rgb_frames
from simstrata.formats.importers.demonstration import (
    Demonstration,
    ImportedRobot,
    ImportItem,
    numbered_columns,
)
from simstrata.formats.importers.options import ImportOptions
from simstrata.formats.importers.panda import PANDA, PANDA_COLUMNS, PANDA_JOINTS, tool_poses
from simstrata.formats.lerobot.compatibility import read_semantics
from simstrata.formats.lerobot.keys import CONTROL_KEYS, control_keys
from simstrata.formats.lerobot.reader import EpisodeLocation, LeRobotReader
from simstrata.formats.lerobot.schema import DatasetInfo, EpisodeData
from simstrata.geometry.poses import Array
from simstrata.scene import Column
from simstrata.utils.errors import InputError, unknown_name_error

STATES = tuple(keys.state for keys in CONTROL_KEYS.values())
ACTIONS = tuple((keys.action,) for keys in CONTROL_KEYS.values())


def find(path: Path, options: ImportOptions) -> list[ImportItem]:
    """Return an `ImportItem` for each episode of the dataset."""
    dataset = LeRobotReader(path)
    if options.fps is None and dataset.info.fps % 1:
        raise InputError(f"it has {dataset.info.fps} fps, but episodes need a whole number. Give --fps")
    _keys(dataset.info, options)
    return [
        ImportItem(path, f"episode {at.index}", partial(_read, path, at, meaning.conventions, options))
        for at, meaning in zip(dataset.locations(), read_semantics(dataset), strict=True)
    ]


@lru_cache(maxsize=1)
def _opened(path: Path, written: os.stat_result) -> LeRobotReader:
    """Return a cached reader, since one data file holds many episodes. `written` invalidates the cache."""
    return LeRobotReader(path)


def _keys(info: DatasetInfo, options: ImportOptions) -> list[Sequence[str]]:
    """Return the feature keys of the state, and those of the action."""
    numbers = [key for key, feature in info.content.items() if feature.is_number]
    chosen = list[Sequence[str]]()
    for flag, given, known in (("state", options.state, STATES), ("action", options.action, ACTIONS)):
        keys = given or next((keys for keys in known if set(keys) <= set(numbers)), None)
        if keys is None:
            raise InputError(
                f"it has no {known[0][0]}. Give --{flag} with some of: {', '.join(numbers) or 'none'}"
            )
        for key in keys:
            if key not in numbers:
                raise unknown_name_error("feature", key, numbers)
        chosen.append(keys)
    return chosen


def _read(
    path: Path, location: EpisodeLocation, conventions: Conventions, options: ImportOptions
) -> Demonstration:
    dataset = _opened(path, (path / LEROBOT_INFO).stat())
    info = dataset.info
    entry = dataset.entry(location, {})
    state_keys, action_keys = _keys(info, options)
    (state, state_columns), (actions, action_columns) = (
        _joined(info, entry, keys) for keys in (state_keys, action_keys)
    )
    usual = control_keys(info.features)
    if usual and usual.action == action_keys[0]:
        action_columns = with_units(action_columns, conventions.units)
    images = {}
    channels = {}
    notices = []
    for key, feature in info.content.items():
        if feature.is_image and not feature.is_depth and not key.startswith(("observation.masks.", "mask_")):
            images[_camera(key, conventions)] = partial(_images, entry, key)
        elif feature.dtype == "string":
            channels[key] = np.array([text or "" for text in entry.columns[key].to_pylist()], dtype=object)
        elif not feature.is_number:
            notices.append(f"{key} was left out: imported episodes hold colour, numbers and text.")
        elif key not in (*state_keys, *action_keys):
            values = entry.numbers(key)
            is_command = key == f"{action_keys[0]}_commanded" and values.shape == actions.shape
            channels[COMMANDED if is_command else key] = (
                values[:, 0] if feature.shape == (1,) and not is_command else values
            )
    if len(set(entry.prompts)) > 1:
        channels["subtask"] = np.array(entry.prompts, dtype=object)
        notices.append(
            "Where the task changes within an episode, the first is its prompt and all are its `subtask`."
        )
    category = info.robot_type or "robot"
    robot = ImportedRobot(category.replace("/", "_"), category, state, actions, state_columns, action_columns)
    if category == PANDA and [c.name for c in state_columns] == [c.name for c in PANDA_COLUMNS]:
        tool = tool_poses(state[:, :PANDA_JOINTS]) if np.isfinite(state).all() else None
        robot = replace(robot, category="arm", state_columns=PANDA_COLUMNS, tool=tool)
    fps = options.fps or int(info.fps)
    prompt = options.prompt or entry.prompts[0]
    return Demonstration("lerobot", fps, prompt, robot, images, channels=channels, notices=notices)


def _camera(key: str, conventions: Conventions) -> str:
    if key == "image" and key in conventions.images:
        return conventions.images[key].camera
    name = key.removeprefix("observation.").removeprefix("images.")
    return "wrist" if name == "wrist_image" else name.removeprefix("image_")


def _joined(info: DatasetInfo, entry: EpisodeData, keys: Sequence[str]) -> tuple[Array, tuple[Column, ...]]:
    parts = [entry.numbers(key).reshape(len(entry), -1) for key in keys]
    columns = list[Column]()
    for key, part in zip(keys, parts, strict=True):
        named = tuple(Column(name=name, unit="") for name in info.features[key].columns or ())
        columns += named or numbered_columns(key.rpartition(".")[2], part.shape[1])
    return np.concatenate(parts, axis=1), tuple(columns)


def _images(entry: EpisodeData, key: str) -> Iterator[Array]:
    if key in entry.clips:
        return rgb_frames(entry.clips[key])
    return (np.asarray(image.convert("RGB")) for image in entry.images(key, range(len(entry))))
