"""Encoding of images in memory."""

import io
from typing import Any

from PIL import Image


def encode_image(image: Image.Image, format: str, **options: Any) -> bytes:
    """Return an image as the bytes of a file in this format. `options` are those of Pillow's `save`."""
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()
