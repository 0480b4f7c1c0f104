"""Values worked out by hand from the definitions, on every back end."""

import numpy as np
import pytest

import shadowref as sr
from shadowref import op

inf, nan = np.inf, np.nan
IMAGE = np.array([[1, 5, 2], [3, 4, 8], [0, 9, 6]], np.float32)


def f16(values):
    return np.array(values, np.float16)


def f32(values):
    return np.array(values, np.float32)


def i8(values):
    return np.array(values, np.int8)


def channels(values):
    return f32(values).reshape(-1, 1, 1)


def layer(kind, size, exclude=False, **steps):
    return sr.PoolingLayerInfo(kind, size, sr.PadStrideInfo(**steps), exclude)


CASES = {
    "max pool": (lambda: sr.pool(IMAGE, "maximum", 2, 1), f32([[5, 8], [9, 9]])),
    "min pool of rows": (
        lambda: sr.pool(IMAGE, "minimum", (1, 3)),
        f32([[1], [3], [0]]),
    ),
    "clipped and empty windows": (
        lambda: sr.pool(IMAGE, "maximum", 2, pshape=(1, 3)),
        f32([[5, 8, -inf]]),
    ),
    "max of negatives": (
        lambda: sr.pool(i8([[-2, -1]]), "maximum", (1, 2)),
        i8([[-1]]),
    ),
    "NaN in any place": (
        lambda: sr.pool(f32([[1, nan], [nan, 1]]), "maximum", (1, 2)),
        f32([[nan], [nan]]),
    ),
    "integer sums wrap": (lambda: sr.sum_rows(i8([[100], [100]])), i8([-56])),
    "float16 sums are wide": (
        lambda: sr.sum_rows(f16([[2048], [1], [1]])),
        f16([2050]),
    ),
    "a mean of float16 that would overflow": (
        lambda: sr.sum_rows(f16([[60000], [60000]])) * 0.5,
        f16([60000]),
    ),
    "unpool feeds every tie": (
        lambda: sr.unpool(f32([[2, 2]]), f32([[2]]), f32([[5]]), "maximum", (1, 2)),
        f32([[5, 5]]),
    ),
    "unpool selects and does not multiply": (
        lambda: sr.unpool(f32([[1, 2]]), f32([[2]]), f32([[inf]]), "maximum", (1, 2)),
        f32([[0, inf]]),
    ),
    "unpool of NaN": (
        lambda: sr.unpool(f32([[1, nan]]), f32([[nan]]), f32([[5]]), "maximum", (1, 2)),
        f32([[0, 0]]),
    ),
    "chpool's last window": (
        lambda: sr.chpool(channels([1, 2, 3]), "sum", 2, pad=0),
        channels([3, 5]),
    ),
    "chpool with more channels out than in": (
        lambda: sr.chpool(f32([1, 2, 10, 20]).reshape(2, 2, 1, 1), "sum", 2, pad=1),
        f32([1, 3, 2, 10, 30, 20]).reshape(2, 3, 1, 1),
    ),
    "chpool with a stride": (
        lambda: sr.chpool(channels([1, 2, 3, 4]), "sum", 2, 2, 0),
        channels([3, 7]),
    ),
    "chpool wider than its source": (
        lambda: sr.chpool(channels([1, 2]), "sum", 5),
        channels([3, 3]),
    ),
    "dilation in y only": (
        lambda: sr.unpack_patch2col(f32([[[1, 2], [3, 4], [5, 6]]]), 2, pdilate=(2, 1)),
        f32([[1], [2], [5], [6]]),
    ),
    "col2im with stride and dilation": (
        lambda: sr.pack_col2patch(f32([[1, 2], [10, 20]]), (1, 1, 5), (1, 2), 2, 2),
        f32([[[1, 0, 12, 0, 20]]]),
    ),
    "two vectors": (lambda: sr.dot(f32([1, 2]), f32([3, 4])), f32(11)),
    "a product of no terms": (
        lambda: sr.dot(f32(np.ones((1, 0))), f32(np.ones((0, 2)))),
        f32([[0, 0]]),
    ),
    "true division": (lambda: sr.Tensor(np.int32([7, -7])) / 2, np.array([3.5, -3.5])),
    "a comparison beyond the dtype": (
        lambda: sr.Tensor(np.uint8([0, 255])) < 300,
        np.array([True, True]),
    ),
    "signed against unsigned": (
        lambda: sr.Tensor(np.int64([-1, 2**62 + 1])) < np.uint64([0, 2**62 + 2]),
        np.array([True, True]),
    ),
    "negative integer powers": (
        lambda: op.power(i8([2, 1, -1, -1, 0]), i8([-1, -5, -3, -2, -1])),
        i8([0, 1, -1, 1, 0]),
    ),
    "special powers": (
        lambda: op.power(f32([-2, -inf, 0, nan, 1]), f32([3, 0.5, -1, 0, nan])),
        f32([-8, inf, inf, 1, 1]),
    ),
    "integer reciprocals": (
        lambda: op.reciprocal(i8([0, 1, -1, 5])),
        i8([0, 1, -1, 0]),
    ),
    "relu": (lambda: op.relu(f32([nan, -inf, 2])), f32([nan, 0, 2])),
    "sigmoid's ends": (lambda: op.sigmoid(f32([-1e30, 0, 1e30])), f32([0, 0.5, 1])),
    "softrelu's ends": (lambda: op.softrelu(f32([-1e30, 1e30])), f32([0, 1e30])),
    "softmax of large scores": (lambda: sr.softmax(f32([3e38, 3e38])), f32([0.5, 0.5])),
    "denormals survive": (lambda: sr.Tensor(f32([1e-45])) * 2, f32([3e-45])),
    "no FMA": (  # the product is 1 + 2**-11 + 2**-24, which rounds before the sum
        lambda: (
            sr.Tensor(f32([1 + 2**-12] * 40)) * (1 + 2**-12) - f32([1 + 2**-11] * 40)
        ),
        f32([0] * 40),
    ),
    "casts saturate": (
        lambda: sr.tcast(f32([nan, inf, -inf, -1.9, 2.0**31]), "int32"),
        np.int32([0, 2**31 - 1, -(2**31), -1, 2**31 - 1]),
    ),
    "float64 rounds once to float16": (
        lambda: sr.tcast(np.array([2049 + 1e-9, 2049, 65519.9, 65520]), "float16"),
        f16([2050, 2048, 65504, inf]),
    ),
    "a clipped average": (
        lambda: sr.pooling_layer(
            f32([[1, 2, 3]]), layer("AVG", (1, 2), stride_x=2, round="CEIL")
        ),
        f32([[1.5, 3]]),
    ),
    "padding counted": (
        lambda: sr.pooling_layer(f32([[6, 12]]), layer("AVG", (1, 3), pad_x=1)),
        f32([[6, 6]]),
    ),
    "padding excluded from a window wider than the data": (
        lambda: sr.pooling_layer(f32([[6, 12]]), layer("AVG", (1, 3), True, pad_x=1)),
        f32([[9, 9]]),
    ),
    "halves round away from zero": (
        lambda: sr.pooling_layer(i8([[127, 126], [-1, -2]]), layer("AVG", (1, 2))),
        i8([[127], [-2]]),
    ),
    "L2 is a root mean square": (
        lambda: sr.pooling_layer(f32([[1, 7]]), layer("L2", (1, 2))),
        f32([[5]]),
    ),
    "the first NaN takes the gradient": (
        lambda: sr.pooling_layer_grad(
            f32([[9, nan, nan]]), f32([[inf]]), layer("MAX", (1, 3))
        ),
        f32([[0, inf, 0]]),
    ),
    "an L2 gradient outside every window": (
        lambda: sr.pooling_layer_grad(
            f32([[0, inf, 2]]), f32([[1, 1]]), layer("L2", 1, stride_x=2)
        ),
        f32([[0, 0, 1]]),
    ),
    "steps beyond a machine word": (
        lambda: sr.pool(IMAGE, "sum", 2, (2**32 + 2, 2**70), pshape=(2, 2)),
        f32([[13, 0], [0, 0]]),
    ),
    "patch steps beyond a machine word": (
        lambda: sr.unpack_patch2col(
            IMAGE[None], (1, 2), (2**32 + 2, 2**70), (2**70, 2)
        ),
        f32([[1], [2]]),
    ),
    "ch_unpool with more channels pooled than given": (
        lambda: sr.ch_unpool(
            channels([0, 0]), *[channels([1, 2, 4])] * 2, "sum", 2, pad=1
        ),
        channels([3, 6]),
    ),
    "ch_unpool with fewer": (
        lambda: sr.ch_unpool(
            f32(np.zeros((2, 3, 1, 1))),
            *[f32([1, 2, 10, 20]).reshape(2, 2, 1, 1)] * 2,
            "sum",
            2,
            pad=0,
        ),
        f32([1, 3, 2, 10, 30, 20]).reshape(2, 3, 1, 1),
    ),
    "ch_unpool at rank 3": (
        lambda: sr.ch_unpool(
            channels([0, 0, 0]), *[channels([1, 2])] * 2, "sum", 2, pad=0
        ),
        channels([1, 3, 2]),
    ),
    "ch_unpool at rank 5": (
        lambda: sr.ch_unpool(*[f32([1, 2, 3, 4]).reshape(2, 1, 2, 1, 1)] * 3, "sum", 1),
        f32([1, 2, 3, 4]).reshape(2, 1, 2, 1, 1),
    ),
    "a range downwards": (
        lambda: sr.range(3, 0, -1, dtype="int32"),
        np.int32([3, 2, 1]),
    ),
    "a range counts before rounding": (
        lambda: sr.range(0, 0.3, 0.1),
        f32([0, 0.1, 0.2]),
    ),
    "an empty range": (lambda: sr.range(3, 0), f32([])),
    "a range at the top of uint64": (
        lambda: sr.range(2**64 - 1, 2**64 - 4, -2, dtype="uint64"),
        np.uint64([2**64 - 1, 2**64 - 3]),
    ),
    "an odd number of reals": (
        lambda: sr.complex_pad_imag(f32([1, 2, 3])),
        f32([1, 0, 2, 0, 3, 0]),
    ),
    "a quotient of huge numbers": (
        lambda: sr.complex_div_cc(f32([2.0**100, 0]), f32([2.0**100, 2.0**100])),
        f32([0.5, -0.5]),
    ),
    "concat of vectors that promote": (
        lambda: sr.concat(i8([1]), f16([0.5]), 0),
        f16([1, 0.5]),
    ),
    "a matrix times a vector": (lambda: sr.dot(IMAGE, f32([1, 0, 1])), f32([3, 11, 6])),
    "softmax of the last of three axes": (
        lambda: sr.softmax(f32([[[0, 0]]])),
        f32([[[0.5, 0.5]]]),
    ),
    "the first NaN is the extreme": (
        lambda: sr.reduce_with_axis(
            f32([[1, nan, nan], [-inf] * 3]), "maximum", 1, return_index=True
        ),
        np.int64([1, 0]),
    ),
    "a fractional mask of integers": (
        lambda: sr.mask([0.5], i8([[4, 7]])),
        i8([[2, 3]]),
    ),
    "padding of nothing": (
        lambda: sr.pad(f32(np.ones((0, 1))), (1, 0), value=7),
        f32([[7], [7]]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_literal(name, backend):
    build, expected = CASES[name]
    np.testing.assert_array_equal(build().numpy(backend), expected, strict=True)


def test_moves_keep_the_sign_of_zero(backend):
    moved = sr.mirror(sr.pad(sr.Tensor(f32([[-0.0, 0.0]])).T * 1, 0)).numpy(backend)
    assert np.signbit(moved).tolist() == [[True], [False]]


def test_every_float16_survives_widening_and_narrowing(fast_backend):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    wide = sr.tcast(halves, "float32").numpy(fast_backend)
    with np.errstate(invalid="ignore"):  # on Arm, NumPy warns of the signalling NaNs
        np.testing.assert_array_equal(wide, halves.astype(np.float32))
    with np.errstate(all="ignore"):
        between = np.concatenate([wide, (wide[1:] + wide[:-1]) / 2, wide * 1.0003])
        expected = between.astype(np.float16)
    np.testing.assert_array_equal(sr.tcast(between, "f2").numpy(fast_backend), expected)


def test_documented_attributes():
    x = np.zeros((2, 3, 5, 7), np.float32)
    moved = sr.transpose(x, (0, 2, 3, 1))
    assert (moved.dst_in_src_stride, moved.src_stride) == ((105, 7, 1, 35), 7)

    wide = sr.broadcast_multi_axes(np.zeros((1, 3, 1, 1)), (2, 0), (5, 2))
    assert (wide.axesnum, wide.last, wide.dst_last) == (2, 1, 1)
    assert (wide.sizes, wide.trailings) == ((2, 5, 1, 1), (15, 1, 1, 1))

    pooled = sr.pool(x, "maximum", (2, 3), (1, 2))
    back = sr.unpool(x, pooled, pooled, "maximum", (2, 3), (1, 2))
    assert (back.pshape_y, back.pshape_x, back.data_pooled is pooled) == (4, 3, True)
    assert (back.ksize_y, back.ksize_x, back.kstride_y, back.kstride_x) == (2, 3, 1, 2)
