"""The index of an MP4 file's video (ISO 14496-12), read and written as whole arrays.

FFmpeg's bindings take 15 µs for each coded frame, which would be a third of the time of an export.
"""

import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from simstrata.geometry.poses import Array

_ENTRY = 78
"""The length in bytes of a sample description's fixed part, before its child boxes."""
_MATRIX = struct.pack(">9i", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)


@dataclass(frozen=True)
class Index:
    """A video's sample table. Arrays have an entry for each packet, in decoding order.

    They are empty for a fragmented file.
    """

    description: bytes
    """The sample description: the codec, the image size and the decoder's configuration."""
    offsets: Array
    sizes: Array
    seconds: Array
    """The presentation time of each packet, in seconds."""
    is_key: Array
    is_alone: bool
    """Whether the file has no other track, such as sound."""


def box(kind: bytes, *parts: bytes) -> bytes:
    """Return an MP4 box of this type that holds the concatenated parts."""
    return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)


def image_size(description: bytes) -> tuple[int, int]:
    """Return the width and height in a sample description."""
    return struct.unpack_from(">HH", description, 32)


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = 0
    while start + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, start)
        yield kind, data[start + 8 : start + size]
        start += max(size, 8)


def _table(data: bytes, columns: int, dtype: str = ">u4") -> Array:
    count = int.from_bytes(data[4:8])
    return np.frombuffer(data, dtype, count * columns, 8).reshape(count, columns).astype(np.int64)


def _timescale(header: bytes) -> int:
    return int.from_bytes(header[20:24] if header[0] else header[12:16])


def _movie(path: Path) -> bytes:
    with path.open("rb", buffering=0) as file:
        while len(head := file.read(16)) == 16:
            size, kind, large = struct.unpack(">I4sQ", head)
            if kind == b"moov":
                return head[8:] + file.read(size - 16)
            if (size := large if size == 1 else size) < 8:
                break
            file.seek(size - 16, os.SEEK_CUR)
    raise ValueError("it has no index, as when an MP4 file is cut short")


def read_index(path: Path) -> Index:
    """Return the index of an MP4 file's first video track. It is cached until the file changes."""
    status = path.stat()
    return _read_index(path, status.st_size, status.st_mtime_ns, status.st_ino)


@lru_cache(maxsize=16)
def _read_index(path: Path, length: int, *version: int) -> Index:
    movie = list(_boxes(_movie(path)))
    tracks = [dict(_boxes(data)) for kind, data in movie if kind == b"trak"]
    videos = [track for track in tracks if dict(_boxes(track[b"mdia"]))[b"hdlr"][8:12] == b"vide"]
    if not videos:
        raise ValueError("it has no video")
    media = dict(_boxes(videos[0][b"mdia"]))
    tables = dict(_boxes(dict(_boxes(media[b"minf"]))[b"stbl"]))
    uniform, count = struct.unpack_from(">II", tables[b"stsz"], 4)
    sizes = np.full(min(count, length), uniform) if uniform else _table(tables[b"stsz"][4:], 1)[:, 0]
    chunks = (_table(tables[b"stco"], 1) if b"stco" in tables else _table(tables[b"co64"], 1, ">u8"))[:, 0]
    runs = _table(tables[b"stsc"], 3)
    in_chunk = runs[:, 1].repeat(np.diff(runs[:, 0], append=len(chunks) + 1))
    before = sizes.cumsum() - sizes
    offsets = before + (chunks - before[in_chunk.cumsum() - in_chunk]).repeat(in_chunk)
    if (offsets + sizes > length).any():
        raise ValueError("it is cut short")
    steps = np.repeat(*_table(tables[b"stts"], 2).T[::-1])
    ticks = steps.cumsum() - steps
    if b"ctts" in tables:
        ticks += np.repeat(*_table(tables[b"ctts"], 2, ">i4").T[::-1])
    scale = _timescale(media[b"mdhd"])
    seconds = ticks / scale + _lead(videos[0], _timescale(dict(movie)[b"mvhd"]), scale)
    is_key = np.full(count, b"stss" not in tables)
    is_key[_table(tables.get(b"stss", bytes(8)), 1)[:, 0] - 1] = True
    (codec, entry), *others = _boxes(tables[b"stsd"][8:])
    if others:
        raise ValueError("its video changes its codec's settings on the way")
    settings = (box(kind, data) for kind, data in _boxes(entry[_ENTRY:]) if kind != b"btrt")  # Its bit rate.
    return Index(box(codec, entry[:_ENTRY], *settings), offsets, sizes, seconds, is_key, len(tracks) == 1)


def _lead(track: dict[bytes, bytes], movie_scale: int, scale: int) -> float:
    """Return the time in seconds by which the edit list shifts the frames."""
    edits = dict(_boxes(track.get(b"edts", b""))).get(b"elst", bytes(8))
    lead = 0.0
    for duration, start, _ in struct.iter_unpack(">Qqi" if edits[0] else ">Iii", edits[8:]):
        if start >= 0:
            return float(lead - start / scale)
        lead += duration / movie_scale
    return lead


def movie_box(
    description: bytes, chunks: Sequence[tuple[int, int]], frames: Array, delay: int, scale: int, tick: int
) -> bytes:
    """Return the `moov` box of a video whose frames each last `tick` ticks, at `scale` ticks a second.

    `chunks` holds the offset and number of frames of each stretch of the file. `frames` has each one's size,
    whether it is a keyframe, and how many frames after decoding it is shown: `delay` for the first.
    """

    def words(*values: int) -> bytes:
        return struct.pack(f">{len(values)}I", *values)

    def table(kind: bytes, rows: Array, dtype: str = ">u4", first: bytes = b"") -> bytes:
        return box(kind, words(0), first, words(len(rows)), rows.astype(dtype).tobytes())

    sizes, is_key, lateness = frames.T
    offsets, counts = np.array(chunks).T
    width, height = image_size(description)
    duration = len(frames) * tick
    tables = [
        box(b"stsd", words(0, 1), description),
        table(b"stts", np.array([[len(frames), tick]])),
        table(b"stss", np.flatnonzero(is_key) + 1),
        table(b"ctts", np.column_stack([np.ones_like(sizes), lateness * tick])) if delay else b"",
        table(b"stsc", np.column_stack([np.arange(len(counts)) + 1, counts, np.ones_like(counts)])),
        table(b"stsz", sizes, first=words(0)),
        table(b"co64", offsets, ">u8"),
    ]
    in_this_file = box(b"dinf", box(b"dref", words(0, 1), box(b"url ", words(1))))
    media = [
        box(b"mdhd", words(0, 0, 0, scale, duration, 0x55C40000)),  # In no language.
        box(b"hdlr", words(0, 0), b"vide", bytes(13)),
        box(b"minf", box(b"vmhd", words(1, 0, 0)), in_this_file, box(b"stbl", *tables)),
    ]
    track = [
        box(b"tkhd", words(3, 0, 0, 1, 0, duration, 0, 0, 0, 0), _MATRIX, words(width << 16, height << 16)),
        box(b"edts", box(b"elst", words(0, 1, duration, delay * tick, 1 << 16))),
        box(b"mdia", *media),
    ]
    header = box(
        b"mvhd", words(0, 0, 0, scale, duration, 1 << 16, 1 << 24, 0, 0), _MATRIX, bytes(24), words(2)
    )
    return box(b"moov", header, box(b"trak", *track))
