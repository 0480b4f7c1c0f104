"""
9. Your own op and your own expression
======================================

Sooner or later you need something that the library lacks. There are three ways to add
it, and which one you need depends on what an output element reads:

- The same place in each operand: write an :class:`~shadowref.Op`.
- A window or an axis, folded into one value: write a :class:`~shadowref.Reducer`.
- Anything else: write a subclass of :class:`~shadowref.MakeTensorExp`.

We write one of each, and then see what more a built-in expression has.

The photograph is ``china.jpg`` from scikit-learn: some rights reserved by
danielbuechele, under `CC BY 2.0 <https://creativecommons.org/licenses/by/2.0/>`_.
"""

# %%
# An op
# -----
# To *solarise* a photograph is to invert its bright half. For one number that is an
# ``if``, so let us try it.
import inspect
import timeit
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from hypothesis import strategies as st
from sklearn.datasets import load_sample_image

import shadowref as sr
from shadowref import op, testing, viz

grey = (load_sample_image("china.jpg").mean(axis=2) / 255).astype(np.float32)
photo = sr.pool(grey[60:260, 80:340] / 9, "sum", 3).numpy()  # small, for the reference
x = sr.Tensor(photo)


@sr.Op
def solarise_with_if(value: sr.Exp) -> sr.Exp:
    return 1 - value if value > 0.5 else value


try:
    solarise_with_if(x)
except TypeError as error:
    print("TypeError:", error)

# %%
# The function is not called for each number. It is called once, on an *expression*, and
# what it returns is the formula. At that time ``value > 0.5`` has no answer yet. So the
# choice has to be a node of the tree too, and that node is ``op.where``.


@sr.Op
def solarise(value: sr.Exp) -> sr.Exp:
    return op.where(value > 0.5, 1 - value, value)


def show(pictures: dict[str, np.ndarray]) -> None:
    _, axes = plt.subplots(1, 2, figsize=(5.6, 2.5), layout="constrained")
    for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
        ax.imshow(picture, cmap="gray", vmin=0, vmax=1)
        ax.set_title(title)
        ax.axis("off")
    plt.show()


show({"photo": photo, "solarised": solarise(x).numpy()})

# %%
# Our op is made of parts that every back end knows. So it needs no kernel of its own,
# and it fuses with whatever surrounds it.
print(sr.make_plan(sr.pool(solarise(x), "maximum", 2)))

# %%
# A reducer
# ---------
# A *soft maximum*, :math:`\log \sum_i e^{x_i}`, is close to the largest element but
# depends smoothly on all of them. A reducer needs two things: how to take in one more
# element, and the *identity*, which is the result for no elements at all. Taking in the
# identity must change nothing. Which number is it here?
soft_maximum = sr.Reducer(np.logaddexp, identity=-np.inf, name="soft_maximum")
from_zero = sr.Reducer(np.logaddexp, identity=0)

for reducer in (soft_maximum, from_zero):
    alone = sr.pool([[-3.0]], reducer, 1).at(0, 0)
    print(f"identity {reducer.identity(alone.dtype):4}: -3 alone gives {alone:.3f}")

# %%
# It is :math:`-\infty`, because :math:`e^{-\infty}` adds nothing to the sum. A window
# of one element is a quick test of any identity. Now pool the photograph, scaled up
# first so that the maximum is not too soft.
softly = sr.pool(16 * x, soft_maximum, 3) / 16
try:
    softly.eval()
except sr.BackendError as error:
    print("BackendError:", error)

# %%
# A reducer is a Python function of numbers, which a compiled loop cannot call.
# shadowref could fall back on the reference, but then a program would become thousands
# of times slower without a word. You have to ask for it.
soft, hard = softly.numpy("reference"), sr.pool(x, "maximum", 3).numpy()
print(f"soft - hard is between {(soft - hard).min():.3f} and {(soft - hard).max():.3f}")
show({"maximum": hard, "soft maximum": soft})

# %%
# An expression
# -------------
# *Rolling* an image moves it to the right, and what falls off comes back on the left.
# An expression has two jobs. Its constructor checks the arguments and states the
# result's shape and dtype. Its ``_at`` computes one element.
#
# Think backwards: not "where does this pixel go?" but "where does this output come
# from?". Here is a first try.


class CarelessRoll(sr.MakeTensorExp):
    def __init__(self, src: sr.Exp, shift: int) -> None:
        self.src, self.shift = src, shift  # before the next line, which looks for src
        super().__init__(src.shape, src.dtype)

    def _at(self, index: tuple[int, ...]) -> np.generic:
        *rest, column = index
        return self.src.at(*rest, column + self.shift)


row = sr.Tensor([[0, 1, 2, 3, 4]])
try:
    CarelessRoll(row, 2).numpy("reference")
except IndexError as error:
    print("IndexError:", error)

# %%
# The reference checks every read, so forgetting to wrap round is an error and not
# rubbish. There was a second mistake: if the picture moves right, an output comes from
# its *left*. We mend both, and refuse an operand that has no axis to roll.


class Roll(sr.MakeTensorExp):
    """out[..., x] = src[..., (x - shift) mod width]"""

    def __init__(self, src: sr.Exp, shift: int) -> None:
        if src.ndim == 0:
            raise sr.ShapeError("Roll: src has shape (), so it has no axis to roll")
        self.src, self.shift = src, shift
        super().__init__(src.shape, src.dtype)

    def _at(self, index: tuple[int, ...]) -> np.generic:
        *rest, column = index
        return self.src.at(*rest, (column - self.shift) % self.shape[-1])


print(Roll(row, 2).numpy("reference"))
show({"photo": photo, "rolled by 30": Roll(x, 30).numpy("reference")})

# %%
# ``Roll`` reads its operand only through :meth:`~shadowref.Exp.at`. That is why it
# nests with every other expression, and why the library can trace it. The first window
# of this pool straddles the seam, and so reads both ends of the rows.
tile = sr.Tensor(np.arange(24).reshape(4, 6))
nested = sr.pool(Roll(tile, 1), "maximum", 2)
print(nested.explain(0, 0))
viz.draw(nested, 0, 0, names={tile: "tile"})

# %%
# Make it fast
# ------------
# Before you write a kernel, see whether built-in expressions can say the same thing. A
# roll is two slices that have changed places.


def roll(src: sr.Exp, shift: int) -> sr.Exp:
    width = src.shape[-1]
    cut = width - shift % width
    return sr.concat(src[..., cut:], src[..., :cut], axis=-1)


for name, run in {
    "Roll, on the reference": lambda: Roll(x, 30).eval("reference"),
    "roll, on Cython": lambda: roll(x, 30).eval(),
}.items():
    print(f"{name}: {min(timeit.repeat(run, number=1, repeat=3)) * 1e3:.2f} ms")

# %%
# The class was not wasted. It is the definition, and the clever version has to agree
# with it. :func:`shadowref.testing.check` takes any function of built-in expressions as
# its *spec*, given a pin for each argument. Our class has no error bound, so it goes on
# the other side, as the implementation.


def roll_by_definition(src: np.ndarray, shift: int) -> np.ndarray:
    return Roll(sr.Tensor(src), shift).numpy("reference")


images = testing.arrays(st.tuples(st.integers(1, 6), st.integers(1, 9)), "float32")
shifts = st.integers(-20, 20)
QUICK = {"max_examples": 60, "seed": 0}
print(testing.check(roll_by_definition, roll, src=images, shift=shifts, **QUICK))

# %%
# What a built-in expression adds
# -------------------------------
# Each built-in expression is one folder. :func:`shadowref.mirror` is the nearest
# relative of our roll, so we read its files from the installed package. They use the
# library's private parts, which may change.
#
# ``reference.py`` is what we have just written. Its ``_narrowed`` is optional, and lets
# a slice of the result ask for a slice of the operand.
folder = Path(inspect.getfile(sr.MirroringExp)).parent
print(inspect.getsource(sr.MirroringExp))

# %%
# ``fast.pyx`` gives the plan for the CPU, which yields a span of elements at a time.
# This one needs no loop. A mirror is the same memory, read from the end of each row
# with a negative stride.
print((folder / "fast.pyx").read_text())

# %%
# ``kernel.cu`` is ``_at`` once more, for one GPU thread and with a flat index.
# ``kernel.py`` fills in that struct's fields.
print((folder / "kernel.cu").read_text())
print((folder / "kernel.py").read_text())

# %%
# ``cases.py`` says how to draw arguments, and gives the answer a fourth time, in NumPy
# and with an error bound. With it ``check`` knows the name ``"mirror"``, and the test
# suite compares the back ends with each other.
print((folder / "cases.py").read_text())

# %%
# None of these calls another's formula, which is why their agreement means something.
# To make ``Roll`` a built-in you would add such a folder, and one line that exports it.
# The build, the back ends and the tests find the files by their names.
#
# Exercises
# ---------
# 1. Write *soft thresholding* as an op. It moves each value towards zero by 0.25, and
#    stops at zero. The check compares it with a NumPy version.
#
#    .. code-block:: python
#
#       @sr.Op
#       def shrink(value):
#           ...
#
#       def shrink_in_numpy(src):
#           return np.sign(src) * np.maximum(np.abs(src) - 0.25, 0)
#
#       testing.check(shrink_in_numpy, lambda src: shrink(src), src=images, seed=0)
#
# 2. Write an expression that keeps every ``step``-th row and column, starting with the
#    first. Take care over its shape. A pool with a 1x1 window does the same, so that
#    can be the spec.
#
#    .. code-block:: python
#
#       class Subsample(sr.MakeTensorExp):
#           def __init__(self, src, step):
#               ...
#
#           def _at(self, index):
#               ...
#
#       testing.check(
#           lambda src, step: Subsample(sr.Tensor(src), step).numpy("reference"),
#           lambda src, step: sr.pool(src, "maximum", 1, step),
#           src=images, step=st.integers(1, 4), seed=0,
#       )
#
# Solutions
# ---------
# 1. Take away the part of the value that lies within 0.25 of zero.


@sr.Op
def shrink(value: sr.Exp) -> sr.Exp:
    return value - op.clip(value, -0.25, 0.25)


def shrink_in_numpy(src: np.ndarray) -> np.ndarray:
    return np.sign(src) * np.maximum(np.abs(src) - 0.25, 0)


report = testing.check(shrink_in_numpy, lambda src: shrink(src), src=images, **QUICK)
print(report.examples, "examples passed")

# %%
# 2. The extents round *up*: five columns at a step of 2 keep three.


class Subsample(sr.MakeTensorExp):
    """out[..., y, x] = src[..., y * step, x * step]"""

    def __init__(self, src: sr.Exp, step: int) -> None:
        if src.ndim < 2 or step < 1:
            raise sr.ShapeError(f"Subsample: cannot take {step=} of shape {src.shape}")
        self.src, self.step = src, step
        *batch, height, width = src.shape
        super().__init__((*batch, -(-height // step), -(-width // step)), src.dtype)

    def _at(self, index: tuple[int, ...]) -> np.generic:
        *batch, y, x = index
        return self.src.at(*batch, y * self.step, x * self.step)


report = testing.check(
    lambda src, step: Subsample(sr.Tensor(src), step).numpy("reference"),
    lambda src, step: sr.pool(src, "maximum", 1, step),
    src=images,
    step=st.integers(1, 4),
    **QUICK,
)
print(report.examples, "examples passed")

# %%
# What must hold
# --------------
# The op gives NumPy's answer on three back ends; ``"cuda-sim"`` is the CUDA kernel,
# simulated on the CPU. A soft maximum of nine values exceeds the largest by no more
# than :math:`\log 9`, which we scaled by 1/16.
for backend in ("reference", "cython", "cuda-sim"):
    assert np.array_equal(solarise(x).numpy(backend), np.minimum(photo, 1 - photo))

assert np.all((hard <= soft) & (soft <= hard + np.log(9) / 16 + 1e-6))
assert np.array_equal(Roll(x, 30).numpy("reference"), np.roll(photo, 30, axis=-1))
assert set(nested.explain(0, 0).reads[tile]) == {(0, 5), (0, 0), (1, 5), (1, 0)}
assert np.array_equal(Subsample(x, 4).numpy("reference"), photo[::4, ::4])
