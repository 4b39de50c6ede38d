"""The text and numbers of mesh files."""

import re

import numpy as np

from simstrata.assets.meshes.readers.parts import UnreadableError
from simstrata.geometry.poses import Array

_NUMBER = re.compile(r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)")


def decode(content: bytes, subject: str = "it") -> str:
    """Decode a text file, with plain line ends and with spaces for tabs."""
    text = content.decode("utf-8-sig", errors="surrogateescape").rstrip("\0\x1a")
    if "\0" in text:
        raise UnreadableError(f"{subject} is binary or UTF-16, and must be UTF-8 text")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\t", " ")


def parse_numbers(text: str, dtype: type = float) -> Array:
    """Parse numbers that are separated by white space."""
    if "#" in text:  # Microsoft's C library prints NaN as 1.#QNAN or -1.#IND.
        text = re.sub(r"-?1\.#\S+", "nan", text)
    if "," in text:  # A decimal comma, from a writer that followed its locale.
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    try:
        return np.fromstring(text.strip(), dtype, sep=" ")
    except ValueError:
        word = next((word for word in text.split() if not _NUMBER.fullmatch(word)), None)
        cause = f"it has {word!r:.40} where a number belongs" if word else "an index is not whole"
        raise UnreadableError(cause) from None
