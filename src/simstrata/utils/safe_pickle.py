"""Safe reading of pickled arrays and plain containers, without running any code that the file names.

Not even NumPy's constructors are called: they trust their arguments, and a forged dtype corrupts memory. The
unpickler gets placeholders that only record their arguments, and arrays are built from those afterwards.
"""

import io
import pickle
import pickletools
import re
import zipfile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

MAX_DEPTH, MAX_ITEMS = 50, 5_000_000
"""Limits on a pickle's nesting and item count. A shared object counts once for each reference."""


class _Placeholder:
    """A placeholder for a pickled object. It records the constructor's arguments and the state."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dtype(_Placeholder):
    def build(self) -> np.dtype[Any]:
        code = self.arguments[0]
        order = self.state[1]
        if not re.fullmatch(r"[<>|=][biufSUO][0-9]{0,9}", order + code):
            raise pickle.UnpicklingError(f"it holds arrays of type {code!r}")
        return np.dtype(object if code[0] == "O" else order + code)


class _Array(_Placeholder):
    def build(self) -> Any:
        _, shape, dtype, is_fortran, data = self.state
        if dtype.build() != np.dtype(object):
            return np.frombuffer(data, dtype.build()).reshape(shape, order="F" if is_fortran else "C")
        return np.fromiter(map(_built, data), object, len(data)).reshape(shape)


class _Buffer(_Placeholder):
    def build(self) -> Any:
        data, dtype, shape, order = self.arguments
        return np.frombuffer(data, dtype.build()).reshape(shape, order=order)


class _Scalar(_Placeholder):
    def build(self) -> Any:
        dtype, data = self.arguments
        return data if dtype.build().kind == "S" else np.frombuffer(data, dtype.build())[0]


class _Bytes(_Placeholder):
    """A placeholder for bytes and bytearrays as old pickle protocols encode them."""

    def build(self) -> Any:
        data = _built(self.arguments[0]) if self.arguments else b""
        return data.encode("latin-1") if isinstance(data, str) else bytes(memoryview(data))


_STAND_INS: dict[tuple[str, str], type[_Placeholder]] = {
    ("numpy", "ndarray"): _Array,
    ("numpy", "dtype"): _Dtype,
    ("numpy._core.multiarray", "_reconstruct"): _Array,
    ("numpy._core.multiarray", "scalar"): _Scalar,
    ("numpy._core.numeric", "_frombuffer"): _Buffer,
    ("builtins", "bytearray"): _Bytes,
}

_FILLING = ("APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (kind := _STAND_INS.get((module.replace("numpy.core", "numpy._core"), name))) is None:
            raise pickle.UnpicklingError(
                f"it asks for {module}.{name}, but only arrays and plain containers are read"
            )
        return lambda *arguments: kind(*arguments)  # Not the class, whose attributes a pickle could set.


def _built(value: Any) -> Any:
    if isinstance(value, _Array | _Buffer | _Scalar | _Bytes):
        return value.build()
    if isinstance(value, list | tuple):
        return type(value)(map(_built, value))
    if isinstance(value, dict):
        return {key: _built(item) for key, item in value.items()}
    return value


def _check_size(data: bytes) -> None:
    """Refuse a pickle that is too large or too deep, by walking its opcodes without building anything.

    A few bytes could otherwise use up all memory, or take years. Each stack entry holds one object's item
    count and depth, which grow as the object is filled.
    """
    stack: list[list[int]] = []
    marks = list[int]()
    memo = dict[int, list[int]]()
    shared = dict[int, list[int]]()
    for step, argument, _ in pickletools.genops(data):
        if step.name == "MARK":
            marks.append(len(stack))
        elif step.name.endswith("PUT") or step.name == "MEMOIZE":
            if (index := len(memo) if argument is None else argument) > len(data):
                raise pickle.UnpicklingError("it is damaged")
            memo[index] = stack[-1]
        elif step.name.endswith("GET") or step.name == "DUP":
            stack.append(stack[-1] if argument is None else memo[argument])
            shared[id(stack[-1])] = stack[-1]
        else:
            before = step.stack_before
            mark = pickletools.markobject
            start = marks.pop() - before.index(mark) if mark in before else len(stack) - len(before)
            parts = stack[start:]
            stack[start:] = []
            whole = parts.pop(0) if step.name in _FILLING else [1, 1]
            if id(whole) in shared:
                raise pickle.UnpicklingError("a part of it holds itself, or changes after it has been used")
            for count, depth in parts:
                whole[:] = whole[0] + count, max(whole[1], depth + 1)
            if whole[0] > MAX_ITEMS or whole[1] > MAX_DEPTH:
                raise pickle.UnpicklingError(f"it has over {MAX_ITEMS:,} items, or over {MAX_DEPTH} levels")
            stack += [whole] * len(step.stack_after)


def read_plain_pickle(data: bytes) -> Any:
    """Load a pickle that holds only numbers, text, arrays and containers of them."""
    _check_size(data)
    return _built(_Unpickler(io.BytesIO(data)).load())


def read_array(archive: zipfile.ZipFile, key: str) -> NDArray[Any]:
    """Read the array `key` from an open `.npz` archive."""
    with archive.open(f"{key}.npy") as file:
        return read_npy(file, key)


def read_npy(file: IO[bytes], name: str = "content") -> NDArray[Any]:
    """Read the array in an `.npy` file. Object arrays are unpickled safely, by `read_plain_pickle`."""
    if _dtype(file).hasobject:
        values = read_plain_pickle(file.read())
        if not isinstance(values, np.ndarray):
            raise pickle.UnpicklingError(f"its {name} is not an array")
        return values
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _dtype(file: IO[bytes]) -> np.dtype[Any]:
    is_first = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0)(file)[2]
