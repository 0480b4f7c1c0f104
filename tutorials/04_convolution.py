"""
4. Convolution and its adjoint
==============================

Lay an image's patches out as columns, and a convolution becomes one matrix product.
Transpose each step, and you have backpropagation.
"""

# %%
# The problem
# -----------
# Find the edges in a photograph. Slide a small grid of weights, a *filter*, over it,
# and at each place multiply and add. Like most of deep learning, we do not flip the
# filter first; in signal processing this is called correlation.
#
# The photographs ship with scikit-learn. They are by
# `danielbuechele <https://www.flickr.com/photos/danielbuechele/>`_, under
# `CC BY 2.0 <https://creativecommons.org/licenses/by/2.0/>`_.
import timeit

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import ArrayLike
from sklearn.datasets import load_sample_image

import shadowref as sr
from shadowref import testing, viz


def show(pictures: dict[str, ArrayLike]) -> None:
    rows = len(pictures) // 2
    _, axes = plt.subplots(rows, 2, figsize=(5.5, 3 * rows), layout="constrained")
    for ax, (title, picture) in zip(axes.flat, pictures.items(), strict=True):
        ax.imshow(np.asarray(picture), cmap="gray")
        ax.set_title(title, fontsize=14)
        ax.set(xticks=[], yticks=[])


def by_loops(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.empty((image.shape[0] - 2, image.shape[1] - 2))
    for y, x in np.ndindex(out.shape):
        out[y, x] = (image[y : y + 3, x : x + 3] * weights).sum()
    return out


grey = load_sample_image("china.jpg").mean(axis=2) / 255
tower = grey[40:200, 110:270].copy()
sobel = np.array([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])  # right minus left

start = timeit.default_timer()
edges = by_loops(tower, sobel)
print(f"{(timeit.default_timer() - start) * 1e3:.1f} ms")
show({"image": tower, "vertical edges": edges})

# %%
# That is one filter on one small grey image. A layer has dozens of filters, channels
# and images, which makes seven nested loops. We could tune them, or we could hand the
# work to the most tuned routine there is: the matrix product.
#
# Patches as columns
# ------------------
# Each output is a dot product of the weights with one patch. So copy every patch into a
# column of a matrix. This is known as *im2col*, and here as
# :func:`~shadowref.unpack_patch2col`. **Predict** the matrix's shape for an image of 3
# by 4 and patches of 2 by 2. Then point down a column, and along a row.
tiny = sr.Tensor(np.arange(12.0).reshape(1, 3, 4))  # channel, y, x
columns = sr.unpack_patch2col(tiny, psize=2)
viz.draw(columns, 3, 1, names={tiny: "image"})

# %%
# A column is one patch. A row is what one weight, or *tap*, sees as the filter slides:
# a shifted copy of the image. Nothing is computed, so this is index arithmetic again.
# Flatten the filter into a row, multiply, and fold the result back into an image.
product = sobel.reshape(1, 9) @ sr.unpack_patch2col(tower[None], psize=3)
as_image = sr.reshape(product, edges.shape)
print(f"{min(timeit.repeat(as_image.eval, number=1, repeat=3)) * 1e3:.1f} ms")
print("largest difference from the loops:", abs(as_image.numpy() - edges).max())

# %%
# A whole layer
# -------------
# The other loops come free, as the matrices grow:
#
# - More **filters** are more rows on the left.
# - More **channels** make each patch, and each filter, longer.
# - More **images** are more columns on the right.
#
# The product has a row per filter, and its columns run over images, then ``y``, then
# ``x``. We want images first. It is tempting to reshape straight to that:
flower = load_sample_image("flower.jpg").mean(axis=2)[55:375:2, 155:475:2] / 255
images = np.stack([tower, flower])[:, None]  # image, channel, y, x
filters = np.stack([sobel, sobel.T])[:, None]  # filter, channel, y, x
product = filters.reshape(2, 9) @ sr.unpack_patch2col(images, psize=3)
wrong = sr.reshape(product, (2, 2, 158, 158)).numpy()
show({"image 0, filter 0": wrong[0, 0], "image 0, filter 1?": wrong[0, 1]})

# %%
# The shape is right and nothing raised, yet the second picture is of the wrong image. A
# reshape never reorders. Unfold the axes in the order that they have, and then swap
# them.
Array = np.ndarray | sr.Exp


def convolve(images: Array, filters: Array) -> sr.Exp:
    count, _, *psize = filters.shape
    patches = sr.unpack_patch2col(images, tuple(psize))
    product = sr.reshape(filters, (count, -1)) @ patches
    shape = (count, images.shape[0], patches.o_height, patches.o_width)
    return sr.swapaxis(sr.reshape(product, shape), 0, 1)


right = convolve(images, filters).numpy()
show({f"image {n}, filter {f}": right[n, f] for n, f in np.ndindex(2, 2)})

# %%
# Other mistakes are louder. These filters expect three channels, and the images have
# one:
try:
    convolve(images, np.ones((2, 3, 3, 3)))
except sr.ShapeError as error:
    print(error)

# %%
# The price of im2col is memory: nearly every pixel appears nine times. Being lazy helps
# here. The product asks for a panel of columns at a time, so the whole matrix need not
# exist, and the plan has no temporary for it.
patches = sr.unpack_patch2col(images, psize=3)
print(f"the matrix has {patches.size / images.size:.1f} times the images' elements")
print(sr.make_plan(filters.reshape(2, 9) @ patches))

# %%
# The adjoint
# -----------
# Now for the gradient. Every step above is *linear* in the image, so each is some
# matrix :math:`A` applied to the flattened input: :math:`y = A x`. If :math:`g` is the
# loss's gradient at :math:`y`, the chain rule gives the gradient at :math:`x`:
#
# .. math:: \frac{\partial L}{\partial x_j} = \sum_i g_i A_{ij} = (A^T g)_j
#
# So backpropagation applies the transposed matrix, which is called the *adjoint*. We
# can look at im2col's matrix, by feeding it images that have a single 1.
units = np.eye(12).reshape(12, 1, 3, 4)
A = np.stack([sr.unpack_patch2col(unit, 2).numpy().ravel() for unit in units], axis=1)

_, (left, beside) = plt.subplots(1, 2, figsize=(5.5, 3.4), width_ratios=[1, 2])
for ax, matrix, title in [(left, A, "$A$: copy"), (beside, A.T, "$A^T$: add up")]:
    ax.pcolormesh(matrix[::-1], cmap="Blues", edgecolor="lightgrey", linewidth=0.3)
    ax.set_title(title, fontsize=14)
    ax.set(aspect="equal", xticks=[], yticks=[])

# %%
# Each row of :math:`A` has a single 1: an output copies one pixel. A row of :math:`A^T`
# has a 1 for every copy that was made of its pixel. **The adjoint of copying is
# adding.** :func:`~shadowref.pack_col2patch`, or *col2im*, does that without the
# matrix.
g = sr.Tensor(np.ones(columns.shape))
packed = sr.pack_col2patch(g, tiny.shape, psize=2)
viz.draw(packed, 0, 1, 1, names={g: "g"})

# %%
# The adjoint is not the inverse. Packing ones has counted the patches that cover each
# pixel, and packing ``columns`` would give the image times those counts.
#
# To test an adjoint when the matrix is too large to build, use the identity
# :math:`\langle A x, g \rangle = \langle x, A^T g \rangle`. It holds for all :math:`x`
# and :math:`g`, and a wrong adjoint all but surely breaks it on random ones. Here it is
# for the pairs that a network needs.
rng = np.random.default_rng(0)
x, w = rng.normal(size=(6, 6, 6)), rng.normal(size=(4, 6))
pairs = {
    "im2col, col2im": (
        sr.unpack_patch2col(x, 3),
        lambda g: sr.pack_col2patch(g, x.shape, 3),
    ),
    "pad, crop": (sr.pad(x, 1), lambda g: sr.crop(g, (6, 6))),
    "swapaxis, itself": (sr.swapaxis(x, 0, 1), lambda g: sr.swapaxis(g, 0, 1)),
    "broadcast, sum": (
        sr.broadcast_with_axis(x, after=0, size=5),
        lambda g: sr.reduce_with_axis(g, "sum", axis=1),
    ),
    "W @, W.T @": (w @ sr.reshape(x, (6, -1)), lambda g: sr.dot(w.T, g)),
}
sides = {}
for name, (forward, adjoint) in pairs.items():
    probe = rng.normal(size=forward.shape)
    sides[name] = np.vdot(forward.numpy(), probe), np.vdot(x, adjoint(probe).numpy())
    print(f"{name:17}{sides[name][0]:11.5f}{sides[name][1]:11.5f}")

# %%
# Backward through the layer
# --------------------------
# Since :math:`(AB)^T = B^T A^T`, take the steps of ``convolve`` last to first, and
# replace each by its adjoint. The product :math:`W P` is linear in each factor, which
# gives two gradients: :math:`G P^T` for the filters, :math:`W^T G` for the patches.


def backward(images: Array, filters: Array, grad: Array) -> tuple[sr.Exp, sr.Exp]:
    count, _, *psize = filters.shape
    d_product = sr.reshape(sr.swapaxis(grad, 0, 1), (count, -1))
    d_filters = d_product @ sr.unpack_patch2col(images, tuple(psize)).T
    d_patches = sr.reshape(filters, (count, -1)).T @ d_product
    d_images = sr.pack_col2patch(d_patches, images.shape, tuple(psize))
    return d_images, sr.reshape(d_filters, filters.shape)


grad = rng.normal(size=right.shape)
d_images, d_filters = backward(images, filters, grad)

moved = images.copy()
moved[1, 0, 50, 70] += 1
by_nudging = np.vdot(convolve(moved, filters).numpy() - right, grad)
print(f"by nudging a pixel: {by_nudging:.6f}")
print(f"by the adjoint:     {d_images.numpy()[1, 0, 50, 70]:.6f}")

# %%
# Learn a filter
# --------------
# Suppose that we had the image and its edges, and had lost the filter. Start from zeros
# and walk down the gradient of the squared error, with some momentum.
image, target = tower[None, None] - tower.mean(), edges[None, None]
learned, velocity = sr.Tensor(np.zeros((1, 1, 3, 3))), sr.Tensor(np.zeros((1, 1, 3, 3)))
history = {}
for step in range(1, 201):
    residual = ((convolve(image, learned) - target) / target.size).eval()
    _, gradient = backward(image, learned, residual)
    velocity[:] = 0.9 * velocity + gradient
    learned -= 2 * velocity
    if step in (1, 200):
        history[f"after step {step}"] = learned.numpy()[0, 0].copy()
print(learned.numpy()[0, 0].round(2) + 0)  # adding 0 turns -0.0 into 0.0
show(history)

# %%
# The filter is back. The loop never paid for the images' gradient, either: it was
# built, but nothing evaluated it.
#
# Exercises
# ---------
# **1.** Write im2col in NumPy for one image of shape ``(channels, height, width)``.
# Loop over the taps and not over the patches: each row is a strided slice.
# :func:`shadowref.testing.check` passes ``psize`` and ``pstride`` as ``(y, x)`` pairs.
#
# .. code-block:: python
#
#    def im2col(img, psize, pstride):
#        ...
#
#    testing.check(im2col, "unpack_patch2col", ndim=3, dtype="float64")
#
# **2.** The images' gradient is itself a convolution, of ``grad`` with other filters.
# Write it with ``convolve`` and :func:`~shadowref.pad`, and no col2im. Which outputs
# did a pixel reach, and through which weights?
#
# .. code-block:: python
#
#    def by_convolving(grad, filters):
#        ...
#
#    def by_col2im(grad, filters):
#        return backward(np.zeros((2, 3, 6, 7)), filters, grad)[0]
#
#    testing.check(
#        by_convolving, by_col2im, dtype="float64", values="finite",
#        grad=testing.arrays((2, 4, 4, 6)),
#        filters=testing.arrays((4, 3, 3, 2)),
#    )
#
# Solutions
# ---------
# **1.** Tap ``(i, j)`` starts at pixel ``(i, j)``, and stops where the last patch does.
Pair = tuple[int, int]


def im2col(img: np.ndarray, psize: Pair, pstride: Pair) -> np.ndarray:
    channels, height, width = img.shape
    spare_y, spare_x = height - psize[0], width - psize[1]
    rows = [
        img[c, i : i + spare_y + 1 : pstride[0], j : j + spare_x + 1 : pstride[1]]
        for c, i, j in np.ndindex(channels, *psize)
    ]
    return np.reshape(rows, (len(rows), -1))


pins = {"dtype": "float64", "max_examples": 30, "seed": 0}
print(testing.check(im2col, "unpack_patch2col", ndim=3, **pins))

# %%
# **2.** Pixel ``p`` reached output ``p - i`` through tap ``i``. The minus sign flips
# the filters, and the padding stands for outputs that do not exist. Filters and
# channels trade places. This is the "transposed convolution" of other libraries.


def by_convolving(grad: np.ndarray, filters: np.ndarray) -> np.ndarray:
    _, _, height, width = filters.shape
    turned = sr.flip(sr.flip(sr.swapaxis(filters, 0, 1), axis=2), axis=3)
    return convolve(sr.pad(grad, (height - 1, width - 1)), turned).numpy()


def by_col2im(grad: sr.Exp, filters: sr.Exp) -> sr.Exp:
    return backward(np.zeros((2, 3, 6, 7)), filters, grad)[0]


report = testing.check(
    by_convolving,
    by_col2im,
    values="finite",  # the padding's zeros times an infinite weight would be NaN
    grad=testing.arrays((2, 4, 4, 6)),
    filters=testing.arrays((4, 3, 3, 2)),
    **pins,
)
print(report)

# %%
# What to remember
# ----------------
# A convolution is a copy and a product. Its gradient is the same steps, transposed and
# in reverse order. With pooling, that is all that the next lesson's network needs.
np.testing.assert_allclose(right[0, 0], edges, atol=1e-12)
np.testing.assert_allclose(right[0, 1], by_loops(tower, sobel.T), atol=1e-12)
np.testing.assert_array_equal(packed.numpy().ravel(), A.T @ g.numpy().ravel())
np.testing.assert_allclose(*zip(*sides.values(), strict=True))
np.testing.assert_allclose(d_images.numpy()[1, 0, 50, 70], by_nudging)
np.testing.assert_allclose(learned.numpy()[0, 0], sobel, atol=0.01)

plt.show()
