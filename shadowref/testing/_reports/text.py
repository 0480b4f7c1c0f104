"""Writing a failure down so that it fits one screen."""

import contextlib
import textwrap
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from shadowref.casekit import records
from shadowref.casekit.bounds.bounded import Array, Bounded, distance
from shadowref.casekit.bounds.evaluate import has_vast_empty_node
from shadowref.casekit.bounds.measured import MeasuredBound
from shadowref.casekit.specs import Arguments
from shadowref.core import Exp, Index, Tensor
from shadowref.core.dtypes import float_format, is_float
from shadowref.core.graph import postorder
from shadowref.core.origins import base_of, located
from shadowref.testing._running.standard import Failure

_WIDTH, _ROWS, _LINES_PER_INPUT, _READS = 88, 5, 5, 9
#: A larger array that is mostly one value is shown by so many of its other elements.
_IN_FULL, _EXCEPTIONS = 16, 12
#: Tracing one element is pure Python, so a costlier one is not traced.
_MAX_TRACE = 5000


def _number(value: Any) -> str:
    """Write the shortest digits that give a value back, as Python would: 2048.0."""
    is_a_float = isinstance(value, np.generic) and is_float(value.dtype)
    return str(float(str(value))) if is_a_float else str(value)


def wrapped(text: str) -> list[str]:
    """Break a sentence into lines."""
    return textwrap.wrap(
        text,
        _WIDTH,
        subsequent_indent="  ",
        max_lines=5,
        placeholder=" ...",
        break_long_words=False,
        break_on_hyphens=False,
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
    if records.record_name(value):
        fields = records.leaves(value).items()
        return "(" + ", ".join(f"{name}={item}" for name, item in fields) + ")"
    return str(value) if isinstance(value, np.dtype) else repr(value)


def _describe_array(name: str, array: Array) -> list[str]:
    layout = "" if array.flags.c_contiguous else f", strides {array.strides} bytes"
    layout += "" if array.flags.writeable else ", read-only"
    head = f"  {name}: {array.dtype}{list(array.shape)}{layout} ="
    if array.size > _IN_FULL and (sparse := _as_exceptions(name, array)):
        return [head, *(f"    {line}" for line in textwrap.wrap(sparse, _WIDTH - 4))]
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


def _as_exceptions(name: str, array: Array) -> str | None:
    """After shrinking, the few elements that differ from the rest are what matters."""
    values, counts = np.unique(array, return_counts=True)
    usual = values[counts.argmax()]
    differs = ~np.isnan(array) if np.isnan(usual) else array != usual
    if 2 * np.count_nonzero(differs) > array.size:
        return None
    places = np.argwhere(differs).tolist()
    listed = [
        f"{name}{at}={_number(array[tuple(at)])}".replace(" ", "")
        for at in places[:_EXCEPTIONS]
    ]
    listed += [f"and {len(places) - _EXCEPTIONS} more"] * (len(places) > _EXCEPTIONS)
    return ", except ".join(
        [f"all {_number(usual)}", *[", ".join(listed)] * bool(listed)]
    )


def ulps_off(failure: Failure, index: Any = None) -> float:
    """Return the error of one element or of the worst, in gaps between floats there."""
    value, actual = failure.bound.value, failure.actual
    if failure.wrong is None or actual is None or not is_float(value.dtype):
        return 0
    index = failure.wrong if index is None else (*index, ...)
    with np.errstate(all="ignore"):
        ulps = distance(actual[index], value[index]) / _ulp(value[index])
    return float(np.max(ulps, where=np.isfinite(ulps) & (value[index] != 0), initial=0))


def _ulp(value: Array) -> Array:
    form = float_format(value.dtype)
    gap = np.ldexp(form.epsilon, np.frexp(value.astype(np.float64))[1] - 1)
    return np.asarray(np.maximum(gap, form.smallest_denormal))


def worst_element(failure: Failure) -> str:
    """Say in a few words how wrong a result is."""
    if failure.wrong is None or failure.actual is None:
        return failure.problem
    if not np.isfinite(failure.actual[failure.wrong]).all():
        return "it gives an infinity or NaN"
    return f"it is off by {ulps_off(failure):.3g} ulp"


def describe_result(
    failure: Failure, expression: Exp | None, arguments: Mapping[str, Any]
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
        lines = _describe_array("expected", np.array(value))
        return lines + ([] if actual is None else _describe_array("actual", actual))
    first = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
    within = _allowance(failure.bound[(*first, ...)], actual[first])
    gives = _number(actual[first])
    if failure.unwritten is not None and failure.unwritten[first]:
        gives = "nothing (out still holds its marker there)"
    sentence = f"At {list(first)} it gives {gives}"
    sentence += f", and must give {_number(value[first])}, {within}."
    if isinstance(failure.bound, MeasuredBound) and failure.cause:
        sentence = ""  # no one element is too far off
    elif ulps := ulps_off(failure, first):
        sentence += f" That is {ulps:.3g} ulp off."
    if expression is not None:
        sentence += _reads(expression, first, arguments)
    return _side_by_side(value, actual, wrong, first) + wrapped(sentence)


def _allowance(bound: Bounded, actual: Any) -> str:
    """Say how far one element may be off."""
    with np.errstate(all="ignore"):
        if (
            bound.interval
            and not distance(np.asarray(actual), bound.value) > bound.error
        ):
            return f"or at least lie from {bound.low:.6g} to {bound.high:.6g}"
    return f"within {bound.error:.3g}" if bound.error else "exactly"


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
    leaves = [node for node in postorder(expression) if isinstance(node, Tensor)]
    names = {
        leaf: _name_of(base_of(leaf), arguments) or f"operand{number}"
        for number, leaf in enumerate(leaves, 1)
    }
    if has_vast_empty_node(expression) or _reads_per_element(expression) > _MAX_TRACE:
        listed = (
            f"{name} ({x.dtype}{list(base_of(x).shape)})" for x, name in names.items()
        )
        return f" Its operands are {', '.join(dict.fromkeys(listed))}." if names else ""
    reads = []
    for leaf, read in expression.explain(*index).reads.items():
        name, values = names.get(leaf, "operand"), leaf.numpy()
        is_cut = len(read) > _READS  # and then the zeros are left out first
        places = [at for at in read if not is_cut or values[at] != 0]
        places += [at for at in read if is_cut and values[at] == 0]
        reads += [
            f"{name}{_in_base(leaf, at)}={_number(leaf.at(*at))}".replace(" ", "")
            for at in places[: _READS + 1]
        ]
        if len(places) > _READS:
            reads[-1] = f"and {len(places) - _READS} more of {name}"
    return f" It reads {', '.join(reads) or 'no input'}."


def _in_base(view: Tensor, at: Index) -> list[int]:
    """Turn an index into a view, such as ``grad[:, None]``, into one of its base."""
    taken = located(view)[1]
    flat = np.ravel_multi_index(at, view.shape) if at else 0
    within = np.unravel_index(flat, [len(kept) for kept in taken])
    return [kept[n] for kept, n in zip(taken, within, strict=True)]


def _name_of(leaf: Tensor, variables: Mapping[str, Any]) -> str | None:
    """Find the variable that ``leaf`` wraps, or is the transpose of."""
    for name, value in variables.items():
        is_lazy = isinstance(value, Exp) and not isinstance(value, Tensor)
        if hasattr(type(value), "__dlpack__") and not is_lazy:
            # Whatever cannot be wrapped is no operand.
            with contextlib.suppress(Exception):
                tensor = value if isinstance(value, Tensor) else Tensor(value)
                if _same_elements(tensor, leaf):
                    return name
                if isinstance(value, np.ndarray) and _same_elements(
                    Tensor(value.T), leaf
                ):
                    return f"{name}.T"
    return None


def _same_elements(a: Tensor, b: Tensor) -> bool:
    """Tell whether each index names the same bytes in both tensors."""
    if a is b or a._device != b._device:
        return a is b
    one, other = a._addresses().__array_interface__, b._addresses().__array_interface__
    return all(
        one[key] == other[key] for key in ("data", "shape", "strides", "typestr")
    )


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
