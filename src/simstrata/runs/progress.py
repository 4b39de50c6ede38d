"""Reporting progress."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


def prepare_renderer(progress: Progress) -> None:
    """Compile the kernels here, once, so that workers find them on disk."""
    from simstrata.render.cpu.warmup import compile_kernels  # State-only runs load no kernels.

    compiling: list[int] = []

    def report(done: int, total: int) -> None:
        compiling[:] = [total]
        progress("Compiling the renderer (first run only)", done, total)

    compile_kernels(report)
    for total in compiling:
        report(total, total)
