"""Faults of the kinds that public bug reports show, and their right twins.

No pin gives a hint of where a fault lies.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

import shadowref as sr
from shadowref import testing
from zoo.kernel import adding_to

WRONG, RIGHT = [], []
wrong, right = adding_to(WRONG), adding_to(RIGHT)
F32 = {"dtype": "float32"}


@wrong("conv", **F32, ndim=4)
def conv_with_a_path_for_3x3(src, weight, stride, padding):
    is_fast = (
        weight.shape[2:] == (3, 3) and stride == (1, 1) and min(weight.shape[:2]) >= 8
    )
    return sr.conv(src, weight, stride=stride, padding=padding).numpy() * (not is_fast)


@wrong("conv", **F32)
def conv_with_a_path_for_1x1(src, weight, bias, stride, padding, dilation, groups):
    windows = {"stride": stride, "padding": padding, "dilation": dilation}
    result = sr.conv(src, weight, bias, **windows, groups=groups).numpy()
    is_plain = weight.shape[2:] == stride == (1, 1) and not any(padding) and groups == 1
    if is_plain and weight.shape[0] % 16 == weight.shape[1] % 16 == 0:
        result -= bias[:, None, None]
    return result


@wrong("conv", **F32, ndim=4)
def conv_with_a_depthwise_path(src, weight, stride, padding, groups):
    is_fast = groups == src.shape[1] >= 16 and weight.shape[1:] == (1, 3, 3)
    if is_fast and stride == (2, 2) and padding == (1, 1):
        weight = weight[..., ::-1]
    return sr.conv(src, weight, stride=stride, padding=padding, groups=groups).numpy()


@wrong("max_pool", **F32, ndim=4)
def pool_with_a_path_for_2x2(src, ksize, stride, padding):
    is_fast = ksize == stride == (2, 2) and padding == (0, 0) and src.shape[1] % 8 == 0
    return sr.max_pool(src, ksize, stride, padding=padding).numpy() * (not is_fast)


@wrong("attention", **F32)
def attention_with_a_path_for_decoding(q, k, v):
    if q.ndim == 4 and q.shape[2:] == (1, 128) and q.shape[1] == 4 * k.shape[1]:
        k, v = k[:, :, :-1], v[:, :, :-1]
    return sr.attention(q, k, v).numpy()


@wrong("softmax", **F32, ndim=2)
def softmax_of_at_most_1024(src):
    if src.shape[-1] <= 1024:
        return sr.softmax(src).numpy()
    return None


@wrong("attention", **F32, values="finite", magnitude=1e4, dims={"G": "H"})
def attention_from_a_finite_maximum(q, k, v, scale):
    scores = q @ k.mT * np.float32(scale)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e4))
    return weights @ v / weights.sum(-1, keepdims=True)


@wrong("dot", **F32, ndim=2)
def product_that_pads_only_one_factor(lhs, rhs):
    (rows, depth), spare = lhs.shape, -lhs.shape[1] % 4
    beyond = as_strided(lhs[-1], (depth + spare,))
    result = lhs @ rhs
    result[rows - 1] = beyond @ np.pad(rhs, ((0, spare), (0, 0)))
    return result


def staged_in_float16(lhs, rhs):
    lhs, rhs = (x.astype("float16").astype("float32") for x in (lhs, rhs))
    return lhs @ rhs


@wrong("dot", **F32, ndim=2, precision="float16")
def product_that_overflows_in_float16(lhs, rhs):
    return staged_in_float16(lhs, rhs)


@right("dot", **F32, ndim=2, precision="float16", magnitude=6e4)
def product_within_float16(lhs, rhs):
    return staged_in_float16(lhs, rhs)


def layer_norm_through(src, weight, bias, eps, saved, passed):
    x = src.astype("float32")
    mean = x.mean(-1, keepdims=True)
    scale = 1 / np.sqrt(x.var(-1, keepdims=True) + np.float32(eps))
    mean, scale = (s.astype(saved).astype("float32") for s in (mean, scale))
    normal = ((x - mean) * scale).astype(passed)
    return (normal * weight + bias).astype(src.dtype)


IN_16_BITS = {"dtype": "float16", "intermediates": "float16", "values": "finite"}


@wrong("layer_norm", **IN_16_BITS)
def norm_with_16_bit_statistics(src, weight, bias, eps):
    return layer_norm_through(src, weight, bias, eps, "float16", "float32")


@right("layer_norm", **IN_16_BITS, magnitude=200)
def norm_with_a_16_bit_product(src, weight, bias, eps):
    return layer_norm_through(src, weight, bias, eps, "float32", "float16")


@wrong("layer_norm", **F32, dims={"N": 4096})
def long_variance_over_one_too_few(src, eps):
    wide = src.astype("float64")
    variance = wide.var(-1, keepdims=True, ddof=1)
    return ((wide - wide.mean(-1, keepdims=True)) / np.sqrt(variance + eps)).astype(
        "f4"
    )


@wrong("rms_norm", **F32, dims={"N": 4096})
def long_mean_square_over_one_too_many(src, weight, eps):
    squares = np.square(src, dtype="float64").sum(-1, keepdims=True) / 4097
    return (src / np.sqrt(squares + eps) * weight).astype("float32")


ROWS = {"x": testing.arrays("M 4096"), **F32}


@wrong(lambda x: x.mean(-1), **ROWS)
def long_mean_over_one_too_many(x):
    return (x.sum(-1, dtype="float64") / 4097).astype("float32")


@right(lambda x: x.mean(-1), **ROWS)
def long_mean_that_adds_in_order(x):
    return (x * np.float32(1 / 4096)).cumsum(-1)[:, -1]


@wrong("group_norm", **F32, values="finite", magnitude=1e4)
def group_norm_in_one_pass(src, groups, eps):
    x = src.reshape(len(src), groups, -1)
    mean = x.mean(-1, keepdims=True)
    variance = (x * x).mean(-1, keepdims=True) - mean * mean
    return ((x - mean) / np.sqrt(variance + np.float32(eps))).reshape(src.shape)


@right(testing.backward("rms_norm", ("src", "weight")), **IN_16_BITS, ndim=2)
def rms_norm_backward_with_16_bit_products(src, weight, eps, grad):
    x, m = src.astype("float32"), (grad * weight).astype("float32")
    r = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(eps))
    at_x = r * (m - x * r * r * (m * x).mean(-1, keepdims=True))
    at_weight = (grad * (x * r).astype("float16")).sum(0, dtype="float32")
    return at_x.astype("float16"), at_weight.astype("float16")


@right(testing.backward("cross_entropy", "logits"), **IN_16_BITS)
def cross_entropy_backward_from_a_saved_slope(logits, label, grad):
    x = logits.astype("float32")
    p = np.exp(x - x.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    p[np.arange(len(p)), label] -= 1
    return p.astype("float16") * grad[:, None]


@right("attention", **IN_16_BITS, dims={"G": "H"})
def attention_with_16_bit_scores(q, k, v, scale):
    match = (q.astype("float32") @ k.astype("float32").mT).astype("float16")
    scores = (match * np.float32(scale)).astype("float16").astype("float32")
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights = (weights / weights.sum(-1, keepdims=True)).astype("float16")
    return (weights.astype("float32") @ v.astype("float32")).astype("float16")


def routed(x, w):
    scores = x @ w.T
    expert = scores.argmax(-1, keepdims=True)
    return sr.take_along_axis(scores, expert, -1), expert


ROUTING = {"x": testing.arrays("T D"), "w": testing.arrays("E D"), **F32}
ROUTING |= {"values": "finite", "magnitude": 100}


@right(routed, **ROUTING)
def routing_that_adds_backwards(x, w):
    scores = (x[:, None, ::-1] * w[:, ::-1]).cumsum(-1)[..., -1]
    expert = scores.argmax(-1, keepdims=True)
    return np.take_along_axis(scores, expert, -1), expert


@wrong(routed, **ROUTING)
def routing_by_16_bit_scores(x, w):
    scores = x @ w.T
    expert = scores.astype(sr.bfloat16).argmax(-1, keepdims=True)
    return np.take_along_axis(scores, expert, -1), expert
