"""Evaluating a whole expression with NumPy, carrying error bounds up the tree.

It calls neither ``_at`` nor a back end, so it can judge them all.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded, joined, moved
from shadowref.casekit.bounds.choices import for_any_choice
from shadowref.casekit.bounds.passing import StandIn, loosely_rounded, passed_on
from shadowref.casekit.bounds.rules import STRICT, Rules
from shadowref.casekit.bounds.steps import stored
from shadowref.casekit.nodes import at_its_kink
from shadowref.core import DType, Exp, Shape, Tensor
from shadowref.core.dtypes import float_format, is_float
from shadowref.core.families import indices_of
from shadowref.core.graph import postorder, replaced

#: Elements in a slab. A bound takes dozens of temporaries, which should stay in cache.
_SLAB = 2**17
_FEWEST_SLABS, _MOST_THREADS = 4, 8


@dataclass(frozen=True)
class Known:
    """What a bound may use: ``known[operand]`` and ``known.rules``."""

    rules: Rules
    results: dict[Exp, Bounded]

    def __getitem__(self, operand: Exp) -> Bounded:
        return self.results[operand]

    def optional(self, operand: Exp | None) -> Bounded | None:
        """Look up an operand that may be absent."""
        return None if operand is None else self.results[operand]

    def by_channel(self, vector: Exp | None, shape: Shape) -> Bounded | None:
        """Look up an optional vector, in a shape in which it broadcasts."""
        found = self.optional(vector)
        return found and moved(found, lambda array: array.reshape(shape))

    def of_formulas(
        self, formulas: Callable[..., Any], *operands: Bounded
    ) -> list[Bounded]:
        """Bound what ``formulas`` builds from stand-ins for the operands."""
        given: dict[Exp, Bounded] = {
            StandIn(x.value.shape, x.dtype): x for x in operands
        }
        return [_evaluated(root, self.rules, dict(given)) for root in formulas(*given)]

    def of_formula(self, formula: Callable[..., Exp], *operands: Bounded) -> Bounded:
        """Do the same for one expression."""
        return self.of_formulas(lambda *given: [formula(*given)], *operands)[0]


BoundFunction: TypeAlias = Callable[[Any, Known], Bounded]


@dataclass(frozen=True)
class Bound:
    """How to evaluate one class of node, and its subclasses."""

    function: BoundFunction
    #: The node works along its last so many axes, and on each index of the others
    #: alone. If that is given, a large node is evaluated a slab at a time.
    core_axes: int | None
    #: Whether a kernel may multiply the node's operands by something first.
    scales: Callable[[Any], bool]
    #: Whether several elements of its index operand bear on one of its own.
    scatters: bool
    #: Whether the function itself allows for an index that rounding may decide.
    judges_its_index: bool


_BOUNDS: dict[type, Bound] = {}


def bound(
    cls: type[Exp],
    *,
    core_axes: int | None = None,
    scales: Callable[[Any], bool] = lambda node: False,
    scatters: bool = False,
    judges_its_index: bool = False,
) -> Callable[[BoundFunction], BoundFunction]:
    """Register, in the ``cases.py`` beside ``cls``, the function that bounds it."""

    def register(function: BoundFunction) -> BoundFunction:
        _BOUNDS[cls] = Bound(function, core_axes, scales, scatters, judges_its_index)
        return function

    return register


@bound(Tensor)
def _leaf(node: Tensor, known: Known) -> Bounded:
    # A copy, so that the expectation outlives a saver that overwrites this tensor.
    return bounded(np.array(node.numpy(), node.dtype, order="C"))


def expected(
    root: Exp, rules: Rules = STRICT, instead: Mapping[Exp, Array] | None = None
) -> Bounded:
    """Return the value of ``root`` for today's operands, with its error bound.

    ``instead`` gives other elements for some of the tensors.
    """
    given = {leaf: bounded(array) for leaf, array in (instead or {}).items()}
    rules = replace(rules, any_form=root._is_a_gradient and not rules.strict)
    if rules.intermediates is not None:
        rules = replace(rules, may_overflow=_is_in_range(root, rules.intermediates))
    if rules.any_form:
        root = replaced(root, dict(filter(None, map(at_its_kink, postorder(root)))))
    with np.errstate(all="ignore"):
        result = replace(stored(_evaluated(root, rules, given)), summands=None)
        return _in_any_form(result, root) if rules.any_form else result


def _is_in_range(root: Exp, dtype: DType) -> bool:
    """Tell whether ``dtype`` reaches about as far as the result's own."""
    reach = float_format(dtype).max_exponent
    return not is_float(root.dtype) or float_format(root.dtype).max_exponent <= reach


def _in_any_form(gradient: Bounded, root: Exp) -> Bounded:
    """Allow for algebra, which keeps neither the sign of a zero nor an infinity.

    ``g * (p - 1)`` and ``g * p - g`` are both right, but differ if ``g`` is infinite.
    """
    result = replace(gradient, either_zero=np.asarray(gradient.value == 0))
    leaves = (e for e in postorder(root) if isinstance(e, Tensor) and is_float(e.dtype))
    has_infinity = any(np.isinf(leaf.numpy()).any() for leaf in leaves)
    return result.unspecified_where(
        ~np.isfinite(result.value) if has_infinity else np.isinf(result.value)
    )


def has_vast_empty_node(root: Exp) -> bool:
    """Tell whether some node is empty, but has other axes that are vast.

    The shape ``(2**40, 0)`` takes no memory, until something loops over its rows.
    """
    empty = (node for node in postorder(root) if not node.size)
    return any(math.prod(filter(None, node.shape)) > 2**16 for node in empty)


def _evaluated(root: Exp, rules: Rules, results: dict[Exp, Bounded]) -> Bounded:
    nodes = postorder(root)
    readers = Counter(operand for node in nodes for operand in node._operands)
    scaled = _scaled_later(nodes)
    rounded = set() if rules.intermediates is None else passed_on(nodes, rules)
    for node in nodes:
        if node not in results:
            own = replace(rules, scaled=True) if node in scaled else rules
            results[node] = _at_any_index(node, Known(own, results))
            if node in rounded:
                results[node] = loosely_rounded(results[node], rules)
        for operand in node._operands:
            readers[operand] -= 1
            if not readers[operand]:
                del results[operand]
    return results[root]


def _scaled_later(nodes: list[Exp]) -> set[Exp]:
    """Find the nodes on whose way to the root something multiplies."""
    scaled: set[Exp] = set()
    for node in reversed(nodes):
        if node._operands and (node in scaled or _bound_for(node).scales(node)):
            scaled.update(node._operands)
    return scaled


def _bound_for(node: Exp) -> Bound:
    # A user's subclass may compute something else, so it inherits no bound.
    if isinstance(node, Tensor) or type(node).__module__.startswith("shadowref."):
        for cls in type(node).__mro__:
            if cls in _BOUNDS:
                return _BOUNDS[cls]
    raise TypeError(f"no error bound is known for {type(node).__name__}")


def _at_any_index(node: Exp, known: Known) -> Bounded:
    """Allow for an index operand that rounding may decide."""
    index = next((e for _, e, _ in indices_of(node)), None)
    if index is None or known[index].is_exact or _bound_for(node).judges_its_index:
        return _in_slabs(node, known)

    def at(exact: Bounded) -> Bounded:
        operands = {e: known[e] for e in node._operands} | {index: exact}
        return _in_slabs(node, Known(known.rules, operands))

    adds_up = _bound_for(node).scatters
    return for_any_choice(
        at, replace(known[index], choices=()) if adds_up else known[index]
    )


def _whole(node: Exp, known: Known) -> Bounded:
    with np.errstate(all="ignore"):  # overflow and NaN are results, not warnings
        return _bound_for(node).function(node, known)


def _in_slabs(node: Exp, known: Known) -> Bounded:
    core = _bound_for(node).core_axes
    slabs = max(e.size for e in (node, *node._operands)) // _SLAB
    if core is None or node.ndim <= core or slabs < _FEWEST_SLABS or not node.size:
        return _whole(node, known)
    axis = max(range(-node.ndim, -core), key=lambda a: min(node.shape[a], slabs))
    extent = node.shape[axis]
    step = -(-extent // slabs)

    def slab(start: int) -> Bounded:
        key = (..., slice(start, start + step), *[slice(None)] * (-1 - axis))
        parts = {
            e: known[e][key] if e.ndim >= -axis and e.shape[axis] > 1 else known[e]
            for e in node._operands
        }
        shape = list(node.shape)
        shape[axis] = min(step, extent - start)
        part = node._over(*node._operands, shape=tuple(shape), size=math.prod(shape))
        return _whole(part, Known(known.rules, parts))

    threads = min(os.cpu_count() or 1, _MOST_THREADS)  # NumPy drops the GIL
    with ThreadPoolExecutor(threads) as pool:
        return joined(list(pool.map(slab, range(0, extent, step))), axis)
