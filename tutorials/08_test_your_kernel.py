"""
8. Test your own kernel
=======================

The usual test of a kernel is one input and ``np.allclose``. Here a max pool with two
planted bugs passes that test. We catch both with :func:`shadowref.testing.check`, see
why it needs no tolerance, and then point it at code in which we planted nothing: the
reference evaluator of the ``onnx`` package.

The photograph is ``china.jpg`` from scikit-learn: some rights reserved by
danielbuechele, under `CC BY 2.0 <https://creativecommons.org/licenses/by/2.0/>`_.
"""

# %%
# A test that passes
# ------------------
# Try to spot the two bugs before you read on.
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper
from onnx.reference import ReferenceEvaluator
from sklearn.datasets import load_sample_image

import shadowref as sr
from shadowref import testing

Pair = tuple[int, int]


def first_try(src: np.ndarray, ksize: Pair, kstride: Pair) -> np.ndarray:
    step_x, step_y = kstride
    windows = sliding_window_view(src, ksize)[::step_y, ::step_x]
    return windows.max(axis=(2, 3), initial=0)


photo = (load_sample_image("china.jpg").mean(axis=2) / 255).astype(np.float32)
photo = photo[60:260, 80:340]

expected = sr.pool(photo, "maximum", 3, 2).numpy()
passed_allclose = np.allclose(first_try(photo, (3, 3), (2, 2)), expected)
print("allclose:", passed_allclose)

# %%
# Let the computer choose the inputs
# ----------------------------------
# That test had thousands of outputs, but they were all of one kind: positive values,
# under a square window with equal strides. ``check`` draws shapes, windows and values
# of many kinds, and compares each result with shadowref's.
#
# It calls our function with the arguments of :func:`shadowref.pool` that the function
# names. *Pins* hold the rest still, and say what our kernel claims to handle. On a
# failure it raises :class:`~shadowref.testing.Mismatch`, which we catch to print.
POOL = {"reducer": "maximum", "dtype": "float32", "ndim": 2}


def hunt(kernel: Callable[..., Any], spec: str, **pins: Any) -> testing.Mismatch | None:
    try:
        report = testing.check(kernel, spec, max_examples=100, seed=0, **pins)
    except testing.Mismatch as mismatch:
        print(mismatch)
        return mismatch
    print(f"{report.examples} examples passed")
    return None


first_failure = hunt(first_try, "pool", **POOL)

# %%
# The case that failed first was probably larger. ``check`` *shrank* it, trying smaller
# shapes and plainer values for as long as the failure stayed, so that you can work it
# out in your head. It names a cause when a known mistake reproduces the wrong answers.
#
# A maximum that starts from 0 can never be negative. That is no exotic corner: centre
# the photograph on its mean, as a network's input usually is, and the shadows vanish.
centred = photo - photo.mean()
pictures = {
    "right": sr.pool(centred, "maximum", 3, 2).numpy(),
    "first_try": first_try(centred, (3, 3), (2, 2)),
}
figure, axes = plt.subplots(1, 2, figsize=(5.6, 2.5), layout="constrained")
for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
    ax.imshow(picture, cmap="gray", vmin=centred.min(), vmax=centred.max())
    ax.set_title(title)
    ax.axis("off")
plt.show()

# %%
# Mend that one thing, and ask again.


def second_try(src: np.ndarray, ksize: Pair, kstride: Pair) -> np.ndarray:
    step_x, step_y = kstride
    windows = sliding_window_view(src, ksize)[::step_y, ::step_x]
    return windows.max(axis=(2, 3))


second_failure = hunt(second_try, "pool", **POOL)

# %%
# Pairs are ``(y, x)``, and we unpacked the strides the other way round. No test with
# equal strides could have seen that.
#
# What does a pass mean?
# ----------------------
# The third try passes. The :class:`~shadowref.testing.Report` counts the situations
# that the cases reached. Read it: a pass says nothing about one that is missing.


def max_pool(src: np.ndarray, ksize: Pair, kstride: Pair) -> np.ndarray:
    step_y, step_x = kstride
    windows = sliding_window_view(src, ksize)[::step_y, ::step_x]
    return windows.max(axis=(2, 3))


report = testing.check(max_pool, "pool", max_examples=100, seed=0, **POOL)
situations, counts = zip(*report.counts.most_common(), strict=True)

figure, ax = plt.subplots(figsize=(4.8, 3.8), layout="constrained")
ax.bar_label(ax.barh(situations, counts), padding=3)
ax.set(xlabel=f"cases, out of {report.examples}", xlim=(0, 1.15 * counts[0]))
ax.invert_yaxis()
plt.show()

# %%
# Where is the tolerance?
# -----------------------
# A maximum picks one of its inputs, so it must be exact. A sum rounds at each step, and
# two right kernels that add in different orders give different answers. A fixed
# tolerance goes wrong in both directions:


def accepted(actual: np.ndarray, expression: sr.Exp) -> bool:
    try:
        with warnings.catch_warnings(record=True, action="always") as doubts:
            testing.assert_matches(actual, expression)
    except testing.Mismatch:
        return False
    for doubt in doubts:  # it passed, but the bound was too wide to say much
        print("Inconclusive:", str(doubt.message).partition(". ")[0])
    return True


cancelling = np.array([[1000, 0.001, -1000]], np.float32)
tiny = np.array([[1e-9, 2e-9, 3e-9]], np.float32)
trials = {
    "right, from left to right": (cancelling, cancelling.cumsum(axis=1)[:, -1:]),
    "wrong, always zero": (tiny, np.zeros((1, 1), np.float32)),
}
verdicts = []
for name, (terms, actual) in trials.items():
    total = sr.pool(terms, "sum", (1, 3))
    exact = total.numpy("reference")
    verdicts.append((np.allclose(actual, exact), accepted(actual, total)))
    print(f"{name}: {actual.item():.4g} for {exact.item():.4g}")
    print("    allclose: {}, assert_matches: {}".format(*verdicts[-1]))

# %%
# One float32 addition is off by at most :math:`u = 2^{-24}` of its result. So, to first
# order, adding :math:`n` terms in *any* order is off by at most
#
# .. math:: (n - 1) \, u \sum_i |x_i|
#
# The bound follows the size of the terms and not of the answer. It is about 0.0002 for
# the first sum and :math:`7 \cdot 10^{-16}` for the second. ``check`` and
# :func:`~shadowref.testing.assert_matches` work out such a bound for every element.
#
# Someone else's kernel
# ---------------------
# ONNX is a format for exchanging models. Its package has an evaluator, written in
# NumPy, that shows what each operator should do. To test it we need an adapter, which
# turns a :class:`~shadowref.PoolingLayerInfo` into a model of one node and runs that.


def onnx_pool(src: np.ndarray, info: sr.PoolingLayerInfo) -> np.ndarray:
    steps = info.pad_stride_info
    top, bottom = np.broadcast_to(steps.pad_y, 2).tolist()  # one number means both
    left, right = np.broadcast_to(steps.pad_x, 2).tolist()
    attributes = {
        "kernel_shape": np.broadcast_to(info.pool_size, 2).tolist(),
        "strides": (steps.stride_y, steps.stride_x),
        "pads": (top, left, bottom, right),
        "ceil_mode": int(steps.round == "CEIL"),
    }
    if info.pool_type == "AVG":
        attributes["count_include_pad"] = int(not info.exclude_padding)
    operator = {"MAX": "MaxPool", "AVG": "AveragePool"}[info.pool_type]
    graph = helper.make_graph(
        [helper.make_node(operator, ["src"], ["out"], **attributes)],
        "pooling",
        [helper.make_tensor_value_info("src", onnx.TensorProto.FLOAT, src.shape)],
        [helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)])
    with np.errstate(over="ignore", invalid="ignore"):  # the check tries infinities
        return ReferenceEvaluator(model).run(None, {"src": src})[0]


# %%
# Suspect your adapter first. If the ordinary cases pass, with padding and strides but
# with sizes rounded down, then it probably hands over the arguments properly. We leave
# NaN out, because the evaluator uses it to mark its padding.
LAYER = {"dtype": "float32", "ndim": 4, "values": "no-nan", "max_extent": 8}

print("onnx", onnx.__version__)
floor_failure = hunt(
    onnx_pool, "pooling_layer", pool_type="AVG", round="FLOOR", **LAYER
)

# %%
# Now take the pin off the rounding. We give no hint of what to look for.
onnx_failure = hunt(onnx_pool, "pooling_layer", pool_type="AVG", **LAYER)
if onnx_failure is None:
    print("This version of onnx does not have the faults that are described below.")

# %%
# Whose fault is it?
# ------------------
# A mismatch says only that two programs disagree. In onnx 1.24 the disagreement is
# about ``CEIL``, which keeps a last window that hangs over the edge. The evaluator
# fills the overhang with zeros and averages them in. The operator's specification does
# not mention the overhang, so could that be just another convention?
#
# Look for evidence that does not depend on shadowref. ``count_include_pad`` says
# whether *padding* counts in an average. With no padding, it should change nothing.
# And the average of some ones should be one.
ones = np.ones((1, 1, 1, 3), np.float32)
steps = sr.PadStrideInfo(stride_x=2, round="CEIL")
averages = {}
for exclude in (True, False):
    info = sr.PoolingLayerInfo("AVG", (1, 2), steps, exclude_padding=exclude)
    averages[exclude] = onnx_pool(ones, info).ravel().tolist()
    print(f"count_include_pad={int(not exclude)}: {averages[exclude]}")

consistent = averages[True] == averages[False]
print(
    "They agree: it is fixed here." if consistent else "They differ, with no padding."
)

# %%
# In onnx 1.24 it changes the answer. ONNX Runtime and PyTorch both leave the overhang
# out, as the table in :doc:`/pooling` shows.
#
# Now predict what this does to a picture. The overhang is at the right and at the
# bottom, so those two edges should come out dark.
patch = photo[None, None, :97, :129]
info = sr.PoolingLayerInfo("AVG", (6, 6), sr.PadStrideInfo(6, 6, round="CEIL"))
pictures = {
    "shadowref": sr.pooling_layer(patch, info).numpy(),
    f"onnx.reference {onnx.__version__}": onnx_pool(patch, info),
}
figure, axes = plt.subplots(1, 2, figsize=(5.6, 2.5), layout="constrained")
for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
    ax.imshow(picture[0, 0], cmap="gray", vmin=0, vmax=1)
    ax.set_title(title)
    ax.axis("off")
plt.show()

# %%
# In onnx 1.24 the left and the top are dark too, so our explanation is incomplete. A
# shrunk case shows *one* fault, and others can hide behind it. Take the divisor out of
# the question by pinning ``exclude_padding``, and search again.
shift_failure = hunt(
    onnx_pool, "pooling_layer", pool_type="AVG", exclude_padding=True, **LAYER
)

# %%
# That version shares the overhang between the two ends of an axis, which moves every
# window once the overhang is 2 or more. Again we can show it without shadowref.
# Rounding the output's size up may add a last window, but must not change the first.
ramp = np.array([[[[1, 2, 3, 4]]]], np.float32)
firsts = []
for rounding in ("FLOOR", "CEIL"):
    steps = sr.PadStrideInfo(stride_x=3, round=rounding)
    info = sr.PoolingLayerInfo("AVG", (1, 3), steps, exclude_padding=True)
    pooled = onnx_pool(ramp, info).ravel().tolist()
    firsts.append(pooled[0])
    print(f"{rounding:5}: {pooled}")

unmoved = firsts[0] == firsts[1]
print("The first window stays: it is fixed here." if unmoved else "The first moved.")

# %%
# Four numbers, a rule that they break and a version number make a good bug report.
#
# :doc:`/testing` goes on to fused kernels, to PyTorch's tensors and to kernels in C.
#
# Exercises
# ---------
# 1. This softmax is the textbook's formula. Find out what breaks it, and mend it.
#
#    .. code-block:: python
#
#       def softmax(src):
#           powers = np.exp(src)
#           return powers / powers.sum(axis=-1, keepdims=True)
#
#       testing.check(softmax, "softmax", dtype="float32", values="finite", seed=0)
#
# 2. This function passes the first check and fails the second. What does it assume?
#
#    .. code-block:: python
#
#       def mirror(src):
#           rows = src.ravel(order="K").reshape(-1, src.shape[-1])
#           return rows[:, ::-1].reshape(src.shape)
#
#       testing.check(mirror, "mirror", seed=0)
#       testing.check(mirror, "mirror", layout="any", seed=0)
#
# Solutions
# ---------
# 1. In float32, ``exp`` overflows from about 89 and gives 0 below about -104.
#    Subtracting each row's maximum cancels in the quotient, and makes the largest power
#    exactly 1.


@np.errstate(over="ignore")  # a difference may reach -inf, whose power is rightly 0
def softmax(src: np.ndarray) -> np.ndarray:
    powers = np.exp(src - src.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


QUICK = {"max_examples": 60, "seed": 0}
print(testing.check(softmax, "softmax", dtype="float32", values="finite", **QUICK))

# %%
# 2. ``order="K"`` reads elements as they lie in memory, which for a transposed array is
#    not row by row. A C kernel that takes a bare pointer makes the same mistake.


def mirror(src: np.ndarray) -> np.ndarray:
    rows = src.ravel(order="C").reshape(-1, src.shape[-1])
    return rows[:, ::-1].reshape(src.shape)


report = testing.check(mirror, "mirror", layout="any", **QUICK)
print(report.examples, "passed;", report.counts["not contiguous"], "not contiguous")

# %%
# What must hold
# --------------
# ``allclose`` missed both planted bugs and misjudged both sums. Whichever version of
# onnx is installed, the searches fail exactly when our two small examples do.
assert passed_allclose
assert first_failure.cause == "its maximum starts from 0"
assert len(set(second_failure.case.arguments["kstride"])) == 2
assert verdicts == [(False, True), (True, False)]

assert floor_failure is None
assert averages[True] == [1, 1]
assert firsts[0] == 2
assert (onnx_failure is None) == (consistent and unmoved)
assert (shift_failure is None) == unmoved
if onnx_failure is not None:
    assert onnx_failure.case.arguments["info"].pad_stride_info.round == "CEIL"
