"""A cause is named when it reproduces the result, and never otherwise."""

import numpy as np
import pytest
from checking import MATRICES, cut_to, failure_of, softmax

import shadowref as sr
from shadowref import testing

MAX = {"reducer": "maximum", **MATRICES}


def truncated(x):
    return (x.view(np.int32) & -(2**13)).view(np.float32)


def drops_a_tile(lhs, rhs):
    whole = len(rhs) // 32 * 32 or len(rhs)
    return lhs[:, :whole] @ rhs[:whole]


def repeats_a_tile(lhs, rhs):
    return lhs @ rhs + lhs[:, 64:128] @ rhs[64:128]


def truncating_cast(src):
    nearest = src.astype(np.float16)
    inward = np.nextafter(nearest, np.float16(0))
    return np.where(abs(nearest) > abs(src), inward, nearest)


def ignores_strides(lhs, rhs):
    return lhs.ravel("K").reshape(lhs.shape) @ rhs


def overwrites(src, index, updates):
    out = src.copy()
    out[index, np.arange(src.shape[1])] += updates
    return out


CAUSES = {
    "overwrite": (overwrites, "scatter_add", {}),
    "the later of equals first": (
        lambda src: src.shape[1] - 1 - np.argsort(src[:, ::-1], stable=True),
        "argsort",
        {},
    ),
    "drops the candidates": (
        lambda src, k: sr.top_k(src[:, : src.shape[1] // 64 * 64 or None], k),
        "top_k",
        {"k": 2},
    ),
    "1.0001 times": (lambda src: softmax(src) * np.float32(1.0001), "softmax", {}),
    "rounded to TF32": (lambda lhs, rhs: cut_to(lhs, 11) @ cut_to(rhs, 11), "dot", {}),
    "truncated to TF32": (lambda lhs, rhs: truncated(lhs) @ truncated(rhs), "dot", {}),
    "a dropped tile": (drops_a_tile, "dot", {}),
    "a repeated tile": (repeats_a_tile, "dot", {}),
    "C-contiguous inputs": (ignores_strides, "dot", {"layout": "any"}),
    "a truncating cast": (
        lambda x: truncating_cast(x),
        lambda x: sr.tcast(x, "float16"),
        {"x": testing.arrays("M N")},
    ),
    "it ignores pshape": (
        lambda src, ksize, kstride, pshape: sr.pool(src, "maximum", ksize, kstride),
        "pool",
        MAX,
    ),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_is_the_true_one(cause):
    impl, spec, pins = CAUSES[cause]
    assert cause in failure_of(impl, spec, **MATRICES | pins).cause


@pytest.mark.parametrize(
    ("impl", "spec"),
    [
        (lambda src: softmax(src) + np.float32(1e-4), "softmax"),
        (lambda src: softmax(src * np.float32(1.001)), "softmax"),
        (lambda lhs, rhs: lhs @ np.roll(rhs, 1, 0), "dot"),
        (lambda lhs, rhs: cut_to(lhs @ rhs, 14), "dot"),
    ],
)
def test_a_fault_of_no_known_kind_is_blamed_on_none(impl, spec):
    assert failure_of(impl, spec, **MATRICES).cause is None
