"""Misreadings that several functions share, for their specs to list."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.specs import Case, Convention, default_sizes, rebuilt
from shadowref.core import Exp, Shape, dtypes, ops
from shadowref.core.dtypes import is_float

OVERWRITES = "contributions to one element overwrite each other, where they should add"
_MIX_UPS = {
    "y and x are swapped in": (1, 0),
    "it uses y for x as well in": (0, 0),
    "it uses x for y as well in": (1, 1),
}


class Unstable(str):
    """A cause that is the right function by a formula that rounds worse.

    Its error bound allows the right result too, so a diagnosis must take more care.
    """


class Miscount(str):
    """A cause that is a count off by one, which a long sum's bound does not show."""


class Mirrored(str):
    """A cause that has other words in a gradient, which runs the other way."""

    in_gradient: str

    def __new__(cls, forward: str, in_gradient: str) -> "Mirrored":
        """Take the words for each direction."""
        cause = super().__new__(cls, forward)
        cause.in_gradient = in_gradient
        return cause

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def mixed_up(*names: str) -> Callable[[Case], Iterator[Convention]]:
    """Return the conventions that confuse y and x in the pairs ``names``."""

    def conventions(case: Case) -> Iterator[Convention]:
        given = case.arguments
        pairs = {k: given[k] for k in names if np.shape(given.get(k, 0)) == (2,)}
        groups = [[name] for name in pairs] + [list(pairs)] * (len(pairs) > 1)
        # It may have sized its output by the same slip.
        resized = default_sizes(case)
        for words, (y, x) in _MIX_UPS.items():
            for group in groups:
                mixed = {name: (pairs[name][y], pairs[name][x]) for name in group}
                cause = f"{words} {' and '.join(group)}"
                yield cause, partial(rebuilt, case, **mixed)
                if resized:
                    yield cause, partial(rebuilt, case, **mixed, **resized)

    return conventions


def wrong_starts(case: Case, reducer: str | None = None) -> Iterator[Convention]:
    """Yield what a maximum or minimum gives if it starts from the wrong value."""
    reducer = reducer or str(case.arguments["reducer"])
    if reducer not in ("maximum", "minimum"):
        return
    right, clamp = case.expression, ops.BUILT_IN[reducer]
    yield f"its {reducer} starts from 0", partial(clamp, right, right.dtype.type(0))
    if is_float(right.dtype):
        limit, sign = ("lowest", -1) if reducer == "maximum" else ("highest", 1)
        start = sign * dtypes.normal_range(right.dtype)[1]
        cause = f"its {reducer} starts from the {limit} finite number"
        yield cause, partial(clamp, right, start)


def flipped_flags(*names: str) -> Callable[[Case], Iterator[Convention]]:
    """Return the conventions that take one of the bools ``names`` the other way."""

    def conventions(case: Case) -> Iterator[Convention]:
        for name in names:
            if case.arguments.get(name) == case.spec.defaults[name]:
                other = not case.arguments[name]
                yield (
                    f"it acts as if {name}={other}",
                    partial(rebuilt, case, **{name: other}),
                )

    return conventions


def norm_slips(
    x: Exp, axes: tuple[int, ...], node: Any, shape: Shape, *, centred: bool = True
) -> Iterator[Convention]:
    """Yield a norm's usual mistakes. In ``shape`` its weight broadcasts with ``x``."""
    own, x = x.dtype, x.astype(dtypes.accumulator(x.dtype))
    mean = x.mean(axes, keepdims=True)
    distance = x - mean if centred else x
    count, eps = math.prod(x.shape[axis] for axis in axes), node.eps
    variance = ops.square(distance).mean(axes, keepdims=True)

    def over(root: Exp, top: Exp = distance) -> Callable[[], Exp]:
        result = top / root
        for name, step in ("weight", ops.mul), ("bias", ops.plus):
            if (vector := getattr(node, name, None)) is not None:
                result = step(result, vector.reshape(shape))
        return lambda: result.reshape(node.shape).astype(node.dtype)

    yield "it adds eps outside the root", over(ops.sqrt(variance) + eps)
    yield "it leaves out eps", over(ops.sqrt(variance))
    for words, other in ("the unbiased one, over n - 1", -1), ("over n + 1", 1):
        miscounted = variance * (count / max(count + other, 1))
        yield Miscount(f"its variance is {words}"), over(ops.sqrt(miscounted + eps))
    if not centred:
        centred_variance = x.var(axes, keepdims=True)
        yield "it takes off the mean", over(ops.sqrt(centred_variance + eps), x - mean)
        return
    if own != x.dtype:
        saved_mean, saved_scale = (
            e.astype(own).astype(x.dtype) for e in (mean, ops.rsqrt(variance + eps))
        )
        cause = f"it keeps a row's mean in {own}, which needs float32"
        yield Unstable(cause), over(1 / saved_scale, x - saved_mean)
    one_pass = ops.square(x).mean(axes, keepdims=True) - mean * mean
    cause = "its variance is mean(x * x) - mean(x) ** 2, which cancels far from 0"
    yield Unstable(cause), over(ops.sqrt(one_pass + eps))


def overwriting(grad: Exp, targets: Array, shape: Shape) -> Iterator[Convention]:
    """Yield what a scatter gives if it writes ``=`` for ``+=``.

    ``targets`` has the flat position of each element of ``grad``, or one past the end.
    """
    size = math.prod(shape)

    def written(keep: np.ufunc, nobody: int) -> Exp:
        writer = np.full(size + 1, nobody)
        keep.at(writer, targets.ravel(), np.arange(grad.size))
        found = grad.ravel()[np.clip(writer[:-1], 0, grad.size - 1)]
        return ops.where(writer[:-1] != nobody, found, 0).reshape(shape)

    yield OVERWRITES, partial(written, np.maximum, -1)
    yield OVERWRITES, partial(written, np.minimum, grad.size)
