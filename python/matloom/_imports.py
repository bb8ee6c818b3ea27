"""Runs a function once the program has imported a module, without importing it for the program."""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Loader:
    """Stands in for a module's loader until that has run."""

    def __init__(self, spec: ModuleSpec, then: Callable[[ModuleType], None]) -> None:
        self._spec, self._then = spec, then
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._then(module)


class Watch:
    """Calls `action` with the module now if it has been imported, and otherwise when it is."""

    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name, self._action = name, action
        sys.meta_path.insert(0, self)
        if sys.modules.get(name):
            self._finish(importlib.import_module(name))  # which waits for another thread's import

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Leaves the search to the other finders, and wraps the loader that they give."""
        finders = sys.meta_path
        if name != self._name or self not in finders:
            return None
        for finder in finders[finders.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader is not None:
                    spec.loader = _Loader(spec, self._finish)  # type: ignore[assignment]
                return spec
        return None

    def cancel(self) -> bool:
        """Returns whether the action was still to come."""
        waiting = self in sys.meta_path
        # A new list, because an import that is under way goes through the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        return waiting

    def _finish(self, module: ModuleType) -> None:
        if self.cancel():
            self._action(module)
