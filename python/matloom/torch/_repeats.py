"""Notices when a backward pass repeats a product whose matrix has had new values since.

Activation checkpointing saves nothing of a product, and runs it again from a node of the backward
pass. Each thread numbers the nodes that it makes in order, so the running node's number tells
whether it is older than the matrix's values.
"""

import itertools
import math
import threading

import torch

_serials = itertools.count()


def _next_node() -> int:
    return int(torch.autograd._get_sequence_nr())


class History:
    """When the values of one matrix and its aliases last changed, in autograd's node numbers."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None  # whose forward passes may be repeated
        self._since: float = 0  # its first node that saw today's values
        self._awaited = False  # no backward pass has followed its last forward pass
        self._mark = f"matloom {next(_serials)}"

    def note_change(self) -> None:
        """Follows `set_values`."""
        if self._thread is not None:
            self._since = _next_node() if self._thread is threading.current_thread() else math.inf
        self._mark = f"matloom {next(_serials)}"
        if torch._C._current_autograd_node() is not None:
            self._approve()  # the repeated code sets its own values, as it did the first time

    def admits_product(self) -> bool:
        """Notes a product, and tells whether today's values are the ones that it should have."""
        node = torch._C._current_autograd_node()
        if node is None:
            self._note_forward_pass()
            return True
        self._awaited = False
        if node._sequence_nr() >= self._since:
            self._approve()
        return bool(torch._C._is_key_in_tls(self._mark))

    def _approve(self) -> None:
        """PyTorch keeps the mark while the node runs, also for backward passes nested in it."""
        torch._C._stash_obj_in_tls(self._mark, True)

    def _note_forward_pass(self) -> None:
        # Reentrant checkpointing runs in an `autograd.Function`, and the other kind under hooks.
        in_function = not torch._C._is_fwd_grad_enabled()
        if not (in_function or torch._C._autograd._top_saved_tensors_default_hooks(True)):
            return
        if self._thread is threading.current_thread():
            self._since = min(self._since, _next_node() - in_function)
        elif self._since and self._awaited:
            self._since = math.inf  # two threads' numbers cannot be compared
            return
        else:
            self._thread, self._since = threading.current_thread(), 0
        self._awaited = True
