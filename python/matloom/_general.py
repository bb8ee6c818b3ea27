"""`explain`, and every `matmul` call that the extension does not take by itself."""

import functools
from typing import Any, Literal, NamedTuple

import numpy as np

from matloom import _core
from matloom._arguments import common_library, library_of, read_input, read_scalar
from matloom._operands import BACKENDS, PRECISIONS, Dense, Library, Options, Sparse, unallocated
from matloom._types import DType, check_cast, element_type, requested_type, resolve


class _Call(NamedTuple):
    """Checked arguments."""

    a: Dense | Sparse
    b: Dense | Sparse
    c: Dense | None  # `out`, or a copy of it
    options: Options
    shape: tuple[int, ...]  # of the result
    dtype: DType
    library: Library


@functools.lru_cache(maxsize=1024)
def plain_types(
    a: np.dtype[Any], b: np.dtype[Any], dtype: object, out_dtype: object
) -> tuple[DType, DType, DType, DType, np.dtype[Any]]:
    """For the calls that the extension takes by itself: `Types` in python/src/ndarray.cpp."""
    x, y = element_type("A", a), element_type("B", b)
    inputs, result = resolve(
        x, y, requested_type("dtype", dtype), requested_type("out_dtype", out_dtype)
    )
    return x, y, inputs, result, np.dtype(result.name)


def _unpack(out: Any) -> Any:
    if not isinstance(out, tuple):
        return None if out is ... else out
    if len(out) != 1:
        raise ValueError(f"a tuple for out must hold exactly one array, not {len(out)}")
    return out[0]


def _check_range(what: str, scalar: complex | Dense, result: DType) -> None:
    """A wider int reaches the library as a float, which may round to one that fits."""
    if isinstance(scalar, int) and not -(2**63) <= scalar < 2**64 and result < DType.float16:
        raise TypeError(f"{what} is too large: an integer result needs a 64-bit whole number")


def _check(
    a: Any,
    b: Any,
    out: Any,
    dtype: object,
    out_dtype: object,
    alpha: object,
    beta: object,
    precision: str,
    batch_invariant: bool,
    backend: str,
) -> _Call:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be 'native' or 'vendor', not {backend!r}")
    if precision not in PRECISIONS:
        raise ValueError(f"precision must be 'full', 'tf32' or 'split', not {precision!r}")

    of_a, of_b = library_of(a), library_of(b)
    x, y = read_input("A", a, of_a), read_input("B", b, of_b)
    if isinstance(x, Sparse) and isinstance(y, Sparse):
        raise TypeError(
            "A and B are both sparse, and matloom has no sparse times sparse product: "
            "make one of them dense, with toarray() or PyTorch's to_dense()"
        )
    operands = {"A": (of_a, x), "B": (of_b, y)}
    c = None
    if out is not None:
        of_out = library_of(out)
        c = of_out.write("out", out)
        operands["out"] = (of_out, c)
    library = common_library(operands)

    inputs, result = resolve(
        x.dtype, y.dtype, requested_type("dtype", dtype), requested_type("out_dtype", out_dtype)
    )
    options = Options(
        read_scalar("alpha", alpha, library, x.device),
        read_scalar("beta", beta, library, x.device),
        inputs,
        PRECISIONS.index(precision),
        bool(batch_invariant),
        library.stream(x.device),
        BACKENDS.index(backend),
    )
    if c is not None:
        check_cast("the result", result, c.dtype)
    elif options.beta != 0:
        raise ValueError("beta scales the values in out, so it must be 0 without out")
    for what, scalar in ("alpha", options.alpha), ("beta", options.beta):
        _check_range(what, scalar, result if c is None else c.dtype)

    shape = _core.result_shape(x.shape, y.shape)
    if c is not None and (missing := len(shape) - len(c.shape)) > 0:
        # NumPy lets `out` leave out leading axes of extent 1.
        ones = (1,) * missing
        if shape[:missing] == ones:
            c = c._replace(shape=ones + c.shape, strides=(*ones, *c.strides))
    return _Call(x, y, c, options, shape, result, library)


def signed(a: Dense | Sparse, b: Dense | Sparse, options: Options) -> Options:
    """Moves the operands' lazy signs into alpha."""
    if a.negated != b.negated:
        alpha = options.alpha
        if isinstance(alpha, Dense):
            options = options._replace(alpha=library_of(alpha.owner).read("alpha", -alpha.owner))
        else:
            options = options._replace(alpha=-alpha)
    return options


def _multiply(a: Dense | Sparse, b: Dense | Sparse, c: Dense, options: Options) -> None:
    _core.multiply(a, b, c, signed(a, b, options))


def _squeezed(x: Dense) -> Dense:
    """The same elements on fewer axes than an array may have, which leaves room for another."""
    axes = [x.shape.index(0)] if 0 in x.shape else [i for i, n in enumerate(x.shape) if n > 1]
    return x._replace(shape=tuple(x.shape[i] for i in axes), strides=[x.strides[i] for i in axes])


def _multiply_and_cast(call: _Call, c: Dense, out: Any) -> None:
    """For an `out` of another type, which must not change the arithmetic."""
    library, options = library_of(out), call.options
    product = library.empty(c.shape, call.dtype, c.device)
    _multiply(call.a, call.b, library.write("out", product), options._replace(alpha=1, beta=0))
    if options.alpha == 1 and options.beta == 0:
        library.assign(c.owner, product.reshape(c.owner.shape))
        return
    # A product with K = 1 scales and adds by the same rules as any other, on any device.
    cast = library.empty(c.shape, c.dtype, c.device)
    library.assign(cast, product)
    terms = _squeezed(library.write("out", cast))
    column = terms._replace(shape=(*terms.shape, 1), strides=(*terms.strides, 1))
    one = library.one(c.dtype, c.device)
    scaling = options._replace(dtype=c.dtype, precision=0, backend=0)
    _core.multiply(column, library.read("B", one), _squeezed(c), scaling)


def matmul(
    a: Any,
    b: Any,
    /,
    out: Any = None,
    *,
    dtype: object = None,
    out_dtype: object = None,
    alpha: object = 1,
    beta: object = 0,
    precision: str = "full",
    batch_invariant: bool = False,
    backend: str = "native",
) -> Any:
    """See `matloom.matmul`."""
    unscaled = type(alpha) is type(beta) is int and (alpha, beta) == (1, 0)
    if unscaled and out is dtype is None and backend == "native" and precision in PRECISIONS:
        mode = PRECISIONS.index(precision)
        result = library_of(a).multiply_plain(a, b, out_dtype, mode, bool(batch_invariant))
        if result is not None:
            return result

    as_scalar, out = out is not ..., _unpack(out)
    call = _check(a, b, out, dtype, out_dtype, alpha, beta, precision, batch_invariant, backend)
    if call.c is None:
        result = call.library.empty(call.shape, call.dtype, call.a.device)
        try:
            _multiply(call.a, call.b, call.library.write("out", result), call.options)
        finally:
            call.library.release(call.a.device)
        return call.library.finish(result, a, b, as_scalar and not call.shape)

    if call.c.dtype is call.dtype:
        _multiply(call.a, call.b, call.c, call.options)
    else:
        _multiply_and_cast(call, call.c, out)
    library = library_of(out)
    if call.c.owner is not out:
        library.assign(out, call.c.owner)
    library.written(out)
    return out


def explain(
    a: object,
    b: object,
    /,
    out: object = None,
    *,
    dtype: object = None,
    out_dtype: object = None,
    alpha: object = 1,
    beta: object = 0,
    precision: Literal["full", "tf32", "split"] = "full",
    batch_invariant: bool = False,
    backend: Literal["native", "vendor"] = "native",
) -> str:
    """Say what `matmul` would do with these arguments: the problem, the route and the workspace.

    Nothing is multiplied and no result is allocated. The wording is for people.
    """
    out = _unpack(out)
    call = _check(a, b, out, dtype, out_dtype, alpha, beta, precision, batch_invariant, backend)
    c, options, cast = call.c, call.options, ""
    if c is None:
        c = unallocated(call.shape, call.dtype, call.a.device)
    elif c.dtype is not call.dtype:
        cast = f"\nthen:      a temporary {call.dtype.name} result is cast to {c.dtype.name}"
        c, options = unallocated(c.shape, call.dtype, c.device), options._replace(alpha=1, beta=0)
    return _core.explain(call.a, call.b, c, options) + cast
