"""PyTorch's products under `accelerate()`, against the same calls without it."""

import itertools
import warnings

import numpy as np
import pytest

import matloom

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

TYPES = "bool uint8 int8 int32 uint32 int64 float16 bfloat16 float32 float64 complex64 complex128"
LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]


@pytest.fixture(params=["cpu", "cuda"])
def make(request):
    """Makes tensors of whole numbers so small that sums of their products are exact."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")
    generator = torch.Generator().manual_seed(0)

    def tensor(*shape, dtype=torch.float32):
        x = torch.randint(0, 4, shape, generator=generator)
        return (x + 1j * x.flip(0) if dtype.is_complex else x).to(request.param, dtype)

    tensor.device = request.param
    return tensor


def outcome(call):
    try:
        result = call()
    except (RuntimeError, TypeError, IndexError) as error:
        return type(error), str(error)
    return [
        (x.dtype, x.device, x.shape, x.stride(), x.requires_grad, x.tolist())
        for x in (result if isinstance(result, list | tuple) else [result])
    ]


@pytest.fixture
def compare(accelerated):
    """Insists on one outcome with and without matloom, and says whether we ran a product."""

    def both(call):
        actual, ours = accelerated(outcome, call)
        assert actual == outcome(call)
        return bool(ours)

    return both


@pytest.mark.parametrize("dtype", [getattr(torch, name) for name in TYPES.split()], ids=str)
def test_every_operator(make, compare, dtype):
    def new(*shape):
        return torch.zeros(shape, dtype=dtype, device=make.device)

    a, b, x = make(2, 3, 4, dtype=dtype), make(2, 5, 4, dtype=dtype).mT, make(4, dtype=dtype)
    row, whole = make(5, dtype=dtype), make(3, 5, dtype=dtype)
    calls = [
        lambda: a[0] @ b[0],
        lambda: a @ b,
        lambda: a @ b[0],
        lambda: a[0] @ x,
        lambda: x @ b[0],
        lambda: torch.mm(a[0], b[0], out=new(5, 3).T),
        lambda: torch.bmm(a, b, out=new(2, 3, 5)),
        lambda: torch.nn.functional.linear(a, b[0].T, row),
        lambda: torch.addmm(whole[:, :1], a[0], b[0]),
        lambda: torch.addmm(whole, a[0], b[0], beta=0, out=new(3, 5)),
        lambda: whole.clone().addmm_(a[0], b[0]),
        lambda: torch.baddbmm(row, a, b),
        lambda: torch.addmv(whole[:, 0], a[0], x),
        lambda: torch.einsum("bij,bjk->kbi", a, b),
    ]
    ours = [compare(call) for call in calls]
    assert all(ours) or not (dtype.is_floating_point or dtype.is_complex)


def test_scalars(make, compare):
    a, bias = make(4, 4), make(4)
    nan = bias * torch.nan
    assert compare(lambda: torch.addmm(bias, a, a, beta=0.5, alpha=-2))
    assert compare(lambda: torch.addmm(nan, a, a, beta=0))
    for alpha in 0, 1j, 1e300, True:
        assert not compare(lambda: torch.addmm(bias, a, a, alpha=alpha))  # noqa: B023


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_calls_that_stay_with_the_host(make, compare):
    a, z = make(3, 3), make(3, 3, dtype=torch.complex64)
    for call in (
        lambda: a @ a[:2],
        lambda: a @ a.double(),
        lambda: torch.mm(a, a[None]),
        lambda: torch.bmm(a[None], a.expand(2, 3, 3)),
        lambda: torch.addmm(a[:2], a, a),
        lambda: torch.addmm(a.double(), a, a, beta=0),
        lambda: a[:1].clone().addmm_(a, a),
        lambda: torch.mm(a, a, out=a.new_zeros(2)),
        lambda: torch.mm(a, a, out=a.double()),
        lambda: a[:, :0] @ a[:0],
        lambda: z @ z.mH,
    ):
        assert not compare(call)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128, torch.int64], ids=str)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_sparse_products(make, compare, layout, dtype, mode):
    s = make(5, 4, dtype=dtype).to_sparse(layout=layout)
    flipped, b, c = s.t(), make(4, 3, dtype=dtype), make(5, 3, dtype=dtype)
    with mode():
        ours = [
            compare(call)
            for call in (
                lambda: s @ b,
                lambda: flipped @ c,
                lambda: torch.sparse.mm(s, b.T.contiguous().T),
                lambda: torch.addmm(c, s, b, beta=2, alpha=3),
                lambda: torch.addmm(c[0], s, b),
                lambda: s @ b[:, 0],
                lambda: c.T @ s,
                lambda: b.T @ flipped,
                lambda: s @ c,
                lambda: (s @ flipped).to_dense(),
            )
        ]
    assert all(ours[:3]) or dtype is torch.int64


@pytest.mark.parametrize("layout", LAYOUTS[:2], ids=str)
@pytest.mark.parametrize("autocast", [False, True])
def test_gradients_and_autocast(make, compare, layout, autocast):
    s, x, w, bias = make(5, 5).to_sparse(layout=layout), make(5, 4), make(3, 4), make(3)

    def step():
        leaves = [each.clone().requires_grad_() for each in (x, w, bias)]
        with torch.autocast(make.device, torch.bfloat16, enabled=autocast):
            hidden = torch.nn.functional.linear(*leaves)
        return hidden, *torch.autograd.grad(torch.sparse.mm(s, hidden.float()).sum(), leaves)

    assert compare(step)


@pytest.mark.parametrize("precision", ["high", "medium"])
def test_a_lower_precision_stays_with_the_host(make, compare, precision):
    a = make(4, 4)
    torch.set_float32_matmul_precision(precision)
    try:
        assert not compare(lambda: a @ a)
        assert compare(lambda: a.double() @ a.double())
    finally:
        torch.set_float32_matmul_precision("highest")


def test_transforms_modes_and_the_compiler(make, compare):
    from torch.utils.flop_counter import FlopCounterMode

    a = make(2, 4, 4)
    compiled = torch.compile(lambda x: (x @ x).relu() @ x, backend="aot_eager", fullgraph=True)
    compiled(a)  # the first call runs under a dispatch mode, whose products stay with PyTorch
    assert compare(lambda: compiled(a))
    assert compare(lambda: torch.func.jvp(torch.vmap(lambda x: x @ x), (a,), (a,)))
    with torch.inference_mode():
        compare(lambda: torch.ops.aten.bmm(a, a))
    with matloom.accelerate(), FlopCounterMode(display=False) as counter:
        a @ a
    assert counter.get_total_flops() == 2 * 2 * 4**3


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128], ids=str)
def test_a_contraction_is_spared_its_copies(accelerated, dtype):
    generator = torch.Generator().manual_seed(0)
    a, b = (torch.randint(4, x, generator=generator).to(dtype) for x in [(3, 4, 5, 6), (6, 7, 4)])
    for x in a, a.permute(2, 1, 0, 3), a.conj():
        for call in (
            lambda x=x: torch.einsum("ikjl,lnk->nij", x, b),
            lambda x=x: torch.tensordot(x, b, ([1, -1], [2, 0])),
        ):
            actual, ours = accelerated(outcome, call)
            assert actual == outcome(call)
            assert any(name.startswith("torch.einsum") for name in ours)
    assert "einsum" not in vars(torch._VF)


def test_contractions_that_pytorch_must_see(accelerated):
    a, b = torch.ones(3, 4, 5), torch.ones(4, 2)
    tracked = b.clone().requires_grad_()

    def scripted(x, y):
        return torch.tensordot(x, y, ([1], [0]))

    for call in (
        lambda: torch.einsum("ikj,kn->ijn", a, tracked),
        lambda: torch.einsum("ikj,kn->ijn", a, b.T),
        lambda: torch.einsum("ikj,kn->ijx", a, b),
        lambda: torch.tensordot(a, b, ([3], [0])),
        lambda: torch.vmap(lambda x: torch.einsum("kj,kn->jn", x, b))(a),
        lambda: torch.jit._script.script(scripted)(a, b),
        lambda: torch.compile(scripted, backend="aot_eager", fullgraph=True)(a, b),
    ):
        with warnings.catch_warnings(action="ignore"):
            actual, ours = accelerated(outcome, call)
            assert actual == outcome(call)
        assert not any(name.startswith("torch.einsum") for name in ours)


def test_the_compiler_knows_numpys_dot_before_during_and_after():
    def compiled_dot():
        torch.compiler.reset()
        return torch.compile(lambda x: np.dot(x, x), backend="eager", fullgraph=True)(np.ones(3))

    assert compiled_dot() == 3
    with matloom.accelerate():
        assert compiled_dot() == 3
    assert compiled_dot() == 3


def test_a_cuda_graph(make, accelerated):
    if make.device == "cpu":
        pytest.skip("graphs are for a GPU")
    a, bias, graph = make(300, 300), make(300), torch.cuda.CUDAGraph()

    def capture():
        torch.addmm(bias, a, a[:, 1:] @ a[1:])
        with torch.cuda.graph(graph):
            return torch.addmm(bias, a, a[:, 1:] @ a[1:])

    result, ours = accelerated(capture)
    a.copy_(make(300, 300))
    graph.replay()
    assert len(ours) == 2
    assert torch.equal(result, torch.addmm(bias, a, a[:, 1:] @ a[1:]))


def test_the_same_bits_on_any_team_and_on_the_pool(accelerated):
    a = torch.randn(300, 500, generator=torch.Generator().manual_seed(0))
    expected, before = matloom.matmul(a.numpy(), a.numpy()[:200].T), torch.get_num_threads()
    try:
        for ours, theirs in itertools.product([1, 3], [1, 2, 5]):
            matloom.set_num_threads(ours)
            torch.set_num_threads(theirs)
            for result in matloom.matmul(a, a[:200].T), accelerated(torch.mm, a, a[:200].T)[0]:
                assert result.numpy().tobytes() == expected.tobytes()
    finally:
        torch.set_num_threads(before)
