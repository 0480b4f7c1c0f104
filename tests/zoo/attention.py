"""Attention. One flash kernel, with a switch for each mistake."""

import numpy as np

from zoo.kernel import right, wrong
from zoo.norms import log_sum

HEADS = {"dtype": "float32", "ndim": 4, "values": "finite"}
LONG = HEADS | {"dims": {"B": 1, "G": 1, "S": [1024, 8192], "D": 64, "E": "D"}}


def flash(q, k, v, *, diagonal=None, tile=32, weights="f4", slip=None):
    repeats = q.shape[1] // k.shape[1]
    spread = np.tile if slip == "head" else None
    k, v = (
        spread(x, (1, repeats, 1, 1)) if spread else x.repeat(repeats, 1)
        for x in (k, v)
    )
    dtype, (q, k, v) = q.dtype, (x.astype("f4") for x in (q, k, v))
    queries, keys = q.shape[2], k.shape[2]
    highest = np.full((*q.shape[:3], 1), -np.inf, "f4")
    total, sums = np.zeros_like(highest), np.zeros((*q.shape[:3], v.shape[3]), "f4")
    for first in range(0, keys, tile):
        scores = q @ k[:, :, first : first + tile].mT * np.float32(q.shape[3] ** -0.5)
        if diagonal is not None:
            seen = np.tri(queries, scores.shape[3], diagonal - first, bool)
            scores = np.where(seen, scores, -np.inf)
        raised = np.maximum(highest, scores.max(-1, keepdims=True))
        shift = np.where(raised == -np.inf, 0, raised)
        factor, powers = np.exp(highest - shift), np.exp(scores - shift)
        total = total * (1 if slip == "total" else factor) + powers.sum(
            -1, keepdims=True
        )
        mixed = powers.astype(weights).astype("f4") @ v[:, :, first : first + tile]
        sums, highest = sums * (1 if slip == "sums" else factor) + mixed, raised
    return np.where(total == 0, 0, sums / total).astype(dtype)


@right("attention", **HEADS)
def flash_attention(q, k, v, causal):
    return flash(q, k, v, diagonal=0 if causal else None, tile=128)


@right("attention", **LONG)
def flash_attention_of_many_keys(q, k, v):
    return flash(q, k, v, tile=256)


@right("attention", **HEADS | {"dtype": "float16"}, causal="lower_right")
def flash_attention_with_half_weights(q, k, v):
    return flash(q, k, v, diagonal=k.shape[2] - q.shape[2], tile=128, weights="f2")


@wrong("attention", **HEADS)
def attention_never_rescales_its_values(q, k, v):
    return flash(q, k, v, slip="sums")


@wrong("attention", **HEADS)
def attention_never_rescales_its_total(q, k, v):
    return flash(q, k, v, slip="total", tile=64)


@wrong("attention", **HEADS)
def attention_reads_the_wrong_key_head(q, k, v):
    return flash(q, k, v, slip="head")


@wrong("attention", **HEADS, causal=True)
def attention_sees_one_key_ahead(q, k, v):
    return flash(q, k, v, diagonal=1)


@wrong("attention", **HEADS, causal=True)
def attention_aligned_to_the_other_corner(q, k, v):
    return flash(q, k, v, diagonal=k.shape[2] - q.shape[2])


@wrong("attention", **LONG)
def attention_of_floats_with_half_weights(q, k, v):
    return flash(q, k, v, tile=256, weights="f2")


@wrong("attention", **LONG)
def attention_loses_the_last_of_many_keys(q, k, v):
    return flash(q, k[:, :, :-1], v[:, :, :-1], tile=256)


@wrong(
    "attention", dtype="float32", ndim=4, causal=True, values="no-nan", magnitude=100
)
def attention_multiplies_a_masked_value_by_zero(q, k, v):
    return flash(q, k, v, diagonal=0)


@right("attention", **HEADS, dims={"G": "H"})
def attention_merges_splits_by_their_log_sums(q, k, v, scale):
    scores, parts, sums = q @ k.mT * np.float32(scale), [], []
    for first in range(0, k.shape[2], 256):
        split = scores[..., first : first + 256]
        sums.append(log_sum(split))
        parts.append(np.exp(split - sums[-1]) @ v[:, :, first : first + 256])
    sums = np.stack(sums, -1)
    return (np.exp(sums - log_sum(sums)) * np.stack(parts, -1)).sum(-1)
