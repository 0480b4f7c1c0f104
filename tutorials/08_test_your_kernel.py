"""
8. Test your own kernel
=======================

The usual way to test a *kernel*, a function that computes one array operation, is to
try one input and compare the result with ``np.allclose``. Here a max pool with two
deliberate bugs passes that test. We catch both with :func:`shadowref.testing.check`,
and see why it needs no ``rtol`` or ``atol``. Then we use it on real code: the reference
evaluator of the ``onnx`` package.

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
# That test had thousands of outputs, but they were all of one kind: no negative values,
# a square window, and the same stride in both directions. ``check`` generates shapes,
# windows and values of many kinds, and compares each result with shadowref's.
#
# The second argument of ``check`` is the *spec*: the shadowref function to compare
# with, here :func:`shadowref.pool`. ``check`` looks at our function's parameter names,
# and passes it the arguments of ``pool`` that have those names. Keyword arguments to
# ``check``, called *pins*, fix whatever should not vary. Ours say that the kernel
# handles only the maximum of a 2-D float32 array. On a failure ``check`` raises
# :class:`~shadowref.testing.Mismatch`, which we catch and print.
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
# The input that failed first was probably larger. ``check`` *shrank* it: it tried
# smaller shapes and simpler values for as long as the kernel still failed, so that you
# can work through the example in your head. ``check`` also has a list of common
# mistakes. If one of them would give the same wrong answers, it reports that one as the
# likely cause.
#
# With ``initial=0``, the maximum can never be negative. That matters in practice.
# Subtract the photograph's mean, as is usual for a network's input, and every dark area
# comes out as 0.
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
# Fix that bug, and run the check again.


def second_try(src: np.ndarray, ksize: Pair, kstride: Pair) -> np.ndarray:
    step_x, step_y = kstride
    windows = sliding_window_view(src, ksize)[::step_y, ::step_x]
    return windows.max(axis=(2, 3))


second_failure = hunt(second_try, "pool", **POOL)

# %%
# ``kstride`` is a ``(y, x)`` pair, and we unpacked it as ``(x, y)``. No test with equal
# strides could have found that.
#
# What does a pass mean?
# ----------------------
# The third try passes, and ``check`` returns a :class:`~shadowref.testing.Report`. It
# counts how many of the test cases included each situation, such as NaN or overlapping
# windows. Read those counts: a pass says nothing about a situation that never came up.
#
# A printed report also has two measures of how strict the comparison was.
# ``unspecified`` is the share of elements for which any result would have passed, and
# ``resolution`` is the smallest relative error that would have been caught.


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
# two correct kernels that add in different orders give different answers. A fixed
# tolerance, such as that of ``np.allclose``, can both reject a correct sum and accept a
# wrong one. The next cell shows an example of each. It also asks
# :func:`~shadowref.testing.assert_matches`, which compares one result in the way that
# ``check`` does.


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
# How did ``assert_matches`` get both right? One float32 addition has an error of at
# most :math:`u = 2^{-24}` times its result. So, ignoring terms in :math:`u^2`, adding
# :math:`n` numbers :math:`x_i` in *any* order has an error of at most
#
# .. math:: (n - 1) \, u \sum_i |x_i|
#
# This *error bound* depends on the size of the numbers that are added, and not on the
# size of their sum. It is about 0.0002 for the first sum and :math:`7 \cdot 10^{-16}`
# for the second. ``check`` and ``assert_matches`` work out such a bound for every
# element, and use it as the tolerance. The first bound is large next to the answer,
# 0.001, so ``assert_matches`` also warned that the pass was inconclusive.
# :doc:`11_rounding` has more on rounding errors.
#
# Someone else's kernel
# ---------------------
# ONNX is a file format for exchanging models. Its Python package has an evaluator,
# written in NumPy, that shows what each operator should do. We will compare its pooling
# with :func:`shadowref.pooling_layer`. For that we need an adapter: a function that
# turns a :class:`~shadowref.PoolingLayerInfo` into an ONNX model with one operator, and
# runs the model.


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
# A mismatch could come from a bug in our adapter, so test the ordinary cases first.
# These have padding and strides, but the number of windows is rounded down
# (``"FLOOR"``). If they pass, the adapter probably passes on the arguments correctly.
# We leave NaN out of the inputs, because the evaluator uses NaN internally to mark
# padding.
LAYER = {"dtype": "float32", "ndim": 4, "values": "no-nan", "max_extent": 8}

print("onnx", onnx.__version__)
floor_failure = hunt(
    onnx_pool, "pooling_layer", pool_type="AVG", round="FLOOR", **LAYER
)

# %%
# Now remove the ``round`` pin, so that ``check`` tries rounding up (``"CEIL"``) too. We
# give it no hint of what to look for.
onnx_failure = hunt(onnx_pool, "pooling_layer", pool_type="AVG", **LAYER)
if onnx_failure is None:
    print("This version of onnx does not have the faults that are described below.")

# %%
# Whose fault is it?
# ------------------
# A mismatch says only that two programs disagree. In onnx 1.24 the disagreement is
# about ``CEIL``, which keeps a last window that extends past the edge of the image and
# of any padding. Call the part that sticks out the *overhang*. The evaluator fills the
# overhang with zeros and includes them in the average. ONNX's specification does not
# mention the overhang, so could that be just another convention?
#
# Look for evidence that does not depend on shadowref. ONNX's option
# ``count_include_pad`` says whether *padding* counts in an average. With no padding, it
# should change nothing. Also, the average of an array of ones should be 1.
ones = np.ones((1, 1, 1, 3), np.float32)
steps = sr.PadStrideInfo(stride_x=2, round="CEIL")
averages = {}
for exclude in (True, False):
    info = sr.PoolingLayerInfo("AVG", (1, 2), steps, exclude_padding=exclude)
    averages[exclude] = onnx_pool(ones, info).ravel().tolist()
    print(f"count_include_pad={int(not exclude)}: {averages[exclude]}")

consistent = averages[True] == averages[False]
print(
    "They agree: the bug is fixed." if consistent else "They differ, with no padding."
)

# %%
# In onnx 1.24 the option changes the answer although there is no padding, and one
# average is 0.5. ONNX Runtime and PyTorch both leave the overhang out, as the table in
# :doc:`/pooling` shows.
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
# shrunk example shows only *one* bug, and there may be others. Pin
# ``exclude_padding=True``, with which the evaluator did not count the overhang above,
# and search again.
shift_failure = hunt(
    onnx_pool, "pooling_layer", pool_type="AVG", exclude_padding=True, **LAYER
)

# %%
# This is a second bug. onnx 1.24 splits the overhang between the two ends of an axis,
# instead of putting it all at the end. When the overhang is 2 or more, that shifts
# every window. Again we can show it without shadowref: rounding the output's size up
# may add a last window, but must not change the first.
ramp = np.array([[[[1, 2, 3, 4]]]], np.float32)
firsts = []
for rounding in ("FLOOR", "CEIL"):
    steps = sr.PadStrideInfo(stride_x=3, round=rounding)
    info = sr.PoolingLayerInfo("AVG", (1, 3), steps, exclude_padding=True)
    pooled = onnx_pool(ramp, info).ravel().tolist()
    firsts.append(pooled[0])
    print(f"{rounding:5}: {pooled}")

unmoved = firsts[0] == firsts[1]
print("The bug is fixed." if unmoved else "The first window moved.")

# %%
# That is all a good bug report needs: an input of four numbers, the rule that the
# result breaks, and the version of the library.
#
# :doc:`/testing` shows how to check kernels that fuse several operations, kernels that
# take PyTorch tensors, and kernels written in C.
#
# Exercises
# ---------
# **1.** This softmax is the textbook formula. Find out which inputs break it, and fix
# it.
#
# .. code-block:: python
#
#    def softmax(src):
#        powers = np.exp(src)
#        return powers / powers.sum(axis=-1, keepdims=True)
#
#    testing.check(softmax, "softmax", dtype="float32", values="finite", seed=0)
#
# **2.** This function passes the first check and fails the second, in which
# ``layout="any"`` allows arrays that are not stored row by row. What does it assume?
#
# .. code-block:: python
#
#    def mirror(src):
#        rows = src.ravel(order="K").reshape(-1, src.shape[-1])
#        return rows[:, ::-1].reshape(src.shape)
#
#    testing.check(mirror, "mirror", seed=0)
#    testing.check(mirror, "mirror", layout="any", seed=0)
#
# Solutions
# ---------
# **1.** In float32, ``exp`` overflows to infinity above about 89, and gives 0 below
# about -104. The quotient can then be infinity over infinity, or 0 over 0, and both are
# NaN. Subtract each row's maximum first. That does not change the quotient, and makes
# the largest exponential exactly 1.


@np.errstate(over="ignore")  # a difference may overflow to -inf, and exp gives 0
def softmax(src: np.ndarray) -> np.ndarray:
    powers = np.exp(src - src.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


QUICK = {"max_examples": 60, "seed": 0}
print(testing.check(softmax, "softmax", dtype="float32", values="finite", **QUICK))

# %%
# **2.** It assumes that the array is stored row by row. ``order="K"`` reads elements in
# the order in which they lie in memory, which for a transposed array is column by
# column. A C kernel that takes a pointer to the data and ignores the strides makes the
# same mistake.


def mirror(src: np.ndarray) -> np.ndarray:
    rows = src.ravel(order="C").reshape(-1, src.shape[-1])
    return rows[:, ::-1].reshape(src.shape)


report = testing.check(mirror, "mirror", layout="any", **QUICK)
print(report.examples, "passed;", report.counts["not contiguous"], "not contiguous")

# %%
# Final checks
# ------------
# ``allclose`` missed both deliberate bugs and misjudged both sums. A later version of
# onnx may fix its two bugs, so we do not assert that they exist. We assert only that
# ``check`` finds a mismatch exactly when our small examples show one.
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
