"""Reads families.toml into families, their cases and their comparisons."""

import itertools
import math
import random
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import ml_dtypes
import numpy as np

from bench.generated import generated_matrix
from bench.matrices import Matrix

# In the order of matloom::DType, whose values the native modules take.
DTYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    **{f"{sign}{8 * size}": np.dtype(f"{sign}{size}") for size in (1, 2, 4, 8) for sign in "iu"},
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "c64": np.dtype(np.complex64),
    "c128": np.dtype(np.complex128),
}

Form = Literal[
    "plain",  # into an existing C
    "allocating",  # into a new array
    "invariant",  # with batch_invariant
    "tf32",  # with that precision, which cuBLAS gets too
    "split",  # with that precision, against cuBLAS's full one
    "squared",  # A @ A
    "triangle",  # the lower triangle of A @ A.T
    "mirrored",  # all of A @ A.T
    "layer",  # the tile example, which adds a bias and applies ReLU
    "bias",  # plus a row
    "gelu",  # the same, and then that activation
    "swiglu",
    "packed",  # by weights in whatever form their library makes of them beforehand
    "int8",  # the same, quantised
    "int4",
    "int8-bytes",  # the same, with leave to round A to bytes
    "int4-bytes",
    "fp8",  # on a GPU, both inputs are that, with one scale each
    "fp8-rows",  # with one for each row of A and column of B
    "fp8-blocks",  # with one for each 128 of a row of A, and each 128 by 128 of B
    "grouped",  # each of B's matrices multiplies some of A's rows
    "prepared",  # from a sparse matrix in whatever form its library makes of CSR beforehand
    "coo",  # from a sparse matrix's row-sorted coordinates, in place
    "pair",  # a sparse matrix times itself, or its transpose if it is not square
    "sampled",  # two dense matrices, at a sparse one's entries; the width is then K
]
Inputs = Literal[  # a GPU case's floating-point data
    "normal",
    "positive",  # uniform, so that no error cancels
    "ill-scaled",  # each row of A, each column of B and each element has a random scale
    "cancelling",  # the second half of K nearly undoes the first
]
Shape = tuple[int, ...]

INDEX_BYTES = 4
QUANTISED_GROUP = 128  # the weights that share a scale
LARGE_BYTES = 2**22  # beyond a core's own caches
LOSS = 0.9  # a case under this figure counts as lost

# What every census draws from.
SHORTEST_SIDE, ROUND_SIDE = 8, 64
BATCHES = (1, 12, 96)
LEAST_OPERATIONS, MOST_DRAWN_BYTES = 2 * 10**6, 2**31


@dataclass(frozen=True)
class Case:
    """One product. `types` and `layout` describe A, B and C, in that order."""

    name: str
    types: tuple[str, str, str]
    a: Shape
    b: Shape
    layout: str = "rrr"
    steps: Shape = ()
    form: Form = "plain"
    inputs: Inputs = "normal"
    matrix: Matrix | None = None  # makes A sparse
    subscripts: str = ""  # makes it a contraction
    entries: int = field(default=0, compare=False)  # once the matrix is read; a pair's terms

    @property
    def terms(self) -> list[str]:
        """A contraction's indices of A, B and C."""
        return re.split(",|->", self.subscripts)

    @property
    def extents(self) -> dict[str, int]:
        return dict(zip("".join(self.terms[:2]), self.a + self.b, strict=True))

    @property
    def c(self) -> Shape:
        if self.subscripts:
            return tuple(self.extents[x] for x in self.terms[2])
        columns = self.b[-1:] if len(self.b) > 1 else ()
        if self.form == "swiglu":
            columns = (self.b[-1] // 2,)
        batch = () if self.form == "grouped" else np.broadcast_shapes(self.a[:-2], self.b[:-2])
        return (*batch, self.a[-2], *columns)

    @property
    def bits(self) -> int:
        """Of a quantised weight, or else 0."""
        return {"int8": 8, "int4": 4}.get(self.form.removesuffix("-bytes"), 0)

    @property
    def rounds_a(self) -> bool:
        return self.form.endswith("-bytes")

    @property
    def has_epilogue(self) -> bool:
        return self.form in ("bias", "gelu", "swiglu")

    @property
    def in_fp8(self) -> bool:
        return self.form.startswith("fp8")

    @property
    def is_layer(self) -> bool:
        return self.has_epilogue or self.in_fp8 or self.bits > 0 or self.form == "grouped"

    @property
    def is_sparse_result(self) -> bool:
        return self.form in ("pair", "sampled")

    @property
    def symmetric(self) -> bool:
        return self.form in ("triangle", "mirrored")

    @property
    def has_one_input(self) -> bool:
        return self.symmetric or self.form == "squared"

    @property
    def operations(self) -> int:
        """Real multiplications and additions, without regard to symmetry."""
        terms = (
            self.entries * math.prod(self.b[1:]) if self.matrix else math.prod(self.c) * self.a[-1]
        )
        if self.form == "swiglu":
            terms *= 2
        if self.subscripts:
            terms = math.prod(self.extents.values())
        return 2 * terms * math.prod(2 if x.startswith("c") else 1 for x in self.types[:2])

    @property
    def traffic(self) -> int:
        """Bytes, with each input read once and the result written once."""
        a, b, c = (
            math.prod(shape) * DTYPES[name].itemsize
            for shape, name in zip((self.a, self.b, self.c), self.types, strict=True)
        )
        if self.bits:
            b = math.prod(self.b) * self.bits // 8
        if self.in_fp8:
            a, b = math.prod(self.a), math.prod(self.b)
        if self.form == "pair":  # its result's size is not known here
            return 0
        if self.matrix:
            indices = self.entries + (self.entries if self.form == "coo" else self.a[0] + 1)
            a = self.entries * DTYPES[self.types[0]].itemsize + indices * INDEX_BYTES
        return a + (0 if self.has_one_input else b) + (c // 2 if self.form == "triangle" else c)

    @property
    def large(self) -> bool:
        """Whether one call outweighs what a library sets up on its first."""
        return self.traffic >= LARGE_BYTES


@dataclass(frozen=True)
class Comparison:
    label: str
    against: list[str]
    match: str = ""
    of: Literal["seconds", "error"] = "seconds"
    must: float | None = None
    floor: float | None = None
    goal: float | None = None
    lost: float | None = None  # the share of its cases that the must allows under LOSS
    floors: dict[str, float] = field(default_factory=dict)

    def covers(self, case_name: str) -> bool:
        return re.search(self.match, case_name) is not None

    def floor_of(self, case_name: str) -> float | None:
        return next((self.floors[x] for x in case_name.split() if x in self.floors), self.floor)


@dataclass(frozen=True)
class Family:
    name: str
    title: str
    cases: list[Case]
    comparisons: list[Comparison]
    interface: Literal[
        "c++", "blas", "python", "tensors", "layers", "einsum", "results", "torch", "sycl", "cuda"
    ] = "c++"
    requires: str | None = None
    isa: str | None = None
    serial: bool = False
    sparse: bool = False
    peer_layouts: list[str] = field(default_factory=list)
    seed: int | None = None  # if its cases were drawn

    @property
    def drawn(self) -> bool:
        return self.seed is not None

    @property
    def eager(self) -> bool:
        return self.interface == "cuda" and any(case.form == "allocating" for case in self.cases)

    @property
    def tiles(self) -> bool:
        return any(case.form == "layer" for case in self.cases)

    @property
    def peers(self) -> set[str]:
        return {peer for comparison in self.comparisons for peer in comparison.against}

    def groups(self, case: Case) -> list[list[str]]:
        """For each comparison of this case, the peers whose fastest counts."""
        return [each.against for each in self.comparisons if each.covers(case.name)]


def _types(text: str) -> tuple[str, str, str]:
    inputs, _, result = text.partition(">")
    a, _, b = inputs.partition("*")
    return a, b or a, result or a


def _shapes(table: dict[str, Any], item_bytes: int) -> Iterator[tuple[str, Shape, Shape, Shape]]:
    """Names, with the shapes of A and B and the steps of A."""
    layers = [f"{m}x{nk}" for nk in table.get("weights", []) for m in table["rows"]]
    sizes = table.get("sizes", layers)
    for size, footprint in itertools.product(sizes, table.get("footprints", [""])):
        m, n, k = map(int, size.split("x") if "x" in size else [size] * 3)
        batch: Shape = ()
        if footprint:
            total = int(footprint[:-3]) * {"KiB": 2**10, "MiB": 2**20}[footprint[-3:]]
            batch = (total // ((m * k + k * n + m * n) * item_bytes),)
        yield f"{m}x{n}x{k} {footprint}".strip(), (*batch, m, k), (*batch, k, n), ()
    for operands in table.get("operands", []):
        a, b, steps = (tuple(operands.get(key, ())) for key in ("a", "b", "steps"))
        slices = f"[{','.join(f'::{step}' for step in steps)}]" if steps else ""
        yield f"{a}{slices}@{b}".replace(" ", ""), a, b, steps


def expand(table: dict[str, Any]) -> Iterator[Case]:
    """The cases that one `cases` table stands for."""
    if "contractions" in table:
        yield from expand_contractions(table)
        return
    for text in table["types"]:
        types = _types(text)
        for (shape, a, b, steps), layout, form, inputs in itertools.product(
            _shapes(table, DTYPES[types[0]].itemsize),
            table.get("layouts", [""]),
            table.get("forms", ["plain"]),
            table.get("inputs", [""]),
        ):
            words = (text, shape, layout, "" if form == "plain" else form, inputs)
            name = " ".join(filter(None, words))
            yield Case(name, types, a, b, layout or "rrr", steps, form, inputs or "normal")


def expand_contractions(table: dict[str, Any]) -> Iterator[Case]:
    """The cases that a table of `contractions` stands for."""
    for text, name in itertools.product(table["types"], table["contractions"]):
        c, a, b = terms = [x[::-1] for x in name.split("-")]
        elements = table["largest_mib"] * 2**20 / DTYPES["f64"].itemsize
        side = elements ** (1 / max(map(len, terms)))
        extents = dict.fromkeys(a + b, max(4 * round(side / 4), 4))
        extents |= {x[-1]: 24 * math.ceil(side / 24) for x in terms} | table.get("extents", {})
        left, right = (tuple(extents[x] for x in term) for term in (a, b))
        yield Case(f"{text} {name}", _types(text), left, right, subscripts=f"{a},{b}->{c}")


def expand_sparse(table: dict[str, Any], matrices: Sequence[Matrix]) -> Iterator[Case]:
    """The cases that a table with a sparse A stands for. At a width of 1, B is a vector."""
    generated = [generated_matrix(x, table.get("scale", 1)) for x in table.get("generated", [])]
    if isinstance(scales := table.get("generated"), dict):
        generated = [generated_matrix(*each) for each in scales.items()]
    for matrix, text, n in itertools.product(
        [*matrices, *generated], table["types"], table["widths"]
    ):
        if "*" in text or (DTYPES[text].kind == "c") == matrix.is_complex:
            b = (matrix.shape[1], n) if n > 1 else (matrix.shape[1],)
            name = f"{text} {matrix.name} N={n}"
            yield Case(name, _types(text), matrix.shape, b, form=table["form"], matrix=matrix)


def _draw_case(uniform: Callable[[], float], table: dict[str, Any], text: str, index: int) -> Case:
    span, form = table["longest"] / SHORTEST_SIDE, table.get("form", "plain")
    step = ROUND_SIDE if index % 2 else 1
    m, n, k = (step * max(round(SHORTEST_SIDE * span ** uniform() / step), 1) for _ in range(3))
    items = BATCHES[int(uniform() * len(BATCHES))]
    layout = "".join("rc"[uniform() < 0.5] for _ in range(2)) + "r"
    batch = (items,) if items > 1 else ()
    words = (text, f"{m}x{n}x{k}", layout, f"batch {items}" * len(batch), form * (form != "plain"))
    name = " ".join(filter(None, words))
    return Case(name, _types(text), (*batch, m, k), (*batch, k, n), layout, form=form)


def draw(table: dict[str, Any], seed: int) -> Iterator[Case]:
    """The cases that a `draws` table stands for. Fewer of them are the first of more.

    Results hold only the seed, so a change here makes the published ones unreadable.
    """
    for text in table["types"]:
        uniform = random.Random(f"{seed} {text}").random  # the same in every release of Python
        cases: dict[str, Case] = {}
        while len(cases) < table["count"]:
            case = _draw_case(uniform, table, text, len(cases))
            if case.operations >= LEAST_OPERATIONS and case.traffic <= MOST_DRAWN_BYTES:
                cases[case.name] = case
        yield from cases.values()


def _in_types(cases: list[Case], types: list[str] | None) -> list[Case]:
    if types is None:
        return cases
    return [
        replace(case, name=f"{text} {case.name.partition(' ')[2]}", types=_types(text))
        for text in types
        for case in cases
    ]


def load_families(matrices: Sequence[Matrix] = (), seed: int | None = None) -> dict[str, Family]:
    """Without a seed a census has no cases, as a sparse family has none without matrices."""
    families: dict[str, Family] = {}
    for name, table in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items():
        files = matrices if table.get("sparse") else ()
        cases = [
            case
            for each in table.pop("cases", ())
            for case in (expand_sparse(each, files) if "widths" in each else expand(each))
        ]
        if (draws := table.pop("draws", ())) and seed is not None:
            cases += [case for each in draws for case in draw(each, seed)]
            table["seed"] = seed
        if "cases_of" in table:
            cases += _in_types(families[table.pop("cases_of")].cases, table.pop("types", None))
        comparisons = [Comparison(**each) for each in table.pop("compare")]
        families[name] = Family(name, cases=cases, comparisons=comparisons, **table)
    return families
