"""Backpropagation: the chain rule, from a result down to what it was made of."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from shadowref.autodiff.adjoints import Gradients, narrowed, total
from shadowref.autodiff.patches import Patch, are_worth_joining, is_box, joined
from shadowref.core import Call, Exp, Tensor, ops
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import for_arithmetic, is_float
from shadowref.core.families import OwnRuleExp, SlicingExp
from shadowref.core.graph import postorder
from shadowref.core.origins import base_of
from shadowref.core.scaled import ScaledExp
from shadowref.core.tracking.flows import differentiable_operands


def operands_of(node: Exp) -> Sequence[Exp]:
    """List what a node was built from. ``h * 2`` may be a copy of ``h``, rescaled."""
    if isinstance(node, ScaledExp) and node._scaling:
        return [node._scaling[0]]
    return node._operands


def backpropagate(
    nodes: list[Exp], cotangent: Exp, targets: Collection[Exp]
) -> dict[Exp, Exp]:
    """Return the gradient at those ``targets`` that the last of ``nodes`` depends on.

    ``nodes`` has each node after its operands. Going backwards, a node is therefore
    reached only when all its readers have handed it their shares.
    """
    needed = _above(nodes, targets)
    shares: dict[Exp, list[Exp]] = defaultdict(list)
    if nodes[-1] in needed:
        shares[nodes[-1]].append(cotangent)
    #: The slices of each node, with their gradients. They wait, as they may be many.
    slices: dict[Exp, list[tuple[SlicingExp, Exp]]] = defaultdict(list)
    found = {}
    for node in reversed(nodes):
        if node in slices:
            shares[node] += _shares_of_slices(slices.pop(node), node)
        if node not in shares:
            continue
        grad = total(shares.pop(node))
        if node in targets:
            found[node] = grad
        if needed.isdisjoint(operands_of(node)):
            continue
        if isinstance(node, OwnRuleExp):
            _refuse_unlisted(node, targets)
        if isinstance(node, SlicingExp) and node._is_built_in and is_box(node._taken):
            slices[node.src].append((node, grad))
            continue
        for operand, share in _shares_of_operands(node, grad):
            if operand in needed:
                shares[operand].append(narrowed(share, operand.dtype))
    return found


def _shares_of_slices(slices: list[tuple[SlicingExp, Exp]], src: Exp) -> list[Exp]:
    patches = [Patch(node._taken, grad) for node, grad in slices]
    is_refused = any(node._gradient_refusal for node, _ in slices)
    if are_worth_joining(patches, src.size) and not is_refused:
        return [joined(patches, src.shape)]
    return [share for pair in slices for _, share in _shares_of_operands(*pair)]


def _above(nodes: list[Exp], targets: Collection[Exp]) -> set[Exp]:
    """Find the nodes through which a gradient can reach a target."""
    found: set[Exp] = set()
    for node in nodes:
        leads_there = node in targets or not found.isdisjoint(operands_of(node))
        if leads_there and node.size and is_float(node.dtype):
            found.add(node)
    return found


def _shares_of_operands(node: Exp, grad: Exp) -> Iterator[tuple[Exp, Exp]]:
    operands = operands_of(node)
    shares: Gradients = ()
    if node._gradient_refusal:
        raise NotImplementedError(node._gradient_refusal)
    if isinstance(node, ScaledExp) and node._scaling:
        shares = [ops.mul(grad, node._scaling[1])]
    elif not node._is_built_in:
        shares = _users_rule(node, grad)
    elif rule := getattr(_rules_beside(type(node).__module__), "vjp", None):
        operands, shares = node._with_gaps(operands), rule(node, grad)
    for operand, share in zip(operands, shares, strict=bool(shares)):
        if operand is not None and share is not None:
            yield operand, share


@functools.cache
def _rules_beside(module: str) -> ModuleType:
    return import_module(f"{module.rpartition('.')[0]}.gradient")


def _users_rule(node: Exp, grad: Exp) -> Gradients:
    name, operands = type(node).__name__, node._operands
    if not hasattr(node, "_vjp"):
        raise TypeError(
            f"grad: {name} has no gradient. Give it a method _vjp(self, cotangent) "
            "that returns an expression for each operand, or wrap it in stop_gradient."
        )
    return checked_shares(f"{name}._vjp", node._vjp(grad), operands)


def checked_shares(rule: str, given: Any, operands: Sequence[Exp]) -> Gradients:
    """Check what a user's rule has returned."""
    shares = list(given) if isinstance(given, list | tuple) else [given]
    if given is None:
        raise TypeError(f"{rule} returned None. For zeros, return [None].")
    if len(shares) != len(operands):
        raise TypeError(
            f"{rule} returned {len(shares)} gradients for {len(operands)} "
            "operands. Return one for each, in the order in which they were stored."
        )
    return [
        None
        if share is None
        else Call(rule).shaped(f"gradient {n}", share, e.shape, "its operand's")
        for n, (share, e) in enumerate(zip(shares, operands, strict=True), 1)
    ]


def _refuse_unlisted(node: OwnRuleExp, targets: Collection[Exp]) -> None:
    """A rule says nothing of what the result reads beside the listed operands."""
    stopped, *listed = node._operands
    ends = set(listed)
    tensors = {e for e in listed if isinstance(e, Tensor)}
    below = postorder(
        stopped._operands[0], lambda e: () if e in ends else differentiable_operands(e)
    )
    for e in below:
        is_listed = e in ends or (isinstance(e, Tensor) and base_of(e) in tensors)
        if e in targets and not is_listed:
            raise ValueError(
                f"grad: the result of {node._label()} reads something in wrt that is "
                "not among its operands. "
                "List it there, or wrap it in sr.stop_gradient."
            )


def through(
    formula: Callable[..., Exp], operands: Sequence[Exp | None], grad: Exp
) -> Gradients:
    """Differentiate ``formula(*operands)``, for a rule that has nothing shorter."""
    # Stand-ins tell two uses of one operand apart, and end the walk.
    stand_ins = [None if e is None else ops.identity(e) for e in operands]
    ends = {e for e in stand_ins if e is not None}
    result = formula(*stand_ins)
    nodes = postorder(result, lambda node: () if node in ends else operands_of(node))
    found = backpropagate(nodes, in_dtype(grad, for_arithmetic(result.dtype)), ends)
    return [None if e is None else found.get(e) for e in stand_ins]
