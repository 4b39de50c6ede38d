"""Loading of tasks from users' Python files."""

import hashlib
import inspect
import linecache
import sys
import traceback
from functools import cache
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from simstrata.rollout import Task
from simstrata.tasks.loading.opened_files import watch_opens
from simstrata.tasks.pickling import register_pickling
from simstrata.utils.errors import InputError, unknown_name_error


def check_task(task: Any, source: str) -> type[Task]:
    """Return `task` if it is a concrete, named `Task` subclass, or raise `InputError`."""
    if not (isinstance(task, type) and issubclass(task, Task)):
        raise InputError(f"{source} is not a subclass of simstrata.Task.")
    lacks = sorted(task.__abstractmethods__) + (
        [] if isinstance(getattr(task, "name", None), str) else ["name"]
    )
    if lacks:
        raise InputError(
            f"The task {task.__name__} in {source} lacks {', '.join(f'`{part}`' for part in lacks)}."
        )
    return task


def load_python_task(path: Path, chosen: str | None = None) -> type[Task]:
    """Run a Python file and return its task class. `chosen` selects one of several, by name or class."""
    path = path.expanduser().absolute()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the task file {path}: {error.strerror}.") from error
    defined = _tasks_in(path, source)
    _remember(path, source)  # Another version of the file may have been loaded since this one was.
    if not defined:
        raise InputError(f"{path} defines no subclass of simstrata.Task.")
    complete = [task for task in defined if "name" in vars(task) and not inspect.isabstract(task)]
    names = {task.name: task for task in complete}
    if chosen is not None:
        by_class = {task.__name__: task for task in defined}
        if chosen not in names | by_class:
            raise unknown_name_error(f"task in {path}:", chosen, names)
        return check_task((by_class | names)[chosen], str(path))
    if len(complete) > 1:
        raise InputError(
            f"{path} defines {', '.join(names)}. Choose one, as in {path.name}:{complete[0].name}."
        )
    return check_task((complete or defined)[-1], str(path))


def _remember(path: Path, source: bytes) -> None:
    """Put the source in `linecache`, so option descriptions, tracebacks and the job's hash all use it."""
    linecache.cache[str(path)] = len(source), None, decode_source(source).splitlines(True), str(path)


@cache
def _tasks_in(path: Path, source: bytes) -> list[type[Task]]:
    """Execute a file's source and return its task classes. Its folder is added to the import path."""
    module = ModuleType(f"simstrata_task_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        _remember(path, source)
        code = compile(source, path, "exec", dont_inherit=True)
        watch_opens(code)
        exec(code, vars(module))
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        where = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path}{where}: {type(error).__name__}: {error}") from error
    found = (value for value in vars(module).values() if isinstance(value, type) and issubclass(value, Task))
    tasks = list(dict.fromkeys(task for task in found if task.__module__ == module.__name__))
    for task in tasks:
        # A worker runs the same text, even if the file is edited while the run goes on.
        register_pickling(task, _task_in, path, source, task.__name__)
    return tasks


def _task_in(path: Path, source: bytes, class_name: str) -> type[Task]:
    return next(task for task in _tasks_in(path, source) if task.__name__ == class_name)
