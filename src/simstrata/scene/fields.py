"""Field types for settings that can be written in several ways: lists of names, and image sizes."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from simstrata.scene.camera import MAX_SIDE

MIN_SIDE = 16


def split_names(value: Any) -> Any:
    """Split a comma-separated string into names. A list passes through, but must not be empty."""
    names = [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value
    if isinstance(names, list | tuple) and not names:
        raise ValueError("give at least one name")
    return names


def _parse_size(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    if not (match := re.fullmatch(r"\s*([0-9]{1,9})\s*[xX×]\s*([0-9]{1,9})\s*", str(value))):
        raise ValueError(f"write it as WIDTHxHEIGHT, such as 640x480, not {value!r}")
    return match.groups()


def check_size(size: tuple[int, int]) -> tuple[int, int]:
    """Return an image size unchanged, or raise `ValueError` if a side is odd or out of range."""
    if not all(MIN_SIDE <= side <= MAX_SIDE and side % 2 == 0 for side in size):
        raise ValueError(
            f"width and height must be even numbers from {MIN_SIDE} to {MAX_SIDE}, not {size[0]}x{size[1]}"
        )
    return size


Names = Annotated[
    tuple[str, ...],
    BeforeValidator(split_names, list[str] | str),
    AfterValidator(lambda names: tuple(dict.fromkeys(names))),
]
Size = Annotated[
    tuple[int, int], BeforeValidator(_parse_size, tuple[int, int] | str), AfterValidator(check_size)
]
