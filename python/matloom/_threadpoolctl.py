"""Tells threadpoolctl, where it is installed, how to read and limit our threads.

threadpoolctl has no plug-in mechanism and knows only what has been registered with it. Importing it
changes the environment, so that is left to the program, and we register when it happens.
"""

from types import ModuleType

from matloom import _core
from matloom._imports import Watch


class _Pool:
    """The threads of libmatloom.so, which serve Python, the BLAS drop-in and C++ callers."""

    user_api = "blas"  # what scikit-learn and others limit inside their own parallel loops
    internal_api = "matloom"
    filename_prefixes = ("libmatloom.so",)
    check_symbols = ("_ZN7matloom15get_num_threadsEv",)  # as the C++ ABI spells get_num_threads

    def get_num_threads(self) -> int:
        return _core.get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        if num_threads >= 1:  # other libraries let less pass, so it must not become an error
            _core.set_num_threads(num_threads)

    def get_version(self) -> str:
        return _core.__version__


def _register(threadpoolctl: ModuleType) -> None:
    if hasattr(threadpoolctl, "register"):  # since 3.2
        threadpoolctl.register(type("MatloomController", (_Pool, threadpoolctl.LibController), {}))


Watch("threadpoolctl", _register)
