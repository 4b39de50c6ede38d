"""Pickling of tasks whose classes are created at run time, so that they can be sent to workers."""

import copyreg
from collections.abc import Callable
from typing import Any

from simstrata.rollout import Task


def register_pickling(task: type[Task], make: Callable[..., type[Task]], *arguments: Any) -> None:
    """Make a class's tasks pickle as their options and the call `make(*arguments)` that recreates it."""
    copyreg.pickle(task, lambda own: (_restore, (make, arguments, own.model_dump())))


def _restore(make: Callable[..., type[Task]], arguments: tuple[Any, ...], options: dict[str, Any]) -> Task:
    return make(*arguments).model_validate(options)
