"""PyTorch's sparse tensors, borrowed and prepared."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import matloom
from matloom import SparseMatrix, matmul
from support import assert_same, mostly_zeros, values

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]
every_layout = pytest.mark.parametrize("layout", LAYOUTS, ids=str)
both_ways = pytest.mark.parametrize("take", [lambda x: x, SparseMatrix], ids=["view", "prepared"])


def values_of(x):
    return x._values() if x.layout is torch.sparse_coo else x.values()


@both_ways
@every_layout
@pytest.mark.parametrize("name", ["float32", "complex128", "bfloat16", "float16", "int64"])
def test_every_layout_on_either_side(rng, layout, name, take):
    def tensor(array):
        return torch.from_numpy(array).to(getattr(torch, name))

    kind = np.complex128 if name == "complex128" else np.float64
    dense = mostly_zeros(rng, (7, 11), kind)
    s = take(tensor(dense).to_sparse(layout=layout))
    assert s.dtype is getattr(torch, name)
    b, a = values(rng, (2, 11, 5), kind), values(rng, 7, kind)
    assert_same(matmul(s, tensor(b)), tensor(dense @ b))
    assert_same(matmul(tensor(a), s), tensor(a @ dense))


def test_the_result_is_of_the_dense_operands_library():
    eye = torch.eye(2)
    for s in SparseMatrix(eye.to_sparse()), SparseMatrix(scipy.sparse.csr_array(eye.numpy())):
        for x in eye, eye.numpy():
            assert_same(s @ x, x)
            assert_same(x @ s, x)
    assert_same(matmul(eye.to_sparse(), eye.numpy()), eye)


@both_ways
def test_uncoalesced_entries_add(take):
    x = torch.sparse_coo_tensor([[1, 0, 1], [0, 1, 0]], [1, 2, 4], (3, 2))
    b = torch.tensor([[1, 10], [100, 1000]])
    assert matmul(take(x), b).tolist() == [[200, 2000], [5, 50], [0, 0]]
    assert not x.is_coalesced()


@both_ways
def test_strided_arrays_and_narrow_indices(take):
    pairs, data = torch.tensor([[1, 0], [0, 1], [1, 1]]), torch.arange(1.0, 7)[::2]
    starts, cols = torch.tensor([0, 1, 3], dtype=torch.int32), pairs.int()[:, 1]
    coo = torch.sparse_coo_tensor(pairs.T, data, (2, 2))
    csr = torch.sparse_csr_tensor(starts, cols, data, (2, 2), check_invariants=False)
    assert matmul(take(coo), torch.eye(2)).tolist() == [[0, 3], [1, 5]]
    assert matmul(take(csr), torch.eye(2)).tolist() == [[1, 0], [0, 8]]


@every_layout
def test_arrays_are_borrowed(layout):
    x = torch.ones(3, 4).to_sparse(layout=layout)
    queue = matloom.Queue()
    turn = queue._jobs.take_turn([])
    result, event = queue.matmul(x, torch.ones(4))  # which would wait here if it made a copy
    values_of(x).fill_(2)
    turn.leave()
    event.wait()
    assert result.tolist() == [8, 8, 8]


@every_layout
def test_conjugates_and_lazy_flags(layout):
    dense = torch.tensor([[1 + 2j, 0, 0], [0, 3j, 4]])
    x = dense.to_sparse(layout=layout)
    assert_same(matmul(x.mH, torch.eye(2)), dense.mH)
    s = SparseMatrix(x)
    s.set_values(values_of(x).clone().conj())
    assert_same(s @ torch.eye(3), dense.conj())
    real = SparseMatrix(torch.eye(2).to_sparse(layout=layout))
    negated = torch.tensor([1 + 2j, 3j]).conj().imag
    assert (real @ negated).tolist() == [-2, -3]
    real.set_values(negated)
    assert (real @ torch.ones(2)).tolist() == [-2, -3]


def test_new_values_follow_the_uncoalesced_order_through_a_pickle():
    x = torch.sparse_coo_tensor([[1, 0, 1], [0, 1, 0]], [1, 2, 4], (2, 2), dtype=torch.bfloat16)
    s = pickle.loads(pickle.dumps(SparseMatrix(x)))
    assert (s.dtype, s.nnz) == (torch.bfloat16, 3)
    s.set_values(torch.tensor([8.0, 16, 32]))
    assert (s @ torch.eye(2)).tolist() == [[0, 16], [40, 0]]


@both_ways
@every_layout
def test_gradients_are_not_dropped_silently(layout, take):
    x = torch.eye(2).to_sparse(layout=layout).requires_grad_()
    with pytest.raises(RuntimeError, match="requires grad"):
        matmul(take(x), torch.ones(2))
    with torch.no_grad():
        assert matmul(take(x), torch.ones(2)).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="requires grad"):
        SparseMatrix(x.detach()).set_values(torch.ones(2, requires_grad=True))


@both_ways
def test_other_layouts_are_refused_by_name(take):
    cube = torch.ones(2, 2, 2)
    for x, words in [
        (cube[0].to_sparse(1), "hybrid PyTorch sparse_coo"),
        (cube.to_sparse_csr(dense_dim=1), "hybrid PyTorch sparse_csr"),
    ]:
        with pytest.raises(TypeError, match=words):
            matmul(take(x), cube)


def test_a_prepared_matrix_has_two_axes():
    cube = torch.ones(2, 2, 2)
    for x in cube.to_sparse(), cube.to_sparse_csc(), cube.to_sparse_bsr((2, 2)):
        with pytest.raises(TypeError, match="batched PyTorch sparse_"):
            SparseMatrix(x)
    with pytest.raises(ValueError, match="must have 2 axes"):
        SparseMatrix(cube[0, 0].to_sparse())


@both_ways
@pytest.mark.parametrize(
    ("starts", "cols", "message"),
    [
        ([0, 1, 2], [0, 5], "entry 1 has column index 5"),
        ([0, 3, 2], [0, 1], "falls at entry 2"),
        ([0, 1, 9], [0, 1], "entry 2 is 9"),
        ([0, 2], [0, 1], "has 2 entries, but 2 rows need 3"),
        ([0, 1, 2], [0], "entry 1 has a value but no column index"),
    ],
)
def test_a_damaged_tensor_is_refused_before_out_is_written(take, starts, cols, message):
    x = torch.sparse_csr_tensor(starts, cols, torch.ones(2), (2, 2), check_invariants=False)
    out = torch.full((2,), 7.0)
    with pytest.raises(ValueError, match=message):
        matmul(take(x), torch.ones(2), out)
    assert out.tolist() == [7, 7]
