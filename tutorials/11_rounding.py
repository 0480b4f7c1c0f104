"""
11. Rounding
============

Floats round, so two right programs can give different answers. Work out how far apart
they may be, and use that to tell a rounding error from a bug.
"""

# %%
# The problem
# -----------
# Neural networks often store numbers in 16 bits, to save memory and time. Two such
# types are common: NumPy's ``float16``, and ``bfloat16``, which shadowref provides.
# Add up 5,000 ones in each, one after another. **Predict** the totals.
import re
import textwrap
import warnings
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import shadowref as sr
from shadowref import testing

Array = np.ndarray
rng = np.random.default_rng(0)
FLOAT16, BFLOAT16, FLOAT32 = map(np.dtype, (np.float16, sr.bfloat16, np.float32))


def running_sum(src: Array) -> Array:
    return np.cumsum(src, dtype=src.dtype)[-1]  # from left to right, in src's dtype


totals = [float(running_sum(np.ones(5000, t))) for t in (FLOAT16, BFLOAT16, FLOAT32)]
print("float16: {}, bfloat16: {}, float32: {}".format(*totals))

# %%
# What is in a float
# ------------------
# To see why, look at the bits. A float has a *sign*, an *exponent* and a *fraction*,
# and its value is :math:`\pm (1 + \text{fraction}) \cdot 2^{\text{exponent}}`. The
# exponent is stored with a constant added, so that it is never negative. Here is 6.5,
# which is :math:`(1 + 1/2 + 1/8) \cdot 2^2`, so that its fraction begins with 101.
FRACTION_BITS = {FLOAT16: 10, BFLOAT16: 7, FLOAT32: 23}

for dtype, kept in FRACTION_BITS.items():
    pattern = np.array(6.5, dtype).view(f"u{dtype.itemsize}")
    bits = f"{pattern:0{8 * dtype.itemsize}b}"
    print(f"{dtype.name:9}", bits[0], f"{bits[1:-kept]:8}", bits[-kept:])

# %%
# The exponent's bits decide the *range*, or how large and small a number can be. The
# fraction's bits decide the *spacing*, the gap from one float to the next. The two
# 16-bit types share out their bits differently.
for dtype in FRACTION_BITS:
    zero, one, infinity = np.array([0, 1, np.inf], dtype)
    smallest, largest = (
        float(np.nextafter(zero, one)),
        float(np.nextafter(infinity, one)),
    )
    gap = float(np.nextafter(one, infinity) - one)
    print(f"{dtype.name:9} {smallest:7.1e} to {largest:<10.5g} spacing at 1: {gap:.2g}")

# %%
# float16 has the finer spacing of the two, but it ends at 65,504. A result well beyond
# that *overflows*, which means that it becomes infinity. bfloat16 reaches about as far
# as float32, with a spacing eight times that of float16.
#
# The spacing doubles at every power of two, so it reaches 2 at 2,048 in float16 and at
# 256 in bfloat16. A result that falls between two floats is *rounded* to the nearer
# one, and a tie goes to the one whose last bit is 0. That is why our sums stopped.
for term in 1, 2, 3:
    print(f"in float16, 2048 + {term} = {np.float16(2048) + np.float16(term):.0f}")

# %%
# Mending a long sum
# ------------------
# The trouble is that a large total meets a small term. One cure is to add the terms in
# pairs, then add those sums in pairs, and so on, so that numbers of like size meet.
# Another is to keep the running total, called the *accumulator*, in float32 and to
# round to 16 bits once, at the end. shadowref sums 16-bit floats in a wider type too.


def pairwise_sum(src: Array) -> Array:
    while len(src) > 1:
        src = np.pad(src, (0, len(src) % 2))
        src = src[::2] + src[1::2]
    return src[0]


def wide_sum(src: Array) -> Array:
    return running_sum(src.astype(np.float32)).astype(src.dtype)


ones = np.ones(5000, np.float16)
mended = [pairwise_sum(ones), wide_sum(ones), sr.Tensor(ones).sum().numpy()]
print("pairwise: {:.0f}, wide: {:.0f}, shadowref: {:.0f}".format(*mended))

# %%
# Why ``allclose`` cannot judge
# -----------------------------
# A *kernel* is a function that computes one operation on arrays. Even in float32, two
# right kernels disagree if they add in different orders, so a test must allow some
# error. ``np.allclose(actual, expected)`` allows ``1e-8 + 1e-5 * abs(expected)``.
#
# Try it on a right kernel, with numbers from which their mean was subtracted. Then try
# it on a kernel that skips half of its input, with numbers that are all very small, as
# gradients often are. We take the sum in float64 as exact. **Predict** both verdicts.


def exact_sum(src: Array) -> float:
    return src.sum(dtype=np.float64)


def half_sum(src: Array) -> Array:
    return running_sum(src[::2])


noise = rng.standard_normal(1000, np.float32)
centred = noise - noise.mean()
small = rng.random(1000, np.float32) * 1e-11
trials = {"right": (running_sum, centred), "wrong": (half_sum, small)}
by_allclose = []
for name, (kernel, terms) in trials.items():
    actual, exact = kernel(terms), exact_sum(terms)
    by_allclose.append(np.allclose(actual, exact))
    print(f"{name} kernel: {actual:.2e} for {exact:.2e}, allclose: {by_allclose[-1]}")

# %%
# Both verdicts are wrong. The first sum *cancels*: its answer is tiny, but its rounding
# errors were made on much larger running totals. The second is below ``1e-8``, where
# even 0 would pass. No other pair of constants suits all data either. What we need is
# an *error bound*: the largest error that rounding alone can cause on these terms.
#
# A bound for a sum
# -----------------
# **One rounding.** Rounding moves a result by at most half the spacing. As a share of
# the result, that is at most half the spacing at 1, which is called the *unit roundoff*
# :math:`u`. For float32 it is :math:`2^{-24}`. Check that on many additions:
U = 2.0**-24
a, b = rng.standard_normal((2, 100_000), np.float32)
exact = a.astype(np.float64) + b
one_rounding = np.max(abs((a + b) - exact) / abs(exact))
print(f"the largest relative error is {one_rounding / U:.3f} u")

# %%
# **Many roundings.** Adding :math:`n` terms takes :math:`n - 1` additions. Each makes a
# running total :math:`s_k`, with an error of at most :math:`u |s_k|`. Later additions
# carry that error along, so at worst the errors add up:
#
# .. math:: |\text{error}| \le u \, (|s_2| + |s_3| + \dots + |s_n|)
#
# **Any order.** A test does not know the kernel's order, so it does not know the
# running totals. But none of them can exceed the sum of all the terms' sizes, so:
#
# .. math:: |\text{error}| \le (n - 1) \, u \sum_i |x_i|
#
# That step ignores the errors in the totals themselves, which would add only terms in
# :math:`u^2`. Here are both bounds for the sum that ``allclose`` rejected.


def sum_bound(src: Array) -> float:
    return (len(src) - 1) * U * exact_sum(abs(src))


error = abs(running_sum(centred) - exact_sum(centred))
this_order = U * exact_sum(abs(np.cumsum(centred)[1:]))
print(f"real error:           {error:.1e}")
print(f"bound for this order: {this_order:.1e}")
print(f"bound for any order:  {sum_bound(centred):.1e}")

# %%
# A bound for a dot product
# -------------------------
# A *dot product* is the sum of the products :math:`x_i y_i`, and every element of a
# matrix product is one. Each product rounds by at most :math:`u |x_i y_i|` before it is
# added. That is one more :math:`u` for every term, so :math:`n - 1` becomes :math:`n`:
#
# .. math:: |\text{error}| \le n \, u \sum_i |x_i y_i|
#
# Let us plot both bounds against real errors, as multiples of :math:`u` times the sum
# of the terms' sizes. Each point is the worst of 20 tries. **Predict** which data comes
# closer to the bound: random numbers of both signs, or one number repeated.
lengths = 2 ** np.arange(3, 15)


def worst_error(n: int, drawn: int, is_dot: bool) -> float:
    """Draw ``drawn`` numbers for each array, and repeat them to fill ``n`` places."""
    x, y = np.tile(rng.standard_normal((2, 20, drawn), np.float32), n // drawn)
    y = y if is_dot else np.ones_like(x)
    terms = x.astype(np.float64) * y
    errors = abs([running_sum(row) for row in x * y] - terms.sum(1))
    return np.max(errors / (U * abs(terms).sum(1)))


_, axes = plt.subplots(2, 1, figsize=(5.5, 6), sharex=True, layout="constrained")
within = []
for ax, is_dot in zip(axes, (False, True), strict=True):
    bound = lengths if is_dot else lengths - 1
    repeated = [worst_error(n, 1, is_dot) for n in lengths]
    random = [worst_error(n, n, is_dot) for n in lengths]
    within.append(np.all(np.maximum(repeated, random) <= bound))
    ax.loglog(lengths, bound, "k-", label="bound")
    ax.loglog(lengths, repeated, "s", label="one number repeated")
    ax.loglog(lengths, random, "o", label="random, both signs")
    ax.set(
        title="dot product" if is_dot else "sum", ylabel=r"error / ($u\,\sum$|term|)"
    )
axes[0].legend()
axes[1].set_xlabel("number of terms, n")
plt.show()

# %%
# No error crosses the line. A repeated number rounds the same way many times in a row,
# so its error grows in step with the bound. Random errors mostly cancel, so the longer
# the sum, the further below the bound they stay.
#
# The bound as a test
# -------------------
# :func:`shadowref.testing.assert_matches` takes a result and the expression that it
# should equal. It works out a bound for every element from that element's own terms,
# and raises :class:`~shadowref.testing.Mismatch` if the result is outside it. Give it
# the two kernels that ``allclose`` misjudged.


def matches(actual: Array, expression: sr.Exp, **options: Any) -> bool:
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            testing.assert_matches(actual, expression, **options)
    except testing.Mismatch as mismatch:
        show(mismatch)
        return False
    print("It matches.")
    for warning in caught:
        show(f"{warning.category.__name__}: {warning.message}")
    return True


def show(message: object) -> None:
    """Print a message, up to where it starts to list the inputs that were read."""
    for line in re.split(r"It\s+reads|Its\s+operands", str(message))[0].splitlines():
        print(textwrap.fill(line, 79, subsequent_indent="  "))


rejected = not matches(half_sum(small), sr.Tensor(small).sum())
print(f"\nOur own bound is {sum_bound(small):.3g}.")

# %%
# The wrong kernel fails, and the bound after "within" is the one that we derived.
# (``reduce_axes`` is the expression behind ``.sum()``.) Now for the right kernel:
accepted = matches(running_sum(centred), sr.Tensor(centred).sum())

# %%
# It passes, with a fair warning. This sum is far smaller than its bound, so a kernel
# that always returned 0 would pass too. The remedy is better data. Small whole numbers
# add without any rounding, in any order, while their sizes add up to less than
# :math:`2^{24}`. Their bound is then 0. **Predict** whether one lost term in 100,000
# shows.
signs = rng.choice(np.float32([-1, 1]), 100_000)
print(f"The formula would allow {sum_bound(signs):.0f}.\n")
lost_one = not matches(running_sum(signs[:-1]), sr.Tensor(signs).sum())

# %%
# :func:`shadowref.testing.check` chooses such data for you. It runs a kernel on many
# kinds of input, judges each result by its bound, and makes a failing input as small as
# it can. It expects 16-bit floats to be summed in float32, so it finds the fault that
# we began with, and needs far fewer than 5,000 terms to do it. ``QUICK`` asks for 30
# short vectors, without infinities or NaN.
QUICK = {"ndim": 1, "values": "finite", "max_extent": 64, "max_examples": 30, "seed": 0}
cause = None
try:
    testing.check(running_sum, "sum", dtype="float16", **QUICK)
except testing.Mismatch as mismatch:
    cause = mismatch.cause
    show(mismatch)

# %%
# If you meant to sum in 16 bits, pass ``accumulate="float16"``, and the bound uses the
# :math:`u` of that type. For matrix products it uses twice our :math:`u`, because some
# GPUs round toward zero, which can err by a whole spacing. :doc:`/error-bounds` gives
# the bound of every other step.
#
# Exercises
# ---------
# **1.** This float16 mean has a float32 accumulator, and still fails. Count its
# roundings, and try it on ``[60000, 60000]``. Then mend it.
#
# .. code-block:: python
#
#    def mean(src):
#        return wide_sum(src) / np.float16(len(src))
#
#    testing.check(mean, "mean", dtype="float16", **QUICK)
#
# **2.** This bfloat16 dot product fails too. Which rounding is too coarse? Below,
# ``"K"`` names a length that both vectors share, and ``magnitude`` limits their values.
#
# .. code-block:: python
#
#    def dot(lhs, rhs):
#        return wide_sum(lhs * rhs)
#
#    vectors = {"lhs": testing.arrays("K"), "rhs": testing.arrays("K")}
#    testing.check(dot, "dot", dtype="bfloat16", magnitude=100, **vectors, **QUICK)
#
# Solutions
# ---------
# **1.** The sum is rounded to float16 before the division, where it loses bits and can
# overflow. Divide in float32, and round last.


def mean(src: Array) -> Array:
    return (running_sum(src.astype(np.float32)) / len(src)).astype(src.dtype)


print(testing.check(mean, "mean", dtype="float16", **QUICK))

# %%
# **2.** ``lhs * rhs`` rounds every product to bfloat16, whose :math:`u` is
# :math:`2^{-8}`. Convert the factors first. float32 has enough bits for the products.


def dot(lhs: Array, rhs: Array) -> Array:
    products = lhs.astype(np.float32) * rhs.astype(np.float32)
    return running_sum(products).astype(lhs.dtype)


vectors = {"lhs": testing.arrays("K"), "rhs": testing.arrays("K")}
print(testing.check(dot, "dot", dtype="bfloat16", magnitude=100, **vectors, **QUICK))

# %%
# What to remember
# ----------------
# Store in 16 bits if you like, but add in 32 and round once. The error of a sum depends
# on the number and size of its terms, and not on the size of its answer. So judge a
# kernel by a bound that comes from the terms, on data for which that bound is small.
assert totals == [2048, 256, 5000]
assert mended == [5000, 5000, 5000]
assert by_allclose == [False, True]
assert one_rounding <= U
assert error < this_order < sum_bound(centred)
assert all(within)
assert accepted
assert rejected
assert lost_one
assert "narrow accumulator" in cause
