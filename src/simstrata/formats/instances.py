"""What the exports that write a file for each image share."""

import io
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


def measured_depth(episode: Episode, camera: str, row: int) -> Array:
    """What its depth sensor reads: the noisy depth of a camera with `depth_noise`, or else the exact one."""
    is_noisy = episode.stored.meta.cameras[camera].has_noisy_depth
    return episode.noisy_depth(camera, row) if is_noisy else episode.depth(camera, row)


def write_jpeg(picture: Array, path: Path) -> None:
    """Finer than the video that it comes from."""
    encoded = io.BytesIO()  # Given a file, Pillow takes a short write for a whole one.
    Image.fromarray(picture).save(encoded, "JPEG", quality=95)
    path.write_bytes(encoded.getvalue())


def write_npy(array: Array, path: Path) -> None:
    encoded = io.BytesIO()  # Given a file, NumPy hides why a write failed, and may not notice that it did.
    np.save(encoded, array)
    path.write_bytes(encoded.getvalue())


def bounding_box(mask: Array) -> list[int] | None:
    """Left, top, width and height in pixels."""
    columns, rows = np.flatnonzero(mask.any(0)).tolist(), np.flatnonzero(mask.any(1)).tolist()
    return [columns[0], rows[0], columns[-1] - columns[0] + 1, rows[-1] - rows[0] + 1] if rows else None
