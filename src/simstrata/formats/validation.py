"""`validate`, for episodes and for LeRobot datasets."""

from collections.abc import Callable
from pathlib import Path

from simstrata.episodes import validation
from simstrata.formats.lerobot.reader import is_lerobot
from simstrata.formats.lerobot.validation import validate_lerobot


def validate(
    path: str | Path, quick: bool = False, progress: Callable[[int, int], None] = lambda done, total: None
) -> validation.Validation:
    """Check every episode at or below a path, or a LeRobot dataset. `quick` looks at no pictures."""
    return (validate_lerobot if is_lerobot(path) else validation.validate)(path, quick, progress)
