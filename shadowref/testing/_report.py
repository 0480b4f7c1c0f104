"""Writing a failure down so that it fits one screen."""

import textwrap
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from shadowref.core import Exp, Index, Tensor
from shadowref.core.graph import postorder
from shadowref.core.memory import same_elements
from shadowref.expr.pooling_layer.info import PoolingLayerInfo
from shadowref.testing._bounded import Array
from shadowref.testing._evaluate import is_hollow
from shadowref.testing._info import info_fields
from shadowref.testing._judging import Failure
from shadowref.testing._specs import Arguments

_WIDTH, _ROWS, _LINES_PER_INPUT, _READS = 88, 5, 5, 9
#: Tracing one element is pure Python, so a costlier one is not traced.
_MAX_TRACE = 200_000


def _number(value: Any) -> str:
    """Write the shortest digits that give a value back, as Python would: 2048.0."""
    return str(float(str(value))) if isinstance(value, np.floating) else str(value)


def wrapped(text: str) -> list[str]:
    """Break a sentence into lines."""
    return textwrap.wrap(
        text, _WIDTH, subsequent_indent="  ", max_lines=4, placeholder=" ..."
    )


def describe_inputs(arguments: Arguments) -> list[str]:
    """List the operands, and then the other arguments."""
    lines, settings = [], []
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            lines += _describe_array(name, value)
        else:
            settings.append(f"{name}={_short(value)}")
    return lines + wrapped("  " + ", ".join(settings))


def _short(value: Any) -> str:
    if isinstance(value, PoolingLayerInfo):
        fields = info_fields(value).items()
        return "(" + ", ".join(f"{name}={item}" for name, item in fields) + ")"
    return str(value) if isinstance(value, np.dtype) else repr(value)


def _describe_array(name: str, array: Array) -> list[str]:
    layout = "" if array.flags.c_contiguous else f", strides {array.strides} bytes"
    head = f"  {name}: {array.dtype}{list(array.shape)}{layout} ="
    long_axes = sum(extent > 1 for extent in array.shape)
    shown = array.reshape(-1) if long_axes < 2 else array.squeeze()
    if long_axes == 1 and array.shape[-2:] == (array.size, 1) and array.size <= _ROWS:
        shown = shown[:, None]  # a column should look like one
    text = np.array2string(
        shown, _WIDTH - 4, threshold=60, edgeitems=3, formatter={"all": _number}
    )
    rows = [row for row in text.splitlines() if row.strip()]
    if len(rows) == 1 and len(head) + len(text) < _WIDTH:
        return [f"{head} {text}"]
    if len(rows) > _LINES_PER_INPUT:
        rows[_LINES_PER_INPUT - 1 :] = [" ..."]
    return [head, *(f"    {row}" for row in rows)]


def describe_result(
    failure: Failure, expression: Exp | None, arguments: Arguments
) -> list[str]:
    """Set the expected result beside the actual one, and trace the first wrong cell."""
    value, actual, wrong = failure.bound.value, failure.actual, failure.wrong
    if (
        wrong is None
        and actual is not None
        and (actual.shape, actual.dtype) == (value.shape, value.dtype)
    ):
        return ["The result itself is right."]
    if wrong is None or actual is None:
        lines = _describe_array("expected", value)
        return lines + ([] if actual is None else _describe_array("actual", actual))
    first = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
    error = failure.bound.error[first]
    within = f"within {error:.3g}" if error else "exactly"
    gives = _number(actual[first])
    if failure.unwritten is not None and failure.unwritten[first]:
        gives = "nothing (the cell still holds out's poison)"
    sentence = f"At {list(first)} it gives {gives}"
    sentence += f", and must give {_number(value[first])}, {within}."
    if expression is not None:
        sentence += _reads(expression, first, arguments)
    return _side_by_side(value, actual, wrong, first) + wrapped(sentence)


def _side_by_side(value: Array, actual: Array, wrong: Array, first: Index) -> list[str]:
    """Show a patch of the last two axes, around the first wrong element."""
    value, actual, wrong = np.atleast_2d(value, actual, wrong)
    *outer, y, x = (0,) * (2 - len(first)) + first
    rows = _around(y, value.shape[-2], _ROWS)
    for count in range(8, 0, -1):
        key: tuple[Any, ...] = (*outer, rows, _around(x, value.shape[-1], count))
        left, right = (
            _grid(value[key], wrong[key], " "),
            _grid(actual[key], wrong[key], "*"),
        )
        if len(left[0]) + len(right[0]) + 8 <= _WIDTH:
            break
    where = ", ".join(
        f"{k.start}:{k.stop}" if isinstance(k, slice) else str(k)
        for k in key[-len(first) :]
    )
    title = "expected" + (f" [{where}]" if value[key].size < value.size else "")
    width = max(len(left[0]), len(title))
    pairs = zip_longest([title, *left], ["actual (* is wrong)", *right], fillvalue="")
    return [f"  {a:{width}}  |  {b}".rstrip() for a, b in pairs]


def _around(position: int, extent: int, count: int) -> slice:
    start = max(min(position - count // 2, extent - count), 0)
    return slice(start, min(start + count, extent))


def _grid(values: Array, wrong: Array, mark: str) -> list[str]:
    cells = [
        [_number(v) + (mark if w else " ") for v, w in zip(*rows, strict=True)]
        for rows in zip(values, wrong, strict=True)
    ]
    width = max(len(cell) for row in cells for cell in row)
    return [" ".join(cell.rjust(width) for cell in row) for row in cells]


def _reads(expression: Exp, index: Index, arguments: Mapping[str, Any]) -> str:
    if is_hollow(expression) or _reads_per_element(expression) > _MAX_TRACE:
        return ""
    reads = []
    for number, (leaf, places) in enumerate(
        expression.explain(*index).reads.items(), 1
    ):
        names = (
            name
            for name, value in arguments.items()
            if isinstance(value, np.ndarray) and same_elements(Tensor(value), leaf)
        )
        name = next(names, f"operand{number}")
        reads += [
            f"{name}{list(at)}={_number(leaf.at(*at))}".replace(" ", "")
            for at in places[: _READS + 1]
        ]
        if len(places) > _READS:
            reads[-1] = f"and {len(places) - _READS} more of {name}"
    return f" It reads {', '.join(reads) or 'no input'}."


def _reads_per_element(expression: Exp) -> float:
    reads: dict[Exp, float] = {}
    nodes = postorder(expression)
    for node in nodes:
        below = [
            max(n, 1) * reads[e]
            for n, e in zip(node._fan_in(), node._operands, strict=True)
        ]
        reads[node] = 1 + max(node._cost(), 1) + sum(below)
    return min(reads[expression], sum(node.size for node in nodes))
