"""Nesting the plans of one pass, which both fast back ends do in the same way.

An expression's folder gives each back end one of two functions:

- ``plan(node, *operands)`` takes its operands' plans and returns its own, which
  computes any elements that it is asked for. Plans nest, and so they fuse.
- ``launch(node, out, *operands)`` adds a *kernel*, which computes the whole node in an
  order of its own, and gives it to ``out``. That is for nodes of ``Kind.COMPLEX``.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from shadowref.core import Exp
from shadowref.core.families import Indices, MultiOutputExp, indices_of
from shadowref.planning.folders import module_beside
from shadowref.planning.graph import Pass


class PassBuilder:
    """A back end subclasses this. An instance is the ``out`` that ``launch`` gets."""

    #: The name of the back end, and of its file in each folder.
    backend: str
    file_name: str
    #: What ``plan`` and ``launch`` take before the node.
    context: tuple[Any, ...] = ()

    def __init__(self, work: Pass, inputs: dict[Exp, Any]) -> None:
        #: 1 if a product is to add itself to the destination, and -1 to subtract.
        self.sign = work.sign
        #: Whether the destination already holds what is to be updated.
        self.is_in_place = work.is_in_place
        self._work, self._plans = work, inputs
        self._before, self._kernel, self._epilogue = work.parts()

    @property
    def has_epilogue(self) -> bool:
        """Whether any maps stand between the kernel and memory."""
        return bool(self._epilogue)

    def add(self) -> None:
        """Add the whole pass to the program that the back end is building."""
        for node in self._work.fused:
            self._folder(node)  # which refuses a user's node, even an empty one
            for indices in indices_of(node):
                if indices.operand.size:
                    self.check(self._plans[indices.operand], indices, node._label())
        if not self._work.root.size:
            return
        self._nest(self._before)
        if self._kernel is None:
            self.store(self._plans[self._work.root])
        else:
            self._call(self._folder(self._kernel).launch, self._kernel, self)

    def epilogue(self, elements: Any) -> Any:
        """Nest the maps that follow the kernel over a plan of its ``elements``."""
        assert self._kernel is not None
        self._plans[self._kernel] = elements
        self._nest(self._epilogue)
        return self._plans[self._work.root]

    def save(self, elements: Any) -> None:
        """Store a plan of the kernel's elements, by way of the epilogue."""
        self.store(self.epilogue(elements))

    def _by_name(self, outs: list[Any]) -> dict[str, Any]:
        """Name the destinations of a kernel that has several outputs."""
        roots = [output.root for output in self._work.outputs]
        pairs = zip(roots, outs, strict=True)
        return {e._output: out for e, out in pairs if isinstance(e, MultiOutputExp)}

    def _nest(self, nodes: list[Exp]) -> None:
        for node in nodes:
            # An empty node is never read, so no folder has to think about it.
            self._plans[node] = (
                self._call(self._folder(node).plan, node)
                if node.size
                else self.empty(node)
            )

    def _call(self, function: Callable[..., Any], node: Exp, *out: Any) -> Any:
        operands = node._with_gaps([self._plans[e] for e in node._operands])
        return function(*self.context, node, *out, *operands)

    def _folder(self, node: Exp) -> ModuleType:
        return module_beside(node, self.file_name, self.backend)

    # What a back end defines.

    def check(self, plan: Any, indices: Indices, function: str) -> None:
        """Have an ``IndexError`` raised, if any of ``indices`` is not valid."""
        raise NotImplementedError

    def empty(self, node: Exp) -> Any:
        """Return the plan of a node that has no elements."""
        raise NotImplementedError

    def store(self, plan: Any) -> None:
        """Compute a plan into the destination."""
        raise NotImplementedError
