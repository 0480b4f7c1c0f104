"""Refusing a gradient whose path to ``wrt`` has been cut.

A tensor holds values and no formula. If the loss reads one that was computed from the
current value of ``wrt``, the chain rule would stop there, and give a wrong answer.
"""

from collections.abc import Iterator
from typing import Any

from shadowref.core.tracking.history import Cause, Computation, is_current
from shadowref.core.tracking.regions import Region

#: A tensor in ``wrt``, or behind an expression there: that name, and its region.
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
    # Whatever was computed from a lazy ``wrt`` has read all the tensors behind it.
    unseen: dict[str, set[Region]] = {}
    for name, region in variables:
        unseen.setdefault(name, set()).add(region)
    for name, region, cause in _reads(by_tensor, leaves, sources):
        unseen[name].discard(region)
        if not unseen[name]:
            raise ValueError(
                f"grad: output depends on {name} through {cause.what}, which cuts the "
                f"gradient. {cause.remedy}. To cut it on purpose, use sr.stop_gradient."
            )


def _reads(
    by_tensor: dict[Any, list[Variable]],
    leaves: list[Region],
    sources: list[Computation],
) -> Iterator[tuple[str, Region, Cause]]:
    """Yield each variable whose current value went into ``sources``, and how."""
    regions = [region for group in by_tensor.values() for _, region in group]
    since = min([region.history().unchanged_since(region) for region in regions])
    for computation in Computation(None, (), tuple(sources)).ancestors(since):
        reads = computation.reads
        # Trained weights are plain data, unless that leaves ``wrt`` no path at all.
        if computation.moved_by:
            reached = {leaf.history for leaf in leaves}
            reads += tuple(r for r in computation.moved_by if r.history not in reached)
        for read in reads:
            for name, region in by_tensor.get(read.history, ()):
                if read.overlaps(region) and is_current(read, computation.time):
                    yield name, region, computation.blame


def _sources(
    by_tensor: dict[Any, list[Variable]], leaves: list[Region]
) -> Iterator[Computation]:
    for leaf in leaves:
        history = leaf.history()
        for source in history.sources(leaf):
            # Layers often start as copies of one another, and are then on their own.
            if not (source.is_copy and leaf.history in by_tensor):
                yield source
        memory = history.memory
        if memory and memory.inflow and memory.writer not in (None, leaf.history):
            yield memory.inflow  # its array was written to in another way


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
