"""From a folder of matrices to cases, checked results, figures and the report."""

import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from bench import score
from bench.families import load_families
from bench.machine import floor_seconds
from bench.matrices import list_matrices
from bench.peers.sparse_python import SciPy
from bench.results import Results
from bench.sparse_workload import SparseWorkload

FAMILIES = ["cpu-sparse", "cpu-sparse-coo", "cpu-sparse-once"]
BANNER = "%%MatrixMarket matrix"
MIRRORED = f"{BANNER} coordinate pattern symmetric\n4 4 3\n2 1\n2 2\n4 1\n"  # row 3 is empty
WAVES = f"{BANNER} coordinate complex general\n2 3 3\n2 3 1e-300 0\n1 1 0 0\n2 1 1 1\n"


@pytest.fixture
def families(tmp_path):
    (tmp_path / "mirrored.mtx").write_text(MIRRORED)
    (tmp_path / "waves.mtx.gz").write_bytes(gzip.compress(WAVES.encode()))
    (tmp_path / "README.md").write_text("not a matrix")
    generator = np.random.default_rng(0)
    filled = generator.random((300, 2000)) < 0.002
    filled[7], filled[-2:] = True, False
    scipy.io.mmwrite(tmp_path / "uneven.mtx", scipy.sparse.coo_array(filled.astype(float)))
    return load_families(list_matrices(tmp_path))


def workload(families, name, family="cpu-sparse"):
    return SparseWorkload(next(case for case in families[family].cases if case.name == name))


def test_a_file_runs_in_the_types_of_its_field(families):
    types = {"mirrored": ("f32", "f64"), "uneven": ("f32", "f64"), "waves": ("c64", "c128")}
    names = [f"{x} {name} N={n}" for name in types for x in types[name] for n in (1, 8, 32, 128)]
    for family in FAMILIES:
        assert [case.name for case in families[family].cases] == names
        assert not load_families()[family].cases


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no .mtx"),
        ({"a.mtx": "words"}, "a.mtx: "),
        ({"a.mtx.gz": MIRRORED}, "a.mtx.gz: "),
        ({"a.mtx": f"{BANNER} array real general\n1 1\n1\n"}, "a.mtx holds no sparse"),
    ],
)
def test_an_unusable_folder_is_refused_by_name(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        list_matrices(tmp_path)


def test_every_entry_gets_an_ordinary_value_and_coo_is_sorted(families):
    a = workload(families, "c64 waves N=1", "cpu-sparse-coo").a
    assert [x.tolist() for x in a.coords] == [[0, 1, 1], [0, 0, 2]]
    assert [x.dtype for x in (*a.coords, a.data)] == [np.int32, np.int32, np.complex64]
    assert np.abs(a.data).min() > 1e-3


def test_operations_and_compulsory_traffic(families):
    csr, coo = (workload(families, "f64 mirrored N=8", name).case for name in FAMILIES[:2])
    assert (csr.operations, csr.traffic, coo.traffic) == (80, 5 * 12 + 20 + 512, 5 * 16 + 512)
    assert floor_seconds(coo, {"memory": 2.0}, None) == 296
    assert workload(families, "c64 waves N=1").case.operations == 24


@pytest.mark.parametrize("family", FAMILIES)
def test_scipy_passes_and_a_missing_term_does_not(families, family):
    for case in families[family].cases:
        work = SparseWorkload(case)
        assert work.fault()
        (contender,) = SciPy(None).contenders(work, 1)
        contender.run(2)
        contender.finish()
        assert work.fault(whole=True) is None, case.name
        row = np.diff(work.csr.indptr).argmax()
        entries = slice(*work.csr.indptr[row : row + 2])
        last_column = work.b.reshape(len(work.b), -1)[work.csr.indices[entries], -1]
        work.c.reshape(len(work.c), -1)[row, -1] -= max(
            work.csr.data[entries] * last_column, key=abs
        )
        assert f"row {row}," in work.fault(whole=True), case.name


def test_every_row_is_checked_at_first_and_the_spoilt_ones_later(families):
    work = workload(families, "f32 uneven N=8")
    right = work.a @ work.b
    work.c[...] = right
    work.poison_sample()
    assert work.fault()
    unsampled = np.flatnonzero(~np.isnan(work.c[:, 0]))[-1]
    work.c[...] = right
    work.c[unsampled, 3] = np.nan
    assert work.fault() is None
    assert work.fault(whole=True).startswith(f"1 of 300 rows are wrong, such as row {unsampled},")


def test_swapped_columns_and_lost_precision_are_wrong(families):
    work = workload(families, "f64 uneven N=128")
    work.c[...] = (work.a @ work.b)[:, ::-1]
    assert work.fault()
    work.c[...] = work.a @ work.b.astype(np.float32)
    assert work.fault()


def row(name, mkl, threads=1):
    times = {
        "matloom": {"peer": "matloom", "seconds": 1e-6, "first_seconds": 4e-6},
        "MKL": {"peer": "MKL", "seconds": 9.0, "first_seconds": 9.0},
        "MKL (8 threads)": {"peer": "MKL", "seconds": mkl * 1e-6, "first_seconds": mkl * 21e-6},
    }
    measured = {"operations": 5000, "floor_seconds": 4e-7, "times": times, "faults": {}}
    return {"case": name, "threads": threads, **measured}


@pytest.mark.parametrize(
    ("width", "value", "verdict"),
    [(1, 0.7, "met"), (1, 0.5, "under floor"), (128, 0.7, "under floor"), (128, 0.9, "met")],
)
def test_a_vector_has_a_floor_of_its_own(families, width, value, verdict):
    family, weak = families["cpu-sparse"], f"f32 uneven N={width}"
    rows = [row(case.name, value if case.name == weak else 2) for case in family.cases]
    (figure,) = score.figures(family, rows)
    assert figure.verdict == verdict
    assert figure.target == "must 1.3, floor 0.8 (0.6 at N=1), goal 2.2"


def test_the_report_has_a_row_for_each_matrix_type_and_thread_count(families, tmp_path, printed):
    matrices = {"mirrored": False, "uneven": False, "waves": True}
    setup = {"date": "2026-01-01", "peers": {}, "absent": {}, "limits": {}, "matrices": matrices}
    results = Results(tmp_path / "machine.json", "a CPU")
    for each in (row("c64 waves N=1", 0.5), row("c64 waves N=32", 3), row("c64 waves N=1", 2, 16)):
        results.add(families["cpu-sparse"], setup, each)
    results.save()
    text = printed(tmp_path)
    assert "only 2 of 24 cases" in text
    assert "on 16 threads, in products: matloom 3.0 in the median and 3 at most; MKL 20.0" in text
    assert [line for line in text.splitlines() if line.startswith("| `")] == [
        "| `c64 waves` | 1 | **0.50** MKL (5, 40%) | - | 3.00 MKL (5, 40%) | - "
        "| 3/-/3/- | 20/-/20/- |",
        "| `c64 waves` | 16 | 2.00 MKL (5, 40%) | - | - | - | 3/-/-/- | 20/-/-/- |",
    ]
