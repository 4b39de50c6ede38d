"""Grasp files: JSON that maps each object's `category/model` key to a list of grasps."""

import json
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from filelock import FileLock
from pydantic import Field, PositiveFloat, field_validator

from simstrata.geometry.poses import Array, Vector, from_matrix, to_matrix
from simstrata.grasps.grasp import Approach, Grasp, Source, approach_of
from simstrata.scene.base import Record
from simstrata.utils.errors import InputError, errors_prefixed
from simstrata.utils.files import atomic_write
from simstrata.utils.folders import data_root
from simstrata.utils.settings_files import validate_settings


class Entry(Record):
    """One grasp in a grasp file. Only `position` and `quat_xyzw` are required."""

    position: Vector
    quat_xyzw: tuple[float, float, float, float]
    approach: str | None = None
    """The approach tag, for people and other tools. simstrata uses the pose instead."""
    width: Annotated[float, Field(ge=0)] | None = None
    opening: PositiveFloat | None = None
    score: Annotated[float, Field(ge=0, le=1)] = 1.0
    source: Source = "annotated"
    gripper: str | None = None
    """The name of the only arm that may use the grasp. None allows every arm."""
    note: str | None = None

    @field_validator("quat_xyzw")
    @classmethod
    def _check_length(cls, quat: tuple[float, ...]) -> tuple[float, ...]:
        if abs(math.hypot(*quat) - 1) > 0.01:
            raise ValueError(f"a quaternion has length 1, not {math.hypot(*quat):.3g}")
        return quat

    @classmethod
    def of(cls, grasp: Grasp, gripper: str | None = None) -> Self:
        """Create an entry from a grasp, rounded to a micrometre."""
        x, y, z, qw, qx, qy, qz = (from_matrix(grasp.object_from_gripper).round(6) + 0.0).tolist()
        return cls(
            position=(x, y, z),
            quat_xyzw=(qx, qy, qz, qw),
            approach=approach_of(to_matrix((x, y, z, qw, qx, qy, qz))),
            width=round(grasp.width, 6),
            opening=round(grasp.opening, 6),
            score=round(grasp.score, 4),
            source=grasp.source,
            gripper=gripper,
        )

    @property
    def object_from_gripper(self) -> Array:
        """The gripper's pose in the object's frame, (4, 4)."""
        return to_matrix((*self.position, self.quat_xyzw[3], *self.quat_xyzw[:3]))


@dataclass(frozen=True)
class Retag:
    """A correction to a grasp whose approach tag does not match its pose."""

    key: str
    number: int
    """The grasp's 1-based position in the object's list."""
    old: str | None
    new: Approach


class GraspFile:
    """A grasp file, which need not exist yet.

    Each change is saved at once and atomically, and preserves the rest of the file.

    Args:
        path: The JSON file. By default `$SIMSTRATA_GRASPS`, or `grasps.json` in the data folder.
    """

    def __init__(self, path: str | Path | None = None) -> None:
        if path is None:
            path = os.environ.get("SIMSTRATA_GRASPS") or data_root() / "grasps.json"
        self.path = Path(path).expanduser()

    def keys(self) -> list[str]:
        """Return the keys of the objects that have grasps."""
        return [key for key, listed in self._read().items() if listed]

    def entries(self, key: str) -> list[Entry]:
        """Return the grasps of the object `key`, in the file's order."""
        return self._entries(self._read(), key)

    def add(self, key: str, entries: Iterable[Entry]) -> int:
        """Append the grasps whose poses are not in the file yet, and return how many were added."""
        with self._changing() as content:
            listed = content.setdefault(key, [])
            before = len(listed)
            poses = {_identity(entry) for entry in self._entries(content, key)}
            for entry in entries:
                if _identity(entry) not in poses:
                    poses.add(_identity(entry))
                    listed.append(entry.model_dump(exclude_none=True))
        return len(listed) - before

    def delete(self, key: str, entries: Iterable[Entry]) -> int:
        """Remove these grasps, and return how many were removed."""
        unwanted = {_identity(entry) for entry in entries}
        with self._changing() as content:
            listed = content.get(key, [])
            before = len(listed)
            pairs = zip(listed, self._entries(content, key), strict=True)
            listed[:] = [raw for raw, entry in pairs if _identity(entry) not in unwanted]
        return before - len(listed)

    def keep(self, key: str, entries: Iterable[Entry]) -> None:
        """Mark these grasps as annotated."""
        identities = {_identity(entry) for entry in entries}
        with self._changing() as content:
            for index, entry in enumerate(self._entries(content, key)):
                if entry.source != "annotated" and _identity(entry) in identities:
                    content[key][index]["source"] = "annotated"

    def annotated(self) -> dict[str, list[Entry]]:
        """Return the annotated grasps, by key, of every object that has any."""
        content = self._read()
        found = {key: [e for e in self._entries(content, key) if e.source == "annotated"] for key in content}
        return {key: entries for key, entries in found.items() if entries}

    def check_writable(self) -> None:
        """Raise `InputError` now if the file is invalid or cannot be locked for a change."""
        with self._changing() as content:
            for key in content:
                self._entries(content, key)

    def retag(self, keys: Iterable[str] | None = None, apply: bool = False) -> list[Retag]:
        """Return the approach tags that do not match their poses. With `apply`, also correct them."""
        changes = []
        with self._changing() if apply else nullcontext(self._read()) as content:
            for key in content if keys is None else keys:
                for index, entry in enumerate(self._entries(content, key)):
                    if (tag := approach_of(entry.object_from_gripper)) != entry.approach:
                        changes.append(Retag(key, index + 1, entry.approach, tag))
                        content[key][index]["approach"] = tag
        return changes

    def _entries(self, content: dict[str, list[Any]], key: str) -> list[Entry]:
        entries = []
        for number, raw in enumerate(content.get(key, []), 1):
            with errors_prefixed(f"{self.path}, grasp {number} of {key}"):
                entries.append(validate_settings(Entry, raw))
        return entries

    def _read(self) -> dict[str, list[Any]]:
        try:
            content = json.loads(self.path.read_bytes() or b"{}", object_pairs_hook=_without_repeats)
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise InputError(f"Cannot read the grasp file {self.path}: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"The grasp file {self.path} is not valid JSON: {error}.") from error
        if not isinstance(content, dict) or not all(
            "/" in key and isinstance(listed, list) for key, listed in content.items()
        ):
            raise InputError(
                f'{self.path} must map each "category/model" key to a list of grasps, as in '
                '{"ycb/013_apple": [{"position": [0, 0, 0], "quat_xyzw": [1, 0, 0, 0]}]}.'
            )
        return content

    @contextmanager
    def _changing(self) -> Iterator[dict[str, list[Any]]]:
        path = self.path.resolve()  # So that a symbolic link is not replaced.
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(f".{path.name}.lock")):
                content = self._read()
                before = _text(content)
                yield content
                if (after := _text(content)) != before:
                    with atomic_write(path) as temporary:
                        temporary.write_text(after, encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write the grasp file {self.path}: {error.strerror}.") from error


def _identity(entry: Entry) -> tuple[bytes, str | None]:
    return (np.round(entry.object_from_gripper, 5) + 0.0).tobytes(), entry.gripper


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a dict, refusing repeated keys: JSON readers keep the last, so saving would lose the others."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"{next(key for key in keys if keys.count(key) > 1)!r} is given twice")
    return mapping


def _text(content: dict[str, list[Any]]) -> str:
    """Format a grasp file with one grasp per line, which makes it easy to edit and to diff."""
    blocks = [
        f"  {json.dumps(key, ensure_ascii=False)}: [\n"
        + ",\n".join(f"    {json.dumps(raw, ensure_ascii=False)}" for raw in listed)
        + "\n  ]"
        for key, listed in content.items()
        if listed
    ]
    return "{\n" + ",\n".join(blocks) + "\n}\n"
