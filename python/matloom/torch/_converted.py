"""The layers that `convert` leaves."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

import torch
from torch import nn

from matloom._homes import Home
from matloom._packed import PackedMatrix
from matloom.torch._layers import Precision, apply_layer
from matloom.torch._weights import PackedWeight, refuse_change

_MOVED: weakref.WeakValueDictionary[object, PackedMatrix] = weakref.WeakValueDictionary()
"""What `to` made of each matrix, so that layers that share one go on sharing."""


class Converted(nn.Module):  # type: ignore[misc]
    """A layer whose weights are a `PackedMatrix`. Its parameter `weight` only stands for them."""

    _stores_transpose: bool  # whether `weight` is (N, K)
    packed: PackedMatrix
    precision: Precision

    def forward(self, input: Any) -> Any:
        return self._multiply(input, None)

    def _multiply(self, input: Any, activation: str | None) -> Any:
        # `functional_call` and `swap_tensors` replace a parameter without telling its module.
        if not (
            torch.compiler.is_compiling()
            or getattr(self._parameters["weight"], "_stands_for", None) is self.packed
        ):
            refuse_change("replace")
        return apply_layer(input, self.packed, None, self.bias, activation, self.precision)

    def extra_repr(self) -> str:
        return f"{self.packed!r}, bias={self.bias is not None}, precision={self.precision!r}"

    def _hold(self, matrix: PackedMatrix) -> None:
        turns = self._stores_transpose

        def read() -> Any:
            weights = matrix.dequantize().to(matrix.dtype)
            return weights.T.contiguous() if turns else weights

        with torch.inference_mode(False):
            shape = matrix.shape[:: -1 if turns else 1]
            weight = PackedWeight(read, shape, dtype=matrix.dtype, device=matrix._bytes.device)
        weight._is_param, weight._stands_for = True, matrix
        self._parameters["weight"] = weight
        self.packed = matrix

    @contextlib.contextmanager
    def _weight_hidden(self) -> Iterator[Any]:
        """For the code of `nn.Module`, which passes over a parameter that is None."""
        weight, self._parameters["weight"] = self._parameters["weight"], None
        try:
            yield weight
        finally:
            self._hold(self.packed)

    def _pack_like_mine(self, w: Any) -> PackedMatrix:
        return PackedMatrix(w, self.packed.quantize, self.packed.group or 0)

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Self:
        old = self.packed
        moved = fn(old._bytes.new_empty((0, 0), dtype=old.dtype))
        if (moved.dtype, moved.device) != (old.dtype, old._bytes.device):
            # Quantised weights have one layout for all devices and types, and lose nothing.
            if old.quantize and not moved.is_meta:
                home = Home("torch", PackedMatrix(moved).device)
                new = old._over(old._bytes.to(moved.device), old._facts, home, moved.dtype)
            else:
                new = PackedMatrix(fn(old.dequantize()))
            # `fn` may do more than move them, as that of `to_empty` does.
            shared = _MOVED.setdefault((weakref.ref(old), moved.dtype, moved.device), new)
            self.packed = shared if torch.equal(shared._bytes, new._bytes) else new
        with self._weight_hidden():
            super()._apply(fn, recurse)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        weight = self._parameters["weight"]
        destination[f"{prefix}weight"] = weight if keep_vars else weight._read()
        with self._weight_hidden():
            super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state: Any,
        prefix: str,
        metadata: Any,
        strict: bool,
        missing: Any,
        unexpected: Any,
        errors: Any,
    ) -> None:
        key, mine = f"{prefix}weight", self._parameters["weight"]
        given = state.get(key)
        if given is None:
            missing += [key] if strict else []
        elif getattr(given, "shape", None) != mine.shape:
            found = getattr(given, "shape", given)
            errors.append(f"{key} must be a tensor of the shape {tuple(mine.shape)}, not {found}")
        else:
            given = given._read() if isinstance(given, PackedWeight) else given.detach()
            if not metadata.get("assign_to_params_buffers"):
                given = given.to(mine.device, mine.dtype)
            self.packed = self._pack_like_mine(given.T if self._stores_transpose else given)
        others = {name: x for name, x in state.items() if name != key}
        with self._weight_hidden():
            super()._load_from_state_dict(
                others, prefix, metadata, strict, missing, unexpected, errors
            )

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            refuse_change("replace")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if name == "weight":
            refuse_change("remove")
        super().__delattr__(name)

    def register_parameter(self, name: str, param: Any) -> None:
        if name == "weight" or isinstance(param, PackedWeight):
            refuse_change("replace")
        super().register_parameter(name, param)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return state | {"_parameters": self._parameters | {"weight": None}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._hold(self.packed)


class PackedLinear(Converted, nn.Linear):  # type: ignore[misc]
    __module__ = "matloom.torch"
    _stores_transpose = True


class PackedConv1D(Converted):
    """In place of the layer that `transformers` has for GPT-2."""

    __module__ = "matloom.torch"
    _stores_transpose = False
