"""Norms, losses and convolutions."""

import numpy as np

from shadowref import op
from zoo.kernel import right, wrong

ROWS = {"dtype": "float32", "ndim": 2}
LONG = {"dtype": "float32", "ndim": 2, "dims": {"N": [4096, 8192]}}
IMAGES = {"dtype": "float32", "ndim": 4}


def row_mean(x):
    return x.mean(-1, keepdims=True)


def centred(x):
    distance = x - row_mean(x)
    return distance, row_mean(distance * distance)


@wrong("layer_norm", **ROWS)
def layer_norm_with_eps_outside_the_root(src, eps):
    distance, variance = centred(src)
    return distance / (np.sqrt(variance) + eps)


@wrong("layer_norm", **ROWS)
def layer_norm_with_an_unbiased_variance(src, eps):
    distance, variance = centred(src)
    n = src.shape[-1]
    return distance / np.sqrt(variance * n / max(n - 1, 1) + eps)


@wrong("layer_norm", **ROWS)
def layer_norm_in_one_pass(src, eps):
    variance = np.maximum(row_mean(src * src) - row_mean(src) ** 2, 0)
    return (src - row_mean(src)) / np.sqrt(variance + eps)


@wrong("layer_norm", **LONG, values="finite")
def layer_norm_of_long_rows_in_one_pass(src, eps):
    return layer_norm_in_one_pass(src, eps)


@right("layer_norm", **ROWS, max_extent=300)
def layer_norm_by_welfords_update(src, weight, bias, eps):
    mean, squares = np.zeros((2, len(src), 1), np.float32)
    for count, x in enumerate(src.T[..., None], 1):
        step = x - mean
        mean = mean + step / count
        squares = squares + step * (x - mean)
    return (src - mean) / np.sqrt(squares / src.shape[-1] + eps) * weight + bias


@right("layer_norm", **LONG)
def layer_norm_adds_one_by_one(src, weight, bias, eps):
    def mean(x):
        return x.cumsum(-1)[..., -1:] * np.float32(1 / x.shape[-1])

    scale = weight / np.sqrt(mean((src - mean(src)) ** 2) + eps)
    return src * scale + (bias - mean(src) * scale)


@wrong("rms_norm", dtype="float16", ndim=2)
def rms_norm_squares_in_half(src, eps):
    scale = (row_mean((src * src).astype("f4")) + eps) ** -0.5
    return (src * scale).astype(src.dtype)


@wrong("rms_norm", **LONG)
def rms_norm_loses_its_last_element(src, eps):
    return src / np.sqrt(
        (src[..., :-1] ** 2).sum(-1, keepdims=True) / src.shape[-1] + eps
    )


@right("rms_norm", dtype="bfloat16", ndim=2)
def rms_norm_rounds_before_the_weight(src, weight, eps):
    x = src.astype("f4")
    return (x / np.sqrt(row_mean(x * x) + eps)).astype(src.dtype) * weight


@wrong("group_norm", **IMAGES)
def group_norm_interleaves_its_groups(src, groups, eps):
    n, c, *rest = src.shape
    by_group = src.reshape(n, c // groups, groups, -1).swapaxes(1, 2)
    distance, variance = centred(by_group.reshape(n, groups, -1))
    out = (distance / np.sqrt(variance + eps)).reshape(by_group.shape)
    return out.swapaxes(1, 2).reshape(n, c, *rest)


@right("group_norm", **IMAGES)
def group_norm_as_rows(src, groups, weight, eps):
    distance, variance = centred(src.reshape(len(src), groups, -1))
    return (distance * (variance + eps) ** -0.5).reshape(src.shape) * weight[
        :, None, None
    ]


@wrong("batch_norm", **ROWS)
def batch_norm_forgets_eps(src, weight, bias, mean, var):
    return (src - mean) / np.sqrt(var) * weight + bias


@right("batch_norm", **ROWS)
def batch_norm_folded_into_a_scale_and_a_shift(src, weight, bias, mean, var, eps):
    scale = weight / np.sqrt(var + eps)
    return src * scale + (bias - mean * scale)


def log_sum(x):
    highest = x.max(-1, keepdims=True)
    return highest + np.log(np.exp(x - highest).sum(-1, keepdims=True))


@wrong("log_softmax", **ROWS)
def log_softmax_as_the_log_of_softmax(src):
    powers = np.exp(src - src.max(-1, keepdims=True))
    return np.log(powers / powers.sum(-1, keepdims=True))


@right("log_softmax", **ROWS)
def log_softmax_less_the_whole_log_sum(src):
    return src - log_sum(src)


@wrong("logsumexp", **ROWS)
def logsumexp_of_a_masked_row_is_nan(src):
    return np.where(src.max(-1) == np.inf, np.inf, log_sum(src)[:, 0])


@wrong("cross_entropy", **LONG)
def cross_entropy_skips_its_last_tile(logits, label):
    return log_sum(logits[:, :-32])[:, 0] - logits[np.arange(len(label)), label]


@wrong("cross_entropy", **ROWS)
def cross_entropy_ignores_only_negative_labels(logits, label, ignore_index):
    picked = logits[np.arange(len(label)), np.maximum(label, 0)]
    return np.where(label < 0, np.float32(0), log_sum(logits)[:, 0] - picked)


def correlated(src, weight, padding, dtype="f4"):
    padded = np.pad(src, [(0, 0), (0, 0), *((pad, pad) for pad in padding)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weight.shape[2:], (2, 3))
    return np.einsum("ncyxij,fcij->nfyx", windows.astype(dtype), weight.astype(dtype))


@wrong("conv", **IMAGES)
def conv_flips_its_filter(src, weight, padding):
    return correlated(src, weight[..., ::-1, ::-1], padding)


@wrong("conv", **IMAGES)
def conv_in_tf32(src, weight, padding):
    cut = [(x.view("u4") & 0xFFFFE000).view("f4") for x in (src, weight)]
    return correlated(*cut, padding)


@wrong("conv", dtype="int8", ndim=4)
def conv_of_integers_saturates(src, weight, padding):
    return correlated(src, weight, padding, "i8").clip(-128, 127).astype("i1")


@right("conv", **IMAGES, precision="tf32", values="finite")
def conv_in_tf32_that_says_so(src, weight, padding):
    return conv_in_tf32(src, weight, padding)


@wrong("F", op=op.gelu, dtype="float32")
def gelu_in_its_tanh_form(a):
    x = np.asarray(a, np.float64)
    gate = 1 / (1 + np.exp(-2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return np.asarray(np.where(gate == 0, -0.0, x * gate), np.float32)
