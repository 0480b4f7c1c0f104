"""
5. A convnet from scratch
=========================

Train a small convolutional network, or *convnet*, to read handwritten digits. Every
step is a shadowref expression: computing the network's answer (the *forward pass*),
computing the gradients (*backpropagation*), and updating the weights. You write
backpropagation by hand once, and then let :func:`~shadowref.grad` do it.

The images are the UCI *Optical Recognition of Handwritten Digits* set (E. Alpaydin and
C. Kaynak, 1998), which scikit-learn ships. Nothing is downloaded.

``make demo`` runs this script. It takes ``--steps`` and ``--device``.
"""

# %%
# The data
# --------
# There are 1,797 images of 8x8 pixels. We set a quarter aside for testing, and train on
# the rest. Each training step uses a *batch* of 32 images, stored with the axes
# ``(image, channel, y, x)``.
import argparse
import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from tqdm import trange

import shadowref as sr
from shadowref import op, testing, viz

parser = argparse.ArgumentParser(description="Train a convnet on handwritten digits.")
parser.add_argument("--steps", type=int, default=800, help="batches to train on")
parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
in_notebook = "ipykernel" in sys.modules  # then sys.argv holds Jupyter's arguments
options = parser.parse_args([] if in_notebook else None)

FILTERS, CLASSES, BATCH = 32, 10, 32
rng = np.random.default_rng(0)

digits = load_digits()
images = (digits.images[:, None] / 16).astype(np.float32)  # values from 0 to 1
test_rows, train_rows = np.split(rng.permutation(len(images)), [len(images) // 4])


def show_digits(rows: np.ndarray, titles: list[str]) -> None:
    _, axes = plt.subplots(1, len(rows), figsize=(5.5, 1.3), layout="constrained")
    for ax, row, title in zip(axes, rows, titles, strict=True):
        ax.imshow(images[row, 0], cmap="gray")
        ax.set_title(title, fontsize=14)
        ax.axis("off")


show_digits(train_rows[6:12], [str(label) for label in digits.target[train_rows[6:12]]])

# %%
# The parameters
# --------------
# The network has four steps. The table shows the shape that each gives for one image. A
# *bias* is a learned number that is added to a filter's output. *ReLU* replaces
# negative values with 0. A *dense layer* multiplies all its inputs by a matrix of
# weights and adds a bias. *Softmax* exponentiates the scores and divides them by their
# sum.
#
# ==================================  ============
# step                                shape
# ==================================  ============
# 32 filters of 3x3, a bias and ReLU  32, 8, 8
# The maximum of each 2x2 window      32, 4, 4
# A dense layer: a score per digit    10
# Softmax: scores to probabilities    10
# ==================================  ============
#
# The *parameters* are the numbers that training adjusts: the weights and the biases.
# Each filter is one row of a matrix. Weights start random, since filters that started
# equal would get the same gradients and stay equal. Their variance is 2 divided by the
# number of inputs to one output, which keeps values about the same size from layer to
# layer.


def random_weights(rows: int, inputs: int) -> sr.Tensor:
    values = rng.normal(0, (2 / inputs) ** 0.5, (rows, inputs))
    return sr.Tensor(values, np.float32).to(options.device)


parameters = {
    "filters": random_weights(FILTERS, 3 * 3),
    "filter_bias": sr.Tensor.zeros(FILTERS, device=options.device),
    "dense": random_weights(CLASSES, FILTERS * 4 * 4),
    "dense_bias": sr.Tensor.zeros(CLASSES, device=options.device),
}
for name, weights in parameters.items():
    print(f"{name:12}{weights.shape}")

# %%
# Forward
# -------
# We write the convolution as in lesson 4, as im2col and a matrix product, because our
# hand-written gradient needs the patches. Otherwise one call to :func:`shadowref.conv`
# would do. Nothing is computed here: ``forward`` returns a lazy expression for each
# step.


def forward(x: sr.Tensor) -> dict[str, sr.Exp]:
    count = len(x)
    patches = sr.unpack_patch2col(sr.pad(x, 1), psize=3)
    by_filter = sr.reshape(parameters["filters"] @ patches, (FILTERS, count, 8, 8))
    convolved = sr.swapaxis(by_filter, 0, 1)
    bias = sr.broadcast(parameters["filter_bias"], convolved.shape, dimcast=1)
    active = op.relu(convolved + bias)
    pooled = sr.pool(active, "maximum", ksize=2)
    features = sr.reshape(pooled, (count, -1))
    scores = features @ parameters["dense"].T + parameters["dense_bias"]
    return {
        "patches": patches,
        "active": active,
        "features": features,
        "scores": scores,
        "probabilities": sr.softmax(scores),
    }


def batch(rows: np.ndarray) -> tuple[sr.Tensor, sr.Tensor]:
    x, labels = sr.Tensor(images[rows]), sr.Tensor(digits.target[rows])
    return x.to(options.device), labels.to(options.device)


x, labels = batch(train_rows[:2])
steps = forward(x)
for name, value in steps.items():
    print(f"{name:15}{value.shape}")

# %%
# Backward, by hand
# -----------------
# The *loss* is minus the logarithm of the probability given to the right digit,
# averaged over the batch. The *gradient* of an array says how fast the loss changes
# with each of its elements. For one image, the gradient of the scores turns out to be
# the probabilities, with 1 subtracted at the right digit.
# :func:`~shadowref.softmax_grad` computes that.
#
# From there, go through ``forward`` from its last line to its first, and replace each
# step by its *adjoint*, which turns the gradient of the step's result into the gradient
# of its operand:
#
# - For a broadcast, sum over the axes along which values were repeated.
# - For a matrix product, multiply by the transpose of the other factor.
# - For ReLU, keep the gradient where the output was positive, and use 0 elsewhere.
# - For a max pool, pass the gradient to the element that was the window's maximum, as
#   :func:`~shadowref.pooling_layer_grad` does.
WINDOWS = sr.PoolingLayerInfo("MAX", 2, sr.PadStrideInfo(2, 2))


def backward(steps: dict[str, sr.Exp], labels: sr.Tensor) -> dict[str, sr.Exp]:
    active = steps["active"]
    d_scores = sr.softmax_grad(steps["probabilities"], labels) / len(labels)
    d_pooled = sr.reshape(d_scores @ parameters["dense"], (-1, FILTERS, 4, 4))
    d_active = sr.pooling_layer_grad(active, d_pooled, WINDOWS)
    d_convolved = d_active * op.relu_grad(active)
    d_by_filter = sr.reshape(sr.swapaxis(d_convolved, 0, 1), (FILTERS, -1))
    return {
        "filters": d_by_filter @ steps["patches"].T,
        "filter_bias": sr.sumall_except_dim(d_convolved, 1),
        "dense": d_scores.T @ steps["features"],
        "dense_bias": sr.sum_rows(d_scores),
    }


by_hand = backward(steps, labels)
for name, gradient in by_hand.items():
    print(f"{name:12}{gradient.shape!s:11}largest {abs(gradient.numpy()).max():.3f}")

# %%
# A gradient must have the shape of its parameter, so checking shapes catches many
# mistakes. Leave out a ``.T``, and the product raises an error:
try:
    sr.softmax_grad(steps["probabilities"], labels) @ steps["features"]
except sr.ShapeError as error:
    print(error)

# %%
# Backward, by ``grad``
# ---------------------
# Replacing each step by its adjoint is mechanical, and :func:`~shadowref.grad` does it
# for any expression. (:doc:`10_gradients` shows how.) It needs only the loss and the
# parameters. :func:`~shadowref.cross_entropy` computes each image's loss from its
# scores. Here we use ``grad`` to check our hand-written gradients.


def loss_of(x: sr.Tensor, labels: sr.Tensor) -> sr.Exp:
    return sr.cross_entropy(forward(x)["scores"], labels).mean()


automatic = sr.grad(loss_of(x, labels), parameters)
for name, gradient in by_hand.items():
    np.testing.assert_allclose(gradient.numpy(), automatic[name].numpy(), 1e-4, 1e-5)
print("the hand-written gradients match grad's")

# %%
# Such a check is worth having. We might have used :func:`~shadowref.unpool` as the
# pool's adjoint. But when several elements of a window tie for the maximum, it gives
# the whole gradient to each of them, so the total is too large. That would happen often
# here. On a blank background a filter's output equals its bias at every pixel, and ReLU
# lets the gradient through whenever that bias is positive:
blank = sr.Tensor.full((2, 2), 0.5, device=options.device)
pooled = sr.pool(blank, "maximum", ksize=2)
one = sr.Tensor.full((1, 1), 1, device=options.device)
print("grad:  ", sr.grad(pooled, blank).numpy().ravel())
print("unpool:", sr.unpool(blank, pooled, one, "maximum", ksize=2).numpy().ravel())

# %%
# Train
# -----
# Each step moves every weight a little against its gradient. The *learning rate*, 0.2
# at first, sets how far. The step also shrinks the weight slightly towards 0, which is
# called *weight decay*. This update is the example with which mshadow introduces lazy
# expressions: it runs in place, as one loop with no temporaries.
DECAY = 1e-4
weights, gradient = parameters["filters"], automatic["filters"].eval()
change = 0.2 * (DECAY * weights + gradient)
viz.draw_tree(change, names={weights: "weights", gradient: "gradient"})

# %%
# :func:`~shadowref.evaluate` computes the loss and all the gradients in one call, so
# that work they have in common is done once. It also ensures that every gradient is
# computed before any weight changes. On images this small, building the expressions in
# Python takes longer than computing them. So :func:`~shadowref.compile` records the
# computations of the first two calls to ``train``, and replays them from then on.


@sr.compile
def train(x: sr.Tensor, labels: sr.Tensor, rate: float) -> sr.Tensor:
    loss, everything = loss_of(x, labels), list(parameters.values())
    value, gradients = sr.evaluate(loss, sr.grad(loss, everything))
    for weights, gradient in zip(everything, gradients, strict=True):
        weights -= rate * (DECAY * weights + gradient)
    return value


# %%
# **Predict** the loss of a network that knows nothing, and gives each digit a
# probability of 0.1.
losses = []
progress = trange(options.steps, desc="training", unit="step", disable=None)
for step in progress:
    rows = rng.choice(train_rows, BATCH, replace=False)
    losses.append(float(train(*batch(rows), rate=0.2 * (1 - step / options.steps))))
    progress.set_postfix(loss=f"{np.mean(losses[-50:]):.3f}", refresh=False)
print(f"last loss: {losses[-1]:.6f}")


_, ax = plt.subplots(figsize=(5, 3.2), layout="constrained")
recent = [np.mean(losses[max(end - 49, 0) : end + 1]) for end in range(len(losses))]
ax.semilogy(losses, color="lightsteelblue", linewidth=0.6, label="one batch")
ax.semilogy(recent, color="navy", label="mean of the last 50")
ax.axhline(np.log(10), color="grey", linestyle="--", label="guessing: log 10")
ax.set(xlabel="step", ylabel="loss")
_ = ax.legend(loc="upper right", framealpha=1)

# %%
# That loss is -log 0.1 = log 10, about 2.3. The first few steps move the weights too
# far and the loss rises above that; then it falls. The loss of single batches is noisy,
# since 32 images are a small sample.
#
# What it learned
# ---------------
# These are the filters, with positive weights in red and negative ones in blue. One
# with red beside blue responds to an edge, as the filter of lesson 4 did.


def show_tiles(tiles: np.ndarray, title: str, **style: object) -> None:
    """Draw 4 rows of 8 tiles as one picture, with the index arithmetic of lesson 2."""
    framed = sr.pad(sr.upsampling_nearest(tiles, 24 // len(tiles[0])), 2, value=np.nan)
    grid = sr.swapaxis(sr.reshape(framed, (4, 8, 28, 28)), 1, 2)
    _, ax = plt.subplots(figsize=(5.5, 3.1), layout="constrained")
    ax.imshow(sr.reshape(grid, (4 * 28, 8 * 28)).numpy(), **style)
    ax.set_title(title, fontsize=14)
    ax.axis("off")


filters = parameters["filters"].numpy().reshape(FILTERS, 3, 3)
largest = abs(filters).max()
show_tiles(filters, "the 32 filters", cmap="RdBu_r", vmin=-largest, vmax=largest)

# %%
# Here is each filter's output for one digit, after ReLU. The dense layer sees only
# these outputs, after pooling, and never the image itself.
x, _ = batch(test_rows)
steps = forward(x)
title = f"their responses to a {digits.target[test_rows[0]]}"
show_tiles(steps["active"].numpy()[0], title, cmap="magma")

# %%
# Test
# ----
# A low loss might only mean that the network has memorised the training images. To find
# out, test it on the images that we set aside. The pictures show the six for which it
# gave the right digit the lowest probability, each titled "right digit → network's
# guess".
probabilities, truth = steps["probabilities"].numpy(), digits.target[test_rows]
guesses = probabilities.argmax(axis=1)
accuracy = np.mean(guesses == truth)
print(f"test accuracy: {accuracy:.3f}")

hardest = probabilities[np.arange(len(truth)), truth].argsort()[:6]
titles = [f"{truth[i]} → {guesses[i]}" for i in hardest]
show_digits(test_rows[hardest], titles)

# %%
# Exercises
# ---------
# **1.** Write :func:`~shadowref.softmax` in NumPy: the exponentials of each row,
# divided by their sum. A direct translation of that formula fails
# :func:`shadowref.testing.check`. Why, and what can you subtract from a row without
# changing the answer?
#
# .. code-block:: python
#
#    def softmax(src):
#        ...
#
#    testing.check(softmax, "softmax", dtype="float32", values="finite")
#
# **2.** Suppose that the network took the *mean* of each window of 2x2, instead of the
# maximum. Write the part of ``backward`` that then computes ``d_convolved`` from
# ``d_pooled``, in NumPy.
#
# .. code-block:: python
#
#    def mean_backward(active, d_pooled):
#        ...
#
#    def as_expression(active, d_pooled):
#        sums = sr.pool(active, "sum", ksize=2)
#        d_active = sr.unpool(active, sums, d_pooled / 4, "sum", ksize=2)
#        return d_active * op.relu_grad(active)
#
#    testing.check(
#        mean_backward, as_expression, dtype="float32", values="finite",
#        active=testing.arrays((2, 3, 4, 6)),
#        d_pooled=testing.arrays((2, 3, 2, 3)),
#    )
#
# Then make that change in ``forward`` and ``backward``. Does ``grad`` agree?
#
# Solutions
# ---------
# **1.** In float32, ``exp`` overflows to infinity for arguments above about 89, and
# infinity divided by infinity is NaN. Subtract the row's maximum first. That multiplies
# the numerator and the denominator by the same factor, and leaves no argument above 0.


def softmax(src: np.ndarray) -> np.ndarray:
    powers = np.exp(src - src.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


pins = {"dtype": "float32", "values": "finite", "max_examples": 25, "seed": 0}
assert testing.check(softmax, "softmax", **pins).examples == 25

# %%
# **2.** The mean is a quarter of the sum of four elements, so each element gets a
# quarter of the window's gradient. There is no maximum to find.


def mean_backward(active: np.ndarray, d_pooled: np.ndarray) -> np.ndarray:
    d_active = (d_pooled / 4).repeat(2, axis=-2).repeat(2, axis=-1)
    return d_active * (active > 0)


def as_expression(active: sr.Exp, d_pooled: sr.Exp) -> sr.Exp:
    sums = sr.pool(active, "sum", ksize=2)
    d_active = sr.unpool(active, sums, d_pooled / 4, "sum", ksize=2)
    return d_active * op.relu_grad(active)


report = testing.check(
    mean_backward,
    as_expression,
    active=testing.arrays((2, 3, 4, 6)),
    d_pooled=testing.arrays((2, 3, 2, 3)),
    **pins,
)
assert report.examples == 25

# %%
# What to remember
# ----------------
# A network is a chain of expressions, and its gradient is the chain of their adjoints.
# The next lesson looks at how such expressions come to run fast.
#
# For a different kind of layer, see :doc:`12_attention`.
assert np.isfinite(losses).all()
if options.steps >= parser.get_default("steps"):  # a shorter run may fall short
    assert recent[-1] < 0.1
    assert accuracy >= 0.96

plt.show()
