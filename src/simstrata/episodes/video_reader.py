"""Random access to the frames of a video."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

from simstrata.episodes.video_codec import ColorConverter
from simstrata.geometry.poses import Array

SEEK_BEYOND = 6
"""The most frames to decode forwards. Beyond that, seeking to a keyframe is faster."""


class VideoReader:
    """Reads video frames by index. It starts no threads, so a forked process can safely discard it."""

    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path.absolute()), format="mp4")
        stream: Any = self._container.streams.video[0]
        self._stream = stream
        self._stream.codec_context.thread_count = 1
        self._ticks = 1 / (self._stream.time_base * self._stream.average_rate)
        self._converter = ColorConverter()
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._last: tuple[int, av.VideoFrame] | None = None

    def __len__(self) -> int:
        return int(self._stream.frames)

    def read(self, index: int) -> Array:
        """Decode one frame as an RGB image, (H, W, 3) uint8."""
        # If decoding fails, the next read seeks.
        last = self._last
        self._last = None
        if last is None or not 0 <= index - last[0] <= SEEK_BEYOND:
            self._container.seek(round(index * self._ticks), stream=self._stream)
            self._frames = self._container.decode(video=0)
            last = None
        while last is None or last[0] < index:
            frame = next(self._frames, None)
            if frame is None or frame.pts is None:
                raise ValueError(f"it ends before frame {index}")
            last = round(frame.pts / self._ticks), frame
        if last[0] != index:
            raise ValueError(f"it has no frame {index}")
        self._last = last
        return self._converter.to_rgb(last[1]).copy()

    def close(self) -> None:
        self._frames = iter(())
        self._last = None
        self._container.close()
