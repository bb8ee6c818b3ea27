"""Changes to a host's modules."""

import contextlib
from types import ModuleType


def replace(undo: contextlib.ExitStack, module: ModuleType, name: str, value: object) -> None:
    """Sets an attribute until `undo` closes. A value that the program sets meanwhile stays."""
    original = getattr(module, name)
    setattr(module, name, value)

    def restore() -> None:
        if getattr(module, name, None) is value:
            setattr(module, name, original)

    undo.callback(restore)
