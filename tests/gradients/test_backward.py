"""``testing.backward``: its verdicts, its diagnoses and its place among the specs."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from checking import failure_of, passes, rerun
from zoo import backward as zoo

import shadowref as sr
from shadowref import op, testing
from shadowref.testing._running import search, shrinking


@pytest.mark.parametrize("examples", [12, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kernel", zoo.RIGHT, ids=str)
def test_a_right_kernel_passes(kernel, examples):
    assert (
        replace(kernel, pins=kernel.pins | {"max_examples": examples}).check(0).examples
    )


@pytest.mark.parametrize("kernel", zoo.WRONG, ids=str)
def test_a_wrong_kernel_is_caught(kernel, monkeypatch):
    monkeypatch.setattr(search, "_SHRINK_CALLS", 0)
    monkeypatch.setattr(shrinking, "_CALLS", 0)
    monkeypatch.setattr(search, "_WITNESS_CASES", 1)
    with pytest.raises(testing.Mismatch, match=r"elements?\s+(is|are)\s+wrong"):
        kernel.check(0)


CAUSES = {
    "softmax_without_the_divisors_term": "lacks the divisor's term",
    "cross_entropy_without_the_one": "lacks the -1",
    "layer_norm_without_the_means_term": "lacks the mean's term",
    "batch_norm_as_in_inference": "lacks both",
    "attention_without_the_divisors_term": "lacks the divisor's term",
    "max_pool_overwrites": "overwrite each other",
    "conv_overwrites": "overwrite each other",
    "embedding_overwrites": "overwrite each other",
    "max_pool_to_the_last_tie_unannounced": "ties='any'",
    "conv_flips_the_filter": "flips the filter",
}


@pytest.mark.parametrize("name", CAUSES)
def test_the_cause_is_named_on_a_small_case(name):
    (kernel,) = (one for one in zoo.WRONG if str(one) == name)
    with pytest.raises(testing.Mismatch) as caught:
        kernel.check(0)
    assert CAUSES[name] in " ".join(str(caught.value).split())
    assert caught.value.case.arguments["grad"].size <= 16


def swiglu(gate, up):
    return op.silu(gate) * up


def swiglu_backward(gate, up, grad, slope=1):
    x, y, g = (a.astype("f4") for a in (gate, up, grad))
    s = 1 / (1 + np.exp(-x))
    found = g * y * s * (1 + slope * x * (1 - s)), g * x * s
    return tuple(a.astype(gate.dtype) for a in found)


def swiglu_without_a_term(gate, up, grad):
    return swiglu_backward(gate, up, grad, slope=0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_users_own_spec(dtype):
    spec = testing.backward(swiglu, ["gate", "up"])
    pins = dict.fromkeys(("gate", "up"), testing.arrays("T D"))
    pins |= {"dtype": dtype, "values": "finite", "magnitude": 30}
    passes(swiglu_backward, spec, max_examples=25, **pins)
    error = failure_of(swiglu_without_a_term, spec, **pins)
    assert error.case.arguments["grad"].shape == (1, 1)
    assert "testing.backward(swiglu, ('gate', 'up'))" in error.script
    rerun(error, swiglu=swiglu, swiglu_without_a_term=swiglu_without_a_term)


def test_ties_may_go_anywhere_inside_a_larger_spec():
    def spec(src):
        return sr.max_pool(src * 2, 2)

    def to_the_last(src, grad):
        return zoo.max_pool_to_the_last_tie(src, grad, 2, 2) * 2

    pins = {
        "src": testing.arrays((2, 3, 8), "float32"),
        "magnitude": 100,
        "values": "finite",
    }
    passes(
        to_the_last, testing.backward(spec, "src"), max_examples=25, ties="any", **pins
    )
    failure_of(to_the_last, testing.backward(spec, "src"), **pins)


@pytest.mark.filterwarnings("ignore::shadowref.testing.Inconclusive")
@pytest.mark.parametrize("scales_first", [True, False])
@pytest.mark.parametrize(("variance", "cotangent"), [(318, -8), (0.01, 0.01)])
def test_the_order_of_factors_may_decide_on_overflow(scales_first, variance, cotangent):
    def d_weight(src, mean, var, grad):
        with np.errstate(over="ignore"):
            if scales_first:
                return ((src - mean) / np.sqrt(var + 1e-5) * grad).sum(0)
            return ((src - mean) * grad).sum(0) / np.sqrt(var + 1e-5)

    given = {"src": [[-3e38]], "grad": [[cotangent]], "var": [variance]}
    given |= {"weight": [1], "mean": [0]}
    arguments = {name: np.float32(x) for name, x in given.items()}
    testing.check_case(d_weight, testing.backward("batch_norm", "weight"), arguments)


def test_cases_can_be_exported_and_pickled(tmp_path):
    spec, path = testing.backward("rms_norm", "src"), tmp_path / "cases.jsonl"
    testing.export(spec, path, n=10, vary=["eps"], **zoo.ROWS)
    with np.errstate(all="ignore"):
        assert testing.replay(path, zoo.rms_norm_recomputed).examples == 10
    assert pickle.loads(pickle.dumps(spec)).name == "backward(rms_norm, 'src')"


def test_a_gradient_of_a_gradient_has_a_name_of_its_own():
    twice = testing.backward(testing.backward("mirror", "src"), "grad")
    passes(lambda grad_grad: grad_grad[..., ::-1], twice, max_examples=10)


def test_refusals():
    with pytest.raises(
        ValueError, match="operands of conv, which has src, weight, bias"
    ):
        testing.backward("conv", "stride")
    with pytest.raises(ValueError, match=r"must hold floats|must give floats"):
        testing.check(lambda grad: grad, testing.backward("argmax", "src"))
    with pytest.raises(TypeError, match="returns several results"):
        testing.check(
            lambda grad: grad,
            testing.backward(lambda x: (x, x), "x"),
            x=testing.arrays(3),
        )
