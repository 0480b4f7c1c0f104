"""Refusing a gradient whose path to ``wrt`` has been cut.

A tensor holds values and no formula. If the loss reads one that was computed from the
current value of ``wrt``, the chain rule would stop there, and give a wrong answer.
"""

from collections.abc import Iterator
from typing import Any

from shadowref.core.tracking.history import Computation, is_current
from shadowref.core.tracking.regions import Region

#: A tensor in ``wrt``: its name, and its region.
Variable = tuple[str, Region]


def refuse_cuts(
    variables: list[Variable], leaves: list[Region], scalars: list[Computation]
) -> None:
    """Check the tensors that a gradient reaches, and the sources of the scalars."""
    by_tensor: dict[Any, list[Variable]] = {}
    for name, region in variables:
        by_tensor.setdefault(region.history, []).append((name, region))
        region.history().is_differentiated = True
    _refuse_twins(by_tensor, leaves)
    sources = [*scalars, *_sources(by_tensor, leaves)]
    if not sources or not variables:
        return
    since = min([r.history().unchanged_since(r) for _, r in variables])
    everything = Computation(None, (), tuple(sources))
    for computation in everything.ancestors(since):
        cause = computation.blame
        for read in computation.reads:
            for name, region in by_tensor.get(read.history, ()):
                if read.overlaps(region) and is_current(read, computation.time):
                    raise ValueError(
                        f"grad: output depends on {name} through {cause.what}, which "
                        f"cuts the gradient. {cause.remedy}. To cut it on purpose, "
                        "use sr.stop_gradient."
                    )


def _sources(
    by_tensor: dict[Any, list[Variable]], leaves: list[Region]
) -> Iterator[Computation]:
    for leaf in leaves:
        for source in leaf.history().sources(leaf):
            # Layers often start as copies of one another, and are then on their own.
            if not (source.is_copy and leaf.history in by_tensor):
                yield source


def _refuse_twins(by_tensor: dict[Any, list[Variable]], leaves: list[Region]) -> None:
    """Zeros would be a silent surprise, if ``output`` wrapped the same array itself."""

    def places(tensors: set[Any]) -> set[Any]:
        wholes = [history().whole for history in tensors]
        return {(r.start, r.end) for r in wholes if r.start < r.end}

    read = {leaf.history for leaf in leaves}
    unread = by_tensor.keys() - read
    if unread and places(unread) & places(read - by_tensor.keys()):
        raise ValueError(
            "grad: output does not read a tensor of wrt, but another that wraps the "
            "same array. Make w = sr.Tensor(array) once, and use w in both. To "
            "hold it constant, write sr.stop_gradient(w)."
        )
