"""A reader of LeRobot datasets of either version, whichever program wrote them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simstrata.episodes import layout
from simstrata.formats.common.datasets import LEROBOT_INFO as INFO
from simstrata.formats.common.datasets import LEROBOT_SOURCES
from simstrata.formats.common.video import Clip
from simstrata.formats.lerobot import schema
from simstrata.formats.lerobot.schema import DatasetInfo, EpisodeData
from simstrata.utils.errors import DamagedDataError, InputError
from simstrata.utils.files import read_json, reading_from

READABLE = ("v2.0", schema.V2, schema.V3)


def is_lerobot(path: str | Path) -> bool:
    """Return whether a folder is a LeRobot dataset, even a damaged one."""
    return any(
        (layout.absolute(path) / name).exists() for name in (INFO, schema.V2_EPISODES, schema.V3_EPISODES)
    )


def read_jsonl(path: Path) -> Iterator[Any]:
    """Yield the values of a JSON Lines file."""
    with reading_from(path), path.open("rb") as file:
        yield from (json.loads(line) for line in file if line.strip())


@dataclass(frozen=True)
class EpisodeLocation:
    """The data file and video clips that hold one episode of a dataset."""

    index: int
    length: int
    rows: Path
    clips: dict[str, Clip]
    listed: dict[str, Any]
    """The episode's record in the dataset's list of episodes, without statistics."""


class LeRobotReader:
    """A reader of one LeRobot dataset's metadata and episodes."""

    def __init__(self, path: str | Path) -> None:
        self.root = root = layout.absolute(path)
        if not is_lerobot(root):
            reason = f"it has no {INFO}" if root.exists() else "it does not exist"
            raise InputError(f"{root} is not a LeRobot dataset: {reason}.")
        stored = read_json(root / INFO)
        with reading_from(root / INFO):
            if (version := stored["codebase_version"]) not in READABLE:
                raise InputError(f"{root} is a LeRobot {version} dataset. Known: {', '.join(READABLE)}.")
            self.info = DatasetInfo.model_validate(stored)
        self.prompts = self._read_prompts()
        """The dataset's prompts, by `task_index`."""
        self._file: tuple[Path, pa.Table] | None = None

    def episode_files(self) -> list[Path]:
        """Return the metadata files that list the episodes."""
        if not self.info.is_v3:
            return [self.root / schema.V2_EPISODES]
        return sorted((self.root / schema.V3_EPISODES).glob("*/*.parquet"))

    def locations(self) -> Iterator[EpisodeLocation]:
        return map(self.locate, self._listed())

    def _listed(self) -> Iterator[dict[str, Any]]:
        count = 0
        for path in self.episode_files():
            with reading_from(path):
                for listed in _v3_lines(path) if self.info.is_v3 else read_jsonl(path):
                    count += 1
                    yield listed | {key: int(listed[key]) for key in ("episode_index", "length")}
        if count != self.info.total_episodes:
            raise DamagedDataError(
                f"{self.root / INFO} counts {self.info.total_episodes} episodes, but {count} are listed."
            )

    def origins(self) -> Iterator[dict[str, Any]]:
        """Return an iterator over the records in `LEROBOT_SOURCES`, which a foreign dataset does not have."""
        return read_jsonl(self.root / LEROBOT_SOURCES) if (self.root / LEROBOT_SOURCES).exists() else iter(())

    def listed_origins(self) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Yield each episode's record in the list of episodes, and in `LEROBOT_SOURCES` ({} if none)."""
        origins = self.origins()
        origin = next(origins, None)
        for listed in self._listed():
            with reading_from(self.root / LEROBOT_SOURCES):
                while origin is not None and origin.get("episode_index", -1) < listed["episode_index"]:
                    origin = next(origins, None)
            fits = origin and all(origin.get(key) == listed[key] for key in ("episode_index", "length"))
            yield listed, origin if origin and fits else {}

    def entries(self) -> Iterator[EpisodeData]:
        return (self.entry(self.locate(listed), origin) for listed, origin in self.listed_origins())

    def entry(self, location: EpisodeLocation, origin: dict[str, Any]) -> EpisodeData:
        """Read and validate one episode's rows. `origin` is its record in `LEROBOT_SOURCES`, or {}."""
        path = location.rows
        with reading_from(path):
            if self._file is None or self._file[0] != path:
                self._file = None
                self._file = path, _read_rows(path)
            table = self._file[1]
            declared = [key for key, feature in self.info.features.items() if feature.dtype != "video"]
            if missing := [key for key in (*declared, *schema.BOOKKEEPING) if key not in table.column_names]:
                raise ValueError(f"it has no column {missing[0]!r}")
            rows = np.flatnonzero(table["episode_index"].to_numpy() == location.index)
            if not len(rows) or not len(rows) == location.length == rows[-1] - rows[0] + 1:
                raise ValueError(
                    f"it has {len(rows)} rows of episode {location.index}, not {location.length} together"
                )
            table = table.slice(rows[0], len(rows))
            numbers = table["task_index"].to_pylist()
            if unlisted := set(numbers) - self.prompts.keys():
                raise ValueError(f"its task_index {unlisted.pop()} is not among the dataset's tasks")
            levels = {key: np.array(counts) for key, counts in origin.get("levels", {}).items()}
        entry = EpisodeData(
            dict(zip(table.column_names, table.columns, strict=True)),
            [self.prompts[number] for number in numbers],
            location.clips,
            levels,
            origin.get("source", {}),
            checksums=origin.get("checksums", {}),
        )
        with reading_from(path):
            for key, feature in self.info.features.items():
                if feature.is_number and (shape := entry.numbers(key).shape[1:]) != feature.shape:
                    raise ValueError(f"its {key} has the shape {list(shape)}, not {list(feature.shape)}")
        return entry

    def locate(self, listed: dict[str, Any]) -> EpisodeLocation:
        """Return the `EpisodeLocation` of an episode, given its record in the list of episodes."""
        with reading_from(self.root / (schema.V3_EPISODES if self.info.is_v3 else schema.V2_EPISODES)):
            return self._locate(listed)

    def _locate(self, listed: dict[str, Any]) -> EpisodeLocation:
        info = self.info
        index = int(listed["episode_index"])
        length = int(listed["length"])

        def file(key: str | None, prefix: str) -> Path:
            if info.is_v3:
                return info.file(
                    self.root, key, listed[f"{prefix}/chunk_index"], listed[f"{prefix}/file_index"]
                )
            return info.file(self.root, key, index // info.chunks_size, index)

        clips = {
            key: Clip(
                file(key, f"videos/{key}"),
                length,
                info.rate,
                listed[f"videos/{key}/from_timestamp"] if info.is_v3 else 0.0,
            )
            for key in info.keys("video")
        }
        return EpisodeLocation(index, length, file(None, "data"), clips, listed)

    def _read_prompts(self) -> dict[int, str]:
        path = self.root / (schema.V3_TASKS if self.info.is_v3 else schema.V2_TASKS)
        with reading_from(path):
            lines = pq.ParquetFile(path).read().to_pylist() if self.info.is_v3 else read_jsonl(path)
            return {
                int(line["task_index"]): str(line.get("task", line.get("__index_level_0__")))
                for line in lines
            }


def _read_rows(path: Path) -> pa.Table:
    with pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file:
        return file.read(use_threads=False)


def _v3_lines(path: Path) -> Iterator[dict[str, Any]]:
    with pq.ParquetFile(path, pre_buffer=False) as file:
        columns = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        for batch in file.iter_batches(256, columns=columns, use_threads=False):
            yield from batch.to_pylist()
