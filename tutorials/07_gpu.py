"""
7. The same expression on a GPU
===============================

A GPU runs one small function on many thousands of threads. An expression is a formula
for one element, so it nearly is that function already. Here we write such a kernel in
Python, read the CUDA C++ that shadowref generates, and run it.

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
# Keep what is brighter than mid-grey, then take the maximum of each 3x3 window. We want
# this as *one* kernel. Three kernels would write two whole images to the GPU's memory,
# only to read them back.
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
# On a CPU we write the loop over the outputs. On a GPU we write only its body, and
# *launch* it on a *grid* of threads. The grid is made of *blocks*, here of 256 threads
# each. All the threads run the same code, and differ only in their number.
#
# The hardware promises no order among them, so our model of a launch shuffles them.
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
# That is everyone's first CUDA bug. The outputs do not fill the last block, and its
# spare threads run too. Python stops them. A GPU would let them write over whatever
# lies after ``out``. A thread has to ask whether there is work for it.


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
# Only the last part was written for our expression. Read its ``using`` lines from the
# top, and you climb the tree: subtract, ``relu``, pool, save. **The tree has become a
# C++ type.** A function marked ``__global__`` is what each thread runs. There are two,
# and a launch uses one of them. We read the plain one, ``Save``, first.


def generated(expression: sr.Exp) -> str:
    return sr.cuda_source(expression).split("// ---- this expression\n")[1]


print(generated(e))

# %%
# Follow one thread from there. ``kernel.run()`` belongs to ``Save``, in which ``N`` is
# 1 for us. The ``for`` line is our guard, and a little more: if there are more outputs
# than threads, each thread jumps ahead by the size of the grid and does another.


def definition(name: str) -> str:
    """Cut a struct or a function out of the source."""
    pattern = rf"^template [^{{;]*\b{name}\b.*?^}};?$"
    return re.search(pattern, source, re.MULTILINE | re.DOTALL).group()


print(definition("Save"))

# %%
# ``load`` asks the pool for element ``i``. ``split`` is our ``divmod``: it turns the
# thread's number into a plane, a row and a column. Then ``fold_window`` combines what
# ``visit_window`` finds, which ends in the same two loops as the Python reference.
print(*map(definition, ["Pool", "fold_window", "visit_window"]), sep="\n\n")

# %%
# That ``src.eval`` looks like a read from memory, but ``src`` is the ``relu``. It asks
# its own operand, and so on down to ``Dense``, whose ``eval`` is ``data[i]``.
print(definition("UnaryMap"))

# %%
# In the last tutorial a call for each element was slow, and we replaced it with spans.
# Here it costs nothing. Every operand's type is known, so the compiler pastes all these
# methods into one function, and values pass between nodes in registers. The price is a
# run of the compiler for each new kind of tree.
#
# Our windows overlap, so this kernel computes the ``relu`` of a pixel up to four times.
# A large image gets the other kernel, ``SaveStaged``. Its block first computes the rows
# under its windows, once, into *shared memory*: a small, fast memory that the threads
# of one block have in common. They wait for each other at a *barrier*,
# ``__syncthreads()``, and then pool from there. That is all the ``staged`` methods do.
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
# Sizes and numbers are *fields* of those structs, and travel with each launch. The tree
# and its dtypes are *types*. So a learning rate that changes at every step of training
# compiles nothing.
#
# Neighbours should read neighbours
# ---------------------------------
# Threads advance in groups of 32, called *warps*, and memory is delivered in pieces of
# 32 bytes. When a warp reads, it pays for every piece that it touches. We cannot time
# that here, but we can count it, since :meth:`~shadowref.Exp.explain` says what each
# output reads. Give one output each to a warp's threads:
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
# A transpose's neighbouring outputs come from different rows, so most of each piece
# goes to waste. One thread for each output is the wrong design there, and shadowref
# generates another. A block reads a square tile along its rows into shared memory. Its
# threads wait at a barrier, and then write the tile out along the other axis. The
# source has both kernels, since a very thin matrix would leave its tiles mostly empty.
print(generated(moves["transpose"]))
print("barriers:", sr.cuda_source(moves["transpose"]).count("__syncthreads()"))

# %%
# Gather, do not scatter
# ----------------------
# The gradient of a sum pool hands each window's number back to all of its pixels. The
# natural kernel has one thread for each window, which does ``out[pixel] += grad``.
#
# But ``+=`` is a read and then a write, and real threads overlap. To see what can
# happen, let all of them read before any of them writes. Here four windows of three
# slide along a row of six, and each hands back a 1.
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
# Updates were lost. This is a *race*, and our ``launch`` would never show it, since it
# runs each thread to its end. CUDA's ``atomicAdd`` loses nothing, but adds in no fixed
# order, so the last bits of a float can change from run to run.
#
# :func:`shadowref.unpool` turns the question round. A thread owns one *pixel*, and
# gathers from the windows that cover it. No two threads write to the same place.
#
# Exercises
# ---------
# In both, ``out`` arrives full of rubbish and between guard bands, so
# :func:`shadowref.testing.check` notices an element that no thread wrote. Threads in
# Python are slow, so keep the cases small:
SMALL = {"dtype": "float32", "ndim": 2, "max_size": 300, "max_examples": 60, "seed": 0}

# %%
# 1. Write :func:`shadowref.upsampling_nearest` as a kernel. Use flat indices only, as
#    CUDA does.
#
#    .. code-block:: python
#
#       def upsample(src, scale, out):
#           def thread(i):
#               ...  # out.flat[i] = src.flat[...]
#
#           launch(thread, out.size)
#
#       testing.check(upsample, "upsampling_nearest", **SMALL)
#
# 2. Write the sum pool's gradient as a gather. Thread ``i`` may write ``out.flat[i]``
#    and nothing else. Which windows cover its pixel?
#
#    .. code-block:: python
#
#       def sum_unpool(grad_pooled, ksize, kstride, out):
#           def thread(i):
#               ...
#
#           launch(thread, out.size)
#
#       testing.check(sum_unpool, "unpool", reducer="sum", **SMALL)
#
# Solutions
# ---------
# 1. Split the number into a row and a column, divide both, and join them again.


def upsample(src: np.ndarray, scale: int, out: np.ndarray) -> None:
    def thread(i: int) -> None:
        if i < out.size:
            y, x = divmod(i, out.shape[1])
            out.flat[i] = src.flat[y // scale * src.shape[1] + x // scale]

    launch(thread, out.size)


print(testing.check(upsample, "upsampling_nearest", **SMALL))

# %%
# 2. Window :math:`w` covers position :math:`p` when :math:`w s \le p < w s + k`. Solve
#    that for :math:`w`. The generated source has the same formula, in
#    ``Windows::covering``.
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
# What must hold
# --------------
# Our Python threads and the simulated CUDA ones agree with the CPU back end exactly.
assert np.array_equal(out, e.numpy("cython"))
assert np.array_equal(simulated, whole.numpy("cython"))
assert np.array_equal(moves["transpose"].numpy("cuda-sim"), photo.T)

assert source.count("__global__") == 2  # the whole tree, plain and staged
assert list(reused.values()) == [True, True, True, False, False]
assert touched == {"copy": 4, "mirror": 4, "transpose": 32}
assert gathered.tolist() == [1, 2, 3, 3, 2, 1] != scattered.tolist()
assert report.counts["overlapping windows"] > 0
