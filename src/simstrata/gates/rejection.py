"""Why an attempt was not kept."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rejection:
    cause: str
    """A short name to count by, such as "diverged" or "goal: cube is held"."""
    detail: str
    """What was measured."""
    row: int | None = None

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" + ("" if self.row is None else f" (row {self.row})")
