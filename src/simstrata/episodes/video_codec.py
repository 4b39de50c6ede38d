"""The H.264 settings that all stored videos share."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.video.reformatter import Interpolation

GOP_SIZE = 10
"""The keyframe interval (GOP size), in frames."""
EXACT_COLORS = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
"""The flags for converting between RGB and YUV. FFmpeg's default darkens by a level or two."""

# FFmpeg's numbers for the colour tags.
_BT601 = 6
_BT709 = 1
_SRGB = 13
_LIMITED = 1


def open_h264(path: Path, size: tuple[int, int], rate: Fraction, **quality: str) -> tuple[Any, Any]:
    """Create an MP4 file, and return it with its stream, which has no B-frames and no encoding delay."""
    container = av.open(str(path.absolute()), "w", format="mp4")
    options = quality | {"tune": "zerolatency", "x264-params": f"keyint={GOP_SIZE}:scenecut=0"}
    stream: Any = container.add_stream("libx264", rate=rate, options=options)
    codec = stream.codec_context
    (codec.width, codec.height) = size
    codec.pix_fmt = "yuv420p"
    codec.thread_count = 1
    codec.colorspace = _BT601
    codec.color_range = _LIMITED
    codec.color_primaries = _BT709
    codec.color_trc = _SRGB
    return container, stream
