"""Which tensors of an expression a gradient could reach.

That depends only on the expression's structure, so it is kept with its program.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from shadowref.core import late, ops
from shadowref.core.dtypes import is_float
from shadowref.core.families import indices_of, step_of
from shadowref.core.graph import postorder_of_all
from shadowref.core.tracking.notes import Flow

if TYPE_CHECKING:
    from shadowref.core.exp import Exp

_SKIP_THEIR_FIRST = ops.where, ops.right
_ADDITIONS = ops.plus, ops.minus


def differentiable_operands(node: Exp) -> Sequence[Exp]:
    """List the operands to which a node can hand a gradient."""
    step = step_of(node)
    if step in ops.STEP_FUNCTIONS or type(node) is late.StopGradientExp:
        return ()
    operands = node._operands[step in _SKIP_THEIR_FIRST :]
    floats = [e for e in operands if e.size and is_float(e.dtype)]
    for _, index, _ in indices_of(node):
        floats[:] = _without_one(floats, index)
    return floats


def _without_one(nodes: list[Exp], node: Exp) -> list[Exp]:
    """One node may be both the index and the data."""
    place = next((n for n, e in enumerate(nodes) if e is node), len(nodes))
    return nodes[:place] + nodes[place + 1 :]


class _Reach(NamedTuple):
    """Sets of nodes below one node, as the bits of integers."""

    direct: int = 0
    in_gradient: int = 0
    #: Those that it only scales, casts or adds to, as a step does to weights.
    scaled: int = 0
    added_to: int = 0
    computes: bool = False


def _reach(node: Exp, below: list[_Reach]) -> _Reach:
    direct = in_gradient = added_to = 0
    computes = not node._only_moves()
    for operand in below:
        direct |= operand.direct
        in_gradient |= operand.in_gradient
        added_to |= operand.added_to
        computes |= operand.computes
    if node._is_a_gradient:
        return _Reach(0, direct | in_gradient, computes=True)
    scaled = 0
    for operand in _scaled_operands(node, below):
        scaled |= operand.scaled
    added_to |= scaled if step_of(node) in _ADDITIONS else 0
    return _Reach(direct, in_gradient, scaled, added_to, computes)


def _scaled_operands(node: Exp, below: list[_Reach]) -> list[_Reach]:
    """In ``w * decay - g`` that is ``w``. In a residual ``g - x``, it is not ``x``."""
    step = step_of(node)
    if step is ops.minus:
        return below[: is_float(node._operands[0].dtype)]
    is_scaling = step is ops.mul and any(e.size == 1 for e in node._operands)
    is_cast = type(node) is late.TypecastExp
    is_kept = step is ops.plus or is_scaling or is_cast or node._only_moves()
    return below if is_kept else []


def _reaches(roots: list[Exp], places: dict[Exp, int]) -> dict[Exp, _Reach]:
    """Each is dropped after its last use, or a long chain would take O(n²) memory."""
    order = postorder_of_all(roots, differentiable_operands)
    operands = [differentiable_operands(node) for node in order]
    uses = Counter(chain(roots, *operands))
    reaches: dict[Exp, _Reach] = {}
    for node, own in zip(order, operands, strict=True):
        if node in places:
            reaches[node] = _Reach(1 << places[node], scaled=1 << places[node])
            continue
        reaches[node] = _reach(node, [reaches[operand] for operand in own])
        for operand in own:
            uses[operand] -= 1
            if not uses[operand]:
                del reaches[operand]
    return reaches


def flows_into(roots: list[Exp], tensors: list[Any], nodes: list[Exp]) -> list[Flow]:
    """Work out the flow into each root. ``nodes`` has all of theirs, in any order."""
    scalars = [n for n, node in enumerate(nodes) if type(node) is late.ScalarExp]
    leaves = [*tensors, *[nodes[n] for n in scalars]]
    reaches = _reaches(roots, {leaf: place for place, leaf in enumerate(leaves)})

    def fields(root: Exp) -> tuple[Any, ...]:
        reach = reaches[root] if is_float(root.dtype) else _Reach()
        count, read = len(tensors), reach.direct | reach.in_gradient
        added_to = _bits(reach.added_to, count)
        return (
            _bits(reach.direct, count),
            _bits(read, count),
            tuple(n for n in added_to if tensors[n].shape == root.shape),
            tuple(scalars[n] for n in _bits(read >> count, len(scalars))),
            bool(reach.in_gradient),
            not reach.computes,
        )

    # Equal flows become one object, which lets their results share a record.
    every = list(map(fields, roots))
    distinct = {found: Flow(*found) for found in every}
    return [distinct[found] for found in every]


def _bits(number: int, count: int) -> tuple[int, ...]:
    """List which of the lowest ``count`` bits are set."""
    digits = f"{number:b}"[::-1][:count]
    return tuple([place for place, digit in enumerate(digits) if digit == "1"])
