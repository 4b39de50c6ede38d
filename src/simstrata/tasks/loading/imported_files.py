"""Static analysis that finds the user's Python files that a task imports."""

import ast
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from simstrata.tasks.loading.opened_files import is_user_file

_DEFINITIONS = (ast.Assign, ast.AnnAssign, ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


def imported_files(kind: type) -> set[Path]:
    """Return the user's files that define a class's bases or that it imports, directly or indirectly."""
    own = _file(inspect.getmodule(kind))
    if own is None:
        return set()
    bases = {_file(inspect.getmodule(base)) for base in kind.__mro__}
    statements = script_statements(kind) if kind.__module__ == "__main__" else _parse(own)
    waiting = [*(file for file in bases if file is not None), *_imports(statements, own)]
    found = {own}
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _imports(_parse(file), file)
    return found - {own}


def script_statements(kind: type) -> list[ast.stmt]:
    """Return the statements of a script that define a class and, recursively, the globals that it uses."""
    file = _file(inspect.getmodule(kind))
    statements = [each for each in _parse(file) if isinstance(each, _DEFINITIONS)] if file else []
    names = {kind.__name__}
    used: list[ast.stmt] = []
    while more := [each for each in statements if each not in used and _defined(each) & names]:
        used += more
        names = names.union(*map(_global_names, more))
    return [each for each in statements if each in used]


def _file(module: ModuleType | None) -> Path | None:
    name = getattr(module, "__file__", None)
    return Path(name).absolute() if name and name.endswith(".py") and is_user_file(name) else None


def _parse(file: Path) -> list[ast.stmt]:
    with suppress(OSError, SyntaxError, ValueError):  # Importing it says what is wrong.
        return ast.parse(file.read_bytes()).body
    return []


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    return _names(statement, ast.Store)


def _global_names(statement: ast.stmt) -> set[str]:
    arguments = {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}
    return _names(statement, ast.Load) - _names(statement, ast.Store) - arguments


def _names(statement: ast.stmt, use: type[ast.expr_context]) -> set[str]:
    return {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, use)}


def _imports(statements: Iterable[ast.stmt], file: Path) -> Iterator[Path]:
    """Yield the user's files that the statements import, including imports inside functions."""
    roots = [folder for folder in (Path(entry).absolute() for entry in sys.path) if is_user_file(folder)]
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            folders = list(file.parents[node.level - 1 : node.level]) if node.level else roots
            for alias in node.names:
                yield from _module_files(f"{node.module or ''}.{alias.name}".lstrip("."), folders)


def _module_files(name: str, folders: Iterable[Path]) -> list[Path]:
    """Return the user's files for a dotted name and its packages, from the first folder that has any."""
    parts = name.split(".")
    for folder in folders:
        stems = [folder.joinpath(*parts[:length]) for length in range(1, len(parts) + 1)]
        candidates = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
        if files := [file for file in candidates if file.is_file()]:
            return [file for file in files if is_user_file(file)]
    return []
