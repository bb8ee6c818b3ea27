"""`set_values` after the source of a `SparseMatrix` has been sorted in place."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
import scipy.sparse

from matloom import SparseMatrix


def unsorted(form):
    """[[1, 4], [0, 0]], or for CSC its transpose, with the 4 stored first."""
    if form == "coo":
        return scipy.sparse.coo_array(([4.0, 1.0], ([0, 0], [1, 0])), shape=(2, 2))
    return getattr(scipy.sparse, f"{form}_array")(([4.0, 1.0], [1, 0], [0, 2, 2]), shape=(2, 2))


def first_line(s, form):
    return ((s.T if form == "csc" else s) @ np.array([1, 100.0]))[0]


every_form = pytest.mark.parametrize("form", ["csr", "csc", "coo"])


@every_form
@pytest.mark.parametrize("source_goes", [False, True])
def test_values_from_a_source_that_was_sorted_are_refused(form, source_goes):
    a = unsorted(form)
    s = SparseMatrix(a)
    relatives = [s.T, copy.copy(s), copy.deepcopy(s), SparseMatrix(s)]
    a.sum_duplicates()
    values = a.data / 4
    if source_goes:
        reference, a = weakref.ref(a), None
        gc.collect()
        assert reference() is None
    for matrix in s, *relatives, pickle.loads(pickle.dumps(s)):
        with pytest.raises(ValueError, match="sorted in place"):
            matrix.set_values(values)
    assert first_line(s, form) == 401


@pytest.mark.parametrize("sort", [lambda a: a.max(), lambda a: a.T.sort_indices()])
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, scipy.sparse.csr_matrix])
def test_a_sort_as_a_side_effect_or_through_shared_arrays(sort, view):
    a = scipy.sparse.csr_array([[1.0, 4]]) @ scipy.sparse.eye_array(2, format="csr")
    assert a.indices.tolist() == [1, 0]
    s = SparseMatrix(view(a))
    sort(a)
    with pytest.raises(ValueError, match="sorted in place"):
        s.set_values(a.data / 4)


@every_form
def test_an_unsorted_source_that_is_left_alone_gives_its_order(form):
    a = unsorted(form)
    s = SparseMatrix(a)
    s.set_values(a.data / 4)
    assert first_line(s, form) == 100.25
    del a
    s.set_values([8, 2])
    assert first_line(s, form) == 802


def test_the_old_order_is_the_only_one_once_duplicates_have_been_added():
    a = scipy.sparse.coo_array(([4.0, 1.0, 2.0], ([0, 0, 0], [1, 0, 1])), shape=(2, 2))
    s = SparseMatrix(a)
    a.sum_duplicates()
    with pytest.raises(ValueError, match="has 3 entries"):
        s.set_values(a.data)
    s.set_values([1, 2, 3])
    assert first_line(s, "coo") == 402


def test_a_tensor_that_was_coalesced_in_place():
    torch = pytest.importorskip("torch")
    a = torch.sparse_coo_tensor([[0, 0], [1, 0]], [4.0, 1.0], (2, 2), check_invariants=True)
    s = SparseMatrix(a)
    s.set_values(a.mul_(2)._values())
    assert first_line(s, "coo") == 802
    a.div_(2, rounding_mode="floor")
    assert a._indices().tolist() == [[0, 0], [0, 1]]
    with pytest.raises(ValueError, match="sorted in place"):
        s.set_values(a._values())


@pytest.mark.parametrize("made_inside", [False, True])
def test_an_unsorted_tensor_in_inference_mode(made_inside):
    torch = pytest.importorskip("torch")
    with torch.inference_mode(made_inside):
        a = torch.sparse_coo_tensor([[0, 0], [1, 0]], [4.0, 1.0], (2, 2), check_invariants=True)
    with torch.inference_mode():
        s = SparseMatrix(a)
        s.set_values(torch.tensor([8.0, 2.0]))
    assert first_line(s, "coo") == 802
