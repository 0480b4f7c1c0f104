"""Evaluating a whole expression with NumPy, carrying error bounds up the tree.

This is a third implementation. It calls neither ``_at`` nor a back end, so it can
judge them both.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from shadowref.core import Exp, Tensor
from shadowref.core.graph import postorder
from shadowref.testing._bounded import Bounded, bounded
from shadowref.testing._rules import STRICT, Rules


@dataclass(frozen=True)
class Known:
    """What a bound may use: ``known[operand]`` and ``known.rules``."""

    rules: Rules
    results: dict[Exp, Bounded]

    def __getitem__(self, operand: Exp) -> Bounded:
        return self.results[operand]

    def of_formulas(
        self, formulas: Callable[..., Any], *operands: Bounded
    ) -> list[Bounded]:
        """Bound what ``formulas`` builds from stand-ins for the operands."""
        given: dict[Exp, Bounded] = {Tensor(x.value): x for x in operands}
        return [
            _evaluated(root, Known(self.rules, dict(given)))
            for root in formulas(*given)
        ]

    def of_formula(self, formula: Callable[..., Exp], *operands: Bounded) -> Bounded:
        """Do the same for one expression."""
        return self.of_formulas(lambda *given: [formula(*given)], *operands)[0]


BoundFunction: TypeAlias = Callable[[Any, Known], Bounded]


@dataclass(frozen=True)
class Bound:
    """How to evaluate one class of node, and its subclasses."""

    cls: type[Exp]
    function: BoundFunction


def bound(cls: type[Exp]) -> Callable[[BoundFunction], Bound]:
    """Declare, in the ``cases.py`` beside ``cls``, the function that bounds it."""
    return lambda function: Bound(cls, function)


def expected(root: Exp, rules: Rules = STRICT) -> Bounded:
    """Return the value of ``root`` for today's operands, with its error bound."""
    return _evaluated(root, Known(rules, {}))


def is_hollow(root: Exp) -> bool:
    """Tell whether some node is empty, but has other axes that are vast.

    The shape ``(2**40, 0)`` takes no memory, until something loops over its rows.
    """
    empty = (node for node in postorder(root) if not node.size)
    return any(math.prod(filter(None, node.shape)) > 2**16 for node in empty)


def _evaluated(root: Exp, known: Known) -> Bounded:
    nodes = postorder(root)
    readers = Counter(operand for node in nodes for operand in node._operands)
    with np.errstate(all="ignore"):  # overflow and NaN are results, not warnings
        for node in nodes:
            if node not in known.results:
                known.results[node] = _bound_for(node)(node, known)
            for operand in node._operands:
                readers[operand] -= 1
                if not readers[operand]:
                    del known.results[operand]
    return known[root]


def _leaf(node: Tensor, known: Known) -> Bounded:
    # A copy, so that the expectation outlives a saver that overwrites this tensor.
    return bounded(np.array(node.numpy(), node.dtype, order="C"))


def _bound_for(node: Exp) -> BoundFunction:
    if isinstance(node, Tensor):
        return _leaf
    folder = type(node).__module__.rpartition(".")[0]
    if folder.startswith("shadowref.expr."):
        for item in vars(import_module(f"{folder}.cases")).values():
            if isinstance(item, Bound) and isinstance(node, item.cls):
                return item.function
    raise TypeError(f"no error bound is known for {type(node).__name__}")
