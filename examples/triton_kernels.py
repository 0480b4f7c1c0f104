"""Triton kernels, for ``check_triton`` to check.

Each launcher takes contiguous PyTorch tensors and fills ``out``. Its arguments have
the names of its spec's, so that ``testing.check`` can call it as it is.
"""

import triton
import triton.language as tl
from torch import Tensor

#: The side of a tile. It is the least that ``tl.dot`` takes, so that small cases span
#: several tiles. A GPU would be faster with 64 or 128.
TILE = 16


@triton.jit
def softmax_kernel(src, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * n + columns, columns < n
    x = tl.load(src + at, inside, other=-float("inf")).to(tl.float32)
    powers = tl.exp(x - tl.max(x, 0))
    tl.store(out + at, powers / tl.sum(powers, 0), inside)


def softmax(src: Tensor, out: Tensor) -> None:
    n = src.shape[-1]
    softmax_kernel[(src.numel() // n,)](src, out, n, triton.next_power_of_2(n))


@triton.jit
def rms_norm_kernel(src, weight, out, n, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * n + columns, columns < n
    x = tl.load(src + at, inside, other=0.0).to(tl.float32)
    gain = tl.load(weight + columns, inside).to(tl.float32)
    tl.store(out + at, x * tl.rsqrt(tl.sum(x * x, 0) / n + eps) * gain, inside)


def rms_norm(src: Tensor, weight: Tensor, eps: float, out: Tensor) -> None:
    n = src.shape[-1]
    block = triton.next_power_of_2(n)
    rms_norm_kernel[(src.numel() // n,)](src, weight, out, n, eps, block)


@triton.jit
def load_tile(matrix, rows, columns, height, width):
    """Read part of a row-major matrix, with zeros beyond its edges."""
    inside = (rows[:, None] < height) & (columns[None, :] < width)
    return tl.load(matrix + rows[:, None] * width + columns[None, :], inside, other=0.0)


@triton.jit
def store_tile(matrix, rows, columns, height, width, tile):
    inside = (rows[:, None] < height) & (columns[None, :] < width)
    tl.store(matrix + rows[:, None] * width + columns[None, :], tile, inside)


@triton.jit
def matmul_kernel(lhs, rhs, out, m, n, k, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        inner = start + tl.arange(0, TILE)
        a = load_tile(lhs, rows, inner, m, k)
        b = load_tile(rhs, inner, columns, k, n)
        # By default a GPU rounds to TF32, for which check takes precision="tf32".
        total += tl.dot(a, b, input_precision="ieee")
    store_tile(out, rows, columns, m, n, total)


def matmul(lhs: Tensor, rhs: Tensor, out: Tensor) -> None:
    (m, k), n = lhs.shape, rhs.shape[1]
    grid = (triton.cdiv(m, TILE), triton.cdiv(n, TILE))
    matmul_kernel[grid](lhs, rhs, out, m, n, k, TILE)


@triton.jit
def attention_kernel(
    q,
    k,
    v,
    out,
    t,
    s,
    d,
    group,
    scale,
    CAUSAL: tl.constexpr,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
):
    head, first = tl.program_id(0), tl.program_id(1) * TILE
    rows, depth = first + tl.arange(0, TILE), tl.arange(0, DEPTH)
    queries = load_tile(q + head * t * d, rows, depth, t, d)
    shared = head // group * s * d  # neighbouring heads read the same keys and values
    peak = tl.full((TILE,), -float("inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    mixed = tl.zeros((TILE, DEPTH), tl.float32)
    end = tl.minimum(s, first + TILE) if CAUSAL else s  # later tiles are all hidden
    for start in range(0, end, TILE):
        columns = start + tl.arange(0, TILE)
        keys = load_tile(k + shared, columns, depth, s, d)
        values = load_tile(v + shared, columns, depth, s, d)
        scores = tl.dot(queries, tl.trans(keys), input_precision="ieee") * scale
        seen = columns[None, :] < s
        if CAUSAL:
            seen = seen & (columns[None, :] <= rows[:, None])
        scores = tl.where(seen, scores, -float("inf"))
        # The online softmax: a higher peak shrinks all that was summed before it.
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shrink = tl.exp(peak - new_peak)
        powers = tl.exp(scores - new_peak[:, None])
        total = total * shrink + tl.sum(powers, 1)
        update = tl.dot(powers.to(values.dtype), values, input_precision="ieee")
        mixed = mixed * shrink[:, None] + update
        peak = new_peak
    store_tile(out + head * t * d, rows, depth, t, d, mixed / total[:, None])


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, out: Tensor) -> None:
    """Flash attention on four axes, with values as wide as the keys."""
    (batch, heads, t, d), (key_heads, s) = q.shape, k.shape[1:3]
    depth = max(TILE, triton.next_power_of_2(d))
    attention_kernel[(batch * heads, triton.cdiv(t, TILE))](
        q, k, v, out, t, s, d, heads // key_heads, d**-0.5, causal, TILE, depth
    )


@triton.jit
def paged_decoding_kernel(
    q,
    k,
    v,
    table,
    lengths,
    out,
    heads,
    key_heads,
    slots,
    size,
    d,
    scale,
    PAGE: tl.constexpr,
    DEPTH: tl.constexpr,
):
    entry, head = tl.program_id(0), tl.program_id(1)
    rows, depth = tl.arange(0, PAGE), tl.arange(0, DEPTH)
    own = (entry * heads + head) * d + depth
    query, length = tl.load(q + own, depth < d, other=0.0), tl.load(lengths + entry)
    peak, total = tl.full((1,), -float("inf"), tl.float32), tl.zeros((1,), tl.float32)
    mixed = tl.zeros((DEPTH,), tl.float32)
    for slot in range(0, tl.cdiv(length, size)):
        page = tl.load(table + entry * slots + slot)
        start = (page * key_heads + head // (heads // key_heads)) * size * d
        used = tl.minimum(length - slot * size, size)  # the rest may hold anything
        keys = load_tile(k + start, rows, depth, used, d)
        values = load_tile(v + start, rows, depth, used, d)
        scores = tl.sum(keys * query[None, :], 1) * scale
        scores = tl.where(rows < used, scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 0))
        shrink, powers = tl.exp(peak - new_peak), tl.exp(scores - new_peak)
        total = total * shrink + tl.sum(powers, 0)
        mixed = mixed * shrink + tl.sum(powers[:, None] * values, 0)
        peak = new_peak
    tl.store(out + own, mixed / total, depth < d)


def paged_decoding(
    q: Tensor,
    k_pages: Tensor,
    v_pages: Tensor,
    table: Tensor,
    lengths: Tensor,
    out: Tensor,
) -> None:
    """Attention for one query in each head, a page of keys at a time."""
    (batch, heads, _, d), (key_heads, size) = q.shape, k_pages.shape[1:3]
    sizes = heads, key_heads, table.shape[1], size, d
    padded = triton.next_power_of_2(size), triton.next_power_of_2(d)
    paged_decoding_kernel[(batch, heads)](
        q, k_pages, v_pages, table, lengths, out, *sizes, d**-0.5, *padded
    )


@triton.jit
def random_bits_kernel(seed, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.randint(seed, at), at < n)


def random_bits(seed: int, out: Tensor) -> None:
    random_bits_kernel[(triton.cdiv(out.numel(), TILE),)](seed, out, out.numel(), TILE)
