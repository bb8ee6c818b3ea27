"""matloom.torch.matmul with a sparse operand on a GPU, and the graph network built on it."""

import functools
import importlib
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import matloom
from gpu_libraries import DELAY, gpu_torch
from matloom import SparseMatrix
from support import assert_same, mostly_zeros, needs_gpu, values

pytestmark = [needs_gpu, pytest.mark.filterwarnings("ignore:Sparse")]

EXAMPLE = Path(__file__).parents[2] / "examples" / "graph_network.py"

KINDS = {
    "coo": lambda x: x.to_sparse(),
    "csr": lambda x: x.to_sparse_csr(),
    "csc": lambda x: x.to_sparse_csc(),
    "prepared": lambda x: SparseMatrix(x.to_sparse_csr()),
    "prepared.T": lambda x: SparseMatrix(x.T.to_sparse()).T,
}


@pytest.fixture
def torch():
    module = gpu_torch()
    importlib.import_module("matloom.torch")  # which registers the operator
    return module


@pytest.fixture
def draw(torch, rng):
    return lambda *shape, dtype=np.float64, by=values: torch.tensor(by(rng, shape, dtype)).cuda()


def layers(product, matrix, x):
    """Of an m x k matrix, and x with the shape (..., k, n)."""
    return product(product(matrix, x).mT, matrix)


def with_gradient(torch, function, x):
    x = x.detach().requires_grad_()
    result = function(x)
    return result, *torch.autograd.grad(result, x, result.detach())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("types", ["dd", "DD", "Dd"])
def test_gradcheck_on_either_side(torch, draw, kind, types):
    dense = draw(3, 4, dtype=types[0])
    matrix, matmul = KINDS[kind](dense), matloom.torch.matmul
    for shapes, function in [
        ([(4,), (2, 4, 5)], lambda x, s=matrix: matmul(s, x)),
        ([(3,), (2, 5, 3)], lambda x, s=matrix: matmul(x, s)),
    ]:
        for shape in shapes:
            x = draw(*shape, dtype=types[1]).requires_grad_()
            assert_same(function(x), function(x, dense))
            assert torch.autograd.gradcheck(function, x, fast_mode=True, check_forward_ad=True)
            assert torch.autograd.gradgradcheck(function, x, fast_mode=True)


def test_opcheck(torch, draw):
    outline, handle = KINDS["prepared"](draw(3, 4))._stand_in
    arguments = outline, draw(2, 4, 5).requires_grad_(), handle
    results = torch.library.opcheck(torch.ops.matloom.prepared_matmul, arguments)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    "options", [{"backend": "aot_eager"}, {"mode": "reduce-overhead"}], ids=str
)
@pytest.mark.parametrize("training", [False, True])
def test_one_compiled_graph_serves_any_matrix(torch, draw, options, training):
    def network(product, matrix, x):
        return product(layers(product, matrix, x), weights)

    def results(function, product, matrix, x):
        bound = functools.partial(function, product, matrix)
        return with_gradient(torch, bound, x) if training else bound(x)

    torch.compiler.reset()
    compiled, weights = torch.compile(network, fullgraph=True, **options), draw(11, 3)
    for turn in range(4):  # the compiler replays a CUDA graph from the third call on
        dense, x = draw(7, 11, by=mostly_zeros), draw(11, 5)
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            actual = results(compiled, matloom.torch.matmul, KINDS["prepared"](dense), x)
        torch.testing.assert_close(actual, results(network, torch.matmul, dense, x), rtol=0, atol=0)


def test_a_cuda_graph_holds_both_passes(torch, draw):
    dense, x = draw(7, 11, by=mostly_zeros), draw(2, 11, 5)
    s, matmul, graph = KINDS["prepared"](dense), matloom.torch.matmul, torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = with_gradient(torch, lambda x: layers(matmul, s, x), x)
    for _ in range(2):
        x.copy_(draw(2, 11, 5))
        graph.replay()
        expected = with_gradient(torch, lambda x: layers(torch.matmul, dense, x), x)
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("kind", ["csr", "prepared"])
def test_the_gradient_follows_the_stream_of_its_product(torch, draw, kind):
    dense, x, late = draw(7, 11, by=mostly_zeros), draw(11, 5).requires_grad_(), draw(7, 5)
    s, expected = KINDS[kind](dense), dense.T @ late
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(2):  # loading a kernel may wait for every stream
            result, weights = matloom.torch.matmul(s, x), torch.zeros_like(late)
            torch.cuda._sleep(DELAY)
            assert_same(torch.autograd.grad(result, x, weights.copy_(late))[0], expected)


def test_refusals(torch):
    x, matmul = torch.eye(2, device="cuda", requires_grad=True), matloom.torch.matmul
    sparse = x.detach().to_sparse()
    for a, b in (sparse, x.cpu()), (SparseMatrix(sparse), x.cpu()), (SparseMatrix(sparse.cpu()), x):
        with pytest.raises(ValueError, match="different devices"):
            matmul(a, b)
    s = SparseMatrix(sparse)
    old = matmul(s, x).sum()
    s.set_values(torch.zeros(2, device="cuda"))
    with pytest.raises(RuntimeError, match="set_values has changed a SparseMatrix"):
        old.backward()
    with pytest.raises(RuntimeError, match="A is sparse and requires grad"):
        matmul(sparse.requires_grad_(), x)


@pytest.mark.usefixtures("torch")
def test_the_graph_network_learns_and_repeats_its_bits(monkeypatch, capsys):
    def losses():
        runpy.run_path(EXAMPLE, run_name="__main__")
        return [float(x) for x in re.findall(r"loss (\S+)", capsys.readouterr().out)]

    monkeypatch.setattr("sys.argv", [str(EXAMPLE), "--steps=20", "--device=cuda"])
    first = losses()
    assert first[-1] < 0.7 * first[0]
    assert losses() == first
