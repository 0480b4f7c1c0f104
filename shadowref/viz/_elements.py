"""``draw``: an expression's inputs and output, and who reads what."""

import textwrap
from collections.abc import Mapping
from functools import partial
from typing import Any

from shadowref.backends.reference.elements import checked
from shadowref.backends.reference.tracing import Trace
from shadowref.core import Call, Exp, Index, Operand, Tensor
from shadowref.core.graph import postorder
from shadowref.viz import _svg as svg
from shadowref.viz._cells import Cell, trace_cells
from shadowref.viz._crop import around_reads
from shadowref.viz._names import checked_names, counted, name_tensors, number
from shadowref.viz._panel import PAGE_WIDTH, Panel
from shadowref.viz._picture import Picture
from shadowref.viz._svg import Box

_MAX_INPUTS = 8
_GAP, _ARROW, _LINE, _LEAST_WIDTH = 24, 52, 17, 290


def draw(e: Operand, *index: int, names: Mapping[Any, str] | None = None) -> Picture:
    """Draw an expression's tensors and its output, and light up one element's reads.

    Pointing at any other output cell, or focusing it, lights up its reads instead.
    Large tensors are cropped around the element. Values and reads come from tracing
    the reference, which computes only the cells that are shown.

    Parameters
    ----------
    e : Exp or array_like
    *index : int
        The output element. By default, one near the middle that reads the most.
    names : dict, optional
        Maps tensors to their labels. One that it lacks is called after the attribute
        in which ``e`` holds it, or else by a letter. ``e`` itself may be a key too.

    Returns
    -------
    Picture

    Examples
    --------
    >>> w, x = sr.Tensor([[1, 2], [3, 4]]), sr.Tensor([10, 1])
    >>> sr.viz.draw(w @ x, 1, names={w: "w", x: "x"})
    <Picture: dot[1] = 34 reads 2 elements of w and 2 of x>
    """
    root, given = Call("draw").operand("e", e), checked_names("draw", names)
    trace = Trace()
    crop, cells = trace_cells(trace, root, checked(root, index) if index else None)
    tensors = _tensors(root, cells)
    labels = name_tensors(root, tensors, given)
    inputs = [
        Panel(
            tensor,
            labels[tensor],
            around_reads(tensor.shape, [cell.reads.get(tensor, ()) for cell in cells]),
            partial(trace.follow, tensor),
        )
        for tensor in _most_read(tensors, cells)
    ]
    values = {cell.index: cell.value for cell in cells}
    output = Panel(root, labels.get(root, root._label()), crop, values.__getitem__)
    return _picture(inputs, output, cells, len(tensors) - len(inputs))


def _tensors(root: Exp, cells: list[Cell]) -> list[Tensor]:
    """List the leaves, and any tensor that a user's node reads without holding it."""
    nodes = [*postorder(root), *(tensor for cell in cells for tensor in cell.reads)]
    return [n for n in dict.fromkeys(nodes) if isinstance(n, Tensor) and n is not root]


def _most_read(tensors: list[Tensor], cells: list[Cell]) -> list[Tensor]:
    """Keep as many tensors as can be drawn, the chosen element's before the rest."""
    reads = cells[0].reads if cells else {}
    kept = set(sorted(tensors, key=lambda tensor: tensor not in reads)[:_MAX_INPUTS])
    return [tensor for tensor in tensors if tensor in kept]


def _picture(
    inputs: list[Panel], output: Panel, cells: list[Cell], left_out: int
) -> Picture:
    arrow = _arrange(inputs, output)
    panels = [*inputs, output]
    width = max(_LEAST_WIDTH, *(panel.x + panel.width for panel in panels))
    bottom = max(panel.y + panel.height for panel in panels)
    ink = [arrow, *(panel.ink() for panel in panels)]
    if left_out:
        bottom += _LINE
        ink.append(svg.note(0, bottom, f"{counted(left_out, 'more tensor')} not drawn"))

    top = height = bottom + 12
    layers = []
    for cell in sorted(cells, key=lambda cell: cell.index):  # the order of the Tab key
        caption = _caption(cell, inputs, output)
        lines = textwrap.wrap(caption, svg.letters_in(width))
        height = max(height, top + _LINE * len(lines))
        light = svg.tag(
            "g",
            *(p.light(_reads(cell, p), svg.BLUE) for p in inputs),
            output.light([cell.index], svg.AMBER),
            *(svg.text(0, top + _LINE * (n + 0.5), s) for n, s in enumerate(lines)),
            class_="srv-lit",
            display=None if cell is cells[0] else "none",
            pointer_events="none",
        )
        layers += [_target(output.box(cell.index), caption), light]

    shapes = [
        *(panel.paper(svg.BLUE) for panel in inputs),
        output.paper(svg.AMBER),
        svg.tag("g", *layers, class_="srv-cells"),
        svg.tag("g", *ink, pointer_events="none", aria_hidden="true"),
    ]
    title = _caption(cells[0], inputs, output) if cells else f"{output.name} is empty"
    return Picture(title, "".join(shapes), width, height)


def _reads(cell: Cell, panel: Panel) -> list[Index]:
    return cell.reads.get(panel.node, []) if isinstance(panel.node, Tensor) else []


def _target(box: Box, caption: str) -> str:
    """Draw what the pointer hits. It fills the gaps, or the light would flicker."""
    return svg.rect(
        Box(box.x - 1, box.y - 1, box.width + 2, box.height + 2),
        class_="srv-cell",
        fill="none",
        pointer_events="all",
        tabindex=0,
        role="img",
        aria_label=caption,
    )


def _arrange(inputs: list[Panel], output: Panel) -> str:
    """Place the output beside the inputs, or else below. Return the arrow to it."""
    if not inputs:
        return ""
    x = y = bottom = 0.0
    for panel in inputs:
        if x and x + panel.width > PAGE_WIDTH:
            x, y = 0, bottom + _GAP
        panel.x, panel.y = x, y
        x, bottom = x + panel.width + _GAP, max(bottom, y + panel.height)
    right = max(panel.x + panel.width for panel in inputs)
    style = svg.line(width=1.5)
    if right + _ARROW + output.width <= PAGE_WIDTH:
        output.x = right + _ARROW
        level = min(bottom, output.height) / 2 + 18
        return svg.tag("path", d=f"M{right + 14} {level}h24m-6-5l6 5l-6 5", **style)
    output.y = bottom + _ARROW - 8
    across = min(right, output.width) / 2
    return svg.tag("path", d=f"M{across} {bottom + 10}v24m-5-6l5 6l5-6", **style)


def _caption(cell: Cell, inputs: list[Panel], output: Panel) -> str:
    """Say in words what the highlights show, and how many the crop hides."""
    element = output.name + (str(list(cell.index)) if cell.index else "")
    if cell.trouble:
        return f"{element} {cell.trouble}"
    equation = f"{element} = {number(cell.value, digits=6)}"
    if isinstance(output.node, Tensor):
        return equation
    parts: list[str] = []
    hidden = rest = sum(map(len, cell.reads.values()))
    for panel in inputs:
        if reads := _reads(cell, panel):
            amount = f"{len(reads):,}" if parts else counted(len(reads), "element")
            parts.append(f"{amount} of {panel.name}")
            rest -= len(reads)
            hidden -= sum(index in panel.values for index in reads)
    if rest:
        parts.append(f"{rest:,} of other tensors")
    *others, last = parts or ["no tensor"]
    listed = f"{', '.join(others)} and {last}" if others else last
    return f"{equation} reads {listed}" + f" ({hidden:,} not shown)" * bool(hidden)
