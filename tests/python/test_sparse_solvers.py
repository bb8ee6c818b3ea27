"""A `SparseMatrix` in SciPy's solvers."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy.sparse import linalg

from matloom import SparseMatrix

SIZE = 60


@pytest.fixture(params=[float, complex])
def hermitian(request, rng):
    a = scipy.sparse.random_array((SIZE, SIZE), density=0.1, rng=rng, dtype=request.param)
    return (a + a.conj().T + scipy.sparse.diags_array(np.arange(10.0, 10 + SIZE) ** 1.5)).tocsr()


@pytest.mark.parametrize("solver", ["cg", "gmres", "bicg", "bicgstab", "lsqr", "lsmr"])
def test_linear_systems(hermitian, rng, solver):
    x = rng.standard_normal(SIZE)
    limits = {"atol": 1e-12, "btol": 1e-12} if solver.startswith("ls") else {"rtol": 1e-12}
    limits |= {"maxiter": 1000} if solver == "lsmr" else {}
    found = getattr(linalg, solver)(SparseMatrix(hermitian), hermitian @ x, **limits)[0]
    np.testing.assert_allclose(found, x, atol=1e-6)


def test_eigenvalues(hermitian, rng):
    s, largest = SparseMatrix(hermitian), np.linalg.eigvalsh(hermitian.toarray())[-3:]
    np.testing.assert_allclose(np.sort(linalg.eigsh(s, 3)[0]), largest)
    start = rng.standard_normal((SIZE, 3)).astype(s.dtype)
    np.testing.assert_allclose(np.sort(linalg.lobpcg(s, start, maxiter=500)[0]), largest)


@pytest.mark.parametrize("solver", ["arpack", "propack"])
def test_singular_values(rng, solver):
    a = scipy.sparse.random_array((SIZE, 40), density=0.2, rng=rng, dtype=complex)
    found = linalg.svds(SparseMatrix(a), 3, solver=solver, maxiter=400, rng=0)[1]
    np.testing.assert_allclose(np.sort(found)[::-1], np.linalg.svdvals(a.toarray())[:3])


def test_it_is_a_linear_operator(hermitian, rng):
    s, x = SparseMatrix(hermitian / 1000), rng.standard_normal((SIZE, 2))
    dense, other = hermitian.toarray() / 1000, linalg.aslinearoperator(hermitian)
    assert linalg.aslinearoperator(s) is s
    composed = 2 * s @ other - other @ s.H + s @ other
    np.testing.assert_allclose(composed @ x, 2000 * dense @ dense @ x, atol=1e-9)
    np.testing.assert_allclose(
        linalg.expm_multiply(s, x, traceA=np.trace(dense)), scipy.linalg.expm(dense) @ x
    )
    with pytest.warns(UserWarning, match="dense eigensolver"):
        found = linalg.lobpcg(s, np.eye(SIZE, 20))[0]
    np.testing.assert_allclose(np.sort(found), np.linalg.eigvalsh(dense)[-20:])
