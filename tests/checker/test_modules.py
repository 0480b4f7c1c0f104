"""``check_module``, and the options ``grad`` and ``bound``, on PyTorch's modules."""

import copy

import numpy as np
import pytest
from checking import failure_of, passes, rerun

from shadowref import testing

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
QUICK = {"seed": 0, "max_examples": 25, "database": None}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


class Changed(nn.Module):
    """A copy of a module, with other names for its weights, and another result."""

    def __init__(self, inner, change=lambda y: y):
        super().__init__()
        self.inner, self.change = copy.deepcopy(inner), change
        for weight in self.parameters():
            nn.init.normal_(weight)

    def forward(self, *inputs):
        return self.change(self.inner(*inputs))


def caught(candidate, reference, inputs, **options):
    with pytest.raises(testing.Mismatch) as error:
        testing.check_module(candidate, reference, inputs, **QUICK | options)
    return error.value


def perceptron():
    layers = [(nn.Linear(64, 64), nn.GELU()) for _ in range(4)]
    return nn.Sequential(*sum(layers, ())), (8, 64)


def convnet():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3)
    return nn.Sequential(*layers, nn.GroupNorm(2, 8)), (2, 3, 12, 12)


def transformer():
    return nn.TransformerEncoderLayer(32, 4, 64, 0.0, batch_first=True), (2, 9, 32)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("make", [perceptron, convnet, transformer])
def test_a_deep_module_passes_and_one_percent_is_found(make, dtype):
    module, shape = make()
    module, x = module.to(dtype), torch.randn(shape, dtype=dtype)
    before = copy.deepcopy(module.state_dict())
    report = testing.check_module(Changed(module), module, x, max_extent=64, **QUICK)
    assert report.unspecified < 0.1
    assert report.measured or dtype == torch.float32
    assert ("no proof" in str(report)) == report.measured
    error = caught(Changed(module, lambda y: y * 1.01), module, x, shrink=False)
    assert ("no proof" in str(error)) == report.measured
    for name, tensor in module.state_dict().items():
        assert torch.equal(tensor, before[name])


def test_a_shallow_module_is_judged_rigorously_and_beyond_its_examples():
    module, x = nn.Sequential(nn.ReLU(), nn.Linear(8, 4)), torch.rand(3, 8)
    report = testing.check_module(Changed(module), module, x, **QUICK)
    assert (report.measured, report.largest > 300) == (False, True)
    without_relu = nn.Sequential(nn.Identity(), nn.Linear(8, 4))
    assert caught(without_relu, module, x).case.arguments["input"].min() < 0


def test_weights_that_start_as_ones_do_not_hide_their_being_left_out():
    class NoGain(nn.LayerNorm):
        def forward(self, x):
            return F.layer_norm(x, (8,), bias=self.bias)

    caught(NoGain(8), nn.LayerNorm(8), torch.randn(3, 8), shrink=False)


def shapes_drawn(reference, inputs):
    seen = []

    def candidate(*given):
        seen.append([x.clone() if torch.is_tensor(x) else x for x in given])
        return reference(*given)

    testing.check_module(candidate, reference, inputs, **QUICK | {"max_examples": 40})
    return seen


def test_axes_that_are_equal_by_chance_vary_apart():
    seen = shapes_drawn(lambda a, b: a @ b, [torch.randn(6, 6), torch.randn(6, 6)])
    assert any(len({*a.shape, *b.shape}) == 3 for a, b in seen)
    assert any(a.shape == b.shape == (6, 6) for a, b in seen)


def test_labels_follow_the_classes_and_logarithms_get_no_negatives():
    def loss(p, labels, power):
        return F.cross_entropy(p.log() * power, labels, reduction="none")

    seen = shapes_drawn(loss, (torch.rand(5, 7) + 0.1, torch.arange(5), 2))
    assert all(p.min() > 0 and y.max() < p.shape[1] and n == 2 for p, y, n in seen)
    assert max(y.max() for _, y, _ in seen) > 7


def test_an_axis_of_heads_stays_a_multiple():
    seen = shapes_drawn(lambda x: x.unflatten(1, (4, -1)).sum(1), torch.randn(2, 12))
    assert len({x.shape[1] for (x,) in seen}) > 3


def test_an_operator_that_shadowref_lacks_is_measured():
    def best(x):
        return tuple(x.kthvalue(2))

    def by_sorting(x, shift=0):
        return tuple(y[:, shift + 1] for y in x.sort())

    report = testing.check_module(best, best, torch.randn(4, 9), **QUICK)
    assert "aten.kthvalue" in str(report)
    caught(lambda x: by_sorting(x, -1), best, torch.randn(4, 9), shrink=False)


def test_a_candidate_is_not_blamed_for_the_references_own_rounding():
    inputs = torch.randn(16, 10, dtype=torch.bfloat16), torch.arange(16) % 10
    loss = nn.CrossEntropyLoss()
    assert testing.check_module(loss, loss, inputs, **QUICK).measured


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((nn.Linear, nn.Linear(2, 2), torch.ones(2)), "a module's instance"),
        ((nn.ReLU(), nn.Linear(2, 2), torch.ones(2)), "no weight for the reference's"),
        ((nn.Dropout(), nn.Dropout(), torch.ones(2)), r"call \.eval"),
        ((nn.ReLU(), nn.ReLU(), np.ones(2)), "must be one tensor"),
        ((nn.ReLU(), nn.ReLU(), []), "holds no tensor"),
        ((nn.ReLU(), lambda x: (x, "y"), torch.ones(2)), "must return tensors only"),
    ],
)
def test_what_cannot_be_checked_is_named(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        testing.check_module(*arguments)


class Scale(torch.autograd.Function):
    """``x * weight``, whose backward pass gives ``weight`` a share of its gradient."""

    @staticmethod
    def forward(ctx, x, weight, share):
        ctx.save_for_backward(x, weight)
        ctx.share = share
        return x * weight

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        return grad * weight, ctx.share * (grad * x).sum(0), None


def scaled(x, weight):
    return Scale.apply(x, weight, 1), x.argmax(-1), (x * x).sum(-1)


def half_scaled(x, weight):
    return Scale.apply(x, weight, 0.5), x.argmax(-1), (x * x).sum(-1)


def formula(x, weight):
    return x * weight, x.argmax(-1), (x * x).sum(-1)


PINS = {"x": testing.arrays("T D"), "weight": testing.arrays("D"), "dtype": "float32"}
PINS |= {"values": "finite", "magnitude": 100, "convert": "torch"}


@pytest.mark.parametrize("bound", ["rigorous", "measured"])
def test_grad_checks_the_gradients_of_several_results(bound):
    spec, options = testing.from_torch(formula), PINS | {"bound": bound}
    passes(scaled, spec, max_examples=20, grad=("x", "weight"), **options)
    passes(half_scaled, spec, max_examples=10, grad="x", **options)
    error = failure_of(half_scaled, spec, grad=("x", "weight"), time_limit=6, **options)
    assert "in result 4" in str(error)
    assert "gradients with respect to x, weight" in str(error)
    rerun(error, half_scaled=half_scaled, formula=formula)


def test_grad_takes_a_spec_by_name_and_sees_a_detach():
    pins = {"dtype": "float32", "ndim": 2, "values": "finite", "magnitude": 30}
    pins |= {"convert": "torch", "grad": "src"}
    passes(lambda src: src.softmax(-1), "softmax", max_examples=20, **pins)
    failure_of(lambda src: src.softmax(-1).detach(), "softmax", shrink=False, **pins)


def test_grad_takes_jax():
    jax = pytest.importorskip("jax")
    pins = {"x": testing.arrays((3, 5)), "weight": testing.arrays(5), "convert": "jax"}
    options = PINS | pins | {"grad": ("x", "weight")}
    passes(
        lambda x, weight: x * weight,
        lambda x, weight: x * weight,
        max_examples=9,
        **options,
    )
    failure_of(
        lambda x, weight: x * jax.lax.stop_gradient(weight),
        lambda x, weight: x * weight,
        shrink=False,
        **options,
    )


@pytest.mark.parametrize("grad", [True, "weight"])
def test_a_modules_weights_have_gradients_too(grad):
    class Gain(nn.Module):
        def __init__(self, share=None):
            super().__init__()
            self.weight, self.share = nn.Parameter(torch.ones(6)), share

        def forward(self, x):
            if self.share is None:
                return x * self.weight
            return Scale.apply(x, self.weight, self.share)

    x = torch.randn(4, 6)
    assert testing.check_module(Gain(1), Gain(), x, grad=grad, **QUICK).examples == 25
    caught(Gain(0.99), Gain(), x, grad=grad, shrink=False)


def test_measuring_allows_for_the_precision_that_is_stated():
    def deep(x, w, cut=lambda x: x):
        for _ in range(4):
            x = torch.tanh(cut(x) @ cut(w))
        return x

    def kernel(x, w):
        return deep(x, w, lambda x: x.bfloat16().float())

    pins = {
        "x": testing.arrays("T 32"),
        "w": testing.arrays("32 32", low=-0.3, high=0.3),
    }
    options = pins | {"dtype": "float32", "convert": "torch", "bound": "measured"}
    spec = testing.from_torch(lambda x, w: deep(x, w))
    failure_of(kernel, spec, shrink=False, **options)
    passes(kernel, spec, max_examples=30, precision="bfloat16", **options)


def test_measuring_needs_a_pytorch_reference():
    with pytest.raises(TypeError, match="from_torch"):
        testing.check(lambda src: src, "mirror", bound="measured")


def checked(candidate, reference, inputs, **options):
    return testing.check_module(candidate, reference, inputs, **QUICK | options)


def test_the_options_for_values_hold():
    seen = []

    def relu(x):
        seen.append(x.clone())
        return x.relu()

    checked(relu, lambda x: x.relu(), torch.randn(4, 8), magnitude=2, values="any")
    assert max(x.nan_to_num(0, 0, 0).abs().max() for x in seen) <= 2
    assert any(x.isnan().any() for x in seen)
    with pytest.raises(TypeError, match="dtype is that of the examples"):
        checked(relu, relu, torch.randn(4, 8), dtype="float16")


def test_small_examples_still_overflow_a_plain_exponential():
    def plain(x):
        return x.exp() / x.exp().sum(1, keepdim=True)

    caught(plain, lambda x: x.softmax(1), torch.rand(16, 64) / 100, shrink=False)


@pytest.mark.parametrize("width", [64, 768])
def test_the_usual_widths_come_up(width):
    def kernel(x):
        return x.tanh() * (1.05 if x.shape[-1] == width else 1)

    caught(kernel, lambda x: x.tanh(), torch.randn(3, 5), max_examples=40, shrink=False)


def test_atol_does_not_hide_a_common_factor():
    module = perceptron()[0].bfloat16()
    x, wrong = torch.randn(8, 64).bfloat16(), Changed(module, lambda y: y * 1.01)
    caught(wrong, module, x, atol=1e-30, shrink=False)


def test_a_weight_of_one_element_is_varied():
    class NoSlope(nn.PReLU):
        def forward(self, x):
            return x.relu()

    caught(NoSlope(), nn.PReLU(init=0), torch.randn(4, 8), shrink=False)


def test_a_module_that_forgets_its_input_is_inconclusive():
    layers = [(nn.Linear(8, 8), nn.Sigmoid()) for _ in range(16)]
    module = nn.Sequential(*sum(layers, ()))
    with pytest.warns(testing.Inconclusive, match="ignores its inputs"):
        checked(module, module, torch.randn(4, 8), bound="measured")


def test_indices_range_over_the_table_and_labels_may_be_ignored():
    table = torch.randn(5000, 4)
    seen = shapes_drawn(lambda i: F.embedding(i, table), torch.tensor([[1, 2, 3]]))
    assert max(i.max() for (i,) in seen) == 4999
    inputs = torch.randn(4, 8), torch.tensor([1, -100, 3, 7])
    seen = shapes_drawn(lambda x, y: F.cross_entropy(x, y, reduction="none"), inputs)
    assert {int(n) for _, y in seen for n in y if n < 0} == {-100}


def attend(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def fused(q, k, v):
    return F.scaled_dot_product_attention(q, k, v)


def test_attention_passes_beside_pytorchs_with_the_rounding_that_is_stated():
    inputs = [torch.randn(2, 2, 16, 8) for _ in "qkv"]
    checked(attend, fused, inputs, bound="measured", max_extent=40)
    halves = [x.half() for x in inputs]
    options = {"bound": "measured", "intermediates": "float16", "max_extent": 40}
    checked(attend, fused, halves, **options)


def test_a_gate_may_be_rounded_where_it_is_denormal():
    x = torch.linspace(-17, -10, 64).half()
    pins = {"x": x.numpy(), "convert": "torch", "intermediates": "float16"}
    spec = testing.from_torch(lambda x: F.silu(x))
    testing.check(lambda x: x * x.sigmoid(), spec, **pins)


@pytest.mark.parametrize("bound", ["rigorous", "measured"])
def test_ties_may_be_broken_either_way_before_other_steps(bound):
    def kernel(x):
        return F.gelu(F.max_pool2d(x.mT, 2).mT)

    def reference(x):
        return F.gelu(F.max_pool2d(x, 2))

    options = {"grad": True, "bound": bound, "max_extent": 40, "max_examples": 40}
    checked(kernel, reference, torch.randn(2, 3, 8, 8), ties="any", **options)
    halved = Changed(nn.Identity(), lambda x: kernel(x / 2 + x.detach() / 2))
    caught(halved, reference, torch.randn(2, 3, 8, 8), ties="any", **options)


def test_a_write_to_an_input_is_a_result():
    def add(x, total):
        return total.add_(x).relu()

    inputs = torch.randn(4, 8), torch.randn(4, 8)
    checked(add, add, inputs)
    caught(lambda x, total: (total + x).relu(), add, inputs, shrink=False)
    checked(nn.ReLU(), nn.ReLU(inplace=True), inputs[0])


class Remembering(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.hidden, self.log = torch.zeros(4), []

    def forward(self, x):
        self.hidden = (super().forward(x) + self.hidden).tanh().mean(0)
        self.log.append(self.hidden)
        return self.hidden


class Caching(nn.Linear):
    transposed = None

    def forward(self, x):
        if self.transposed is None:
            self.transposed = self.weight.detach().T.contiguous()
        return x @ self.transposed + self.bias


def test_what_modules_keep_between_calls_is_put_back():
    modules, cached = (Remembering(), Remembering()), Caching(4, 4)
    checked(*modules, torch.randn(3, 4))
    assert all(not one.log and not one.hidden.any() for one in modules)
    checked(cached, nn.Linear(4, 4), torch.randn(3, 4))
    assert cached.transposed is None
    cached(torch.randn(3, 4))
    assert "its own transposed" in str(caught(cached, modules[0], torch.randn(3, 4)))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_scripted_and_recurrent_modules_and_inputs_named_as_options():
    checked(torch.jit.script(nn.Linear(4, 2)), nn.Linear(4, 2), torch.randn(3, 4))
    checked(nn.LSTM(3, 2), nn.LSTM(3, 2), torch.randn(4, 2, 3), max_examples=5)

    def loss(out, dims):
        return (out - dims).abs()

    checked(loss, loss, {"out": torch.randn(3), "dims": torch.randn(3)})


def test_dims_are_the_lengths_of_the_axes():
    sides = set()

    def pooled(x):
        return F.avg_pool2d(x, 3, 1)

    def kernel(x):
        sides.add(x.shape[2])
        return pooled(x)

    checked(kernel, pooled, torch.randn(2, 3, 8, 9), dims={"X2": [32]})
    assert sides == {32}
    with pytest.raises(ValueError, match="takes 3, 4 and so on"):
        checked(kernel, pooled, torch.randn(2, 3, 8, 9), dims={"X2": 2})


def test_a_running_product_may_overflow():
    def in_order(x):
        return torch.from_numpy(np.cumprod(x.numpy(), 1))

    checked(in_order, lambda x: x.cumprod(1), torch.rand(8, 100), max_examples=100)
