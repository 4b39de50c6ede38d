"""Matching the rows of a LeRobot episode with the frames of its videos, for datasets of other writers."""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np

from simstrata.formats.common.video import TOLERANCE, Clip
from simstrata.formats.lerobot.columns import check_downloaded
from simstrata.formats.lerobot.reader import EpisodeLocation
from simstrata.formats.lerobot.schema import DatasetInfo, EpisodeData
from simstrata.geometry.poses import Array
from simstrata.utils.errors import DamagedDataError, InputError
from simstrata.utils.files import reading_from


def row_times(entry: EpisodeData, info: DatasetInfo) -> Array:
    """Return each row's timestamp in seconds. Without that column, `frame_index` or the order gives it."""
    if "timestamp" in entry.columns:
        return entry.numbers("timestamp")[:, 0].astype(np.float64)
    frames = entry.numbers("frame_index")[:, 0] if "frame_index" in entry.columns else np.arange(len(entry))
    return frames / info.fps


def uneven_rows(entry: EpisodeData, info: DatasetInfo) -> str | None:
    """Return a message if a row is half a step or more from where the frame rate puts it, or else None."""
    times = row_times(entry, info)
    is_due = np.abs((times - times[0]) * info.fps - np.arange(len(times))) < 0.5
    if is_due.all():
        return None
    row = is_due.argmin()
    return f"its timestamps do not follow its {info.fps:g} fps: row {row} is at {times[row] - times[0]:.4g} s"


def with_row_clips(entry: EpisodeData, location: EpisodeLocation, info: DatasetInfo) -> EpisodeData:
    """Return the episode with clips that have exactly one frame for each row.

    A video with as many frames as there are rows is matched in order, whatever its own rate. In a longer one,
    the timestamps choose the frames.
    """
    if "frame_index" in entry.columns and (np.diff(entry.numbers("frame_index")[:, 0]) < 0).any():
        raise DamagedDataError(f"{location.rows} does not hold its rows in the order of their frame_index.")
    clips = {
        key: clip if key in entry.checksums else _row_clip(entry, key, location, info)
        for key, clip in entry.clips.items()
    }
    return replace(entry, clips=clips)


def _row_clip(entry: EpisodeData, key: str, location: EpisodeLocation, info: DatasetInfo) -> Clip:
    clip = entry.clips[key]
    check_downloaded(clip.path)
    if clip.path.suffix.lower() not in (".mp4", ".mov", ".m4v"):
        raise InputError(f"{clip.path} is not an MP4 file, as LeRobot's videos are.")
    if info.is_v3:
        end = location.listed.get(f"videos/{key}/to_timestamp")
        if end is not None and round((end - clip.start) * info.fps) == clip.count:
            return clip
    else:
        times = _frame_times(clip)
        steps = sorted(later - earlier for earlier, later in pairwise(times))
        step = steps[len(steps) // 2] if steps else 1 / clip.rate
        is_same_rate = abs(step - 1 / clip.rate) * len(times) < TOLERANCE
        if len(times) == clip.count:
            return replace(clip, rate=clip.rate if is_same_rate else 1 / step, start=float(times[0]))
        if not is_same_rate:
            raise InputError(
                f"{clip.path} has {len(times)} frames at {float(1 / step):.4g} fps, which do not match its "
                f"episode's {clip.count} rows at {info.fps:g} fps."
            )
    if fault := uneven_rows(entry, info):
        raise InputError(f"{clip.path} does not have one frame for each row of its episode, and {fault}.")
    return replace(clip, start=clip.start + float(round(row_times(entry, info)[0] * info.fps) / clip.rate))


def _frame_times(clip: Clip) -> list[Fraction]:
    """Return the time of each frame that a video file shows, in order."""
    with reading_from(clip.path), clip.open() as stream:
        packets = stream.container.demux(stream)
        return sorted(
            packet.pts * stream.time_base for packet in packets if packet.size and not packet.is_discard
        )
