"""Time layers, drawn at random, beside eager PyTorch, and list the slowest."""

import argparse
import math
import random
import re
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

import shadowref as sr
from benchmarks.timing import best_times
from benchmarks.workload import Shape

_DTYPES = ["float32"] * 5 + ["float64", "bfloat16", "bfloat16"]
#: The most by which two results may differ, as a share of their root mean square.
_AGREEMENT = {"float64": 1e-9, "float32": 1e-3, "bfloat16": 0.25}
#: A layer is drawn again unless its elements and its multiplications lie within these.
_ELEMENTS, _MOST_WORK = (10**5, 5 * 10**6), 2 * 10**9


class Layer(NamedTuple):
    """Code for each library, over the operands ``a``, ``b`` and ``c``."""

    ours: str
    theirs: str
    shapes: list[Shape]
    #: The multiplications for each element of the result.
    terms: int = 1


def _extent(rng: random.Random, low: int, high: int) -> int:
    """Draw evenly on a logarithmic scale. Half are multiples of 8, as in models."""
    n = round(math.exp(rng.uniform(math.log(low), math.log(high))))
    return n - n % 8 if n >= 8 and rng.random() < 0.5 else n


def _images(rng: random.Random, channels: int) -> Shape:
    axes = rng.choice((1, 2, 2, 2, 2, 3))
    sides = [_extent(rng, 4, (4000, 200, 40)[axes - 1]) for _ in range(axes)]
    return _extent(rng, 1, 64), channels, *sides


def convolution(rng: random.Random) -> Layer:
    channels, filters, groups = _extent(rng, 1, 512), _extent(rng, 4, 512), 1
    if (kind := rng.random()) < 0.2:
        groups = filters = channels
    elif kind < 0.35:
        groups = rng.choice((2, 4, 32))
        channels, filters = (-(-n // groups) * groups for n in (channels, filters))
    x, size = _images(rng, channels), rng.choice((1, 2, 3, 3, 3, 4, 5, 7))
    window, name, sides = (size,) * (len(x) - 2), "conv", (filters, channels // groups)
    if rng.random() < 0.25:
        name, sides = "conv_transpose", (channels, filters // groups)
    arguments = (
        f"(a, b, c, stride={rng.choice((1, 1, 1, 2, 2, size))}, groups={groups}, "
        f"padding={rng.choice((0, size // 2))}, dilation={rng.choice((1,) * 6 + (2,))})"
    )
    return Layer(
        f"sr.{name}{arguments}",
        f"F.{name}{len(window)}d{arguments}",
        [x, (*sides, *window), (filters,)],
        channels // groups * math.prod(window),
    )


def pool(rng: random.Random) -> Layer:
    x, size = _images(rng, _extent(rng, 1, 512)), rng.choice((2, 2, 3, 3, 5, 7, 13))
    name, window = rng.choice(("max_pool", "avg_pool")), (size,) * (len(x) - 2)
    stride, padding = rng.choice((1, 2, size)), rng.choice((0, size // 2))
    arguments = f"(a, {window}, {stride}, padding={padding})"
    ours, theirs = f"sr.{name}{arguments}", f"F.{name}{len(window)}d{arguments}"
    return Layer(ours, theirs, [x], 20 * math.prod(window))


def linear(rng: random.Random) -> Layer:
    rows, terms, columns = (_extent(rng, *r) for r in ((1, 9999), (8, 4096), (2, 4096)))
    shapes = [(rows, terms), (columns, terms), (columns,)]
    return Layer("a @ b.T + c", "F.linear(a, b, c)", shapes, terms)


def norm(rng: random.Random) -> Layer:
    rows = _extent(rng, 8, 10**5), _extent(rng, 16, 8192)
    groups = rng.choice((1, 8, 32))
    x = _images(rng, groups * _extent(rng, 1, 32))
    return rng.choice(
        [
            Layer(
                "sr.layer_norm(a, b, c)",
                "F.layer_norm(a, b.shape, b, c)",
                [rows, *[rows[1:]] * 2],
            ),
            Layer(
                "sr.rms_norm(a, b)", "F.rms_norm(a, b.shape, b, 1e-6)", [rows, rows[1:]]
            ),
            Layer(
                f"sr.group_norm(a, {groups}, b, c)",
                f"F.group_norm(a, {groups}, b, c)",
                [x, *[x[1:2]] * 2],
            ),
            Layer(
                "sr.batch_norm(a, b, c)",
                "F.batch_norm(a, None, None, b, c, True)",
                [x, *[x[1:2]] * 2],
            ),
        ]
    )


def softmax(rng: random.Random) -> Layer:
    shape = [_extent(rng, 2, 10**5) for _ in range(rng.choice((2, 2, 3)))]
    axis = rng.choice((-1, rng.randrange(len(shape))))
    name = rng.choice(("softmax", "log_softmax", "logsumexp"))
    return Layer(f"sr.{name}(a, axis={axis})", f"a.{name}({axis})", [tuple(shape)])


def attention(rng: random.Random) -> Layer:
    batch, keys = (_extent(rng, 1, 8), _extent(rng, 1, 16)), _extent(rng, 16, 4096)
    queries, width = rng.choice((1, 4, keys, keys)), rng.choice((16, 32, 64, 80, 128))
    is_causal = queries == keys and rng.random() < 0.5
    return Layer(
        f"sr.attention(a, b, c, causal={is_causal})",
        f"F.scaled_dot_product_attention(a, b, c, is_causal={is_causal})",
        [(*batch, queries, width), *[(*batch, keys, width)] * 2],
        2 * keys,
    )


_KINDS = convolution, convolution, convolution, pool, linear, norm, softmax, attention


def _function(code: str) -> Callable[..., Any]:
    return eval(
        f"lambda a, b=None, c=None: {code}", {"sr": sr, "F": torch.nn.functional}
    )


def drawn(rng: random.Random) -> tuple[Layer, str, bool]:
    """Return a layer, its dtype, and whether its gradients are taken too."""
    draw = rng.choice(_KINDS)
    while True:
        layer = draw(rng)
        elements = sum(map(math.prod, layer.shapes))
        if elements > _ELEMENTS[1]:
            continue
        try:
            size = _function(layer.ours)(*map(sr.Tensor.zeros, layer.shapes)).size
        except sr.ShapeError:  # the window is larger than the image
            continue
        is_sized = _ELEMENTS[0] <= elements + size <= _ELEMENTS[1]
        if is_sized and size * layer.terms <= _MOST_WORK:
            return layer, rng.choice(_DTYPES), rng.random() < 0.4


def runners(layer: Layer, dtype: str, is_backward: bool) -> list[Callable[[], Any]]:
    """Return our function, that under ``sr.compile``, and PyTorch's."""
    theirs = [torch.randn(s).to(getattr(torch, dtype)) for s in layer.shapes]
    ours = [sr.Tensor(x) for x in theirs]
    our_layer, their_layer = _function(layer.ours), _function(layer.theirs)
    cotangent = torch.randn_like(their_layer(*theirs))
    our_cotangent = sr.Tensor(cotangent)
    theirs = [x.detach().requires_grad_(is_backward) for x in theirs]

    def with_gradients() -> Any:
        y = our_layer(*ours)
        return sr.evaluate(y, *sr.grad(y, ours, our_cotangent))

    def forward_only() -> Any:
        return [our_layer(*ours).eval()]

    def with_torch() -> Any:
        y = their_layer(*theirs)
        return [y, *torch.autograd.grad(y, theirs, cotangent)] if is_backward else [y]

    plain = with_gradients if is_backward else forward_only
    return [plain, sr.compile(plain), with_torch]


def measure(layer: Layer, dtype: str, is_backward: bool) -> tuple[float, ...]:
    """Return PyTorch's time over a replay's and over a plain call's, and a replay's."""
    ours, compiled, theirs = runners(layer, dtype, is_backward)
    for found, wanted in zip(ours(), theirs(), strict=True):
        wanted = wanted.detach().double().numpy()
        error = np.linalg.norm(found.numpy().astype(float) - wanted)
        assert error <= _AGREEMENT[dtype] * np.linalg.norm(wanted), (layer, dtype)
    compiled(), compiled()
    plain, replay, peers = best_times(ours, compiled, theirs)
    return peers / replay, peers / plain, replay


def described(layer: Layer, dtype: str, is_backward: bool) -> str:
    shapes = ", ".join("x".join(map(str, shape)) for shape in layer.shapes[:2])
    return f"{layer.ours} of {shapes}, {dtype}{', with gradients' * is_backward}"


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.drawn_layers", description=__doc__
    )
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", default="", help="a pattern for the listed text")
    parser.add_argument("--worst", type=int, default=20, help="how many to list")
    options = parser.parse_args()
    sr.set_num_threads(options.threads)
    torch.set_num_threads(options.threads)
    rng, rows = random.Random(options.seed), []
    for case in [drawn(rng) for _ in range(options.count)]:
        if re.search(options.only, described(*case)):
            try:
                rows.append((*measure(*case), described(*case)))
            except (NotImplementedError, RuntimeError) as error:
                print(f"Not timed: {described(*case)}: {error}")
    if not rows:
        parser.error(f"no drawn layer matches {options.only!r}")
    print("PyTorch's time over ours, with sr.compile and without; our milliseconds")
    for replayed, plain, seconds, text in sorted(rows)[: options.worst]:
        print(f"{replayed:5.2f} {plain:5.2f} {1e3 * seconds:7.2f}  {text}")
    for column, title in enumerate(("With sr.compile", "Without")):
        ratios = [row[column] for row in rows]
        slow = sum(ratio < 0.5 for ratio in ratios)
        print(
            f"{title}: {slow} of {len(rows)} below 0.5, "
            f"geometric mean {statistics.geometric_mean(ratios):.2f}"
        )


if __name__ == "__main__":
    main()
