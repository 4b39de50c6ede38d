"""Reporting progress."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, stage: str, done: int, total: int, note: str = "", /) -> None:
        """Called with what is being done, how much of it is done, how much there is, and how it is going."""


def silent(stage: str, done: int, total: int, note: str = "") -> None:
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
