"""Helpers shared by the formats that write one file for each image."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from simstrata.episodes import layout
from simstrata.episodes.reader import Episode
from simstrata.formats.common.options import ExportOptions
from simstrata.formats.common.sampling import stored_clip
from simstrata.formats.common.session import ExportSession, rendered_cameras, verify_recording
from simstrata.formats.common.video import rgb_frames
from simstrata.geometry.poses import Array
from simstrata.utils.errors import InputError
from simstrata.utils.images import encode_image

LAYERS = ("composite", "ids", "depth")


def check_labels(session: ExportSession) -> None:
    """Raise `InputError` unless every episode's cameras have colour, instance ids and depth."""
    for source in session.sources:
        if not rendered_cameras(source.path, source.meta, session.options.cameras, LAYERS):
            raise InputError(f"{source.path} has no images. `simstrata render` makes them.")


def labelled_cameras(episode: Episode, options: ExportOptions) -> list[str]:
    """Return the names of the cameras to export, each of which must have all of `LAYERS`."""
    return rendered_cameras(episode.path, episode.stored.meta, options.cameras, LAYERS)


def strided_frames(episode: Episode, camera: str, stride: int) -> Iterator[tuple[int, Array]]:
    """Return an iterator of (row, RGB image) over every `stride`-th frame of a camera."""
    verify_recording(episode)
    episode.stored.verify(layout.labels_file(camera))
    rows = episode.rows(camera)
    frames = rgb_frames(stored_clip(episode, camera, "composite"), range(0, len(rows), stride))
    return zip(rows[::stride], frames, strict=True)


def measured_depth(episode: Episode, camera: str, row: int) -> Array:
    """Return the depth that a sensor would read: noisy for a camera with `depth_noise`, else exact."""
    is_noisy = episode.stored.meta.cameras[camera].has_noisy_depth
    return episode.noisy_depth(camera, row) if is_noisy else episode.depth(camera, row)


def write_jpeg(image: Array, path: Path) -> None:
    """Write an image as a JPEG of higher quality than the video that it comes from."""
    # Encoded first: given a file, Pillow takes a short write for a whole one.
    path.write_bytes(encode_image(Image.fromarray(image), "JPEG", quality=95))


def write_npy(array: Array, path: Path) -> None:
    encoded = io.BytesIO()  # Given a file, NumPy hides why a write failed, and may not notice that it did.
    np.save(encoded, array)
    path.write_bytes(encoded.getvalue())


def bounding_box(mask: Array) -> list[int] | None:
    """Return a mask's left, top, width and height in pixels, or None if it is empty."""
    columns = np.flatnonzero(mask.any(0)).tolist()
    rows = np.flatnonzero(mask.any(1)).tolist()
    return [columns[0], rows[0], columns[-1] - columns[0] + 1, rows[-1] - rows[0] + 1] if rows else None
