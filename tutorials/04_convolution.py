"""
4. Convolution and its adjoint
==============================

Copy each small patch of an image into a column of a matrix, and a convolution becomes
one matrix product. Transpose each step of that computation, and you have its gradient.
"""

# %%
# The problem
# -----------
# Find the edges in a photograph. Slide a small grid of weights, a *filter*, over it. At
# each position, multiply each weight by the pixel under it and add up the products.
# Deep learning calls this *convolution*. (In signal processing a convolution flips the
# filter first, and what we do here is called correlation.)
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
print(f"{(timeit.default_timer() - start) * 1e3:.3g} ms")
show({"image": tower, "vertical edges": edges})

# %%
# That is one filter on one small grey image. A convolution layer in a network has
# dozens of filters, channels and images. With two loops over the output and two over
# the filter, that makes seven nested loops. We could optimise them ourselves, or we
# could hand the work to a routine that is already heavily optimised: the matrix
# product. (:doc:`13_matrix_product` shows how that is made fast.)
#
# Patches as columns
# ------------------
# The pixels under the filter at one position are a *patch*, and each output is the dot
# product of the weights with one patch. So copy every patch into a column of a matrix.
# This is known as *im2col*, for "image to columns", and shadowref calls it
# :func:`~shadowref.unpack_patch2col`. ``psize`` is the size of a patch.
#
# **Predict** the matrix's shape for an image of 3 by 4 and patches of 2 by 2. Then move
# the pointer down a column of the output, and along a row, to see which pixels they
# read.
tiny = sr.Tensor(np.arange(12.0).reshape(1, 3, 4))  # channel, y, x
columns = sr.unpack_patch2col(tiny, psize=2)
viz.draw(columns, 3, 1, names={tiny: "image"})

# %%
# A column is one patch. A row holds the pixels that one weight of the filter, called a
# *tap*, is multiplied by as the filter slides: a shifted copy of the image. im2col does
# no arithmetic on values, so it is index arithmetic, as in lesson 2. To convolve,
# flatten the filter into a row, multiply it by the matrix, and reshape the result into
# an image.
product = sobel.reshape(1, 9) @ sr.unpack_patch2col(tower[None], psize=3)
as_image = sr.reshape(product, edges.shape)
print(f"{min(timeit.repeat(as_image.eval, number=1, repeat=3)) * 1e3:.3g} ms")
print("largest difference from the loops:", abs(as_image.numpy() - edges).max())

# %%
# A whole layer
# -------------
# More filters, channels and images need no new code. They only make the two matrices
# larger:
#
# - Each **filter** is a row of the left matrix.
# - More **channels** make each patch, and each filter, longer.
# - Each **image** adds its patches as more columns of the right matrix.
#
# So the product's elements are in the order ``(filter, image, y, x)``. We want
# ``(image, filter, y, x)``. It is tempting to reshape straight to that shape:
flower = load_sample_image("flower.jpg").mean(axis=2)[55:375:2, 155:475:2] / 255
images = np.stack([tower, flower])[:, None]  # image, channel, y, x
filters = np.stack([sobel, sobel.T])[:, None]  # filter, channel, y, x
product = filters.reshape(2, 9) @ sr.unpack_patch2col(images, psize=3)
wrong = sr.reshape(product, (2, 2, 158, 158)).numpy()
show({"image 0, filter 0": wrong[0, 0], "image 0, filter 1?": wrong[0, 1]})

# %%
# The shape is right and there was no error, yet the second picture comes from the wrong
# image. A reshape never reorders elements. First reshape to the order that they really
# have, ``(filter, image, y, x)``, and then swap the first two axes.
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
# Some other mistakes do raise an error. These filters expect three channels, and the
# images have one:
try:
    convolve(images, np.ones((2, 3, 3, 3)))
except sr.ShapeError as error:
    print(error)

# %%
# The price of im2col is memory: with a 3 by 3 filter, nearly every pixel appears nine
# times in the matrix. Lazy evaluation avoids that cost. The product asks for a few
# columns at a time, so the whole matrix is never stored, and the plan shows no
# temporary.
patches = sr.unpack_patch2col(images, psize=3)
print(f"the matrix has {patches.size / images.size:.1f} times the images' elements")
print(sr.make_plan(filters.reshape(2, 9) @ patches))

# %%
# In your own programs, call :func:`shadowref.conv`. It computes what ``convolve`` does,
# also without storing the matrix of patches, and has more options. The *stride* is the
# distance between patches, *padding* adds a border of zeros, and the *dilation* is the
# distance between the taps of a filter.
built_in = sr.conv(images, filters).numpy()
print("largest difference from convolve:", abs(built_in - right).max())

# %%
# Try to find the padding that keeps the output the same size as the image. Then raise
# the dilation, and see how much more padding you need.
#
# .. playground:: conv
#
# The adjoint
# -----------
# Now for the gradient. Every step above is *linear* in the image, which means that it
# can be written as some matrix :math:`A` times the step's flattened input:
# :math:`y = A x`. Let :math:`L` be the loss, and :math:`g` its gradient with respect to
# :math:`y`. The chain rule gives the gradient with respect to :math:`x`:
#
# .. math:: \frac{\partial L}{\partial x_j} = \sum_i g_i A_{ij} = (A^T g)_j
#
# So the gradient of a step's input is :math:`A^T` times the gradient of its output. The
# operation that multiplies by :math:`A^T` is called the step's *adjoint*. Applying the
# adjoints from the last step back to the first is *backpropagation*.
#
# We can build im2col's :math:`A` and look at it. Column :math:`j` is the result for an
# image that is 1 at pixel :math:`j` and 0 everywhere else.
units = np.eye(12).reshape(12, 1, 3, 4)
A = np.stack([sr.unpack_patch2col(unit, 2).numpy().ravel() for unit in units], axis=1)

_, (left, beside) = plt.subplots(1, 2, figsize=(5.5, 3.4), width_ratios=[1, 2])
for ax, matrix, title in [(left, A, "$A$: copy"), (beside, A.T, "$A^T$: add up")]:
    ax.pcolormesh(matrix[::-1], cmap="Blues", edgecolor="lightgrey", linewidth=0.3)
    ax.set_title(title, fontsize=14)
    ax.set(aspect="equal", xticks=[], yticks=[])

# %%
# Each row of :math:`A` has a single 1, because each output copies one pixel. Each row
# of :math:`A^T` belongs to one pixel, and has a 1 for every copy that was made of it.
# So multiplying by :math:`A^T` adds up the gradients of all those copies. **The adjoint
# of copying is adding.** :func:`~shadowref.pack_col2patch`, also known as *col2im*,
# does this addition without building the matrix.
g = sr.Tensor(np.ones(columns.shape))
packed = sr.pack_col2patch(g, tiny.shape, psize=2)
viz.draw(packed, 0, 1, 1, names={g: "g"})

# %%
# The adjoint is not the inverse. Given a matrix of ones, col2im has counted the patches
# that cover each pixel. Given ``columns``, it would return the image multiplied by
# those counts, and not the image itself.
#
# To test an adjoint when the matrix is too large to build, use the identity
# :math:`\langle A x, g \rangle = \langle x, A^T g \rangle`, where the angle brackets
# mean the dot product. It holds for all :math:`x` and :math:`g`, and a wrong adjoint
# almost certainly breaks it on random ones. The next cell prints both sides for five
# operations that a network needs, each paired with its adjoint.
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
# replace each by its adjoint. Write :math:`W` for the matrix of filters, :math:`P` for
# the matrix of patches, and :math:`G` for the gradient of their product :math:`W P`.
# The product is linear in each factor, which gives two gradients: :math:`G P^T` for the
# filters, and :math:`W^T G` for the patches. In the code, ``d_name`` is the gradient of
# ``name``.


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
# Suppose that we had the image and its edges, and had lost the filter. We can recover
# it by *gradient descent*. Start from zeros, take the squared error of the result as
# the loss, and repeatedly move the weights a little against their gradient. We add
# *momentum* to get there sooner: each move also repeats 0.9 of the previous one.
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
# We have recovered the filter. ``backward`` also returned the gradient of the image,
# but that cost almost nothing: it is a lazy expression, and the loop never evaluated
# it.
#
# Exercises
# ---------
# **1.** Write im2col in NumPy for one image of shape ``(channels, height, width)``.
# Loop over the taps and not over the patches: each row of the matrix is one slice of
# the image, with a step of ``pstride``, the distance between patches.
# :func:`shadowref.testing.check` passes ``psize`` and ``pstride`` as ``(y, x)`` pairs.
#
# .. code-block:: python
#
#    def im2col(img, psize, pstride):
#        ...
#
#    testing.check(im2col, "unpack_patch2col", ndim=3, dtype="float64")
#
# **2.** The images' gradient is itself a convolution, of ``grad`` with rearranged
# filters. Write it with ``convolve`` and :func:`~shadowref.pad`, and no col2im. Hint:
# which outputs does one pixel contribute to, and by which weight is it multiplied in
# each?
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
# **1.** The slice for tap ``(i, j)`` starts at pixel ``(i, j)``. It ends at that tap's
# pixel in the last patch that fits.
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
# **2.** Tap ``i`` carries pixel ``p`` to output ``p - i``. Because of the minus sign,
# the filters must be flipped in ``y`` and ``x``. Near the border, output ``p - i`` may
# not exist, so pad ``grad`` with zeros. The sum now runs over the filters and gives a
# result for each channel, so swap those two axes of ``filters``. This operation is
# known as *transposed convolution*, and shadowref has it as
# :func:`~shadowref.conv_transpose`.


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
# A convolution is a copy (im2col) followed by a matrix product. Its gradient is the
# same steps, transposed and in reverse order. Convolution and pooling are the main
# parts of the network that we train in the next lesson.
np.testing.assert_allclose(built_in, right, atol=1e-12)
np.testing.assert_allclose(right[0, 0], edges, atol=1e-12)
np.testing.assert_allclose(right[0, 1], by_loops(tower, sobel.T), atol=1e-12)
np.testing.assert_array_equal(packed.numpy().ravel(), A.T @ g.numpy().ravel())
np.testing.assert_allclose(*zip(*sides.values(), strict=True))
np.testing.assert_allclose(d_images.numpy()[1, 0, 50, 70], by_nudging)
np.testing.assert_allclose(learned.numpy()[0, 0], sobel, atol=0.01)

plt.show()
