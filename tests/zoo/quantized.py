"""Quantisers, products of codes, rotary positions and caches."""

import ml_dtypes
import numpy as np

import shadowref as sr
from shadowref import testing
from zoo.kernel import right, wrong

F32, FLOAT8 = np.float32, ml_dtypes.float8_e4m3fn
INT4 = {"dtype": "float32", "rhs_dtype": "int4", "rhs_block": 32}
BOTH_FLOAT8 = {
    "lhs_dtype": FLOAT8,
    "rhs_dtype": FLOAT8,
    "lhs_block": 128,
    "rhs_block": 128,
}
DECODING = {"dtype": "float32", "values": "finite", "ndim": 4, "causal": "lower_right"}


def spread(scale, block, terms):
    return scale[..., np.arange(terms) // block].astype(F32)


def decoded(codes, scale, block):
    return codes.astype(F32) * spread(scale, block, codes.shape[-1])


def block_sums(lhs, rhs, block):
    """Return the sums of each block's products, as (M, N, blocks)."""
    lhs, rhs, starts = lhs.astype(F32), rhs.astype(F32), range(0, lhs.shape[1], block)
    return np.stack(
        [lhs[:, k : k + block] @ rhs[:, k : k + block].T for k in starts], 2
    )


@right("scaled_matmul", **INT4)
def int4_product_scales_each_blocks_sum(lhs, rhs, rhs_scale, rhs_block):
    return (block_sums(lhs, rhs, rhs_block) * rhs_scale).sum(2)


@right("scaled_matmul", **INT4 | {"rhs_dtype": "uint4"}, values="finite")
def uint4_product_takes_zero_points_off_last(
    lhs, rhs, rhs_scale, rhs_zero_point, rhs_block
):
    totals = block_sums(lhs, np.ones_like(lhs[:1]), rhs_block)
    sums = block_sums(lhs, rhs, rhs_block) - totals * rhs_zero_point.astype(F32)
    return (sums * rhs_scale).sum(2)


@right("scaled_matmul", **INT4 | {"dtype": "bfloat16"})
def int4_product_decodes_to_bfloat16(lhs, rhs, rhs_scale, rhs_block):
    weights = decoded(rhs, rhs_scale, rhs_block).astype(lhs.dtype)
    return (lhs.astype(F32) @ weights.astype(F32).T).astype(lhs.dtype)


@right("scaled_matmul", dtype="float32", **BOTH_FLOAT8)
def float8_product_multiplies_the_two_scales(lhs, rhs, lhs_scale, rhs_scale):
    return (block_sums(lhs, rhs, 128) * (lhs_scale[:, None] * rhs_scale)).sum(2)


@wrong("scaled_matmul", **INT4 | {"rhs_block": 16})
def int4_product_overruns_a_last_block_of_16(lhs, rhs, rhs_scale):
    """Its tile of 32 terms wraps around into the start of the row."""
    terms = np.arange(-(-lhs.shape[1] // 32) * 32) % lhs.shape[1]
    terms = terms if lhs.shape[1] % 32 == 16 else slice(None)
    return lhs[:, terms] @ decoded(rhs, rhs_scale, 16)[:, terms].T


@wrong("scaled_matmul", dtype="float32", **BOTH_FLOAT8)
def float8_product_keeps_only_a_scales_exponent(lhs, rhs, lhs_scale, rhs_scale):
    rhs_scale = 2 ** np.floor(np.log2(rhs_scale))
    return float8_product_multiplies_the_two_scales(lhs, rhs, lhs_scale, rhs_scale)


@wrong("scaled_matmul", **INT4)
def int4_product_reads_a_scale_past_the_end(lhs, rhs, rhs_scale, rhs_block):
    """It multiplies that by 0."""
    flat = np.lib.stride_tricks.as_strided(rhs_scale, (rhs_scale.size + 1,), (4,))
    return lhs @ decoded(rhs, rhs_scale, rhs_block).T + 0 * flat[-1]


@wrong("scaled_matmul", **INT4)
def int4_product_rounds_one_rows_activations(lhs, rhs, rhs_scale, rhs_block):
    lhs = lhs.astype(np.float16).astype(F32) if len(lhs) == 1 else lhs
    return lhs @ decoded(rhs, rhs_scale, rhs_block).T


@wrong(
    "scaled_matmul",
    dtype="float32",
    lhs_dtype="uint8",
    rhs_dtype="int8",
    lhs_block=32,
    rhs_block=32,
)
def int8_product_saturates_each_pair(lhs, rhs, lhs_scale, rhs_scale):
    """As AVX2's instruction does, in 16 bits."""
    pairs = block_sums(lhs, rhs, 2).clip(-(2**15), 2**15 - 1)
    scales = lhs_scale[:, None] * rhs_scale
    return (pairs * spread(scales, 16, pairs.shape[2])).sum(2)


def packed_weights(x, packed, scale):
    codes = sr.unpack_bits(packed, "float4_e2m1fn")
    return x @ sr.dequantize(codes, scale, block=32).T


PACKED = {
    "x": testing.arrays("M K", "float32"),
    "packed": testing.arrays("N K/2", "uint8"),
    "scale": testing.arrays("N K/32", "float32", low=0.25, high=4),
}
FLOAT4 = F32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def by_table(x, halves, scale, table=FLOAT4):
    return x @ decoded(table[np.stack(halves, 2).reshape(len(scale), -1)], scale, 32).T


@right(packed_weights, **PACKED)
def float4_product_looks_codes_up(x, packed, scale):
    return by_table(x, [packed & 15, packed >> 4], scale)


@wrong(packed_weights, **PACKED)
def float4_product_takes_the_high_half_first(x, packed, scale):
    return by_table(x, [packed >> 4, packed & 15], scale)


@wrong(packed_weights, **PACKED)
def float4_product_flushes_its_one_denormal(x, packed, scale):
    return by_table(x, [packed & 15, packed >> 4], scale, FLOAT4 * (abs(FLOAT4) != 0.5))


@wrong("dequantize", dtype="float32", codes_dtype="uint8")
def dequantize_subtracts_in_8_bits(codes, scale, zero_point, block):
    zeros = spread(zero_point, block, codes.shape[-1]).astype(np.uint8)
    return decoded((codes - zeros).view(np.int8), scale, block)


@wrong("dequantize", dtype="float32", codes_dtype="int4")
def dequantize_takes_the_scale_before(codes, scale, block):
    return decoded(codes, np.roll(scale, 1, -1), block)


@wrong("dequantize", dtype="float32", codes_dtype="uint4")
def dequantize_forgets_the_zero_point(codes, scale, zero_point, block):
    return decoded(codes, scale, block)


@right("quantize", dtype=FLOAT8)
def quantize_clips_and_casts(src, scale, block):
    return (src / spread(scale, block, src.shape[-1])).clip(-448, 448).astype(FLOAT8)


@wrong("quantize", dtype=FLOAT8)
def quantize_does_not_saturate(src, scale, block):
    return (src / spread(scale, block, src.shape[-1])).astype(FLOAT8)


@wrong("quantize", dtype="int8", values="finite")
def quantize_rounds_to_bfloat16_first(src, scale, block):
    steps = (src / spread(scale, block, src.shape[-1])).astype(sr.bfloat16)
    return np.rint(steps.astype(F32)).clip(-128, 127).astype(np.int8)


@wrong("rope", dtype="float32")
def rope_ignores_interleaved(src, cos, sin, interleaved):
    x, y, rest = np.split(src, [cos.shape[-1], 2 * cos.shape[-1]], -1)
    return np.concatenate([x * cos - y * sin, y * cos + x * sin, rest], -1)


def decoder(q, k, v, lengths, window=2**30, softcap=None):
    """One entry of the batch at a time, in float64."""
    out = np.zeros((*q.shape[:-1], v.shape[-1]), q.dtype)
    for b, length in enumerate(lengths):
        keys, values = (
            x[b, :, :length].repeat(q.shape[1] // k.shape[1], 0) for x in (k, v)
        )
        scores = q[b].astype(float) @ keys.mT / np.sqrt(q.shape[-1])
        scores = softcap * np.tanh(scores / softcap) if softcap else scores
        ago = np.arange(length - q.shape[2], length)[:, None] - np.arange(length)
        scores = np.where((ago >= 0) & (ago < window), scores, -np.inf)
        powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
        out[b] = powers @ values / powers.sum(-1, keepdims=True).clip(1e-300)
    return out


@right("attention", **DECODING)
def attention_slices_each_length(q, k, v, lengths, window, softcap):
    return decoder(q, k, v, lengths, window, softcap)


@wrong("attention", **DECODING)
def attention_sees_the_window_beside_its_own_key(q, k, v, lengths, window):
    return decoder(q, k, v, lengths, window + 1)


@wrong("attention", **DECODING)
def attention_caps_only_a_prompt(q, k, v, lengths, softcap):
    return decoder(q, k, v, lengths, softcap=softcap if q.shape[2] > 1 else None)


def in_order(pages, table):
    return (
        pages[table]
        .swapaxes(1, 2)
        .reshape(len(table), pages.shape[1], -1, pages.shape[3])
    )


@right("paged_attention", **DECODING)
def paged_attention_gathers_first(q, k_pages, v_pages, table, lengths):
    return decoder(q, in_order(k_pages, table), in_order(v_pages, table), lengths)


@wrong("paged_attention", **DECODING)
def paged_attention_looks_up_every_other_page(q, k_pages, v_pages, table, lengths):
    """A tile is two pages, and it takes the second to follow the first."""
    slots = np.arange(table.shape[1])
    table = (table[:, slots // 2 * 2] + slots % 2) % len(k_pages)
    return paged_attention_gathers_first(q, k_pages, v_pages, table, lengths)
