"""Cutting and joining videos without decoding them."""

from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, Self

import av

from simstrata.episodes.files import reading
from simstrata.formats.video import Clip


class Packets:
    """A clip's coded frames, in the order of decoding."""

    def __init__(self, clip: Clip) -> None:
        with reading(clip.path):
            self._container, self.stream = clip.open()
            tick, codec = float(self.stream.time_base), self.stream.codec_context
            coded = (packet for packet in self._container.demux(self.stream) if packet.size)
            self.packets = list(islice(coded, clip.count))
            self.indices = [clip.index(packet.pts * tick) for packet in self.packets]
            """The frame that each one shows."""
            self.stand_alone = (
                sorted(self.indices) == list(range(clip.count))
                and self.packets[0].is_keyframe
                and not self.indices[0]
            )
            """Whether they are the clip's frames, all of them, and need no others to be decoded."""
            self.delay = max((place - index for place, index in enumerate(self.indices)), default=0)
            """How many frames early decoding must start. It is 0 without B-frames."""
            self.codec: str = codec.codec.canonical_name
            self.size: tuple[int, int] = codec.width, codec.height
            self.pixel_format: str = codec.pix_fmt
            self.kind = (self.codec, self.size, self.pixel_format, codec.extradata, self.delay)
            """Clips can share a file if this is equal."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()


class JoinedVideo:
    """An MP4 file of clips of one kind. Times are counted in whole frames, so they cannot drift."""

    def __init__(self, path: Path, first: Packets, rate: Fraction) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._container: Any = av.open(str(path.absolute()), "w", format="mp4")
        self._stream = self._container.add_stream_from_template(first.stream, opaque=True)
        self._stream.time_base = self._tick = 1 / rate
        self.kind, self.frames, self.bytes = first.kind, 0, 0

    def add(self, clip: Packets) -> None:
        for place, (packet, index) in enumerate(zip(clip.packets, clip.indices, strict=True)):
            self.bytes += packet.size
            packet.stream, packet.time_base = self._stream, self._tick
            packet.pts, packet.dts, packet.duration = self.frames + index, self.frames + place - clip.delay, 1
            self._container.mux_one(packet)
        self.frames += len(clip.packets)

    def close(self) -> None:
        self._container.close()
