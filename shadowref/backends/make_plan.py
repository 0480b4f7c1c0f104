"""``make_plan``: mshadow's view of an expression, and how it is going to run."""

import math
import operator
from collections import Counter
from functools import cached_property

from shadowref.backends import selection
from shadowref.backends.cuda.source import unattached_machine
from shadowref.backends.evaluate import is_branch
from shadowref.core import BackendError, Call, Exp, Operand, Scalar, trees
from shadowref.core.exp import common_device
from shadowref.core.families import MultiOutputExp
from shadowref.core.graph import describe
from shadowref.core.indices import unravel
from shadowref.planning.graph import Graph, Pass
from shadowref.planning.pipeline import stages
from shadowref.planning.printing import layout_name, text_of
from shadowref.planning.program import Extra, Program
from shadowref.planning.structure import template

_SHOWN_PASSES = 12
_KEPT = "kept, because it depends only on constants"


class Plan:
    """A description of how an expression will be evaluated. Print it to read it.

    Evaluation is a sequence of *passes*. Each pass is a loop that fills one array,
    either a result or a temporary, and computes as many operations as it can along the
    way, which is called *fusing* them. As in mshadow, a plan also presents the
    expression as a 2-D matrix, whose elements :meth:`eval` computes.

    Attributes
    ----------
    exp : Exp
        The expression, or the first of several.
    shape : (int, int)
        The shape of the 2-D matrix. The expression's last axis gives the columns, and
        all its other axes are flattened into the rows.
    num_passes : int
        How many passes the fast back end makes, those that give the results included.
    temporary_bytes : int
        The total size of the temporary arrays. It leaves out each thread's scratch
        memory, which is a few cache-sized blocks.
    steps : dict of str
        The graph as it was ``"written"``, and then after each step of the planner, as
        text: ``"lower"``, ``"merge"``, ``"narrow"``, ``"pack"``, ``"hoist"``,
        ``"fuse"``, ``"layouts"`` and ``"allocate"``. :doc:`/architecture` says what
        each does.
    """

    def __init__(self, exp: Operand, *more: Operand) -> None:
        call, given = Call("make_plan"), (exp, *more)
        leaves = trees.leaves(given, lambda x: x is given or is_branch(x))
        names = ["e", *(f"argument {n}" for n in range(2, len(leaves) + 1))]
        roots = list(map(call.operand, names, leaves)) or [call.operand("e", [])]
        self.exp = roots[0]
        *leading, last = self.exp.shape or (1,)
        self.shape = (math.prod(leading), last)
        device = common_device(roots) or "cpu"
        first = Graph.of(template(roots), device, packs=device == "cpu")
        self._stages = {"written": first, **dict(stages(first))}
        self._graph = self._stages["allocate"]
        self._passes, program = self._graph.passes, Program(self._graph)
        self._extras = dict(zip(self._passes, _extras(program, device), strict=True))
        extras = [extra for own in self._extras.values() for extra in own]
        temporaries: list[Exp | Extra] = [
            p.root for work in self._passes for p in work.outputs if p.result is None
        ]
        temporaries += extras
        self.num_passes = len(self._passes) + sum(extra.is_a_pass for extra in extras)
        self.temporary_bytes = sum(t.size * t.dtype.itemsize for t in temporaries)
        self._temporaries = len(temporaries)

    @cached_property
    def steps(self) -> dict[str, str]:
        """The graph after each step of the planner, as text."""
        return {name: text_of(graph) for name, graph in self._stages.items()}

    def eval(self, y: int, x: int) -> Scalar:
        """Compute the element in row ``y`` and column ``x``, in pure Python."""
        y, x = operator.index(y), operator.index(x)
        if not (0 <= y < self.shape[0] and 0 <= x < self.shape[1]):
            raise IndexError(f"({y}, {x}) is outside a plan of shape {self.shape}")
        return self.exp.at(*unravel(y * self.shape[1] + x, self.exp.shape))

    def __repr__(self) -> str:
        count, spare = self.num_passes, self._temporaries
        lines = [
            f"{count} pass{'es' * (count != 1)}, {spare or 'no'} "
            f"temporar{'y' if spare == 1 else 'ies'}"
            + (f" ({self.temporary_bytes:,} bytes)" if spare else "")
        ]
        lines += [
            f"prepared {n}: {describe(node)} -> {_KEPT}"
            for n, node in enumerate(self._graph.prepared.values(), 1)
        ][:_SHOWN_PASSES]
        numbers = {work: n for n, work in enumerate(self._passes, 1)}
        *earlier, last = self._passes
        for work in earlier[: _SHOWN_PASSES - 1]:
            lines += self._described(work, numbers)
        if len(numbers) > _SHOWN_PASSES:
            lines.append(f"... {len(numbers) - _SHOWN_PASSES} more passes ...")
        return "\n".join(lines + self._described(last, numbers))

    def _described(self, work: Pass, numbers: dict[Pass, int]) -> list[str]:
        names = Counter(node._label() for node in work.fused if node._operands)
        fused = [name if n == 1 else f"{name} x{n}" for name, n in names.items()]
        layouts = [
            f"  layout: {layout_name(self._graph, output)}"
            for output in work.outputs
            if output.result is None
        ]
        sources = {
            output.gives: f"pass {n}"
            for p, n in numbers.items()
            for output in p.outputs
            if p.fused
        }
        sources |= {e: f"prepared {n}" for n, e in enumerate(self._graph.prepared, 1)}
        inputs = [sources.get(node) or describe(node) for node in work.inputs]
        return [
            f"pass {numbers[work]}: {_destination(work)}",
            *(f"  and: {_destination(sibling)}" for sibling in work.siblings),
            f"  fuses: {', '.join(fused) or 'nothing'}",
            f"  reads: {', '.join(inputs) or 'nothing'}",
            *dict.fromkeys(layouts),
            *(
                f"  stores {extra.dtype}[{extra.size}]: {extra.purpose}"
                + ", which is a pass too" * extra.is_a_pass
                for extra in self._extras[work]
            ),
        ]


def _destination(work: Pass) -> str:
    temporary = "a temporary, because " * (work.result is None)
    root = work.root
    output = root._output if isinstance(root, MultiOutputExp) else "result"
    name = "" if output == "result" else f" ({output})"
    return f"{describe(root)}{name} -> {temporary}{work.reason}"


def _extras(program: Program, device: str) -> list[list[Extra]]:
    """Ask the back end what each pass stores for itself."""
    try:
        machine = (
            unattached_machine() if device == "cuda" else selection.machine("cython")
        )
        assert machine is not None
        return machine.extras(program)
    except BackendError:  # it cannot run this, and so will store nothing
        return [[] for _ in program.steps]


def make_plan(e: Operand, *more: Operand) -> Plan:
    """Work out how an expression will be evaluated, without evaluating it.

    Parameters
    ----------
    e, *more : Exp or array_like
        One expression, or several to plan together as :func:`evaluate` would run them.

    Returns
    -------
    Plan
        Print it to see the loops (*passes*) that will run, the operations that are
        fused into each, and the temporary arrays. Its ``eval(y, x)`` computes one
        element of the expression flattened to 2-D.

    Examples
    --------
    >>> x = sr.Tensor.zeros((4, 4))
    >>> sr.make_plan(sr.softmax(x @ x + 1))
    2 passes, 1 temporary (64 bytes)
    pass 1: plus float32[4, 4] -> a temporary, because it ends the maps after a layer
      fuses: dot, plus
      reads: Tensor float32[4, 4]
      layout: row-major
    pass 2: softmax float32[4, 4] -> the result
      fuses: softmax
      reads: pass 1
    """
    return Plan(e, *more)
