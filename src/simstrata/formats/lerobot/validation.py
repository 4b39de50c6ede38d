"""Validation of a LeRobot dataset, for what its loader would refuse or would load wrongly."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simstrata.episodes import layout
from simstrata.episodes.validation import Fault, Validation
from simstrata.formats.common.datasets import LEROBOT_INFO as INFO
from simstrata.formats.common.video import TOLERANCE, decode
from simstrata.formats.lerobot import schema
from simstrata.formats.lerobot.columns import check_downloaded
from simstrata.formats.lerobot.compatibility import mixed_units, read_semantics
from simstrata.formats.lerobot.packets import Packets
from simstrata.formats.lerobot.reader import EpisodeLocation, LeRobotReader
from simstrata.formats.lerobot.schema import EpisodeData, Feature
from simstrata.formats.lerobot.stats import DatasetStats, Stats, number_stats
from simstrata.formats.lerobot.tables import read_jsonl
from simstrata.formats.lerobot.timing import row_times
from simstrata.utils.errors import DamagedDataError
from simstrata.utils.files import read_json, reading_from

STATS_TOLERANCE = 2e-3
"""The error allowed in a statistic, relative to the column's largest value. lerobot sums in float32."""


def validate_lerobot(path: str | Path, quick: bool, progress: Callable[[int, int], None]) -> Validation:
    """Validate a LeRobot dataset. `quick` counts video frames and verifies checksums instead of decoding."""
    root = layout.absolute(path)
    messages = dict[str, None]()
    checker = None
    try:
        checker = _Checker(LeRobotReader(root), quick)
        for message in checker.faults(progress):
            messages[message] = None
    except DamagedDataError as error:
        messages[str(error)] = None
    return Validation(checker.n_episodes if checker else 0, [Fault(root, message) for message in messages])


class _Checker:
    def __init__(self, dataset: LeRobotReader, quick: bool) -> None:
        self._dataset = dataset
        self._info = dataset.info
        self._quick = quick
        self._numeric = {key: feature for key, feature in self._info.content.items() if feature.is_number}
        self._stats = DatasetStats(self._numeric)
        self._claimed: dict[Path, float] = {}
        """For each video file, the time up to which episodes have used it."""
        self.n_episodes = self._n_frames = 0

    def faults(self, progress: Callable[[int, int], None]) -> Iterator[str]:
        dataset = self._dataset
        info = self._info
        is_whole = True
        used = set()
        yield from self._check_prompts()
        yield from self._check_info()
        lines = None
        if info.codebase_version == schema.V2:
            if (path := dataset.root / schema.V2_STATS).exists():
                lines = read_jsonl(path)
            else:
                yield f"{path} is missing. GR00T does without it, but lerobot does not."
        for listed, origin in dataset.listed_origins():
            location = dataset.locate(listed)
            progress(self.n_episodes, info.total_episodes)
            used.add(location.rows)
            stored: Any = None if lines is None else next(lines, {})
            try:
                entry = dataset.entry(location, origin)
                with reading_from(location.rows):
                    faults = [*self._check_rows(location, entry, stored), *self._check_images(entry)]
                yield from (f"Episode {location.index}: {message}." for message in faults)
            except DamagedDataError as error:
                is_whole = False
                yield str(error)
            self.n_episodes += 1
            self._n_frames += location.length
        progress(self.n_episodes, info.total_episodes)
        if mixed := mixed_units(read_semantics(dataset)):
            yield f"The dataset is wrong, since {mixed}."
        if not self.n_episodes:
            yield "The dataset has no episodes."
        if self._n_frames != info.total_frames:
            yield f"{INFO} counts {info.total_frames} frames, but the episodes have {self._n_frames}."
        for stray in sorted(set(dataset.root.glob("data/*/[!.]*.parquet")) - used):
            yield f"{stray} belongs to no episode, but the loader would read its rows."
        if info.is_v3 and is_whole and self.n_episodes:
            with reading_from(dataset.root / schema.STATS):
                wrong = _wrong_stats(
                    read_json(dataset.root / schema.STATS), self._stats.result(), info.content
                )
                yield from (f"{schema.STATS}: {message}." for message in wrong)

    def _check_info(self) -> Iterator[str]:
        declared = self._dataset.declared
        info = self._info
        if declared.total_episodes != info.total_episodes:
            yield f"{INFO} counts {declared.total_episodes} episodes, but {info.total_episodes} are listed."
        for key in schema.BOOKKEEPING:
            is_needed = key != "frame_index" or (info.is_v3 and key in declared.features)
            if is_needed and key not in info.features:
                yield f"The rows have no {key}, which lerobot needs."
        for key, feature in info.content.items() if info.is_v3 else ():
            if key in declared.features and declared.features[key].dtype != feature.dtype:
                yield f"{INFO} declares {key} as {declared.features[key].dtype}, but it is {feature.dtype}."

    def _check_prompts(self) -> Iterator[str]:
        prompts = self._dataset.prompts
        info = self._info
        is_counted = info.is_v3 or "total_tasks" in info.model_fields_set
        if is_counted and (list(prompts) if info.is_v3 else sorted(prompts)) != list(range(info.total_tasks)):
            yield f"The tasks are not numbered from 0 to {info.total_tasks - 1}, as {INFO} says."
        if info.is_v3:
            metadata = pq.read_schema(self._dataset.root / schema.V3_TASKS).metadata or {}
            if json.loads(metadata.get(b"pandas", b"{}")).get("index_columns") not in (
                ["task"],
                ["__index_level_0__"],
            ):
                yield f"{schema.V3_TASKS} is not indexed by task, so every prompt would load as a number."

    def _check_rows(self, location: EpisodeLocation, entry: EpisodeData, stored: Any) -> Iterator[str]:
        info = self._info
        frames = np.arange(len(entry))
        listed = location.listed
        if location.index != self.n_episodes:
            yield f"it is listed in place {self.n_episodes}"
        for key, expected in (("frame_index", frames), ("index", self._n_frames + frames)):
            if key in entry.columns and not np.array_equal(entry.numbers(key)[:, 0], expected):
                yield f"{key} does not count up from {expected[0]}"
        span = [self._n_frames, self._n_frames + len(entry)]
        if info.is_v3 and [listed.get("dataset_from_index"), listed.get("dataset_to_index")] != span:
            yield f"its rows are {span[0]} to {span[1]}, but dataset_from_index and dataset_to_index differ"
        if not (np.abs(row_times(entry, info) - frames / info.fps) <= TOLERANCE).all():
            yield f"its timestamps are not frame_index / {info.fps}"
        if unlisted := [prompt for prompt in dict.fromkeys(entry.prompts) if prompt not in listed["tasks"]]:
            yield f"its rows have the task {unlisted[0]!r}, but it is listed with {listed['tasks']}"
        for key, table in self._dataset.indexed.items():
            if strays := table.unlisted(entry.numbers(key).ravel().tolist()):
                yield f"its {key} {strays[0]} is not in {table.name}"
        for key, column in entry.columns.items():
            if info.is_v3 and key not in self._dataset.declared.features:
                yield f"the column {key} is not among the features"
            elif (
                info.is_v3
                and info.features[key].is_number
                and info.features[key].shape == (1,)
                and pa.types.is_nested(column.type)
            ):
                yield f"{key} holds lists of one number, where the loader needs numbers"
        numbers = {key: entry.numbers(key) for key in self._numeric}
        yield from (
            f"{key} has numbers that are not finite" for key in numbers if not np.isfinite(numbers[key]).all()
        )
        self._stats.add({key: values.astype(np.float64) for key, values in numbers.items()}, {}, len(entry))
        if stored is not None:
            stored_stats = stored.get("stats", {}) if stored.get("episode_index") == location.index else {}
            yield from _wrong_stats(
                stored_stats, number_stats(numbers, False), self._dataset.declared.content
            )

    def _check_images(self, entry: EpisodeData) -> Iterator[str]:
        for key, clip in entry.clips.items():
            if clip.start + TOLERANCE < self._claimed.get(clip.path, 0):
                yield f"its part of {clip.path} overlaps an earlier episode's"
            self._claimed[clip.path] = clip.start + float(clip.count / clip.rate)
            check_downloaded(clip.path)
            packets = Packets(clip)
            if packets.size[::-1] != self._info.features[key].extent[:2]:
                yield f"{key} is {packets.size[0]}x{packets.size[1]}, unlike its feature"
            packets.verify(entry.checksums.get(key))
            if not (self._quick and packets.stand_alone):
                sum(1 for _ in decode(clip))
        for key in self._info.keys("image"):
            for image in entry.images(key, range(1 if self._quick else len(entry))):
                image.load()
                if image.size[::-1] != self._info.features[key].extent[:2]:
                    yield f"{key} is {image.width}x{image.height}, unlike its feature"
                    break


def _wrong_stats(
    stored: Mapping[str, Stats], actual: Mapping[str, Stats], features: Mapping[str, Feature]
) -> Iterator[str]:
    for key, feature in features.items():
        if key not in stored and (feature.is_number or feature.is_image):
            yield f"there are no statistics of {key}"
        elif key in actual:
            slack = STATS_TOLERANCE * np.abs([actual[key]["min"], actual[key]["max"]]).max(0).ravel() + 1e-7
            for name in ("min", "max", "mean", "std"):
                claimed = np.ravel(stored[key].get(name, ()))
                true = np.ravel(actual[key][name])
                if claimed.shape != true.shape or (np.abs(claimed - true) > slack).any():
                    yield f"the {name} of {key} is not that of the rows"
                    break
