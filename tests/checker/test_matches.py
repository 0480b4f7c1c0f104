"""``assert_matches`` passes no wrong result in silence, at any size."""

import numpy as np
import pytest
from checking import attention, cut_to, layer_norm, passes, rms_norm

import shadowref as sr
from shadowref import testing


def factors(length, dtype="float32", rows=4):
    rng = np.random.default_rng(0)
    shapes = (rows, length), (length, rows)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def test_zeros_for_a_very_long_product_are_inconclusive():
    a, b = factors(262_144)
    with pytest.warns(testing.Inconclusive, match="all zeros.*statistical"):
        testing.assert_matches(np.zeros((4, 4), np.float32), sr.dot(a, b))


def test_ten_percent_high_is_inconclusive_or_fails_the_statistical_bound():
    a, b = factors(65_536)
    high = a @ b * np.float32(1.1)
    with pytest.warns(testing.Inconclusive, match="10% high"):
        report = testing.assert_matches(high, sr.dot(a, b))
    assert report.resolution > 0.1
    with pytest.raises(testing.Mismatch) as caught:
        testing.assert_matches(high, sr.dot(a, b), bound="statistical")
    assert "1.1 times" in caught.value.cause


def test_a_sum_that_is_exact_in_every_order_has_no_slack():
    a, b = map(np.sign, factors(65_536))
    report = testing.assert_matches(a @ b, sr.dot(a, b))
    assert (report.resolution, report.unspecified, report.largest) == (0, 0, 65_536)
    with pytest.raises(testing.Mismatch) as caught:
        testing.assert_matches(a[:, :-32] @ b[:-32], sr.dot(a, b))
    assert "leaves out terms 65504 to 65535" in caught.value.cause


def test_exactness_ends_where_the_accumulator_stops_counting():
    terms = np.float32([[2**24], [1], [1]])
    for total in 2**24, 2**24 + 2:  # in order, and from the end
        testing.assert_matches(np.float32([total]), sr.sum_rows(terms))
    terms[0] = 2**24 - 3
    with pytest.raises(testing.Mismatch):
        testing.assert_matches(np.float32([2**24 - 2]), sr.sum_rows(terms))


def test_the_statistical_bound_sees_rounded_operands():
    a, b = factors(4096, rows=16)
    testing.assert_matches(a @ b, sr.dot(a, b), bound="statistical")
    coarse = cut_to(a, 8) @ cut_to(b, 8)
    with pytest.raises(testing.Mismatch):
        testing.assert_matches(coarse, sr.dot(a, b), bound="statistical")
    options = {"bound": "statistical", "precision": "bfloat16"}
    testing.assert_matches(coarse, sr.dot(a, b), **options)


def test_the_statistical_bound_sees_a_float16_accumulator():
    a, b = factors(4096, "float16", rows=16)
    right = (a.astype(np.float32) @ b).astype(np.float16)
    testing.assert_matches(right, sr.dot(a, b), bound="statistical")
    narrow = np.cumsum(a[:, None] * b.T, -1, np.float16)[..., -1]
    with pytest.raises(testing.Mismatch) as caught:
        testing.assert_matches(narrow, sr.dot(a, b), bound="statistical")
    assert "summed in float16" in caught.value.cause


OFFSET_ROW = np.tile(np.float32([40000, 40001, 40002, 40003]), (1, 64))


def test_nan_is_no_layer_norm_of_a_row_on_an_offset():
    nans = np.full_like(OFFSET_ROW, np.nan)
    with pytest.raises(testing.Mismatch):
        testing.assert_matches(nans, layer_norm(sr.Tensor(OFFSET_ROW)))
    with pytest.raises(testing.Mismatch):
        testing.check(lambda x: nans, layer_norm, x=OFFSET_ROW, seed=0)


def test_a_run_that_constrains_nothing_says_so():
    huge = np.full((2, 4), 3e38, np.float32) * np.float32([1, -1, 1, -1])
    with pytest.warns(testing.Inconclusive, match="100% of the elements are unspec"):
        report = testing.check(lambda x: x * np.nan, layer_norm, x=huge, seed=0)
    assert report.unspecified == 1
    assert "unspecified: 100.0%" in str(report)


def test_too_much_atol_is_inconclusive():
    options = {"dtype": "float32", "values": "finite", "magnitude": 10, "atol": 2}
    with pytest.warns(testing.Inconclusive, match="Lower atol"):
        passes(lambda src: src * 0, "softmax", **options)


def test_a_result_that_has_to_be_zeros_is_not_inconclusive():
    x = -np.ones(5, np.float32)
    assert testing.assert_matches(np.zeros_like(x), sr.op.relu(x)).unspecified == 0


def test_float16_intermediates_may_be_kept_in_float32():
    x = sr.Tensor(np.float16([[200, 200]]))
    for right in 1, 0:  # in float16 itself the square overflows
        testing.assert_matches(np.full((1, 2), right, np.float16), rms_norm(x))
    with pytest.raises(testing.Mismatch):
        testing.assert_matches(np.float16([[2, 2]]), rms_norm(x))


def test_attention_may_round_its_weights_to_float16():
    q, k, v = (sr.Tensor(np.float16(x)) for x in ([[1]], [[0], [-1]], [[1], [-3]]))
    for right in -0.07587, -0.07574:
        testing.assert_matches(np.float16([[right]]), attention(q, k, v))
    with pytest.raises(testing.Mismatch):
        testing.assert_matches(np.float16([[-0.08]]), attention(q, k, v))


def test_attention_may_divide_last():
    q, k = sr.Tensor.zeros((1, 1)), sr.Tensor.zeros((2, 1))
    v = sr.Tensor(np.float32([[2e38, 1], [2e38, 1]]))
    report = testing.assert_matches(np.float32([[np.inf, 1]]), attention(q, k, v))
    assert report.unspecified == 0.5


@pytest.mark.parametrize("length", [2, 20_000])
def test_a_failure_names_the_callers_operands(length):
    inputs, weights = map(np.sign, factors(length))
    weights = weights.T.copy()
    with pytest.raises(testing.Mismatch) as caught:
        testing.assert_matches(inputs @ weights.T + 1, sr.dot(inputs, weights.T))
    assert "inputs" in str(caught.value)
    assert "weights.T" in str(caught.value)


def test_a_tuple_is_compared_result_by_result():
    x = np.float32([[1, 2], [3, 4]])
    both = sr.mirror(x), sr.sum_rows(x)
    testing.assert_matches((x[:, ::-1], x.sum(0)), both)
    with pytest.raises(testing.Mismatch, match="in result 1"):
        testing.assert_matches((x[:, ::-1], x.sum(1)), both)


def test_a_constant_may_keep_the_digits_that_it_was_written_with():
    q, k, v = map(np.float16, ([[1, 2, 3]], [[0, -1, 0], [-1, 3, 1]], [[1], [0]]))
    weight = 1 / (1 + np.exp(10 / np.sqrt(3)))
    formula = attention(*map(sr.Tensor, (q, k, v)))
    testing.assert_matches(np.float16([[weight]]), formula)

    tiny = np.float16([[1e-4, -1e-4]])  # beside these, 1e-8 matters, and is no float16
    x = sr.Tensor(tiny)
    wide = tiny / np.sqrt(np.float32(tiny) ** 2 + 1e-8)
    with pytest.warns(testing.Inconclusive):
        testing.assert_matches(np.float16(wide), x / sr.op.sqrt(x * x + 1e-8))

    near = np.float32([0.4851, 2])
    testing.assert_matches(
        np.float32(np.float64(near) - 0.485), sr.Tensor(near) - 0.485
    )
    with pytest.raises(testing.Mismatch):
        testing.assert_matches(near - np.float32(0.4850001), sr.Tensor(near) - 0.485)
