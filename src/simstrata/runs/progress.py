"""Reporting progress."""

from collections.abc import Collection, Iterator
from typing import Protocol, TypeVar

T = TypeVar("T")


class Progress(Protocol):
    """The progress callback that long-running functions accept."""

    def __call__(self, stage: str, done: int, total: int, note: str = "", /) -> None:
        """Report `done` of `total` units in the stage named `stage`, with an optional status note."""


def silent(stage: str, done: int, total: int, note: str = "") -> None:
    """Ignore a progress report. This is the default callback."""


def tracked(progress: Progress, stage: str, items: Collection[T]) -> Iterator[T]:
    """Yield the items, and report how many are done before each one and after the last."""
    for done, item in enumerate(items):
        progress(stage, done, len(items))
        yield item
    if items:
        progress(stage, len(items), len(items))


def prepare_renderer(progress: Progress) -> None:
    """Compile the CPU renderer's kernels once, in this process, so that workers find them cached on disk."""
    from simstrata.render.cpu.warmup import compile_kernels  # State-only runs load no kernels.

    compiling: list[int] = []

    def report(done: int, total: int) -> None:
        compiling[:] = [total]
        progress("Compiling the renderer (first run only)", done, total)

    compile_kernels(report)
    for total in compiling:
        report(total, total)
