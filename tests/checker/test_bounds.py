"""The judge on trial: bounds must reject wrong results, and say something often."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import find, settings
from properties import EVERYTHING, SPECS, cases, for_all, sample
from trees import trees

import shadowref as sr
from shadowref import op
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.bounds.rules import LENIENT, STRICT, Rules
from shadowref.casekit.specs import results_of
from shadowref.core.dtypes import is_code, is_float
from shadowref.core.graph import postorder

f16, f32 = np.float16, np.float32


def passes(actual, expression, rules=STRICT):
    actual = np.array(actual, expression.dtype).reshape(expression.shape)
    return not expected(expression, rules).wrong(actual).any()


def total(values, dtype):
    return sr.sum_rows(np.array(values, dtype)[:, None])


def highest(values):
    return sr.reduce_except_dim(f32([values]), "maximum", 0)


def layer(kind, size, **steps):
    return sr.PoolingLayerInfo(kind, (1, size), sr.PadStrideInfo(**steps))


CEIL = layer("AVG", 2, stride_x=2, round="CEIL")
RIGHT_AND_WRONG = {
    "a maximum starts from 0": (highest([-2, -1]), -1, 0),
    "a maximum starts from a finite number": (highest([-np.inf]), -np.inf, -3.4e38),
    "NaN is lost": (highest([1, np.nan]), -np.nan, 1),
    "a lone -0.0 is lost": (highest([-1, -0.0]), -0.0, 0.0),
    "a move loses -0.0": (sr.mirror(f32([-0.0])), -0.0, 0.0),
    "float16 is summed in float16": (total([2048, 1, 1], f16), 2050, 2048),
    "a tiny sum is 0": (total([1e-30, 2e-30], f32), 3e-30, 0),
    "a small term is dropped": (total([1, 1e-5], f32), 1.00001, 1),
    "an integer is off by 1": (total([2**62, 1], np.int64), 2**62 + 1, 2**62),
    "a tiny softmax is 0": (sr.softmax(f32([0, -50])), [1, 1.92875e-22], [1, 0]),
    "a result is NaN": (op.exp(f32([1])), np.e, np.nan),
    "exp is roughly right": (op.exp(f32([1])), np.e, 2.7183),
    "a product has half precision": (sr.dot(f32([1.0001]), f32([3])), 3.0003, 3),
    "a clipped window counts as whole": (
        sr.pooling_layer(f32([[1, 2, 3]]), CEIL),
        [1.5, 3],
        [1.5, 1.5],
    ),
    "L2 takes no mean": (sr.pooling_layer(f32([[3, 4]]), layer("L2", 2)), 3.535534, 5),
    "the last maximum takes the gradient": (
        sr.pooling_layer_grad(f32([[7, 7]]), f32([[5]]), layer("MAX", 2)),
        [5, 0],
        [0, 5],
    ),
}


@pytest.mark.parametrize("rules", [STRICT, LENIENT], ids=["strict", "lenient"])
@pytest.mark.parametrize("fault", RIGHT_AND_WRONG)
def test_known_faults_are_rejected(fault, rules):
    expression, right, wrong = RIGHT_AND_WRONG[fault]
    assert passes(right, expression, rules)
    assert not passes(wrong, expression, rules)


def test_either_zero_passes_after_a_tie():
    for tie in (highest([0.0, -0.0]), op.minimum(f32([0.0]), f32([-0.0]))):
        assert passes(0.0, tie)
        assert passes(-0.0, tie)
        assert expected(1 / tie).unspecified.all()


def test_any_order_of_summation_passes():
    @for_all(cases("sum_rows", dtype="float32", ndim=2, scale=1), examples=60)
    def _(case):
        rows = case.arguments["src"]
        for ordered in (rows, rows[::-1], np.sort(rows, axis=0)):
            with np.errstate(all="ignore"):
                assert passes(np.cumsum(ordered, axis=0)[-1], case.expression)


def test_a_narrow_accumulator_passes_only_when_declared():
    assert passes(2048, total([2048, 1, 1], f16), Rules(accumulate=np.dtype(f16)))


def test_only_a_lenient_check_accepts_a_fused_multiply_add():
    x = f32([1 + 2**-12])
    expression, fused = sr.Tensor(x) * x - 1, 2**-11 + 2**-24
    assert passes(fused, expression, LENIENT)
    assert not passes(fused, expression, STRICT)


def test_a_lenient_check_accepts_what_a_strict_one_expects():
    @for_all(trees(), examples=100)
    def _(tree):
        assert passes(expected(tree.root).value, tree.root, LENIENT)


def test_what_could_fall_either_way_is_unspecified():
    close = total([0.1, 0.2, 0.7], f32)
    overflowing = total([3e38, 3e38, -3e38], f32)
    for doubtful in (close < 1, close == 1, sr.tcast(close, int), overflowing):
        assert expected(doubtful).unspecified.all()
    for certain in (close < 2, close == 2, sr.tcast(close + 0.5, int)):
        assert expected(certain).is_exact


def test_depth_is_no_limit():
    expression = sr.Tensor([0.0])
    for _ in range(2000):
        expression = expression + 1
    assert passes(2000, expression)


def _spoilt(value):
    """Change every element by a little: 3%, or the lowest bit of an integer or code."""
    if is_code(value.dtype):
        return (np.asarray(value).view(np.uint8) ^ np.uint8(1)).view(value.dtype)
    if not is_float(value.dtype):
        return value ^ value.dtype.type(1)
    with np.errstate(all="ignore"):
        regular = np.isfinite(value) & (value != 0)
        return np.where(regular, value * 0.97, 1).astype(value.dtype)


def _assert_bounds_are_useful(expressions, unspecified_share):
    bounds = [expected(e) for e in expressions if e.size]
    assert np.mean([b.unspecified.mean() for b in bounds]) < unspecified_share
    # The rest are sums that cancel, and denormals, which 3% does not change.
    assert np.mean([b.wrong(_spoilt(b.value)).mean() for b in bounds]) > 0.7


@pytest.mark.parametrize("name", SPECS)
def test_bounds_of_drawn_cases_reject_spoilt_results(name):
    drawn = sample(cases(name, **EVERYTHING), 60)
    _assert_bounds_are_useful([e for case in drawn for e in results_of(case)], 0.2)


def test_bounds_of_drawn_trees_reject_spoilt_results():
    roots = [tree.root for tree in sample(trees(), 150)]
    _assert_bounds_are_useful(roots, 0.1)
    reads = [[x for node in postorder(root) for x in node._operands] for root in roots]
    assert sum(len(set(read)) < len(read) for read in reads) > 5  # shared nodes


def test_rare_conjunctions_come_up():
    reached = set()
    for case in sample(cases("pool", **EVERYTHING), 200):
        src, reducer, ksize, kstride, pshape = case.arguments.values()
        height, width = src.shape[-2:]
        has_floats = is_float(src.dtype)
        clipped = (pshape[1] - 1) * kstride[1] + ksize[1] > width
        situations = {
            "tall, and overlapping": height > 64 and kstride[0] < ksize[0],
            "wide, and clipped": width > 64 and clipped,
            "a large window of floats": ksize[0] * ksize[1] > 64 and has_floats,
            "a maximum of negatives": reducer == "maximum" and (src < 0).all(),
            "a strided float sum": reducer == "sum"
            and has_floats
            and not src.flags.c_contiguous,
            "NaN, and gaps": np.isnan(src).any() and kstride[1] > ksize[1],
            "no elements": src.size == 0,
        }
        reached |= {name for name, holds in situations.items() if holds}
    assert reached == set(situations)


def test_cases_are_not_near_repeats():
    drawn = sample(cases("mirror", ndim=4), 100)
    assert len({case.expression.shape for case in drawn}) > 0.7 * len(drawn)


def test_a_failure_shrinks_to_a_tiny_case():
    def maximum_from_zero_is_wrong(case):
        return (expected(case.expression).value < 0).any()

    drawn = cases("pool", reducer="maximum", pshape=None, dtype="float32")
    fixed = settings(database=None, derandomize=True)
    assert (
        find(drawn, maximum_from_zero_is_wrong, settings=fixed).expression.src.size < 3
    )


def test_importing_shadowref_does_not_import_hypothesis():
    script = "import sys, shadowref; sys.exit('hypothesis' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_one_axis_may_grow_while_another_shrinks():
    # In the order of the axes, this would pass through 2**32 elements.
    pooled = sr.adaptive_avg_pool(np.full((1, 1, 1, 2**16), 3, f32), (2**16, 1))
    assert passes(np.full(2**16, 3), pooled)
    assert not passes(np.full(2**16, 4), pooled)


def test_the_gradient_of_attention_may_overflow_with_its_saved_output():
    q, k = sr.Tensor(np.ones((1, 1, 1), f32)), np.ones((1, 3, 1), f32)
    v = np.full((1, 3, 1), -np.finfo(f32).max)
    gradient = sr.grad((sr.attention(q, k, v) * 1e-10).sum(), q)
    assert passes(np.nan, gradient, LENIENT)
