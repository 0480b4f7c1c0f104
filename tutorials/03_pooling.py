"""
3. Pooling and its gradient
===========================

Pooling shrinks an image by replacing each small rectangle of pixels, a *window*, with
one number. Write it, find its gradient by experiment, and see why two deep learning
frameworks can both be right and still disagree.
"""

# %%
# The problem
# -----------
# Make a picture six times smaller. The obvious way keeps one pixel of each 6 by 6
# square and ignores the other 35, so a thin line survives only if it happens to cross
# the pixels that are kept. :func:`shadowref.pool` combines all 36 with a *reducer*: the
# sum, the maximum or the minimum. ``ksize`` is the window's size. **Predict** which
# reducer keeps the dark lines of the roofs.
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
# Neural networks mostly use the maximum. Inside a network, a large value means that
# some feature, such as an edge, was found at that pixel. The maximum records that the
# feature was found somewhere in the window.
#
# One output element
# ------------------
# The distance from one window to the next is the pool's *stride*, ``kstride``. (It
# counts pixels, and is not the memory stride of lesson 2.) Output ``(y, x)`` reduces
# the window whose top left corner is at ``(y * kstride, x * kstride)``. By default the
# stride equals the window's size; with a smaller stride, windows overlap. Move the
# pointer over an output cell to see its window.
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
# How many windows fit along an axis of length ``n``? The first takes ``ksize``
# elements, and each further window needs ``kstride`` more. That makes
# ``1 + (n - ksize) // kstride``. The division rounds down, which is why no window
# reaches the last column above. Here is the kernel:


def max_pool(src: np.ndarray, ksize: int, kstride: int) -> np.ndarray:
    out = np.empty([1 + (n - ksize) // kstride for n in src.shape], src.dtype)
    for y, x in np.ndindex(out.shape):
        top, left = y * kstride, x * kstride
        out[y, x] = src[top : top + ksize, left : left + ksize].max()
    return out


print(max_pool(src.numpy(), ksize=3, kstride=2))

# %%
# ``sr.pool`` returns a :class:`~shadowref.PoolingExp`, which does this on the last two
# axes, separately for every index of the earlier axes. An easy mistake is to pass a
# colour photograph, whose last two axes are width and channel and not height and width:
try:
    sr.pool(photo, "maximum", ksize=6)
except sr.ShapeError as error:
    print(error)

# %%
# The gradient, by experiment
# ---------------------------
# A network is a chain of steps, called *layers*. Training adjusts it to lower the
# *loss*, a single number that measures how wrong its answers are. For that it needs
# *gradients*. The gradient of an array has the array's shape, and says for each element
# how much the loss rises per unit increase of that element.
#
# Gradients are computed from the last layer back to the first. So our pool is given
# ``grad``, the gradient of its output, and must work out the gradient of its *source*.
# Find it the slow way: increase one source element slightly, pool again, and see how
# far the loss moves. Our loss is made up so that its gradient is ``grad``, whose
# entries are powers of ten so that you can tell them apart.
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
# Three. Slightly increasing an element that is not the maximum of any window changes
# nothing. The 9 is the maximum of two windows, so it gets 1 + 10. The rule is: **each
# window sends its gradient to the element that was its maximum, and each element adds
# up what it receives**.
#
# That rule describes a *scatter*: a loop over the windows, each of which writes to a
# place that it computes. Two windows may write to the same place. But an expression
# must be a formula for one element of its result, so :func:`shadowref.unpool` computes
# the same numbers as a *gather*. For each source element, it adds up the gradients of
# the windows that cover the element and whose maximum equals it. No two threads then
# write to the same element. To make that comparison, ``unpool`` needs the pool's source
# and its output, as well as ``grad``.
kept, upstream = pooled.eval(), sr.Tensor(grad)
d_src = sr.unpool(src, kept, upstream, "maximum", ksize=3, kstride=2)
viz.draw(d_src, 1, 2, names={src: "src", kept: "pooled", upstream: "grad"})

# %%
# You seldom need to call ``unpool`` yourself: :func:`shadowref.grad` builds the
# gradient of any expression, as :doc:`10_gradients` explains.
#
# Why frameworks disagree
# -----------------------
# "Reduce each window" leaves several questions open, and each library has chosen its
# own answers. If a model gives different results after you move it to another library,
# look at these questions first.
#
# Who wins a tie?
# ~~~~~~~~~~~~~~~
# When two elements of a window tie for the maximum, the maximum has no derivative.
# Increase either element and the result increases too, but decrease it and the result
# stays the same. So a library has to choose a rule. ``unpool`` follows mshadow, and
# gives the whole gradient to *every* tied element. PyTorch, TensorFlow and JAX give it
# only to the *first*, and so do :func:`~shadowref.grad` and
# :func:`~shadowref.pooling_layer_grad`, which we use below.
#
# Ties are not rare. They come from flat backgrounds, from values rounded to a few
# levels, and from *ReLU*, the layer that replaces every negative value with 0. Here is
# one of the handwritten digits that scikit-learn ships (E. Alpaydin and C. Kaynak,
# 1998), with a gradient of 1 for each window of 2 by 2. In the lower two pictures, the
# white cells are the ones that receive that 1.
digit = load_digits().images[0] / 16
tiling = sr.PoolingLayerInfo("MAX", 2, sr.PadStrideInfo(stride_x=2, stride_y=2))
maxima, ones = sr.pool(digit, "maximum", ksize=2), np.ones((4, 4))
to_all = sr.unpool(digit, maxima, ones, "maximum", ksize=2).numpy()
to_first = sr.pooling_layer_grad(digit, ones, tiling).numpy()
print(f"sent {ones.sum():.0f}; received {to_all.sum():.0f} and {to_first.sum():.0f}")
show({"digit": digit, "maxima": maxima, "to every tie": to_all, "to first": to_first})

# %%
# What if the windows do not fit exactly?
# ~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~
# The next questions need more options than ``pool`` has.
# :func:`shadowref.pooling_layer` follows Arm Compute Library, and takes its options in
# a :class:`~shadowref.PoolingLayerInfo`.
#
# The first option is how to round the number of windows. Rounding down (``"FLOOR"``)
# ignores the elements that are left over. Rounding up (``"CEIL"``) gives them one more
# window, which hangs over the edge and so has fewer elements. PyTorch rounds down
# unless given ``ceil_mode=True``. Caffe always rounds up.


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
# *Padding* is a border around the source, which lets windows reach past its edges.
# :func:`shadowref.pad` fills that border with real zeros, so the maximum of a window of
# negative numbers becomes 0 if the window touches the border. The padding of
# ``pooling_layer`` holds no values. It only changes where the windows lie, and is never
# the maximum.
padded = sr.pad([[-2.0, -1.0]], (0, 1))
print("pad, then pool:", sr.pool(padded, "maximum", (1, 2), 1).numpy()[0].tolist())
print("pooling_layer: ", pool_row([-2, -1], "MAX", pad=1))

# %%
# For an average, the question is what to divide by. If the padding counts towards the
# number of elements, it acts like zeros and the picture's border darkens. PyTorch
# counts it by default. ONNX, a file format for exchanging models, leaves it out by
# default, and TensorFlow always does.
margin = sr.PadStrideInfo(stride_x=6, stride_y=6, pad_x=18, pad_y=18)
counted = sr.pooling_layer(grey, sr.PoolingLayerInfo("AVG", 24, margin, False))
excluded = sr.pooling_layer(grey, sr.PoolingLayerInfo("AVG", 24, margin, True))
show({"padding counted": counted, "padding excluded": excluded})

# %%
# :func:`shadowref.max_pool` and :func:`shadowref.avg_pool` offer these options as
# keyword arguments in PyTorch's style, and are the usual choice for a network.
# ``max_pool`` also takes a *dilation*: the distance between the elements of one window.
# Below, choose a stride that leaves a column unread, and then round up to reach it.
#
# .. playground:: max_pool
#
# The next playground shows the gradient of the same pool, from :func:`~shadowref.grad`.
# Make the stride smaller than the window, and look for an element that receives the
# gradients of several windows.
#
# .. playground:: max_pool_grad
#
# Where two choices meet
# ~~~~~~~~~~~~~~~~~~~~~~
# Now round up *and* count padding. With a window and a stride of 2, the last window of
# ``[1, 2, 3]`` holds only the 3. Its other half hangs over the edge, where we asked for
# no padding. **Predict** its average: 3 / 1 or 3 / 2? We also ask the evaluator in the
# ``onnx`` package, which runs ONNX models with NumPy.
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
# PyTorch 2.13 and ONNX Runtime 1.32 give 3, as shadowref does. The evaluator of onnx
# 1.24 gives 1.5. So ONNX Runtime and that evaluator get different results from the same
# model file.
#
# The libraries also disagree about NaN. The maximum of ``[1, nan, 2]`` is NaN in
# shadowref and PyTorch, but 2 in ONNX Runtime and the onnx evaluator. :doc:`/pooling`
# has a table of all these differences.
#
# A test on random numbers, with windows that fit exactly and no padding, would reveal
# none of them.
#
# Exercises
# ---------
# :func:`shadowref.testing.check` deliberately tries edge cases such as ties, NaN and
# overlapping windows. It passes ``ksize`` and ``kstride`` as ``(y, x)`` pairs.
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
# **2.** Now write the gradient of max pooling, giving it to every tied element as
# ``unpool`` does. First try ``np.argmax``, which finds only the first maximum, and see
# whether the check's message identifies that mistake.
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
# **1.** Increasing any element of a window increases the window's sum by the same
# amount, so each element gets the window's whole gradient. Where windows overlap, their
# gradients add up, so use ``+=``.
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
# **2.** Compare the window with its maximum to get a boolean mask, and pass the mask to
# ``np.where``. Do not multiply the gradient by the mask. If the gradient is infinite, 0
# times infinity is NaN, but an element that is not the maximum must get 0.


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
# A window's gradient goes to the elements that decided its value. Libraries agree on
# ordinary windows, and differ at edges, at ties and on NaN.
assert np.array_equal(pooled.numpy(), max_pool(src.numpy(), 3, 2))
assert np.array_equal(d_src.numpy(), nudged)
assert to_first.sum() == ones.sum() < to_all.sum()
assert counted.at(0, 0) < excluded.at(0, 0)
assert overhang == [1.5, 3]

plt.show()
