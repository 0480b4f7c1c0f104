"""
2. Index arithmetic
===================

Reshape, transpose and broadcast compute nothing. Each answers one question: where in
the source is this output element? Work out the answers, and learn what strides and
trailings are on the way.
"""

# %%
# The problem
# -----------
# A photograph arrives as ``(height, width, channel)``, and a network wants
# ``(channel, height, width)``. Both :func:`~shadowref.reshape` and
# :func:`~shadowref.transpose` give that shape without complaint. **Predict** what the
# first plane, which should be the red one, looks like after each.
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
# To see why they differ, look underneath the shape.
#
# Memory has one axis
# -------------------
# An array is a row of numbers, and a rule for finding one. In *row-major* order the
# last index runs fastest: red, green and blue of one pixel, then the next pixel, and
# after 600 pixels the next row. An axis's **stride** is how far one step along it moves
# in memory. It is the product of the extents after it.


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


memory = photo.ravel()
print("strides:", strides_of(photo.shape))
print(photo[120, 200, 1], "=", memory[120 * 1800 + 200 * 3 + 1 * 1])

# %%
# So an index becomes an *offset* by multiplying and adding. Dividing goes back, just as
# it splits seconds into hours, minutes and seconds. Our strides count elements; NumPy's
# ``.strides`` count bytes.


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
# Here is a tensor in which each value is its own offset, so a result shows where it was
# read from. Reshaping cuts the same row of numbers at other places. Point at an output
# cell to see its source.
x = sr.Tensor(np.arange(12).reshape(3, 4))
viz.draw(sr.reshape(x, (4, 3)), 1, 2, names={x: "x"})

# %%
# That explains the first picture. The "red plane" is the first third of memory, which
# is the top third of the photograph with its colours still interleaved. Each row of
# 1,800 values has been cut into three rows of 600.
#
# Transpose reorders the strides
# ------------------------------
# The same shape, from a transpose. A step to the right in the output is now a step
# *down* in the source, which is 4 elements on.
viz.draw(sr.transpose(x, (1, 0)), 1, 2, names={x: "x"})

# %%
# In general, output axis ``k`` is source axis ``axes[k]``, and takes that axis's stride
# with it. :class:`~shadowref.TransposeExExp` keeps the reordered strides as
# ``dst_in_src_stride``: for each axis of the destination, its stride in the source.
print("the source's strides:", strides_of(photo.shape))
print("axes:                ", planes.axes)
print("dst_in_src_stride:   ", planes.dst_in_src_stride)

# %%
# That is the whole kernel: unravel each output offset with the output's *shape*, and
# ravel it again with the source's *strides*. NumPy does it here for all the offsets at
# once; on a GPU each thread would do it for one.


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
# The second is a bug worth knowing by sight. A row stride that is one pixel short makes
# every row start a pixel earlier than the one above, and the picture leans.
#
# Broadcast is a stride of 0
# --------------------------
# If a step along an axis moves nowhere in memory, the same values come again. Three
# numbers can pose as a whole image, and so can one row.
row = photo[250]
show(
    {
        "a colour: 0, 0, 1": gather(photo[250, 200], photo.shape, strides=(0, 0, 1)),
        "a row: 0, 3, 1": gather(row, photo.shape, strides=(0, 3, 1)),
    }
)

# %%
# :func:`shadowref.broadcast` lays a vector along the axis ``dimcast``, and gives every
# other axis a stride of 0. It has you name the axis, and so can tell when you name the
# wrong one.
gains = np.array([1.0, 0.8, 0.5], np.float32)
try:
    sr.broadcast(gains, photo.shape, dimcast=0)
except sr.ShapeError as error:
    print(error)

warm = sr.tcast(photo * sr.broadcast(gains, photo.shape, dimcast=2), np.uint8)
show({"photo": photo, "times a gain per channel": warm})

# %%
# Trailings
# ---------
# ``unravel`` divides for every axis, even those that a broadcast leaves alone. mshadow
# has a shortcut that deals only with the stretched ones. Stretch the middle axis of a
# ``(2, 1, 4)`` tensor to 3:
small = sr.Tensor(np.arange(8).reshape(2, 1, 4))
stretched = sr.broadcast_to(small, (2, 3, 4))
viz.draw(stretched, 1, 2, 1, names={small: "small"})

# %%
# Read the output in memory order, and it is runs of 4 elements, each repeated 3 times.
# The length of a run is the axis's **trailing**: the product of the output's extents
# after it, which is to say its stride in the output. The number of repeats is its
# **size**. :class:`~shadowref.BroadcastWithMultiAxesExp` has one of each per stretched
# axis, and pads both lists with 1.
print(stretched.numpy().ravel())
print("axes:", stretched.axes)
print("sizes:", stretched.sizes, "trailings:", stretched.trailings)

# %%
# An output offset therefore has three parts: which run, which repeat of it, and where
# in the run. The source offset is the same with the middle part left out.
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
# For several axes, drop one after another, outermost first. The order matters: a
# trailing counts the axes after its own, so they must still be there.
wide = sr.broadcast_to(np.arange(3).reshape(1, 3, 1), (2, 3, 4))
print("sizes:", wide.sizes, "trailings:", wide.trailings)
offsets = np.arange(wide.size)
for size, trailing in zip(wide.sizes[: wide.axesnum], wide.trailings, strict=False):
    offsets = drop_axis(offsets, size, trailing)
    print(offsets)

# %%
# Chains move data once
# ---------------------
# Each node turns an output index into a source index and hands it on, so a chain of
# them is still one read per element. This cuts the photograph into 4 by 6 tiles of 100
# pixels, by splitting each axis in two. It then reverses the order of the tiles in each
# row, or the order of the pixels in each tile.
tiles = sr.reshape(photo, (4, 100, 6, 100, 3))  # tile row, y, tile column, x, channel
reordered = sr.reshape(sr.flip(tiles, axis=2), photo.shape)
mirrored = sr.reshape(sr.flip(tiles, axis=3), photo.shape)
print(sr.make_plan(reordered))
show({"flip axis 2": reordered, "flip axis 3": mirrored})

# %%
# Strides are not free
# --------------------
# Memory is fetched in *cache lines*, commonly of 64 bytes. At a stride of 1, all 16
# float32 values of a line get used. At a long stride one does, and the line may be gone
# again before its neighbour is wanted. These three copies move the same bytes:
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
# A fast transpose works through small blocks, to use up the lines that it has fetched.
# It reads the same offsets as ``gather``, in a better order.
#
# Exercises
# ---------
# **1.** Write :func:`~shadowref.transpose` for any rank and any ``axes``, with
# ``strides_of`` and ``gather``. A matrix cannot tell a permutation from its inverse,
# but :func:`shadowref.testing.check` can.
#
# .. code-block:: python
#
#    def my_transpose(src, axes):
#        ...
#
#    testing.check(my_transpose, "transpose", ndim=4)
#
# **2.** :func:`~shadowref.upsampling_nearest` turns each pixel of the last two axes
# into a square of ``scale`` by ``scale``. It is a broadcast in disguise. Find the two
# stretched axes and their trailings, and write it with two calls to ``drop_axis``.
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
# **2.** See the output as ``(..., height, scale, width, scale)``. The first ``scale``
# repeats whole output rows, and the second repeats single elements.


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
# Reshape keeps offsets, transpose reorders strides, and broadcast sets some to 0. All
# three read one element for each that they write. The next lesson reads a window.
assert np.array_equal(reshaped.numpy().ravel(), memory)
assert np.array_equal(by_hand, photo.transpose(2, 0, 1))
assert np.array_equal(planes.numpy(), by_hand)
assert np.array_equal(offsets, wide.numpy().ravel())
assert sr.make_plan(reordered).num_passes == 1

plt.show()
