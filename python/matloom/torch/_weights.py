"""What a converted layer shows as its `weight`: a tensor that can be read, and never changed."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

_COPIED_OUT = "__array__", "__deepcopy__", "__reduce_ex__", "__repr__", "numpy", "tolist"

REPLACED = WeakIdKeyDictionary()
"""The parameters that `convert` took out of their models, which an optimizer may still hold."""


def refuse_change(action: str) -> NoReturn:
    raise RuntimeError(
        f"cannot {action} the weight of a converted layer, which is packed for inference. "
        "load_state_dict replaces it. To train it, use matloom.torch.linear or "
        "matloom.accelerate(). To train the rest, take the parameters that require grad"
    )


class PackedWeight(torch.Tensor):  # type: ignore[misc]
    """It holds no elements: each operator that needs them has them dequantised."""

    _read: Callable[[], Any]

    def __new__(cls, read: Callable[[], Any], shape: Sequence[int], **facts: Any) -> Self:
        weight: Self = torch.Tensor._make_wrapper_subclass(cls, shape, **facts)
        weight._read = read
        _guard_optimizers()
        return weight

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _COPIED_OUT:
            result = func(args[0]._read().clone(), *args[1:], **kwargs)
            if name in ("__array__", "numpy"):
                result.flags.writeable = False
            return result
        given = (*args[1:], *kwargs.values(), True)[0]
        if name == "requires_grad_" and given:
            refuse_change("train")
        if (
            name == "__set__"
            and isinstance(args[0], cls)
            and given is not None
            and given is not False
        ):
            refuse_change("train" if func.__self__.__name__ != "data" else "change")
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        arguments, kwargs = func._schema.arguments, kwargs or {}
        given = dict(zip((x.name for x in arguments), args, strict=False)) | kwargs
        for x in arguments:
            # The schemas of collectives do not say what they write.
            writes = func.namespace == "c10d" or (
                x.alias_info is not None and x.alias_info.is_write
            )
            if writes and any(isinstance(y, cls) for y in tree_leaves(given.get(x.name))):
                refuse_change("change")
        plain, options = tree_map_only(cls, lambda x: x._read(), (args, kwargs))
        result = func(*plain, **options)
        is_view = func.is_view or func.__name__.startswith(("unsafe_split", "unsafe_chunk"))
        if not (is_view and isinstance(args[0], cls)):
            return result
        # A change to a view would be lost as well.
        with torch.inference_mode(args[0].is_inference()):
            return tree_map_only(
                torch.Tensor,
                lambda x: cls(
                    lambda: x, x.shape, strides=x.stride(), dtype=x.dtype, device=x.device
                ),
                result,
            )


@functools.cache
def _guard_optimizers() -> None:
    """An optimizer would pass over a weight that has no gradient, without a word."""

    def check(optimizer: Any, *arguments: object) -> None:
        for x in (x for group in optimizer.param_groups for x in group["params"]):
            if isinstance(x, PackedWeight) or (x.grad is None and x in REPLACED):
                refuse_change("give an optimizer")

    register_optimizer_step_pre_hook(check)
