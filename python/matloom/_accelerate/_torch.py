"""PyTorch's products, which are replaced in its dispatcher."""

import contextlib
from types import ModuleType

from matloom._core import hooks


def hook(torch: ModuleType, undo: contextlib.ExitStack) -> None:
    undo.callback(hooks.unhook_torch)
    hooks.hook_torch()
