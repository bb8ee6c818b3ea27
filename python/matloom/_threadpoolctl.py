"""Tells threadpoolctl, where it is installed, how to read and limit our threads.

threadpoolctl has no plug-in mechanism and knows only what has been registered with it. Importing it
changes the environment, so that is left to the program, and we register when it happens.
"""

from types import ModuleType
from typing import Any

from matloom import _core
from matloom._imports import Watch

# matloom::get_num_threads() and matloom::set_num_threads(int), as the C++ ABI spells them.
_GET, _SET = "_ZN7matloom15get_num_threadsEv", "_ZN7matloom15set_num_threadsEi"


class _Extension:
    """The pool behind `matloom.matmul`."""

    user_api = "blas"  # what scikit-learn and others limit inside their own parallel loops
    internal_api = "matloom"
    filename_prefixes = ("_core.",)
    check_symbols = ("matloom_extension",)  # other packages have a `_core` too

    def get_num_threads(self) -> int:
        return _core.get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        if num_threads >= 1:  # other libraries let less pass, so it must not become an error
            _core.set_num_threads(num_threads)

    def get_version(self) -> str:
        return _core.__version__


class _SharedLibrary:
    """The pool in libmatloom.so, which serves the BLAS drop-in and C++ callers."""

    user_api = "blas"
    internal_api = "matloom"
    filename_prefixes = ("libmatloom.so",)
    check_symbols = (_GET,)
    dynlib: Any
    filepath: str

    def get_num_threads(self) -> int:
        return int(self.dynlib[_GET]())

    def set_num_threads(self, num_threads: int) -> None:
        if num_threads >= 1:
            self.dynlib[_SET](num_threads)

    def get_version(self) -> str | None:
        return self.filepath.rpartition("libmatloom.so")[2].lstrip(".") or None


def _register(threadpoolctl: ModuleType) -> None:
    if hasattr(threadpoolctl, "register"):  # since 3.2
        for pool in _Extension, _SharedLibrary:
            bases = pool, threadpoolctl.LibController
            threadpoolctl.register(type(f"Matloom{pool.__name__}", bases, {}))


Watch("threadpoolctl", _register)
