"""Progress of preparing objects, which happens wherever one is first loaded, a task's own code included."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Is given a stage, how much of it is done, and how much there is."""


def _ignore(stage: str, done: int, total: int) -> None:
    pass


_listener: ContextVar[Progress] = ContextVar("listener", default=_ignore)


@contextmanager
def report_stages(progress: Progress) -> Iterator[None]:
    """Tell `progress` of every `stage` that runs within the block."""
    token = _listener.set(progress)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def stage(name: str, is_slow: bool = True) -> Iterator[None]:
    """Report the block as one step of work, when it starts and when it has finished, unless it is quick."""
    report = _listener.get() if is_slow else _ignore
    report(name, 0, 1)
    yield
    report(name, 1, 1)
