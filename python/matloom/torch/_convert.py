"""`convert`."""

from typing import Any

from torch import nn

from matloom._packed import PackedMatrix, Quantize, read_quantize
from matloom.torch._converted import Converted, PackedConv1D, PackedLinear
from matloom.torch._layers import Precision, check_precision
from matloom.torch._sequential import fuse_activations
from matloom.torch._weights import REPLACED


def _converted_class(layer: Any) -> type[Converted] | None:
    """A subclass may use its weight in any way, and a pruned layer computes it. Both are left."""
    kind = type(layer)
    if layer._parameters.get("weight") is None or "forward" in vars(layer):
        return None
    if kind in (nn.Linear, PackedLinear):
        return PackedLinear
    is_conv1d = kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.")
    return PackedConv1D if is_conv1d or kind is PackedConv1D else None


def convert(
    model: Any, quantize: Quantize = None, group: int = 128, *, precision: Precision = "full"
) -> Any:
    """Ready a model for inference, in place, and return it.

    Each `nn.Linear`, and each `Conv1D` of `transformers`, gets a `matloom.PackedMatrix` with these
    options in place of its weight. If one cannot be packed, no layer is changed. One that is
    quantised already stays as it is. `precision` is that of `linear`.

    In an `nn.Sequential`, such a layer also applies the activation after it.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    read_quantize(quantize)
    check_precision(precision)
    if precision == "int8" and quantize is None:
        raise ValueError("precision='int8' needs quantize='int8' or 'int4'")
    packed: dict[tuple[int, type], PackedMatrix] = {}  # layers that share a weight go on sharing
    changes = []
    for name, layer in model.named_modules():
        if (kind := _converted_class(layer)) is None:
            continue
        # Quantising twice would add the two errors.
        if isinstance(layer, Converted) and (layer.packed.quantize or quantize is None):
            continue
        key = id(layer.weight), kind
        if key not in packed:
            weight = layer.weight._read() if isinstance(layer, Converted) else layer.weight.detach()
            try:
                packed[key] = PackedMatrix(
                    weight.T if kind._stores_transpose else weight, quantize, group
                )
            except (TypeError, ValueError) as error:
                raise type(error)(f"cannot convert the layer {name!r}: {error}") from error
        changes.append((layer, kind, packed[key]))
    for layer, kind, matrix in changes:
        REPLACED[layer.weight] = True
        layer.__class__ = kind
        layer._hold(matrix)
    for layer in model.modules():
        if isinstance(layer, Converted) and layer.packed.quantize == quantize:
            layer.precision = precision
    fuse_activations(model)
    for tied in model.parameters():
        REPLACED.pop(tied, None)
    return model
