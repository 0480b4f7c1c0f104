"""
12. Norms, softmax and attention in one pass
============================================

Layer norm, softmax and attention each need a fact about a whole row before they can
finish any part of it. Learn to collect that fact one block at a time, and use the
method to compute attention in a small, fixed amount of working memory.
"""

# %%
# The problem
# -----------
# A *layer norm* shifts and scales each row to a mean of 0 and a variance of 1. The
# *variance* is the mean squared distance from the mean. A small number, ``eps``, is
# added to it so that a constant row is not divided by zero.
import textwrap
import tracemalloc
from collections.abc import Callable
from functools import reduce
from importlib import resources

import matplotlib.pyplot as plt
import numpy as np

import shadowref as sr
from shadowref import testing, viz

Array = np.ndarray


def two_pass(x: Array) -> float:
    return np.mean((x - x.mean()) ** 2)


def layer_norm(x: Array, variance: Callable[[Array], float]) -> Array:
    return (x - x.mean()) / np.sqrt(variance(x) + 1e-5)


row = np.array([1, 2, 4, 5], np.float32)
print(layer_norm(row, two_pass))

# %%
# A *pass* is one reading of the data from end to end. A layer norm needs one for the
# mean, a second for the variance and a third to write the result. Fetching a long row
# from memory takes longer than this little arithmetic, so we want fewer passes.
#
# A tempting formula
# ------------------
# In algebra, the variance is also the mean of the squares minus the square of the mean.
# Neither sum needs the other, so one compiled loop could collect both. Adding 10,000 to
# a row should not change its norm. **Predict** whether it does.


def mean_of_squares(x: Array) -> float:
    return np.mean(x * x) - x.mean() ** 2


far = row + 10_000
print("variances:", two_pass(far), mean_of_squares(far))
try:
    testing.assert_matches(layer_norm(far, mean_of_squares), sr.layer_norm(far))
except testing.Mismatch as mismatch:
    print(mismatch)

# %%
# Both terms are near 100 million, where neighbouring float32 numbers are 8 apart, so
# their difference cannot be 2.5. This is *cancellation*: subtracting two nearly equal
# numbers leaves little but their rounding errors. The whole row is divided by the wrong
# number, which is the constant factor that the report found.
#
# Welford's update
# ----------------
# The cure is to subtract before squaring. *Welford's update* keeps a summary of the
# elements so far: their count, their mean, and the sum of their squared distances from
# that mean. Each new element moves the mean a little, and adds the product of its
# distances from the old mean and the new one.


def welford(x: Array) -> float:
    mean = squares = x.dtype.type(0)
    for count, value in enumerate(x, start=1):
        gap = value - mean
        mean += gap / count
        squares += gap * (value - mean)
    return squares / len(x)


print(f"{welford(far):.3f}")

# %%
# That is one pass, but each step has to wait for the one before. So cut the row into
# *blocks*, short enough to stay in the processor's *cache*, a small and fast memory
# where a second reading costs little. Summarise each block separately, and *merge* the
# summaries. The squares add up, with one more term for the gap between the two means.
Summary = tuple[int, float, float]


def summarise(block: Array) -> Summary:
    return len(block), block.mean(), np.sum((block - block.mean()) ** 2)


def merge(a: Summary, b: Summary) -> Summary:
    (count_a, mean_a, squares_a), (count_b, mean_b, squares_b) = a, b
    count, gap = count_a + count_b, mean_b - mean_a
    between = gap * gap * (count_a * count_b / count)
    return count, mean_a + gap * (count_b / count), squares_a + squares_b + between


def blocks(length: int, size: int) -> list[slice]:
    return [slice(i, min(i + size, length)) for i in range(0, length, size)]


def merged(x: Array) -> float:
    count, _, squares = reduce(merge, (summarise(x[b]) for b in blocks(len(x), 32)))
    return squares / count


rng = np.random.default_rng(0)
noise, means = rng.standard_normal((20, 256), np.float32), [10**i for i in range(5)]
figure, ax = plt.subplots(figsize=(5.5, 3.4), layout="constrained")
for method in (mean_of_squares, welford, merged, two_pass):
    errors = [
        [abs(method(x) / x.var(dtype=float) - 1) for x in noise + m] for m in means
    ]
    ax.loglog(means, np.mean(errors, axis=1), "o-", label=method.__name__)
ax.set(xlabel="mean of a row whose variance is near 1", ylabel="relative error")
ax.legend()
plt.show()

# %%
# Two passes are still the most accurate. But at a mean of 10,000, where the tempting
# formula has no correct digit, Welford's update and merging keep three or more.
#
# Softmax
# -------
# *Softmax* turns a row of numbers, called *scores*, into positive *weights* that add up
# to 1. It takes ``exp`` of each score and divides by the total. In float32, ``exp``
# *overflows* to infinity from about 89 on, and infinity over infinity is NaN, "not a
# number". Subtracting the highest score first scales the top and the bottom of the
# fraction alike, and leaves no exponent above 0.


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


high = row + 100
with np.errstate(over="ignore", invalid="ignore"):
    print("as defined:      ", np.exp(high) / np.exp(high).sum())
print("less the maximum:", softmax(high))

# %%
# Again there are three passes: the maximum, the total and the result. An *online*
# method takes its data as it arrives, and the *online softmax* finds the first two
# together. It keeps the highest score so far, and a total that is relative to it. When
# a block raises the highest score from ``old`` to ``new``, every term of the total is
# too large by the same factor. Multiplying by ``exp(old - new)`` corrects them all.


def online_softmax(x: Array, size: int = 2) -> Array:
    old, total = -np.inf, 0
    for block in blocks(len(x), size):
        new = np.maximum(old, x[block].max())
        total = total * np.exp(old - new) + np.exp(x[block] - new).sum()
        old = new
    return np.exp(x - old) / total


print("online:          ", online_softmax(high))

# %%
# Attention in three lines
# ------------------------
# A language model cuts text into *tokens*, and gives each token three vectors: a
# *query* for what it looks for, a *key* for what it offers, and a *value* for what it
# passes on. They are the rows of ``q``, ``k`` and ``v``. *Attention* scores every query
# against every key by a dot product, scaled so that longer vectors do not give larger
# scores. Each output is a mean of the values, weighted by the softmax of those scores.
#
# ``measure`` uses Python's ``tracemalloc`` to find the most memory in use at once,
# apart from the inputs and the result. **Predict** what twice the tokens will cost.


def attention(q: Array, k: Array, v: Array) -> Array:
    scores = q @ k.T / q.shape[1] ** 0.5
    weights = softmax(scores)
    return weights @ v


peaks: dict[str, list[float]] = {}
inputs = [rng.standard_normal((3, n, 64), np.float32) for n in (512, 1024, 2048)]


def measure(function: Callable[..., Array]) -> None:
    found = peaks[function.__name__] = []
    for q, k, v in inputs:
        tracemalloc.start()
        out = function(q, k, v)
        found.append((tracemalloc.get_traced_memory()[1] - out.nbytes) / 1e6)
        tracemalloc.stop()
        assert np.allclose(out, attention(q, k, v), atol=1e-5)
        print(f"{len(q):4} tokens: {found[-1]:4.1f} MB")


measure(attention)

# %%
# It costs four times the memory, since there is a score for each pair of tokens. For
# 100,000 tokens, one such matrix would take 40 GB. But no query needs another query's
# scores, so we can take a block of queries at a time.


def by_queries(q: Array, k: Array, v: Array, size: int = 128) -> Array:
    out = np.empty((len(q), v.shape[1]), q.dtype)
    for rows in blocks(len(q), size):
        out[rows] = attention(q[rows], k, v)
    return out


measure(by_queries)

# %%
# Attention by tiles
# ------------------
# Now twice the tokens cost twice the memory, because a block still meets all the keys
# at once. The online softmax lets us split those too. The scores of one block of
# queries against one block of keys are a *tile*. Beside the total, keep the sum of the
# weighted values, correct both by the same factor, and divide at the end. No weight is
# needed again, so even the last pass of the softmax is gone. This is the method known
# as *FlashAttention*.


def by_tiles(q: Array, k: Array, v: Array, size: int = 128) -> Array:
    out = np.empty((len(q), v.shape[1]), q.dtype)
    for rows in blocks(len(q), size):
        old, total, sums = -np.inf, 0, 0
        for keys in blocks(len(k), size):
            scores = q[rows] @ k[keys].T / q.shape[1] ** 0.5
            new = np.maximum(old, scores.max(axis=1, keepdims=True))
            factor, powers = np.exp(old - new), np.exp(scores - new)
            total = total * factor + powers.sum(axis=1, keepdims=True)
            sums = sums * factor + powers @ v[keys]
            old = new
        out[rows] = sums / total
    return out


measure(by_tiles)

# %%
# The memory has stopped growing, although every score is still computed.
#
# Masks
# -----
# A *mask* says which keys each query may see. A model that predicts the next token uses
# a *causal* mask, in which query ``i`` sees only the keys up to ``i``. A hidden key
# gets the score ``-inf``, whose ``exp`` is 0. Here output 2 reads three of the four
# keys, and their values.
q, k, v = rng.integers(-2, 3, (3, 4, 2)).astype(np.float32)
viz.draw(sr.attention(q, k, v, causal=True), 2, 0)

# %%
# Change the mask below, and see which keys and values each output reads.
#
# .. playground:: attention
#
# Short texts are often filled up with padding tokens, which the mask hides. In the
# first row below, two such tokens come first. In the second, everything is masked.
# **Predict** which of the four results hold NaN.
padded = np.array([[-np.inf, -np.inf, 0, 0], [-np.inf] * 4], np.float32)
with np.errstate(invalid="ignore"):
    for scores in padded:
        print("plain:", softmax(scores), " online:", online_softmax(scores))

# %%
# Three do. While the highest score is ``-inf``, we compute ``-inf`` minus ``-inf``,
# which is NaN. The online form needs only its *first block* to be hidden for that, and
# then spoils a row that has a good answer. So subtract 0 until a key has been seen.
#
# A query that sees no key at all has no mean, so its result is a matter of convention.
# shadowref gives 0, which later layers can use. We get that by not dividing by 0.


def masked(q: Array, k: Array, v: Array, mask: Array, size: int = 2) -> Array:
    mask = np.broadcast_to(mask, (len(q), len(k)))
    out = np.empty((len(q), v.shape[1]), q.dtype)
    for rows in blocks(len(q), size):
        old, total, sums = -np.inf, 0, 0
        for keys in blocks(len(k), size):
            scores = q[rows] @ k[keys].T / q.shape[1] ** 0.5
            scores[~mask[rows, keys]] = -np.inf  # added
            new = np.maximum(old, scores.max(axis=1, keepdims=True))
            shift = np.where(new == -np.inf, 0, new)  # added
            factor, powers = np.exp(old - shift), np.exp(scores - shift)
            total = total * factor + powers.sum(axis=1, keepdims=True)
            sums = sums * factor + powers @ v[keys]
            old = new
        out[rows] = sums / np.where(total == 0, 1, total)  # changed
    return out


mask = np.tri(4, dtype=bool) & [False, False, True, True]  # causal, after padding
print(masked(q, k, v, mask), f"v[2] is {v[2]}", sep="\n")

# %%
# Queries 0 and 1 see nothing, and query 2 sees only key 2, so it gets that key's value.
# One weakness is left: a hidden value that is NaN still spreads, as 0 times NaN is NaN.
#
# What the library does
# ---------------------
# shadowref's CPU code is in Cython, a form of Python that compiles to C. These excerpts
# are private parts of the installed package, so read them but do not import them.
#
# **Norms and softmax.** The first is our ``merge``, where ``centre`` is the mean and
# ``total`` the squares. The second is the online softmax's correction, for two blocks.


def excerpt(file: str, first: str, last: str) -> None:
    """Print a file's lines, from the one with `first` to the next with `last`."""
    text = (resources.files("shadowref") / file).read_text()
    start = text.rfind("\n", 0, text.index(first)) + 1
    lines = text[start : text.index(last, start) + len(last)]
    print(f"# {file}\n{textwrap.dedent(lines)}\n")


excerpt("backends/cpu/plans/norms.pyx", "cdef Summary merge(", "+ between)")
excerpt("backends/cpu/plans/log_sums.pyx", "cdef Summary merge(", "return both")

# %%
# **Attention.** This is our loop over the keys, for one query. ``highest`` is our
# ``old`` and ``raised`` is our ``new``. ``next_keys`` stops where a causal mask hides
# the rest, and ``mix_values`` skips hidden keys, so their values may be NaN. A faster
# loop takes many queries at once, and leaves to this one any row that is not finite.
excerpt("expr/layers/attention/fast.pyx", "while job.next_keys(", "/= total")

# %%
# Exercises
# ---------
# :func:`shadowref.testing.check` marks these on inputs of its own choosing. We keep
# them finite and moderate, so that a square or a score cannot overflow.
pins = {"dtype": "float32", "values": "finite", "magnitude": 1e4, "max_extent": 20}
pins |= {"max_examples": 25, "seed": 0}

# %%
# **1.** Write the layer norm of one row in two passes, with ``summarise`` and
# ``merge``. The check passes arguments by name, so keep the names of each stub.
#
# .. code-block:: python
#
#    def block_norm(src):
#        ...
#
#    testing.check(block_norm, "layer_norm", ndim=1, **pins)
#
# **2.** Write ``causal(q, k, v)`` so that it never makes a mask for all the queries,
# and skips the keys that a whole block of queries cannot see. You may call ``masked``.
#
# .. code-block:: python
#
#    def causal(q, k, v):
#        ...
#
#    testing.check(causal, "attention", causal=True, ndim=2, **pins)
#
# Solutions
# ---------
# **1.** The summary holds the mean too, so only the writing needs a second pass.


def block_norm(src: Array) -> Array:
    parts = (summarise(src[block]) for block in blocks(len(src), 8))
    count, mean, squares = reduce(merge, parts)
    return (src - mean) / np.sqrt(squares / count + 1e-5)


print(testing.check(block_norm, "layer_norm", ndim=1, **pins))

# %%
# **2.** A block of queries sees no key beyond its own last position. With as many keys
# as queries, that skips nearly half of the tiles of a long text.


def causal(q: Array, k: Array, v: Array, size: int = 8) -> Array:
    out = np.empty((len(q), v.shape[1]), q.dtype)
    for rows in blocks(len(q), size):
        seen = min(rows.stop, len(k))
        mask = np.arange(seen) <= np.arange(rows.start, rows.stop)[:, None]
        out[rows] = masked(q[rows], k[:seen], v[:seen], mask, size)
    return out


print(testing.check(causal, "attention", causal=True, ndim=2, **pins))

# %%
# What to remember
# ----------------
# Keep a small summary that can be corrected when the next block arrives. Subtract the
# mean before squaring, and the maximum before ``exp``. Test a mask that hides a whole
# block, and one that hides a whole row.
assert merged(far) == 2.5 != mean_of_squares(far)
assert peaks["by_tiles"][-1] < 1.5 * peaks["by_tiles"][0] < peaks["by_queries"][-1]
assert peaks["attention"][-1] > 3.5 * peaks["attention"][-2]
testing.assert_matches(online_softmax(high), sr.softmax(high))
testing.assert_matches(masked(q, k, v, mask), sr.attention(q, k, v, mask))
assert not masked(q, k, v, mask)[:2].any()
assert np.array_equal(masked(q, k, v, mask)[2], v[2])
