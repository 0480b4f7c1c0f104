"""Convolutions and pools, written without sight of the checker."""

import math

import numpy as np

from zoo.kernel import right, wrong

F32 = np.float32
IMAGES = {"dtype": "float32", "ndim": 4}


def tap_slices(tap, counts, stride, dilation):
    spans = zip(tap, counts, stride, dilation, strict=True)
    return (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in spans))


def with_bias(out, bias):
    return out + bias.astype(out.dtype).reshape(-1, *[1] * (out.ndim - 2))


def zero_padded(src, padding):
    return np.pad(src, [(0, 0), (0, 0), *((p, p) for p in padding)])


def convolved(padded, weight, stride, dilation, groups=1):
    """Multiply by a matrix of patches, in float32."""
    window, axes = weight.shape[2:], tuple(range(2, padded.ndim))
    reach = [(k - 1) * d + 1 for k, d in zip(window, dilation, strict=True)]
    views = np.lib.stride_tricks.sliding_window_view(padded.astype(F32), reach, axes)
    views = views[(..., *(slice(None, None, s) for s in (*stride, *dilation)))]
    counts = views.shape[2 : padded.ndim]
    columns = np.moveaxis(views, axes, [a + len(axes) for a in axes])
    columns = columns.reshape(len(padded), groups, -1, math.prod(counts))
    filters = weight.astype(F32).reshape(groups, len(weight) // groups, -1)
    return (filters @ columns).reshape(len(padded), -1, *counts)


@right("conv", dtype="bfloat16")
def conv_by_a_matrix_of_patches(src, weight, bias, stride, padding, dilation, groups):
    out = convolved(zero_padded(src, padding), weight, stride, dilation, groups)
    return with_bias(out, bias).astype(src.dtype)


@wrong("conv", **IMAGES)
def conv_halo_is_one_pixel_wide(src, weight, bias, stride, padding, dilation):
    """One ring of padding is cleared. Beyond it, clamped loads repeat the edge."""
    padded = np.pad(src, [(0, 0), (0, 0), *((p, p) for p in padding)], "edge")
    for axis, pad in enumerate(padding, 2):
        if pad:
            np.moveaxis(padded, axis, 0)[[pad - 1, -pad]] = 0
    return with_bias(convolved(padded, weight, stride, dilation), bias)


@wrong("conv", **IMAGES)
def conv_depthwise_interleaves_its_multiplier(src, weight, bias, padding, groups):
    """In the depthwise path, filter ``f`` reads channel ``f % C``."""
    if src.shape[1] == groups:
        src, groups = src[:, np.arange(len(weight)) % groups], len(weight)
    out = convolved(zero_padded(src, padding), weight, (1, 1), (1, 1), groups)
    return with_bias(out, bias)


@wrong("conv", dtype="float16", ndim=4)
def conv_adds_its_bias_for_each_channel_block(src, weight, bias, stride, padding):
    """Each block of 64 input channels starts its sum from the bias."""
    out = convolved(zero_padded(src, padding), weight, stride, (1, 1))
    blocks = -(-src.shape[1] // 64)
    return with_bias(out, bias.astype(F32) * blocks).astype(src.dtype)


def spread_out(src, weight, stride, padding, extra, dilation, groups=1, taps=None):
    """Scatter each tap's products, and crop the padding."""
    sizes, window = src.shape[2:], weight.shape[2:]
    axes = zip(sizes, window, stride, dilation, extra, strict=True)
    full = [(n - 1) * s + (k - 1) * d + 1 + e for n, k, s, d, e in axes]
    out = np.zeros((len(src), weight.shape[1] * groups, *full), F32)
    x = src.astype(F32).reshape(len(src), groups, -1, math.prod(sizes))
    filters = weight.astype(F32).reshape(groups, -1, *weight.shape[1:])
    for tap in np.ndindex(window) if taps is None else taps:
        products = filters[(..., *tap)].swapaxes(1, 2) @ x
        where = tap_slices(tap, sizes, stride, dilation)
        out[where] += products.reshape(len(src), -1, *sizes)
    return out[(..., *(slice(p, n - p) for p, n in zip(padding, full, strict=True)))]


@right("conv_transpose", dtype="float16")
def conv_transpose_scatters_tap_by_tap(
    src, weight, bias, stride, padding, output_padding, dilation, groups
):
    out = spread_out(src, weight, stride, padding, output_padding, dilation, groups)
    return with_bias(out, bias).astype(src.dtype)


@wrong("conv_transpose", **IMAGES)
def conv_transpose_fills_output_padding_with_bias(
    src, weight, bias, stride, padding, output_padding
):
    """The extra rows and columns should hold products that the padding cropped."""
    out = spread_out(src, weight, stride, padding, output_padding, (1, 1))
    for axis, extra in enumerate(output_padding, 2):
        if extra:
            np.moveaxis(out, axis, 0)[-extra:] = 0
    return with_bias(out, bias)


@wrong("conv_transpose", dtype="float32", ndim=3)
def conv_transpose_takes_stride_and_dilation_as_coprime(
    src, weight, bias, stride, padding, dilation
):
    """From an output's first tap it steps by the stride, not by stride / gcd."""
    period = stride[0] // math.gcd(stride[0], dilation[0])
    taps = [(t,) for t in range(weight.shape[2]) if t % stride[0] < period]
    out = spread_out(src, weight, stride, padding, (0,), dilation, taps=taps)
    return with_bias(out, bias)


def window_places(size, ksize, stride, pad, dilation=1, ceil_mode=False):
    """The positions that each window of one axis reads, as (windows, taps)."""
    room = size + 2 * pad - (ksize - 1) * dilation - 1
    count = (room + (stride - 1) * ceil_mode) // stride + 1
    if ceil_mode and (count - 1) * stride >= size + pad:
        count -= 1
    return np.arange(count)[:, None] * stride - pad + np.arange(ksize) * dilation


def each_axis(src, *settings, ceil_mode):
    """Yield each spatial axis, its extent and its windows' positions."""
    for axis, setting in enumerate(zip(*settings, strict=True), 2):
        size = src.shape[axis]
        yield axis, size, window_places(size, *setting, ceil_mode=ceil_mode)


def pooled_along(x, axis, places, reducer, fill):
    rows = np.moveaxis(x, axis, -1)
    inside = (places >= 0) & (places < x.shape[axis])
    windows = np.where(inside, rows.take(places, -1, mode="clip"), fill)
    return np.moveaxis(reducer(windows, -1), -1, axis)


@right("max_pool", dtype="bfloat16")
def max_pool_one_axis_at_a_time(src, ksize, stride, padding, dilation, ceil_mode):
    x = src.astype(F32)
    settings = ksize, stride, padding, dilation
    for axis, _, places in each_axis(src, *settings, ceil_mode=ceil_mode):
        x = pooled_along(x, axis, places, np.max, -np.inf)
    return x.astype(src.dtype)


@wrong("max_pool", **IMAGES)
def max_pool_clamps_a_dilated_start(src, ksize, stride, padding, dilation):
    """A window that starts in the padding moves to 0, off its own grid."""
    x, settings = src, (ksize, stride, padding, dilation)
    for axis, _, places in each_axis(src, *settings, ceil_mode=False):
        moved = places - np.minimum(places[:, :1], 0)
        moved = np.where(moved <= places[:, -1:], moved, -1)
        x = pooled_along(x, axis, moved, np.max, -np.inf)
    return x


def averaged(src, ksize, stride, padding, ceil_mode, counts_padding):
    """Sum along each axis and divide last. Each axis may count its padding."""
    x, divisor = src.astype(F32), np.ones((), F32)
    for axis, size, places in each_axis(
        src, ksize, stride, padding, ceil_mode=ceil_mode
    ):
        x = pooled_along(x, axis, places, np.sum, 0)
        pad = padding[axis - 2] * counts_padding[axis - 2]
        counts = ((places >= -pad) & (places < size + pad)).sum(-1, F32)
        divisor = np.multiply.outer(divisor, counts)
    return (x / divisor).astype(src.dtype)


@right("avg_pool", dtype="float16")
def avg_pool_sums_each_axis_and_divides_last(
    src, ksize, stride, padding, ceil_mode, count_include_pad
):
    counts_padding = [count_include_pad] * len(ksize)
    return averaged(src, ksize, stride, padding, ceil_mode, counts_padding)


@wrong("avg_pool", dtype="float32", ndim=5)
def avg_pool_always_counts_padding_in_depth(
    src, ksize, stride, padding, ceil_mode, count_include_pad
):
    counts_padding = [True, count_include_pad, count_include_pad]
    return averaged(src, ksize, stride, padding, ceil_mode, counts_padding)


def exact_bins(size, count):
    index = np.arange(count)
    return index * size // count, -(-(index + 1) * size // count)


def binned(src, output_size, bins):
    """Average along one axis after another, over the spans that ``bins`` gives."""
    x = src
    for axis, count in enumerate(output_size, 2):
        starts, ends = bins(src.shape[axis], count)
        places = starts[:, None] + np.arange((ends - starts).max())
        places = np.where(places < ends[:, None], places, -1)
        widths = (ends - starts).astype(F32).reshape(-1, *[1] * (x.ndim - axis - 1))
        x = pooled_along(x, axis, places, np.sum, 0) / widths
    return x


@right("adaptive_avg_pool", dtype="float32")
def adaptive_pool_as_a_mean_of_means(src, output_size):
    return binned(src, output_size, exact_bins)


@wrong("adaptive_avg_pool", **IMAGES)
def adaptive_pool_finds_its_bins_in_floats(src, output_size):
    """An edge that should be a whole number falls beside it, and widens a bin."""

    def bins(size, count):
        edges = np.arange(count + 1, dtype=F32) * (F32(size) / F32(count))
        ends = np.minimum(np.ceil(edges[1:]), size)
        return edges[:-1].astype(int), ends.astype(int)

    return binned(src, output_size, bins)


@wrong("adaptive_avg_pool", **IMAGES)
def adaptive_pool_bins_all_have_one_width(src, output_size):
    """Each bin is as wide as the first, though some should be one wider."""

    def bins(size, count):
        starts, ends = exact_bins(size, count)
        return starts, starts + ends[0]

    return binned(src, output_size, bins)
