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
        return tuple(x.topk(2))

    def by_sorting(x, shift=0):
        return tuple(y[:, shift : shift + 2] for y in x.sort(descending=True))

    report = testing.check_module(best, best, torch.randn(4, 9), **QUICK)
    assert "aten.topk" in str(report)
    caught(lambda x: by_sorting(x, 1), best, torch.randn(4, 9), shrink=False)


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
        ((nn.ReLU(), lambda x: {"y": x}, torch.ones(2)), "must return tensors only"),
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
