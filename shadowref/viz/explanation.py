"""``explain``: which source elements made one output element."""

from typing import Any

from shadowref.backends.reference.elements import Element, checked
from shadowref.backends.reference.tracing import Trace
from shadowref.core import Exp, Index, Scalar, Tensor
from shadowref.core.graph import describe, postorder

_MAX_LINES, _MAX_DEPTH, _MAX_SOURCES = 60, 12, 12


class Explanation:
    """The reads behind one element, traced from the reference. Print it to see them.

    A notebook shows it as the picture that :func:`shadowref.viz.draw` gives.

    Attributes
    ----------
    exp : Exp
        The expression.
    index : tuple of int
        The element's index.
    value : scalar
        Its value.
    reads : dict
        Maps each tensor that it read to the indices read, in row-major order.

    Examples
    --------
    >>> x = sr.Tensor([[1, 5, 2, 0]])
    >>> why = sr.pool(x, "maximum", (1, 2)).explain(0, 1)
    >>> why.reads[x]
    [(0, 2), (0, 3)]
    >>> why
    pool[0, 1] = 2
      a[0, 2] = 2
      a[0, 3] = 0
    where a is Tensor int64[1, 4], 2 of 4 elements read
    """

    def __init__(self, exp: Exp, index: Index) -> None:
        self._trace = Trace()
        self.exp, self.index = exp, index
        self.value: Scalar = self._trace.follow(exp, index)
        reads: dict[Tensor, list[Index]] = {
            node: [] for node in postorder(exp) if isinstance(node, Tensor)
        }
        for node, at in self._trace.memo:
            if isinstance(node, Tensor):
                reads.setdefault(node, []).append(at)
        self._names = {tensor: letter(n) for n, tensor in enumerate(reads)}
        self.reads = {tensor: sorted(ats) for tensor, ats in reads.items() if ats}

    def __repr__(self) -> str:
        legend = [
            f"where {self._names[tensor]} is {describe(tensor)}, "
            f"{len(indices)} of {tensor.size} elements read"
            for tensor, indices in self.reads.items()
        ]
        return "\n".join(self._tree() + legend[:_MAX_SOURCES])

    def _repr_html_(self) -> str:
        from shadowref.viz import draw  # here, to keep it out of `import shadowref`

        return draw(self.exp, *self.index)._repr_html_()

    def _tree(self) -> list[str]:
        lines: list[str] = []
        shown: set[Element] = set()
        pending: list[tuple[Element | str, int]] = [((self.exp, self.index), 0)]
        while pending and len(lines) < _MAX_LINES:
            item, depth = pending.pop()
            if isinstance(item, str):
                lines.append("  " * depth + item)
                continue
            sources: list[Element | str] = list(self._trace.sources.get(item, ()))
            note = ""
            if sources and (item in shown or depth == _MAX_DEPTH):
                sources, note = [], " (as above)" if item in shown else " ..."
            elif len(sources) > _MAX_SOURCES:
                sources[_MAX_SOURCES:] = [f"... {len(sources) - _MAX_SOURCES} more"]
            shown.add(item)
            lines.append("  " * depth + self._equation(item) + note)
            pending += [(source, depth + 1) for source in reversed(sources)]
        return [*lines, "..."] if pending else lines

    def _equation(self, element: Element) -> str:
        node, index = element
        if not node._operands and not node.shape and not isinstance(node, Tensor):
            return node._label()
        name = self._names[node] if isinstance(node, Tensor) else node._label()
        return f"{name}{list(index)} = {self._trace.memo[element]!s}"


def letter(number: int) -> str:
    """Name the tensor that comes at ``number`` in an expression: a to z, then a1."""
    return chr(ord("a") + number % 26) + str(number // 26 or "")


def explain(exp: Exp, index: tuple[Any, ...]) -> Explanation:
    """Carry out ``exp.explain(*index)``."""
    return Explanation(exp, checked(exp, index))
