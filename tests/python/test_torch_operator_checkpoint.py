"""Activation checkpointing repeats a product, which must not see values that were set since."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest

import matloom

torch = pytest.importorskip("torch")
matmul = matloom.torch.matmul

pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "ignore:None of the inputs")


@pytest.fixture(params=[True, False], ids=["reentrant", "hooks"])
def checkpointed(request):
    torch.compiler.reset()
    checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
    return lambda function: functools.partial(checkpoint, function, use_reentrant=request.param)


@pytest.fixture
def matrix():
    return matloom.SparseMatrix(torch.ones(1, 1).to_sparse())


@pytest.fixture
def x():
    return torch.ones(1, requires_grad=True)


def gradient(result, x):
    x.grad = None
    result.backward(retain_graph=True)
    return x.grad.item()


def assert_refused(result):
    with pytest.raises(RuntimeError, match="set_values has changed a SparseMatrix"):
        result.backward()


def compiled(function):
    return torch.compile(function, backend="aot_eager")


def on_another_thread(function, *arguments):
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *arguments).result()


FORMS = {
    "plain": lambda wrap, s: wrap(lambda x: matmul(s, x)),
    "transposed": lambda wrap, s: wrap(lambda x: matmul(x, s.T)),
    "constant": lambda wrap, s: wrap(lambda x: x * matmul(s, torch.ones(1))),
    "nested": lambda wrap, s: wrap(lambda x: wrap(lambda y: matmul(s, y))(x).relu()),
    "compiled inside": lambda wrap, s: wrap(compiled(lambda x: matmul(s, x))),
    "compiled outside": lambda wrap, s: compiled(lambda x: wrap(lambda y: matmul(s, y))(x)),
}


@pytest.mark.parametrize("form", FORMS)
def test_values_change_between_steps_but_not_within_one(checkpointed, matrix, x, form):
    function = FORMS[form](checkpointed, matrix)
    for value in 1, 2, 3:
        matrix.set_values([value])
        assert gradient(function(x) + function(x), x) == 2 * value
    old, older = function(x), function(x)
    matrix.set_values([5])
    assert_refused(old)
    new = function(x)
    assert gradient(new, x) == 5
    assert_refused(older)
    matrix.T.set_values([7])
    assert_refused(new)


def test_checkpointed_code_may_set_its_own_values(checkpointed, matrix, x):
    def layer(value, x):
        matrix.set_values([value])
        return matmul(matrix, x)

    function = checkpointed(layer)
    assert gradient(function(2, function(3, x)), x) == 6
    assert_refused(function(2, checkpointed(functools.partial(matmul, matrix))(x)))


def test_an_output_from_before_the_product(checkpointed, matrix, x):
    function = checkpointed(lambda x: (x * x, matmul(matrix, x)))
    for value in 2, 3:
        matrix.set_values([value])
        assert gradient(function(x)[0], x) == 2


def test_values_that_another_thread_sets(checkpointed, matrix, x):
    function = checkpointed(functools.partial(matmul, matrix))
    old, older = function(x), function(x)
    on_another_thread(matrix.set_values, [5])
    assert_refused(old)
    assert gradient(function(x), x) == 5
    assert_refused(older)


def test_forward_passes_on_other_threads(checkpointed, matrix, x):
    function = checkpointed(functools.partial(matmul, matrix))
    for value in 2, 3:
        matrix.set_values([value])
        assert gradient(on_another_thread(function, x), x) == value
    old = on_another_thread(function, x)
    matrix.set_values([5])
    on_another_thread(function, x)
    assert_refused(old)


def test_a_nested_pass_on_the_thread_of_the_backward_pass(checkpointed, matrix, x):
    """As on a GPU, where that thread is one of PyTorch's."""
    function = FORMS["nested"](checkpointed, matrix)
    for value in 2, 3:
        matrix.set_values([value])
        assert on_another_thread(gradient, function(x), x) == value
