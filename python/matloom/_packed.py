"""`PackedMatrix`. The extension's `Packed`, in python/src/packed.cpp, lends it to products."""

import copyreg
import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

from matloom import _core
from matloom._homes import Home

_BITS = {None: 0, "int8": 8, "int4": 4}

Quantize = Literal["int8", "int4"] | None


class Facts(NamedTuple):
    """The numbers with which the extension describes a packed matrix."""

    dtype: int
    group: int  # 0 unless it is quantised
    bits: int
    zero: int  # not 0 if its integers are signed
    has_offsets: int
    scale_dtype: int
    fits_f16: int
    fits_bf16: int
    shape: tuple[int, ...]

    @classmethod
    def of(cls, numbers: Sequence[int]) -> Self:
        leading = len(cls._fields) - 1
        return cls._make([*numbers[:leading], tuple(numbers[leading:])])


def read_quantize(quantize: object) -> int:
    if not (quantize is None or isinstance(quantize, str)) or quantize not in _BITS:
        raise ValueError(f"quantize must be 'int8', 'int4' or None, not {quantize!r}")
    return _BITS[quantize]


def _detached(x: Any) -> Any:
    return x.detach() if getattr(x, "requires_grad", False) else x


def _read_group(group: Any) -> int:
    if not hasattr(group, "__index__"):
        raise TypeError(f"group must be an integer, not {group!r}")
    return operator.index(group)


class PackedMatrix(_core.Packed):
    """A right-hand operand, (K, N) or (G, K, N), laid out once for many products on its device.

    With `quantize`, each `group` of K in each column is held as `scale * q + offset`, with `q` of 8
    or 4 bits. `x @ p` then equals `x @ p.dequantize()` up to the rounding of x's type, which the
    result has too. The matrix never changes, and several threads may use it at a time.
    """

    __module__ = "matloom"
    __array_ufunc__ = None  # so that NumPy leaves `array @ matrix` to `__rmatmul__`

    _bytes: Any
    _facts: tuple[int, ...]
    _home: Home
    _dtype: Any

    def __init__(self, w: Any, /, quantize: Quantize = None, group: int = 128) -> None:
        w = _detached(w)
        memory, facts, device = _core.pack(w, read_quantize(quantize), _read_group(group), None)
        home = Home.of(w, device)
        self._adopt(home.bring(memory), facts, home, home.dtype_of(w, _core.DType(facts[0])))

    @classmethod
    def from_quantized(
        cls, q: Any, scales: Any, offsets: Any = None, *, bits: int, group: int
    ) -> Self:
        """The weights `scales * q + offsets`, from integers of 4 or 8 `bits`, signed or not.

        `q` is (K, N), with one integer to an element. `scales` and `offsets` have a row for each
        `group` of K. All three may have a leading axis G.
        """
        if bits not in (4, 8):
            raise ValueError(f"bits must be 4 or 8, not {bits!r}")
        q, scales, offsets = map(_detached, (q, scales, offsets))
        memory, facts, device = _core.pack_parts(q, scales, offsets, int(bits), _read_group(group))
        home = Home.of(q, device)
        return cls._over(home.bring(memory), facts, home, home.dtype_of(None, _core.DType.float32))

    @classmethod
    def _over(cls, memory: Any, facts: Sequence[int], home: Home, dtype: Any) -> Self:
        matrix = cls.__new__(cls)
        matrix._adopt(memory, facts, home, dtype)
        return matrix

    def _adopt(self, memory: Any, facts: Sequence[int], home: Home, dtype: Any) -> None:
        _core.Packed.__init__(self, memory, facts)
        self._bytes, self._facts, self._home, self._dtype = memory, tuple(facts), home, dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return Facts.of(self._facts).shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        """The type of the weights that it was made from; float32 after `from_quantized`."""
        return self._dtype

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return int(self._bytes.nbytes)

    @property
    def device(self) -> str:
        """Where it is, as "cpu" or "cuda:0"."""
        return self._home.device

    @property
    def quantize(self) -> Quantize:
        facts = Facts.of(self._facts)
        return None if not facts.group else "int8" if facts.bits == 8 else "int4"

    @property
    def group(self) -> int | None:
        return Facts.of(self._facts).group or None

    def dequantize(self) -> Any:
        """The weights as a new array of the source's library; in float32 if they are quantised."""
        return self._dequantize(self._home.empty())

    def __matmul__(self, other: Any) -> Any:
        return _core.matmul(self, other)  # which says that it can only be on the right

    def __rmatmul__(self, other: Any) -> Any:
        return _core.matmul(other, self)

    def __array__(self, *arguments: object, **options: object) -> Any:
        raise TypeError("a PackedMatrix is no array: dequantize() gives one")

    def __repr__(self) -> str:
        name = _core.DType(self._facts[0]).name
        held = f"{self.quantize} in groups of {self.group}" if self.quantize else name
        where = "" if self.device == "cpu" else f" on {self.device}"
        return f"<matloom.PackedMatrix: {' x '.join(map(str, self.shape))} {held}{where}>"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        from matloom import _packed_pickles  # which imports NumPy

        return _packed_pickles.state_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from matloom import _packed_pickles

        self._adopt(*_packed_pickles.parts_of(state))
