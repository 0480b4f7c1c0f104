"""A pass that shows little says so, and a cause needs evidence."""

import ctypes
import functools
import time

import numpy as np
import pytest
from checking import MATRICES

import shadowref as sr
from shadowref import testing


def long_factors(rows):
    rng = np.random.default_rng(0)
    return (rng.standard_normal(s, np.float32) for s in [(rows, 2**18), (2**18, 1)])


def test_one_tight_row_does_not_vouch_for_the_others():
    a, b = long_factors(8)
    a[0, 1:] = 0
    result = np.zeros((8, 1), np.float32)
    result[0] = a[0, 0] * b[0]
    with pytest.warns(testing.Inconclusive, match="all zeros in 88% of its elements"):
        testing.assert_matches(result, sr.dot(a, b))


def test_one_tight_result_does_not_vouch_for_another():
    a, b = long_factors(1)
    expressions = sr.dot(a, b), sr.reduce_with_axis(a, "maximum", -1)
    with pytest.warns(testing.Inconclusive, match="all zeros"):
        testing.assert_matches((np.zeros((1, 1), np.float32), a.max(1)), expressions)


def test_a_file_of_loose_cases_is_inconclusive(tmp_path):
    a, b = long_factors(1)
    path, zeros = tmp_path / "cases.jsonl", np.zeros((1, 1), np.float32)
    assert testing.export("dot", path, n=2, lhs=a, rhs=b) == 1
    with pytest.warns(testing.Inconclusive, match="all zeros"):
        testing.judge(path, [zeros])
    with pytest.warns(testing.Inconclusive, match="all zeros"):
        testing.replay(path, lambda lhs, rhs: zeros)


def test_a_result_that_overwrote_its_operand_is_inconclusive():
    x = np.float32([[1, -2], [3, 4]])
    testing.assert_matches(x.T, sr.transpose(x))  # a view is a fair transpose
    testing.assert_matches(x, sr.stop_gradient(x))
    relu = sr.op.relu(x)
    x[...] = 7
    with pytest.warns(testing.Inconclusive, match="shares memory"):
        testing.assert_matches(x, relu)
    zeros = np.zeros((2, 2), np.float32)  # which their own norm matches
    with pytest.warns(testing.Inconclusive) as caught:
        testing.assert_matches(zeros, sr.layer_norm(zeros))
    assert any("shares memory" in str(warning.message) for warning in caught)


def refuse():
    raise ValueError("too long")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda: ctypes.string_at(0), "it crashed"),
        (lambda: time.sleep(60), "it hung"),
        (lambda: None, "it returned None"),
        (refuse, "it raised ValueError"),
    ],
)
def test_no_result_on_a_very_long_axis_is_a_failure(fault, words):
    def mirrored(src):
        return fault() if max(src.shape) > 1024 else src[..., ::-1]

    options = {"seed": 0, "max_examples": 30, "isolate": 0.5, "database": None}
    with pytest.raises(testing.Mismatch, match=words) as caught:
        testing.check(mirrored, "mirror", shrink=False, **options)
    assert "max_extent" in str(caught.value)
    assert "Unsupported" in str(caught.value)
    assert testing.check(mirrored, "mirror", max_extent=1024, **options).examples == 30


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
def test_running_out_of_memory_is_excused_only_on_a_very_long_axis(error):
    def mirrored(src, most=1024):
        if max(src.shape) > most:
            raise error
        return src[..., ::-1]

    report = testing.check(mirrored, "mirror", seed=0, max_examples=30)
    assert list(report.reasons) == ["on a very long axis, it ran out of memory"]
    with pytest.raises(testing.Mismatch):
        testing.check(functools.partial(mirrored, most=3), "mirror", seed=0)


def test_one_case_warns_too_if_its_bound_says_nothing():
    x = np.random.default_rng(0).standard_normal((2, 10**5), np.float32)
    with pytest.warns(testing.Inconclusive, match="10% high"):
        testing.check_case(
            lambda lhs, rhs: lhs @ rhs, "dot", {"lhs": x[:1], "rhs": x[1:].T}
        )


def test_a_spec_that_is_nan_gets_advice_that_helps():
    def spec(p):
        return (p * sr.op.log(p)).sum() / 3

    def entropy(p):
        return (p * np.log(p)).sum() / np.float32(3)

    options = {
        "dtype": "float32",
        "values": "finite",
        "magnitude": (0.01, 1),
        "seed": 0,
    }
    with pytest.warns(testing.Inconclusive, match=r"arrays\(shape, low=0\)"):
        testing.check(entropy, spec, p=testing.arrays(99), max_examples=3, **options)
    report = testing.check(entropy, spec, p=testing.arrays(99, low=0.01), **options)
    assert report.resolution < 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_a_forgotten_weight_is_not_stale_state(seed):
    pins = {"x": testing.arrays("T D"), "w": testing.arrays("D"), "dtype": "float32"}
    with pytest.raises(testing.Mismatch) as caught:
        testing.check(lambda x, w: x, lambda x, w: x * w, seed=seed, **pins)
    assert "stale" not in str(caught.value)


@pytest.mark.parametrize("seed", [0, 3])
def test_a_kept_failure_needs_witnesses_for_its_cause_too(tmp_path, seed):
    def unshifted(src):
        return np.exp(src) / np.exp(src).sum(-1, keepdims=True)

    for _ in "drawn", "kept":
        with pytest.raises(testing.Mismatch) as caught:
            testing.check(
                unshifted, "softmax", seed=seed, database=tmp_path, **MATRICES
            )
        assert caught.value.cause is None
    assert "kept in" in str(caught.value)


def test_a_misspelt_parameter_with_a_default_is_refused():
    with pytest.raises(TypeError, match="Did you mean transpose_right"):
        testing.check(lambda lhs, rhs, transpose_rigth=False: lhs @ rhs, "dot")


def test_max_extent_caps_dims():
    def product(lhs, rhs):
        return lhs @ rhs

    options = {"max_extent": 64, "max_examples": 20, "seed": 0, **MATRICES}
    dims = {"K": np.array([64, 4096])}
    assert testing.check(product, "dot", dims=dims, **options).largest == 64
    with pytest.raises(ValueError, match="above max_extent=64"):
        testing.check(product, "dot", dims={"K": 4096}, **options)


def test_a_second_fault_does_not_hide_the_cause_of_the_first():
    def pooled(src, ksize, kstride):
        windows = np.lib.stride_tricks.sliding_window_view(src, ksize)
        return windows[:: kstride[1], :: kstride[0]].max(axis=(2, 3), initial=0)

    with pytest.raises(testing.Mismatch) as caught:
        testing.check(pooled, "pool", reducer="maximum", seed=0, **MATRICES)
    assert caught.value.cause == "its maximum starts from 0"


def test_a_bool_times_itself_is_still_a_bool():
    flags = sr.Tensor([True, False])
    testing.assert_matches(np.array([True, False]), flags * flags)
