"""`matloom.torch.convert`."""

import copy
import io
import weakref

import pytest

import matloom
from support import needs_gpu

torch = pytest.importorskip("torch")
prune = pytest.importorskip("torch.nn.utils.prune")
nn, convert = torch.nn, matloom.torch.convert


def close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(40, 24), nn.GELU(), nn.Linear(24, 5, bias=False))


def unconverted(model):
    """A plain network with the same weights."""
    plain = network(1)
    plain.load_state_dict(model.state_dict())
    return plain


@pytest.fixture
def x():
    return torch.randn(2, 3, 40, generator=torch.Generator().manual_seed(2))


@pytest.fixture(params=[None, "int8", "int4"])
def model(request):
    return convert(network(), request.param, 32)


def test_it_changes_the_model_in_place_and_frees_the_weights(x):
    model = network()
    expected, state, weight = (
        model(x),
        copy.deepcopy(model.state_dict()),
        weakref.ref(model[0].weight),
    )
    expected = expected.detach()
    assert convert(model) is model
    assert weight() is None
    assert isinstance(model[0], matloom.torch.PackedLinear)
    close(model(x), expected)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert list(model.state_dict()) == list(state)


def test_gradients_reach_the_inputs(model, x):
    x.requires_grad_()
    ours, theirs = (
        torch.autograd.grad(y(x).square().sum(), x) for y in (model, unconverted(model))
    )
    close(ours, theirs)


def test_loading_replaces_the_weights(model, x):
    matrix = model[0].packed
    model.load_state_dict(network(3).state_dict())
    close(model(x), convert(network(3), matrix.quantize, 32)(x))
    with pytest.raises(RuntimeError, match=r"0\.weight"):
        model.load_state_dict(model.state_dict() | {"0.weight": torch.ones(3)})
    assert model.load_state_dict({}, strict=False).missing_keys == list(model.state_dict())


def test_copies_and_pickles(model, x):
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    for other in copy.deepcopy(model), torch.load(file, weights_only=False):
        assert torch.equal(other(x), model(x))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_to(model, x, device):
    expected = model(x).double()
    model.to(device, torch.float64)
    assert (model[0].weight.dtype, model[0].weight.device.type) == (torch.float64, device)
    close(model(x.to(device, torch.float64)).cpu(), expected)
    assert model.bfloat16()(x.to(device, torch.bfloat16)).dtype == torch.bfloat16


def test_compiled(x):
    model = convert(network(), "int4")
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        close(compiled(x), model(x))
        model.load_state_dict(network(3).state_dict())
        close(compiled(x), model(x))


def test_no_change_is_ignored(model, x):
    layer, before = model[0], model(x)
    weight, other = layer.weight, torch.ones(24, 40)
    for change in [
        weight.zero_,
        lambda: weight.data.mul_(2),
        lambda: weight.detach().T[0].fill_(1),
        lambda: weight.__setitem__(0, 1),
        lambda: torch.add(other, 1, out=weight),
        lambda: setattr(weight, "data", other),
        lambda: setattr(weight, "requires_grad", True),
        lambda: setattr(layer, "weight", nn.Parameter(other)),
        lambda: weight.unsafe_chunk(2)[0].zero_(),
        lambda: torch.func.functional_call(model, {"0.weight": other}, x),
        lambda: prune.l1_unstructured(layer, "weight", 0.5),
        layer.reset_parameters,
        model.requires_grad_,
        torch.optim.SGD(model.parameters()).step,
    ]:
        with pytest.raises(RuntimeError, match="converted layer"), torch.no_grad():
            change()
    assert torch.equal(model(x), before)
    assert list(model.state_dict()) == list(network().state_dict())


def test_an_earlier_optimizer_is_refused(x):
    model = network()
    optimizer = torch.optim.SGD(model.parameters())
    convert(model)(x).sum().backward()
    with pytest.raises(RuntimeError, match="converted layer"):
        optimizer.step()


def test_a_layer_that_cannot_be_packed_changes_none():
    model = network()
    model[2].weight.data[0, 0] = torch.nan
    with pytest.raises(ValueError, match=r"layer '2'.*finite"):
        convert(model, "int8")
    assert type(model[0]) is nn.Linear


@pytest.mark.parametrize("training", [False, True])
def test_modules_that_read_a_layers_weight(training):
    torch.manual_seed(0)
    block = nn.TransformerEncoderLayer(32, 2, 64, dropout=0, batch_first=True).train(training)
    x = torch.randn(2, 5, 32)
    with torch.no_grad():
        expected = block(x)
        close(convert(block)(x), expected)


@pytest.mark.parametrize("quantize", [None, "int4"])
def test_layers_that_share_a_weight_still_do_after_a_cast(quantize):
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 32), nn.Linear(32, 32))
    model[1].weight = model[0].weight
    first, second, other = convert(model, quantize).to(torch.bfloat16)
    assert first.packed is second.packed is not other.packed
    assert second.weight.dtype == torch.bfloat16


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.SiLU(), nn.GELU(), nn.GELU("tanh")], ids=str)
def test_a_layer_applies_the_activation_after_it(x, activation, monkeypatch):
    model = nn.Sequential(nn.Linear(40, 24), activation, nn.Tanh(), nn.Linear(24, 5), activation)
    expected = model(x).detach()
    convert(model)
    monkeypatch.delattr(type(activation), "forward")
    with torch.no_grad():
        torch.testing.assert_close(model(x), expected, rtol=1e-6, atol=1e-6)
    torch.testing.assert_close(model(x), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("watched", [0, 1, None])
def test_hooks_still_see_the_values_before_the_activation(x, watched):
    model, seen = network(), []
    before = model[0](x).detach()
    convert(model)
    register = (
        nn.modules.module.register_module_forward_hook
        if watched is None
        else model[watched].register_forward_hook
    )
    with register(lambda _, inputs, result: seen.extend((*inputs, result))):
        model(x)
    assert any(y.shape == before.shape and torch.allclose(y, before, atol=1e-5) for y in seen)


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no torch.jit.trace")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_jit_traces_a_converted_sequence(x):
    model = convert(network())
    close(torch.jit.trace(model, x)(x), model(x))


def test_tracers_and_compilers_still_see_each_module(x):
    model, graphs = convert(network()), []

    class Tracer(torch.fx.Tracer):
        def is_leaf_module(self, module, name):
            return True

    assert [node.target for node in Tracer().trace(model).nodes][1:-1] == ["0", "1", "2"]
    model[0].compile(backend=lambda graph, _: graphs.append(graph) or graph)
    model(x)
    assert graphs


def test_complex_layers_keep_their_activation():
    model = nn.Sequential(nn.Linear(8, 8, dtype=torch.complex64), nn.SiLU())
    z = torch.randn(3, 8, dtype=torch.complex64)
    with torch.no_grad():
        expected = model(z)
        close(convert(model)(z), expected)


def test_a_layer_is_quantised_only_once():
    model = convert(network())
    head = convert(model[2], "int8").packed
    convert(model, "int4", precision="int8")
    assert (model[0].packed.quantize, model[0].precision) == ("int4", "int8")
    assert convert(model)[2].packed is head
    assert model[2].precision == "full"


def test_a_converted_sequence_can_still_be_edited(x):
    model, plain = convert(network()), network()
    model[1] = plain[1] = nn.Tanh()
    close(model(x), plain(x))
    close(model[:1](x), plain[0](x))


def test_gpt2_with_its_tied_weight():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "vocab_size": 50, "eos_token_id": 1}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=1)).eval()
    ids, table = torch.arange(2, 9)[None], model.transformer.wte.weight
    with torch.inference_mode():
        expected, text = model(ids).logits, model.generate(ids, max_new_tokens=3)
        convert(model)
        close(model(ids).logits, expected)
        assert torch.equal(model.generate(ids, max_new_tokens=3), text)
    assert isinstance(model.transformer.h[0].mlp.c_fc, matloom.torch.PackedConv1D)
    assert isinstance(model.lm_head, matloom.torch.PackedLinear)
    assert model.transformer.wte.weight is table


def test_activations_may_be_rounded_to_bytes(x):
    layer = convert(network(), "int4", 32, precision="int8")[0]
    expected = matloom.matmul(x, layer.packed, bias=layer.bias.detach(), precision="int8")
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    for each in layer, copy.deepcopy(layer), compiled:
        assert torch.equal(each(x), expected)
    (gradient,) = torch.autograd.grad(layer(x.requires_grad_()).sum(), x)
    close(gradient, layer.packed.dequantize().sum(1).expand_as(x))

    x, packed = x.detach(), layer.packed
    assert convert(layer, "int4", 32).packed is packed
    assert torch.equal(layer(x), matloom.matmul(x, packed, bias=layer.bias.detach()))


@pytest.mark.parametrize(("quantize", "precision"), [(None, "int8"), ("int8", "tf32")])
def test_a_precision_that_cannot_apply_is_refused(quantize, precision):
    model = network()
    with pytest.raises(ValueError, match="precision"):
        convert(model, quantize, precision=precision)
    assert type(model[0]) is nn.Linear
