"""Sending tasks whose classes are made at run time to workers."""

import copyreg
from collections.abc import Callable
from typing import Any

from simstrata.rollout import Task


def remade_by(task: type[Task], make: Callable[..., type[Task]], *arguments: Any) -> None:
    """Pickle this class's tasks as their options, and the call `make(*arguments)` that gives the class."""
    copyreg.pickle(task, lambda own: (_restore, (make, arguments, own.model_dump())))


def _restore(make: Callable[..., type[Task]], arguments: tuple[Any, ...], options: dict[str, Any]) -> Task:
    return make(*arguments).model_validate(options)
