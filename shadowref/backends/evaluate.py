"""``evaluate``: several results from one program."""

from collections.abc import Mapping
from typing import Any

from shadowref.backends.evaluation import compute
from shadowref.core import Call, Exp, Tensor, trees
from shadowref.core.tracking.history import Cause
from shadowref.core.tracking.notes import EVALUATION

_CALL = Call("evaluate")


def evaluate(*exps: Any, backend: str | None = None) -> tuple[Any, ...]:
    """Compute several expressions together, so that they share their work.

    Parameters
    ----------
    *exps : Exp or array_like, or lists, tuples and dicts of expressions
        What to compute. Containers may be nested. A costly subexpression that several
        expressions share is computed only once. Likewise, if one of them is part of
        another, it is computed only once. A list of plain numbers is one array.
    backend : str, optional
        As for :meth:`Exp.eval`.

    Returns
    -------
    tuple
        One item for each argument, in that argument's form. Each expression has become
        a new tensor, on the device that holds its operands.

    Examples
    --------
    >>> x = sr.Tensor([[1.0, 2.0], [3.0, 4.0]])
    >>> h = x @ x
    >>> active, gate = sr.evaluate(sr.op.relu(h - 12), h > 12)  # one product
    >>> active.numpy()
    array([[ 0.,  0.],
           [ 3., 10.]])
    >>> total, parts = sr.evaluate(h.sum(), {"top": h[0], "bottom": h[1]})
    >>> parts["top"].numpy()
    array([ 7., 10.])
    """
    roots: list[Exp] = []

    def place_of(leaf: Any, path: trees.Path) -> int:
        name = trees.named(f"argument {path[0] + 1}", path[1:])
        if isinstance(leaf, str):
            raise TypeError(f"evaluate: {name} is text. Write backend={leaf!r}.")
        roots.append(_CALL.operand(name, leaf))
        return len(roots) - 1

    if all(isinstance(e, Exp) for e in exps):  # the usual call, and twice as quick
        return tuple(computed(list(exps), backend, EVALUATION))
    places = trees.mapped(place_of, exps, lambda x: x is exps or is_branch(x))
    results = computed(roots, backend, EVALUATION)
    return trees.mapped(lambda place, _: results[place], places)  # type: ignore[no-any-return]


def is_branch(value: Any) -> bool:
    """Tell a container of expressions from a list that spells one array."""
    if isinstance(value, list | tuple):
        return not value or any(isinstance(x, Exp) or is_branch(x) for x in value)
    return isinstance(value, Mapping)


def computed(roots: list[Exp], backend: str | None, cause: Cause) -> list[Tensor]:
    """Compute expressions into fresh tensors, with one program for each device."""
    results: dict[int, Tensor] = {}
    for device in dict.fromkeys(root.device for root in roots):
        places = [n for n, root in enumerate(roots) if root.device == device]
        tensors = compute([roots[n] for n in places], backend, cause)
        results.update(zip(places, tensors, strict=True))
    return [results[n] for n in range(len(roots))]
