"""The generated matrices against their definitions, and the measure of growth made with them."""

import mmap
import threading

import numpy as np
import pytest
import scipy.sparse
from bench import scaling
from bench.generated import KINDS, generate, generated_matrix, numpy_arrays, torch_arrays
from bench.results import Results
from bench.sparse_workload import SparseWorkload, positions


def test_the_stencil_is_a_kronecker_product_of_tridiagonals():
    first, second, third = (
        scipy.sparse.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(n, n)) for n in (3, 100, 100)
    )
    expected = scipy.sparse.kron(first, scipy.sparse.kron(second, third, "coo"), "csr")
    assert (positions(generated_matrix("stencil", 0.03)) != expected).nnz == 0


def test_the_power_law_and_the_random_matrix_have_their_distributions():
    power_law, random = (positions(generated_matrix(x, 0.01)) for x in ("power-law", "random"))
    assert 14 * 10**4 < power_law.nnz < 16 * 10**4
    for axis in (0, 1):
        assert np.argsort(-power_law.sum(axis))[:3].tolist() == [0, 7919, 2 * 7919 % 10**4]
    assert random.nnz / np.prod(random.shape) == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("kind", KINDS)
def test_entries_are_inside_sorted_and_distinct(kind, library):
    matrix = generated_matrix(kind, 0.02)
    on_numpy = library == "numpy"
    arrays = numpy_arrays() if on_numpy else torch_arrays(pytest.importorskip("torch"), "cpu")
    rows, columns = map(np.asarray, generate(matrix, arrays))
    assert len(rows) == pytest.approx(positions(matrix).nnz, rel=0.03)
    assert (np.diff(np.ravel_multi_index((rows, columns), matrix.shape)) > 0).all()


@pytest.mark.parametrize(
    ("name", "form", "shapes"),
    [
        ("2x3x4", "batch", [((100, 2, 4), (100, 4, 3)), ((1000, 2, 4), (1000, 4, 3))]),
        ("2x3", "K", [((2, 100), (100, 3)), ((2, 1000), (1000, 3))]),
    ],
)
def test_a_dense_series_grows_along_one_axis(name, form, shapes):
    assert [(case.a, case.b) for case in scaling.cases_of(name, form, 1e-4)[1:]] == shapes


def test_a_filled_series_grows_in_its_entries_alone():
    _, small, large = map(SparseWorkload, scaling.cases_of("generated-power-law", "filled", 0.02))
    assert large.a.shape == small.a.shape == (20_000, 20_000)
    assert 9 < large.case.entries / small.case.entries < 10


def test_a_series_grows_tenfold_and_is_checked():
    _, small, large = map(SparseWorkload, scaling.cases_of("generated-power-law", "coo", 0.002))
    assert 10 < large.case.entries / small.case.entries < 12
    assert large.fault()
    large.c[...] = large.a @ large.b
    assert large.fault(whole=True) is None


def test_memory_that_has_been_freed_again_counts():
    size = 2**26
    try:
        peak = scaling.watch_memory()
    except OSError as error:
        pytest.skip(f"the peak cannot be reset here: {error}")
    assert peak() < size / 2
    with mmap.mmap(-1, size) as memory:
        memory[:: mmap.PAGESIZE] = b"x" * (size // mmap.PAGESIZE)
    assert peak() == pytest.approx(size, rel=0.25)


def test_polling_sees_a_passing_peak():
    held, seen = [1], threading.Event()

    def action():
        held.append(5)
        seen.wait()
        held.pop()

    def amount():
        if (now := held[-1]) == 5:
            seen.set()
        return now

    assert scaling.peak_during(action, amount) == 5


def series(form, threads, seconds, first_seconds, memory, peer=(None, None)):
    keys = ("entries", "seconds", "first_seconds", "bytes", "peer_seconds")
    sizes = zip((2e6, 2e7), seconds, first_seconds, memory, peer, strict=True)
    sizes = [dict(zip(keys, each, strict=True)) for each in sizes]
    return {"matrix": "m", "form": form, "threads": threads, "sizes": sizes}


def test_the_report_has_the_latest_series_of_every_machine(tmp_path, printed):
    first, second = (Results(tmp_path / f"{name}.json", name) for name in ("first", "second"))
    first.add_scaling(series("prepared", 0, (1, 1), (1, 1), (1, 1)))
    first.add_scaling(series("prepared", 0, (1e-4, 1.2e-3), (2e-3, 16e-3), (2**20, 10 * 2**20)))
    second.add_scaling(series("coo", 2, (1e-3, 9e-3), (None, None), (0, 2**19), (2e-3, 3e-2)))
    assert [x for x in printed(tmp_path).splitlines() if x.startswith(("| `", "# "))] == [
        "# first: first",
        "| `m` | rows and columns, prepared | GPU | 2.0 to 20.0 (10.0x) "
        "| 100 µs to 1.2 ms (12.0x) | 2 ms to 16 ms (8.0x) | 1.0 to 10.0 (10.0x) | |",
        "# second: second",
        "| `m` | rows and columns, COO in place | 2 threads | 2.0 to 20.0 (10.0x) "
        "| 1 ms to 9 ms (9.0x) | | 0.0 to 0.5 | 2 ms to 30 ms (15.0x) |",
    ]
