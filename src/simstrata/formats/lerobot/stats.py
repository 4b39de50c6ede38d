"""Statistics of an episode's features, and of a whole dataset's."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from simstrata.episodes.recording import SpooledArray, iter_chunks
from simstrata.formats.common.video import decode, rgb_frames, rgb_histograms
from simstrata.formats.lerobot.schema import EpisodeData, Feature
from simstrata.geometry.poses import Array
from simstrata.render.frames import STATS_SPACING

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
SAMPLES = 100
"""The number of images sampled from an episode whose histograms are not known."""
GATHER_BYTES = 1 << 22
"""The memory budget for the columns that are read at once. Quantiles need whole columns."""

Stats: TypeAlias = dict[str, list[Any]]


def number_stats(features: Mapping[str, Array], quantiles: bool) -> dict[str, Stats]:
    """Return the statistics of (N, ...) arrays along their first axis, in one pass for speed."""
    if not features:
        return {}
    table = np.concatenate([v.reshape(len(v), -1) for v in features.values()], axis=1, dtype=np.float64)
    columns = _column_stats(table, quantiles)
    found = {}
    first = 0
    for key, values in features.items():
        feature_stats = {name: stat[first : first + values[0].size] for name, stat in columns.items()}
        found[key] = _listed(feature_stats, values.shape[1:], len(values))
        first += values[0].size
    return found


def _column_stats(table: Array, quantiles: bool) -> dict[str, Array]:
    stats = {"min": table.min(0), "max": table.max(0), "mean": table.mean(0), "std": table.std(0)}
    if quantiles:
        stats |= zip(QUANTILES, np.quantile(table, list(QUANTILES.values()), axis=0), strict=True)
    return stats


def _listed(stats: Mapping[str, Array], shape: tuple[int, ...], count: int) -> Stats:
    return {name: values.reshape(shape).tolist() for name, values in stats.items()} | {"count": [count]}


def image_stats(feature: Feature, levels: Array, count: int, quantiles: bool) -> Stats:
    """Return image statistics from (channels, levels) histograms.

    Colours run from 0 to 1, and depth is in the feature's own unit.
    """
    unit = (0.001 if _in_metres(feature) else 1.0) if feature.is_depth else 1 / 255
    values = np.arange(levels.shape[1]) * unit
    shares = levels / levels.sum(1, keepdims=True)
    mean = (shares * values).sum(1)
    seen = levels > 0
    stats = {
        "min": values[seen.argmax(1)],
        "max": values[-1 - seen[:, ::-1].argmax(1)],
        "mean": mean,
        "std": np.sqrt((shares * (values - mean[:, None]) ** 2).sum(1)),
    }
    below = shares.cumsum(1)
    stats |= {name: values[(below >= share).argmax(1)] for name, share in QUANTILES.items() if quantiles}
    return _listed(stats, (-1, 1, 1), count)


def _in_metres(feature: Feature) -> bool:
    return (feature.info or {}).get("depth_unit") == "m"


def depth_histogram(depth: Array) -> Array:
    """Return the (1, 65536) histogram of a depth map in millimetres, over a sparse grid of its pixels."""
    grid = np.nan_to_num(depth[::STATS_SPACING, ::STATS_SPACING])
    return np.bincount(np.clip(np.rint(grid), 0, 65535).astype(np.int64).ravel(), minlength=65536)[None]


def sample_histograms(entry: EpisodeData, key: str, feature: Feature) -> Array:
    """Return a feature's histograms, summed over evenly spaced images of an episode."""
    rows = np.unique(np.linspace(0, len(entry) - 1, SAMPLES).round().astype(int))
    if feature.is_depth:
        counts = map(depth_histogram, _millimetres(entry, key, feature, rows))
    elif feature.dtype == "video":
        counts = map(rgb_histograms, rgb_frames(entry.clips[key], rows))
    else:
        counts = (rgb_histograms(np.asarray(image.convert("RGB"))) for image in entry.images(key, rows))  # type: ignore[assignment]
    return np.asarray(sum(counts))


def _millimetres(entry: EpisodeData, key: str, feature: Feature, rows: Array) -> Iterator[Array]:
    if feature.dtype == "image":
        scale = 1000.0 if _in_metres(feature) else 1.0
        return (np.asarray(image) * scale for image in entry.images(key, rows))
    info = feature.info or {}
    near = info.get("video.depth_min", 0.01)
    far = info.get("video.depth_max", 10.0)
    shift = info.get("video.shift", 3.5)
    depths = np.linspace(near, far, 4096)
    if info.get("video.use_log", True):
        depths = np.geomspace(near + shift, far + shift, 4096) - shift
    return (1000 * depths[frame.to_ndarray(format="gray12le")] for frame in decode(entry.clips[key], rows))


class DatasetStats:
    """An accumulator of exact dataset statistics.

    Rows are buffered on disk and read a few columns at once.
    """

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._features = features
        self._rows: dict[str, SpooledArray] = {}
        self._levels: dict[str, Array] = {}
        self._count = 0

    def add(self, numbers: Mapping[str, Array], levels: Mapping[str, Array], length: int) -> None:
        for key, values in numbers.items():
            if key not in self._rows:
                self._rows[key] = SpooledArray(values)
            self._rows[key].extend(values)
        for key, counts in levels.items():  # Each frame weighs the same, however many pixels were counted.
            self._levels[key] = self._levels.get(key, 0) + counts * (length / counts[0].sum())
        self._count += length

    def result(self) -> dict[str, Stats]:
        stats = {key: _spooled_stats(spool) for key, spool in self._rows.items()}
        for key, levels in self._levels.items():
            stats[key] = image_stats(self._features[key], levels, self._count, True)
        return {key: stats[key] for key in self._features if key in stats}


def _spooled_stats(spool: SpooledArray) -> Stats:
    count = spool.shape[0]
    shape = spool.shape[1:]
    width = int(np.prod(shape))
    step = max(GATHER_BYTES // (24 * count), 1)
    parts = []
    for first in range(0, width, step):
        columns = [
            slab.reshape(len(slab), -1)[:, first : first + step].copy() for _, slab in iter_chunks(spool)
        ]
        parts.append(_column_stats(np.concatenate(columns, dtype=np.float64), True))
    return _listed({name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, shape, count)
