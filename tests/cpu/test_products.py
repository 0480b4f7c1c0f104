"""Each way of multiplying on the CPU. Small whole numbers make every sum exact."""

import numpy as np
import pytest
from agreement import assert_within, blocks
from hypothesis import strategies as st
from properties import for_all

import shadowref as sr
from shadowref import op
from shadowref.backends.cpu.sizes import scaled_down
from shadowref.casekit.bounds.evaluate import expected

any_block = blocks | st.just(2048)
DTYPES = "float32", "float64", "float16", "int8", "int32", "uint64"
#: How an operand may be given. Each keeps its values.
FORMS = {
    "dense": sr.Tensor,
    "turned": lambda a: sr.Tensor(a.T.copy()).T,
    "gaps": lambda a: sr.Tensor(a.repeat(2, -1)[..., ::2]),
    "backwards": lambda a: sr.Tensor(a[::-1].copy()[::-1]),
    "lazy": lambda a: sr.Tensor(a) * 1,
    "lazy, turned": lambda a: (sr.Tensor(a.T.copy()) * 1).T,
    "constant": sr.constant,
    "constant, turned": lambda a: sr.constant(a.T).T,
}


def whole_numbers(seed, shape, dtype, below=3):
    return np.random.default_rng(seed).integers(0, below, shape).astype(dtype)


def test_products_of_every_shape_and_form():
    extents = st.sampled_from([1, 2, 3, 5, 6, 7, 12, 13, 16, 17, 33, 64, 65, 81, 130])
    forms = st.sampled_from(list(FORMS))
    shapes = st.tuples(extents, extents | st.just(400), extents)

    @for_all(shapes, forms, forms, st.sampled_from(DTYPES), any_block, examples=900)
    def _(shape, left, right, dtype, block):
        rows, terms, columns = shape
        a = whole_numbers(0, (rows, terms), dtype)
        b = whole_numbers(1, (terms, columns), dtype)
        right_sums = (a.astype(np.int64) @ b.astype(np.int64)).astype(dtype)
        product = FORMS[left](a) @ FORMS[right](b)
        wider = np.full((rows, columns + 1), 7, dtype)
        with scaled_down(block), sr.use_backend("cython"):
            np.testing.assert_array_equal(product.numpy(), right_sums, strict=True)
            (op.maximum(product, 1)).eval(out=wider[:, :-1])
        np.testing.assert_array_equal(wider[:, :-1], np.maximum(right_sums, 1))
        assert (wider[:, -1] == 7).all()


@pytest.mark.parametrize("form", ["dense", "turned", "constant"])
@pytest.mark.parametrize("shape", [(301, 1500, 333), (3, 5000, 700), (700, 5000, 2)])
def test_the_bits_do_not_depend_on_the_number_of_threads(shape, form):
    rng, before = np.random.default_rng(0), sr.get_num_threads()
    a, b = rng.random(shape[:2], np.float32), rng.random(shape[1:], np.float32)
    product, results = a @ FORMS[form](b), set()
    try:
        for threads in 1, 2, 3, 7:
            sr.set_num_threads(threads)
            results.add(product.numpy("cython").tobytes())
    finally:
        sr.set_num_threads(before)
    assert len(results) == 1
    np.testing.assert_allclose(product.numpy(), a.astype(float) @ b, rtol=1e-5)


def test_a_very_long_sum_stays_accurate():
    tenths = np.broadcast_to(np.float32(0.1), (2, 3_000_000))
    np.testing.assert_allclose(
        (sr.Tensor(tenths) @ tenths.T).numpy(), 30_000, rtol=2e-5
    )


@st.composite
def chains(draw):
    """Draw three convolutions of constant filters, with maps and pools between."""
    axes, dtype = draw(st.integers(1, 2)), draw(st.sampled_from(DTYPES[:3]))
    small, channels = st.integers(1, 3), draw(st.sampled_from([1, 3, 16, 19]))
    shape = draw(small), channels, *(draw(st.integers(1, 9)) for _ in range(axes))
    x = sr.Tensor(whole_numbers(0, shape, dtype))
    for seed in range(3):
        groups = draw(st.sampled_from([1, channels])) if channels >= 16 else 1
        filters = channels if groups > 1 else draw(st.sampled_from([16, 19, 70]))
        sizes, strides, dilations = (
            tuple(draw(small) for _ in range(axes)) for _ in "sss"
        )
        spans = [(n - 1) * d + 1 for n, d in zip(sizes, dilations, strict=True)]
        least = [max(span - n, 0) for span, n in zip(spans, x.shape[2:], strict=True)]
        pads = [(draw(st.integers(0, 2)), n + draw(st.integers(0, 1))) for n in least]
        weight = whole_numbers(seed, (filters, channels // groups, *sizes), dtype) - 1
        bias = draw(st.sampled_from([None, whole_numbers(seed, filters, dtype)]))
        options = {"stride": strides, "dilation": dilations, "groups": groups}
        y = sr.conv(x, sr.constant(weight), bias, padding=pads, **options)
        x, channels = draw(st.sampled_from(FOLLOWERS))(y), filters
    return x


FOLLOWERS = [
    op.relu,
    lambda y: y.clip(-2, 3),
    lambda y: op.maximum(y, -1),
    lambda y: op.minimum(y, 1),
    lambda y: y.clip(-2, 2) + whole_numbers(5, y.shape, y.dtype),
    lambda y: (
        y.clip(-2, 2) * whole_numbers(5, (y.shape[1], *[1] * (y.ndim - 2)), y.dtype)
    ),
    lambda y: sr.max_pool(y, (3,) * (y.ndim - 2), 1, padding=1),
    lambda y: sr.avg_pool(y, (2,) * (y.ndim - 2), padding=1),
]


def test_chains_of_channels_last_convolutions():
    packed = []

    @for_all(chains(), any_block, examples=150)
    def _(chain, block):
        packed.append("prepared 3: transpose" in str(sr.make_plan(chain)))
        with scaled_down(block):
            assert_within(chain.numpy("cython"), expected(chain), "cython")

    # The rest have a convolution to one pixel, which becomes a product.
    assert sum(packed) > 0.7 * len(packed)


def test_the_channels_last_form_has_the_same_definition():
    x = sr.Tensor(whole_numbers(0, (1, 16, 3, 4), "float32"))
    for groups in 1, 16:
        weight = sr.Tensor(whole_numbers(1, (16, 16 // groups, 2, 3), "float32"))
        node = sr.conv(x, weight, np.ones(16, "float32"), padding=1, groups=groups)
        twin = node._channels_last(x.transpose(0, 2, 3, 1), *node._operands[1:])
        right = expected(node).value.transpose(0, 2, 3, 1)
        np.testing.assert_array_equal(twin.numpy("reference"), right)


@pytest.mark.parametrize("limits", [(0, 6), (np.nan, 6), (0, np.nan), (6, 0)])
def test_clipping_in_the_kernel_treats_nan_as_the_maps_do(limits):
    x = np.ones((1, 256, 2, 1), np.float32)
    x[0, 0, 0] = np.nan
    y = sr.conv(x, sr.constant(np.ones((256, 256, 1, 1), np.float32)))
    assert "prepared 1" in str(sr.make_plan(y))
    sums = np.broadcast_to(np.float32([[np.nan], [256]]), y.shape)
    right = np.minimum(np.maximum(sums, limits[0]), limits[1])
    np.testing.assert_array_equal(y.clip(*limits).numpy("cython"), right)


@st.composite
def sparse_convolutions(draw):
    """Draw a convolution to one pixel, or a transposed one with a wide last axis."""
    small, dtype = st.integers(1, 3), draw(st.sampled_from(DTYPES))
    batch, groups = draw(st.sampled_from([(), (1,), (3,)])), draw(st.integers(1, 2))
    extents = [draw(small) for _ in range(draw(small))]
    x = whole_numbers(0, (*batch, 2 * groups, *extents), dtype)
    bias = draw(st.sampled_from([None, whole_numbers(1, 3 * groups, dtype)]))
    given = draw(st.sampled_from([sr.Tensor, sr.constant]))
    if draw(st.booleans()):
        weight = whole_numbers(2, (3 * groups, 2, *extents), dtype)
        return sr.conv(x, given(weight), bias, groups=groups, stride=draw(small))
    others, wide = extents[1:], draw(st.integers(8, 9))
    sizes = *(draw(small) for _ in others), wide * draw(small)
    return sr.conv_transpose(
        x,
        given(whole_numbers(2, (2 * groups, 3, *sizes), dtype)),
        bias,
        stride=(*(draw(small) for _ in others), wide),
        padding=(*((0, 0) for _ in others), (draw(small) - 1, draw(small) - 1)),
        output_padding=draw(st.integers(0, 1)),
        groups=groups,
    )


def test_convolutions_that_are_rewritten_to_fill_the_lanes():
    @for_all(sparse_convolutions(), any_block, examples=200)
    def _(layer, block):
        with scaled_down(block):
            np.testing.assert_array_equal(
                layer.numpy("cython"), layer.numpy("reference")
            )
            np.testing.assert_array_equal(
                op.relu(layer).numpy("cython"), op.relu(layer).numpy("reference")
            )


def test_short_and_sparse_rows_are_not_convolved_as_they_are():
    images, filters = sr.Tensor.zeros((4, 8, 3, 3)), sr.Tensor.zeros((5, 8, 3, 3))
    assert "conv" not in str(sr.make_plan(sr.conv(images, filters)))
    frames, basis = sr.Tensor.zeros((2, 6, 10)), sr.Tensor.zeros((6, 1, 64))
    signal = sr.conv_transpose(frames, basis, stride=16)
    assert "conv_transpose float32[2, 16, 13]" in str(sr.make_plan(signal))
