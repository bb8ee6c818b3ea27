"""The kinds of `.npz` file. Those of pydata/sparse are written member by member, as it does."""

import numpy as np
import pytest
import scipy.sparse

from support import mostly_zeros

COO = {"shape": (2, 2), "data": [5], "coords": [[0], [1]]}
GCXS = {"shape": (2, 2), "data": [5], "indices": [1], "indptr": [0, 1, 1], "compressed_axes": [0]}


def product(cli, b):
    np.save("b.npy", b)
    cli("multiply", "a.npz", "b.npy", "-o", "c.npy")
    return np.load("c.npy")


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("kind", [scipy.sparse.coo_array, scipy.sparse.coo_matrix])
@pytest.mark.parametrize("shape", [(4, 6), (6, 4)])
def test_scipy(cli, rng, form, kind, shape):
    a = mostly_zeros(rng, shape)
    scipy.sparse.save_npz("a.npz", kind(a).asformat(form))
    assert product(cli, np.eye(shape[1])).tolist() == a.tolist()


@pytest.mark.parametrize("form", ["dia", "bsr"])
@pytest.mark.parametrize("flags", [[], ["--transpose-a"]])
def test_stored_zeros_count_and_padding_does_not(cli, form, flags):
    if form == "dia":
        a = scipy.sparse.dia_array(([[0, 2, 7], [7, 7, 7]], [0, 2]), shape=(2, 2))
    else:
        a = scipy.sparse.bsr_array(([[[0]], [[2]]], [0, 1], [0, 1, 2]))
    scipy.sparse.save_npz("a.npz", a)
    np.save("b.npy", [np.nan, 1])
    assert cli("multiply", "a.npz", "b.npy", *flags).endswith("[nan  2.]\n")


@pytest.mark.parametrize("fill", [0, 1, -2.5])
@pytest.mark.parametrize(
    ("members", "place"),
    [
        (COO, (0, 1)),
        (COO | {"format": "coo"}, (0, 1)),
        (COO | {"data": np.float16([5]), "coords": np.uint8([[0], [1]])}, (0, 1)),
        (COO | {"data": np.array([5], ">f8")}, (0, 1)),
        (COO | {"shape": (2,), "coords": [[1]]}, 1),
        (GCXS, (0, 1)),
        (GCXS | {"format": "gcxs", "compressed_axes": [1]}, (1, 0)),
        (GCXS | {"shape": (2,), "indptr": [0, 1], "compressed_axes": None}, 1),
    ],
)
def test_pydata_sparse(cli, members, place, fill):
    np.savez("a.npz", **members, fill_value=fill)
    expected = np.full(members["shape"], float(fill))
    expected[place] = 5
    assert product(cli, np.eye(2)).tolist() == expected.tolist()


def test_a_batch_with_a_fill_value(cli):
    members = {"shape": (2, 3, 4), "indices": [5], "indptr": [0, 0, 1, 1, 1]}
    np.savez("a.npz", **GCXS | members | {"compressed_axes": [2]}, fill_value=1)
    expected = np.ones((2, 3, 4))
    expected[1, 2, 1] = 5
    assert product(cli, np.eye(4)).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"data": np.eye(2), "mask": np.eye(2, dtype=bool)}, "found: data, mask"),
        (COO | {"format": "coo", "mask": [True]}, "found: shape, data, coords, format, mask"),
        (COO | {"format": "csr"}, "suit the format coo, but it names csr"),
        (COO | {"coords": [[0.5], [1]]}, "'coords' must hold integers"),
        (COO | {"coords": [[0], [2**32]]}, "exceeds"),
        (COO | {"shape": (2, 2, 2), "coords": [[0], [1], [1]]}, "one or two axes"),
        (GCXS | {"compressed_axes": [2]}, "do not suit the shape"),
        (GCXS | {"indptr": [0, 1, 0]}, "non-decreasing"),
        (GCXS | {"indices": [2]}, "must be < 2"),
    ],
)
def test_what_is_not_understood_is_refused(cli, members, message):
    np.savez("a.npz", **members)
    np.save("b.npy", np.eye(2))
    assert message in cli("multiply", "a.npz", "b.npy", fails=True)
