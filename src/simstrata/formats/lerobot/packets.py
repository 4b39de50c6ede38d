"""Cutting and joining of videos by copying their packets, without decoding."""

import hashlib
import struct
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from simstrata.formats.common.video import Clip
from simstrata.formats.lerobot import mp4
from simstrata.geometry.poses import Array
from simstrata.utils.errors import DamagedDataError
from simstrata.utils.files import reading_from

READ_BYTES = 1 << 22
_CODECS = {b"avc1": "h264", b"avc3": "h264", b"av01": "av1", b"hev1": "hevc", b"hvc1": "hevc", b"vp09": "vp9"}
_HEAD = mp4.box(b"ftyp", b"isom", struct.pack(">I", 512), b"isomiso2mp41")


class Packets:
    """A clip's encoded frames (packets), in decoding order."""

    def __init__(self, clip: Clip) -> None:
        with reading_from(clip.path):
            index = mp4.read_index(clip.path)
            shown = clip.indices(index.seconds)
        first = int((shown == 0).argmax()) if len(shown) else 0
        own = slice(first, first + clip.count)
        self.clip = clip
        self._offsets = index.offsets[own]
        self.sizes = index.sizes[own]
        self.is_key = index.is_key[own]
        self.lateness = shown[own] - np.arange(len(self.sizes))
        is_all = np.array_equal(np.sort(shown[own]), np.arange(clip.count))
        self.stand_alone = is_all and bool(self.is_key[0])
        """Whether the packets are exactly the clip's frames, and can be decoded without any others."""
        self.fill_file = len(shown) == clip.count and index.is_alone and not clip.start
        self.delay = -int(self.lateness.min(initial=0))
        """How many frames early decoding must start. It is 0 without B-frames."""
        self.bytes = int(self.sizes.sum())
        self.size = mp4.image_size(index.description)
        self.codec = _CODECS.get(tag := index.description[4:8], tag.decode("latin-1"))
        self.kind = index.description, self.delay
        """The codec settings and delay. Clips can share a file if theirs are equal."""

    def read(self) -> Iterator[bytes]:
        """Yield the packets' bytes, in blocks of at most `READ_BYTES`."""
        ends = self._offsets + self.sizes
        gaps = np.flatnonzero(self._offsets[1:] != ends[:-1])
        with reading_from(self.clip.path), self.clip.path.open("rb") as file:
            for start, end in zip(
                self._offsets[np.append(0, gaps + 1)], ends[np.append(gaps, -1)], strict=True
            ):
                file.seek(start)
                yield from (file.read(min(READ_BYTES, end - at)) for at in range(start, end, READ_BYTES))

    def checksum(self) -> dict[str, Any]:
        """Return the packets' size and SHA-256, which stay the same in any file that they are copied to."""
        digest = hashlib.sha256()
        for block in self.read():
            digest.update(block)
        return {"bytes": self.bytes, "sha256": digest.hexdigest()}

    def verify(self, checksum: Mapping[str, Any] | None) -> bool:
        """Return True if a stored checksum matches the packets, and raise `DamagedDataError` if it does not.

        Returns False if no checksum applies, as when re-encoding has changed the number of bytes.
        """
        if not (checksum and self.stand_alone and checksum.get("bytes") == self.bytes):
            return False
        if self.checksum() != checksum:
            raise DamagedDataError(
                f"{self.clip.path} is damaged: its frames from {self.clip.start:.2f} s on have changed since "
                "they were written."
            )
        return True


class VideoConcatenator:
    """A writer that concatenates clips of one `kind` into an MP4 file.

    Times are counted in whole frames, so they cannot drift.
    """

    def __init__(self, path: Path, first: Packets, rate: Fraction) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("wb")
        self._rate = rate
        self._start = self._file.write(_HEAD + bytes(16))
        self._chunks: list[tuple[int, int]] = []
        self._frames: list[Array] = []
        self.kind = first.kind
        self.frames = 0
        self.bytes = 0

    def add(self, clip: Packets) -> None:
        self._file.writelines(clip.read())
        self._chunks.append((self._start + self.bytes, len(clip.sizes)))
        self._frames.append(np.column_stack([clip.sizes, clip.is_key, clip.lateness + clip.delay]))
        self.frames += len(clip.sizes)
        self.bytes += clip.bytes

    def close(self) -> None:
        description, delay = self.kind
        scale, tick = self._rate.as_integer_ratio()
        while scale < 10_000:  # As FFmpeg does. Loaders seek to one tick before a frame.
            scale = 2 * scale
            tick = 2 * tick
        with self._file as file:
            if self._frames:
                file.write(
                    mp4.movie_box(description, self._chunks, np.concatenate(self._frames), delay, scale, tick)
                )
            file.seek(len(_HEAD))
            file.write(struct.pack(">I4sQ", 1, b"mdat", 16 + self.bytes))
