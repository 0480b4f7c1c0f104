"""``Graph``: what each step of the planner takes and returns.

It holds no address and no number. Its memory is *buffers*, which are numbered: first
the tensors that it reads, then its results, then what is prepared from constants, and
last its temporaries. Each run is given the addresses of all but the temporaries.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shadowref.core import Exp, Kind, Placeholder
from shadowref.core.graph import over_copies, postorder_of_all
from shadowref.core.layout import Layout, dense_layout
from shadowref.planning.aliasing import Aliasing
from shadowref.planning.structure import scan


@dataclass(frozen=True, eq=False)
class Pass:
    """One trip over the elements of ``root``.

    At most one of its nodes has a *kernel*: a loop of its own, as a product has. The
    nodes below that one are its *prologue*, and the maps above it are its *epilogue*.
    """

    root: Exp
    #: Why it is not fused into its readers.
    reason: str
    #: The nodes that it computes, each after its operands and ``root`` last.
    fused: list[Exp]
    #: The tensors and earlier passes' nodes that it reads.
    inputs: list[Exp]
    #: Which result it gives, or ``None`` if it fills a temporary.
    result: int | None = None
    #: 1 to add its elements to the destination, and -1 to subtract them from it.
    sign: int = 0
    #: Whether the destination already holds the first operand of its ``UpdatingExp``.
    is_in_place: bool = False
    #: The transposes and reshapes above the root, if it writes through them.
    views: Exp | None = None
    #: The order of the destination's axes in which the elements then come. With none,
    #: the destination is row-major, and is seen in the shape of the root.
    axes: tuple[int, ...] | None = None
    #: The passes of the other outputs of its kernel, which it does too.
    siblings: tuple[Pass, ...] = ()

    @property
    def gives(self) -> Exp:
        """The node whose elements end up in memory."""
        return self.root if self.views is None else self.views

    @property
    def outputs(self) -> tuple[Pass, ...]:
        """This pass and its siblings. Each fills one buffer."""
        return (self, *self.siblings)

    def parts(self) -> tuple[list[Exp], Exp | None, list[Exp]]:
        """Return the nodes that do not read its kernel, the kernel, and the rest."""
        kernel = next((e for e in self.fused if e.kind is Kind.COMPLEX), None)
        before, after = [], {kernel: None}
        for node in self.fused:
            if any(operand in after for operand in node._operands):
                after[node] = None
            elif node is not kernel:
                before.append(node)
        return before, kernel, [e for e in after if e is not None and e is not kernel]


class Step(NamedTuple):
    """A pass, with its memory."""

    work: Pass
    #: Where each of its inputs lies.
    inputs: dict[Exp, Placeholder]
    #: For each of its outputs, where the root's elements go, in row-major order.
    outs: list[Placeholder]
    #: The temporaries that no later step reads.
    spent: list[int]


@dataclass(frozen=True, eq=False)
class Graph:
    """Some expressions, and all that the steps so far have decided about them."""

    roots: Sequence[Exp]
    #: Every node, each after its operands.
    nodes: list[Exp]
    device: str
    #: The layout of each buffer that is no temporary.
    given: list[Layout]
    first_result: int
    #: How each tensor lies against the destination, if that is not fresh memory.
    aliasing: Aliasing | None = None
    #: Whether the back end's products take packed operands, as the CPU's do.
    packs: bool = False

    # What the steps add.

    #: The leaves that stand for what is prepared once, with their formulas.
    prepared: Mapping[Exp, Exp] = field(default_factory=dict)
    #: In the order in which they run.
    passes: Sequence[Pass] = ()
    #: For each temporary that is not row-major, its axes from outermost to innermost.
    orders: Mapping[Exp, tuple[int, ...]] = field(default_factory=dict)
    steps: Sequence[Step] = ()

    @classmethod
    def of(
        cls,
        roots: Sequence[Exp],
        device: str,
        target: Layout | None = None,
        relations: Sequence[int] = (),
        *,
        packs: bool = False,
    ) -> Graph:
        """Start to plan ``roots`` into new memory on ``device``, or one into a target.

        With a ``target``, ``relations`` says how each tensor lies against it.
        """
        _, tensors, _, _ = scan(roots)
        given = [tensor._sign().layout for tensor in tensors]
        given += [target or dense_layout(e.shape, e.dtype, device) for e in roots]
        aliasing = None if target is None else Aliasing(tensors, relations)
        nodes = postorder_of_all(roots)
        return cls(roots, nodes, device, given, len(tensors), aliasing, packs)

    def rewritten(self, rewrite: Callable[[Exp, Exp], Exp]) -> Graph:
        """Return the graph with ``rewrite(node, copy)`` in the place of each node.

        ``copy`` is the node over its operands as they have been rewritten.
        """
        copies: dict[Exp, Exp] = {}
        for node in self.nodes:
            if (copy := rewrite(node, over_copies(node, copies))) is not node:
                copies[node] = copy
        return self.with_copies(copies)

    def with_copies(self, copies: Mapping[Exp, Exp]) -> Graph:
        """Return the graph whose roots are the copies of these, where they have any."""
        return self.with_roots([copies.get(root, root) for root in self.roots])

    def with_roots(self, roots: Sequence[Exp]) -> Graph:
        """Return the graph of other roots, which have the same values."""
        if all(new is old for new, old in zip(roots, self.roots, strict=True)):
            return self
        return replace(self, roots=roots, nodes=postorder_of_all(roots))

    def layout_of(self, work: Pass) -> Layout:
        """Describe the memory that a pass fills."""
        if work.result is not None:
            return self.given[self.first_result + work.result]
        node = work.gives
        return dense_layout(node.shape, node.dtype, self.device, self.orders.get(node))

    def edges(self) -> Iterator[Exp]:
        """Yield each node once for each node that reads it, and each root."""
        yield from self.roots
        for node in self.nodes:
            yield from node._operands
