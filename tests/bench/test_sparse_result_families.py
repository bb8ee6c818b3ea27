"""The contenders and the check of sparse results. The CPU stands in for the GPU."""

from types import SimpleNamespace

import pytest
import scipy.io
import scipy.sparse
from bench.families import expand_sparse
from bench.matrices import list_matrices
from bench.peers import sparse_results
from bench.results_workload import ResultsWorkload

torch = pytest.importorskip("torch")
matloom = pytest.importorskip("matloom")


@pytest.mark.parametrize(("form", "count"), [("pair", 2), ("sampled", 3)])
def test_only_a_right_result_passes(tmp_path, form, count):
    scipy.io.mmwrite(tmp_path / "a.mtx", scipy.sparse.random_array((30, 50), density=0.2, rng=0))
    (case,) = expand_sparse(
        {"types": ["f32", "c64"], "widths": [16], "form": form}, list_matrices(tmp_path)
    )
    work = ResultsWorkload(case)
    gpu = SimpleNamespace(
        torch=torch, device="cpu", libraries=SimpleNamespace(package=lambda: matloom)
    )
    contenders = sparse_results.gpu_contenders(gpu, work)
    assert len(contenders) == count
    for each in contenders:
        work.poison()
        each.samples.append(each.run(1))
        each.finish()
        assert work.fault() is None
        work.result.data[5] += 0.01
        assert work.fault() == "1 of 30 rows are wrong"
