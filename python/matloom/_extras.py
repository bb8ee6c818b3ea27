"""The integrations, whose libraries are optional."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> None:
    """Imports what `matloom.<extra>` is built on, or says what to install."""
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"matloom.{extra} needs {module}, which cannot be imported: "
            f"pip install 'matloom[{extra}]'",
            name=module,
        ) from error


def on_demand(name: str) -> ModuleType:
    """The package's `__getattr__`."""
    if name not in ("dask", "torch"):
        raise AttributeError(f"module 'matloom' has no attribute {name!r}")
    return importlib.import_module(f"matloom.{name}")
