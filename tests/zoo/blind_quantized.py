"""Narrow formats, rotary embeddings and cached attention, blind to the checker."""

import ml_dtypes
import numpy as np

from zoo.kernel import right, wrong

F32, U8 = np.float32, np.uint8
TO_INT8 = {"dtype": "int8", "src_dtype": "float32", "ndim": 2}
ROWS = {"dtype": "float32", "ndim": 2}
W8A8 = {"lhs_dtype": "int8", "rhs_dtype": "int8", **ROWS}
W4A32 = {"lhs_dtype": "float32", "rhs_dtype": "uint4", "values": "finite", **ROWS}
HEADS = {"dtype": "float32", "ndim": 4, "values": "finite"}
DECODER = {"dtype": "float32", "causal": "lower_right", "values": "finite"}


def spread(per_block, block, width):
    """Return a float32 for each element of a row, from one for each block."""
    return per_block.astype(F32)[..., np.arange(width) // block]


def to_int8(whole):
    return np.where(np.isnan(whole), 0, np.clip(whole, -128, 127)).astype(np.int8)


@right("quantize", **TO_INT8)
def quantize_by_reciprocal_and_magic_number(src, scale, zero_point, block):
    scale, zero = (spread(x, block, src.shape[-1]) for x in (scale, zero_point))
    safe = (abs(scale) > 1e-30) & (abs(scale) < 1e30)
    quotient = np.where(safe, src * (1 / scale), src / scale)
    magic = F32(3 << 22)
    return to_int8(np.clip(quotient, -512, 512) + magic - magic + zero)


@wrong("quantize", **TO_INT8)
def quantize_adds_the_zero_point_before_rounding(src, scale, zero_point, block):
    """With an odd zero point, a tie goes the other way."""
    scale, zero = (spread(x, block, src.shape[-1]) for x in (scale, zero_point))
    return to_int8(np.rint((src / scale).astype(np.float64) + zero))


@wrong("quantize", values="finite", **TO_INT8)
def quantize_converts_to_int32_before_clamping(src, scale, block):
    """As on x86, a quotient of 2**31 or more becomes the lowest int32."""
    whole = np.rint(src / spread(scale, block, src.shape[-1]))
    return to_int8(np.where(whole >= 2.0**31, -(2.0**31), whole))


@wrong("quantize", dtype="float8_e4m3fn", src_dtype="float32", ndim=2)
def quantize_reaches_float8_through_float16(src, scale, block):
    """It rounds twice, so a quotient just beside a tie is treated as one."""
    quotient = np.clip(src / spread(scale, block, src.shape[-1]), -448, 448)
    return quotient.astype(np.float16).astype(ml_dtypes.float8_e4m3fn)


@right("dequantize", codes_dtype="float4_e2m1fn", **ROWS)
def dequantize_looks_up_a_table_for_each_block(codes, scale, block):
    levels = F32([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    tables = scale[..., None] * np.concatenate([levels, -levels])
    row, column = np.indices(codes.shape)
    return tables[row, column // block, codes.view(U8) & 15]


@wrong("dequantize", codes_dtype="float8_e4m3fn", **ROWS)
def dequantize_gives_subnormal_codes_a_leading_one(codes, scale, block):
    """It rebiases the exponent, with special cases for zero and NaN only."""
    bits = codes.view(U8).astype(np.uint32)
    size = bits & 127
    value = ((size + (120 << 3)) << 20).view(F32)
    value = np.where(size == 0, F32(0), np.where(size == 127, F32("nan"), value))
    return np.where(bits > 127, -value, value) * spread(scale, block, bits.shape[-1])


@wrong("dequantize", codes_dtype="uint4", block=32, **ROWS)
def dequantize_infers_the_block_from_the_scales(codes, scale, zero_point, block):
    """It takes K / groups for the block if that divides, though the last is short."""
    width, groups = codes.shape[-1], scale.shape[-1]
    block = block if width % groups else width // groups
    centred = codes.astype(F32) - spread(zero_point, block, width)
    return centred * spread(scale, block, width)


@right("scaled_matmul", **W8A8)
def scaled_matmul_sums_blocks_in_integers(lhs, rhs, rhs_scale, rhs_block):
    out = np.zeros((len(lhs), len(rhs)), F32)
    for index, start in enumerate(range(0, lhs.shape[1], rhs_block)):
        a, b = (x[:, start : start + rhs_block].astype(np.int64) for x in (lhs, rhs))
        scale = rhs_scale[:, index]
        sums = (a @ b.T).astype(F32) * scale
        if not np.isfinite(scale).all():
            sums = np.where(np.isfinite(scale), sums, a @ (b.T * scale)).astype(F32)
        out += sums
    return out


@wrong("scaled_matmul", values="finite", **W8A8)
def scaled_matmul_moves_the_sign_in_int8(lhs, rhs, rhs_scale, rhs_block):
    """It multiplies abs(w) by x * sign(w), as with vpsignb, where -(-128) is -128."""
    weights = abs(rhs.astype(F32)) * spread(rhs_scale, rhs_block, rhs.shape[1])
    return np.stack([((row * np.sign(rhs)) * weights).sum(-1) for row in lhs])


@wrong("scaled_matmul", **W4A32)
def scaled_matmul_splits_k_inside_a_block(
    lhs, rhs, rhs_scale, rhs_zero_point, rhs_block
):
    """For few rows and K > 512, the second half counts blocks from its own start."""
    width = lhs.shape[1]
    index = np.arange(width) // rhs_block
    if len(lhs) <= 4 and width > 512:
        half = -(-width // 128) * 64
        index[half:] = half // rhs_block + np.arange(width - half) // rhs_block
    centred = rhs.astype(F32) - rhs_zero_point.astype(F32)[:, index]
    return lhs @ (centred * rhs_scale[:, index]).T


@right("pack_bits")
def pack_bits_folds_16_bit_words(codes):
    words = np.ascontiguousarray(codes).view(U8).view("<u2") & 0x0F0F
    return (words | words >> 4).astype(U8)


@wrong("pack_bits", dtype="int4")
def pack_bits_does_not_mask_after_the_last_vector(codes):
    """In the tail after whole vectors, a negative low code fills the high half."""
    wide = codes.astype(np.int8).view(U8)
    low, high = wide[..., ::2], wide[..., 1::2]
    out = low & 15 | high << 4
    if body := out.shape[-1] // 32 * 32:
        out[..., body:] |= low[..., body:]
    return out


@wrong("unpack_bits", dtype="int4")
def unpack_bits_divides_for_the_high_half(src):
    """The last byte of an odd row uses C's signed division in place of a shift."""
    signed = src.view(np.int8)
    low, high = (signed << 4) >> 4, signed >> 4
    if src.shape[-1] % 2:
        high[..., -1] = np.trunc(signed[..., -1] / 16)
    return np.stack([low, high], -1).reshape(*src.shape[:-1], -1).astype(ml_dtypes.int4)


@right("rope", dtype="float16")
def rope_gathers_partners_in_float32(src, cos, sin, interleaved):
    n = cos.shape[-1]
    i = np.arange(2 * n)
    partner = i ^ 1 if interleaved else (i + n) % (2 * n)
    angle = i // 2 if interleaved else i % n
    x, cos, sin = (a.astype(F32) for a in (src, cos, sin))
    sin = np.where(i < partner, -sin[..., angle], sin[..., angle])
    x[..., i] = x[..., i] * cos[..., angle] + x[..., partner] * sin
    return x.astype(src.dtype)


@wrong("rope", dtype="float32")
def rope_copies_no_more_than_it_rotates(src, cos, sin, interleaved):
    """Each thread copies two kept features, too few if under half are rotated."""
    n = cos.shape[-1]
    first = np.arange(n) * (2 if interleaved else 1)
    second = first + (1 if interleaved else n)
    out = np.zeros_like(src)
    out[..., 2 * n : 4 * n] = src[..., 2 * n : 4 * n]
    x, y = src[..., first], src[..., second]
    out[..., first], out[..., second] = x * cos - y * sin, y * cos + x * sin
    return out


def visible(queries, keys, causal, window=None):
    """Return which keys each query sees."""
    own = np.arange(queries)[:, None] + (keys - queries) * (causal == "lower_right")
    behind = own - np.arange(keys)
    if not causal:
        return np.ones(behind.shape, bool)
    return (behind >= 0) & (behind < (np.inf if window is None else window))


def capped(scores, softcap):
    return F32(softcap) * np.tanh(scores / F32(softcap)) if softcap else scores


def scores_of(q, k):
    return q @ np.repeat(k, len(q) // len(k), 0).mT * F32(q.shape[-1] ** -0.5)


def finite_or_0(top):
    return np.where(top == -np.inf, F32(0), top)


def partial(scores, v, seen):
    """Return the maximum, the sum of weights and the weighted sum, for some keys."""
    scores = np.where(seen, scores, F32("-inf"))
    top = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - finite_or_0(top))
    v = np.repeat(v, len(scores) // len(v), 0)
    return top, weights.sum(-1, keepdims=True), weights @ v


def partials(scores, v, seen, step):
    starts = range(0, max(scores.shape[-1], 1), step)
    spans = (slice(start, start + step) for start in starts)
    return [partial(scores[..., s], v[:, s], seen[..., s]) for s in spans]


def merged(*parts):
    tops, totals, sums = map(np.stack, zip(*parts, strict=True))
    factors = np.exp(tops - finite_or_0(tops.max(0)))
    return tops.max(0), (totals * factors).sum(0), (sums * factors).sum(0)


def finished(part):
    _, total, sums = part
    return sums / np.where(total == 0, F32(1), total)


def gathered(pages, row, length):
    """Return the first rows of one sequence, with the axes (G, length, D)."""
    page, slot = np.divmod(np.arange(length), pages.shape[2])
    return pages[row[page], :, slot].swapaxes(0, 1)


@right("attention", **HEADS)
def attention_online_with_every_option(q, k, v, causal, window, softcap, lengths):
    out = []
    for b, n in enumerate(map(int, lengths)):
        scores = capped(scores_of(q[b], k[b, :, :n]), softcap)
        seen = visible(q.shape[2], n, causal, window)
        state, *tiles = partials(scores, v[b, :, :n], seen, 64)
        for tile in tiles:
            state = merged(state, tile)
        out.append(finished(state))
    return np.stack(out)


@wrong("attention", ndim=4, **DECODER)
def attention_skips_tiles_by_the_padded_length(q, k, v, causal, window, lengths):
    """The window's first tile of 64 keys is found from S, and not from the length."""
    out = []
    for b, n in enumerate(map(int, lengths)):
        seen = visible(q.shape[2], n, causal, window)
        seen[:, : max(k.shape[2] - q.shape[2] - window + 1, 0) // 64 * 64] = False
        out.append(finished(partial(scores_of(q[b], k[b, :, :n]), v[b, :, :n], seen)))
    return np.stack(out)


@wrong("attention", **HEADS)
def attention_caps_with_a_tanh_that_overflows(q, k, v, causal, softcap):
    """Its tanh is (e - 1) / (e + 1), which is NaN for a score of over 44 caps."""
    out, seen = [], visible(q.shape[2], k.shape[2], causal)
    for b in range(len(q)):
        e = np.exp(2 * (scores_of(q[b], k[b]) / F32(softcap)))
        out.append(finished(partial(F32(softcap) * ((e - 1) / (e + 1)), v[b], seen)))
    return np.stack(out)


@right("paged_attention", **DECODER)
def paged_attention_merges_four_splits(
    q, k_pages, v_pages, table, lengths, causal, window, softcap
):
    out, size = [], k_pages.shape[2]
    for b, n in enumerate(map(int, lengths)):
        k, v = (gathered(pages, table[b], n) for pages in (k_pages, v_pages))
        scores = capped(scores_of(q[b], k), softcap)
        seen = visible(q.shape[2], n, causal, window)
        step = max(-(-n // (4 * size)), 1) * size
        out.append(finished(merged(*partials(scores, v, seen, step))))
    return np.stack(out)


@wrong("paged_attention", **DECODER)
def paged_attention_gives_a_masked_split_a_maximum_of_0(
    q, k_pages, v_pages, table, lengths, causal, window
):
    """A split of 32 keys that a query cannot see drowns others with very low scores."""
    out = []
    for b, n in enumerate(map(int, lengths)):
        k, v = (gathered(pages, table[b], n) for pages in (k_pages, v_pages))
        seen = visible(q.shape[2], n, causal, window)
        parts = partials(scores_of(q[b], k), v, seen, 32)
        out.append(finished(merged(*((finite_or_0(m), *rest) for m, *rest in parts))))
    return np.stack(out)


@wrong("paged_attention", **DECODER)
def paged_attention_loads_the_last_page_of_values_whole(
    q, k_pages, v_pages, table, lengths, causal
):
    """Slots past the length get a weight of 0, which does not cancel a stale NaN."""
    out = []
    for b, n in enumerate(map(int, lengths)):
        spare = -n % k_pages.shape[2]
        k, v = (gathered(pages, table[b], n + spare) for pages in (k_pages, v_pages))
        seen = np.pad(visible(q.shape[2], n, causal), [(0, 0), (0, spare)])
        out.append(finished(partial(scores_of(q[b], k), v, seen)))
    return np.stack(out)
