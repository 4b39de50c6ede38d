"""Expands xacro files with the `xacro` library, without a ROS installation."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from unittest.mock import patch
from xml.parsers.expat import ExpatError

import xacro
from xacro import substitution_args

from simstrata.assets.mjcf.model_paths import find_package, resolve_model_path
from simstrata.assets.mjcf.urdf_elements import well_formed
from simstrata.utils.errors import InputError, unknown_name_error

_lock = threading.Lock()
"""The library keeps its state in module globals."""


class _Arguments(dict[str, str]):
    """A xacro file's arguments, which notes the names that the file declares or uses."""

    def __init__(self, given: Mapping[str, str]) -> None:
        super().__init__(given)
        self.known = dict[str, None]()

    def __contains__(self, name: object) -> bool:
        self.known[str(name)] = None
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.known[name] = None
        return super().__getitem__(name)


def expand_xacro(path: Path, arguments: Mapping[str, str]) -> bytes:
    """Return the XML that a xacro file expands to, given values for its `<xacro:arg>`s."""
    path = path.absolute()
    values = _Arguments(arguments)
    with _lock, _finding_files(path.parent):
        try:
            expanded: bytes = xacro.process_file(str(path), mappings=values, verbosity=0).toxml("utf-8")
        except Exception as error:  # A file's expressions may raise anything.
            where = Path(xacro.filestack[-1]) if xacro.filestack else path
            inside = "" if where == path else f" In {where}:"
            empty = ", ".join(name for name, value in values.items() if not value)
            listing = f" These arguments are empty, and may need a value: {empty}." if empty else ""
            cause = _cause(error).rstrip(".")
            raise InputError(f"Cannot expand {path}.{inside} {cause}.{listing}") from error
    for name in arguments.keys() - values.known.keys():
        raise unknown_name_error(f"argument of {path.name}:", name, values.known)
    return expanded


def _cause(error: Exception) -> str:
    inner: BaseException | None = error
    while inner is not None:
        if isinstance(inner, InputError):
            return str(inner)
        if isinstance(inner, substitution_args.ArgException):
            return f"The argument {inner} has no default, so it needs a value"
        inner = getattr(inner, "exc", None) or inner.__cause__
    words = " ".join(str(error).split()) or type(error).__name__
    return f"It is not well-formed XML: {words}" if isinstance(error, ExpatError) else words


@contextmanager
def _finding_files(folder: Path) -> Iterator[None]:
    """Make the library find packages and files as a URDF's meshes are found. It has no hook for either."""
    missing = dict[str, InputError]()

    def locate(name: str) -> str:
        current = Path(xacro.filestack[-1]).parent
        try:
            return str(resolve_model_path(name, current))
        except InputError as error:  # The name may be a pattern, or that of an optional file.
            name = str(current / name.replace("\\", "/"))
            missing[name] = error
            return name

    def open_bytes(name: str) -> BytesIO:
        """Open a file as bytes, so that its parser reads its byte-order mark and encoding."""
        if name in missing:
            raise FileNotFoundError(0, "", name) from missing[name]
        return BytesIO(well_formed(Path(name).read_bytes()))

    find = partial(_find, folder)
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(xacro, create=True, abs_filename_spec=locate, open=open_bytes))
        stack.enter_context(patch.object(substitution_args, "_eval_find", find))
        stack.enter_context(patch.dict(substitution_args._eval_dict, find=find))
        yield


def _find(folder: Path, package: str) -> str:
    """Evaluate `$(find package)`. A missing package is no fault until one of its files is needed."""
    return str(find_package(package, folder) or f"package://{package}")
