"""Cases aimed at the Cython back end's special loops, which chance seldom reaches.

``make coverage`` lists any that the cross-checks miss.
"""

import numpy as np
import pytest
from agreement import assert_within

import shadowref as sr
from shadowref.backends.cpu.sizes import scaled_down
from shadowref.casekit.bounds.evaluate import expected
from shadowref.expr.products.conv_weight_grad.reference import ConvWeightGradExp


def noise(*shape, dtype="f4"):
    return np.random.default_rng(shape).integers(-99, 99, shape).astype(dtype)


def assert_right(e):
    bound = expected(e)
    for block in 2, 16, 2048:
        with scaled_down(block):
            out = np.full(e.shape, 0x5B, e.dtype)
            assert_within(e.eval("cython", out=out).numpy(), bound, f"block={block}")


@pytest.mark.parametrize("dtype", ["i1", "i2", "f4", "f8"])
def test_rows_of_every_length_are_copied_whole(dtype):
    image = noise(3, 1030, dtype=dtype)
    for width in [*range(1, 70), 127, 128, 129, 255, 256, 257, 1023, 1024, 1025]:
        cut = sr.crop(image, (3, width), 0, 1).numpy("cython")
        np.testing.assert_array_equal(cut, image[:, 1 : 1 + width])


@pytest.mark.parametrize("dtype", ["f4", ">f4"])
@pytest.mark.parametrize("pad", [0, 2])
@pytest.mark.parametrize(("stride", "dilate"), [(1, 1), (2, 1), (1, (2, 3))])
def test_panels_of_patches(dtype, pad, stride, dilate):
    image = noise(3, 5, 13, 17, dtype=dtype)
    padded = sr.pad(image, pad) if pad else image
    patches = sr.unpack_patch2col(padded, (3, 2), stride, dilate)
    assert_right(sr.dot(noise(4, 30), patches))
    assert_right(sr.dot(noise(4, patches.shape[1]), patches.T))
    assert_right(sr.pack_col2patch(patches, padded.shape, (3, 2), stride, dilate))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_power_of_two_is_a_square(dtype):
    x = noise(50, dtype=dtype) / 7
    np.testing.assert_array_equal((sr.Tensor(x) ** 2).numpy("cython"), x * x)


def test_a_softmax_whose_rows_each_take_long():
    """Its tiles are cut within a row, so that Ctrl-C need not wait for one."""
    row = noise(2**15) / 50
    scores = sr.pool(np.broadcast_to(row, (2100, 2**15)), "maximum", (2100, 1), 1)
    assert_within(sr.softmax(scores).numpy()[0], expected(sr.softmax(row)), "cython")


def test_a_pool_whose_half_way_result_would_have_too_many_elements():
    tall = sr.pool(np.arange(8).reshape(2, 4), "sum", (1, 4), pshape=(2**62, 1))
    assert tall[:3].numpy("cython").tolist() == [[6], [22], [0]]
    assert tall[-2:].numpy("cython").tolist() == [[0], [0]]


@pytest.mark.parametrize(("size", "stride"), [(2, 1), (3, 2), (4, 4)])
def test_bands_of_a_tall_lazy_plane_fit_their_buffers(size, stride):
    """A band that is too tall spills into the scratch of the operand that fills it."""
    for width in 4, 8, 16, 31:
        lazy = sr.mirror(noise(90, width)) * 2 + sr.mirror(noise(90, width) + 1)
        assert_right(sr.pool(lazy, "sum", (size, 1), (stride, 1)))


def test_a_range_counts_on_past_the_reach_of_32_bits():
    vast = sr.range(0.5, 2.0**33, dtype="float64")
    around = vast[2**31 - 2 : 2**31 + 2].numpy("cython")
    assert around.tolist() == [2**31 + k + 0.5 for k in (-2, -1, 0, 1)]


@pytest.mark.parametrize("reducer", ["sum", "maximum"])
@pytest.mark.parametrize("size", [12, 13, 26, 27, 28, 80, 244])
def test_wide_windows_share_their_work(reducer, size):
    x = noise(2, 260, 250)
    assert_right(sr.pool(x[:, :3], reducer, (1, size), 1))
    assert_right(sr.pool(sr.pad(x[..., :5], 2), reducer, (size, 2), (2, 1)))


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
@pytest.mark.parametrize(("m", "k", "n"), [(2, 2, 2), (3, 3, 3), (4, 4, 4), (1, 5, 3)])
def test_a_batch_of_small_products(dtype, m, k, n):
    assert_right(sr.matmul(noise(70, m, k, dtype=dtype), noise(70, k, n, dtype=dtype)))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("plane", [(2, 2), (4, 6), (5, 7), (6, 35), (3, 66)])
def test_the_gradient_of_two_by_two_maxima(dtype, plane):
    x = noise(3, *plane, dtype=dtype) % 3  # so that windows have ties
    x.flat[::11] = np.nan
    info = sr.PoolingLayerInfo("MAX", 2, sr.PadStrideInfo(2, 2))
    grad = noise(3, plane[0] // 2, plane[1] // 2, dtype=dtype)
    assert_right(sr.pooling_layer_grad(x, grad, info))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_powers_that_are_products_and_a_scale_by_channel(dtype):
    x = sr.Tensor(noise(3, 3000, dtype=dtype) / 7)
    for exponent in -2, -1, 3, 4:
        assert_right(x**exponent)
    centre, scale, shift = noise(3, 3, 1, dtype=dtype)
    assert_right((x - centre) * scale + shift)


@pytest.mark.parametrize("rows", [700, 2**30], ids=["small table", "vast table"])
def test_few_gradients_for_each_row_of_a_table(rows):
    index, src = np.arange(600) * 173 % 300, noise(600, 40)
    wanted = np.zeros((300, 40), "f4")
    np.add.at(wanted, index, src)
    found = sr.take_grad(index, src, rows)[:300].numpy("cython")
    np.testing.assert_array_equal(found, wanted)


def test_an_index_of_one_column_adds_to_that_column_alone():
    index = np.array([3, 0, 3, 5, 3])[:, None]
    assert_right(sr.scatter_add(noise(6, 40), index, noise(5, 40), 0))


def test_ranks_are_written_to_an_array_with_gaps():
    rows = np.random.default_rng(0).permutation(60).reshape(3, 20).astype("f4")
    values, places = np.zeros((3, 40), "f4"), np.zeros((3, 40), "i8")
    sr.sort(rows).eval("cython", out=values[:, ::2])
    sr.argsort(rows).eval("cython", out=places[:, ::2])
    np.testing.assert_array_equal(values[:, ::2], np.sort(rows))
    np.testing.assert_array_equal(places[:, ::2], np.argsort(rows))


def test_the_log_of_a_sum_of_nothing():
    assert sr.logsumexp(noise(3, 0)).numpy("cython").tolist() == [-np.inf] * 3


def test_deeply_overlapping_windows_are_spread_one_axis_at_a_time():
    x = sr.Tensor(noise(2, 2, 15, 17))
    y = sr.pool(x, "sum", 6, 1)
    assert_right(sr.grad(y, x, noise(*y.shape)))
    assert_right(sr.unpool(x, y, noise(*y.shape), "sum", 6, 1))


def test_a_fraction_is_no_index():
    with pytest.raises(IndexError, match=r"holds 0\.5"):
        sr.take([1.0, 0.5], noise(2, 3)).eval("cython")


def test_operands_with_no_elements():
    assert_right(sr.pad_axes(noise(0, 3), ((1, 1), (0, 0)), value=5))
    q, v = noise(3, 0), sr.Tensor(noise(3, 2))
    attention = sr.attention(q, q, v, scale=1.0)
    assert_right(attention)
    assert_right(sr.grad(attention.sum(), v))
    conv = sr.conv(noise(0, 1, 5), noise(2, 1, 3))  # which `grad` itself would skip
    filters = ConvWeightGradExp(conv.src, conv, conv.windows, groups=1)
    np.testing.assert_array_equal(filters.numpy("cython"), np.zeros((2, 1, 3)))
    for e in sr.take([0], noise(0, 3)), sr.cross_entropy(noise(1, 0), [0]):
        with pytest.raises(IndexError, match="below 0"):
            e.eval("cython")


def test_channel_windows_that_lie_wholly_in_the_padding():
    pooled = sr.chpool(np.zeros((0, 2, 3), "f4"), "sum", 2, pad=1)
    np.testing.assert_array_equal(pooled.numpy("cython"), np.zeros((1, 2, 3)))
