"""
13. A fast matrix product
=========================

A neural network spends most of its time multiplying matrices. Write that product in C
as three loops, and then change one thing at a time: the order of the loops, vectors,
blocks for the cache, and tiles for the registers. Every version does the same
multiplications. They differ in how the numbers reach the processor.

You need gcc or clang, under the name ``cc``. The text explains the C that it uses.
Every speed on this page was measured by the run that printed it, so yours will differ.
"""

# %%
# The problem
# -----------
# Element ``(i, j)`` of ``a @ b`` is the sum of ``a[i, k] * b[k, j]`` over all ``k``.
# Each term costs one *multiply-add*: a multiplication, and an addition to the sum.
# Point at the outputs, and see that each element of ``a`` serves a whole row of them,
# and each element of ``b`` a whole column. A fast product takes advantage of that.
import ctypes
import platform
import shutil
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from importlib import resources
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from threadpoolctl import threadpool_limits

import shadowref as sr
from shadowref import testing, viz

rng = np.random.default_rng(0)
left, right = (sr.Tensor(rng.integers(1, 5, shape)) for shape in [(4, 5), (5, 3)])
viz.draw(left @ right, 1, 2, names={left: "a", right: "b"})

# %%
# Step 1: three loops
# -------------------
# In C, a matrix is a *pointer*, the address of its first element, and its rows lie end
# to end. So ``b[k, j]`` is written ``b[k * N + j]``, where ``N`` is the length of a
# row. ``for (long i = 0; i < M; i++)`` is ``for i in range(M)``, and ``float`` is
# float32. ``a`` is ``M`` by ``K``, ``b`` is ``K`` by ``N``, and the product is added
# to ``c``, which starts as zeros.
THREE_LOOPS = """
void product(const float* a, const float* b, float* c, long M, long K, long N) {
    for (long i = 0; i < M; i++)
        for (long j = 0; j < N; j++) {
            float sum = 0;
            for (long k = 0; k < K; k++) sum += a[i * K + k] * b[k * N + j];
            c[i * N + j] += sum;
        }
}
"""

# %%
# ``build`` compiles such a text and wraps it as a Python function. The flags allow all
# the instructions of this processor, including one for a whole multiply-add. They
# forbid the compiler to take step 3 for us, so that we can measure it separately.
Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]
FLAGS = ["-O2", "-ffp-contract=fast", "-fno-tree-vectorize", "-fno-tree-slp-vectorize"]
FLAGS.append("-falign-loops=64")  # or speed would depend on where a loop happens to lie
if platform.machine() == "x86_64":  # 64-bit Arm has what we need by default
    FLAGS.append("-march=native")
folder = tempfile.TemporaryDirectory()
if not shutil.which("cc"):
    raise SystemExit("From here on this lesson needs a C compiler, called cc.")


def compile_c(source: str, **constants: int) -> ctypes.CDLL:
    # A new path each time: a process never loads the same path twice.
    library = Path(tempfile.mkdtemp(dir=folder.name), "product.so")
    defines = [f"-D{name}={value}" for name, value in constants.items()]
    command = ["cc", *FLAGS, *defines, "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    return ctypes.CDLL(str(library))


def build(source: str, columns_axis: int = 1, **constants: int) -> Kernel:
    function = compile_c(source, **constants).product
    matrix = np.ctypeslib.ndpointer(np.float32, ndim=2, flags="C_CONTIGUOUS")
    function.argtypes, function.restype = [*[matrix] * 3, *[ctypes.c_long] * 3], None

    def kernel(lhs: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        out = np.zeros((len(lhs), rhs.shape[columns_axis]), np.float32)
        function(lhs, rhs, out, *lhs.shape, out.shape[1])
        return out

    return kernel


# %%
# Speed is counted in *GFLOP/s*, billions of floating-point operations a second, with
# two operations for each multiply-add. Our C runs on one *thread*, so it uses one core
# of the processor. We take the best of a few runs, as other programs only add time.
#
# ``measure`` times a function only after :func:`shadowref.testing.assert_matches` has
# accepted its result. The matrices hold small integers, whose sums are exact in any
# order, so even one lost term would show.
M, K, N = 120, 768, 1152
a = rng.integers(-4, 5, (M, K)).astype(np.float32)
b = rng.integers(-4, 5, (K, N)).astype(np.float32)
speeds: dict[str, float] = {}


def measure(kernel: Kernel, repeat: int = 7) -> float:
    with threadpool_limits(1):  # NumPy would otherwise use every core
        testing.assert_matches(kernel(a, b), sr.dot(a, b))
        seconds = min(timeit.repeat(lambda: kernel(a, b), number=1, repeat=repeat))
    return 2 * M * K * N / seconds / 1e9


def record(name: str, kernel: Kernel, repeat: int = 7) -> None:
    speeds[name] = measure(kernel, repeat)
    print(f"{name}: {speeds[name]:.1f} GFLOP/s")


record("three loops", build(THREE_LOOPS), repeat=2)

# %%
# Step 2: the order of the loops
# ------------------------------
# A processor calculates in *registers*, a few dozen named places for numbers. A *load*
# brings a number from memory into one, and a *store* takes it back. Main memory is
# slow, so the processor keeps copies of recently used parts in *caches*: the fastest
# holds tens of kilobytes, and the next a few hundred kilobytes or more. Memory is
# copied into them in *lines*, commonly of 16 neighbouring floats.
#
# Step 1 makes two loads for each multiply-add, and has two further problems. It walks
# down a column of ``b``, so it fetches a line to use one float. And each addition has
# to wait for the one before, since both change ``sum``. Swapping the two inner loops
# cures both: the innermost now adds a multiple of a row of ``b`` to a row of ``c``.
REORDERED = """
void product(const float* a, const float* b, float* c, long M, long K, long N) {
    for (long i = 0; i < M; i++)
        for (long k = 0; k < K; k++)
            add_row(c + i * N, a[i * K + k], b + k * N, N);  // c[i] += a[i, k] * b[k]
}
"""

SCALAR_ROW = """
static inline void add_row(float* c, float factor, const float* b, long n) {
    for (long j = 0; j < n; j++) c[j] += factor * b[j];
}
"""
record("loop order", build(SCALAR_ROW + REORDERED), repeat=3)

# %%
# Adding to a pointer moves it along, so ``b + k * N`` is row ``k``. Each multiply-add
# still takes two loads, of ``b[j]`` and ``c[j]``, and now a store as well.
#
# Step 3: vectors
# ---------------
# A *vector* register holds 4, 8 or 16 floats, each in its own *lane*, and a single
# instruction loads, stores or multiplies them all. So two loads and a store now serve
# that many multiply-adds. gcc and clang let us use ``+`` and ``*`` on a vector, as on a
# small NumPy array. Below, ``AT(p)`` is the vector that starts at the address ``p``,
# and the ``#if`` lines choose the widest vectors that this processor has.
VECTOR = """
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
// The last two attributes let a vector lie anywhere in an array of floats.
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#define AT(p) (*(vector*)(p))
int lanes(void) { return LANES; }
"""

HASTY_ROW = """
static inline void add_row(float* c, float factor, const float* b, long n) {
    for (long j = 0; j + LANES <= n; j += LANES) AT(c + j) += factor * AT(b + j);
}
"""
lanes = compile_c(VECTOR).lanes()
hasty = build(VECTOR + HASTY_ROW + REORDERED)
print(f"{lanes} lanes: {measure(hasty):.1f} GFLOP/s")

# %%
# That result was accepted, yet the code is wrong. **Predict** for which shapes.
# :func:`shadowref.testing.check` tries shapes and values of its own choosing.
pins = {"dtype": "float32", "ndim": 2, "max_examples": 25, "seed": 0}
hasty_failure = None
try:
    testing.check(hasty, "dot", **pins)
except testing.Mismatch as mismatch:
    hasty_failure = mismatch
    print(str(mismatch).partition("At [")[0].rstrip())

# %%
# Our 1,152 columns are a whole number of vectors. Any other width leaves a *tail* of a
# few columns, which need a plain loop.
VECTOR_ROW = """
static inline void add_row(float* c, float factor, const float* b, long n) {
    long j = 0;
    for (; j + LANES <= n; j += LANES) AT(c + j) += factor * AT(b + j);
    for (; j < n; j++) c[j] += factor * b[j];
}
"""
vectors = build(VECTOR + VECTOR_ROW + REORDERED)
record("vectors", vectors)

# %%
# Step 4: blocks for the cache
# ----------------------------
# Each row of ``a`` reads the whole of ``b``, which is 3.5 MB. On most processors the
# fast caches have dropped its start by the time we come back for it. So take a *block*
# of ``b``, 128 rows by 384 columns or 197 kB, and let every row of ``a`` use it before
# moving on. We first copy the block into an array of its own, which is called
# *packing*. Its rows then lie together, and we can fill a narrow block up with zeros.
BLOCK = {"DEPTH": 128, "WIDTH": 384}  # constants that the C code can use
PACK = """
// Copies `depth` rows and `width` columns of b, from the corner (top, left).
static void pack(float* block, const float* b, long K, long N,
                 long top, long left, long depth, long width) {
    for (long k = 0; k < depth; k++) {
        const float* row = b + (top + k) * N + left;
        long j = 0;
        for (; j + LANES <= width; j += LANES) AT(block + k * WIDTH + j) = AT(row + j);
        for (; j < WIDTH; j++) block[k * WIDTH + j] = j < width ? row[j] : 0;
    }
}
"""

BY_ROWS = """
static void use_block(const float* a, const float* block, float* c,
                      long M, long K, long N, long depth, long width) {
    for (long i = 0; i < M; i++)
        for (long k = 0; k < depth; k++)
            add_row(c + i * N, a[i * K + k], block + k * WIDTH, width);
}
"""

BLOCKS = """
void product(const float* a, const float* b, float* c, long M, long K, long N) {
    _Alignas(64) float block[DEPTH * WIDTH];  // starts where a cache line does
    for (long left = 0; left < N; left += WIDTH)
        for (long top = 0; top < K; top += DEPTH) {
            long depth = K - top < DEPTH ? K - top : DEPTH;  // min(K - top, DEPTH)
            long width = N - left < WIDTH ? N - left : WIDTH;
            pack(block, b, K, N, top, left, depth, width);
            use_block(a + top, block, c + left, M, K, N, depth, width);
        }
}
"""
blocked = build(VECTOR + VECTOR_ROW + PACK + BY_ROWS + BLOCKS, **BLOCK)
record("cache blocks", blocked)

# %%
# The loads come from a nearer cache, but there are no fewer of them. So this step can
# gain little, or even lose, where the caches were already keeping up. A typical core
# can start two vector multiply-adds in each tick of its clock, but only two or three
# loads and one or two stores. With two loads and a store for each multiply-add, the
# arithmetic has to wait even for the fastest cache. The next step lifts that limit, and
# we keep the blocks so that fetching ``b`` does not become the new one.
#
# Step 5: tiles for the registers
# -------------------------------
# A *tile* is a small rectangle of ``c``, ``ROWS`` tall and ``VECTORS`` vectors wide.
# Keep its sums in registers through the whole loop over ``k``, so that the loop neither
# loads nor stores ``c``. Each trip loads ``ROWS`` numbers of ``a`` and ``VECTORS``
# vectors of ``b``, and multiplies *every pair* of them. This is *register blocking*.
#
# A register has no index, so the compiler must *unroll* the loops over the tile: write
# out each trip separately. At an edge we compute a whole tile, from the block's zeros
# or by repeating the last row of ``a``, and store only the part that exists.
BY_TILES = """
#define UNROLLED _Pragma("GCC unroll 8")

__attribute__((noinline))  // a function of its own has the registers to itself
static void tile(const float* a, const float* block, float* c,
                 long K, long N, long depth, long rows, long columns) {
    vector sums[ROWS][VECTORS] = {0};
    for (long k = 0; k < depth; k++) {
        UNROLLED for (int i = 0; i < ROWS; i++) {
            float factor = a[(i < rows ? i : rows - 1) * K + k];
            UNROLLED for (int j = 0; j < VECTORS; j++)
                sums[i][j] += factor * AT(block + k * WIDTH + j * LANES);
        }
    }
    UNROLLED for (int i = 0; i < ROWS; i++)
        UNROLLED for (int j = 0; j < VECTORS; j++) {
            vector sum = sums[i][j];
            long x = j * LANES, count = i < rows ? columns - x : 0;
            if (count >= LANES) AT(c + i * N + x) += sum;
            else for (long l = 0; l < count; l++) c[i * N + x + l] += sum[l];
        }
}

static void use_block(const float* a, const float* block, float* c,
                      long M, long K, long N, long depth, long width) {
    _Static_assert(WIDTH % (VECTORS * LANES) == 0, "tiles must fill a block exactly");
    for (long i = 0; i < M; i += ROWS)
        for (long j = 0; j < width; j += VECTORS * LANES)
            tile(a + i * K, block + j, c + i * N + j, K, N, depth, M - i, width - j);
}
"""
tiled = build(VECTOR + PACK + BY_TILES + BLOCKS, ROWS=6, VECTORS=2, **BLOCK)
record("register tiles", tiled)

# %%
# That is 8 loads for 12 vector multiply-adds, where step 4 took 24 loads and 12 stores.
# The 12 sums are also independent, so none has to wait for another. Loads grow with a
# tile's sides and arithmetic with its area. **Predict** which tile is fastest.
print("tile   sums   loads per vector multiply-add   GFLOP/s")
for rows, wide in [(1, 1), (2, 2), (6, 2), (8, 4)]:
    kernel = build(VECTOR + PACK + BY_TILES + BLOCKS, ROWS=rows, VECTORS=wide, **BLOCK)
    loads = (rows + wide) / (rows * wide)
    print(f"{rows} x {wide} {rows * wide:5} {loads:31.2f} {measure(kernel):9.1f}")

# %%
# The count holds only while everything fits in the registers. An x86-64 processor has
# 16 for vectors, or 32 if it has 16 lanes, and 64-bit Arm has 32. A tile of 6 by 2
# needs 15: 12 for its sums, 2 for ``b`` and 1 for ``a``. One of 8 by 4 fits on none of
# them, so the compiler keeps some sums in memory, and loads and stores come back.
#
# Beside NumPy
# ------------
# NumPy hands ``a @ b`` to a *BLAS* (Basic Linear Algebra Subprograms), a library of
# matrix routines. A fast one takes these same steps, packs ``a`` too, and has block
# sizes and machine code tuned for each processor. ``measure`` holds it to one thread.
record("NumPy's BLAS", np.matmul)

figure, ax = plt.subplots(figsize=(5.5, 3.2), layout="constrained")
bars = ax.barh(list(speeds), list(speeds.values()), color=["C0"] * 5 + ["C1"])
ax.bar_label(bars, fmt="%.1f", padding=3)
ax.set(xlabel="GFLOP/s on one thread", xlim=(0, 1.15 * max(speeds.values())))
ax.invert_yaxis()
plt.show()

# %%
# Which of the last two wins depends on the machine. A BLAS that does not know your
# processor falls back on code for an older one, and our tile can then beat it.
#
# What the library does
# ---------------------
# Every product, convolution and attention in shadowref ends at this tile, read here
# from the installed package. ``T`` is the element type, and ``NAMED`` gives each
# compiled copy its own name: there is one for each type and vector width. At an edge it
# changes to a smaller tile. ``plans/product.pyx`` has the packing and the blocks.
text = (resources.files("shadowref") / "backends/cpu/loops/tile.h").read_text()
print(text[text.index("typedef") : text.index("/* All the rows")])

# %%
# Exercises
# ---------
# **1.** Step 5 adds a column of ``a`` times a row of ``b`` to a tile, once for each
# ``k``. Write the whole product that way in NumPy, with one loop and no ``@``.
#
# .. code-block:: python
#
#    def outer_sum(lhs, rhs):
#        ...
#
#    testing.check(outer_sum, "dot", **pins)
#
# **2.** Attention (tutorial 12) needs ``a @ b.T``, where ``b`` is ``N`` by ``K``.
# Compute that by changing only one C function.
#
# .. code-block:: python
#
#    parts = [VECTOR, PACK, BY_TILES, BLOCKS]  # put your own text in place of one
#    transposed = build("".join(parts), columns_axis=0, ROWS=6, VECTORS=2, **BLOCK)
#    testing.check(transposed, "dot", transpose_right=True, **pins)
#
# Solutions
# ---------
# **1.** A column times a row is called an *outer product*. Here the tile is all of the
# result, which is far too large for the registers.


@np.errstate(over="ignore", invalid="ignore")  # the check tries infinities
def outer_sum(lhs: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    return sum(column[:, None] * row for column, row in zip(lhs.T, rhs, strict=True))


print(testing.check(outer_sum, "dot", **pins))

# %%
# **2.** Only ``pack`` reads ``b``, so it can transpose as it copies.
PACK_TRANSPOSED = """
static void pack(float* block, const float* b, long K, long N,
                 long top, long left, long depth, long width) {
    for (long j = 0; j < WIDTH; j++)
        for (long k = 0; k < depth; k++)
            block[k * WIDTH + j] = j < width ? b[(left + j) * K + top + k] : 0;
}
"""
source = VECTOR + PACK_TRANSPOSED + BY_TILES + BLOCKS
transposed = build(source, columns_axis=0, ROWS=6, VECTORS=2, **BLOCK)
print(testing.check(transposed, "dot", transpose_right=True, **pins))

# %%
# What to remember
# ----------------
# Read memory in order, and use each number many times while it is near: a block in the
# cache, and a tile in the registers. Every vector, block and tile adds an edge, so test
# shapes that none of them divides.
assert hasty_failure is not None
x, y = a[:7, :131].copy(), b[:131, :389].copy()
for kernel in (vectors, blocked, tiled):
    testing.assert_matches(kernel(x, y), sr.dot(x, y))
testing.assert_matches(transposed(x, y.T.copy()), sr.dot(x, y))
assert testing.check(tiled, "dot", **pins).examples == 25
