"""
5. A convnet from scratch
=========================

Train a small convolutional network to read handwritten digits, with every step
written as a shadowref expression: the forward pass, backpropagation and the update.
You write backpropagation by hand once, and then let :func:`~shadowref.grad` do it.

The images are the UCI *Optical Recognition of Handwritten Digits* set (E. Alpaydin and
C. Kaynak, 1998), which scikit-learn ships. Nothing is downloaded.

``make demo`` runs this script. It takes ``--steps`` and ``--device``.
"""

# %%
# The data
# --------
# 1,797 images of 8x8 pixels. A quarter is set aside and never trained on.
import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from tqdm import trange

import shadowref as sr
from shadowref import op, testing, viz

parser = argparse.ArgumentParser(description="Train a convnet on handwritten digits.")
parser.add_argument("--steps", type=int, default=800, help="batches to train on")
parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
options, _ = parser.parse_known_args()

FILTERS, CLASSES, BATCH = 32, 10, 32
rng = np.random.default_rng(0)

digits = load_digits()
images = (digits.images[:, None] / 16).astype(np.float32)  # NCHW, from 0 to 1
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
# The network has four steps. For each image they give:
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
# Each filter is one row of a matrix. Weights start random, since filters that started
# alike would get the same gradients and stay alike. Their variance is 2 over the number
# of inputs, which keeps values about the same size from layer to layer.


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
# A convolution is a matrix product once every patch is a column. Nothing is computed
# here: ``forward`` returns the formula of each step.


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
# averaged over the batch. Its *gradient* at an array says how fast the loss changes
# with each element there. At the scores it is the probabilities, less 1 at the right
# digit: :func:`~shadowref.softmax_grad`.
#
# From there, read the forward pass from the bottom up and replace each step by its
# *adjoint*, which turns the gradient at a step's result into that at its operand. It is
# a sum for a broadcast, and the transposed factor for a product. ReLU passes the
# gradient on where its output was positive. A max pool passes it to the element that
# won the window, which :func:`~shadowref.pooling_layer_grad` does.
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
# A gradient has the shape of its parameter, which catches many slips. Leave out a
# ``.T``, and the product says so:
try:
    sr.softmax_grad(steps["probabilities"], labels) @ steps["features"]
except sr.ShapeError as error:
    print(error)

# %%
# Backward, by ``grad``
# ---------------------
# Replacing each step by its adjoint is mechanical, and :func:`~shadowref.grad` does it
# for any expression. It needs only the loss, which :func:`~shadowref.cross_entropy`
# gives for each image. Here it checks our work.


def loss_of(x: sr.Tensor, labels: sr.Tensor) -> sr.Exp:
    return sr.cross_entropy(forward(x)["scores"], labels).mean()


automatic = sr.grad(loss_of(x, labels), parameters)
for name, gradient in by_hand.items():
    np.testing.assert_allclose(gradient.numpy(), automatic[name].numpy(), 1e-4, 1e-5)
print("the hand-written gradients match grad's")

# %%
# Such a check is worth having. :func:`~shadowref.unpool` looks like the pool's adjoint
# too, but where several elements of a window tie for the maximum, it hands the whole
# gradient to each. A blank background is full of ties, once a bias lifts it above 0:
blank = sr.Tensor.full((2, 2), 0.5, device=options.device)
pooled = sr.pool(blank, "maximum", ksize=2)
one = sr.Tensor.full((1, 1), 1, device=options.device)
print("grad:  ", sr.grad(pooled, blank).numpy().ravel())
print("unpool:", sr.unpool(blank, pooled, one, "maximum", ksize=2).numpy().ravel())

# %%
# Train
# -----
# Each step moves every weight a little against its gradient, and shrinks it slightly.
# The update is mshadow's opening example. It runs in place and in one pass.
DECAY = 1e-4
weights, gradient = parameters["filters"], automatic["filters"].eval()
change = 0.2 * (DECAY * weights + gradient)
viz.draw_tree(change, names={weights: "weights", gradient: "gradient"})

# %%
# :func:`~shadowref.evaluate` computes the loss and all the gradients together, so that
# they share their work, and before any weight changes. On images this small, building
# the expressions takes longer than computing them. So :func:`~shadowref.compile`
# records one step, and replays it on each later batch.


@sr.compile
def train(x: sr.Tensor, labels: sr.Tensor, rate: float) -> sr.Tensor:
    loss, everything = loss_of(x, labels), list(parameters.values())
    value, *gradients = sr.evaluate(loss, *sr.grad(loss, everything))
    for weights, gradient in zip(everything, gradients, strict=True):
        weights -= rate * (DECAY * weights + gradient)
    return value


# %%
# **Predict** the loss of a network that knows nothing, and gives each digit a tenth.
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
# Guessing costs log 10, about 2.3. The first few steps overshoot, and then the loss
# falls. Single batches are noisy, since 32 images are a small sample.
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
# And this is where each of them responds on one digit, after ReLU. The dense layer sees
# only these maps, pooled.
x, _ = batch(test_rows)
steps = forward(x)
title = f"their responses to a {digits.target[test_rows[0]]}"
show_tiles(steps["active"].numpy()[0], title, cmap="magma")

# %%
# Test
# ----
# A low loss might only mean that the training images were learned by heart. The images
# that were set aside tell. Below are those that gave the right digit the least
# probability, each as "label → guess".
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
# divided by their sum. The formula as it stands does not get past
# :func:`shadowref.testing.check`. Why not, and what can you subtract from a row without
# changing the answer?
#
# .. code-block:: python
#
#    def softmax(src):
#        ...
#
#    testing.check(softmax, "softmax", dtype="float32", values="finite")
#
# **2.** Suppose that the network took the *mean* of each window of 2x2. Write the new
# way back from ``d_pooled`` to ``d_convolved``, in NumPy.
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
# **1.** In float32, ``exp`` overflows from about 89 on, and infinity over infinity is
# NaN. Subtracting the row's maximum scales the top and the bottom alike, and leaves no
# exponent above 0.


def softmax(src: np.ndarray) -> np.ndarray:
    powers = np.exp(src - src.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


pins = {"dtype": "float32", "values": "finite", "max_examples": 25, "seed": 0}
assert testing.check(softmax, "softmax", **pins).examples == 25

# %%
# **2.** Each element of a window has a quarter share in its mean. There is no winner to
# find.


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
assert np.isfinite(losses).all()
if options.steps >= parser.get_default("steps"):  # a shorter run promises nothing
    assert recent[-1] < 0.1
    assert accuracy >= 0.96

plt.show()
