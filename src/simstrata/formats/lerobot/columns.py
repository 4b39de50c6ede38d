"""The columns of a LeRobot data file, which other writers do not always store as `meta/info.json` says."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from simstrata.formats.lerobot.schema import BOOKKEEPING, IMAGE, Feature, column_numbers
from simstrata.utils.errors import DamagedDataError
from simstrata.utils.files import reading_from

UNKNOWN = "unknown"
"""The `dtype` of an undeclared column that holds neither numbers, text nor images."""
_LFS_POINTER = b"version https://git-lfs"


def check_downloaded(path: Path) -> None:
    """Raise `DamagedDataError` if a file is missing, or is only the pointer that Git LFS leaves for it."""
    with reading_from(path), path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise DamagedDataError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")


def stored_features(path: Path, declared: Mapping[str, Feature]) -> dict[str, Feature]:
    """Return the declared features, corrected by what a data file holds.

    An undeclared column is added, an index or timestamp without a column is removed, and a `dtype` that
    cannot hold its column's values becomes the column's own.
    """
    with pq.ParquetFile(path, pre_buffer=False) as file:
        types = {field.name: field.type for field in file.schema_arrow if not field.name.startswith("__")}
        features = {
            key: feature for key, feature in declared.items() if key in types or key not in BOOKKEEPING
        }
        for key, stored in types.items():
            dtype = _dtype(stored)
            if key not in declared:
                first = next(file.iter_batches(1, columns=[key], use_threads=False))[key]
                features[key] = Feature(dtype=dtype, shape=_shape(pa.chunked_array([first]), dtype))
            elif dtype not in ("image", UNKNOWN) and not _can_hold(declared[key], dtype):
                features[key] = declared[key].model_copy(update={"dtype": dtype})
    return features


def _dtype(stored: pa.DataType) -> str:
    """Return LeRobot's name for the type of a column's innermost values."""
    stored = getattr(stored, "storage_type", stored)
    if hasattr(stored, "value_type"):
        return _dtype(stored.value_type)
    if pa.types.is_string(stored) or pa.types.is_large_string(stored):
        return "string"
    if pa.types.is_boolean(stored) or pa.types.is_integer(stored) or pa.types.is_floating(stored):
        return str(pa.array([], stored).to_numpy(zero_copy_only=False).dtype.name)
    return "image" if pa.types.is_struct(stored) and stored.get_field_index("bytes") >= 0 else UNKNOWN


def _shape(column: pa.ChunkedArray, dtype: str) -> tuple[int, ...]:
    if dtype == "image":
        image = Image.open(io.BytesIO(column[0]["bytes"].as_py()))
        return image.height, image.width, len(image.getbands())
    return (1,) if dtype in ("string", UNKNOWN) else column_numbers(column).shape[1:]


def _can_hold(feature: Feature, dtype: str) -> bool:
    if feature.is_image or feature.dtype == dtype:
        return True
    is_numeric = dtype != "string" and feature.is_number and feature.dtype in np.sctypeDict
    return is_numeric and np.can_cast(dtype, feature.dtype, "same_kind")


def plain_column(column: pa.ChunkedArray, key: str, feature: Feature, root: Path) -> pa.ChunkedArray:
    """Return a column of text or images as lerobot itself stores it. `root` is the dataset's folder."""
    if feature.dtype == "image":
        return _image_column(column, key, root)
    if feature.dtype == "string" and feature.shape == (1,) and column.type != pa.string():
        texts = (
            cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for cell in column.to_pylist()
        )
        values = list(texts)
        if not any(isinstance(value, list) for value in values):
            return pa.chunked_array([values], pa.string())
    return column


def _image_column(column: pa.ChunkedArray, key: str, root: Path) -> pa.ChunkedArray:
    """Return a column of encoded images, reading the files of any cells that hold only a path."""
    if column.type == IMAGE and not any(chunk.field("bytes").null_count for chunk in column.chunks):
        return column
    images = []
    for value in column.to_pylist():
        image = value if isinstance(value, dict) else {"path" if isinstance(value, str) else "bytes": value}
        data = image.get("bytes")
        if data is None and (name := image.get("path")):
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise ValueError(f"its {key} names the file {name}, which is outside the dataset")
            with reading_from(root / name):
                data = (root / name).read_bytes()
        if not isinstance(data, bytes):
            raise ValueError(f"its {key} holds neither encoded images nor their paths")
        images.append({"bytes": data, "path": None})
    return pa.chunked_array([pa.array(images, IMAGE)])
