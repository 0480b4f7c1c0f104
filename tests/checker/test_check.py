"""What ``testing.check`` hands to an implementation, accepts and refuses."""

import ctypes
import os
import pickle
import time
from functools import partial

import numpy as np
import pytest
from hypothesis import strategies as st
from properties import SPECS, sample

import shadowref as sr
from shadowref import testing
from shadowref.testing import Mismatch

check = partial(testing.check, seed=0, max_examples=40)
FLOATS = {"dtype": "float32", "ndim": 2}


def failure_of(*arguments, **options):
    with pytest.raises(Mismatch) as caught:
        check(*arguments, **options)
    return caught.value


@pytest.mark.parametrize(
    "name", [n for n in SPECS if n in sr.__all__ and n not in ("F", "make_exp")]
)
def test_our_own_kernels_pass_as_anyones_would(name):
    function = SPECS[name].build
    report = check(
        lambda **given: sr.evaluate(function(**given), backend="cython")[0],
        name,
        layout="any",
        max_examples=15,
    )
    assert report.examples > 0


def test_arguments_arrive_resolved_and_unnamed_ones_keep_their_defaults():
    seen = []

    def impl(src, reducer, ksize):
        seen.append((type(src), reducer, ksize))
        return sr.pool(src, reducer, ksize)

    report = check(impl, sr.pool, reducer=sr.red.sum, ksize=st.sampled_from([1, 2]))
    assert set(seen) == {(np.ndarray, "sum", (1, 1)), (np.ndarray, "sum", (2, 2))}
    assert report.examples == 40 > report.counts["NaN"] > 0
    assert "overlapping windows" not in report.counts


def test_fields_of_info_can_be_pinned_and_named():
    def impl(src, pool_size, stride_x):
        steps = sr.PadStrideInfo(stride_x=stride_x, round="CEIL")
        return sr.pooling_layer(src, sr.PoolingLayerInfo("MAX", pool_size, steps))

    assert check(impl, "pooling_layer", round="CEIL").counts["clipped windows"]


def test_a_custom_spec_is_bounded_through_all_its_steps():
    def spec(x, y):
        return sr.sum_rows(sr.op.exp(x) * y)

    operand = testing.arrays(shape=(5, 3))
    pins = {"x": operand, "y": operand, "dtype": "float32", "values": "finite"}
    assert "NaN" not in check(lambda x, y: (np.exp(x) * y).sum(0), spec, **pins).counts
    failure_of(lambda x, y: (np.exp(x) * y)[:-1].sum(0), spec, **pins)
    with pytest.raises(TypeError, match=r"y=testing\.arrays"):
        check(lambda x, y: x, spec, x=operand)


def test_a_custom_spec_may_name_its_arguments_as_it_likes():
    def spec(x, info, pshape):
        return sr.reshape(sr.pooling_layer(x, info), pshape)

    pins = {"x": np.ones((2, 2)), "info": sr.PoolingLayerInfo(), "pshape": (1, 1)}
    assert "1 of 1 elements" in str(failure_of(lambda x: x[:1, :1] + 1, spec, **pins))


def test_cases_give_the_arguments_of_the_public_function():
    for case in sample(
        testing.cases("dot", where=lambda c: c.expression.ndim == 2), 10
    ):
        assert sr.dot(**case.arguments).shape == case.expression.shape
        assert case.expression.ndim == 2


def test_unsupported_cases_are_counted_and_never_pass_for_a_run():
    def floats_only(src):
        if src.dtype.kind != "f":
            raise testing.Unsupported("floats only")
        return src[..., ::-1]

    report = check(floats_only, "mirror")
    assert report.examples == 40
    assert report.unsupported > 0
    with pytest.raises(ValueError, match=r"no example .* \(floats only\)"):
        check(floats_only, "mirror", dtype="int8", max_examples=5)


@pytest.mark.parametrize(
    ("impl", "spec", "options", "error", "message"),
    [
        (lambda image: 0, "mirror", {}, TypeError, "takes image"),
        (lambda src: 0, "miror", {}, ValueError, "Try mirror"),
        (lambda src: 0, "mirror", {"layuot": "any"}, TypeError, "layuot"),
        (lambda src: 0, "mirror", {"values": "nice"}, ValueError, "values='nice'"),
        (lambda src: 0, "mirror", {"ties": "some"}, ValueError, "ties='some'"),
        (lambda src: 0, "mirror", {"atol": -1}, ValueError, "atol=-1"),
        (lambda src: 0, "mirror", {"where": lambda case: False}, ValueError, "where"),
        (lambda src: 0, "softmax", {"dtype": "int8"}, ValueError, "int8"),
        ("mirror", lambda src: 0, {}, TypeError, "not callable"),
    ],
)
def test_misuse_is_an_error_and_not_a_mismatch(impl, spec, options, error, message):
    with pytest.raises(error, match=message):
        check(impl, spec, max_examples=3, **options)


def spoils_its_input(src):
    result = src[..., ::-1].copy()
    src[...] = 5
    return result


def overruns(src, out):
    out[...] = src[..., ::-1]
    np.lib.stride_tricks.as_strided(out, (out.size + 2,), (out.itemsize,))[-1] = 1


@pytest.mark.parametrize(
    ("impl", "options", "text"),
    [
        (lambda src: src[..., ::-1].astype(float), {}, "dtype float64, not float32"),
        (lambda src: src.ravel(), {}, "has shape (1,), not (1, 1)"),
        (lambda src: None, {}, "returned None"),
        (lambda src: 1 / 0, {}, "raised ZeroDivisionError"),
        (spoils_its_input, {}, "changed its input src"),
        (spoils_its_input, {"convert": np.array}, "changed its input src"),
        (overruns, {}, "2 elements past the end"),
        (lambda src, out: None, {}, "unwritten"),
    ],
)
def test_each_kind_of_failure_is_named(impl, options, text):
    assert text in " ".join(
        str(failure_of(impl, "mirror", **FLOATS, **options)).split()
    )


@pytest.mark.parametrize(
    ("misbehave", "text"),
    [
        (lambda: ctypes.string_at(0), "crashed, with SIGSEGV"),
        (lambda: os.kill(os.getpid(), 35), "crashed, with signal 35"),  # it has no name
        (lambda: os._exit(3), "exit status 3"),
        (lambda: time.sleep(60), "hung"),
    ],
)
def test_crashes_and_hangs_shrink_like_any_failure(misbehave, text):
    def impl(src):
        return misbehave() if src.size > 2 else src[::-1]

    error = failure_of(
        impl,
        "mirror",
        ndim=1,
        dtype="int8",
        src=testing.arrays(st.integers(1, 4)),
        isolate=0.5,
    )
    assert text in str(error)
    assert error.case.arguments["src"].shape == (3,)


def test_atol_and_accumulate_widen_the_bound_and_no_more():
    def nudged(src):
        return src[..., ::-1] + np.float32(0.01)

    def in_halves(src):
        return np.cumsum(src, 0, src.dtype)[-1]

    small = {
        "src": testing.arrays((2, 2), "float32"),
        "where": lambda case: (abs(case.arguments["src"]) < 99).all(),
    }
    check(nudged, "mirror", atol=0.011, **small)
    failure_of(nudged, "mirror", atol=0.009, **small)
    check(in_halves, "sum_rows", dtype="float16", ndim=2, accumulate="float16")
    failure_of(in_halves, "sum_rows", dtype="float16", ndim=2)


@pytest.mark.parametrize(
    ("gradient", "allowed"),
    [
        ([6, 0, 0, 0], True),
        ([0, 6, 0, 0], True),
        ([2, 2, 2, 0], True),
        ([1, 0, 5, 0], True),
        ([6, 6, 6, 0], True),
        ([0, 0, 0, 0], False),
        ([6, 6, 0, 0], False),
        ([9, -3, 0, 0], False),
        ([0, 0, 0, 6], False),
    ],
)
def test_any_ties_accepts_every_routing_and_nothing_else(gradient, allowed):
    e = sr.unpool([[7.0, 7, 7, 1]], [[7.0]], [[6.0]], "maximum", (1, 4))
    actual = np.array([gradient], float)
    if allowed:
        testing.assert_matches(actual, e, ties="any")
    else:
        with pytest.raises(Mismatch):
            testing.assert_matches(actual, e, ties="any")


def test_a_mismatch_pickles():
    error = pickle.loads(pickle.dumps(failure_of(lambda src: src, "mirror", **FLOATS)))
    assert error.case.expression.shape == error.actual.shape == (1, 2)


def test_assert_matches_looks_at_every_element():
    x = np.random.default_rng(0).normal(size=(6, 400, 500)).astype(np.float32)
    e = sr.pool(sr.op.tanh(x), "sum", 2)
    result = np.tanh(x).reshape(6, 200, 2, 250, 2).sum((2, 4))
    testing.assert_matches(result, e)
    result[1, 77, 123] += 1e-4
    with pytest.raises(
        Mismatch, match=r"(?s)1 of 300000.*At \[1, 77, 123\].*\[1,155,247\]"
    ):
        testing.assert_matches(result, e)
