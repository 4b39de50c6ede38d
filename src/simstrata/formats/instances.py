"""What COCO and BOP share: single pictures with a mask for each thing in them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from simstrata.episodes import layout
from simstrata.episodes.reader import Episode
from simstrata.errors import InputError
from simstrata.formats.options import ExportOptions
from simstrata.formats.sampling import stored_clip
from simstrata.formats.session import Session, rendered_cameras, verify_recording
from simstrata.formats.video import rgb_frames
from simstrata.geometry.poses import Array

LAYERS = ("composite", "ids", "depth")


def check_labels(session: Session) -> None:
    for source in session.sources:
        if not rendered_cameras(source.path, source.meta, session.options.cameras, LAYERS):
            raise InputError(f"{source.path} has no pictures. `simstrata render` makes them.")


def labelled_cameras(episode: Episode, options: ExportOptions) -> list[str]:
    return rendered_cameras(episode.path, episode.stored.meta, options.cameras, LAYERS)


def pictures(episode: Episode, camera: str, stride: int) -> Iterator[tuple[int, Array]]:
    """Every `stride`-th frame of a camera, with its row."""
    verify_recording(episode)
    episode.stored.verify(layout.labels_file(camera))
    rows = episode.rows(camera)
    frames = rgb_frames(stored_clip(episode, camera, "composite"), range(0, len(rows), stride))
    return zip(rows[::stride], frames, strict=True)


def write_jpeg(picture: Array, path: Path) -> None:
    """Finer than the video that it comes from."""
    Image.fromarray(picture).save(path, "JPEG", quality=95)


def bounding_box(mask: Array) -> list[int] | None:
    """Left, top, width and height in pixels."""
    columns, rows = np.flatnonzero(mask.any(0)).tolist(), np.flatnonzero(mask.any(1)).tolist()
    return [columns[0], rows[0], columns[-1] - columns[0] + 1, rows[-1] - rows[0] + 1] if rows else None
