"""
2. Index arithmetic
===================

Reshape, transpose and broadcast do no arithmetic on values. Each only has to answer one
question: which element of its input, the *source*, does this output element come from?
Work out the three answers, and learn what strides are on the way.
"""

# %%
# The problem
# -----------
# A photograph has the shape ``(height, width, channel)``, where the three channels are
# red, green and blue. A neural network usually wants ``(channel, height, width)``. Both
# :func:`~shadowref.reshape` and :func:`~shadowref.transpose` give that shape without an
# error. **Predict** what ``result[0]``, which should be the red channel, looks like
# after each.
#
# The photograph ships with scikit-learn. It is by
# `danielbuechele <https://www.flickr.com/photos/danielbuechele/>`_, under
# `CC BY 2.0 <https://creativecommons.org/licenses/by/2.0/>`_.
import math
import timeit
from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import ArrayLike
from sklearn.datasets import load_sample_image

import shadowref as sr
from shadowref import testing, viz


def show(pictures: dict[str, ArrayLike]) -> None:
    _, axes = plt.subplots(1, 2, figsize=(6, 2.3), layout="constrained")
    for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
        ax.imshow(np.asarray(picture), cmap="gray", vmin=0, vmax=255)
        ax.set_title(title, fontsize=14)
        ax.axis("off")


photo = load_sample_image("china.jpg")[:400, :600].copy()
reshaped = sr.reshape(photo, (3, 400, 600))
planes = sr.transpose(photo, (2, 0, 1))
print(photo.shape, "->", reshaped.shape, "and", planes.shape)
show({"reshape": reshaped[0], "transpose": planes[0]})

# %%
# To see why they differ, look at how an array is stored.
#
# Memory has one axis
# -------------------
# An array is stored as one long row of numbers, with a rule for finding each element in
# that row. In *row-major* order, NumPy's default, the last index changes fastest: red,
# green and blue of one pixel, then the next pixel, and after 600 pixels the next row of
# the picture.
#
# An axis's **stride** is how many elements you move in memory when its index goes up by
# 1. In row-major order it is the product of the lengths, or *extents*, of the later
# axes.


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


memory = photo.ravel()
print("strides:", strides_of(photo.shape))
print(photo[120, 200, 1], "=", memory[120 * 1800 + 200 * 3 + 1 * 1])

# %%
# An element's position in memory is its *offset*. To get the offset from an index,
# multiply each part of the index by its stride and add them up. To get the index back,
# divide and take remainders, just as you would split seconds into hours, minutes and
# seconds. We call these two steps ``ravel`` and ``unravel``. Our strides count
# elements; NumPy's ``.strides`` count bytes.


def ravel(index: Sequence[ArrayLike], strides: Sequence[int]) -> ArrayLike:
    return sum(i * stride for i, stride in zip(index, strides, strict=True))


def unravel(offset: ArrayLike, shape: Sequence[int]) -> list[ArrayLike]:
    steps = zip(strides_of(shape), shape, strict=True)
    return [offset // stride % extent for stride, extent in steps]


offset = ravel((120, 200, 1), strides_of(photo.shape))
print(offset, "->", unravel(offset, photo.shape))

# %%
# Reshape keeps the offset
# ------------------------
# In this tensor each value equals its own offset, so every value in a result shows
# where it was read from. Reshaping keeps the numbers in the same order, and only starts
# new rows at different places. Move the pointer over an output cell to see its source.
x = sr.Tensor(np.arange(12).reshape(3, 4))
viz.draw(sr.reshape(x, (4, 3)), 1, 2, names={x: "x"})

# %%
# That explains the first picture. After the reshape, ``result[0]`` is the first third
# of memory, which is the top third of the photograph with red, green and blue still
# alternating. Each row of 1,800 values has been cut into three rows of 600.
#
# Transpose reorders the strides
# ------------------------------
# A transpose of ``x`` also has the shape ``(4, 3)``, but its values are in another
# order. A step to the right in the output is now a step *down* in the source, which is
# 4 elements further on in memory.
viz.draw(sr.transpose(x, (1, 0)), 1, 2, names={x: "x"})

# %%
# In general, output axis ``k`` is source axis ``axes[k]``, and has that source axis's
# stride. ``transpose`` returns a :class:`~shadowref.TransposeExExp`, which keeps the
# reordered strides as ``dst_in_src_stride``: for each axis of the output (the
# destination), its stride in the source.
print("the source's strides:", strides_of(photo.shape))
print("axes:                ", planes.axes)
print("dst_in_src_stride:   ", planes.dst_in_src_stride)

# %%
# Try other orders of the three axes below. Find the ones in which neighbours in an
# output row are still neighbours in the source.
#
# .. playground:: transpose
#
# The reordered strides are all that we need to write the *kernel*, the function that
# computes the output. Unravel each output offset into an index with the output's
# *shape*, and ravel that index into a source offset with those *strides*. Reading an
# array at a list of computed offsets is called a *gather*. NumPy does it here for all
# the offsets at once; on a GPU each thread would handle one.


def gather(src: np.ndarray, shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    index = unravel(np.arange(math.prod(shape)), shape)
    return src.ravel()[ravel(index, strides)].reshape(shape)


by_hand = gather(photo, (3, 400, 600), strides=(1, 1800, 3))
print("the same as transpose:", np.array_equal(by_hand, planes.numpy()))

# %%
# Other strides give other operations, with no new code. **Predict** both pictures.
swapped = gather(photo, (600, 400, 3), strides=(3, 1800, 1))
sheared = gather(photo, (400, 600, 3), strides=(1797, 3, 1))
show({"strides 3, 1800, 1": swapped, "strides 1797, 3, 1": sheared})

# %%
# The first picture has its rows and columns exchanged. The second shows a common bug,
# which is worth learning to recognise. Its row stride is one pixel too short, so each
# row starts one pixel earlier than it should compared with the row above, and the
# picture leans.
#
# Broadcast is a stride of 0
# --------------------------
# To *broadcast* is to repeat values along an axis without copying them. If the axis has
# a stride of 0, every index along it reads the same place in memory. In this way the
# three numbers of one pixel can fill a whole image, and so can one row.
row = photo[250]
show(
    {
        "a colour: 0, 0, 1": gather(photo[250, 200], photo.shape, strides=(0, 0, 1)),
        "a row: 0, 3, 1": gather(row, photo.shape, strides=(0, 3, 1)),
    }
)

# %%
# :func:`shadowref.broadcast` lays a vector along the axis ``dimcast``, and gives every
# other axis a stride of 0. Because you name the axis, it can check that the vector has
# that axis's length. Below we multiply each colour channel by a factor of its own, and
# :func:`~shadowref.tcast` converts the result back to ``uint8``.
gains = np.array([1.0, 0.8, 0.5], np.float32)
try:
    sr.broadcast(gains, photo.shape, dimcast=0)
except sr.ShapeError as error:
    print(error)

warm = sr.tcast(photo * sr.broadcast(gains, photo.shape, dimcast=2), np.uint8)
show({"photo": photo, "times a gain per channel": warm})

# %%
# Change the axis that the vector lies along, and see which output elements read the
# same source element.
#
# .. playground:: broadcast
#
# Broadcasting with fewer divisions
# ---------------------------------
# ``unravel`` divides once for every axis, even those that a broadcast leaves alone.
# mshadow has a shortcut that deals only with the *stretched* axes: those that have
# extent 1 in the source and are repeated in the output. Stretch the middle axis of a
# ``(2, 1, 4)`` tensor to 3:
small = sr.Tensor(np.arange(8).reshape(2, 1, 4))
stretched = sr.broadcast_to(small, (2, 3, 4))
viz.draw(stretched, 1, 2, 1, names={small: "small"})

# %%
# In memory order, the output consists of runs of 4 elements, each repeated 3 times.
# mshadow calls the length of a run the axis's **trailing**. It is the product of the
# output's extents after that axis, which is the axis's stride in the output. The number
# of repeats is the axis's **size**. :class:`~shadowref.BroadcastWithMultiAxesExp` lists
# a size and a trailing for each stretched axis, and pads both lists with 1 until they
# have an entry for every axis.
print(stretched.numpy().ravel())
print("axes:", stretched.axes)
print("sizes:", stretched.sizes, "trailings:", stretched.trailings)

# %%
# An output offset therefore has three parts: which run it is in (*run*), which repeat
# of that run (*repeat*), and where in the run (*place*). The source holds each run only
# once, so the source offset has no *repeat* part:
#
# .. math::
#
#    \text{out} &= (\text{run} \cdot \text{size} + \text{repeat})
#                  \cdot \text{trailing} + \text{place} \\
#    \text{src} &= \text{run} \cdot \text{trailing} + \text{place}


def drop_axis(offset: ArrayLike, size: int, trailing: int) -> ArrayLike:
    run, place = offset // (trailing * size), offset % trailing
    return run * trailing + place


print("output offset 21 reads", drop_axis(21, size=3, trailing=4))
print(drop_axis(np.arange(24), size=3, trailing=4))

# %%
# With several stretched axes, apply ``drop_axis`` once for each, from the first axis to
# the last. The order matters: an axis's trailing is computed from the extents of the
# later axes, so it is only valid while those axes have not been dropped.
wide = sr.broadcast_to(np.arange(3).reshape(1, 3, 1), (2, 3, 4))
print("sizes:", wide.sizes, "trailings:", wide.trailings)
offsets = np.arange(wide.size)
for size, trailing in zip(wide.sizes[: wide.axesnum], wide.trailings, strict=False):
    offsets = drop_axis(offsets, size, trailing)
    print(offsets)

# %%
# Chains move data once
# ---------------------
# Each of these nodes turns an output index into a source index and passes that to its
# operand. So a chain of them still reads each element once, and stores nothing in
# between. The next cell cuts the photograph into 4 by 6 tiles, each 100 pixels square,
# by splitting the height and the width into two axes each. It then reverses either the
# order of the tiles in each row, or the order of the pixels in each row of a tile.
tiles = sr.reshape(photo, (4, 100, 6, 100, 3))  # tile row, y, tile column, x, channel
reordered = sr.reshape(sr.flip(tiles, axis=2), photo.shape)
mirrored = sr.reshape(sr.flip(tiles, axis=3), photo.shape)
print(sr.make_plan(reordered))
show({"flip axis 2": reordered, "flip axis 3": mirrored})

# %%
# Strides are not free
# --------------------
# The processor copies memory into its cache in pieces called *cache lines*, commonly of
# 64 bytes. At a stride of 1, all 16 float32 values of a line get used. At a long stride
# only one value is used, and the line may have left the cache by the time that the next
# value in it is needed. These three copies move the same bytes, in different orders:
square = np.ones((2048, 2048), np.float32)
out = np.empty_like(square)
copies = {
    "NumPy, straight": lambda: np.copyto(out, square),
    "NumPy, transposed": lambda: np.copyto(out, square.T),
    "shadowref, transposed": lambda: sr.transpose(square).eval(out=out),
}
for name, copy in copies.items():
    print(f"{name:22}{min(timeit.repeat(copy, number=1, repeat=3)) * 1e3:6.1f} ms")

# %%
# shadowref transposes one small block at a time, so that it uses every value of a cache
# line while the line is still in the cache. It reads the same offsets as ``gather``, in
# a better order. :doc:`13_matrix_product` comes back to the cache, for the matrix
# product.
#
# Exercises
# ---------
# **1.** Write :func:`~shadowref.transpose` for any number of axes and any order
# ``axes``, with ``strides_of`` and ``gather``. A common mistake is to apply the inverse
# of the permutation ``axes``. With two axes that gives the same result, so we ask
# :func:`shadowref.testing.check` for four.
#
# .. code-block:: python
#
#    def my_transpose(src, axes):
#        ...
#
#    testing.check(my_transpose, "transpose", ndim=4)
#
# **2.** :func:`~shadowref.upsampling_nearest` turns each pixel of the last two axes
# into a square of ``scale`` by ``scale`` copies. It can be written as a broadcast,
# followed by a reshape. Find the two stretched axes and their trailings, and write it
# with two calls to ``drop_axis``.
#
# .. code-block:: python
#
#    def enlarge(src, scale):
#        ...
#
#    testing.check(enlarge, "upsampling_nearest")
#
# Solutions
# ---------
# **1.** Extents and strides are reordered in the same way.


def my_transpose(src: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    strides = strides_of(src.shape)
    return gather(src, [src.shape[a] for a in axes], [strides[a] for a in axes])


print(testing.check(my_transpose, "transpose", ndim=4, max_examples=40, seed=0))

# %%
# **2.** Think of the output as having the shape ``(..., height, scale, width, scale)``.
# The first ``scale`` axis repeats whole output rows, so its trailing is
# ``width * scale``. The second repeats single elements, so its trailing is 1.


def enlarge(src: np.ndarray, scale: int) -> np.ndarray:
    *batch, height, width = src.shape
    offsets = np.arange(src.size * scale * scale)
    offsets = drop_axis(offsets, scale, trailing=width * scale)
    offsets = drop_axis(offsets, scale, trailing=1)
    return src.ravel()[offsets].reshape(*batch, height * scale, width * scale)


print(testing.check(enlarge, "upsampling_nearest", max_examples=40, seed=0))

# %%
# What to remember
# ----------------
# Reshape keeps offsets, transpose reorders strides, and broadcast sets some strides to
# 0. In all three, an output element reads one source element. In the next lesson it
# reads a whole rectangle of them.
assert np.array_equal(reshaped.numpy().ravel(), memory)
assert np.array_equal(by_hand, photo.transpose(2, 0, 1))
assert np.array_equal(planes.numpy(), by_hand)
assert np.array_equal(offsets, wide.numpy().ravel())
assert sr.make_plan(reordered).num_passes == 1

plt.show()
