"""
15. Quantisation
================

Store a model's weights in 8 or 4 bits in place of 32. Start from a plain rounding, see
what each step costs in accuracy, and find out when it buys speed and when it does not.

Every time on this page was measured by the run that printed it, so yours will differ.
"""

# %%
# The problem
# -----------
# A large model has billions of weights, at four bytes each. Most are small, and a few,
# the *outliers*, are many times the rest. Student's t distribution imitates that.
#
# To *quantise* is to replace each weight by a small integer, its *code*. The simplest
# way is to round. We measure the damage as the size of the errors over the size of the
# weights, each as a root mean square.
import timeit

import matplotlib.pyplot as plt
import numpy as np

import shadowref as sr
from shadowref import testing

Array = np.ndarray
rng = np.random.default_rng(0)
weights = (0.02 * rng.standard_t(4, (256, 1024))).astype(np.float32)


def error(approximate: Array, exact: Array = weights) -> float:
    return float(np.linalg.norm(approximate - exact) / np.linalg.norm(exact))


print(f"largest weight: {abs(weights).max():.2f}, typical: {weights.std():.3f}")
print(f"error of rounding: {error(np.rint(weights)):.0%}")

# %%
# A scale
# -------
# Nearly every weight became 0. So first divide by a *scale*, chosen so that the largest
# weight becomes the highest code. To *dequantise*, multiply by it again. With 8 bits
# the highest code is 127, and with 4 bits it is 7. **Predict** how much worse 4 bits
# are.


def round_trip(w: Array, bits: int) -> Array:
    """Quantise and dequantise, with one scale for each row."""
    scale = abs(w).max(-1, keepdims=True) / (2 ** (bits - 1) - 1)
    return np.rint(w / scale) * scale


def in_blocks(bits: int, block: int) -> Array:
    return round_trip(weights.reshape(-1, block), bits).reshape(weights.shape)


for bits in 8, 4:
    back = in_blocks(bits, weights.size)
    print(f"{bits} bits: error {error(back):.1%}, and {np.mean(back == 0):.0%} are 0")

# %%
# A weight is off by up to half of the scale, so each bit less doubles the error, until
# little is left to lose. One outlier has set the scale for all, and at 4 bits nearly
# all the others round to 0.
#
# Blocks
# ------
# Give each *block* of neighbours its own scale, and an outlier spoils only its block.
# Below, see what the 28 does to the others as the block grows.
#
# .. playground:: quantisation
#
# Scales take room too. One of 16 bits for 32 weights adds half a bit to each.
figure, ax = plt.subplots(figsize=(5.5, 3.4), layout="constrained")
for block in 1024, 32, 8:
    sizes = [bits + 16 / block for bits in range(3, 9)]
    errors = [100 * error(in_blocks(bits, block)) for bits in range(3, 9)]
    ax.semilogy(sizes, errors, "o-", label=f"blocks of {block}")
ax.set(xlabel="bits for each weight, with codes of 3 to 8", ylabel="error, %")
ax.yaxis.set_major_formatter("{x:g}")
ax.legend()
plt.show()

# %%
# The lowest line is the best use of the bits. Going from whole rows to blocks of 32
# halves the error for half a bit. Going on to 8 costs a bit and a half more, and gains
# less than one more bit in each code would. That is why 32 is a common size.
#
# Two codes in a byte
# -------------------
# No dtype is narrower than a byte, so codes of 4 bits are *packed* in pairs. Here the
# library does all of the above. A negative code is stored as itself plus 16, and the
# first of a pair is the low half, which is the second hexadecimal digit.


def quantised(w: Array, format: str, block: int = 32) -> sr.Exp:
    """Return a lazy matrix, whose only data are the codes and the scales."""
    highest = {"int8": 127, "int4": 7}[format]
    largest = abs(sr.Tensor(w)).reshape(len(w), -1, block).max(-1)
    scale = (largest / highest).astype("float16").eval()
    codes = sr.quantize(w, scale, dtype=format, block=block).eval()
    if format == "int4":
        codes = sr.unpack_bits(sr.pack_bits(codes).eval(), format)
    return sr.dequantize(codes, scale, block=block)


few = sr.Tensor([1, 2, 7, -1]).astype("int4")
print([hex(byte) for byte in sr.pack_bits(few).tolist()])
four_bits = quantised(weights, "int4")
print(f"error: {error(four_bits.numpy()):.1%}")

# %%
# What happens to a product
# -------------------------
# A layer multiplies its inputs, the *activations*, by the weights. Each output is a sum
# of 1,024 terms, each of which has an error. **Predict** whether the outputs are off by
# more than the weights, or by less.
inputs = rng.standard_normal((16, 1024), np.float32)
of_outputs = error((inputs @ four_bits.T).numpy(), inputs @ weights.T)
print(f"error of the outputs: {of_outputs:.1%}")

# %%
# By the same. The errors have random signs and partly cancel, but so do the terms. A
# trained model bears a few percent well. Whether it bears this much has to be tried on
# the model, and small models suffer more.
#
# When it is faster
# -----------------
# A language model works on *tokens*, or pieces of words. It first reads a *prompt*, all
# of whose tokens it multiplies at once, a row for each. Then it *decodes*: it writes
# one token at a time, so each product has one row. The kernel below never stores the
# weights as floats. **Predict** which of the two gains, with :doc:`the roofline
# <14_roofline>` in mind.
large = rng.standard_normal((8192, 4096), np.float32)  # 134 MB
stored = {"float32": sr.Tensor(large)}
stored |= {format: quantised(large, format) for format in ("int8", "int4")}

print(f"{'milliseconds':12} {'1 row':>8} {'256 rows':>9}")
for format, w in stored.items():
    products = (large[:rows] @ w.T for rows in (1, 256))
    times = [1e3 * min(timeit.repeat(e.eval, number=1, repeat=5)) for e in products]
    print(f"{format:12} {times[0]:8.2f} {times[1]:9.1f}")

# %%
# With one row, each weight is fetched for a single multiply-add, so the time follows
# the bytes. The gain can be smaller, where unpacking them becomes the limit, or larger,
# if the codes now fit in a cache. With 256 rows the time goes to the multiply-adds,
# which are still in float32 and just as many. So quantised weights speed up decoding,
# and not a prompt. For that, some programs quantise the activations too and multiply
# integers, which loses more accuracy.
#
# Exercises
# ---------
# :func:`shadowref.testing.check` marks these. It hands over codes one to a byte, as
# arrays that you can convert with ``astype``.
pins = {"max_examples": 40, "values": "finite", "seed": 0}

# %%
# **1.** Write the quantiser for int8. ``scale`` has a column for each ``block`` columns
# of ``src``, and the last block may be short. The codes run from -128 to 127, and a tie
# goes to the even one. What should become of a quotient of 200?
#
# .. code-block:: python
#
#    def to_int8(src, scale, block):
#        ...
#
#    testing.check(to_int8, "quantize", dtype="int8", ndim=2, **pins)
#
# **2.** Compute ``lhs`` times the transpose of the dequantised ``rhs``, without ever
# multiplying a code by its scale.
#
# .. code-block:: python
#
#    def by_blocks(lhs, rhs, rhs_scale, rhs_block):
#        ...
#
#    dtypes = {"dtype": "float32", "rhs_dtype": "int4"}
#    testing.check(by_blocks, "scaled_matmul", **dtypes, **pins)
#
# Solutions
# ---------
# **1.** It must *saturate*: stop at the last code. A bare ``astype`` would wrap 200
# around to -56.


def to_int8(src: Array, scale: Array, block: int) -> Array:
    scales = scale[:, np.arange(src.shape[1]) // block]
    return np.clip(np.rint(src / scales), -128, 127).astype(np.int8)


print(testing.check(to_int8, "quantize", dtype="int8", ndim=2, **pins))

# %%
# **2.** All the terms of a block share a scale, so it can be applied once, to their
# sum.


def by_blocks(lhs: Array, rhs: Array, rhs_scale: Array, rhs_block: int) -> Array:
    out = np.zeros((len(lhs), len(rhs)), np.float32)
    for number, scales in enumerate(rhs_scale.T):
        terms = slice(number * rhs_block, (number + 1) * rhs_block)
        out += lhs[:, terms] @ rhs[:, terms].astype(np.float32).T * scales
    return out


dtypes = {"dtype": "float32", "rhs_dtype": "int4"}
print(testing.check(by_blocks, "scaled_matmul", **dtypes, **pins))

# %%
# What to remember
# ----------------
# The largest element of a block sets everyone's error, so keep blocks short. Fewer bits
# save time only where a kernel waits for memory.
assert error(in_blocks(4, 32)) < 0.55 * error(in_blocks(4, 1024))
assert error(in_blocks(5, 32)) < error(in_blocks(4, 8))
assert np.allclose(error(four_bits.numpy()), error(in_blocks(4, 32)), rtol=1e-3)
assert abs(of_outputs / error(four_bits.numpy()) - 1) < 0.1
assert sr.pack_bits(few).tolist() == [0x21, 0xF7]
