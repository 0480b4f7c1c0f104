"""
10. Gradients
=============

Find the rule that takes a gradient backwards through each kind of expression, and test
every rule. Then join the rules into a ``grad`` of your own.
"""

# %%
# The problem
# -----------
# Training adjusts some *weights* to lower a *loss*, one number that says how badly a
# model does. It needs the *gradient* at the weights: an array of their shape that says
# how fast the loss rises with each. The obvious way to get it is *finite differences*:
# move one weight a small step up and down, and divide the change by the distance.
import inspect
import textwrap
from collections import Counter
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np

import shadowref as sr
from shadowref import testing, viz
from shadowref.expr.layout.slice import gradient as slice_rule

Array = np.ndarray
Function = Callable[[Array], Array]
rng = np.random.default_rng(0)
data, weights = rng.normal(size=(4, 3)), rng.normal(size=(3, 2))


def loss(w: Array) -> Array:
    hidden = np.tanh(data @ w)
    return (hidden * hidden).sum()


def slope(f: Function, x: Array, direction: Array, step: float = 1e-5) -> Array:
    return (f(x + step * direction) - f(x - step * direction)) / (2 * step)


def finite_differences(f: Function, x: Array, step: float = 1e-5) -> Array:
    directions = np.eye(x.size).reshape(x.size, *x.shape)  # each holds a single 1
    return np.reshape([slope(f, x, one, step) for one in directions], x.shape)


print(finite_differences(loss, weights).round(4))

# %%
# Six weights took twelve runs of the model, and a million would take two million.
# *Backpropagation* gets the whole gradient for the cost of a few runs.
#
# One step backwards
# ------------------
# Take a single step ``y = f(x)``, and suppose that we know ``g``, the gradient at
# ``y``. We want the gradient at ``x``. The *Jacobian* :math:`J` is the matrix whose
# entry ``[i, j]`` says how fast ``y[i]`` moves with ``x[j]``. An element of ``x``
# affects the loss through every ``y[i]``, and those effects add up, so the gradient at
# ``x`` is :math:`J^T g`. The function from :math:`g` to :math:`J^T g` is the step's
# *adjoint*. **Predict** it for the slice ``x[1:3]`` of four elements.
jacobian = np.stack([slope(lambda x: x[1:3], np.zeros(4), e) for e in np.eye(4)], 1)
print(jacobian)
print("gradient at x:", jacobian.T @ [10, 20])

# %%
# The adjoint of a slice pads with zeros, and needs no matrix. To test such a rule, use
# the *dot-product identity*, which holds for any direction :math:`v`:
#
# .. math:: (J v) \cdot g = v \cdot (J^T g)
#
# A dot product, ``np.vdot``, multiplies matching elements and adds the products.
# :math:`J v` is the slope of ``f`` along ``v``, which takes only two runs. With random
# ``v`` and ``g``, a wrong rule almost surely breaks the identity. ``verify`` prints its
# two sides. Our arrays are small, so it also compares every element of the adjoint with
# finite differences of the loss ``np.vdot(f(x), g)``.
verdicts = {}


def verify(name: str, f: Function, adjoint: Function, x: Array) -> None:
    v, g = rng.normal(size=x.shape), rng.normal(size=f(x).shape)
    left, right = np.vdot(slope(f, x, v), g), np.vdot(v, adjoint(g))
    gap = abs(adjoint(g) - finite_differences(lambda x: np.vdot(f(x), g), x)).max()
    verdicts[name] = max(abs(left - right), gap) < 1e-6
    print(f"{name:15}{left:9.5f} and {right:8.5f}; elements differ by {gap:.0e}")


row = rng.normal(size=6)
verify("slice", lambda x: x[1:3], lambda g: np.pad(g, (1, 3)), row)
verify("pad", lambda x: np.pad(x, (1, 3)), lambda g: g[1:-3], row)

# %%
# Maps
# ~~~~
# A *map* applies a function to each element separately, so its adjoint multiplies each
# element of ``g`` by the derivative there. That of ``tanh(x)`` is ``1 - tanh(x)**2``.
verify("tanh", np.tanh, lambda g: g * (1 - np.tanh(row) ** 2), row)

# %%
# Broadcasts and sums
# ~~~~~~~~~~~~~~~~~~~
# A *broadcast* repeats an array along an axis. Moving an element moves all its copies,
# so it gets the sum of their gradients. **Predict** the adjoint of a sum.
verify("broadcast", lambda x: np.broadcast_to(x, (4, 6)), lambda g: g.sum(0), row)
verify("sum", lambda x: x.sum(0), lambda g: np.broadcast_to(g, (4, 3)), data)

# %%
# Transposes
# ~~~~~~~~~~
# Each gradient must go back to where its element came from. It is tempting to apply the
# same transpose again, which works for a matrix. With three axes it can be wrong, and
# on a cube the shape does not warn you. ``np.argsort`` gives the order that undoes it.
cube, axes = rng.normal(size=(2, 2, 2)), (1, 2, 0)
undo = np.argsort(axes)
verify("same order", lambda x: x.transpose(axes), lambda g: g.transpose(axes), cube)
verify("inverse order", lambda x: x.transpose(axes), lambda g: g.transpose(undo), cube)

# %%
# Matrix products
# ~~~~~~~~~~~~~~~
# A step with two inputs, or *operands*, has an adjoint for each. In ``a @ b``, the
# element ``a[i, k]`` reaches every ``y[i, j]``, multiplied by ``b[k, j]``. So it gets
# the sum over ``j`` of ``g[i, j] * b[k, j]``, which is another product.
verify("left factor", lambda a: a @ weights, lambda g: g @ weights.T, data)
verify("right factor", lambda b: data @ b, lambda g: data.T @ g, weights)

# %%
# Windows
# ~~~~~~~
# A *convolution* slides a short array of weights, the *filter*, along its input. Each
# output is the dot product of the filter with the *window* of inputs under it. The
# adjoint adds ``g[i]`` times the filter into window ``i``. *Max pooling* keeps each
# window's largest element, so only that element gets ``g[i]``.
taps = np.array([1.0, 2.0, 3.0])


def windows(x: Array) -> Array:
    return np.lib.stride_tricks.sliding_window_view(x, 3)


def add_into_windows(rows: Array) -> Array:
    out = np.zeros(len(rows) + 2)
    for i, values in enumerate(rows):
        out[i : i + 3] += values  # windows overlap, so = would lose some
    return out


def conv_adjoint(g: Array) -> Array:
    return add_into_windows(g[:, None] * taps)


def pool_adjoint(g: Array) -> Array:
    return add_into_windows(g[:, None] * np.eye(3)[windows(row).argmax(1)])


verify("convolution", lambda x: windows(x) @ taps, conv_adjoint, row)
verify("max pooling", lambda x: windows(x).max(1), pool_adjoint, row)

# %%
# Seen from one input element, the rule is to collect from every window that read it.
# shadowref calls this :func:`~shadowref.conv_transpose`. Its extra axes are for several
# filters and channels, and here have length 1. Point at an output to see what it reads.
g, taps_tensor = sr.Tensor([[1.0, 10.0, 100.0, 1000.0]]), sr.Tensor(taps[None, None])
collected = sr.conv_transpose(g, taps_tensor)
viz.draw(collected, 0, 2, names={g: "g", taps_tensor: "filter"})

# %%
# Three more settings decide which windows read an element. The *stride* is the distance
# between windows, *padding* adds zeros around the input, and *dilation* is the distance
# between the elements of one window. Vary them below, and look for an input that no
# window reads, whose gradient is therefore 0.
#
# .. playground:: conv_input_grad
#
# Joining the rules
# -----------------
# A model is many steps. Let each result be a *node* that remembers its operands, with
# the adjoint for each. Together the nodes form a *graph*.


class Node:
    def __init__(self, value: Array, *inputs: tuple["Node", Function]) -> None:
        self.value, self.inputs = value, inputs

    def __add__(self, other: "Node") -> "Node":  # of equal shapes, as for *
        return Node(self.value + other.value, (self, lambda g: g), (other, lambda g: g))

    def __mul__(self, other: "Node") -> "Node":
        a, b = self.value, other.value
        return Node(a * b, (self, lambda g: g * b), (other, lambda g: g * a))

    def __matmul__(self, other: "Node") -> "Node":
        a, b = self.value, other.value
        return Node(a @ b, (self, lambda g: g @ b.T), (other, lambda g: a.T @ g))

    def tanh(self) -> "Node":
        y = np.tanh(self.value)
        return Node(y, (self, lambda g: g * (1 - y * y)))

    def sum(self) -> "Node":
        x = self.value
        return Node(x.sum(), (self, lambda g: np.broadcast_to(g, x.shape)))


x = Node(3.0)
square = x * x
print(square.value, "from", [operand.value for operand, _ in square.inputs])

# %%
# The gradient of the loss at itself is 1. Start there and work down to the operands. A
# node that is used twice gets a *contribution* from each use, and must add them up.
# Here is a first try, on :math:`x^2 + x^2`. **Predict** the right gradient at 3.


def first_try(node: Node, contribution: Array, totals: Counter) -> Counter:
    totals[node] += contribution  # a Counter starts each total at 0
    for operand, adjoint in node.inputs:
        first_try(operand, adjoint(totals[node]), totals)
    return totals


too_large = first_try(square + square, 1.0, Counter())[x]
print(too_large)

# %%
# The derivative is :math:`4x`, which is 12. We visited ``square`` twice. It passed on a
# total of 1 and then a total of 2, so its first contribution was counted twice.
#
# Passing on ``contribution`` in place of the total gives the right answer, but still
# visits a node once for every path to it. Add a node to itself, add the result to
# itself, and so on, 16 times. **Predict** the number of visits.


def visits(node: Node) -> int:
    return 1 + sum(visits(operand) for operand, _ in node.inputs)


doubled = x
for _ in range(16):
    doubled = doubled + doubled
print(visits(doubled), "visits to 17 nodes")

# %%
# The cure is to visit each node once, after all its contributions have arrived. List
# the nodes so that each comes after its operands, which is called a *topological
# order*, and go through that list backwards.


def in_order(node: Node, listed: dict[Node, None]) -> dict[Node, None]:
    if node not in listed:  # a dict keeps its keys in order, and finds them quickly
        for operand, _ in node.inputs:
            in_order(operand, listed)
        listed[node] = None
    return listed


def grad(output: Node, wanted: Node) -> Array:
    totals = {output: 1.0}
    for node in reversed(in_order(output, {})):
        for operand, adjoint in node.inputs:
            totals[operand] = totals.get(operand, 0) + adjoint(totals[node])
    return totals[wanted]


w = Node(weights)
hidden = (Node(data) @ w).tanh()
ours = grad((hidden * hidden).sum(), w)
print("x * x + x * x:", grad(square + square, x))
print("16 doublings: ", grad(doubled, x), "in", len(in_order(doubled, {})), "visits")
print(ours.round(4))

# %%
# The last six numbers are those that we began with, from one pass forwards and one
# backwards.
#
# The real one
# ------------
# A shadowref expression is such a graph already, and :func:`shadowref.grad` walks it in
# the same way. Its result is another expression, which is computed when you ask for it.
w = sr.Tensor(weights)
hidden = sr.op.tanh(sr.Tensor(data) @ w)
theirs = sr.grad((hidden * hidden).sum(), w).numpy()
print(theirs.round(4))

# %%
# Each kind of expression has its adjoint in a file of its own. The function is named
# ``vjp``, for *vector-Jacobian product*, another name for :math:`J^T g`. Here is the
# rule for a slice. Like ours, it pads with as many zeros as were cut off at each end.
print(inspect.getsource(slice_rule.vjp))

# %%
# An easy mistake is to pass an output that has several elements. The walk then has no
# gradient to start from. The message asks for a *cotangent*, which is our ``g``.
try:
    sr.grad(hidden, w)
except sr.ShapeError as error:
    print(textwrap.fill(str(error), 79))

# %%
# :doc:`/gradients` lists what stops a gradient, and what happens at ties and corners.
#
# With the exact gradient in hand, we can judge finite differences. **Predict** whether
# a smaller step always gives a better answer.
steps = 10.0 ** np.arange(-14, 0)
errors = [abs(finite_differences(loss, weights, h) - theirs).max() for h in steps]
_, ax = plt.subplots(figsize=(5.5, 3.2), layout="constrained")
ax.loglog(steps, errors, "o-")
ax.set(xlabel="step", ylabel="largest error in the gradient")
plt.show()

# %%
# On the right, the step is so long that the loss curves within it. On the left, the two
# losses are so close that their difference is mostly rounding error, the subject of
# :doc:`the next tutorial <11_rounding>`. Backpropagation has no step to choose.
#
# Exercises
# ---------
# :func:`shadowref.testing.check` runs your function on many inputs, and compares it
# with shadowref. Given :func:`~shadowref.testing.backward`, it compares with the
# gradient at one operand, and passes ``g`` under the name ``grad``.
#
# **1.** Write the adjoint of ``np.cumsum``. Which outputs read ``src[j]``?
#
# .. code-block:: python
#
#    def cumsum_adjoint(grad):
#        ...
#
#    spec = testing.backward("cumsum", "src")
#    testing.check(cumsum_adjoint, spec, ndim=1, dtype="float64")
#
# **2.** Write the adjoint of ``src[index]``, which picks rows. The row numbers may
# arrive as floats. Try ``out[rows] += grad`` first, and read what the check says.
#
# .. code-block:: python
#
#    def take_adjoint(index, src, grad):
#        ...
#
#    spec = testing.backward("take", "src")
#    testing.check(take_adjoint, spec, dtype="float64")
#
# Solutions
# ---------
# **1.** Every output from ``j`` onwards reads ``src[j]``, so the adjoint is a running
# sum from the other end.


def cumsum_adjoint(grad: Array) -> Array:
    return np.cumsum(grad[::-1])[::-1]


pins = {"dtype": "float64", "max_extent": 8, "max_examples": 20, "seed": 0}
print(testing.check(cumsum_adjoint, testing.backward("cumsum", "src"), ndim=1, **pins))

# %%
# **2.** A row that is picked twice must get both contributions. ``out[rows] += grad``
# keeps only the last of them, and ``np.add.at`` adds them all.


def take_adjoint(index: Array, src: Array, grad: Array) -> Array:
    out = np.zeros_like(src)
    np.add.at(out, index.astype(int), grad)
    return out


print(testing.check(take_adjoint, testing.backward("take", "src"), **pins))

# %%
# What to remember
# ----------------
# An adjoint sends each gradient back to the elements that were read, and adds up what
# arrives. Test it with the dot-product identity. Backpropagation applies the adjoints
# from the output down, and visits each node once, after all the nodes that use it.
assert [name for name, right in verdicts.items() if not right] == ["same order"]
assert np.array_equal(collected.numpy()[0], conv_adjoint(g.numpy()[0]))
assert (too_large, grad(square + square, x)) == (18, 12)
assert np.allclose(ours, theirs, rtol=1e-12)
assert np.allclose(ours, finite_differences(loss, weights))
assert min(errors[0], errors[-1]) > 1000 * min(errors)
