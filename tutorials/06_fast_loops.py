"""
6. From the reference loop to the fast one
==========================================

shadowref's *reference* implementation computes one element at a time, in Python. It is
easy to read and far too slow to use. Here we rewrite one expression in five steps,
timing each: compile it, work on many elements per call, use vector instructions, do
less arithmetic, and use threads. Then we find the same steps in shadowref's default
*back end*, the code that evaluates expressions on the CPU. It is written in Cython, a
Python-like language that compiles to C.

You need a C compiler called ``cc``. The timings on this page were measured when the
page was built, so yours will differ.

The photograph is ``china.jpg`` from scikit-learn: some rights reserved by
danielbuechele, under `CC BY 2.0 <https://creativecommons.org/licenses/by/2.0/>`_.
"""

# %%
# The problem
# -----------
# A *glow* effect keeps what is brighter than mid-grey and blurs it. As an expression it
# has three nodes: subtract 0.5 from the image, replace negative values with 0
# (``relu``), and add up each 5 by 5 window (:func:`~shadowref.pool`).
import ctypes
import functools
import inspect
import shutil
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from hypothesis import strategies as st
from sklearn.datasets import load_sample_image

import shadowref as sr
from shadowref import op, testing

K = 5  # the window's side


def glow(image: sr.Tensor, k: int) -> sr.Exp:
    return sr.pool(op.relu(image - 0.5), "sum", ksize=k, kstride=1)


photo = (load_sample_image("china.jpg").mean(axis=2) / 255).astype(np.float32)
detail = photo[60:260, 80:340]

figure, axes = plt.subplots(1, 2, figsize=(5.6, 2.5), layout="constrained")
pictures = {"image": detail, "glow": glow(sr.Tensor(detail), K).numpy()}
for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
    ax.imshow(picture, cmap="gray")
    ax.set_title(title)
    ax.axis("off")
plt.show()

# %%
# Step 0: the reference
# ---------------------
# This is how :class:`~shadowref.PoolingExp` defines one element. Each ``src.at`` asks
# the ``relu``, which asks the subtraction, which asks the image.
print(inspect.getsource(sr.PoolingExp._at))

# %%
# We will time everything in nanoseconds per output element. We take the best of a few
# runs, because other programs on the machine can only make a run slower. The reference
# is so slow that we time it on a small corner of the photograph. The later versions run
# on a larger image: the whole photograph, repeated 2 by 2.
image = np.tile(photo, (2, 2))
e = glow(sr.Tensor(image), K)
times: dict[str, float] = {}


def nanoseconds(run: Callable[[], object], outputs: int, repeat: int = 7) -> float:
    return min(timeit.repeat(run, number=1, repeat=repeat)) / outputs * 1e9


corner = glow(sr.Tensor(photo[:32, :32]), K)
times["reference"] = nanoseconds(lambda: corner.eval("reference"), corner.size, 2)
print(f"{times['reference']:,.0f} ns per output")
print(f"All {e.size:,} outputs would take {times['reference'] * e.size / 1e9:.0f} s")

# %%
# Step 1: the same design, compiled
# ---------------------------------
# The obvious cure is to write the same thing in C. Each node keeps its method ``at``,
# now as a *function pointer*: a field that holds the address of the function to call.
# The compiler cannot inline a call when it does not know which function will be called.
# A library that is compiled ahead of time has to accept that cost, because it cannot
# know which trees its users will build.
ELEMENTS = """
typedef struct Node {
    float (*at)(const struct Node* self, long i);
    const struct Node* src;
    const float* data;
} Node;

static float leaf(const Node* self, long i) { return self->data[i]; }

static float minus(const Node* self, long i) {
    return self->src->at(self->src, i) - 0.5f;
}

static float relu(const Node* self, long i) {
    float value = self->src->at(self->src, i);
    return value < 0 ? 0 : value;
}

void glow(const float* image, float* out, long width, long k, long rows, long band) {
    Node a = {leaf, 0, image}, b = {minus, &a}, c = {relu, &b};
    const Node* volatile hidden = &c;  // hides the tree, to prevent inlining
    const Node* src = hidden;
    for (long y = 0; y < rows; y++)
        for (long x = 0; x <= width - k; x++) {
            float total = 0;
            for (long i = 0; i < k; i++)
                for (long j = 0; j < k; j++)
                    total += src->at(src, (y + i) * width + x + j);
            *out++ = total;
        }
}
"""

# %%
# ``build`` compiles C source like this and wraps it as a Python function. Ignore
# ``band`` until the next step. For now the flags in ``SCALAR`` stop the compiler from
# using vector instructions, so that step 3 can measure their effect separately.
#
# ``measure`` records a time, but only after :func:`shadowref.testing.assert_matches`
# has accepted the result. It is easy to be fast and wrong.
Kernel = Callable[..., np.ndarray]
SCALAR = ("-fno-tree-vectorize", "-fno-tree-slp-vectorize")
folder = tempfile.TemporaryDirectory()
if not shutil.which("cc"):
    raise SystemExit("From here on this lesson needs a C compiler, called cc.")


@functools.cache
def compile_c(source: str, *flags: str) -> Callable[..., None]:
    # Use a new path each time: loading a path again would return the old library.
    library = Path(tempfile.mkdtemp(dir=folder.name), "glow.so")
    command = ["cc", "-O3", *flags, "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    function = ctypes.CDLL(str(library)).glow
    matrix = np.ctypeslib.ndpointer(np.float32, ndim=2, flags="C_CONTIGUOUS")
    function.argtypes, function.restype = [matrix, matrix, *[ctypes.c_long] * 4], None
    return function


def build(source: str, *flags: str, band: int = 16) -> Kernel:
    function = compile_c(source, *flags)

    def kernel(image: np.ndarray, k: int, out: np.ndarray) -> np.ndarray:
        function(image, out, image.shape[1], k, len(out), band)
        return out

    return kernel


out = np.empty(e.shape, np.float32)


def measure(name: str, run: Callable[[], object], repeat: int = 7) -> None:
    out.fill(np.nan)  # erase the previous step's answer, so that it cannot pass
    taken = nanoseconds(run, out.size, repeat)
    testing.assert_matches(out, e)
    before = [*times.values()][-1]
    times[name] = taken
    print(f"{name}: {taken:.2f} ns per output, {before / taken:.1f}x as fast as before")


by_element = build(ELEMENTS, *SCALAR)
measure("compiled", lambda: by_element(image, K, out), repeat=2)

# %%
# Step 2: spans
# -------------
# Count what one output costs now. Its 25 reads each pass through three nodes, which
# makes 75 calls. And each pixel's ``relu`` is worked out 25 times, once for every
# window that covers it.
#
# So change the question that a node answers, from "what is element *i*?" to "what are
# the ``count`` elements from ``start``?". Such a run of consecutive elements is a
# **span**. One call now serves thousands of elements, and each node has a plain loop
# inside. The pool computes a *band* of output rows at a time. It asks once for the
# source rows under the band, and all the band's windows share them. In the code, to
# *fold* a window is to combine its elements into one value.
SPANS = """
#include <stdlib.h>

typedef struct Node {
    const float* (*read)(const struct Node* self, long start, long count);
    const struct Node* src;
    float* data;  // the image for a leaf, and room for one span for the others
} Node;

static const float* leaf(const Node* self, long start, long count) {
    return self->data + start;  // already in memory, so nothing is copied
}

static const float* minus(const Node* self, long start, long count) {
    const float* in = self->src->read(self->src, start, count);
    for (long i = 0; i < count; i++) self->data[i] = in[i] - 0.5f;
    return self->data;
}

static const float* relu(const Node* self, long start, long count) {
    const float* in = self->src->read(self->src, start, count);
    for (long i = 0; i < count; i++) self->data[i] = in[i] < 0 ? 0 : in[i];
    return self->data;
}

// Makes one row of output from the k rows at `top`. `spare` has room for one row.
static void fold_row(const float* top, float* out, float* spare, long width, long k);

void glow(float* image, float* out, long width, long k, long rows, long band) {
    long span = (band + k - 1) * width;
    float* scratch = malloc((2 * span + width) * sizeof(float));
    if (!scratch) abort();
    Node a = {leaf, 0, image}, b = {minus, &a, scratch}, c = {relu, &b, scratch + span};
    const Node* volatile hidden = &c;
    const Node* src = hidden;
    for (long first = 0; first < rows; first += band) {
        long n = rows - first < band ? rows - first : band;
        const float* in = src->read(src, first * width, (n + k - 1) * width);
        for (long y = 0; y < n; y++, out += width - k + 1)
            fold_row(in + y * width, out, scratch + 2 * span, width, k);
    }
    free(scratch);
}
"""

DIRECT = """
static void fold_row(const float* top, float* out, float* spare, long width, long k) {
    long n = width - k + 1;
    for (long x = 0; x < n; x++) out[x] = 0;
    for (long i = 0; i < k; i++)
        for (long j = 0; j < k; j++)
            for (long x = 0; x < n; x++) out[x] += top[i * width + j + x];
}
"""

by_span = build(SPANS + DIRECT, *SCALAR)
measure("spans", lambda: by_span(image, K, out))

# %%
# Step 3: vectors
# ---------------
# A processor can add four, eight or sixteen neighbouring floats with one *vector
# instruction*, also known as SIMD. A compiler uses these instructions for a loop whose
# iterations do not depend on each other, call no functions, and go through memory in
# order.
#
# Step 1 had no such loop. Its innermost loop made calls, and each addition had to wait
# for the ``total`` of the previous one. In ``fold_row`` the loop over ``x`` is
# innermost, and each iteration adds to a different window's sum, so several can run at
# once. The C source stays as it is, and we only leave out the ``SCALAR`` flags.
vectorised = build(SPANS + DIRECT)
measure("vectors", lambda: vectorised(image, K, out))

# %%
# By default the compiler uses only instructions that every processor of your
# architecture has. On x86-64 that means SSE2, whose vectors hold four floats. Try
# ``build(SPANS + DIRECT, "-march=native")`` to allow everything that your own processor
# has: AVX2 vectors hold eight floats, and AVX-512 vectors sixteen.
#
# Step 4: less arithmetic
# -----------------------
# Two neighbouring windows share four of their five columns. So add up each column once,
# and then add five column sums for each window. For a window of :math:`k` by :math:`k`,
# that is about :math:`2k` additions per output instead of :math:`k^2`. An operation
# that can be done along one axis and then along the other is called *separable*.
SEPARABLE = """
static void fold_row(const float* top, float* out, float* spare, long width, long k) {
    long n = width - k + 1;
    for (long x = 0; x < width; x++) spare[x] = top[x];
    for (long i = 1; i < k; i++)
        for (long x = 0; x < width; x++) spare[x] += top[i * width + x];
    for (long x = 0; x < n; x++) out[x] = spare[x];
    for (long j = 1; j < k; j++)
        for (long x = 0; x < n; x++) out[x] += spare[x + j];
}
"""

separable = build(SPANS + SEPARABLE)
measure("separable", lambda: separable(image, K, out))

# %%
# Only the pool got cheaper. The subtraction, the ``relu``, reading the image and
# writing the result cost as much as before, which limits what this step can gain.
#
# How tall should a band be? Make a guess before you look. A band of one output row
# needs five source rows, so the subtraction and the ``relu`` are computed five times
# for each pixel. A band of all the rows repeats nothing, but then each node fills a
# temporary as large as the image, as NumPy would, and that may not fit in the
# processor's caches.
bands = [1, 2, 4, 8, 16, 32, 64, 128, 256, len(out)]
kernels = [build(SPANS + SEPARABLE, band=band) for band in bands]
costs = [nanoseconds(lambda f=f: f(image, K, out), out.size) for f in kernels]

figure, ax = plt.subplots(figsize=(4.8, 2.8), layout="constrained")
ax.semilogx(bands, costs, "o-")
ax.set(xlabel="rows in a band", ylabel="ns per output", ylim=(0, 1.1 * max(costs)))
ax.set_xticks([1, 4, 16, 64, 256, len(out)], ["1", "4", "16", "64", "256", "all"])
ax.minorticks_off()
plt.show()

# %%
# A step too far
# --------------
# Why add five column sums for each window? A window's sum is the previous window's sum,
# plus the column that enters, minus the column that leaves. The cost of such a *running
# sum* along the row does not grow with :math:`k` at all, and with exact arithmetic it
# gives the same answer. Let :func:`shadowref.testing.check` try it on floats, with
# images and windows that it generates.
RUNNING = """
static void fold_row(const float* top, float* out, float* spare, long width, long k) {
    for (long x = 0; x < width; x++) spare[x] = top[x];
    for (long i = 1; i < k; i++)
        for (long x = 0; x < width; x++) spare[x] += top[i * width + x];
    out[0] = 0;
    for (long j = 0; j < k; j++) out[0] += spare[j];
    for (long x = 1; x <= width - k; x++)
        out[x] = out[x - 1] + spare[x + k - 1] - spare[x - 1];
}
"""

shapes = st.tuples(st.integers(3, 40), st.integers(3, 40))
pins = {"image": testing.arrays(shapes, "float32"), "k": st.integers(1, 3)}

running_sum_failure = None
try:
    testing.check(build(SPANS + RUNNING), glow, values="finite", seed=0, **pins)
except testing.Mismatch as mismatch:
    running_sum_failure = mismatch
    print(str(mismatch).partition("To reproduce")[0])

# %%
# When a small number is added to a large total, its last digits are rounded away, and
# subtracting the large part later does not bring them back. So a large pixel causes
# errors in windows that do not contain it, and one infinite pixel would spoil the rest
# of its row. Step 4 also changed the order of the additions, but each output was still
# computed from its own window alone. We keep step 4 and drop the running sum.
# :doc:`11_rounding` has more on rounding errors.
#
# Step 5: threads
# ---------------
# No output row depends on another, so we can split the rows into groups, called
# *tiles*, and give them to different threads. The threads share the image, which they
# only read. Each call allocates its own working memory (``scratch``) and writes its own
# rows, so no lock is needed. Python threads normally run one at a time, because of the
# global interpreter lock, but ``ctypes`` releases that lock while the C function runs.
TILE = 128
threads = sr.get_num_threads()
workers = ThreadPoolExecutor(threads)


def threaded(image: np.ndarray, k: int, out: np.ndarray) -> None:
    def tile(top: int) -> None:
        separable(image[top : top + TILE + k - 1], k, out[top : top + TILE])

    list(workers.map(tile, range(0, len(out), TILE)))


print("threads:", threads)
measure("threads", lambda: threaded(image, K, out))

# %%
# Do not expect the speed to grow in proportion to the number of threads. Waking a
# thread takes time, all threads share the same memory bandwidth, and two of the "cores"
# that the system reports may be one physical core (hyper-threading). On a busy machine
# this step can even be slower.
#
# What the library does
# ---------------------
# Now time the same expression on shadowref's default back end, with the same number of
# threads.
print(sr.make_plan(e))
measure("shadowref", lambda: e.eval(out=out))

figure, ax = plt.subplots(figsize=(4.8, 3.2), layout="constrained")
bars = ax.barh(list(times), list(times.values()), color=["C0"] * 6 + ["C1"], log=True)
ax.bar_label(bars, [f"{t:,.{0 if t > 20 else 1}f}" for t in times.values()], padding=3)
ax.set_xlim(min(times.values()) / 3, max(times.values()) * 20)
ax.set_xlabel("ns per output (log scale)")
ax.invert_yaxis()
plt.show()

# %%
# The Cython back end is the program that we have just written, extended to any
# expression. The excerpts below are read from the installed package. They are not part
# of its public interface, so do not import them.
#
# **Spans.** The back end makes an object for each node, called its *plan*, whose
# ``read`` method returns a span as ours does. The caller passes in the buffers, so that
# threads can share one plan and each use buffers of its own.


def excerpt(file: str, first: str, last: str) -> None:
    """Print a file's lines, from the one with `first` to the next with `last`."""
    text = (resources.files("shadowref") / file).read_text()
    start = text.rfind("\n", 0, text.index(first)) + 1
    print(f"# {file}\n{text[start : text.index(last, start) + len(last)]}\n")


excerpt("backends/cpu/plans/plan.pxd", "cdef const char* read(", "nogil")

# %%
# **Less arithmetic.** A pool is separable, as in step 4, so it becomes two plans.
# ``fold_axis`` makes a plan that folds windows along one axis. The first goes down the
# columns, and the second reads those results and goes along the rows.
excerpt("backends/cpu/plans/pools.pyx", "for axis in axes:", ".number")

# %%
# **Vectors.** The innermost loop runs across windows, as ours does. Each iteration
# combines two or three elements of its window, so ``out`` is loaded and stored less
# often. On x86-64 Linux the loop is compiled for SSE2, for AVX2 and, with gcc 12 or
# later, for AVX-512. The widest version that the processor supports is chosen when the
# library loads.
excerpt("backends/cpu/loops/folds.pyx", "cdef inline void across_windows(", "j += 2")

# %%
# **Threads.** The whole back end has one parallel loop: Cython's ``prange``, which
# shares its iterations among threads. Each iteration computes one tile, and each thread
# has its own part of ``scratch``.
#
# :doc:`13_matrix_product` goes on to a harder loop, the matrix product.
excerpt("backends/cpu/runtime/driver.pyx", "for task in prange(", "* each)")

# %%
# Exercises
# ---------
# **1.** Write a ``fold_row`` that takes each window's *maximum*, in :math:`2k` steps.
# The obvious ``a > b ? a : b``, which is C for ``a if a > b else b``, will not pass.
# Read the check's message to see why.
#
# .. code-block:: python
#
#    MAXIMUM = """
#    static void fold_row(const float* top, float* out, float* spare,
#                         long width, long k) {
#        // your loops
#    }
#    """
#
#    def brightest(image, k):
#        return sr.pool(op.relu(image - 0.5), "maximum", k, 1)
#
#    testing.check(build(SPANS + MAXIMUM), brightest, seed=0, **pins)
#
# **2.** An operation on NumPy slices also handles many elements per call, as a span
# does. Write a sum pool in NumPy, for any window and stride, that adds whole slices at
# most ``ksize[0] + ksize[1]`` times.
#
# .. code-block:: python
#
#    def sum_pool(src, ksize, kstride):
#        ...
#
#    testing.check(sum_pool, "pool", reducer="sum", dtype="float32", ndim=2, seed=0)
#
# Solutions
# ---------
# **1.** Every comparison with NaN is false, so ``a > b ? a : b`` returns ``b`` when
# ``a`` is NaN, and the NaN is lost. NaN is the only value for which ``a != a``, so test
# for that too.
MAXIMUM = """
static float larger(float a, float b) { return a > b || a != a ? a : b; }

static void fold_row(const float* top, float* out, float* spare, long width, long k) {
    long n = width - k + 1;
    for (long x = 0; x < width; x++) spare[x] = top[x];
    for (long i = 1; i < k; i++)
        for (long x = 0; x < width; x++)
            spare[x] = larger(spare[x], top[i * width + x]);
    for (long x = 0; x < n; x++) out[x] = spare[x];
    for (long j = 1; j < k; j++)
        for (long x = 0; x < n; x++) out[x] = larger(out[x], spare[x + j]);
}
"""


def brightest(image: sr.Tensor, k: int) -> sr.Exp:
    return sr.pool(op.relu(image - 0.5), "maximum", k, 1)


report = testing.check(
    build(SPANS + MAXIMUM), brightest, max_examples=60, seed=0, **pins
)
print(report)

# %%
# **2.** One slice with a step of ``stride`` holds row ``i`` of every window. Add those
# slices to get the column sums. Then do the same to the transposed result, to sum along
# the rows.
Pair = tuple[int, int]


def add_rows(src: np.ndarray, size: int, stride: int) -> np.ndarray:
    last_top = len(src) - size
    return sum(src[i : last_top + i + 1 : stride] for i in range(size))


@np.errstate(over="ignore", invalid="ignore")  # the check tries infinities
def sum_pool(src: np.ndarray, ksize: Pair, kstride: Pair) -> np.ndarray:
    columns = add_rows(src, ksize[0], kstride[0])
    return add_rows(columns.T, ksize[1], kstride[1]).T


SUM_POOL = {"reducer": "sum", "dtype": "float32", "ndim": 2}
print(testing.check(sum_pool, "pool", max_examples=60, seed=0, **SUM_POOL))

# %%
# Final checks
# ------------
# Times vary from run to run, but answers must not. Vector instructions, the height of a
# band and threads do not change the order of any output's additions, so the results
# must be identical, bit for bit.
one, other = np.empty_like(out), np.empty_like(out)
assert np.array_equal(by_span(image, K, one), vectorised(image, K, other))
threaded(image, K, other)
assert np.array_equal(build(SPANS + SEPARABLE, band=3)(image, K, one), other)

assert testing.check(separable, glow, max_examples=50, seed=0, **pins).examples == 50
assert running_sum_failure is not None
assert report.counts["NaN"] > 0  # solution 1 was really tested on NaN

workers.shutdown()
folder.cleanup()
