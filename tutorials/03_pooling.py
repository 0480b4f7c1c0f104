"""
3. Pooling and its gradient
===========================

Pooling shrinks an image by reducing each window to one number. Write it, find its
gradient by experiment, and see why two frameworks can both be right and still disagree.
"""

# %%
# The problem
# -----------
# Make a picture six times smaller. The obvious way keeps every sixth pixel and ignores
# the other 35 of each square, so thin lines come and go by luck. :func:`shadowref.pool`
# looks at all 36. **Predict** which reducer keeps the dark lines of the roofs.
#
# The photograph ships with scikit-learn. It is by
# `danielbuechele <https://www.flickr.com/photos/danielbuechele/>`_, under
# `CC BY 2.0 <https://creativecommons.org/licenses/by/2.0/>`_.
from collections.abc import Iterator

import matplotlib.pyplot as plt
import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.reference import ReferenceEvaluator
from sklearn.datasets import load_digits, load_sample_image

import shadowref as sr
from shadowref import testing, viz


def show(pictures: dict[str, ArrayLike]) -> None:
    rows = len(pictures) // 2
    _, axes = plt.subplots(rows, 2, figsize=(5.5, 3 * rows), layout="constrained")
    for ax, (title, picture) in zip(axes.flat, pictures.items(), strict=True):
        ax.imshow(np.asarray(picture), cmap="gray", vmin=0, vmax=1)
        ax.set_title(title, fontsize=14)
        ax.set(xticks=[], yticks=[])


photo = load_sample_image("china.jpg")[20:380, 20:380] / 255
grey = photo.mean(axis=2)
show(
    {
        "every sixth pixel": grey[::6, ::6],
        "sum / 36": sr.pool(grey, "sum", ksize=6) / 36,
        "maximum": sr.pool(grey, "maximum", ksize=6),
        "minimum": sr.pool(grey, "minimum", ksize=6),
    }
)

# %%
# A network mostly takes the maximum. Its pixels say "this feature is here", and the
# maximum keeps "it is somewhere near here".
#
# One output element
# ------------------
# Output ``(y, x)`` reduces the window whose corner is at ``(y * kstride, x *
# kstride)``. With a stride below the window's size, windows overlap. Point at the
# output cells to see theirs.
values = [
    [3, 1, 4, 1, 5, 2],
    [2, 6, 9, 3, 0, 8],
    [7, 0, 5, 3, 2, 3],
    [1, 4, 6, 2, 8, 4],
    [3, 5, 0, 4, 2, 7],
]
src = sr.Tensor(values, np.float64)
pooled = sr.pool(src, "maximum", ksize=3, kstride=2)
viz.draw(pooled, 0, 1, names={src: "src"})

# %%
# How many windows fit? One at the origin, and one more for each whole stride of room to
# spare: ``1 + (n - ksize) // kstride``. The division rounds down, which is why no
# window reaches the last column. Here is the kernel:


def max_pool(src: np.ndarray, ksize: int, kstride: int) -> np.ndarray:
    out = np.empty([1 + (n - ksize) // kstride for n in src.shape], src.dtype)
    for y, x in np.ndindex(out.shape):
        top, left = y * kstride, x * kstride
        out[y, x] = src[top : top + ksize, left : left + ksize].max()
    return out


print(max_pool(src.numpy(), ksize=3, kstride=2))

# %%
# :class:`~shadowref.PoolingExp` does this on the last two axes, whatever comes before
# them. A colour photograph has its channels there, which is an easy mistake to make:
try:
    sr.pool(photo, "maximum", ksize=6)
except sr.ShapeError as error:
    print(error)

# %%
# The gradient, by experiment
# ---------------------------
# In training, the later layers hand back ``grad``: how much the loss rises per unit of
# each pooled value. We owe the earlier layers the same for each *source* value. Find it
# the slow way: nudge one source element, pool again, and see how far the loss moves.
# The entries of ``grad`` are powers of ten, so that you can tell them apart.
#
# **Predict** how many of the 30 answers are not zero.
grad = np.array([[1.0, 10.0], [100.0, 1000.0]])


def loss(src: np.ndarray) -> float:
    return (max_pool(src, ksize=3, kstride=2) * grad).sum()


STEP = 2**-10
nudged = np.zeros(src.shape)
for index in np.ndindex(src.shape):
    moved = src.numpy().copy()
    moved[index] += STEP
    nudged[index] = (loss(moved) - loss(src.numpy())) / STEP
print(nudged.astype(int))

# %%
# Three. A small nudge to a loser changes nothing, and the 9 wins two windows, so it
# gets 1 + 10. The rule is: **each window sends its gradient to its winner, and what
# arrives is added up**.
#
# That describes a *scatter*, in which two windows may write to one place. An expression
# must be a formula for one output element, so :func:`shadowref.unpool` turns it round
# into a *gather*: "of the windows that cover me, add up those whose maximum equals my
# value". No two threads then write to the same element. It is also why ``unpool`` needs
# the input and the output of the forward pass.
kept, upstream = pooled.eval(), sr.Tensor(grad)
d_src = sr.unpool(src, kept, upstream, "maximum", ksize=3, kstride=2)
viz.draw(d_src, 1, 2, names={src: "src", kept: "pooled", upstream: "grad"})

# %%
# Why frameworks disagree
# -----------------------
# "Reduce each window" leaves several questions open, and each library has answered them
# for itself. Move a model from one to another, and these are the places to look.
#
# Who wins a tie?
# ~~~~~~~~~~~~~~~
# At a tie the maximum has no derivative: nudge either element up and the result
# follows, nudge it down and it does not. A library has to choose. mshadow's ``unpool``
# gives the whole gradient to *every* tied element. PyTorch, TensorFlow and JAX give it
# to the *first*, and so does :func:`~shadowref.pooling_layer_grad`.
#
# Ties are not rare. Flat backgrounds, quantised values and ReLU all make them. This is
# one of the handwritten digits that scikit-learn ships (E. Alpaydin and C. Kaynak,
# 1998), with a gradient of 1 for each window of 2 by 2. White cells get that 1.
digit = load_digits().images[0] / 16
tiling = sr.PoolingLayerInfo("MAX", 2, sr.PadStrideInfo(stride_x=2, stride_y=2))
maxima, ones = sr.pool(digit, "maximum", ksize=2), np.ones((4, 4))
to_all = sr.unpool(digit, maxima, ones, "maximum", ksize=2).numpy()
to_first = sr.pooling_layer_grad(digit, ones, tiling).numpy()
print(f"sent {ones.sum():.0f}; received {to_all.sum():.0f} and {to_first.sum():.0f}")
show({"digit": digit, "maxima": maxima, "to every tie": to_all, "to first": to_first})

# %%
# What about the leftovers?
# ~~~~~~~~~~~~~~~~~~~~~~~~~
# :func:`shadowref.pooling_layer` is the other pool in this library. It follows Arm
# Compute Library, whose :class:`~shadowref.PoolingLayerInfo` makes most choices
# explicit. The first is to round the number of windows down, and drop what is left
# over, or up, and cut the last window short. PyTorch rounds down unless given
# ``ceil_mode``. Caffe always rounds up.


def pool_row(
    row: list[float],
    kind: str,
    stride: int = 1,
    pad: int = 0,
    rounding: str = "FLOOR",
    exclude_padding: bool = False,
) -> list[float]:
    """Pool one row with a window of 2."""
    steps = sr.PadStrideInfo(stride_x=stride, pad_x=pad, round=rounding)
    info = sr.PoolingLayerInfo(kind, (1, 2), steps, exclude_padding)
    return sr.pooling_layer(np.array([row], float), info).numpy()[0].tolist()


print("FLOOR:", pool_row([1, 2, 3], "MAX", stride=2))
print("CEIL: ", pool_row([1, 2, 3], "MAX", stride=2, rounding="CEIL"))

# %%
# Is padding a value?
# ~~~~~~~~~~~~~~~~~~~
# :func:`shadowref.pad` adds real zeros, and a zero beats any negative number. The
# layer's padding only moves the windows, and never wins.
padded = sr.pad([[-2.0, -1.0]], (0, 1))
print("pad, then pool:", sr.pool(padded, "maximum", (1, 2), 1).numpy()[0].tolist())
print("pooling_layer: ", pool_row([-2, -1], "MAX", pad=1))

# %%
# For an average, the question is what to divide by. Count the padding, and the border
# darkens. PyTorch counts it by default; ONNX by default, and TensorFlow always, leave
# it out.
margin = sr.PadStrideInfo(stride_x=6, stride_y=6, pad_x=18, pad_y=18)
counted = sr.pooling_layer(grey, sr.PoolingLayerInfo("AVG", 24, margin, False))
excluded = sr.pooling_layer(grey, sr.PoolingLayerInfo("AVG", 24, margin, True))
show({"padding counted": counted, "padding excluded": excluded})

# %%
# Where two choices meet
# ~~~~~~~~~~~~~~~~~~~~~~
# Round up *and* count padding. The last window of ``[1, 2, 3]`` holds the 3, and hangs
# over an edge where no padding was declared. **Predict** its average: 3 or 1.5? Let us
# also ask the evaluator that comes with ONNX.
node = onnx.helper.make_node(
    "AveragePool",
    inputs=["x"],
    outputs=["y"],
    kernel_shape=[1, 2],
    strides=[1, 2],
    ceil_mode=1,
    count_include_pad=1,
)
(answer,) = ReferenceEvaluator(node).run(None, {"x": np.array([[[[1.0, 2, 3]]]])})
overhang = pool_row([1, 2, 3], "AVG", stride=2, rounding="CEIL")
print("pooling_layer:", overhang)
print(f"onnx {onnx.__version__}:", answer.ravel().tolist())

# %%
# PyTorch 2.13 and ONNX Runtime 1.32 say 3. The evaluator of onnx 1.24 says 1.5, so two
# programs that read the same model file differ. NaN divides them too: the maximum of
# ``[1, nan, 2]`` is NaN here and in PyTorch, and 2 in that evaluator. :doc:`/pooling`
# has the whole table.
#
# None of this shows in a test on random numbers, with windows that fit and no padding.
#
# Exercises
# ---------
# :func:`shadowref.testing.check` goes looking for those corners. It passes windows as
# ``(y, x)`` pairs.
#
# **1.** Write the gradient of *sum* pooling for one image, as a scatter: loop over the
# windows. What should happen where they overlap?
#
# .. code-block:: python
#
#    def sum_unpool(data_src, grad_pooled, ksize, kstride):
#        ...
#
#    testing.check(
#        sum_unpool, "unpool", reducer="sum", ndim=2, dtype="float64"
#    )
#
# **2.** Now the gradient of max pooling, with mshadow's rule for ties. Try
# ``np.argmax`` first, and see whether the check can tell what you did.
#
# .. code-block:: python
#
#    def max_unpool(data_src, data_pooled, grad_pooled, ksize, kstride):
#        ...
#
#    testing.check(
#        max_unpool, "unpool", reducer="maximum", ndim=2, dtype="float64",
#        values="no-nan",
#    )
#
# Solutions
# ---------
# **1.** Every element of a window moves its sum one for one, so each gets the window's
# whole gradient. Overlaps need ``+=``.
Pair = tuple[int, int]


def windows(
    pshape: Pair, ksize: Pair, kstride: Pair
) -> Iterator[tuple[Pair, tuple[slice, slice]]]:
    """Yield each output index, and the part of the source that it covers."""
    for y, x in np.ndindex(pshape):
        top, left = y * kstride[0], x * kstride[1]
        yield (y, x), np.s_[top : top + ksize[0], left : left + ksize[1]]


def sum_unpool(
    data_src: np.ndarray, grad_pooled: np.ndarray, ksize: Pair, kstride: Pair
) -> np.ndarray:
    out = np.zeros_like(data_src)
    for index, window in windows(grad_pooled.shape, ksize, kstride):
        out[window] += grad_pooled[index]
    return out


pins = {"ndim": 2, "dtype": "float64", "max_examples": 40, "seed": 0}
print(testing.check(sum_unpool, "unpool", reducer="sum", **pins))

# %%
# **2.** Compare the window with its maximum. Select with the result, and do not
# multiply by it: 0 times an infinite gradient is NaN, where a loser must get 0.


def max_unpool(
    data_src: np.ndarray,
    data_pooled: np.ndarray,
    grad_pooled: np.ndarray,
    ksize: Pair,
    kstride: Pair,
) -> np.ndarray:
    out = np.zeros_like(data_src)
    for index, window in windows(grad_pooled.shape, ksize, kstride):
        winners = data_src[window] == data_pooled[index]
        out[window] += np.where(winners, grad_pooled[index], 0)
    return out


print(testing.check(max_unpool, "unpool", reducer="maximum", values="no-nan", **pins))

# %%
# What to remember
# ----------------
# The gradient goes back along the paths that the values came by. Libraries agree on
# ordinary windows, and differ at edges, at ties and on NaN.
assert np.array_equal(pooled.numpy(), max_pool(src.numpy(), 3, 2))
assert np.array_equal(d_src.numpy(), nudged)
assert to_first.sum() == ones.sum() < to_all.sum()
assert counted.at(0, 0) < excluded.at(0, 0)
assert overhang == [1.5, 3]

plt.show()
