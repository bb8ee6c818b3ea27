"""The GPU's sparse families as far as they need no GPU: cases, rivals, the check and the report."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from bench import gpu_sparse_workload, score
from bench.families import expand_sparse, load_families
from bench.generated import generated_matrix
from bench.gpu import Entrant
from bench.gpu_sparse import contested
from bench.matrices import Matrix, list_matrices
from bench.peers import cusparse
from bench.results import Results

FILES = {"mesh": False, "waves": True}
FAMILIES = load_families([Matrix(*each) for each in FILES.items()])
PREPARED, COO = FAMILIES["gpu-sparse"], FAMILIES["gpu-sparse-coo"]


def test_the_generated_matrices_follow_the_files():
    generated = [f"f32 generated-{kind}" for kind in ("stencil", "power-law", "random")]
    names = [f"{x} N={n}" for x in ("f32 mesh", "c64 waves", *generated) for n in (1, 8, 32, 128)]
    for family in (PREPARED, COO):
        assert [case.name for case in family.cases] == names
        assert [case.a for case in family.cases[8::4]] == [(10**6,) * 2] * 2 + [(4096, 4096)]


def test_cusparse_gets_every_algorithm_that_reads_the_same_arrays():
    def names(family, place):
        return {call.name for call in cusparse.calls(family.cases[place])}

    coo, csr = ({f"SpMM {x}{i + 1}" for i in range(n)} for x, n in (("COO", 4), ("CSR", 3)))
    assert (names(COO, 1), names(PREPARED, 1)) == (coo, coo | csr)
    assert names(COO, 0) == coo | {f"{x} by columns" for x in coo} | {"SpMV COO1", "SpMV COO2"}
    assert names(PREPARED, 0) > names(COO, 0) | csr | {"SpMV CSR1", "SpMV CSR2"}


def test_only_algorithms_that_are_wrong_or_far_behind_the_peers_best_are_dropped():
    def entrant(peer, *samples, fault=None):
        return Entrant(peer, None, None, None, samples=list(samples), fault=fault)

    kept = [entrant("matloom", 1), entrant("cuSPARSE", 10, 10, 10), entrant("cuSPARSE", 12, 30, 30)]
    dropped = [entrant("cuSPARSE", 13, 13, 13), entrant("cuSPARSE", 2, 2, 2, fault="wrong")]
    assert contested(kept + dropped) == kept


@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize("name", ["uneven", "waves", "generated"])
def test_only_the_whole_product_passes(tmp_path, monkeypatch, name, width):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(gpu_sparse_workload, "TERMS_AT_ONCE", 1000)
    filled = np.random.default_rng(0).random((30, 2000)) < 0.002
    filled[7], filled[-2:] = True, False
    unit = 1j if name == "waves" else 1.0
    scipy.io.mmwrite(tmp_path / "a.mtx", scipy.sparse.coo_array(filled * unit))
    matrices = (
        [generated_matrix("random", 0.01)] if name == "generated" else list_matrices(tmp_path)
    )
    (case,) = expand_sparse({"types": ["f32", "c64"], "widths": [width], "form": "coo"}, matrices)
    work = gpu_sparse_workload.GpuSparseWorkload(torch, case, "cpu")
    arrays = tuple(x.numpy() for x in (work.values, work.columns, work.starts))
    a = scipy.sparse.csr_array(arrays, case.a, copy=True)
    assert np.array_equal(a.tocoo().coords, (work.rows, work.columns))
    assert name == "generated" or np.array_equal(a.toarray() != 0, filled)

    def fault(a):
        return work.fault(work.result().copy_(torch.from_numpy(a @ work.b.numpy())))

    assert fault(a) is None
    a.data[a.indptr[7]] = 0
    assert "at (7," in fault(a)
    work.poison(c := work.result())
    assert work.fault(c).startswith(f"{c.numel()} of {c.numel()} elements")


def row(case, ratio):
    def entry(peer, seconds):
        return {"peer": peer, "seconds": seconds, "first_seconds": 6e-5}

    times = {
        "matloom": entry("matloom", 1e-5),
        "cuSPARSE (SpMM COO1)": entry("cuSPARSE", 1.0),
        "cuSPARSE (SpMM CSR2)": entry("cuSPARSE", ratio * 1e-5),
    }
    measured = {"operations": 5000, "floor_seconds": 4e-6, "times": times, "faults": {}}
    return {"case": case.name, "threads": 0, **measured}


def test_real_and_generated_matrices_have_targets_of_their_own():
    def verdicts(family, ratio, first):
        rows = [row(case, ratio if place else first) for place, case in enumerate(family.cases)]
        return [(len(each.ratios), each.verdict) for each in score.figures(family, rows)]

    assert verdicts(PREPARED, 1.4, 1.4) == [(8, "met"), (12, "missed")]
    assert verdicts(PREPARED, 1.6, 0.7) == [(8, "under floor"), (12, "met")]
    assert verdicts(COO, 1.25, 0.8) == [(20, "met")]


def test_the_report_names_the_algorithm_and_counts_preparation(tmp_path, printed):
    setup = {"date": "2026-01-01", "peers": {}, "absent": {}, "limits": {}, "matrices": FILES}
    results = Results(tmp_path / "machine.json", "a GPU")
    for place, ratio in ((0, 0.5), (9, 2)):
        results.add(PREPARED, setup, row(PREPARED.cases[place], ratio))
    results.save()
    assert [line for line in printed(tmp_path).splitlines() if line.startswith("| `")] == [
        "| `f32 mesh` | GPU | **0.50** SpMM CSR2 (10 µs, 40%) | - | - | - | 5/-/-/- | 11/-/-/- |",
        "| `f32 generated-stencil` | GPU | - | 2.00 SpMM CSR2 (10 µs, 40%) | - | - "
        "| -/5/-/- | -/2/-/- |",
    ]
