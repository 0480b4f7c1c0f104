"""Norms, losses and attention, written without sight of the checker."""

import numpy as np

from zoo.kernel import right, wrong

F32 = np.float32
LOG2E, LN2 = F32(np.log2(np.e)), F32(np.log(2))
ROWS = {"dtype": "float32", "ndim": 2}
HEADS = {"dtype": "float32", "ndim": 4}
FINITE_HALVES = {"dtype": "float16", "ndim": 4, "values": "finite"}


def row_tiles(x, width):
    return [x[..., at : at + width] for at in range(0, x.shape[-1], width)]


def moments(x, axis=-1):
    mean = x.mean(axis, keepdims=True)
    return mean, np.square(x - mean).mean(axis, keepdims=True)


def standardised(x, mean, var, eps):
    return (x - mean) / np.sqrt(var + x.dtype.type(eps))


def per_channel(vector, src):
    return vector.reshape(-1, *[1] * (src.ndim - 2))


def finite_or_zero(peak):
    return np.where(np.isinf(peak), 0, peak)


def peak_and_log_total(x):
    peak = x.max(-1, keepdims=True)
    return peak, np.log(np.exp(x - peak).sum(-1, keepdims=True))


def at_label(x, label):
    return np.take_along_axis(x, label[:, None], -1)


@right("layer_norm", dtype="float32")
def layer_norm_merges_tiles_as_welford(src, weight, bias, eps):
    count, mean, squares = 0, F32(0), F32(0)
    for tile in row_tiles(src, 128):
        size = tile.shape[-1]
        tile_mean, tile_var = moments(tile)
        delta, share = tile_mean - mean, F32(size / (count + size))
        mean = mean + delta * share
        squares = squares + tile_var * size + delta * (delta * (share * count))
        count += size
    return standardised(src, mean, squares / count, eps) * weight + bias


@right("rms_norm", dtype="bfloat16")
def rms_norm_in_32_lanes(src, weight, eps):
    x = src.astype(F32)
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % 32)])
    lanes = np.square(padded).reshape(*x.shape[:-1], -1, 32).sum(-2)
    mean_square = lanes.sum(-1, keepdims=True) * F32(1 / x.shape[-1])
    inverse = 1 / np.sqrt(mean_square + F32(eps))
    return (x * inverse * weight.astype(F32)).astype(src.dtype)


@right("batch_norm", dtype="float16")
def batch_norm_of_halves_in_float64(src, weight, bias, eps):
    x = src.astype(np.float64)
    y = standardised(x, *moments(x, (0, *range(2, x.ndim))), eps)
    return (y * per_channel(weight, x) + per_channel(bias, x)).astype(src.dtype)


@wrong("layer_norm", **ROWS, dims={"N": [4096, 8192]})
def layer_norm_ignores_the_spread_between_chunks(src, weight, bias, eps):
    """Chunks of 4,096 add up their squares, each about its own mean."""
    squares = sum(moments(t)[1] * t.shape[-1] for t in row_tiles(src, 4096))
    mean = src.mean(-1, keepdims=True)
    return standardised(src, mean, squares / src.shape[-1], eps) * weight + bias


@wrong("layer_norm", **ROWS)
def layer_norm_centres_its_masked_lanes(src, weight, bias, eps):
    """Lanes beyond the row load 0, and each adds the mean's square."""
    mean, var = moments(src)
    if spare := -src.shape[-1] % 8:
        var = var + mean * mean * F32(spare / src.shape[-1])
    return standardised(src, mean, var, eps) * weight + bias


@wrong("rms_norm", dtype="bfloat16", ndim=2, dims={"N": [4096, 5120, 8192]})
def rms_norm_reduces_32_warps_at_most(src, weight, eps):
    """The mean is of the first 32 warps, which hold 128 elements each."""
    x = src.astype(F32)
    mean_square = np.square(x[:, :4096]).mean(-1, keepdims=True)
    y = standardised(x, 0, mean_square, eps)
    return (y * weight.astype(F32)).astype(src.dtype)


@wrong("rms_norm", dtype="float32")
def rms_norm_takes_eps_as_a_floor(src, weight, eps):
    mean_square = np.square(src).mean(-1, keepdims=True)
    return src / np.sqrt(np.maximum(mean_square, F32(eps))) * weight


@wrong("group_norm", dtype="float32", ndim=4)
def group_norm_pairs_straddle_groups(src, groups, weight, bias, eps):
    """Channels go in pairs, and both use the statistics of the first one's group."""
    batch, channels = src.shape[:2]
    group = (np.arange(channels) & ~1) // (channels // groups)
    mean, var = (m[:, group, None] for m in moments(src.reshape(batch, groups, -1)))
    y = standardised(src, mean, var, eps)
    return y * per_channel(weight, src) + per_channel(bias, src)


@wrong("batch_norm", dtype="float32", ndim=4)
def batch_norm_averages_the_variances_of_images(src, weight, bias, eps):
    means, variances = moments(src, (2, 3))
    y = standardised(src, means.mean(0), variances.mean(0), eps)
    return y * per_channel(weight, src) + per_channel(bias, src)


@right("log_softmax", dtype="float16")
def log_softmax_with_a_running_peak(src, axis):
    x = np.moveaxis(src, axis, -1).astype(F32)
    peak, total = F32(-np.inf), F32(0)
    for tile in row_tiles(x, 256):
        higher = np.maximum(peak, tile.max(-1, keepdims=True))
        shift = np.where(higher == -np.inf, 0, higher)
        fresh = np.exp(tile - shift).sum(-1, keepdims=True)
        peak, total = higher, total * np.exp(peak - shift) + fresh
    return np.moveaxis(x - peak - np.log(total), -1, axis).astype(src.dtype)


@right("cross_entropy", dtype="float32")
def cross_entropy_in_base_two(logits, label, ignore_index):
    ignored = label == ignore_index
    x = logits - logits.max(-1, keepdims=True)
    log_total = np.log2(np.exp2(x * LOG2E).sum(-1)) * LN2
    chosen = at_label(x, np.where(ignored, 0, label))[:, 0]
    return np.where(ignored, 0, log_total - chosen)


@wrong("log_softmax", **ROWS, dims={"N": [4096, 32000, 50257]})
def log_softmax_pads_its_last_chunk_with_zeros(src):
    """Only the path for rows of several chunks loads 0 for a missing logit."""
    spare = -src.shape[-1] % 128 if src.shape[-1] > 4096 else 0
    peak, log_total = peak_and_log_total(np.pad(src, [(0, 0), (0, spare)]))
    return src - peak - log_total


@wrong("logsumexp", dtype="float32")
def logsumexp_counts_tied_peaks_once(src):
    """To use log1p it leaves out the peak, and so all that equal it."""
    peak = src.max(-1, keepdims=True)
    others = np.where(src == peak, 0, np.exp(src - peak)).sum(-1)
    return peak[..., 0] + np.log1p(others)


@wrong("cross_entropy", dtype="float32", dims={"N": [32000, 50257]})
def cross_entropy_holds_labels_in_int16(logits, label):
    """A label from 32,768 up turns negative, and its row is taken as ignored."""
    label = label.astype(np.int16)
    peak, log_total = peak_and_log_total(logits)
    loss = log_total - (at_label(logits, np.maximum(label, 0)) - peak)
    return np.where(label < 0, 0, loss[:, 0])


@wrong("cross_entropy", dtype="float32")
def cross_entropy_clamps_the_log_probability(logits, label):
    peak, log_total = peak_and_log_total(logits)
    return np.minimum(log_total - (at_label(logits, label) - peak), 100)[:, 0]


def for_each_head(x, q):
    x = x.astype(F32)
    return x if q.ndim == 2 else np.repeat(x, q.shape[-3] // x.shape[-3], -3)


def scores_and_keep(q, k, mask=None, causal=False, scale=None):
    """The scores, with minus infinity for a hidden key, and which keys are seen."""
    scale = F32(q.shape[-1] ** -0.5 if scale is None else scale)
    scores = q.astype(F32) @ for_each_head(k, q).swapaxes(-1, -2) * scale
    queries, keys = scores.shape[-2:]
    keep = np.ones(scores.shape, bool)
    if causal:
        offset = keys - queries if causal == "lower_right" else 0
        keep &= np.tri(queries, keys, offset, bool)
    if mask is not None and mask.dtype == bool:
        keep &= mask
    elif mask is not None:
        scores = scores + mask.astype(F32)
    return np.where(keep, scores, -np.inf), keep


def mixed(weights, values, keep):
    """``weights @ values``, in which a hidden value has no effect."""
    if np.isfinite(values).all():
        return weights @ values
    terms = weights[..., None] * values[..., None, :, :]
    return np.where(keep[..., None], terms, 0).sum(-2)


def partial_result(scores, keep, values):
    peak = scores.max(-1, keepdims=True)
    weights = np.exp(scores - finite_or_zero(peak))
    return peak, weights.sum(-1, keepdims=True), mixed(weights, values, keep)


def split_keys(scores, keep, values, width):
    """The peaks, totals and unnormalised outputs of the splits, each stacked."""
    spans = [slice(at, at + width) for at in range(0, scores.shape[-1], width)]
    parts = [
        partial_result(scores[..., s], keep[..., s], values[..., s, :]) for s in spans
    ]
    return [np.stack(part) for part in zip(*parts, strict=True)]


def attended(scores, keep, q, v):
    _, total, out = partial_result(scores, keep, for_each_head(v, q))
    return np.where(total == 0, 0, out / total).astype(q.dtype)


@right("attention", dtype="float32")
def attention_splits_its_keys(q, k, v, mask, causal, scale):
    scores, keep = scores_and_keep(q, k, mask, causal, scale)
    keep &= scores != -np.inf
    width = max(-(-k.shape[-2] // 8), 16)
    peaks, totals, outs = split_keys(scores, keep, for_each_head(v, q), width)
    factors = np.exp(peaks - finite_or_zero(peaks.max(0)))
    total = (totals * factors).sum(0)
    return np.where(total == 0, 0, (outs * factors).sum(0) / total)


@right("attention", dtype="bfloat16", ndim=4, values="finite")
def attention_online_with_16_bit_weights(q, k, v, causal):
    scores, _ = scores_and_keep(q, k, causal=causal)
    values = for_each_head(v, q)
    peak, total, out = F32(-np.inf), F32(0), F32(0)
    for at in range(0, k.shape[-2], 128):
        tile = scores[..., at : at + 128]
        higher = np.maximum(peak, tile.max(-1, keepdims=True))
        shift = finite_or_zero(higher)
        fade = np.exp2((peak - shift) * LOG2E)
        weights = np.exp2((tile - shift) * LOG2E)
        peak, total = higher, total * fade + weights.sum(-1, keepdims=True)
        rounded = weights.astype(q.dtype).astype(F32)
        out = out * fade + rounded @ values[..., at : at + 128, :]
    return np.where(total == 0, 0, out * (1 / total)).astype(q.dtype)


@wrong("attention", **FINITE_HALVES, dims={"S": range(1024, 8193), "T": 1})
def attention_splits_drop_the_remainder(q, k, v):
    """The keys of each split are counted by a division that rounds down."""
    keys = k.shape[-2]
    used = keys - keys % -(-keys // 4096)
    return attended(*scores_and_keep(q, k[:, :, :used]), q, v[:, :, :used])


@wrong("attention", **FINITE_HALVES, causal="lower_right", dims={"S": [1024, 8192]})
def attention_compares_positions_in_half(q, k, v, causal):
    """Positions above 2,048 share their float16, so a query sees later keys."""
    scores, _ = scores_and_keep(q, k)
    queries, keys = scores.shape[-2:]
    last = np.arange(keys - queries, keys).astype(q.dtype)
    keep = np.arange(keys).astype(q.dtype) <= last[:, None]
    return attended(np.where(keep, scores, -np.inf), keep, q, v)


@wrong("attention", **HEADS, values="finite", dims={"S": [1024, 8192]})
def attention_merges_splits_by_their_peaks(q, k, v):
    """Splits of 4,096 keys are weighted by their peak, not their log-sum-exp."""
    peaks, totals, outs = split_keys(*scores_and_keep(q, k), for_each_head(v, q), 4096)
    factors = np.exp(peaks - peaks.max(0))
    return (outs / totals * factors).sum(0) / factors.sum(0)


@wrong("attention", **HEADS, values="finite")
def attention_leaves_its_bias_in_base_e(q, k, v, mask):
    """The scores are converted for exp2, and the float mask is not."""
    if mask.dtype != bool:
        mask = mask * LN2
    return attended(*scores_and_keep(q, k, mask), q, v)


@wrong("attention", **FINITE_HALVES)
def attention_masks_with_minus_ten_thousand(q, k, v, causal):
    """A hidden key wins if the scores that a query sees are lower still."""
    scores, keep = scores_and_keep(q, k, causal=causal)
    return attended(np.where(keep, scores, F32(-1e4)), keep, q, v)
