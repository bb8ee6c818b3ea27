"""matloom.torch.matmul on dense tensors, against torch.matmul and PyTorch's own checks."""

import functools
import itertools

import numpy as np
import pytest

import matloom
from support import assert_same, run_python

torch = pytest.importorskip("torch")
matmul = matloom.torch.matmul
forward_ad = torch.autograd.forward_ad
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode

SHAPES = [
    ((2, 3), (3, 4)),
    ((3,), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 4, 3), (3,)),
    ((2, 4, 3), (3, 2)),
    ((4, 3), (1, 2, 3, 1)),
    ((2, 1, 2, 3), (3, 3, 2)),
    ((2, 0), (0, 3)),
    ((0, 2, 3), (3, 4)),
    ((1, 2, 3), (0, 3, 4)),
]
every_shape = pytest.mark.parametrize("shapes", SHAPES, ids=str)
REAL, COMPLEX = torch.float64, torch.complex128


@pytest.fixture(autouse=True)
def _fresh_start():
    torch.manual_seed(0)
    torch.compiler.reset()


def operands(shapes, types=(REAL, REAL)):
    pairs = zip(shapes, types, strict=True)
    return tuple(torch.randn(shape, dtype=dtype, requires_grad=True) for shape, dtype in pairs)


def with_gradients(function, *inputs):
    result = function(*inputs)
    weights = torch.arange(result.numel()).reshape(result.shape) % 5 - 2
    return result, *torch.autograd.grad(result, inputs, weights.to(result.dtype))


@every_shape
@pytest.mark.parametrize("types", [(REAL, REAL), (COMPLEX, COMPLEX), (REAL, COMPLEX)], ids=str)
def test_gradcheck(shapes, types):
    a, b = inputs = operands(shapes, types)
    torch.testing.assert_close(matmul(a, b), a.to(b.dtype) @ b)
    checks = {"fast_mode": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(matmul, inputs, check_forward_ad=True, **checks)
    assert torch.autograd.gradgradcheck(matmul, inputs, check_fwd_over_rev=True, **checks)


@pytest.mark.parametrize(
    ("shapes", "dtype", "options"),
    [
        (SHAPES[1], COMPLEX, {}),
        (SHAPES[2], REAL, {"batch_invariant": True}),
        (SHAPES[6], torch.bfloat16, {"out_dtype": torch.float32}),
    ],
    ids=str,
)
def test_opcheck(shapes, dtype, options):
    results = torch.library.opcheck(
        torch.ops.matloom.matmul, operands(shapes, [dtype] * 2), options
    )
    assert set(results.values()) == {"SUCCESS"}


def test_the_bits_are_those_of_the_plain_call():
    a, b = torch.randn(3, 900), torch.randn(900, 2)
    for options in {}, {"batch_invariant": True}, {"out_dtype": torch.float64}:
        assert_same(matmul(a, b, **options), matloom.matmul(a, b, **options))
    x = torch.tensor([100, 100], dtype=torch.int8)
    assert_same(matmul(x, x, out_dtype=torch.int32), torch.tensor(20000, dtype=torch.int32))


def test_a_broadcast_gradient_is_rounded_once():
    """Each item adds 257 or -256, and bfloat16 cannot hold the first."""
    a = torch.tensor([[[256.0], [1.0]], [[-256.0], [0.0]]], dtype=torch.bfloat16)
    b = torch.ones(1, 1, dtype=torch.bfloat16, requires_grad=True)
    matmul(a, b).sum().backward()
    assert b.grad == 1


def test_gradients_have_their_operands_types():
    a, b = operands(SHAPES[0], (torch.float16, torch.float32))
    result, da, db = with_gradients(functools.partial(matmul, out_dtype=REAL), a, b)
    assert (result.dtype, da.dtype, db.dtype) == (REAL, a.dtype, b.dtype)
    expected = with_gradients(lambda a, b: a.double() @ b.double(), a, b)
    torch.testing.assert_close((result, da, db), expected)


@pytest.mark.parametrize("shapes", SHAPES[:7], ids=str)
@pytest.mark.parametrize("in_dims", [(0, None), (None, -1), (1, 0)], ids=str)
def test_vmap_and_gradients_for_each_sample(shapes, in_dims):
    inputs = [
        x if dim is None else torch.randn(5, *x.shape, dtype=REAL).movedim(0, dim)
        for x, dim in zip(operands(shapes), in_dims, strict=True)
    ]

    def mapped(product):
        gradients = torch.func.grad(lambda a, b: product(a, b).sin().sum(), (0, 1))
        return [torch.vmap(function, in_dims)(*inputs) for function in (product, gradients)]

    torch.testing.assert_close(mapped(matmul), mapped(torch.matmul))


@pytest.mark.parametrize("outer", ["jacfwd", "jacrev"])
@pytest.mark.parametrize("inner", ["jacfwd", "jacrev"])
def test_second_derivatives_by_every_pair_of_modes(outer, inner):
    x = torch.randn(2, 2, dtype=REAL)

    def second(product):
        return getattr(torch.func, outer)(getattr(torch.func, inner)(lambda x: product(x, x)))(x)

    torch.testing.assert_close(second(matmul), second(torch.matmul))


@pytest.mark.parametrize("compiled", [False, True])
def test_autocast(compiled):
    function = torch.compile(matmul, backend="aot_eager", fullgraph=True) if compiled else matmul
    a, b = operands(SHAPES[0], [torch.float32] * 2)
    with torch.autocast("cpu", torch.bfloat16):
        actual, expected = with_gradients(function, a, b), with_gradients(torch.matmul, a, b)
        assert function(a.double(), b.double()).dtype == REAL
    assert actual[0].dtype == torch.bfloat16
    torch.testing.assert_close(actual, expected)


def test_one_compiled_graph_serves_all_sizes():
    function = torch.compile(matmul, backend="aot_eager", fullgraph=True, dynamic=True)
    function(*operands([(2, 1, 3, 4), (5, 4, 6)], [COMPLEX] * 2))
    inputs = operands([(3, 1, 7, 2), (4, 2, 5)], [COMPLEX] * 2)
    with torch.compiler.set_stance("fail_on_recompile"):
        torch.testing.assert_close(
            with_gradients(function, *inputs), with_gradients(torch.matmul, *inputs)
        )


def test_transforms_inside_a_compiled_function():
    a, b = (x.detach() for x in operands(SHAPES[4]))

    def derivatives(product):
        _, forward = torch.func.jvp(lambda x: product(x, b), (a,), (a.cos(),))
        return forward, torch.func.grad(lambda x: product(a, x).sin().sum())(b)

    function = torch.compile(derivatives, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(function(matmul), derivatives(torch.matmul))


def test_a_compiled_function_does_not_drop_a_tangent():
    function, x = torch.compile(matmul, backend="aot_eager", fullgraph=True), torch.eye(2)
    with torch.autograd.forward_ad.dual_level():
        assert_same(function(x, x.clone()), x)
        with pytest.raises(RuntimeError, match="A has a forward-mode tangent"):
            function(torch.autograd.forward_ad.make_dual(x.clone(), x), x)


class Layer(torch.nn.Module):
    def __init__(self, product):
        super().__init__()
        self.product = product

    def forward(self, a, b):
        return self.product(self.product(a, b).sin(), b)


GRAPHS = {
    "direct": lambda inputs: Layer(torch.ops.matloom.matmul),
    "export": lambda inputs: torch.export.export(Layer(matmul), inputs).module(),
    "jit": lambda inputs: torch.jit.trace(Layer(matmul), inputs),
    "make_fx": lambda inputs: make_fx(Layer(matmul))(*inputs),
    "symbolic_trace": lambda inputs: torch.fx.symbolic_trace(Layer(torch.ops.matloom.matmul)),
}


def dual_tangent(function, inputs, tangents):
    with forward_ad.dual_level():
        duals = map(forward_ad.make_dual, inputs, tangents)
        return forward_ad.unpack_dual(function(*duals)).tangent


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("graph", GRAPHS)
def test_every_mode_through_a_graph(graph):
    if graph == "jit" and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")
    a, b = inputs = tuple(x.detach() for x in operands([(2, 3), (3, 3)]))
    tangents, func = (a.cos(), b.cos()), torch.func

    def derivatives(function):
        with torch.no_grad():
            unrecorded = func.jvp(function, inputs, tangents)
        leaf = b.clone().requires_grad_()
        return (
            unrecorded,
            torch.autograd.grad(func.jvp(function, (a, leaf), tangents)[1].sum(), leaf),
            dual_tangent(function, inputs, tangents),
            func.jacfwd(function, (0, 1))(a, b),
            func.jacrev(function, (0, 1))(a, b),
            func.linearize(function, a, b)[1](*tangents),
            [
                outer(inner(function, 1), 1)(a, b)
                for outer, inner in itertools.product([func.jacfwd, func.jacrev], repeat=2)
            ],
        )

    torch.testing.assert_close(derivatives(GRAPHS[graph](inputs)), derivatives(Layer(torch.matmul)))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_dual_tensors_made_inside_a_compiled_function(backend):
    a, b = (x.detach() for x in operands([(2, 3), (3, 3)]))

    def tangent(product):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(product(forward_ad.make_dual(a, a.cos()), b)).tangent

    function = torch.compile(tangent, backend=backend, fullgraph=True)
    for product in matmul, torch.ops.matloom.matmul:
        torch.testing.assert_close(function(product), a.cos() @ b)


@every_shape
def test_flops_are_counted_in_both_passes(shapes):
    a, b = operands(shapes)
    each = 2 * (a @ b).numel() * a.shape[-1]
    with FlopCounterMode(display=False) as counter:
        result = matmul(a, b)
        assert counter.get_total_flops() == each
        result.sum().backward()
    assert counter.get_total_flops() == 3 * each


def test_flops_are_counted_from_the_first_use():
    script = """
import torch, matloom
from torch.utils.flop_counter import FlopCounterMode
with FlopCounterMode(display=False) as counter:
    matloom.torch.matmul(torch.ones(3, 5), torch.ones(5, 7))
print(counter.get_total_flops())
"""
    done = run_python("-c", script)
    assert done.stdout == "210\n", done.stderr


def test_whatever_looks_on_sees_the_operator():
    seen = []

    class Dispatch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    class Function(torch.overrides.TorchFunctionMode):
        __torch_function__ = Dispatch.__torch_dispatch__

    x = torch.ones(2, 2, requires_grad=True)
    for mode in Dispatch, Function:
        seen.clear()
        with mode():
            matloom.torch.matmul(x, x)
        assert torch.ops.matloom.matmul.default in seen
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        matloom.torch.matmul(x, x)
    assert "matloom::matmul" in [event.name for event in profile.events()]


def test_a_gradient_that_is_a_lazy_zero():
    x = torch.ones(2, 2, requires_grad=True)
    matloom.torch.matmul(x, x).backward(torch._efficientzerotensor((2, 2)))
    assert not x.grad.any()


def test_meta_tensors():
    result = matmul(torch.empty(5, 1, 2, 3, device="meta"), torch.empty(4, 3, 7, device="meta"))
    assert (result.shape, result.device.type) == ((5, 4, 2, 7), "meta")


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_refusals(device):
    x = torch.ones(2, 3, device=device)
    with pytest.raises(ValueError, match=r"\(2, 3\)"):
        matmul(x, x)
    with pytest.raises(ValueError, match="B has no axes"):
        matmul(x, x[0, 0])
    with pytest.raises(TypeError, match="cannot cast the product from float32 to int32"):
        matmul(x, x.T, out_dtype=torch.int32)
    with pytest.raises(TypeError, match="B is a ndarray, and must be a tensor"):
        matmul(x, np.ones(3))


def test_the_plain_call_refuses_what_only_the_operator_can_differentiate():
    x = torch.eye(2)

    def refused(fault):
        return pytest.raises(RuntimeError, match=rf"{fault}.* matloom\.torch\.matmul")

    with refused("B requires grad"):
        matloom.matmul(x, x.clone().requires_grad_())
    with torch.autograd.forward_ad.dual_level(), torch.no_grad():
        dual = torch.autograd.forward_ad.make_dual(x.clone(), x)
        for name, arguments in ("A", (dual, x)), ("B", (x, dual.T)), ("out", (x, x, dual)):
            with refused(f"{name} has a forward-mode tangent"):
                matloom.matmul(*arguments)
        with refused("alpha has a forward-mode tangent"):
            matloom.matmul(x, x, alpha=dual[0, 0])
        assert_same(matloom.matmul(dual.detach(), x), x)
    for transform in torch.vmap, torch.func.jacfwd, torch.func.jacrev, torch.func.functionalize:
        with refused("A (belongs to a torch.func transform|requires grad)"):
            transform(lambda a: matloom.matmul(a, x))(x)
