"""Sorting, scattering, einsum and random numbers, written blind to the checker."""

import math

import numpy as np

import shadowref as sr
from shadowref import testing
from zoo.kernel import right, wrong

F32, U32 = np.float32, np.uint32
SIGN, ONES = U32(1 << 31), U32(0xFFFFFFFF)
ROWS = {"dtype": "float32", "ndim": 2}
ROUTER = {
    "logits": testing.arrays(("T", 8), dtype="float32"),
    "values": "finite",
    "ties": "any",
}


def flipped_bits(x):
    """Return unsigned keys in the total order of IEEE 754."""
    bits = x.view(U32)
    return np.where(bits >= SIGN, ~bits, bits | SIGN)


def sort_keys(x, descending):
    """Return keys whose ascending order is the one asked for, with NaN largest."""
    keys = np.where(np.isnan(x), ONES, flipped_bits(np.where(x == 0, F32(0), x)))
    return ~keys if descending else keys


def first_k(keys, k):
    return np.argsort(keys, axis=-1, kind="stable")[..., :k]


def picked(x, index):
    return np.take_along_axis(x, index, -1)


@right("top_k", **ROWS)
def top_k_by_radix_select(src, k, axis, largest):
    x = np.moveaxis(src, axis, -1)
    keys = sort_keys(x, largest)
    edge = np.zeros((len(x), 1), U32)
    for bit in reversed(range(32)):
        trial = edge | U32(1 << bit)
        edge = np.where((keys < trial).sum(-1, keepdims=True) < k, trial, edge)
    ahead, level = keys < edge, keys == edge
    room = k - ahead.sum(-1, keepdims=True)
    kept = ahead | (level & (level.cumsum(-1) <= room))
    index = np.nonzero(kept)[1].reshape(len(x), k)
    index = picked(index, first_k(picked(keys, index), k))
    return np.moveaxis(picked(x, index), -1, axis), np.moveaxis(index, -1, axis)


@wrong("top_k", axis=-1, largest=True, **ROWS)
def top_k_pads_with_the_lowest_float(src, k):
    """The padding to whole warps is -FLT_MAX, so it is chosen ahead of -inf."""
    tail = [(0, 0), (0, -src.shape[-1] % 32)]
    padded = np.pad(src, tail, constant_values=np.finfo(F32).min)
    index = first_k(sort_keys(padded, True), k)
    return picked(padded, index), index


@wrong("top_k", axis=-1, ties="any", **ROWS)
def top_k_packs_the_index_into_the_key(src, k, largest):
    """The index overwrites the key's lowest bits, so close values sort by position."""
    width = src.shape[-1]
    low = U32((1 << (width - 1).bit_length()) - 1)
    packed = (sort_keys(src, largest) & ~low) | np.arange(width, dtype=U32)
    index = (np.sort(packed, axis=-1)[:, :k] & low).astype(np.int64)
    return picked(src, index), index


@wrong("top_k", axis=-1, ties="any", **ROWS)
def top_k_overflows_its_candidate_buffer(src, k, largest):
    """Only the first 1024 elements of the histogram's threshold bin are refined."""
    keys, low = sort_keys(src, largest), U32((1 << 21) - 1)
    bins = keys | low
    level = bins == np.sort(bins, axis=-1)[:, k - 1, None]
    spilled = level & (level.cumsum(-1) > 1024)
    index = first_k(np.where(spilled, bins, keys), k)
    index = picked(index, first_k(picked(keys, index), k))
    return picked(src, index), index


@right("argsort", dtype="float32")
def argsort_by_four_radix_passes(src, axis, descending):
    keys = sort_keys(np.moveaxis(src, axis, -1), descending)
    order = np.broadcast_to(np.arange(keys.shape[-1]), keys.shape)
    for shift in range(0, 32, 8):
        digits = (picked(keys, order) >> shift).astype(np.uint8)
        order = picked(order, np.argsort(digits, axis=-1, kind="stable"))
    return np.moveaxis(order, -1, axis)


@wrong("argsort", axis=-1, **ROWS)
def argsort_tells_the_zeros_apart(src, descending):
    """The radix key puts -0.0 below 0.0, so zeros do not keep their order."""
    keys = np.where(np.isnan(src), ONES, flipped_bits(src))
    return np.argsort(~keys if descending else keys, axis=-1, kind="stable")


def routed(logits):
    weights, experts = sr.top_k(sr.softmax(logits), 2)
    return weights / weights.sum(-1, keepdims=True), experts


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@right(routed, **ROUTER)
def router_takes_the_softmax_of_two_logits(logits):
    first = logits.argmax(-1, keepdims=True)
    rest = np.where(np.arange(8) == first, -np.inf, logits)
    experts = np.hstack([first, rest.argmax(-1, keepdims=True)])
    return softmax(picked(logits, experts).astype(np.float64)).astype(F32), experts


@wrong(routed, **ROUTER)
def router_masks_the_winner_by_value(logits):
    """Every logit equal to the best is masked, so a tied runner-up is passed over."""
    rest = np.where(logits == logits.max(-1, keepdims=True), -np.inf, logits)
    experts = np.stack([logits.argmax(-1), rest.argmax(-1)], -1)
    return softmax(picked(logits, experts)), experts


@wrong(routed, **ROUTER)
def router_masks_the_winner_with_zero(logits):
    """Expert 0 is chosen twice when it wins and all other probabilities underflow."""
    scores = softmax(logits)
    first = scores.argmax(-1, keepdims=True)
    rest = np.where(np.arange(8) == first, F32(0), scores)
    experts = np.hstack([first, rest.argmax(-1, keepdims=True)])
    weights = picked(scores, experts)
    return weights / weights.sum(-1, keepdims=True), experts


def segments(src, index, updates, axis):
    """Return the flat targets, the updates grouped by target and the groups' starts."""
    where = list(np.indices(index.shape, sparse=True))
    where[axis] = index.astype(np.int64)
    flat = np.ravel_multi_index(where, src.shape).ravel()
    order = np.argsort(flat, kind="stable")
    starts = np.flatnonzero(np.diff(flat[order], prepend=-1))
    return flat[order[starts]], updates.ravel()[order], starts


def added_at(src, targets, sums):
    out = src.flatten()
    out[targets] = out[targets] + sums
    return out.reshape(src.shape)


@right("scatter_add", dtype="float32")
def scatter_add_by_segment_sums(src, index, updates, axis):
    targets, grouped, starts = segments(src, index, updates, axis)
    return added_at(src, targets, np.add.reduceat(grouped.astype(np.float64), starts))


@wrong("scatter_add", values="finite", **ROWS)
def scatter_add_subtracts_prefix_sums(src, index, updates, axis):
    """Segments are differences of one scan, so a huge update swamps later segments."""
    targets, grouped, starts = segments(src, index, updates, axis)
    scan = np.append(0, grouped.cumsum(dtype=np.float64))
    return added_at(src, targets, np.diff(scan[np.append(starts, grouped.size)]))


@wrong("scatter", **ROWS)
def scatter_blends_with_a_mask(src, index, updates, axis):
    """Old values are cleared by multiplying by 0, which leaves NaN for inf and NaN."""
    targets, grouped, starts = segments(src, index, updates, axis)
    keep, fresh = np.ones(src.size, F32), np.full(src.size, -0.0, F32)
    keep[targets] = 0
    fresh[targets] = grouped[np.append(starts, grouped.size)[1:] - 1]
    return src * keep.reshape(src.shape) + fresh.reshape(src.shape)


@wrong("einsum", subscripts="bik,bjk->bij", dtype="float32")
def einsum_masks_the_tail_of_one_operand(a, b):
    """The last tile zeroes a but clamps b, so an inf that ends a row of b gives NaN."""
    tail = [(0, 0), (0, 0), (0, -a.shape[-1] % 16)]
    a, b = np.pad(a, tail), np.pad(b, tail, mode="edge")
    return (a.astype(np.float64) @ b.swapaxes(1, 2)).astype(F32)


def high_and_low(factor, x):
    """Return both words of a 32 by 32 bit product, from 16 bit limbs."""
    f1, f0, x1, x0 = U32(factor >> 16), U32(factor & 0xFFFF), x >> 16, x & 0xFFFF
    inner = f1 * x0 + (f0 * x0 >> 16)
    outer = f0 * x1 + (inner & 0xFFFF)
    return f1 * x1 + (inner >> 16) + (outer >> 16), U32(factor) * x


def philox(key0, key1, shape):
    counter = np.arange(math.prod(shape), dtype=np.uint64)
    c0, c1 = counter.astype(U32), (counter >> 32).astype(U32)
    c2 = c3 = np.zeros_like(c0)
    for step in range(10):
        k0 = U32((key0 + step * 0x9E3779B9) % 2**32)
        k1 = U32((key1 + step * 0xBB67AE85) % 2**32)
        high0, low0 = high_and_low(0xD2511F53, c0)
        high2, low2 = high_and_low(0xCD9E8D57, c2)
        c0, c1, c2, c3 = high2 ^ c1 ^ k0, low2, high0 ^ c3 ^ k1, low0
    return c0.reshape(shape)


@right("random.bits")
def bits_from_16_bit_multiplies(seed, shape):
    return philox(seed % 2**32, seed >> 32, shape)


@wrong("dropout", **ROWS)
def dropout_takes_a_32_bit_seed(src, p, seed):
    """The seed's high word never reaches the key."""
    uniform = (philox(seed % 2**32, 0, src.shape) >> 8).astype(F32) * F32(2**-24)
    return np.where(uniform >= p, src / F32(1 - p), F32(0))
