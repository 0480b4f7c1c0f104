"""Failures of layer kernels name their causes, and the layers' own options work."""

import numpy as np
import pytest
import zoo
from properties import for_all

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


def test_a_softmax_kernel_gets_an_axis_only_if_it_names_one():
    def anything(**given):
        assert given.keys() == {"src"}
        powers = np.exp(given["src"] - given["src"].max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    pins = {"dtype": "float64", "magnitude": 9, "values": "finite", "seed": 0}
    assert testing.check(anything, "softmax", max_examples=10, **pins).examples == 10
    with pytest.raises(testing.Mismatch, match="ignores axis"):
        testing.check(lambda src, axis: anything(src=src), "softmax", **pins)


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
