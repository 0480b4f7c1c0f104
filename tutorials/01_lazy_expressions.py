"""
1. Lazy expressions
===================

One line of NumPy can fill memory with arrays that nobody asked for. Measure them, then
build an engine of forty lines that has none. It is shadowref in miniature.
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
# Suppose that this is a video, and the result goes to a frame that exists already. Then
# no new memory should be needed. **Predict** how much NumPy takes, counted in frames.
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
# Python calls one operator at a time, and NumPy must answer each with a whole array.
# When it multiplies, it cannot know that a sum comes next. Those in-between arrays are
# *temporaries*. NumPy recycles one where it can, but both products have to exist before
# they are added.
#
# They cost traffic as well as space. Count the whole arrays that are read or written:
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
# That makes 13, where 4 would do: read three inputs, and write one result.
#
# One element at a time
# ---------------------
# Turn the work inside out. Instead of one operator for all the elements, do all the
# operators for one element. The temporaries shrink to single numbers. This is called
# *fusing* the loops.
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
# Operators that only take notes
# ------------------------------
# So let ``+`` add nothing. Let it return a note that says "the sum of these two", with
# one method, ``at(i)``, which works out element ``i`` by asking its operands for
# theirs.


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
# Python's own rules of precedence have built a tree, and one element came out of it
# without the other 819,839 being computed. That is what *lazy* means. The only loop in
# the engine is in the assignment.


def assign(destination: np.ndarray, e: Exp) -> None:
    for i in range(len(destination)):
        destination[i] = e.at(i)


sample = np.empty(frame.size // 100, np.float32)
seconds = timeit.timeit(lambda: assign(sample, tree), number=1)
print(f"a hundredth of the frame takes {seconds * 1e3:.0f} ms")

# %%
# A span at a time
# ----------------
# The temporaries are gone, and so is the speed: each element pays for nine Python
# calls to ``at``. mshadow is written in C++, whose compiler inlines those calls and
# leaves the loop that you would have written by hand.
#
# Without a compiler there is another way: make each call do more. Nothing in our
# classes needs ``i`` to be an integer. Pass a slice, and the same tree computes a
# *span* of elements. Temporaries come back, but small enough to stay in the processor's
# cache.
SPAN = 16_384


def with_spans() -> None:
    destination = frame.reshape(-1)
    for start in range(0, len(destination), SPAN):
        span = slice(start, start + SPAN)
        destination[span] = tree.at(span)


span_bytes = measure(with_spans)

# %%
# Try other values of ``SPAN``. Tiny ones drown in calls, and a huge one is NumPy again.
#
# The same thing in shadowref
# ---------------------------
# :class:`shadowref.Tensor` is our ``Vector``: it wraps an array and copies nothing.
# Operators on it build a tree of :class:`~shadowref.Exp` nodes, and assignment runs it.
ta, tb, tfade, tframe = sr.Tensor(a), sr.Tensor(b), sr.Tensor(fade), sr.Tensor(frame)
e = (1 - tfade) * ta + tfade * tb
viz.draw_tree(e, names={ta: "a", tb: "b", tfade: "fade"})

# %%
# ``e.at`` is our ``at``, in plain Python. It is the *reference*, which defines the
# right answer. :func:`~shadowref.make_plan` tells how the whole tree is going to run. A
# *pass* is one loop over a result.
print(e.at(200, 320, 0), "=", expected[200, 320, 0])
print(sr.make_plan(e))

# %%
# Assignment goes span by span, in compiled code and on several threads. (The few small
# buffers that hold its spans are allocated in C, where ``tracemalloc`` does not look.)


def with_shadowref() -> None:
    tframe[:] = (1 - tfade) * ta + tfade * tb


shadowref_bytes = measure(with_shadowref)

# %%
# Three surprises
# ---------------
# **An expression holds its operands, and not their values.** Predict what this prints.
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
# mistake is the line that raises. It does not know its values, so it cannot answer an
# ``if``.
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
# **The destination may be an operand.** A node need not compute anything: this one only
# changes the index. Reversing a flat grey picture turns it upside down. Predict what
# our engine makes of ``x = reversed(x)``.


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
# Halfway through, our loop starts to read what it has already overwritten. NumPy's
# temporaries were protecting us from that. ``w = w - 0.1 * w`` is safe, because element
# ``i`` reads only element ``i``. shadowref tells the two cases apart, and takes a
# temporary only for the unsafe one.
#
# Exercises
# ---------
# :func:`shadowref.testing.check` calls your function on many inputs and compares it
# with an expression. It returns a report, or raises an error that shows a small failing
# case.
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
# **2.** The index decides which operand is asked.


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
