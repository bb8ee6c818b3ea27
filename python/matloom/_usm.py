"""What python/src/arrays/usm.cpp asks of dpctl for an array of another library."""

import importlib
from typing import Any


def view(array: Any) -> Any:
    """A `usm_ndarray` over the memory that `__sycl_usm_array_interface__` describes."""
    facts = array.__sycl_usm_array_interface__
    memory = importlib.import_module("dpctl.memory").as_usm_memory(array)
    # That memory starts at the lowest address, which is not the first element's if a stride is
    # negative. `asarray` overlooks this.
    shape, strides = facts["shape"], facts.get("strides")
    axes = zip(shape, strides, strict=True) if strides and 0 not in shape else ()
    offset = sum(-stride * (extent - 1) for extent, stride in axes if stride < 0)
    result = importlib.import_module("dpctl.tensor").usm_ndarray(
        shape, facts["typestr"], strides=strides, buffer=memory, offset=offset
    )
    result.flags.writable = not facts["data"][1]
    return result
