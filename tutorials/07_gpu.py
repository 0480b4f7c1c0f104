"""
7. The same expression on a GPU
===============================

A GPU runs one small function, called a *kernel*, on many thousands of threads at once.
Typically each thread computes one output element. An expression is already a formula
for one element, so it translates almost directly into a kernel. Here we write such a
kernel in Python, then read and run the one that shadowref generates in CUDA C++, the
language of NVIDIA's GPUs. At the end you write a reduction and a matrix product in it.

.. note::

   **Nothing on this page runs on a GPU.** The ``"cuda-sim"`` back end compiles the
   CUDA source with your C++ compiler and simulates its threads on the CPU. That shows
   what a kernel computes and says nothing about its speed. :doc:`/gpu` has the speeds
   measured on a real one.

The photograph is ``china.jpg`` from scikit-learn: some rights reserved by
danielbuechele, under `CC BY 2.0 <https://creativecommons.org/licenses/by/2.0/>`_.
"""

# %%
# The problem
# -----------
# Keep what is brighter than mid-grey, then take the maximum of each 3x3 window. That is
# three operations: a subtraction, a ``relu`` and a pool. We want them in *one* kernel.
# With a kernel for each, the first two would each write a whole image to the GPU's
# memory, only for the next to read it back.
import itertools
import re
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

import shadowref as sr
from shadowref import op, testing, viz


def highlights(image: np.ndarray, threshold: float = 0.5, ksize: int = 3) -> sr.Exp:
    return sr.pool(op.relu(sr.Tensor(image) - threshold), "maximum", ksize, kstride=2)


photo = (load_sample_image("china.jpg").mean(axis=2) / 255).astype(np.float32)
small = photo[60:260:2, 80:340:2].copy()
e = highlights(small)
print(small.shape, "->", e.shape)
viz.draw_tree(e)

# %%
# A kernel is a loop's body
# -------------------------
# On a CPU we write the loop over the outputs. On a GPU we write only the loop's body,
# and *launch* it: ask the GPU to run it on many threads. The threads of one launch are
# called a *grid*, and come in equal groups called *blocks*, here of 256 threads each.
# All the threads run the same code. Each has a different number, which takes the place
# of the loop's index.
#
# A GPU may run the threads in any order, so our Python imitation of a launch shuffles
# them.
BLOCK = 256


def launch(thread: Callable[[int], None], work: int) -> None:
    blocks = -(-work // BLOCK)  # rounded up: there are no partial blocks
    for i in np.random.default_rng(0).permutation(blocks * BLOCK):
        thread(int(i))


out = np.full(e.shape, np.nan, np.float32)


def one_window(i: int) -> None:
    y, x = divmod(i, out.shape[1])  # the thread's number says which output it owns
    window = small[2 * y : 2 * y + 3, 2 * x : 2 * x + 3]
    out[y, x] = np.maximum(window - 0.5, 0).max(initial=-np.inf)


try:
    launch(one_window, out.size)
except IndexError as error:
    print("IndexError:", error)

# %%
# This is a classic CUDA bug. The number of outputs is not a multiple of 256, so the
# last block has spare threads, and they run too. NumPy raises an error when one of them
# writes outside ``out``. A GPU would let it overwrite whatever lies after ``out`` in
# memory. So each thread must first check that its number is in range. That check is
# called a *guard*.


def guarded(i: int) -> None:
    if i < out.size:
        one_window(i)


launch(guarded, out.size)
print(f"{out.size} outputs, and {-out.size % BLOCK} threads with nothing to do")

block_of = np.arange(out.size).reshape(out.shape) // BLOCK
figure, axes = plt.subplots(1, 2, figsize=(5.6, 2.5), layout="constrained")
axes[0].imshow(out, cmap="gray")
axes[0].set_title("a thread for each pixel")
axes[1].imshow(block_of, cmap="tab20", vmin=0, vmax=19)
axes[1].set_title("a colour for each block")
for ax in axes:
    ax.axis("off")
plt.show()

# %%
# Read the generated kernel
# -------------------------
# :func:`shadowref.cuda_source` returns what the GPU back end would compile. Most of it
# is fixed text: shared helpers, and one ``kernel.cu`` for each kind of node in the
# tree.
source = sr.cuda_source(e)
for part in source.split("// ---- ")[1:]:
    name, *lines = part.splitlines()
    print(f"{len(lines):4} lines  {name}")

# %%
# Only the last part was generated for our expression. In C++, ``using A = B<C>`` gives
# the name ``A`` to a type that is built from the template ``B`` and the type ``C``.
# Read the ``using`` lines from the top, and you follow our tree from the image to the
# result: subtract, ``relu``, pool, and save to memory. (We come to ``Staged`` later.)
# **The tree has become a C++ type.**
#
# A function marked ``__global__`` is a kernel. There are two here, and each launch uses
# one of them. We read the simpler one, ``Save``, first.


def generated(expression: sr.Exp) -> str:
    return sr.cuda_source(expression).split("// ---- this expression\n")[1]


print(generated(e))

# %%
# Follow one thread. The kernel calls ``run``, a method of ``Save``. ``N`` is the number
# of neighbouring outputs that a thread computes together, which is 1 for our
# expression. The condition of the ``for`` loop is then the guard. The loop also handles
# having more outputs than threads: after each output, a thread moves ahead by the
# number of threads in the grid and computes another.


def definition(name: str) -> str:
    """Cut a struct or a function out of the source."""
    pattern = rf"^template [^{{;]*\b{name}\b.*?^}};?$"
    return re.search(pattern, source, re.MULTILINE | re.DOTALL).group()


print(definition("Save"))

# %%
# ``load`` calls the pool's ``eval(i)``, the C++ counterpart of ``at``. ``split`` is our
# ``divmod``, and two calls turn ``i`` into a column, a row and a *plane*, which says
# which image of a stack is meant. ``fold_window`` then takes the maximum of the
# window's elements. ``visit_window`` lists them, with special cases for 2x2 and 3x3
# windows, and otherwise with the same two loops as the Python reference.
print(*map(definition, ["Pool", "fold_window", "visit_window"]), sep="\n\n")

# %%
# ``pixel_of(src, ...)`` gets one pixel from ``src``. That looks like a read from
# memory, but ``src`` is the ``relu``, a ``UnaryMap``, which computes the pixel on
# demand. Its ``eval`` asks its own operand, and so on down to ``Dense``, an array in
# memory, whose ``eval`` is ``data[i]``.
print(definition("UnaryMap"))

# %%
# In the last lesson a call for each element was slow, and we replaced it with spans.
# Here the calls cost nothing. Every operand's type is known at compile time, so the
# compiler inlines all these methods into one function. Values pass between nodes in
# *registers*, the thread's own fastest storage, and not through memory. The price is
# that each new kind of tree has to be compiled when it is first used.
#
# Our windows overlap, so this kernel computes the ``relu`` of a pixel up to four times.
# For a large image shadowref launches the other kernel, ``SaveStaged``, which avoids
# the repetition. Each block first computes the ``relu`` of the rows that its windows
# cover, and stores them in *shared memory*: a small, fast memory that all the threads
# of one block can use. This is called *staging*, and is what the ``staged`` methods do.
# The threads then wait at a *barrier*, ``__syncthreads()``, until all of them have
# finished storing. After that they pool from shared memory.
print(definition("Staged"))

# %%
# Run it, simulated
# -----------------
# ``"cuda-sim"`` takes this source, with the arguments and the grid that a GPU would
# get, and runs the threads one after another on the CPU.
whole = highlights(photo)
simulated = whole.numpy("cuda-sim")
print("elements that differ from Cython's:", np.sum(simulated != whole.numpy("cython")))

figure, ax = plt.subplots(figsize=(4.8, 3.4), layout="constrained")
ax.imshow(simulated, cmap="gray")
ax.set_title("the CUDA kernel, simulated on the CPU")
ax.axis("off")
plt.show()

# %%
# With an NVIDIA GPU and the ``cuda`` extra you would move the tensor there, and change
# nothing else:
#
# .. code-block:: python
#
#    x = sr.Tensor(photo).to("cuda")
#    y = sr.pool(op.relu(x - 0.5), "maximum", 3, 2).eval()  # y stays on the GPU
#
# Which changes need a new compilation? Predict each line before you read the output.
variants = {
    "a larger image": highlights(photo),
    "another threshold": highlights(small, threshold=0.8),
    "a 5x5 window": highlights(small, ksize=5),
    "float64": highlights(small.astype(np.float64)),
    "one more node": op.sqrt(e),
}
reused = {name: sr.cuda_source(other) == source for name, other in variants.items()}
for name, same in reused.items():
    print(f"{name:18} {'the same kernel' if same else 'a new kernel'}")

# %%
# Shapes, window sizes and constants are *fields* of those C++ structs: ordinary values
# that are passed in at each launch. The tree's structure and its dtypes are part of the
# *types*, so a change to them needs a new compilation. Little else does: :doc:`/gpu`
# lists the cases. For example, a learning rate can change at every step of training
# without anything being recompiled.
#
# Neighbouring threads should read neighbouring elements
# ------------------------------------------------------
# A GPU runs threads in groups of 32, called *warps*, which execute each instruction
# together. It reads memory in pieces of 32 bytes. When a warp reads, every piece that
# any of its threads touches is fetched whole. We cannot time that here, but we can
# count the pieces, since :meth:`~shadowref.Exp.explain` says what each output reads.
# Suppose that the threads of one warp compute the first 32 outputs:
x = sr.Tensor(photo)


def pieces_touched(expression: sr.Exp) -> int:
    reads = (expression.explain(0, thread).reads[x] for thread in range(32))
    offsets = (y * x.shape[1] + column for y, column in itertools.chain(*reads))
    return len({offset * x.dtype.itemsize // 32 for offset in offsets})


moves = {"copy": op.identity(x), "mirror": sr.mirror(x), "transpose": sr.transpose(x)}
touched = {name: pieces_touched(move) for name, move in moves.items()}
for name, count in touched.items():
    print(f"{name:10} fetches {32 * count:4} bytes to use 128")

# %%
# A transpose's neighbouring outputs come from different rows of the source, so each
# thread uses only 4 bytes of the 32 that it fetches. One thread for each output is the
# wrong design there, and shadowref generates a second kernel, ``SaveTiled``. A block
# reads a square tile of the source into shared memory, row by row. Its threads wait at
# a barrier, and then write the tile's columns as rows of the output. Both the reads and
# the writes now go to neighbouring elements. The plain kernel is kept for very thin
# matrices, which would leave the tiles mostly empty.
print(generated(moves["transpose"]))
print("barriers:", sr.cuda_source(moves["transpose"]).count("__syncthreads()"))

# %%
# Gather, do not scatter
# ----------------------
# The gradient of a sum pool adds each window's gradient to all the pixels of that
# window. The natural kernel is a *scatter*, with one thread for each window, which does
# ``out[pixel] += grad`` for each of its pixels.
#
# But ``+=`` is a read followed by a write, and on a GPU another thread may change the
# pixel in between. To see the worst case, let all the threads read before any of them
# writes. Here a row of six pixels has four windows of three pixels, each with a
# gradient of 1.
row, grad = np.zeros((1, 6), np.float32), np.ones((1, 4), np.float32)
scattered = np.zeros(6, np.float32)

targets = [(window, window + j) for window in range(4) for j in range(3)]
seen = [scattered[pixel] for _, pixel in targets]
for (window, pixel), old in zip(targets, seen, strict=True):
    scattered[pixel] = old + grad[0, window]

pooled = sr.pool(row, "sum", (1, 3), 1)
gathered = sr.unpool(row, pooled, grad, "sum", (1, 3), 1).numpy("cuda-sim")[0]
print("scattered:", scattered)
print("gathered: ", gathered)

# %%
# Each thread read 0 and wrote 1, overwriting what the others had added. A bug that
# depends on the timing of threads is called a *race condition*. Our ``launch`` would
# never show it, since it finishes each thread before it starts the next. CUDA has an
# indivisible ``+=``, called ``atomicAdd``, which loses no updates. But the additions
# happen in no fixed order, so their rounding can change from run to run.
#
# :func:`shadowref.unpool` uses a *gather* instead. It has one thread for each *pixel*,
# which adds up the gradients of the windows that cover that pixel. No two threads write
# to the same place.
#
# A kernel of your own
# --------------------
# :func:`shadowref.simulate_cuda` runs CUDA that you write. ``float* x`` is a *pointer*
# to an array's first element, and the rows lie end to end. ``blockIdx.x`` is the
# block's number, and ``threadIdx.x`` the thread's number within it.
#
# A sum has many inputs for each output, so one thread for each output may leave most of
# a GPU idle. Threads must share the work. Those of a warp, called its *lanes*, can read
# each other's registers with a *shuffle*: ``__shfl_xor_sync(~0u, value, 16)`` gives
# each lane the ``value`` of the lane whose number differs from its own in the bit 16.
# After five such steps, every lane holds the sum of all 32. All the lanes must take
# part.
# That is what ``~0u`` says: it has a bit for each. ``__device__`` marks a function that
# kernels call.
WARP_SUM = """
__device__ float warp_sum(float value) {
    for (int flip = 16; flip > 0; flip /= 2) value += __shfl_xor_sync(~0u, value, flip);
    return value;
}
"""
SUMS_OF_32 = """
__global__ void sums_of_32(const float* x, float* out) {
    int i = blockIdx.x * 256 + threadIdx.x;
    float total = warp_sum(x[i]);
    if (i % 32 == 0) out[i / 32] = total;  // one lane writes for its warp
}
"""
numbers, sums = np.arange(256, dtype=np.float32), np.zeros(8, np.float32)
sr.simulate_cuda(WARP_SUM + SUMS_OF_32, 1, numbers, sums)
print(sums)

# %%
# Different warps meet only through shared memory. This kernel transposes a tile of 16
# by 16: each thread stores one element, and then reads one that another thread stored.
# **Predict** what happens without the barrier.
TRANSPOSE = """
__global__ void transpose(const float* x, float* out) {
    __shared__ float tile[16][16];
    int row = threadIdx.x / 16, column = threadIdx.x % 16;
    tile[row][column] = x[row * 16 + column];
    __syncthreads();
    out[row * 16 + column] = tile[column][row];
}
"""
square, turned, wrong = numbers.reshape(16, 16), np.zeros((16, 16), np.float32), {}
for name, barrier in {"with": "__syncthreads();", "without": ""}.items():
    sr.simulate_cuda(TRANSPOSE.replace("__syncthreads();", barrier), 1, square, turned)
    wrong[name] = np.count_nonzero(turned != square.T)
    print(f"{name} the barrier, {wrong[name]} of 256 elements are wrong")

# %%
# Of each pair of threads, the one that ran first read an element that was not there
# yet. Every thread of a block must reach each barrier, so a guard may skip a read or a
# write, but must not return early.
#
# Exercises
# ---------
# In each exercise your function fills an array ``out``, which
# :func:`shadowref.testing.check` provides. It arrives filled with a marker value, with
# more markers before and after it in memory. Markers left inside show elements that no
# thread wrote, and markers changed outside show writes out of bounds. Our imitation of
# threads is slow, so keep the cases small:
SMALL = {"dtype": "float32", "ndim": 2, "max_size": 600, "max_extent": 300}
SMALL |= {"max_examples": 60, "seed": 0}
WIDE = SMALL | {"max_extent": 600}  # rows that are longer than a block

# %%
# **1.** Write :func:`shadowref.upsampling_nearest` as a kernel. Index both arrays with
# a single offset, through ``.flat``, as a CUDA kernel has to.
#
# .. code-block:: python
#
#    def upsample(src, scale, out):
#        def thread(i):
#            ...  # out.flat[i] = src.flat[...]
#
#        launch(thread, out.size)
#
#    testing.check(upsample, "upsampling_nearest", **SMALL)
#
# **2.** Write the sum pool's gradient as a gather. Thread ``i`` may write
# ``out.flat[i]`` and nothing else. Which windows cover its pixel?
#
# .. code-block:: python
#
#    def sum_unpool(grad_pooled, ksize, kstride, out):
#        def thread(i):
#            ...
#
#        launch(thread, out.size)
#
#    testing.check(sum_unpool, "unpool", reducer="sum", **SMALL)
#
# **3.** Sum each row of a matrix in CUDA, with a block for each row. Let each thread
# add every 256th element. Sum those within each warp, and then across the eight warps.
#
# .. code-block:: python
#
#    ROW_SUMS = """
#    __global__ void row_sums(const float* x, float* out, int width) {
#        // ...
#    }
#    """
#
#    def row_sums(src, out):
#        sr.simulate_cuda(WARP_SUM + ROW_SUMS, len(src), src, out, src.shape[1])
#
#    testing.check(row_sums, "sum", axis=1, **WIDE)
#
# **4.** Multiply an ``M`` by ``K`` matrix by a ``K`` by ``N`` one. Give each block a
# tile of 16 by 16 outputs. For each 16 terms, let it stage a tile of each factor in
# shared memory, so that it fetches each element once and uses it 16 times. Guard every
# read and write. You need two barriers. Why?
#
# .. code-block:: python
#
#    PRODUCT = """
#    __global__ void product(
#        const float* a, const float* b, float* c, int M, int K, int N
#    ) {
#        // ...
#    }
#    """
#
#    def product(lhs, rhs, out):
#        tiles = -(-out.shape[0] // 16) * -(-out.shape[1] // 16)
#        sr.simulate_cuda(PRODUCT, tiles, lhs, rhs, out, *lhs.shape, rhs.shape[1])
#
#    testing.check(product, "dot", **SMALL)
#
# Solutions
# ---------
# **1.** Split the thread's number into an output row and column. Divide both by
# ``scale`` to get the source's row and column, and combine those into a source offset.


def upsample(src: np.ndarray, scale: int, out: np.ndarray) -> None:
    def thread(i: int) -> None:
        if i < out.size:
            y, x = divmod(i, out.shape[1])
            out.flat[i] = src.flat[y // scale * src.shape[1] + x // scale]

    launch(thread, out.size)


print(testing.check(upsample, "upsampling_nearest", **SMALL))

# %%
# **2.** Along one axis, with window size :math:`k` and stride :math:`s`, window
# :math:`w` covers position :math:`p` when :math:`w s \le p < w s + k`. Solve that for
# :math:`w`. The generated source has the same formula, in ``Windows::covering``.
Pair = tuple[int, int]


def covering(position: int, size: int, stride: int) -> slice:
    return slice(max((position - size) // stride + 1, 0), position // stride + 1)


@np.errstate(over="ignore", invalid="ignore")  # the check tries infinities
def sum_unpool(
    grad_pooled: np.ndarray, ksize: Pair, kstride: Pair, out: np.ndarray
) -> None:
    def thread(i: int) -> None:
        if i < out.size:
            y, x = divmod(i, out.shape[1])
            rows = covering(y, ksize[0], kstride[0])
            columns = covering(x, ksize[1], kstride[1])
            out.flat[i] = grad_pooled[rows, columns].sum()

    launch(thread, out.size)


report = testing.check(sum_unpool, "unpool", reducer="sum", **SMALL)
print(report)

# %%
# **3.** Neighbouring threads read neighbouring elements. Each warp leaves its sum in
# shared memory, and after the barrier a second ``warp_sum`` adds up those eight.
ROW_SUMS = """
__global__ void row_sums(const float* x, float* out, int width) {
    __shared__ float of_warp[8];
    int lane = threadIdx.x % 32;
    float total = 0;
    for (int j = threadIdx.x; j < width; j += 256) total += x[blockIdx.x * width + j];
    total = warp_sum(total);
    if (lane == 0) of_warp[threadIdx.x / 32] = total;
    __syncthreads();
    total = warp_sum(lane < 8 ? of_warp[lane] : 0);
    if (threadIdx.x == 0) out[blockIdx.x] = total;
}
"""


def row_sums(src: np.ndarray, out: np.ndarray) -> None:
    sr.simulate_cuda(WARP_SUM + ROW_SUMS, len(src), src, out, src.shape[1])


of_sums = testing.check(row_sums, "sum", axis=1, **WIDE)
print(of_sums)

# %%
# **4.** The first barrier waits until the tiles are full. The second keeps a fast
# thread from refilling them while a slow one still reads. Beyond an edge the tiles hold
# zeros. The library's kernel goes on as :doc:`13_matrix_product` does: each thread
# keeps many sums in registers, so that it reads shared memory less often.
PRODUCT = """
__global__ void product(const float* a, const float* b, float* c, int M, int K, int N) {
    __shared__ float left[16][16], right[16][16];
    int y = threadIdx.x / 16, x = threadIdx.x % 16, across = (N + 15) / 16;
    int i = blockIdx.x / across * 16 + y, j = blockIdx.x % across * 16 + x;
    float sum = 0;
    for (int start = 0; start < K; start += 16) {
        left[y][x] = i < M && start + x < K ? a[i * K + start + x] : 0;
        right[y][x] = start + y < K && j < N ? b[(start + y) * N + j] : 0;
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    if (i < M && j < N) c[i * N + j] = sum;
}
"""


def product(lhs: np.ndarray, rhs: np.ndarray, out: np.ndarray) -> None:
    tiles = -(-out.shape[0] // 16) * -(-out.shape[1] // 16)
    sr.simulate_cuda(PRODUCT, tiles, lhs, rhs, out, *lhs.shape, rhs.shape[1])


print(testing.check(product, "dot", **SMALL))

# %%
# Final checks
# ------------
# Our Python threads and the simulated CUDA ones agree with the CPU back end exactly.
assert np.array_equal(out, e.numpy("cython"))
assert np.array_equal(simulated, whole.numpy("cython"))
assert np.array_equal(moves["transpose"].numpy("cuda-sim"), photo.T)

assert source.count("__global__") == 2  # the whole tree, plain and staged
assert list(reused.values()) == [True, True, True, False, False]
assert touched == {"copy": 4, "mirror": 4, "transpose": 32}
assert gathered.tolist() == [1, 2, 3, 3, 2, 1] != scattered.tolist()
assert report.counts["overlapping windows"] > 0
assert np.array_equal(sums, numbers.reshape(8, 32).sum(1))
assert wrong["with"] == 0 < wrong["without"]
assert of_sums.largest > BLOCK
