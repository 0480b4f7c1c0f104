"""Giving each pass its memory, and finding when each temporary can be given back."""

import itertools
from dataclasses import replace
from typing import cast

from shadowref.core import Exp, Placeholder
from shadowref.core.layout import dense_layout
from shadowref.planning.graph import Graph, Pass, Step
from shadowref.planning.ordering import in_memory_order


def allocate(graph: Graph) -> Graph:
    """Add the steps, which are what a back end runs."""
    temporaries = itertools.count(len(graph.given))
    places: dict[Exp, Placeholder] = {}
    steps: list[Step] = []
    last_readers: dict[int, Step] = {}
    for work in graph.passes:
        # What no pass has stored is a placeholder already.
        inputs = {e: places.get(e, cast(Placeholder, e)) for e in work.inputs}
        for output in work.outputs:
            result = output.result
            buffer = (
                next(temporaries) if result is None else graph.first_result + result
            )
            places[output.gives] = Placeholder(buffer, graph.layout_of(output))
        out, *others = (_as_written(one, places[one.gives]) for one in work.outputs)
        walk, inputs, out = in_memory_order(work, inputs, out)
        steps.append(Step(walk, inputs, [out, *others], spent=[]))
        last_readers |= {place._buffer: steps[-1] for place in inputs.values()}
    for buffer, step in last_readers.items():
        if buffer >= len(graph.given):
            step.spent.append(buffer)
    return replace(graph, steps=steps)


def _as_written(work: Pass, place: Placeholder) -> Placeholder:
    """See a pass's destination so that its root's elements come in row-major order."""
    if work.views is None:
        return place
    if work.axes is not None:
        return place._transposed(work.axes)
    layout = dense_layout(work.root.shape, place.dtype, place.device)
    return Placeholder(place._buffer, layout)
