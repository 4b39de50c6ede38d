"""`meta/info.json`, the names of a dataset's files, and one episode as either version holds it."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from PIL import Image
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt, StringConstraints

from simstrata.errors import DamagedDataError
from simstrata.formats.destination import LEROBOT_INFO as INFO
from simstrata.formats.video import Clip
from simstrata.geometry.poses import Array

V2, V3 = "v2.1", "v3.0"
VERSIONS = {"lerobot-v2.1": V2, "lerobot-v3": V3}
V2_TASKS, V2_EPISODES, V2_STATS = "meta/tasks.jsonl", "meta/episodes.jsonl", "meta/episodes_stats.jsonl"
V3_TASKS, V3_EPISODES = "meta/tasks.parquet", "meta/episodes"
STATS = "meta/stats.json"
"""Of the whole dataset. In v2.1, lerobot ignores it and GR00T reads it."""
MODALITY = "meta/modality.json"
ORIGINS = "meta/simstrata.jsonl"
"""Ours, and ignored by lerobot: each episode's source, conventions, video checksums and histograms."""

BOOKKEEPING = {"timestamp": "float32"} | dict.fromkeys(
    ("frame_index", "episode_index", "index", "task_index"), "int64"
)
IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
Key = Annotated[str, StringConstraints(pattern=r"^[^/\\\x00]*[^/\\\x00.][^/\\\x00]*$")]
"""A feature's key names a folder."""


class Feature(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)

    dtype: str
    shape: tuple[NonNegativeInt, ...]
    names: Any = None
    info: dict[str, Any] | None = None

    @property
    def is_picture(self) -> bool:
        return self.dtype in ("image", "video")

    @property
    def is_number(self) -> bool:
        return self.dtype.startswith(("float", "int", "uint", "bool"))

    @property
    def is_depth(self) -> bool:
        info = (getattr(self, "video_info", None) or {}) | (self.info or {})
        return bool(info.get("is_depth_map") or info.get("video.is_depth_map"))

    @property
    def extent(self) -> tuple[int, ...]:
        """The shape, which for a picture is height, width and channels, however it was declared."""
        first = self.is_picture and len(self.shape) == 3 and self.shape[0] <= 4 < self.shape[2]
        return (*self.shape[1:], self.shape[0]) if first else self.shape

    @property
    def columns(self) -> list[str] | None:
        """The name of each number in a row, if they are named."""
        names = next(iter(self.names.values()), None) if isinstance(self.names, dict) else self.names
        named = self.is_number and isinstance(names, list) and (len(names),) == self.shape
        return list(map(str, names or ())) if named else None


def picture_feature(dtype: str, size: tuple[int, int], depth: bool = False) -> Feature:
    shape, names = (size[1], size[0], 1 if depth else 3), ["height", "width", "channels"]
    return Feature(
        dtype=dtype,
        shape=shape,
        names=names,
        info={"is_depth_map": True, "depth_unit": "mm"} if depth else None,
    )


class Info(BaseModel):
    model_config = ConfigDict(extra="allow")

    codebase_version: str
    robot_type: str | None = None
    fps: PositiveInt | PositiveFloat
    total_episodes: NonNegativeInt = 0
    total_frames: NonNegativeInt = 0
    total_tasks: NonNegativeInt = 0
    chunks_size: PositiveInt = 1000
    splits: dict[str, str] = {}
    data_path: str
    video_path: str | None = None
    features: dict[Key, Feature]

    @property
    def is_v3(self) -> bool:
        return self.codebase_version == V3

    @property
    def rate(self) -> Fraction:
        return Fraction(self.fps).limit_denominator(1001)

    @property
    def content(self) -> dict[str, Feature]:
        """The features besides timestamps and indices."""
        return {key: feature for key, feature in self.features.items() if key not in BOOKKEEPING}

    def keys(self, dtype: str) -> list[str]:
        return [key for key, feature in self.features.items() if feature.dtype == dtype]

    def file(self, root: Path, key: str | None, chunk: int, number: int) -> Path:
        """A file of rows, or of a video. `number` is the file's in its chunk, or in v2.1 the episode's."""
        template = self.data_path if key is None else self.video_path
        names = ("chunk_index", "file_index") if self.is_v3 else ("episode_chunk", "episode_index")
        try:
            name = Path(
                (template or "").format(video_key=key, **dict(zip(names, (chunk, number), strict=True)))
            )
            if not name.parts or name.is_absolute() or ".." in name.parts:
                raise ValueError
        except (LookupError, ValueError, AttributeError, TypeError):
            raise DamagedDataError(
                f"{root / INFO} is damaged: {template!r} names no file in the dataset."
            ) from None
        return root / name


def new_info(
    version: str, fps: float, robot: str | None, content: Mapping[str, Feature], file_mb: float | None
) -> Info:
    features = dict(content) | {key: Feature(dtype=dtype, shape=(1,)) for key, dtype in BOOKKEEPING.items()}
    layout: dict[str, Any] = {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    }
    if version == V3:
        layout = {
            "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
            "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
            "data_files_size_in_mb": file_mb or 100,
            "video_files_size_in_mb": file_mb or 200,
        }
    info = Info(codebase_version=version, robot_type=robot, fps=fps, features=features, **layout)
    return info if info.keys("video") else info.model_copy(update={"video_path": None})


@dataclass(frozen=True)
class Entry:
    """An episode on its way into or out of a dataset."""

    columns: dict[str, pa.ChunkedArray]
    """Every feature but the videos."""
    prompts: list[str]
    """One for each row."""
    clips: dict[str, Clip]
    levels: dict[str, Array] = field(default_factory=dict)
    """Histograms (channels, levels) of the pictures, where they are known."""
    origin: dict[str, Any] = field(default_factory=dict)
    conventions: dict[str, Any] = field(default_factory=dict)
    """Its stored `Conventions`."""
    checksums: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Of the videos' frames when they were written, where those are known."""
    annotations: dict[str, list[str]] = field(default_factory=dict)
    """The text of each row, for GR00T's columns of task numbers."""

    def __len__(self) -> int:
        return len(self.prompts)

    def numbers(self, key: str) -> Array:
        """(T, ...) with at least two axes."""
        values = self.columns[key].combine_chunks()
        values = values.storage if isinstance(values, pa.ExtensionArray) else values
        shape = [len(values)]
        while pa.types.is_nested(values.type):
            count, values = len(values), values.flatten()
            shape.append(len(values) // max(count, 1))
        numbers: Array = values.to_numpy(zero_copy_only=False).reshape(shape if shape[1:] else (-1, 1))
        return numbers

    def images(self, key: str, rows: range | Array) -> Iterator[Image.Image]:
        for row in rows:
            data = self.columns[key][int(row)]["bytes"].as_py()
            yield Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "TIFF"])


def number_column(values: Array) -> pa.ChunkedArray:
    """(T, n) as lerobot stores it: lists, or for a single number no list."""
    flat = pa.array(np.ascontiguousarray(values).ravel())
    return pa.chunked_array(
        [flat if values.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])]
    )


def feature_differences(
    a: Mapping[str, Feature], b: Mapping[str, Feature], names: bool = True
) -> Iterator[str]:
    """What keeps the episodes of two datasets from being one dataset."""
    for key in {**a, **b}:
        if key not in a or key not in b:
            yield f"{key} is only in the {'first' if key in a else 'second'}"
            continue
        first, second = a[key], b[key]
        if (first.dtype, first.extent) != (second.dtype, second.extent):
            yield f"{key} is {first.dtype} {list(first.extent)} and {second.dtype} {list(second.extent)}"
        elif _depth_coding(first) != _depth_coding(second):
            yield f"{key} codes depth as {_depth_coding(first)} and {_depth_coding(second)}"
        elif names and first.columns and second.columns and first.columns != second.columns:
            yield (
                f"{key} has the columns {','.join(first.columns)} and {','.join(second.columns)} "
                "(if they mean the same, give --ignore-names)"
            )


def _depth_coding(feature: Feature) -> dict[str, Any] | None:
    keys = ("depth_unit", "video.depth_min", "video.depth_max", "video.shift", "video.use_log")
    return (
        {key: value for key, value in (feature.info or {}).items() if key in keys}
        if feature.is_depth
        else None
    )
