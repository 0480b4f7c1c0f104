"""Backward kernels. They have lists of their own, since their specs are derived."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shadowref import testing
from zoo.kernel import adding_to

WRONG, RIGHT = [], []


def _declaring(kernels):
    return lambda spec, wrt, **pins: adding_to(kernels)(
        testing.backward(spec, wrt), **pins
    )


wrong, right = _declaring(WRONG), _declaring(RIGHT)
ROWS = {"dtype": "float32", "ndim": 2}
LONG = ROWS | {"dims": {"N": [4096]}}
HALF = {"dtype": "bfloat16", "ndim": 2}
SIGNALS = {"dtype": "float32", "ndim": 3}
HEADS = {"dtype": "float32", "ndim": 4, "values": "finite"}


def mean(x, axes=-1):
    return x.mean(axes, keepdims=True)


def total(x):
    return x.sum(-1, keepdims=True)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / total(powers)


def standardised(src, eps, axes=-1):
    distance = src - mean(src, axes)
    scale = 1 / np.sqrt(mean(distance * distance, axes) + eps)
    return distance * scale, scale


# Softmax and losses


@right("softmax", "src", **ROWS)
def softmax_multiplied_out(src, grad):
    p = softmax(src)
    return p * grad - p * total(p * grad)


@right("softmax", "src", **HALF)
def softmax_from_the_saved_output(src, grad):
    p = softmax(src.astype("f4")).astype(src.dtype).astype("f4")
    return (p * (grad - total(p * grad))).astype(src.dtype)


@right("softmax", "src", **HALF)
def softmax_recomputed_in_float32(src, grad):
    return softmax_multiplied_out(src.astype("f4"), grad.astype("f4")).astype(src.dtype)


@wrong("softmax", "src", **ROWS)
def softmax_without_the_divisors_term(src, grad):
    return softmax(src) * grad


@wrong("softmax", "src", **ROWS)
def softmax_as_a_sigmoid(src, grad):
    p = softmax(src)
    return p * (1 - p) * grad


@wrong("softmax", "src", **LONG)
def softmax_sums_only_2048_columns(src, grad):
    p = softmax(src)
    return p * (grad - total((p * grad)[:, :2048]))


@wrong("log_softmax", "src", **ROWS)
def log_softmax_weights_the_total(src, grad):
    p = softmax(src)
    return grad - p * total(p * grad)


@right("cross_entropy", "logits", **ROWS, values="finite")
def cross_entropy_from_the_saved_log_sum(logits, label, grad):
    top = logits.max(-1, keepdims=True)
    log_sum = top + np.log(total(np.exp(logits - top)))
    hot = label[:, None] == np.arange(logits.shape[1])
    return (np.exp(logits - log_sum) - hot) * grad[:, None]


@wrong("cross_entropy", "logits", **ROWS)
def cross_entropy_without_the_one(logits, grad):
    return softmax(logits) * grad[:, None]


@wrong("cross_entropy", "logits", **ROWS)
def cross_entropy_feeds_ignored_rows(logits, label, grad, ignore_index):
    hot = label[:, None] == np.arange(logits.shape[1])
    return (softmax(logits) - hot) * grad[:, None]


# Norms


@right("layer_norm", ("src", "weight", "bias"), **ROWS)
def layer_norm_recomputed(src, weight, grad, eps):
    x, scale = standardised(src, eps)
    g = grad * weight
    return (g - mean(g) - x * mean(g * x)) * scale, (grad * x).sum(0), grad.sum(0)


@right("layer_norm", "src", **LONG)
def layer_norm_as_one_affine_map(src, grad, eps):
    centre, (_, scale) = mean(src), standardised(src, eps)
    slope = (mean(grad) * centre - mean(grad * src)) * scale * scale * scale
    return scale * grad + slope * src + (-slope * centre - mean(grad) * scale)


@wrong("layer_norm", "src", **ROWS)
def layer_norm_without_the_means_term(src, grad, eps):
    x, scale = standardised(src, eps)
    return (grad - x * mean(grad * x)) * scale


@wrong("layer_norm", "src", **LONG)
def long_layer_norm_without_the_variances_term(src, grad, eps):
    return (grad - mean(grad)) * standardised(src, eps)[1]


@wrong("layer_norm", "src", **HALF, dims={"N": [1024]})
def bfloat16_layer_norm_without_the_means_term(src, grad, eps):
    wide = src.astype("f4"), grad.astype("f4")
    return layer_norm_without_the_means_term(*wide, eps).astype(src.dtype)


@wrong("layer_norm", "src", **ROWS)
def layer_norm_applies_the_weight_last(src, weight, grad, eps):
    x, scale = standardised(src, eps)
    return (grad - mean(grad) - x * mean(grad * x)) * scale * weight


@wrong("layer_norm", "weight", **ROWS)
def layer_norm_weight_skips_rows_after_64(src, grad, eps):
    return (grad * standardised(src, eps)[0])[:64].sum(0)


@right("rms_norm", "src", **ROWS)
def rms_norm_recomputed(src, weight, grad, eps):
    scale, g = 1 / np.sqrt(mean(src * src) + eps), grad * weight
    return scale * (g - src * scale * scale * mean(g * src))


@wrong("rms_norm", "src", **ROWS)
def rms_norm_forgets_eps_in_one_term(src, grad, eps):
    square = mean(src * src)
    return (grad - src * mean(grad * src) / (square + 1e-30)) / np.sqrt(square + eps)


@wrong("batch_norm", "src", **SIGNALS)
def batch_norm_as_in_inference(src, grad, eps):
    return grad * standardised(src, eps, (0, 2))[1]


@wrong("batch_norm", "src", **SIGNALS)
def batch_norm_divides_by_n_less_one(src, grad, eps):
    x, scale = standardised(src, eps, (0, 2))
    n = len(src) * src.shape[2]
    unbiased = mean(grad * x, (0, 2)) * n / max(n - 1, 1)
    return (grad - mean(grad, (0, 2)) - x * unbiased) * scale


# Windows and lookups


def _first(value):
    return int(np.ravel(value)[0])


def routed(src, grad, ksize, stride, choose, write):
    size, step, out = _first(ksize), _first(stride), np.zeros_like(src)
    places = choose(sliding_window_view(src, size, -1)[..., ::step, :])
    image, channel, window = np.indices(grad.shape)
    write(out, (image, channel, window * step + places), grad)
    return out


def first_maximum(windows):
    return windows.argmax(-1)


def last_maximum(windows):
    return windows.shape[-1] - 1 - windows[..., ::-1].argmax(-1)


@right("max_pool", "src", **SIGNALS)
def max_pool_by_saved_indices(src, grad, ksize, stride):
    return routed(src, grad, ksize, stride, first_maximum, np.add.at)


@right("max_pool", "src", **SIGNALS, ties="any")
def max_pool_to_the_last_tie(src, grad, ksize, stride):
    return routed(src, grad, ksize, stride, last_maximum, np.add.at)


@right("max", "src", **ROWS, axis=1, ties="any")
def max_to_the_first_tie(src, grad):
    return np.where(np.arange(src.shape[1]) == src.argmax(1)[:, None], grad[:, None], 0)


@wrong("max_pool", "src", **SIGNALS, ties="any")
def max_pool_overwrites(src, grad, ksize, stride):
    return routed(src, grad, ksize, stride, first_maximum, np.ndarray.__setitem__)


@wrong("max_pool", "src", **SIGNALS)
def max_pool_to_the_last_tie_unannounced(src, grad, ksize, stride):
    return max_pool_to_the_last_tie(src, grad, ksize, stride)


def stamped(shape, shares, step, write):
    """``shares`` has an array for each tap."""
    out = np.zeros(shape, np.float32)
    for tap, share in enumerate(shares):
        write(out[..., tap::step][..., : share.shape[-1]], share)
    return out


def _add(part, share):
    part += share


@right("avg_pool", "src", **SIGNALS)
def avg_pool_divides_last(src, grad, ksize, stride):
    return stamped(src.shape, [grad] * _first(ksize), _first(stride), _add) / _first(
        ksize
    )


@wrong("avg_pool", "src", **SIGNALS)
def avg_pool_overwrites(src, grad, ksize, stride):
    shares = [grad / _first(ksize)] * _first(ksize)
    return stamped(src.shape, shares, _first(stride), np.copyto)


def by_tap(weight, grad):
    return [np.einsum("fc,nfx->ncx", w, grad) for w in np.moveaxis(weight, -1, 0)]


@right("conv", ("src", "weight"), **SIGNALS, values="finite")
def conv_by_col2im(src, weight, grad, stride):
    step, size = _first(stride), weight.shape[-1]
    patches = sliding_window_view(src, size, -1)[..., ::step, :]
    at_weight = np.einsum("ncxk,nfx->fck", patches, grad)
    return stamped(src.shape, by_tap(weight, grad), step, _add), at_weight


@wrong("conv", "src", **SIGNALS)
def conv_overwrites(src, weight, grad, stride):
    return stamped(src.shape, by_tap(weight, grad), _first(stride), np.copyto)


@wrong("conv", "src", **SIGNALS)
def conv_flips_the_filter(src, weight, grad, stride):
    return stamped(src.shape, by_tap(weight, grad)[::-1], _first(stride), _add)


@wrong("conv", "weight", **SIGNALS)
def conv_weight_keeps_the_last_image(src, weight, grad, stride):
    return conv_by_col2im(src[-1:], weight, grad[-1:], stride)[1]


@wrong("take", "src", **ROWS)
def embedding_overwrites(index, src, grad):
    out = np.zeros_like(src)
    out[index.astype(int)] = grad
    return out


@wrong("F", "a", op=lambda a: a * (a > 0), dtype="float32")
def relu_passes_at_zero(a, grad):
    return grad * (a >= 0)


# Attention


def attention(q, k, v, grad, causal, *, saved=lambda x: x, mean_term=1, heads=np.sum):
    shared, scale = q.shape[1] // k.shape[1], q.shape[-1] ** -0.5
    keys, values = (np.repeat(x, shared, 1) for x in (k, v))
    seen = np.tri(q.shape[2], k.shape[2], dtype=bool) | (not causal)
    scores = np.where(seen, q @ keys.mT * scale, -np.inf)
    top = scores.max(-1, keepdims=True)
    p = np.exp(scores - (top + np.log(total(np.exp(scores - top)))))
    delta = total(grad * saved(saved(p) @ values)) * mean_term
    at_scores = saved(p * (grad @ values.mT - delta))
    by_key = at_scores.mT @ q * scale, saved(p).mT @ grad
    grouped = (x.reshape(*k.shape[:2], shared, *x.shape[2:]) for x in by_key)
    return at_scores @ keys * scale, *(heads(x, axis=2) for x in grouped)


@right("attention", ("q", "k", "v"), **HEADS)
def attention_from_the_output_and_log_sum(q, k, v, grad, causal):
    return attention(q, k, v, grad, causal)


@right("attention", ("q", "k", "v"), **HEADS | {"dtype": "bfloat16"})
def attention_with_bfloat16_factors(q, k, v, grad, causal):
    wide = (x.astype("f4") for x in (q, k, v, grad))
    found = attention(*wide, causal, saved=lambda x: x.astype(q.dtype).astype("f4"))
    return tuple(x.astype(q.dtype) for x in found)


@wrong("attention", "q", **HEADS)
def attention_without_the_divisors_term(q, k, v, grad, causal):
    return attention(q, k, v, grad, causal, mean_term=0)[0]


@wrong("attention", "k", **HEADS)
def attention_leaves_k_unscaled(q, k, v, grad, causal):
    return attention(q, k, v, grad, causal)[1] * q.shape[-1] ** 0.5


@wrong("attention", "v", **HEADS)
def attention_averages_shared_heads(q, k, v, grad, causal):
    return attention(q, k, v, grad, causal, heads=np.mean)[2]


@wrong("attention", "k", **HEADS | {"dtype": "bfloat16"})
def bfloat16_attention_skips_the_last_ragged_tile(q, k, v, grad, causal):
    whole = q.shape[2] // 32 * 32 or None
    q, grad = q[:, :, :whole], grad[:, :, :whole]
    return attention_with_bfloat16_factors(q, k, v, grad, causal)[1]


# Standardised values that the forward pass saved in 16 bits, as Llama's RMSNorm does


def weight_terms(src, grad, eps):
    x, g = src.astype("f4"), grad.astype("f4")
    standard = x / np.sqrt(mean(x * x) + np.float32(eps))
    return g * standard.astype(src.dtype).astype("f4")


@right("rms_norm", "weight", **HALF)
def rms_norm_weight_from_rounded_rows(src, weight, grad, eps):
    return weight_terms(src, grad, eps).sum(0).astype(src.dtype)


@wrong("rms_norm", "weight", **HALF)
def rms_norm_weight_summed_in_bfloat16(src, weight, grad, eps):
    return np.add.reduce(weight_terms(src, grad, eps).astype(src.dtype))
