"""
14. The roofline
================

How fast could a kernel be? Measure two limits of your machine, count two things about
the kernel, and you know. The same counts predict what fusing will gain.

You need gcc or clang, under the name ``cc``. Every speed on this page was measured by
the run that printed it, on one thread, so yours will differ.
"""

# %%
# The first limit: memory
# -----------------------
# A kernel moves bytes between memory and the processor, and does arithmetic on them.
# The most bytes that can move in a second is the *bandwidth*. To measure it we need
# arrays that are far larger than the *caches*, the processor's own small and fast
# memories, and work that is little but moving. We try two kinds and keep the better.
import ctypes
import platform
import shutil
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import shadowref as sr
from shadowref import op, testing

Array = np.ndarray
threads = sr.get_num_threads()
sr.set_num_threads(1)
rng = np.random.default_rng(0)
x, y, result = rng.random((3, 2**25), np.float32)  # 134 MB each


def seconds(work: Callable[[], object]) -> float:
    """Take the best of a few runs, since other programs only add time."""
    return min(timeit.repeat(work, number=1, repeat=4))


reading = x.nbytes / seconds(x.max)
adding = 3 * x.nbytes / seconds(lambda: np.add(result, x, out=result))
bandwidth = max(reading, adding)
print(f"reading: {reading / 1e9:.0f} GB/s, adding in place: {adding / 1e9:.0f} GB/s")

# %%
# The second limit: arithmetic
# ----------------------------
# The most *floating-point operations* (FLOP) in a second is the *peak*. A multiply-add
# counts as two. This loop is the tile of :doc:`13_matrix_product` with its loads taken
# away: twelve vectors of sums, which stay in registers and never wait for each other.
PEAK = """
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
typedef float vector __attribute__((vector_size(4 * LANES)));
vector sums[12];  // others could read these, so the compiler has to do the work

long multiply_add(long rounds, float factor) {
    vector s[12];
    _Pragma("GCC unroll 12") for (int i = 0; i < 12; i++) s[i] = sums[i];
    for (long n = 0; n < rounds; n++)
        _Pragma("GCC unroll 12") for (int i = 0; i < 12; i++) s[i] = s[i] * factor + 1;
    _Pragma("GCC unroll 12") for (int i = 0; i < 12; i++) sums[i] = s[i];
    return rounds * 12 * LANES * 2;
}
"""
if not shutil.which("cc"):
    raise SystemExit("From here on this lesson needs a C compiler, called cc.")
flags = ["-O2", "-ffp-contract=fast", "-shared", "-fPIC"]
flags += ["-march=native"] * (platform.machine() == "x86_64")
with tempfile.TemporaryDirectory() as folder:
    library = Path(folder, "peak.so")
    command = ["cc", *flags, "-xc", "-", "-o", library]
    subprocess.run(command, input=PEAK, text=True, check=True)
    loop = ctypes.CDLL(str(library)).multiply_add
loop.argtypes, loop.restype = [ctypes.c_long, ctypes.c_float], ctypes.c_long

peak = loop(10**7, 0.5) / seconds(lambda: loop(10**7, 0.5))
print(f"peak: {peak / 1e9:.0f} GFLOP/s, or {peak / bandwidth:.1f} FLOP for each byte")

# %%
# The roof
# --------
# A processor moves and calculates at the same time, so a kernel takes at least the
# longer of two times: its bytes over the bandwidth, and its operations over the peak.
# Which is longer depends on its *arithmetic intensity*, the operations for each byte.
# Below the figure just printed a kernel is *memory-bound*, and above it
# *compute-bound*.


def least_seconds(operations: float, moved: float) -> float:
    return max(operations / peak, moved / bandwidth)


# %%
# Count the bytes as if each operand were read once, and the result written once. ``x +
# y`` does one operation for 12 bytes. A product with a large matrix does two for each
# of its elements *for each row* of the other factor. **Predict** how many rows make the
# product compute-bound here.
matrix = sr.Tensor(x.reshape(8192, 4096))
points: dict[str, tuple[float, float]] = {}


def place(name: str, e: sr.Exp, operations: float, read: float) -> None:
    moved, out = read + 4 * e.size, e.eval()
    taken = seconds(lambda: e.eval(out=out))
    points[name] = operations / moved, operations / taken / 1e9
    share = least_seconds(operations, moved) / taken
    print(f"{name:9} {operations / moved:6.2f} FLOP a byte, {share:4.0%} of its limit")


place("x + y", sr.Tensor(x) + y, x.size, 2 * x.nbytes)
place("sum", sr.Tensor(x).sum(), x.size, x.nbytes)
for rows in 1, 4, 16, 64, 256:
    lhs = y[: rows * 4096].reshape(rows, 4096)
    name = f"{rows} row{'s' * (rows > 1)}"
    place(name, lhs @ matrix.T, 2 * rows * x.size, x.nbytes + lhs.nbytes)

# %%
# Plotted against intensity, the highest possible speed is a slope and then a flat top:
# the *roofline*. On logarithmic axes, a point's distance below it is the most that
# tuning could still gain.
intensity = np.geomspace(0.05, 300, 200)
figure, ax = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
ax.loglog(intensity, np.minimum(peak, intensity * bandwidth) / 1e9, color="0.4")
for name, point in points.items():
    ax.plot(*point, "o", color="C0")
    ax.annotate(name, point, xytext=(2, -13), textcoords="offset points")
ax.set(xlabel="operations for each byte", ylabel="GFLOP/s on one thread")
ax.margins(y=0.12)
plt.show()

# %%
# The corner is at twice as many rows as the FLOP for each byte that we measured.
# Kernels are furthest from the roof near it. Moving and calculating must overlap
# perfectly there. And from a handful of rows on, ours first copies the matrix a piece
# at a time into the order in which its tiles read it, which only many rows repay. A
# point may also lie a little above the slope: our bandwidth is only the best that we
# happened to measure.
#
# What fusing gains
# -----------------
# A memory-bound kernel gets faster only by moving fewer bytes. Take
# ``relu(2 * x + y) * x``. One operation at a time, each step reads its operands and
# writes a whole array. Fused, it reads ``x`` and ``y`` and writes the result.
# **Predict** the gain, by counting the arrays that move each way.
a, b, out = map(sr.Tensor, (x, y, result))


def in_steps() -> None:
    out[...] = 2 * a  # 2 arrays
    out[...] = out + b  # 3
    out[...] = op.relu(out)  # 2
    out[...] = out * a  # 3


def fused() -> None:
    out[...] = op.relu(2 * a + b) * a  # 3


gain = seconds(in_steps) / seconds(fused)
print(f"predicted: {10 / 3:.1f} times, measured: {gain:.1f}")

# %%
# The count flatters fusing somewhat. Most processors read a piece of memory before they
# overwrite it, so a result that is not also an operand moves twice. That makes 11
# arrays against 4, or 2.75 times. And on one thread, arithmetic overlaps only in part
# with waiting for memory, and fusing saves no arithmetic. So take the count as the most
# that you can gain.
#
# Now fuse a ReLU into the product of 256 rows. That saves writing and reading a result
# of 8 MB, beside 17 billion operations. **Predict** again.
product = lhs @ matrix.T
saved = 2 * 4 * product.size / bandwidth
predicted = 1 + saved / least_seconds(2 * 256 * x.size, x.nbytes)
measured = seconds(lambda: op.relu(product.eval()).eval())
measured /= seconds(op.relu(product).eval)
print(f"predicted: {predicted:.2f} times, measured: {measured:.2f}")

# %%
# There is next to nothing to gain, and the measurement shows mostly noise. Fusing pays
# on the slope, and not under the flat top.
#
# Exercises
# ---------
# NumPy cannot fuse, but it can work on one *block* at a time, so that the temporaries
# stay in the cache. :func:`shadowref.testing.check` marks the values, and gives you
# ``out`` to fill. Predict your gain first, and then time it on ``x`` with ``seconds``.
pins = {"dtype": "float32", "magnitude": 1e4, "max_examples": 40, "seed": 0}
vectors = {"x": testing.arrays("N"), "y": testing.arrays("N")}


def chain(x: sr.Exp, y: sr.Exp) -> sr.Exp:
    return op.relu(2 * x + y) * x


# %%
# **1.** Compute ``chain`` in NumPy, so that only ``x``, ``y`` and ``out`` go to memory.
#
# .. code-block:: python
#
#    def blocked_chain(x, y, out, size=2**14):
#        ...
#
#    testing.check(blocked_chain, chain, **vectors, **pins)
#
# **2.** NumPy's softmax takes five steps: the maximum, a subtraction, ``exp``, the sum
# and a division. How many arrays move? Write one that moves two.
#
# .. code-block:: python
#
#    def blocked_softmax(src, out, size=2**16):
#        ...
#
#    testing.check(blocked_softmax, "softmax", ndim=2, **pins)
#
# Solutions
# ---------
# **1.** A block must fit the cache, yet be long enough to hide Python's cost for each
# call. The count is ten arrays against three, as above, but NumPy's steps do not
# overlap at all, so expect about half of that gain.


def blocked_chain(x: Array, y: Array, out: Array, size: int = 2**14) -> None:
    for start in range(0, len(x), size):
        block = slice(start, start + size)
        np.multiply(np.maximum(2 * x[block] + y[block], 0), x[block], out=out[block])


print(testing.check(blocked_chain, chain, **vectors, **pins))
whole = seconds(lambda: blocked_chain(x, y, result, len(x)))
print(f"gain: {whole / seconds(lambda: blocked_chain(x, y, result)):.1f} times")

# %%
# **2.** Eight arrays move: one for each reduction, and two for each other step. A block
# here is some whole rows. The gain is less than 4, since ``exp`` takes a dozen
# operations, and NumPy does not calculate one step while it moves the data of another.


def blocked_softmax(src: Array, out: Array, size: int = 2**16) -> None:
    step = max(size // src.shape[1], 1)
    for top in range(0, len(src), step):
        rows = src[top : top + step]
        powers = np.exp(rows - rows.max(-1, keepdims=True))
        np.divide(powers, powers.sum(-1, keepdims=True), out=out[top : top + step])


print(testing.check(blocked_softmax, "softmax", ndim=2, **pins))

# %%
# What to remember
# ----------------
# Count the bytes and the operations before you tune. On the slope, move fewer bytes:
# fuse, take more rows at once, or use :doc:`smaller numbers <15_quantisation>`. Under
# the flat top, only better arithmetic helps.
assert points["x + y"][0] == 1 / 12
assert 0.49 < points["1 row"][0] < 0.5 < 100 < points["256 rows"][0]
fused()
assert np.array_equal(result[:1000], (np.maximum(2 * x + y, 0) * x)[:1000])
sr.set_num_threads(threads)
