"""Finds and loads shared libraries, and times their functions in a C++ loop."""

import ctypes
import importlib.util
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.families import DTYPES
from bench.workload import Array as NumpyArray


class Array(ctypes.Structure):
    """Mirrors `Array` in native/array.hpp."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * 4),
        ("strides", ctypes.c_int64 * 4),
    )


def element_strides(x: NumpyArray) -> tuple[int, ...]:
    return tuple(stride // x.itemsize for stride in x.strides)


def describe_array(x: NumpyArray) -> Array:
    dtype = list(DTYPES.values()).index(x.dtype)
    return Array(x.ctypes.data, dtype, x.ndim, x.shape, element_strides(x))


def text_from(function: Any, *arguments: object) -> str:
    """Calls a C function that returns a string."""
    function.restype = ctypes.c_char_p
    return str(function(*arguments).decode().strip())


def package_files(package: str, pattern: str) -> list[Path]:
    """Files that match a pattern relative to a package's folder. It is not imported."""
    spec = importlib.util.find_spec(package)
    return sorted(Path(spec.origin).parent.glob(pattern)) if spec and spec.origin else []


@dataclass(frozen=True)
class Libraries:
    """Where our build and the peers are. Every library's symbols stay private to its handle."""

    build: Path
    folders: tuple[Path, ...] = ()

    def module(self, name: str) -> ctypes.CDLL:
        """One of the modules of CMakeLists.txt."""
        return ctypes.CDLL(str(self.build.resolve() / "bench" / f"bench_{name}.so"))

    def package(self) -> Any:
        """The build's `matloom` for Python."""
        sys.path.insert(0, str(self.build.resolve() / "python"))
        return importlib.import_module("matloom")

    def find(self, *names: str) -> ctypes.CDLL:
        """The first of these that loads from the given folders, Python's, or the system's."""
        errors = []
        for candidate in self._candidates(names):
            try:
                return ctypes.CDLL(candidate)
            except OSError as error:
                errors.append(error)
        raise errors[0]

    def _candidates(self, names: tuple[str, ...]) -> Iterator[str]:
        for folder in (*self.folders, Path(sys.prefix, "lib")):
            yield from (str(folder.resolve() / name) for name in names if (folder / name).exists())
        yield from names

    def loop(self, function: Any, *arguments: Any) -> Callable[[int], float]:
        """A function that makes so many calls and returns their seconds.

        Integers are passed by value. NumPy arrays and ctypes objects are passed by address, and
        kept alive.
        """
        repeat = self.module("loops").repeat
        repeat.restype = ctypes.c_double
        repeat.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
        words = (ctypes.c_int64 * len(arguments))(*map(_word, arguments))
        return lambda count: float(repeat(function, words, len(arguments), count))


def _word(argument: Any) -> int:
    if isinstance(argument, int):
        return argument
    return int(argument.ctypes.data) if hasattr(argument, "ctypes") else ctypes.addressof(argument)
