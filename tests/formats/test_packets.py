from fractions import Fraction

import numpy as np

from simstrata.formats.common.video import Clip, encode
from simstrata.formats.lerobot.packets import Packets


def with_a_second_description(video):
    """An MP4 file, whose `moov` is last, with its codec settings listed twice."""
    start = video.rindex(b"stsd") + 12
    entry = video[start : start + int.from_bytes(video[start : start + 4])]
    changed = bytearray(video[: start - 4] + (2).to_bytes(4) + entry + video[start:])
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd"):
        size = slice(video.rindex(box) - 4, video.rindex(box))
        changed[size] = (int.from_bytes(video[size]) + len(entry)).to_bytes(4)
    return changed


def test_packets_are_not_copied_from_a_file_with_several_codec_settings(tmp_path):
    clip = Clip(tmp_path / "a.mp4", 3, Fraction(10))
    encode(np.zeros((3, 16, 16, 3), np.uint8), clip.path, (16, 16), clip.rate)
    assert Packets(clip).stand_alone
    clip.path.write_bytes(with_a_second_description(clip.path.read_bytes()))
    assert len(Packets(clip).packets) == 3 and not Packets(clip).stand_alone
