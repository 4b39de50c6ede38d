"""Comparing two files by their decoded contents rather than their bytes, independent of dataset layout."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from simstrata.episodes.recording import iter_chunks
from simstrata.utils.errors import DamagedDataError
from simstrata.utils.files import read_json, reading_from, sha256

SLAB_BYTES = 1 << 24


class _Absent:
    def __repr__(self) -> str:
        return "absent"


_ABSENT = _Absent()


def json_differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Yield each difference between two JSON values, as "key: old -> new"."""
    if isinstance(old, list) and isinstance(new, list) and any(isinstance(v, dict | list) for v in old + new):
        old = dict(enumerate(old))
        new = dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from json_differences(old.get(key, _ABSENT), new.get(key, _ABSENT), f"{path}{key}.")
    elif old != new and repr(old) != repr(new):  # NaN is unequal to itself.
        yield f"{path.rstrip('.')}: {old!r:.80} -> {new!r:.80}"


def file_differences(a: Path, b: Path, ignored: Collection[str] = ()) -> Iterator[str]:
    """Yield a line for each field that differs between two files.

    `ignored` names top-level JSON keys to skip.
    """
    try:
        if _loaded(sha256, a) == _loaded(sha256, b):
            return
        if a.suffix == ".json":
            yield from json_differences(*(_without(read_json(path), ignored) for path in (a, b)))
        elif a.suffix == ".mp4":
            yield from _video_differences(a, b)
        elif a.suffix == ".h5":
            with _loaded(h5py.File, a) as first, _loaded(h5py.File, b) as second, reading_from(a):
                yield from _table_differences(_datasets(first), _datasets(second))
        elif a.suffix in _LOADERS:
            yield from _table_differences(_loaded(_LOADERS[a.suffix], a), _loaded(_LOADERS[a.suffix], b))
        else:
            yield "the bytes differ"
    except DamagedDataError as error:
        yield str(error)


def _loaded(load: Callable[[Path], Any], path: Path) -> Any:
    with reading_from(path):
        return load(path)


def _without(value: Any, keys: Collection[str]) -> Any:
    return {key: value[key] for key in value if key not in keys} if isinstance(value, dict) else value


def _datasets(file: h5py.File) -> dict[str, Any]:
    """Return every dataset and attribute of an HDF5 file by name. Non-scalar datasets are not loaded."""
    found = {f"attribute {key}": np.asarray(value) for key, value in file.attrs.items()}

    def visit(name: str, item: Any) -> None:
        found.update({f"{name}, attribute {key}": np.asarray(value) for key, value in item.attrs.items()})
        if isinstance(item, h5py.Dataset):
            found[name] = item if item.shape else np.asarray(item[()])

    file.visititems(visit)
    return found


def _columns(path: Path) -> dict[str, Any]:
    table = pq.read_table(path)
    return {
        name: np.array(column.to_pylist(), dtype=object if pa.types.is_string(column.type) else None)
        for name, column in zip(table.column_names, table.columns, strict=True)
    }


def _arrays(path: Path) -> dict[str, Any]:
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _pixels(path: Path) -> dict[str, Any]:
    with Image.open(path) as image:
        return {"pixels": np.asarray(image)}


_LOADERS = {".parquet": _columns, ".npz": _arrays, ".png": _pixels}


def _table_differences(a: Mapping[str, Any], b: Mapping[str, Any]) -> Iterator[str]:
    for name in {**a, **b}:
        if name not in a or name not in b:
            yield f"{name}: only in the {'first' if name in a else 'second'}"
        elif difference := array_difference(a[name], b[name]):
            yield f"{name}: {difference}"


def array_difference(a: Any, b: Any) -> str | None:
    """Describe how two arrays differ, or return None if they are equal. They are read in chunks."""
    if a.shape != b.shape:
        return f"shape {a.shape} -> {b.shape}"
    if a.dtype != b.dtype:
        return f"type {a.dtype} -> {b.dtype}"
    if not a.shape:
        a = a.reshape(1)
        b = b.reshape(1)
    count = 0
    first = None
    largest = 0.0
    rows = max(SLAB_BYTES // max(math.prod(a.shape[1:]) * a.dtype.itemsize, 1), 1)
    for (start, left), (_, right) in zip(iter_chunks(a, rows), iter_chunks(b, rows), strict=True):
        unequal = (left != right) & ((left == left) | (right == right))  # Two NaNs agree.
        if unequal.any():
            count += int(unequal.sum())
            first = start + int(np.nonzero(unequal)[0][0]) if first is None else first
            if a.dtype.kind in "fiu":
                largest = np.maximum(largest, np.abs(left[unequal].astype(float) - right[unequal]).max())
    by = f", by up to {largest:.3g}" if largest else ""
    return f"{count:,} of {math.prod(a.shape):,} values differ{by}, from index {first}" if count else None


def _frames(path: Path) -> Iterator[Any]:
    import av  # A state-only run needs no FFmpeg.

    with reading_from(path), av.open(str(path.absolute()), format="mp4") as video:
        for frame in video.decode(video=0):
            yield frame.time, frame.to_ndarray(format="rgb24")


def _video_differences(a: Path, b: Path) -> Iterator[str]:
    for index, (left, right) in enumerate(zip_longest(_frames(a), _frames(b))):
        if left is None or right is None:
            yield f"the {'first' if left is None else 'second'} ends after {index} frames"
        elif not math.isclose(left[0], right[0], abs_tol=1e-4):
            yield f"frame {index}: time {left[0]:.4f} -> {right[0]:.4f}"
        elif difference := array_difference(left[1], right[1]):
            yield f"frame {index}: {difference}"
        else:
            continue
        return
