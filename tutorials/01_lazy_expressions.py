"""
1. Lazy expressions
===================

NumPy stores every intermediate result of a formula as a whole array. Measure what that
costs, then write forty lines of Python that evaluate the same formula without those
arrays. This small engine works the way shadowref does.
"""

# %%
# The problem
# -----------
# Fade one photograph into another. ``fade`` runs from 0 at the left edge to 1 at the
# right, and every value of the result is ``(1 - fade) * a + fade * b``.
#
# The photographs ship with scikit-learn. They are by
# `danielbuechele <https://www.flickr.com/photos/danielbuechele/>`_, under
# `CC BY 2.0 <https://creativecommons.org/licenses/by/2.0/>`_.
import operator
import timeit
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

import shadowref as sr
from shadowref import testing, viz


def show(pictures: dict[str, np.ndarray]) -> None:
    rows = (len(pictures) + 1) // 2
    _, axes = plt.subplots(rows, 2, figsize=(6, 2.3 * rows), layout="constrained")
    for ax, (title, picture) in zip(axes.flat, pictures.items(), strict=True):
        ax.imshow(picture.clip(0, 1), cmap="gray", vmin=0, vmax=1)
        ax.set_title(title, fontsize=14)
        ax.axis("off")


a = load_sample_image("china.jpg").astype(np.float32) / 255
b = load_sample_image("flower.jpg").astype(np.float32) / 255
fade = np.empty_like(a)
fade[:] = np.linspace(0, 1, a.shape[1])[:, None]

expected = (1 - fade) * a + fade * b
show({"a": a, "b": b, "fade": fade, "the result": expected})

# %%
# What that line costs
# --------------------
# Suppose that we are making a video, and the result goes into ``frame``, an array that
# already exists. In principle no new memory is needed. **Predict** how much NumPy
# allocates, as a multiple of the size of ``frame``.
frame = np.empty_like(a)


def measure(blend: Callable[[], None]) -> int:
    """Print the time and memory that filling the frame takes. Return the memory."""
    frame[:] = np.nan
    seconds = min(timeit.repeat(blend, number=1, repeat=10))
    tracemalloc.start()
    blend()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(frame, expected)
    print(f"{seconds * 1e3:.2f} ms, {peak:,} bytes = {peak / frame.nbytes:.2f} frames")
    return peak


def with_numpy() -> None:
    frame[:] = (1 - fade) * a + fade * b


numpy_bytes = measure(with_numpy)

# %%
# Python calls one operator at a time, and NumPy must return a whole array from each
# call. When it multiplies, it cannot know that a sum comes next. These intermediate
# arrays are called *temporaries*. NumPy reuses a temporary where it can, but both
# products have to exist before they are added.
#
# Temporaries cost time as well as space, because each is written to memory and then
# read back. Count the whole arrays that are read or written:
#
# ===================  =====  ======
# step                 reads  writes
# ===================  =====  ======
# ``t = 1 - fade``     1      1
# ``t = t * a``        2      1
# ``u = fade * b``     2      1
# ``t = t + u``        2      1
# ``frame[:] = t``     1      1
# ===================  =====  ======
#
# That makes 13 reads and writes, where 4 would do: read three inputs, and write one
# result.
#
# One element at a time
# ---------------------
# NumPy applies one operator to all the elements before it starts the next operator. Do
# the opposite: apply all the operators to one element before starting the next element.
# The temporaries shrink to single numbers. This is called *fusing* the loops.
flat_a, flat_b, flat_fade = a.ravel(), b.ravel(), fade.ravel()
out = np.empty(5, np.float32)
for i in range(len(out)):
    out[i] = (1 - flat_fade[i]) * flat_a[i] + flat_fade[i] * flat_b[i]
print(out)
print(expected.ravel()[:5])

# %%
# But now every formula needs a loop of its own. We want to write the formula as before,
# and have it end up *inside* a loop that is written once.
#
# Operators that build a tree
# ---------------------------
# So let ``+`` do no arithmetic. Let it return an object that records the operation and
# its two inputs, or *operands*. We call such an object an *expression*. It has one
# method, ``at(i)``, which computes element ``i`` by asking each operand for its own
# element ``i``.


class Exp:
    def at(self, i: Any) -> Any:
        raise NotImplementedError

    def __add__(self, other: "Exp") -> "Exp":
        return Map(operator.add, self, other)

    def __sub__(self, other: "Exp") -> "Exp":
        return Map(operator.sub, self, other)

    def __mul__(self, other: "Exp") -> "Exp":
        return Map(operator.mul, self, other)


@dataclass
class Map(Exp):
    function: Callable[[Any, Any], Any]
    lhs: Exp
    rhs: Exp

    def at(self, i: Any) -> Any:
        return self.function(self.lhs.at(i), self.rhs.at(i))


@dataclass
class Vector(Exp):
    data: np.ndarray

    def at(self, i: Any) -> Any:
        return self.data[i]


@dataclass
class Number(Exp):
    value: float

    def at(self, i: Any) -> Any:
        return self.value


A, B, FADE = Vector(flat_a), Vector(flat_b), Vector(flat_fade)
tree = (Number(1) - FADE) * A + FADE * B
print("the root is a", type(tree).__name__, "of", tree.function.__name__)
print("element 400,000:", tree.at(400_000), "=", expected.ravel()[400_000])

# %%
# The operands of an expression are expressions too, so the formula has become a *tree*,
# grouped by Python's usual operator precedence. Each object in it is a *node*, and the
# last operation, the sum, is the *root*. We got one element from the tree without
# computing the other 819,839. That is what *lazy* means: nothing is computed until it
# is asked for.
#
# To compute every element we need one loop, and the same loop serves every formula:


def assign(destination: np.ndarray, e: Exp) -> None:
    for i in range(len(destination)):
        destination[i] = e.at(i)


sample = np.empty(frame.size // 100, np.float32)
seconds = timeit.timeit(lambda: assign(sample, tree), number=1)
print(f"a hundredth of the frame takes {seconds * 1e3:.0f} ms")

# %%
# A span at a time
# ----------------
# The temporaries are gone, but the loop is very slow: each element costs nine Python
# calls to ``at``, one for each node. `mshadow <https://github.com/dmlc/mshadow>`_, the
# library whose design shadowref follows, avoids that cost by being written in C++. The
# compiler *inlines* the calls, replacing each by the body of the function, which leaves
# the loop that you would have written by hand.
#
# Without a compiler there is another way: make each call do more. Nothing in our
# classes needs ``i`` to be an integer. Pass a slice, and the same tree computes a
# *span*: a run of consecutive elements. There are temporaries again, but each is only
# one span long. That is small enough to stay in the *cache*, the processor's own fast
# memory.
SPAN = 16_384


def with_spans() -> None:
    destination = frame.reshape(-1)
    for start in range(0, len(destination), SPAN):
        span = slice(start, start + SPAN)
        destination[span] = tree.at(span)


span_bytes = measure(with_spans)

# %%
# Try other values of ``SPAN``. With a tiny span, most of the time goes on Python calls.
# With a huge one, the temporaries are as large as NumPy's.
#
# The same thing in shadowref
# ---------------------------
# :class:`shadowref.Tensor` is our ``Vector``: it wraps an array and copies nothing.
# Operators on it build a tree of :class:`~shadowref.Exp` nodes, and assignment runs it.
ta, tb, tfade, tframe = sr.Tensor(a), sr.Tensor(b), sr.Tensor(fade), sr.Tensor(frame)
e = (1 - tfade) * ta + tfade * tb
viz.draw_tree(e, names={ta: "a", tb: "b", tfade: "fade"})

# %%
# ``e.at`` computes one element in plain Python, like our ``at``. shadowref calls this
# slow, simple implementation the *reference*, because it defines the right answer.
#
# :func:`~shadowref.make_plan` describes how the whole tree will be computed. It counts
# *passes*, which are loops over a whole result. Here one pass does all four operations.
print(e.at(200, 320, 0), "=", expected[200, 320, 0])
print(sr.make_plan(e))

# %%
# Assigning an expression to a tensor computes it span by span, in compiled code and on
# several threads. (The few small buffers that hold the spans are allocated in C, so
# ``tracemalloc`` does not count them.)


def with_shadowref() -> None:
    tframe[:] = (1 - tfade) * ta + tfade * tb


shadowref_bytes = measure(with_shadowref)

# %%
# Three surprises
# ---------------
# **An expression refers to its operands, and does not copy their values.** Predict what
# this prints.
x = sr.Tensor([1.0, 2.0, 3.0])
doubled = 2 * x
kept = doubled.eval()
x[0] = 100
print("doubled:", doubled.numpy())
print("kept:   ", kept.numpy())

# %%
# ``doubled`` is a formula, and is computed afresh at each use. Call ``eval`` for a
# value that must stay, or that you will need many times.
#
# **Errors come early.** A node knows its shape when it is built, so the line with the
# mistake is the line that raises. A node does not know its values yet, so it cannot be
# the condition of an ``if``.
try:
    ta + tb[:, :600]
except sr.ShapeError as error:
    print(error)

try:
    if x > 2:
        print("large")
except TypeError as error:
    print(error)

# %%
# **An array may be on both sides of an assignment.** To see the danger, add a node that
# does no arithmetic and only changes the index: ``Reversed`` reads its operand from the
# end. Reversing a flattened grey picture rotates it by 180 degrees. Predict what our
# engine produces when it assigns ``Reversed(x)`` to ``x`` itself.


@dataclass
class Reversed(Exp):
    src: Exp
    length: int

    def at(self, i: int) -> Any:
        return self.src.at(self.length - 1 - i)


grey = a[::2, ::2].mean(axis=2)

ours = grey.flatten()
assign(ours, Reversed(Vector(ours), len(ours)))

theirs = sr.Tensor(grey.flatten())
theirs[:] = sr.flip(theirs, axis=0)

turned = theirs.numpy().reshape(grey.shape)
show({"our engine": ours.reshape(grey.shape), "shadowref": turned})

# %%
# Halfway through, our loop starts to read elements that it has already overwritten.
# NumPy does not have this problem, because it finishes the right-hand side in a
# temporary first. Not every such assignment is unsafe: in ``w[:] = w - 0.1 * w``,
# output element ``i`` reads only element ``i``. shadowref tells the two cases apart,
# and uses a temporary only in the unsafe one.
#
# Exercises
# ---------
# :func:`shadowref.testing.check` calls your function on many generated inputs, and
# compares its results with shadowref's. Its second argument says what to compare with:
# the name of a shadowref function, or a function that builds an expression. The keyword
# arguments restrict the inputs.
#
# If the results differ, ``check`` raises an error that shows a small failing input.
# Otherwise it returns a report, which counts the kinds of input that it tried.
# :doc:`08_test_your_kernel` explains the report.
#
# **1.** The "lighten" blend keeps the larger of two values. Write it with ``Map`` and
# ``assign``. Try Python's ``max`` first, and read what the check has to say.
#
# .. code-block:: python
#
#    def lighten(a, b):
#        ...
#
#    vector = testing.arrays(shape=(6,))
#    testing.check(
#        lighten, lambda a, b: sr.op.maximum(a, b),
#        a=vector, b=vector, dtype="float32",
#    )
#
# **2.** Add a node ``Joined`` that puts two vectors end to end, as
# :func:`shadowref.concat` does. Like ``Reversed``, it should copy nothing.
#
# .. code-block:: python
#
#    def join(lhs, rhs):
#        ...
#
#    testing.check(join, "concat", ndim=1, axis=0, dtype="float32")
#
# Solutions
# ---------
# **1.** ``max(p, q)`` returns ``p`` unless ``q > p``, and every comparison with NaN is
# false. So it loses a NaN that comes second, which ``np.maximum`` keeps.


def lighten(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = np.empty_like(a)
    assign(out, Map(np.maximum, Vector(a), Vector(b)))
    return out


vector = testing.arrays(shape=(6,))
report = testing.check(
    lighten,
    lambda a, b: sr.op.maximum(a, b),
    a=vector,
    b=vector,
    dtype="float32",
    max_examples=40,
    seed=0,
)
print(report)

# %%
# **2.** An index below the length of ``lhs`` reads from ``lhs``. Any other reads from
# ``rhs``, after that length is subtracted.


@dataclass
class Joined(Exp):
    lhs: Exp
    rhs: Exp
    seam: int

    def at(self, i: int) -> Any:
        return self.lhs.at(i) if i < self.seam else self.rhs.at(i - self.seam)


def join(lhs: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    out = np.empty(len(lhs) + len(rhs), lhs.dtype)
    assign(out, Joined(Vector(lhs), Vector(rhs), seam=len(lhs)))
    return out


report = testing.check(
    join, "concat", ndim=1, axis=0, dtype="float32", max_examples=40, seed=0
)
print(report)

# %%
# What to remember
# ----------------
# An expression is a formula for one element. Formulas nest, so a whole tree runs as one
# loop. The next lesson is about nodes like ``Reversed``, which only change the index.
assert numpy_bytes >= 2 * frame.nbytes
assert max(span_bytes, shadowref_bytes) < frame.nbytes / 10
assert sr.make_plan(e).num_passes == 1
assert np.array_equal(turned, grey[::-1, ::-1])
assert not np.array_equal(ours, turned.ravel())

plt.show()
