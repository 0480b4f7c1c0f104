"""``evaluate``: several results from one program."""

from shadowref.backends.evaluation import compute
from shadowref.core import Call, Exp, Operand, Tensor


def evaluate(*exps: Operand, backend: str | None = None) -> tuple[Tensor, ...]:
    """Compute several expressions together, so that they share their work.

    Parameters
    ----------
    *exps : Exp or array_like
        The expressions to compute. A costly subexpression that several of them share is
        computed only once. Likewise, if one of them is part of another, it is computed
        only once.
    backend : str, optional
        As for :meth:`Exp.eval`.

    Returns
    -------
    tuple of Tensor
        A new tensor for each expression, on the device that holds its operands.

    Examples
    --------
    >>> x = sr.Tensor([[1.0, 2.0], [3.0, 4.0]])
    >>> h = x @ x
    >>> active, gate = sr.evaluate(sr.op.relu(h - 12), h > 12)  # one product
    >>> active.numpy()
    array([[ 0.,  0.],
           [ 3., 10.]])
    """
    call = Call("evaluate")
    for place, e in enumerate(exps, 1):
        if isinstance(e, str):
            raise TypeError(f"evaluate: argument {place} is text. Write backend={e!r}.")
        if isinstance(e, dict):
            raise TypeError("evaluate takes no dict: write evaluate(*exps.values())")
        if isinstance(e, list | tuple) and any(isinstance(item, Exp) for item in e):
            raise TypeError(
                "evaluate takes each expression apart: write evaluate(*exps)"
            )
    roots = [call.operand(f"argument {n}", e) for n, e in enumerate(exps, 1)]
    results: dict[int, Tensor] = {}
    for device in dict.fromkeys(root.device for root in roots):
        places = [n for n, root in enumerate(roots) if root.device == device]
        computed = compute([roots[n] for n in places], backend)
        results.update(zip(places, computed, strict=True))
    return tuple(results[n] for n in range(len(roots)))
