"""Refusing an expression that an update has overtaken.

An *update* is an assignment that reads its own target, such as ``w -= g``. Operands are
read at evaluation, so an expression that was built before one would see the new values.
That is what its author wants if it updates ``w`` again, or is evaluated on its own. It
is nearly always a mistake in an assignment to another tensor, or in a gradient, a loss,
a lookup or random numbers that have not been evaluated yet.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from shadowref.core.exp import Exp, Kind
from shadowref.core.families import ReshapingExp, TransposingExp, covering, narrowing
from shadowref.core.graph import describe, postorder, postorder_of_all
from shadowref.core.selections import Selection, as_range, hull, whole
from shadowref.core.tracking.history import NEVER, clock
from shadowref.core.tracking.notes import known_memory, region_of
from shadowref.core.tracking.regions import Region


@dataclass(eq=False)
class Mark:
    """What a gradient, its loss and a snapshot carry. See :func:`as_snapshot`."""

    time: int
    is_evaluated: bool = False
    #: Whether ``g *= 2`` has built on it, and that result has not been used.
    is_rebound: bool = False
    #: For a snapshot: what to call it, and the remedy if it is overtaken.
    words: tuple[str, str] | None = None

    def __post_init__(self) -> None:
        clock.has_marks = True


def as_snapshot(node: Exp, name: str, remedy: str) -> None:
    """Mark what users take to have been computed at once, as ``t[index]`` in NumPy."""
    node._set(_mark=Mark(clock.now, words=(name, remedy)))


def is_overtaken(tensor: Any, built_at: int, targets: Sequence[Region] = ()) -> bool:
    """Tell whether a later update has changed a tensor, other than at ``targets``."""
    region = region_of(tensor)
    memory = region.history().memory
    if memory is None and tensor._device == "cpu":
        memory = known_memory(tensor._data)
    return memory is not None and any(
        update.time > built_at
        and update.region.overlaps(region)
        and not any(map(update.region.overlaps, targets))
        for update in memory.updates
    )


def is_view(node: Exp) -> bool:
    """Tell whether NumPy would give a view here, which shows later writes too."""
    return node.kind is Kind.RVALUE or isinstance(node, ReshapingExp | TransposingExp)


def reads_of(root: Exp) -> Iterator[tuple[Any, int]]:
    """Yield the part of each tensor that is read, and when its reader was built."""
    wanted: dict[Exp, tuple[Selection, int]] = {root: (whole(root), NEVER)}
    for node in reversed(postorder(root)):
        if node not in wanted or not node.size:
            continue
        part, built_at = wanted.pop(node)
        if node._sign().layout is not None:
            ranges = map(as_range, part)
            yield node[tuple(slice(r.start, r.stop, r.step) for r in ranges)], built_at
            continue
        built_at = built_at if is_view(node) else min(built_at, node._built_at)
        needs, _ = narrowing(node, covering(node, part))
        for operand, needed in zip(node._operands, needs, strict=True):
            if needed is not None and all(needed):
                other, time = wanted.get(operand, (needed, built_at))
                wanted[operand] = tuple(map(hull, needed, other)), min(time, built_at)


def check_assignment(
    root: Exp, tensors: list[Any], oldest: int, targets: Sequence[Region]
) -> None:
    """Refuse to assign an expression whose operand was updated after it was built."""
    if not any(is_overtaken(tensor, oldest, targets) for tensor in tensors):
        return
    for part, built_at in reads_of(root):
        if is_overtaken(part, built_at, targets):
            raise RuntimeError(
                f"the right side reads a {describe(part)} that was updated after that "
                "expression was built, so it would see the new values. Evaluate what "
                "you need before the first update, as in gs = sr.evaluate(*gs) or "
                "scale = scale.eval(). If the new values are wanted, build it again."
            )


def check_marks(roots: list[Exp]) -> list[Mark]:
    """Refuse a marked node that was overtaken before its first evaluation.

    Return the marks to pass to :func:`note_evaluated`. A loss inside its own gradient
    does not count, since nobody gets to see its value.
    """
    nodes = postorder_of_all(roots, lambda e: () if e._is_a_gradient else e._operands)
    rebound = [node._rebinds for node in nodes]
    marked = [(node, node._mark) for node in nodes if node._mark is not None]
    for node, mark in marked:
        if mark.is_rebound and mark not in rebound:
            raise RuntimeError(
                "this gradient is lazy, so `g *= scale` or the like did not change it, "
                "and only gave the name g a new expression. Evaluate the gradients "
                "first, as in gs = sr.evaluate(*gs), or write gs = [g * scale for g "
                "in gs]."
            )
        if not mark.is_evaluated and mark.time < clock.last_update:
            if mark.words is None:
                _check_weights(node, mark.time)
            else:
                _check_snapshot(node, mark.time, *mark.words)
    return [mark for _, mark in marked]


def _check_snapshot(node: Exp, time: int, name: str, remedy: str) -> None:
    for part, _ in reads_of(node):
        if is_overtaken(part, time):
            raise RuntimeError(
                f"{name} is lazy, and a {describe(part)} that it reads was updated "
                f"before it was evaluated, so it would see the new values. {remedy}"
            )


def _check_weights(node: Exp, time: int) -> None:
    for part, _ in reads_of(node):
        if region_of(part).history().is_differentiated and is_overtaken(part, time):
            raise RuntimeError(
                f"this {'gradient' if node._is_a_gradient else 'loss'} is lazy, and a "
                f"{describe(part)} that it reads was updated after grad was called, so "
                "it would see the new values. Evaluate the loss and the gradients "
                "before any update: loss, gs = sr.evaluate(loss, sr.grad(loss, ws)), "
                "or use sr.value_and_grad."
            )


def note_evaluated(marks: list[Mark]) -> None:
    """From now on, evaluating these again is taken to be on purpose."""
    for mark in marks:
        mark.is_evaluated, mark.is_rebound = True, False
