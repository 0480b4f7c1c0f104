"""Failures of layer kernels name their causes, and the layers' own options work."""

import numpy as np
import pytest
import zoo
from properties import for_all, sample

from shadowref import testing
from shadowref.testing._running import search

CAUSES = {
    "layer_norm_with_eps_outside_the_root": "eps outside the root",
    "layer_norm_with_an_unbiased_variance": "the unbiased one",
    "layer_norm_in_one_pass": "mean(x * x) - mean(x) ** 2",
    "attention_never_rescales_its_values": "does not rescale its sum of values",
    "attention_never_rescales_its_total": "does not rescale its sum of weights",
    "attention_sees_one_key_ahead": "one key too many",
    "attention_aligned_to_the_other_corner": "aligned to the lower right corner",
    "attention_reads_the_wrong_key_head": "key head h % G",
    "conv_flips_its_filter": "flips the filter",
    "gelu_in_its_tanh_form": "the tanh form of GELU",
}


@pytest.mark.parametrize("name", CAUSES)
def test_the_cause_is_named(name, monkeypatch):
    monkeypatch.setattr(search, "_SHRINK_CALLS", 20)
    (kernel,) = (kernel for kernel in zoo.WRONG if str(kernel) == name)
    with pytest.raises(testing.Mismatch) as caught:
        kernel.check(0)
    assert CAUSES[name] in str(caught.value.cause)


def test_attentions_extents_can_be_equated():
    dims = {"G": "H", "S": "T", "E": "D", "D": [8, 24]}

    @for_all(testing.cases("attention", dims=dims, ndim=4), examples=20)
    def _(case):
        q, k, v = (case.arguments[name] for name in "qkv")
        assert q.shape == k.shape == v.shape
        assert q.shape[-1] in (8, 24)

    with pytest.raises(TypeError, match="dot cannot set an extent to N"):
        testing.cases("dot", dims={"M": "N"})


def test_a_softmax_kernel_gets_an_axis_only_if_it_can_take_one():
    def last_axis(src):
        powers = np.exp(src - src.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    pins = {"dtype": "float64", "magnitude": 9, "values": "finite", "seed": 0}
    assert testing.check(last_axis, "softmax", max_examples=10, **pins).examples == 10
    with pytest.raises(testing.Mismatch, match="ignores axis"):
        testing.check(lambda **given: last_axis(given["src"]), "softmax", **pins)


def test_pytorch_gets_bools_with_their_markers_intact():
    pytest.importorskip("torch", exc_type=ModuleNotFoundError)
    report = testing.check(
        lambda src: src.flip(-1),
        "mirror",
        dtype="bool",
        convert="torch",
        max_examples=5,
    )
    assert report.examples == 5


def drawn(spec, **pins):
    return [case.arguments for case in sample(testing.cases(spec, **pins), 10)]


def test_pinned_operands_and_dims_are_both_honoured():
    src, weight = np.ones((1, 4, 8, 8), "f4"), np.ones((6, 2, 3, 3), "f4")
    given = drawn("conv", src=src, dims={"F": 7}, vary="groups")
    assert {len(one["weight"]) for one in given} == {7}
    given = drawn("conv", weight=weight, dims={"C": 4}, vary="groups")
    assert {one["groups"] for one in given} == {2}
    given = drawn("attention", mask=np.tri(5, 7, 0, bool))
    assert {(one["q"].shape[-2], one["k"].shape[-2]) for one in given} == {(5, 7)}


@pytest.mark.parametrize(
    ("spec", "pins"),
    [
        ("conv", {"groups": 4, "dims": {"F": 6}}),
        ("conv", {"stride": (2, 2), "ndim": 5}),
        ("conv", {"pads": "even"}),
        ("layer_norm", {"weight": np.ones(7), "dims": {"N": 9}}),
        ("attention", {"dims": {"H": 8, "G": 3}}),
    ],
)
def test_pins_that_contradict_each_other_are_refused(spec, pins):
    with pytest.raises(ValueError, match=r"allow no case|none of 'any'"):
        testing.check(lambda **given: None, spec, max_examples=3, seed=0, **pins)
