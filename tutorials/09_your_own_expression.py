"""
9. Your own op and your own expression
======================================

Sooner or later you need something that the library lacks. There are three ways to add
it, and which one you need depends on what an output element reads:

- One element of each operand, at the output's own index: write an element-wise
  operation, an :class:`~shadowref.Op`.
- A window or a whole axis, combined into one value: write a
  :class:`~shadowref.Reducer`.
- Anything else: write a subclass of :class:`~shadowref.MakeTensorExp`.

We write one of each, and then look at the extra files that make a built-in expression
fast.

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
# ``sr.Op`` does not call the function for each number. It calls it once, with a lazy
# *expression* as ``value``, and uses the expression that it returns as the formula. At
# that time ``value > 0.5`` has not been computed, so ``if`` cannot test it. The choice
# has to be a node of the tree too. That node is ``op.where``, the lazy form of
# ``np.where``.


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
# Our op is made of built-in operations, which every back end can run. So it needs no
# kernel of its own, and it is computed in the same loop as the nodes around it.
print(sr.make_plan(sr.pool(solarise(x), "maximum", 2)))

# %%
# A reducer
# ---------
# A *soft maximum*, :math:`\log \sum_i e^{x_i}`, is close to the largest element but
# depends smoothly on all of them. (:func:`shadowref.logsumexp` computes it along an
# axis; we want it for windows.) A reducer needs two things. One is a function that
# combines the result so far with one more element, here ``np.logaddexp``. The other is
# the starting value, called the *identity*. Combining the identity with any element
# must give that element back, as 0 does in a sum. Which number is the identity here?
soft_maximum = sr.Reducer(np.logaddexp, identity=-np.inf, name="soft_maximum")
from_zero = sr.Reducer(np.logaddexp, identity=0)

for reducer in (soft_maximum, from_zero):
    alone = sr.pool([[-3.0]], reducer, 1).at(0, 0)
    print(f"identity {reducer.identity(alone.dtype):4}: -3 alone gives {alone:.3f}")

# %%
# It is :math:`-\infty`, because :math:`e^{-\infty} = 0` adds nothing to the sum.
# Reducing a window of one element is a quick test of any identity: it must return that
# element. Now pool the photograph. We multiply by 16 first and divide afterwards, which
# brings the soft maximum closer to the true one.
softly = sr.pool(16 * x, soft_maximum, 3) / 16
try:
    softly.eval()
except sr.BackendError as error:
    print("BackendError:", error)

# %%
# Our reducer is a Python function, which the compiled loops of the default back end
# cannot call. shadowref could switch to the reference back end by itself, but then a
# program would become thousands of times slower with no warning. So you have to ask for
# ``"reference"`` explicitly.
soft, hard = softly.numpy("reference"), sr.pool(x, "maximum", 3).numpy()
print(f"soft - hard is between {(soft - hard).min():.3f} and {(soft - hard).max():.3f}")
show({"maximum": hard, "soft maximum": soft})

# %%
# An expression
# -------------
# *Rolling* an image moves it to the right, and the columns that fall off come back on
# the left. An expression class has two jobs. Its constructor checks the arguments and
# states the result's shape and dtype. Its method ``_at`` computes one element.
#
# Think backwards: not "where does this pixel go?" but "where does this output come
# from?". Here is a first try.


class CarelessRoll(sr.MakeTensorExp):
    def __init__(self, src: sr.Exp, shift: int) -> None:
        self.src, self.shift = src, shift  # set operands before the base class's init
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
# The reference back end checks every index, so forgetting to wrap round at the edge
# raises an error instead of returning a wrong value. There was a second mistake: if the
# picture moves right, an output comes from its *left*. We fix both, and reject an
# operand that has no axis to roll.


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
# ``Roll`` reads its operand only through :meth:`~shadowref.Exp.at`. That is why it can
# be combined with every other expression, and why :meth:`~shadowref.Exp.explain` can
# list the elements that it reads. Below, the pool's first window covers the column that
# wrapped round and the one next to it, so it reads both ends of the original rows.
tile = sr.Tensor(np.arange(24).reshape(4, 6))
nested = sr.pool(Roll(tile, 1), "maximum", 2)
print(nested.explain(0, 0))
viz.draw(nested, 0, 0, names={tile: "tile"})

# %%
# Make it fast
# ------------
# ``Roll`` runs only on the slow reference back end. Before you write a kernel for it,
# see whether built-in expressions can compute the same thing. A roll cuts each row into
# two slices and joins them in the opposite order.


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
# The class is still useful: it is the plain definition, and the fast version has to
# agree with it. :func:`shadowref.testing.check` compares an implementation with a
# *spec*. The spec can be any function that builds an expression from built-in ones, if
# you tell ``check`` how to generate each argument. It must use built-ins because
# ``check`` needs to know how much rounding error each node may make, and our class does
# not say. So here ``roll`` is the spec, and ``Roll`` is the implementation.


def roll_by_definition(src: np.ndarray, shift: int) -> np.ndarray:
    return Roll(sr.Tensor(src), shift).numpy("reference")


images = testing.arrays(st.tuples(st.integers(1, 6), st.integers(1, 9)), "float32")
shifts = st.integers(-20, 20)
QUICK = {"max_examples": 60, "seed": 0}
print(testing.check(roll_by_definition, roll, src=images, shift=shifts, **QUICK))

# %%
# What a built-in expression adds
# -------------------------------
# Each built-in expression is one folder. :func:`shadowref.mirror`, which reverses each
# row, is the most similar to our roll, so we read its files from the installed package.
# They use the library's internal interfaces, which may change.
#
# ``reference.py`` holds a class like the one that we have just written. Its method
# ``_narrowed`` is optional. When only a slice of the result is needed, it says which
# slice of the operand to compute.
folder = Path(inspect.getfile(sr.MirroringExp)).parent
print(inspect.getsource(sr.MirroringExp))

# %%
# ``fast.pyx`` builds the node's *plan* for the CPU: the object that returns a span of
# elements at a time, as in lesson 6. This one needs no loop of its own. A mirror reads
# the same memory as its operand, starting at the end of each row and using a negative
# stride.
print((folder / "fast.pyx").read_text())

# %%
# ``kernel.cu`` has the formula of ``_at`` again, in CUDA C++ for one GPU thread. It
# turns an output offset into a source offset. ``kernel.py`` supplies the values of that
# struct's fields, here the width.
print((folder / "kernel.cu").read_text())
print((folder / "kernel.py").read_text())

# %%
# ``gradient.py`` tells :func:`shadowref.grad` how to turn the gradient of the result
# into the gradient of the operand. A class of your own can do the same with a method
# ``_vjp``. The name stands for *vector-Jacobian product*; see :doc:`10_gradients`.
print((folder / "gradient.py").read_text())

# %%
# ``cases.py`` says how to generate test arguments. It also computes the answer a fourth
# way, in NumPy, together with a bound on the rounding error. This file is how ``check``
# knows the name ``"mirror"``, and it lets the test suite compare the back ends with
# each other.
print((folder / "cases.py").read_text())

# %%
# The four implementations (reference, CPU, GPU and NumPy) each have their own formula,
# so a mistake in one shows up as a disagreement with the others. To make ``Roll`` a
# built-in you would add such a folder, and one line that exports it. The build, the
# back ends and the tests find the files by their names. :doc:`/contributing` lists the
# steps.
#
# Exercises
# ---------
# **1.** Write *soft thresholding* as an op. It moves each value towards zero by 0.25,
# and stops at zero. The check compares it with a NumPy version.
#
# .. code-block:: python
#
#    @sr.Op
#    def shrink(value):
#        ...
#
#    def shrink_in_numpy(src):
#        return np.sign(src) * np.maximum(np.abs(src) - 0.25, 0)
#
#    testing.check(shrink_in_numpy, lambda src: shrink(src), src=images, seed=0)
#
# **2.** Write an expression that keeps every ``step``-th row and column, starting with
# the first. Take care over its shape. (The built-in :func:`shadowref.subsample` does
# this along any axes.) A pool with a 1x1 window and a stride of ``step`` gives the same
# result, so we use that as the spec.
#
# .. code-block:: python
#
#    class Subsample(sr.MakeTensorExp):
#        def __init__(self, src, step):
#            ...
#
#        def _at(self, index):
#            ...
#
#    testing.check(
#        lambda src, step: Subsample(sr.Tensor(src), step).numpy("reference"),
#        lambda src, step: sr.pool(src, "maximum", 1, step),
#        src=images, step=st.integers(1, 4), seed=0,
#    )
#
# Solutions
# ---------
# **1.** Clip the value to the range from -0.25 to 0.25, and subtract the result. A
# value inside that range becomes 0, and any other moves 0.25 towards 0.


@sr.Op
def shrink(value: sr.Exp) -> sr.Exp:
    return value - op.clip(value, -0.25, 0.25)


def shrink_in_numpy(src: np.ndarray) -> np.ndarray:
    return np.sign(src) * np.maximum(np.abs(src) - 0.25, 0)


report = testing.check(shrink_in_numpy, lambda src: shrink(src), src=images, **QUICK)
print(report.examples, "examples passed")

# %%
# **2.** The output's height and width must be rounded *up*: five columns at a step of 2
# keep three. ``-(-a // b)`` is division that rounds up.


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
# Final checks
# ------------
# The op gives NumPy's answer on every back end; ``"cuda-sim"`` is the CUDA kernel,
# simulated on the CPU. A soft maximum of nine values exceeds the largest by no more
# than :math:`\log 9`. We divided ours by 16, so the limit here is
# :math:`(\log 9) / 16`.
for backend in sr.available_backends():
    assert np.array_equal(solarise(x).numpy(backend), np.minimum(photo, 1 - photo))

assert np.all((hard <= soft) & (soft <= hard + np.log(9) / 16 + 1e-6))
assert np.array_equal(Roll(x, 30).numpy("reference"), np.roll(photo, 30, axis=-1))
assert set(nested.explain(0, 0).reads[tile]) == {(0, 5), (0, 0), (1, 5), (1, 0)}
assert np.array_equal(Subsample(x, 4).numpy("reference"), photo[::4, ::4])
