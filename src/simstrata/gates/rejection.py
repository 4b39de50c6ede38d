"""The reason for rejecting an attempt."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rejection:
    """Why an attempt was not kept, and in which row if that is known."""

    cause: str
    """A short name by which rejections are counted, such as "diverged" or "goal: cube is held"."""
    detail: str
    """A description of what was measured."""
    row: int | None = None

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" + ("" if self.row is None else f" (row {self.row})")
