"""Sparse results and gradients of sparse values in PyTorch, on the CPU and on a GPU."""

import re
from pathlib import Path

import pytest
import scipy.sparse

import matloom
from matloom import SparseMatrix
from support import run_python

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]


@pytest.fixture(params=["cpu", "cuda"])
def make(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")
    generator = torch.Generator().manual_seed(0)

    def tensor(*shape, dtype=torch.float64, density=1.0):
        x = torch.randn(shape, dtype=dtype, generator=generator)
        return (x * (torch.rand(shape, generator=generator) < density)).to(request.param)

    return tensor


@pytest.mark.parametrize("layout", [*LAYOUTS, torch.sparse_bsr], ids=str)
def test_results_are_tensors(make, layout):
    a, b = make(6, 4, density=0.5), make(4, 6, density=0.5)
    blocks = (2, 2) if layout == torch.sparse_bsr else None
    s, t, pattern = (x.to_sparse(layout=layout, blocksize=blocks) for x in (a, b, a @ b))
    c = matloom.matmul(s, t)
    assert c.layout == torch.sparse_csr
    torch.testing.assert_close(c.to_dense(), a @ b)
    torch.testing.assert_close(matloom.matmul(s, b), a @ b)
    torch.testing.assert_close((SparseMatrix(s) @ t).values, c.values())
    for x, y in (a, b), (s, t), (a, (1j * b).conj().imag.neg()):
        c = matloom.sampled_matmul(x, y, pattern)
        assert c.layout == layout
        torch.testing.assert_close(c.to_dense(), a @ b)


@pytest.mark.parametrize("layout", [*LAYOUTS[1:], torch.sparse_bsr, torch.sparse_bsc], ids=str)
def test_a_compressed_batch(make, layout):
    a, b = make(3, 2, 4, 6) * (make(4, 6, density=0.3) != 0), make(2, 6, 5)
    s = a.to_sparse(layout=layout, blocksize=(2, 3) if "_b" in str(layout) else None)
    torch.testing.assert_close(matloom.matmul(s, b), a @ b)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_gradients_reach_the_values(make, dtype):
    s, t = (SparseMatrix(make(*x, density=0.5).to_sparse_csc()) for x in ((4, 3), (3, 4)))
    mask = SparseMatrix(make(4, 4, density=0.5).to_sparse())
    v, w = (make(x.nnz, dtype=dtype).requires_grad_() for x in (s, t))
    x, y = make(4, 3).requires_grad_(), make(3, 4, dtype=dtype).requires_grad_()
    batch, sampled = make(2, 3, 2, dtype=dtype).requires_grad_(), matloom.torch.sampled_matmul
    for function, inputs in [
        (lambda v, y: s.with_values(v) @ y, (v, y)),
        (lambda y: y @ s, (y,)),
        (lambda y: s @ y, (y,)),
        (lambda v, y: s.with_values(v) @ y[:, 0], (v, y)),
        (lambda v, z: matloom.torch.matmul(s.with_values(v), z), (v, batch)),
        (lambda v, z: matloom.torch.matmul(z.mT, s.with_values(v).T), (v, batch)),
        (lambda v, w: (s.with_values(v) @ t.with_values(w)).values, (v, w)),
        (lambda x, y: sampled(x, y, mask, alpha=0.3).values, (x, y)),
        (lambda v, w: sampled(s.with_values(v), t.with_values(w), mask).values, (v, w)),
    ]:
        assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
        assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_sparse_tensor_gets_a_sparse_gradient(make, layout):
    a, b, weights = make(5, 4, density=0.5), make(4, 5, density=0.5), make(5, 5)
    s, t = (x.to_sparse(layout=layout).requires_grad_() for x in (a, b))
    for product in (
        lambda: matloom.torch.matmul(s, b),
        lambda: matloom.torch.matmul(s, t).to_dense(),
    ):
        s.grad = None
        for count in 1, 2:
            (product() * weights).sum().backward()
            assert s.grad.layout == (torch.sparse_coo if layout == torch.sparse_csc else layout)
            torch.testing.assert_close(s.grad.to_dense(), count * weights @ b.T * (a != 0))
    x = a.clone().requires_grad_()
    pattern = (a @ b).to_sparse(layout=layout)
    matloom.torch.sampled_matmul(x, b, pattern).values().sum().backward()
    torch.testing.assert_close(x.grad, (a @ b != 0).double() @ b.T)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_matrix_goes_back_to_a_library(make, layout):
    a = make(5, 4, density=0.5)
    s = SparseMatrix(a.to_sparse(layout=layout))
    for x, expected in (s, a), (s.T, a.T), (s @ s.T, a @ a.T):
        torch.testing.assert_close(x.to_torch().to_dense(), expected)
        torch.testing.assert_close(torch.from_numpy(x.to_scipy().toarray()), expected.cpu())
        assert x.to_scipy().data.tolist() == x.values.tolist()
    assert s.to_torch().layout == layout
    unsorted = SparseMatrix(scipy.sparse.csr_array(([1.0, 2, 3], [1, 0, 1], [0, 3]), (1, 2)))
    assert unsorted.to_torch().coalesce().values().tolist() == [2, 4]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_change_to_a_result_leaves_the_pattern_alone(make, layout):
    a, x = make(4, 4, density=0.5), make(4, 4)
    s = a.to_sparse(layout=layout).requires_grad_()
    for result in (
        matloom.sampled_matmul(x, x, s),
        matloom.torch.sampled_matmul(x, x, s),
        *torch.autograd.grad(matloom.torch.matmul(s, x).sum(), s),
    ):
        result.t_() if result.is_sparse else result.zero_()
        assert torch.equal(s.detach().to_dense(), a)


@pytest.mark.parametrize(
    ("starts", "cols", "message"),
    [([0, 10**7, 2], [0, 1], "pointers"), ([0, 1, 2], [0, -(2**31)], "block 1")],
)
def test_bad_indices_of_blocks_are_refused(starts, cols, message):
    arrays = [torch.tensor(x, dtype=torch.int32) for x in (starts, cols)] + [torch.ones(2, 2, 2)]
    tensor = torch.sparse_bsr_tensor(*arrays, (4, 4), check_invariants=False)
    matrix = scipy.sparse.bsr_array(tuple(x.numpy() for x in arrays[::-1]), (4, 4))
    for x, dense in (tensor, torch.eye(4)), (matrix, torch.eye(4).numpy()):
        for function, arguments in (
            (matloom.matmul, (x, x)),
            (matloom.matmul, (x, dense)),
            (matloom.sampled_matmul, (dense, dense, x)),
            (SparseMatrix, (x,)),
        ):
            with pytest.raises(ValueError, match=message):
                function(*arguments)


def test_no_temporary_is_dense(make):
    n, x = 10**6, make(1, 2).expand(10**6, 2)
    indices = torch.tensor([[0, n - 1], [n - 1, 5]], device=x.device)
    s = torch.sparse_coo_tensor(indices, make(2), (n, n), check_invariants=True).requires_grad_()
    matloom.torch.matmul(s, x).sum().backward()
    torch.testing.assert_close(s.grad.coalesce().values(), x[:2].sum(1))


def test_a_gradient_is_never_dropped_or_stale(make):
    s, x = SparseMatrix(make(3, 3).to_sparse()), make(3, 2).requires_grad_()
    v = make(9).requires_grad_()
    t = s.with_values(v)
    with pytest.raises(RuntimeError, match="requires grad"):
        matloom.matmul(t, x.detach())
    stale = s.with_values(w := make(9).requires_grad_())
    with torch.no_grad():
        w += 1
    with pytest.raises(RuntimeError, match="call with_values again"):
        stale @ x
    y = t @ x
    t.set_values(make(9))
    assert not t.values.requires_grad
    with pytest.raises(RuntimeError, match="set_values"):
        y.sum().backward()


@pytest.mark.parametrize("fused", [False, True])
def test_values_that_an_optimiser_has_changed_are_refused(make, fused):
    x, v = make(3, 2), torch.nn.Parameter(make(3))
    s = SparseMatrix(torch.eye(3, device=x.device).to_sparse_csr()).with_values(v)
    for _ in range(2):  # gradients may add up before a step
        (s @ x).sum().backward()
    torch.testing.assert_close(v.grad, 2 * x.sum(1))
    torch.optim.Adam([v], fused=fused).step()
    with pytest.raises(RuntimeError, match="call with_values again"):
        s @ x


def test_a_parameter_with_new_data_is_refused(make):
    x, v = make(3, 2), torch.nn.Parameter(make(3))
    s = SparseMatrix(torch.eye(3, device=x.device).to_sparse_csr()).with_values(v)
    torch.nn.utils.vector_to_parameters(make(3), [v])
    with pytest.raises(RuntimeError, match="call with_values again"):
        s @ x


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_gradients_pass_through_to_torch(make, layout):
    a, x, weights = make(5, 5, density=0.5), make(5, 3).requires_grad_(), make(5, 5)
    s = matloom.torch.sampled_matmul(x, x.T, SparseMatrix(a.to_sparse(layout=layout)))
    losses = s.T.to_torch().to_dense() * weights, (x @ x.T * (a != 0)).T * weights
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), x) for each in losses))


def test_a_graph_keeps_the_matrix_that_it_made(make):
    if not (x := make(40, 8)).is_cuda:
        pytest.skip("it needs CUDA graphs")
    a = make(40, 40, density=0.2)
    s = SparseMatrix(a.to_sparse_csr())
    v = s.values
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = s.with_values(v) @ x
    for factor in 1, 3:
        v *= factor
        torch.testing.assert_close(s.with_values(-v) @ x, -factor * a @ x)
        graph.replay()
        torch.testing.assert_close(y, factor * a @ x)


@pytest.mark.parametrize("layout", LAYOUTS[:2], ids=str)
def test_accelerate_follows_pytorchs_rules(accelerated, layout):
    a = torch.tensor([[1.0, 1, 0], [0, 0, 0], [2, 0, 3]]).to_sparse(layout=layout)
    b = torch.tensor([[1.0, 0], [-1, 2], [0, 4]]).to_sparse(layout=layout)
    (c, ours), expected = accelerated(torch.sparse.mm, a, b), torch.sparse.mm(a, b)
    assert ours
    assert (c.layout, c._nnz()) == (expected.layout, expected._nnz())
    assert torch.equal(c.to_dense(), expected.to_dense())
    if layout == torch.sparse_coo:
        assert c.is_coalesced()
        a.requires_grad_()
        product = lambda: torch.autograd.grad(torch.sparse.mm(a, b).values().sum(), a)[0].to_dense()  # noqa: E731
        assert torch.equal(accelerated(product)[0], product())


def test_the_graph_attention_example_learns(make):
    example = Path(__file__).parents[2] / "examples" / "graph_attention.py"
    done = run_python(example, "--steps=21", f"--device={make(1).device}")
    losses = [float(x) for x in re.findall(r"loss ([0-9.]+)", done.stdout)]
    assert len(losses) == 3, done.stderr
    assert losses[-1] < 0.6 * losses[0]
