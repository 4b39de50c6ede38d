"""Cutting and joining of videos by copying their packets, without decoding."""

import hashlib
import os
import re
from collections.abc import Mapping
from fractions import Fraction
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import av
import numpy as np

from simstrata.formats.common.video import TOLERANCE, Clip
from simstrata.utils.errors import DamagedDataError
from simstrata.utils.files import reading_from

_DEMUX_ONLY = {"codec_whitelist": "none", "fflags": "noparse+nofillin"}
"""FFmpeg options that stop it decoding a first frame and parsing every packet, which triples the time."""
_SAMPLE_DESCRIPTIONS = re.compile(rb"stsd\0{4}(.{4})", re.DOTALL)


class Packets:
    """A clip's encoded frames (packets), in decoding order."""

    def __init__(self, clip: Clip) -> None:
        self.clip = clip
        with reading_from(clip.path), clip.open(**_DEMUX_ONLY) as stream:
            tick = float(stream.time_base)
            demuxed = (packet for packet in stream.container.demux(stream) if packet.size)
            from_start = dropwhile(lambda packet: abs(packet.pts * tick - clip.start) >= TOLERANCE, demuxed)
            self.packets = list(islice(from_start, clip.count))
            self.indices = clip.indices([packet.pts * tick for packet in self.packets])
            """The index in the clip of each packet's frame."""
            is_only_stream = len(stream.container.streams) == 1
            self.fill_file = is_only_stream and stream.frames == clip.count and not clip.start
            codec = stream.codec_context
            self.size = codec.width, codec.height
            self.codec = codec.codec.canonical_name
            colors = codec.colorspace, codec.color_range, codec.color_primaries, codec.color_trc
            settings = codec.codec_tag, codec.extradata, colors
            if not codec.width:  # MPEG-4 Part 2, which OpenCV writes, tells its size only to a decoder.
                with clip.open() as probed:
                    self.size = probed.width, probed.height
        self.stand_alone = (
            np.array_equal(np.sort(self.indices), np.arange(clip.count))
            and self.packets[0].is_keyframe
            and not any(packet.is_corrupt or packet.is_discard for packet in self.packets)
            and not _changes_codec(clip.path)
        )
        """Whether the packets are exactly the clip's frames, and can be decoded without any others."""
        self.delay = int((np.arange(len(self.indices)) - self.indices).max(initial=0))
        """How many frames early decoding must start. It is 0 without B-frames."""
        self.bytes = sum(packet.size for packet in self.packets)
        self.kind = settings, self.size, self.delay
        """The codec settings and delay. Clips can share a file if theirs are equal."""

    def checksum(self) -> dict[str, Any]:
        """Return the packets' size and SHA-256, which stay the same in any file that they are copied to."""
        digest = hashlib.sha256()
        for packet in self.packets:
            digest.update(packet)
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


def _changes_codec(path: Path) -> bool:
    """Return whether an MP4 file lists several sets of codec settings. PyAV 15 shows only the first."""
    with path.open("rb") as file:
        while len(header := file.read(8)) == 8:
            size = int.from_bytes(header[:4])
            length = int.from_bytes(file.read(8)) - 16 if size == 1 else size - 8
            if header[4:] == b"moov":
                counts = _SAMPLE_DESCRIPTIONS.findall(file.read(max(length, -1)))
                return any(int.from_bytes(count) > 1 for count in counts)
            if length < 0:
                break
            file.seek(length, os.SEEK_CUR)
    return False


class VideoConcatenator:
    """A writer that concatenates clips of one `kind` into an MP4 file.

    Times are counted in whole frames, so they cannot drift.
    """

    def __init__(self, path: Path, first: Packets, rate: Fraction) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._container = av.open(str(path.absolute()), "w", format="mp4")
        with first.clip.open() as template:
            self._stream = self._container.add_stream_from_template(template, opaque=True)
        self._tick = 1 / rate
        self._stream.time_base = self._tick
        self.kind = first.kind
        self.frames = 0
        self.bytes = 0

    def add(self, clip: Packets) -> None:
        for decode_index, (index, packet) in enumerate(zip(clip.indices.tolist(), clip.packets, strict=True)):
            packet.stream = self._stream
            packet.time_base = self._tick
            packet.pts = self.frames + index
            packet.dts = self.frames + decode_index - clip.delay
            packet.duration = 1
            self._container.mux_one(packet)
        self.frames += len(clip.packets)
        self.bytes += clip.bytes

    def close(self) -> None:
        self._container.close()
