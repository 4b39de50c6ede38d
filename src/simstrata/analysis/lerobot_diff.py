"""Comparing two LeRobot datasets by what a loader reads, whatever their versions and file layouts."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simstrata.episodes.file_diff import array_difference, json_differences
from simstrata.formats.common.video import rgb_frames
from simstrata.formats.lerobot import schema
from simstrata.formats.lerobot.packets import Packets
from simstrata.formats.lerobot.reader import LeRobotReader, read_jsonl
from simstrata.formats.lerobot.schema import EpisodeData, Feature, feature_differences
from simstrata.geometry.poses import Array
from simstrata.runs.progress import Progress
from simstrata.utils.files import read_json, reading_from


def lerobot_differences(a: Path, b: Path, progress: Progress) -> tuple[int, list[tuple[str, str]]]:
    """Return the number of episodes that both datasets have, and each difference as (place, description)."""
    first, second = datasets = LeRobotReader(a), LeRobotReader(b)
    facts = (
        dataset.info.model_dump(include={"fps", "robot_type", "total_episodes", "splits"})
        for dataset in datasets
    )
    found = [("info", line) for line in json_differences(next(facts), next(facts))]
    found += [("features", line) for line in feature_differences(first.info.content, second.info.content)]
    shared = {
        key: feature
        for key, feature in first.info.features.items()
        if key in second.info.features
        and not any(feature_differences({key: feature}, {key: second.info.features[key]}, names=False))
    }
    total = min(dataset.info.total_episodes for dataset in datasets)
    for number, (left, right) in enumerate(zip(first.entries(), second.entries(), strict=False)):
        progress("Comparing", number, total)
        with reading_from(first.root):
            found += [(f"episode {number}", line) for line in _episode_differences(left, right, shared)]
    progress("Comparing", total, total)
    if (
        not found and first.info.codebase_version == second.info.codebase_version
    ):  # Otherwise the statistics would differ anyway.
        found += [("statistics", line) for line in json_differences(_statistics(first), _statistics(second))]
    return total, found


def _statistics(dataset: LeRobotReader) -> Any:
    if dataset.info.codebase_version == schema.V2:
        return list(read_jsonl(dataset.root / schema.V2_STATS))
    return read_json(dataset.root / schema.STATS)


def _episode_differences(a: EpisodeData, b: EpisodeData, features: Mapping[str, Feature]) -> Iterator[str]:
    if len(a) != len(b):
        yield f"length: {len(a)} -> {len(b)}"
        return
    if changed := next(
        ((old, new) for old, new in zip(a.prompts, b.prompts, strict=True) if old != new), None
    ):
        yield f"task: {changed[0]!r} -> {changed[1]!r}"
    for key, feature in features.items():
        difference: str | None
        if feature.is_number:
            difference = array_difference(a.numbers(key), b.numbers(key))
        elif _stored(a, key) == _stored(b, key):
            difference = None
        elif feature.is_image:
            pairs = enumerate(zip(_images(a, key), _images(b, key), strict=True))
            difference = next(
                (f"frame {i}: {d}" for i, pair in pairs if (d := array_difference(*pair))), None
            )
        else:
            difference = "the values differ"
        if difference:
            yield f"{key}: {difference}"


def _stored(entry: EpisodeData, key: str) -> Any:
    """Return a feature's undecoded form. It is cheaper than decoding, and equal only if the content is."""
    if key not in entry.clips:
        return entry.columns[key].to_pylist()
    clip = Packets(entry.clips[key])
    return (clip.kind, clip.checksum()) if clip.stand_alone else object()


def _images(entry: EpisodeData, key: str) -> Iterator[Array]:
    if key in entry.clips:
        return rgb_frames(entry.clips[key])
    return map(np.asarray, entry.images(key, range(len(entry))))
