"""matloom.torch.matmul with a sparse operand, and the graph network built on it."""

import copy
import gc
import pickle
import re
import runpy
import weakref
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import matloom
from matloom import SparseMatrix
from support import assert_same, run_python, values

torch = pytest.importorskip("torch")
matmul = matloom.torch.matmul

EXAMPLE = Path(__file__).parents[2] / "examples" / "graph_network.py"

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

KINDS = {
    "coo": lambda x: x.to_sparse(),
    "csr": lambda x: x.to_sparse_csr(),
    "csc": lambda x: x.to_sparse_csc(),
    "prepared": lambda x: SparseMatrix(scipy.sparse.csr_array(x.numpy())),
    "prepared.T": lambda x: SparseMatrix(x.T.to_sparse()).T,
}


@pytest.fixture(autouse=True)
def _fresh_start():
    torch.compiler.reset()


@pytest.fixture
def whole(rng):
    return lambda *shape, dtype=np.float64: torch.from_numpy(values(rng, shape, dtype))


def both_sides(product, matrix, x):
    """Of an m x k matrix, and x with the shape (..., k, m)."""
    return product(matrix, x).sum(-1) * product(x, matrix).sum((-1, -2)).unsqueeze(-1)


def with_gradient(function, matrix, x):
    x = x.detach().requires_grad_()
    result = function(matrix, x)
    return result, *torch.autograd.grad(result, x, torch.ones_like(result).cumsum(-1))


def ours(matrix, x):
    return both_sides(matmul, matrix, x)


def theirs(matrix, x):
    return both_sides(torch.matmul, matrix, x)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("types", ["dd", "DD", "Dd", "dD"])
def test_gradcheck_on_either_side(whole, kind, types):
    dense = whole(3, 4, dtype=types[0])
    matrix = KINDS[kind](dense)
    for shapes, function in [
        ([(4,), (4, 2), (2, 4, 5)], lambda x, s=matrix: matmul(s, x)),
        ([(3,), (2, 3), (2, 5, 3)], lambda x, s=matrix: matmul(x, s)),
    ]:
        for shape in shapes:
            x = whole(*shape, dtype=types[1]).requires_grad_()
            assert_same(function(x), function(x, dense))
            assert torch.autograd.gradcheck(function, x, fast_mode=True, check_forward_ad=True)
            assert torch.autograd.gradgradcheck(function, x, fast_mode=True)


def test_opcheck(whole):
    outline, handle = KINDS["prepared"](whole(3, 4))._stand_in
    for arguments in [
        (outline, whole(2, 4, 5).requires_grad_(), handle),
        (whole(4).requires_grad_(), outline.T, None, handle, True),
    ]:
        results = torch.library.opcheck(torch.ops.matloom.prepared_matmul, arguments)
        assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("kind", ["coo", "prepared"])
def test_torch_func(whole, kind):
    dense, x = whole(3, 4), whole(5, 4, 3)

    def for_each_sample(function, matrix):
        return torch.vmap(torch.func.grad(lambda x: function(matrix, x).sum()))(x)

    matrix = KINDS[kind](dense)
    assert_same(for_each_sample(ours, matrix), for_each_sample(theirs, dense))
    assert_same(ours(matrix, x), theirs(dense, x))


def test_one_compiled_graph_serves_any_matrix(whole):
    function = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=True)
    for turn, (m, k, kind) in enumerate(
        [(3, 4, "prepared"), (3, 4, "prepared.T"), (7, 5, "prepared")]
    ):
        dense, x = whole(m, k), whole(2, k, m)
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            actual = with_gradient(function, KINDS[kind](dense), x)
        torch.testing.assert_close(actual, with_gradient(theirs, dense, x), rtol=0, atol=0)


def test_a_sparse_tensor_breaks_the_graph_and_still_works(whole):
    dense, x = whole(3, 4), whole(4, 3)
    actual = with_gradient(torch.compile(ours, backend="aot_eager"), dense.to_sparse_csr(), x)
    torch.testing.assert_close(actual, with_gradient(theirs, dense, x), rtol=0, atol=0)


def test_inductor(whole):
    dense, x, weights = whole(3, 4), whole(2, 4, 5), whole(6, 5)

    def layer(product):
        return lambda matrix, w: product(matrix, product(x, w.T))

    function = torch.compile(layer(matmul), fullgraph=True)
    actual = with_gradient(function, KINDS["prepared"](dense), weights)
    expected = with_gradient(layer(torch.matmul), dense, weights)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_backward_pass_owns_its_matrix_and_then_frees_it(whole, compiled):
    function = torch.compile(matmul, backend="aot_eager", fullgraph=True) if compiled else matmul
    dense, x = whole(3, 4), whole(4).requires_grad_()
    function(KINDS["prepared"](dense), x)  # the compiler may keep what it first saw
    matrix = KINDS["prepared"](dense)
    result = function(matrix, x)
    held = weakref.ref(matloom.torch._handles.matrix_of(matrix._stand_in.handle))
    del matrix
    gc.collect()
    result.sum().backward()
    assert_same(x.grad, dense.sum(0))
    del result
    assert held() is None


@pytest.mark.parametrize("compiled", [False, True])
def test_new_values_are_used_but_not_for_an_old_gradient(compiled):
    function = torch.compile(matmul, backend="aot_eager", fullgraph=True) if compiled else matmul
    matrix, x = SparseMatrix(torch.eye(2).to_sparse()), torch.ones(2, requires_grad=True)
    old, older = function(matrix, x).sum(), function(matrix, x).sum()
    for other in copy.deepcopy(matrix), pickle.loads(pickle.dumps(matrix)), SparseMatrix(matrix):
        other.set_values([7, 7])
    assert torch.autograd.grad(older, x)[0].tolist() == [1, 1]
    matrix.T.set_values([2, 3])
    assert torch.autograd.grad(function(matrix, x).sum(), x)[0].tolist() == [2, 3]
    with pytest.raises(RuntimeError, match="set_values has changed a SparseMatrix"):
        old.backward()


def test_a_matrix_first_used_for_inference_can_train():
    matrix, x = SparseMatrix(torch.eye(2).to_sparse()), torch.ones(2, requires_grad=True)
    with torch.inference_mode():
        matmul(matrix, x)
    with torch.autocast("cpu"):
        result = matmul(matrix, x)
    result.sum().backward()
    assert (result.dtype, x.grad.tolist()) == (torch.float32, [1, 1])


def test_a_backward_pass_owns_its_matrix_when_hooks_save_copies(whole):
    dense, x = whole(3, 4), whole(4).requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        result = matmul(KINDS["prepared"](dense), x)
    gc.collect()
    result.sum().backward()
    assert_same(x.grad, dense.sum(0))


class Doubling(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.matrix = SparseMatrix(2 * torch.eye(3).to_sparse())

    def forward(self, x):
        return matmul(self.matrix, x)


def test_a_matrix_first_used_in_an_export_stays_real():
    module, x = Doubling(), torch.ones(3)
    exported = torch.export.export(module, (x,)).module()
    assert module(x).tolist() == exported(x).tolist() == [2, 2, 2]


def test_forward_mode_through_an_exported_matrix():
    module, x = Doubling(), torch.ones(3)
    assert_same(torch.func.jacfwd(torch.export.export(module, (x,)).module())(x), 2 * torch.eye(3))


@pytest.mark.parametrize("kind", KINDS)
def test_flops_are_counted_by_the_shapes(whole, kind):
    matrix = KINDS[kind](whole(3, 4))
    for operands in (
        (matrix, whole(2, 4, 5).requires_grad_()),
        (whole(10, 3).requires_grad_(), matrix),
    ):
        with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
            matmul(*operands).sum().backward()
        assert counter.get_total_flops() == 2 * (2 * 3 * 4 * 10)


def test_a_saved_graph_takes_no_other_matrix_in_another_process(tmp_path):
    start = f"""
import torch, matloom
path, x = {str(tmp_path / "graph.pt2")!r}, torch.ones(3)
matrix = matloom.SparseMatrix(torch.eye(3).to_sparse())
matloom.torch.matmul(matrix, x)
"""
    save = """
class Model(torch.nn.Module):
    def forward(self, x): return matloom.torch.matmul(matrix, x)
torch.export.save(torch.export.export(Model(), (x,)), path)
"""
    saved = run_python("-c", start + save)
    assert saved.returncode == 0, saved.stderr
    loaded = run_python("-c", start + "torch.export.load(path).module()(x)")
    assert loaded.returncode == 1
    assert "a graph with a SparseMatrix cannot leave its process" in loaded.stderr


def test_refusals():
    x = torch.eye(2)
    learnt = x.to_sparse().requires_grad_()
    with pytest.raises(RuntimeError, match="A is sparse and requires grad"):
        torch.ops.matloom.matmul(learnt, x).sum().backward()
    with torch.no_grad():
        assert_same(matmul(x, learnt), x)
    with pytest.raises(TypeError, match=r"A is a csr_array.*matloom\.SparseMatrix"):
        matmul(scipy.sparse.csr_array(x.numpy()), x)


@pytest.fixture
def network(monkeypatch, capsys):
    """Runs the example in this process, and gives what it prints."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", [str(x) for x in (EXAMPLE, "--steps=20", *arguments)])
        runpy.run_path(EXAMPLE, run_name="__main__")
        return capsys.readouterr().out

    return run


def losses(output):
    return [float(x) for x in re.findall(r"loss (\S+)", output)]


def test_the_graph_network_learns_and_repeats_its_bits(network):
    matloom.set_num_threads(1)
    first = losses(network())
    assert first[-1] < 0.7 * first[0]
    again = run_python(EXAMPLE, "--steps=20", MATLOOM_NUM_THREADS="3")
    assert losses(again.stdout) == first, again.stderr


def test_the_graph_network_reads_a_graph(network, tmp_path):
    path = tmp_path / "path.mtx"
    scipy.io.mmwrite(path, scipy.sparse.eye_array(300, k=1, format="coo"))
    assert "300 nodes, 898 entries" in network(path)
    scipy.io.mmwrite(path, scipy.sparse.eye_array(3, 4, format="coo"))
    with pytest.raises(SystemExit, match="must be square"):
        network(path)
    with pytest.raises(SystemExit, match=r"absent\.mtx"):
        network(tmp_path / "absent.mtx")
