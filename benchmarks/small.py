"""Workloads in which the cost of a call matters: tiny arrays, and a training step."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.windows import numpy_columns, numpy_pool, taps
from benchmarks.workload import Array, Workload, floats


def tiny(name: str, formula: Any, operands: int) -> Workload:
    recipes = dict.fromkeys(
        ("shadowref", "numpy", "torch"), lambda _, *xs: formula(*xs)
    )
    return Workload(
        f"{name}, 64 elements", floats(*[(64,)] * operands), recipes, compiles=False
    )


def alternate(library: Any, x: Any, m: Any) -> Any:
    """Maps and products in turn. A stall between thread pools would show here."""
    finish = (lambda e: e.eval()) if library.__name__ == "shadowref" else (lambda e: e)
    for _ in range(10):
        x = finish(finish(x * 0.1 + m) @ m)
    return x * 1


def stencil(_: Any, u: Any) -> Any:
    """One Jacobi step of the heat equation, which reads what it overwrites."""
    u[1:-1, 1:-1] = 0.2 * (
        u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    )
    return u


def dense_layers(relu: Any, x: Any, *parameters: Any) -> Any:
    for weights, bias in zip(parameters[::2], parameters[1::2], strict=True):
        x = relu(x @ weights + bias)
    return x


# The network of tutorials/05_convnet.py, whose images are 8x8.
COUNT, FILTERS, RATE, DECAY = 32, 32, 0.001, 1e-4


def network(side: int, rng: np.random.Generator) -> list[Array]:
    features = FILTERS * (side // 2) ** 2
    shapes = (FILTERS, 9), (FILTERS,), (10, features), (10,), (COUNT, 1, side, side)
    return [0.1 * a for a in floats(*shapes)(rng)] + [rng.integers(10, size=COUNT)]


def step_in_shadowref(sr: Any, *arrays: Any) -> Any:
    filters, filter_bias, dense, dense_bias, x, labels = arrays
    patches = sr.unpack_patch2col(sr.pad(x, 1), 3)
    by_filter = sr.reshape(filters @ patches, (FILTERS, COUNT, *x.shape[2:]))
    convolved = sr.swapaxis(by_filter, 0, 1)
    active = sr.op.relu(
        convolved + sr.broadcast(filter_bias, convolved.shape, 1)
    ).eval()
    pooled = sr.pool(active, "maximum", 2).eval()
    features = sr.reshape(pooled, (COUNT, -1))
    probabilities = sr.softmax(features @ dense.T + dense_bias)
    d_scores = (sr.softmax_grad(probabilities, labels) / COUNT).eval()
    d_pooled = sr.reshape(d_scores @ dense, pooled.shape)
    d_active = sr.unpool(active, pooled, d_pooled, "maximum", 2)
    d_convolved = (d_active * sr.op.relu_grad(active)).eval()
    by_filter = sr.reshape(sr.swapaxis(d_convolved, 0, 1), (FILTERS, -1))
    gradients = (
        (by_filter @ patches.T).eval(),
        sr.sumall_except_dim(d_convolved, 1).eval(),
        (d_scores.T @ features).eval(),
        sr.sum_rows(d_scores).eval(),
    )
    return descend(arrays, gradients)


def step_in_numpy(np: Any, *arrays: Array) -> Array:
    filters, filter_bias, dense, dense_bias, x, labels = arrays
    patches = numpy_columns(np, x)
    convolved = (filters @ patches).reshape(FILTERS, COUNT, *x.shape[2:]).swapaxes(0, 1)
    active = np.maximum(convolved + filter_bias[:, None, None], 0)
    pooled = numpy_pool(np.maximum, active, 2, 2)
    features = pooled.reshape(COUNT, -1)
    scores = features @ dense.T + dense_bias
    d_scores = np.exp(scores - scores.max(1, keepdims=True))
    d_scores /= d_scores.sum(1, keepdims=True)
    d_scores[np.arange(COUNT), labels] -= 1
    d_scores /= COUNT
    d_pooled = (d_scores @ dense).reshape(pooled.shape)
    d_convolved = np.empty_like(active)
    corners = [taps(array, 2, 2, pooled.shape[2:]) for array in (d_convolved, active)]
    for target, tap in zip(*corners, strict=True):
        np.multiply(d_pooled, tap == pooled, out=target)
    d_convolved *= active > 0
    gradients = (
        d_convolved.swapaxes(0, 1).reshape(FILTERS, -1) @ patches.T,
        d_convolved.sum((0, 2, 3)),
        d_scores.T @ features,
        d_scores.sum(0),
    )
    return descend(arrays, gradients)


def descend(parameters: Any, gradients: Any) -> Any:
    for weights, gradient in zip(parameters, gradients, strict=False):
        weights -= RATE * (DECAY * weights + gradient)
    return parameters[0]


WORKLOADS = [
    tiny("w - 0.1 * (w + g)", lambda w, g: w - 0.1 * (w + g), 2),
    tiny("a * b + c * a", lambda a, b, c: a * b + c * a, 3),
    Workload(
        "a five-point stencil step, 64x64",
        floats((64, 64)),
        dict.fromkeys(("shadowref", "numpy", "torch"), stencil),
        in_place=True,
    ),
    Workload(
        "three dense layers with ReLU, 32x64",
        floats((32, 64), *[(64, 64), (64,)] * 3),
        {
            "shadowref": lambda sr, *x: dense_layers(sr.op.relu, *x),
            "numpy": lambda np, *x: dense_layers(partial(np.maximum, 0), *x),
            "torch": lambda torch, *x: dense_layers(torch.relu, *x),
        },
    ),
    *(
        Workload(
            f"the convnet's training step, {COUNT} images of {side}x{side}",
            partial(network, side),
            {"shadowref": step_in_shadowref, "numpy": step_in_numpy},
            in_place=True,
        )
        for side in (8, 16, 28)
    ),
    Workload(
        "10 maps and products in turn, 256x256",
        floats((256, 256), (256, 256)),
        dict.fromkeys(("shadowref", "numpy", "torch"), alternate),
        compiles=False,
    ),
]
