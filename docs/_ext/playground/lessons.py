"""What the playground offers: for each lesson, its controls and the code they make.

The code is what the reader sees, and also what is run. Its last line gives the output.
"""

from collections.abc import Callable
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple


class Lesson(NamedTuple):
    title: str
    about: str
    #: For each control, its values. The page starts on the one in ``START``, if any.
    controls: dict[str, list[Any]]
    #: Takes a value for each control, and returns lines of Python.
    code: Callable[..., list[str]]


WINDOWS = {
    "window": [2, 3, 4],
    "stride": [1, 2, 3],
    "padding": [0, 1, 2],
    "dilation": [1, 2],
}
ROUNDED = WINDOWS | {"rounding": ["down", "up"]}
START = {"window": 3, "stride": 2, "padding": 1, "axes": (2, 0, 1), "mask": "causal"}
START |= {"length": 7, "table": [3, 0, 2, 1], "block": 4}
#: Leaves every element different, so that no window has a tie.
SHUFFLE = "* 13 % 31"
GRID = "i, j = np.indices((5, 5))"
#: For each choice, the lines that make its mask and then attention's last argument.
MASKS = {
    "none": [""],
    "causal": [", causal=True"],
    "sliding window": [GRID, "mask = sr.Tensor(abs(i - j) <= 1)", ", mask=mask"],
    "padded keys": ["mask = sr.Tensor(np.arange(5) < 3)", ", mask=mask"],
    "two documents": [GRID, "mask = sr.Tensor(i // 3 == j // 3)", ", mask=mask"],
}


def _pool(name: str, window: int, rounding: str, **steps: int) -> list[str]:
    options = _keywords(**steps, ceil_mode=rounding == "up")
    return [
        f"x = sr.Tensor(np.arange(30.0).reshape(5, 6) {SHUFFLE})",
        f"y = sr.{name}(x, ({window}, {window}), {options})",
    ]


def _conv(window: int, **steps: int) -> list[str]:
    size, shape = window**2, (1, 1, window, window)
    return [
        f"x = sr.Tensor(np.arange(30.0).reshape(1, 5, 6) {SHUFFLE})",
        f"w = sr.Tensor(np.arange({size}.0).reshape{shape} % 5 - 2)",
        f"y = sr.conv(x, w, {_keywords(**steps)})",
    ]


def _keywords(**values: object) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _gradient(forward: Callable[..., list[str]], wrt: str, **chosen: Any) -> list[str]:
    return [
        *forward(**chosen),
        "dy = sr.Tensor(np.arange(y.size).reshape(y.shape) % 7 + 1.0)",
        f"d{wrt} = sr.grad(y, {wrt}, dy)",
    ]


def _transpose(axes: tuple[int, ...]) -> list[str]:
    return [
        "x = sr.Tensor(np.arange(24).reshape(2, 3, 4))",
        f"y = sr.transpose(x, {axes})",
    ]


def _broadcast(axis: int) -> list[str]:
    shape = 2, 3, 4
    return [
        f"x = sr.Tensor({[10, 20, 30, 40][: shape[axis]]})",
        f"y = sr.broadcast(x, {shape}, dimcast={axis})",
    ]


def _attention(mask: str) -> list[str]:
    *before, argument = MASKS[mask]
    return [
        "q = sr.Tensor(np.arange(10.0).reshape(5, 2) % 3 - 1)",
        "k = sr.Tensor(np.arange(10.0).reshape(5, 2) % 4 - 1)",
        "v = sr.Tensor(np.arange(10.0).reshape(5, 2))",
        *before,
        f"y = sr.attention(q, k, v{argument})",
    ]


def _paged(length: int, window: int | None, table: list[int]) -> list[str]:
    return [
        "q = sr.Tensor(np.ones((1, 1, 1, 1)))",
        "k = sr.Tensor(np.arange(8.0).reshape(4, 2) % 3)  # a page in each row",
        "v = sr.Tensor(np.arange(8.0).reshape(4, 2) * 10)",
        f"table = sr.Tensor([{table}])",
        "# (page, head, slot, feature). The + 0 is only for the picture.",
        "pages = [(x + 0).reshape(4, 1, 2, 1) for x in (k, v)]",
        f"lengths = sr.Tensor([{length}])",
        f"options = dict(causal='lower_right', window={window})  # q is the last token",
        "y = sr.paged_attention(q, *pages, table, lengths, **options)",
    ]


def _quantised(block: int, format: str) -> list[str]:
    highest = {"int4": 7, "int8": 127}[format]
    return [
        "x = sr.Tensor([[0.3, -1.2, 0.8, 2.1, 0.5, -0.9, 1.6, 28.0]])",
        f"scale = abs(x).reshape(1, -1, {block}).max(-1) / {highest}",
        f"codes = sr.quantize(x, scale, dtype='{format}', block={block})",
        f"y = sr.dequantize(codes, scale, block={block})",
    ]


_max, _avg = partial(_pool, "max_pool"), partial(_pool, "avg_pool")
LESSONS = {
    "max_pool": Lesson(
        "Max pool", "Each output is the largest element of a window.", ROUNDED, _max
    ),
    "max_pool_grad": Lesson(
        "Max pool's gradient",
        "dy is the gradient at the pool's output. An element of x searches the windows "
        "that cover it, and adds up the dy of those in which it is the largest.",
        ROUNDED,
        partial(_gradient, _max, "x"),
    ),
    "avg_pool": Lesson(
        "Average pool",
        "Each output is the mean of a window, in which padding counts as zeros.",
        ROUNDED,
        _avg,
    ),
    "avg_pool_grad": Lesson(
        "Average pool's gradient",
        "dy is the gradient at the pool's output. An element of x gets an equal share "
        "of dy from each window that covers it.",
        ROUNDED,
        partial(_gradient, _avg, "x"),
    ),
    "conv": Lesson(
        "Convolution",
        "Each output is a window of x times the filter w, summed. A convolution always "
        "rounds the number of windows down.",
        WINDOWS,
        _conv,
    ),
    "conv_input_grad": Lesson(
        "Convolution's gradient at x",
        "dy is the gradient at the output. An element of x gets dy from each window "
        "that covers it, times the weight that it met there.",
        WINDOWS,
        partial(_gradient, _conv, "x"),
    ),
    "conv_weight_grad": Lesson(
        "Convolution's gradient at w",
        "dy is the gradient at the output. A weight gets dy from every window, times "
        "the element of x that it met there.",
        WINDOWS,
        partial(_gradient, _conv, "w"),
    ),
    "transpose": Lesson(
        "Transpose",
        "Axis n of the output is axis axes[n] of x.",
        {"axes": list(permutations(range(3)))},
        _transpose,
    ),
    "broadcast": Lesson(
        "Broadcast",
        "The vector lies along one axis of the output, and repeats along the others.",
        {"axis": [0, 1, 2]},
        _broadcast,
    ),
    "attention": Lesson(
        "Attention",
        "Each row of y is a weighted mean of the rows of v. The weights come from "
        "comparing that row of q with the rows of k. The mask says which rows count.",
        {"mask": list(MASKS)},
        _attention,
    ),
    "paged_attention": Lesson(
        "A sliding window over pages",
        "The newest token attends to the last few in a cache. Each row of k and v is a "
        "page of two tokens, and the table lists the pages in order.",
        {
            "length": [3, 5, 7, 8],
            "window": [2, 3, 4, None],
            "table": [[0, 1, 2, 3], [3, 0, 2, 1]],
        },
        _paged,
    ),
    "quantisation": Lesson(
        "Block quantisation",
        "y is x after a trip through codes. A block's largest element sets its scale, "
        "so the 28 costs its neighbours their accuracy.",
        {"block": [2, 4, 8], "format": ["int4", "int8"]},
        _quantised,
    ),
}
