"""``draw_tree``: the nodes of an expression, grouped into the passes that run."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

from shadowref.core import Call, Exp, Operand, Tensor
from shadowref.core.graph import postorder
from shadowref.planning.graph import Graph, Pass
from shadowref.planning.pipeline import stages
from shadowref.planning.structure import with_symbols
from shadowref.viz import _svg as svg
from shadowref.viz._names import checked_names, counted, name_tensors, type_of
from shadowref.viz._picture import Picture
from shadowref.viz._svg import Box

_MAX_NODES, _MAX_DEPTH = 28, 9
_COLOURS = (svg.AMBER, svg.GREEN, svg.VIOLET, svg.ROSE, svg.TEAL)
_NODE_HEIGHT, _STEP, _GAP, _PADDING, _LINE = 38, 60, 14, 12, 13
_LEAST_GROUP, _CLEARANCE = 190, 6


def draw_tree(e: Operand, *, names: Mapping[Any, str] | None = None) -> Picture:
    """Draw an expression's tree, with a coloured box around each fused pass.

    The passes are those that :func:`~shadowref.make_plan` prints. A shared node is
    drawn once, and of a large tree only the top. Nothing is evaluated.

    Parameters
    ----------
    e : Exp or array_like
    names : dict, optional
        Maps tensors to their labels, as in :func:`draw`.

    Returns
    -------
    Picture

    Examples
    --------
    >>> x = sr.Tensor.zeros((4, 4))
    >>> sr.viz.draw_tree(sr.softmax(x @ x + 1))
    <Picture: The tree of softmax: 5 nodes in 2 passes>
    """
    root, given = Call("draw_tree").operand("e", e), checked_names("draw_tree", names)
    graphs = {}
    for name, graph in stages(Graph.of(with_symbols([root]), root.device)):
        graphs[name] = graph
        if name == "fuse":  # the later steps need a template
            break
    passes, (top,) = list(graph.passes), graph.roots
    nodes = postorder(top)
    tensors = [node for node in nodes if isinstance(node, Tensor)]
    tree = _Tree(nodes, passes, name_tensors(root, tensors, given))
    width, height = tree.lanes[top], tree.place_pass(top, 0, 0)
    shapes = tree.groups + tree.edges() + [tree.node(node) for node in tree.boxes]

    is_narrowed = graphs["narrow"] is not graphs["merge"]
    remarks = ["narrowed to the part that is needed"] * is_narrowed
    if missing := len(nodes) - len(tree.boxes):
        remarks.append(f"{counted(missing, 'more node')} not drawn")
    for remark in remarks:
        shapes.append(svg.note(0, height + 14, remark))
        width, height = max(width, svg.width_of(remark, svg.SMALL)), height + 18
    summary = f"{counted(len(nodes), 'node')} in {counted(len(passes), 'pass')}"
    title = f"The tree of {root._label()}: {summary}"
    return Picture(title, "".join(shapes), width, height)


def _spanning_tree(nodes: list[Exp]) -> dict[Exp, list[Exp]]:
    """Keep the nodes nearest the root, and hang each below its lowest reader."""
    depths = {nodes[-1]: 0}
    kept = [nodes[-1]]
    for node in kept:  # which grows, breadth first
        for operand in node._operands if depths[node] < _MAX_DEPTH else ():
            if operand not in depths and len(kept) < _MAX_NODES:
                depths[operand] = depths[node] + 1
                kept.append(operand)
    parents: dict[Exp, Exp] = {}
    for node in reversed(nodes):
        for operand in node._operands if node in depths else ():
            if operand in depths and depths[node] + 1 >= depths[operand]:
                depths[operand], parents[operand] = depths[node] + 1, node
    return {
        node: [o for o in dict.fromkeys(node._operands) if parents.get(o) is node]
        for node in nodes
        if node in depths
    }


class _Tree:
    """Gives each subtree a lane of its own, and each pass a box above its inputs'."""

    def __init__(
        self, nodes: list[Exp], passes: list[Pass], names: dict[Exp, str]
    ) -> None:
        self.passes, self.names = passes, names
        self.below = _spanning_tree(nodes)
        #: The number of the pass that ends in each stored node.
        self.numbers = {step.root: n for n, step in enumerate(passes[:-1], 1)}
        self.numbers[nodes[-1]] = len(passes)
        self.lanes: dict[Exp, float] = {}
        for node, children in self.below.items():
            lane = max(self._width(node), self._span(children))
            if node in self.numbers:
                lane = max(lane + 2 * _PADDING, _LEAST_GROUP)
            self.lanes[node] = lane
        self.boxes: dict[Exp, Box] = {}
        self.colours: dict[Exp, str] = {}
        self.groups: list[str] = []

    def _lines(self, node: Exp) -> tuple[str, str]:
        """Return a node's name, and the line below it."""
        fused = [n for n, step in enumerate(self.passes, 1) if node in set(step.fused)]
        again = f" in {len(fused)} passes" if len(fused) > 1 and node._operands else ""
        return self.names.get(node, node._label()), type_of(node) + again

    def _width(self, node: Exp) -> float:
        name, detail = self._lines(node)
        return max(svg.width_of(name), svg.width_of(detail, svg.SMALL)) + 20

    def _span(self, nodes: list[Exp]) -> float:
        return sum(self.lanes[node] + _GAP for node in nodes) - _GAP

    def _is_cut(self, node: Exp) -> bool:
        return any(operand not in self.below for operand in node._operands)

    def place_pass(self, root: Exp, left: float, top: float) -> float:
        """Place a pass, and below it those that it reads. Return the lowest edge."""
        number, width = self.numbers[root], self.lanes[root]
        colour = _COLOURS[(len(self.passes) - number) % len(_COLOURS)]
        members, earlier = self._place_members(root, left, top + _PADDING)
        self.colours.update(dict.fromkeys(members, colour))
        # The label stays to the left of the lines that go down to earlier passes.
        exits = [x + self.lanes[node] / 2 - left for node, x in earlier]
        room = min(exits, default=width - _PADDING) - _PADDING - 2
        reason = self.passes[number - 1].reason
        lines = textwrap.wrap(reason, svg.letters_in(room, svg.SMALL))
        floor = max(self.boxes[n].y + 12 * self._is_cut(n) for n in members)
        floor += _NODE_HEIGHT + _PADDING
        bottom = floor + _LINE * len(lines) + 20
        box = Box(left, top, width, bottom - top)
        self.groups += [
            svg.rect(box, rx=10, **svg.tint(colour, 0.08, 0.55)),
            svg.text(left + _PADDING, floor + 6, f"pass {number}", font_weight="bold"),
            *(
                svg.note(left + _PADDING, floor + 8 + _LINE * n, line)
                for n, line in enumerate(lines, 1)
            ),
        ]
        # Rows line up across passes, which leaves clear channels between them.
        next_row = math.ceil((bottom + 8) / _STEP) * _STEP
        lowest = [self.place_pass(node, x, next_row) for node, x in earlier]
        return max(lowest, default=bottom)

    def _place_members(
        self, root: Exp, left: float, top: float
    ) -> tuple[list[Exp], list[tuple[Exp, float]]]:
        """Place one pass's nodes. Return them, and the stored ones with their lanes."""
        members, earlier = [(root, left, top)], []
        for node, x, y in members:  # which grows, a level at a time
            middle, width = x + self.lanes[node] / 2, self._width(node)
            self.boxes[node] = Box(middle - width / 2, y, width, _NODE_HEIGHT)
            x = middle - self._span(self.below[node]) / 2
            for child in self.below[node]:
                if child in self.numbers:
                    earlier.append((child, x))
                else:
                    members.append((child, x, y + _STEP))
                x += self.lanes[child] + _GAP
        return [node for node, _, _ in members], earlier

    def node(self, node: Exp) -> str:
        """Draw one node. Tensors are blue, as inputs are in every picture."""
        box, (name, detail) = self.boxes[node], self._lines(node)
        x, y = box.middle
        colour = svg.BLUE if isinstance(node, Tensor) else self.colours[node]
        return svg.tag(
            "g",
            svg.rect(box, rx=6, **svg.tint(colour, 0.22)),
            svg.text(x, y - 7, name, font_weight="bold"),
            svg.note(x, y + 8, detail),
            svg.dots(x, y + 28, upright=True) if self._is_cut(node) else "",
            text_anchor="middle",
        )

    def edges(self) -> list[str]:
        """Draw a line from each node to each operand, dashed if it hangs elsewhere."""
        lines = []
        for node, box in self.boxes.items():
            operands = [o for o in node._operands if o in self.boxes]
            for n, operand in enumerate(operands, 1):
                x, y = box.x + box.width * n / (len(operands) + 1), box.y + box.height
                hangs = any(operand is child for child in self.below[node])
                path = (_descent if hangs else self._detour)(x, y, self.boxes[operand])
                dashes = None if hangs else "3 4"
                lines.append(
                    svg.tag("path", d=path, stroke_dasharray=dashes, **svg.line())
                )
        return lines

    def _detour(self, x: float, y: float, to: Box) -> str:
        """Reach a shared node along the channels, past the nodes that lie between."""
        upper, lower = sorted((y, to.y))
        between = [box for box in self.boxes.values() if upper <= box.y < lower]
        entry = to.x + to.width * 0.8
        rail = max(x, entry)
        for box in sorted(between):  # from left to right
            if box.x - _CLEARANCE < rail < box.x + box.width + _CLEARANCE:
                rail = box.x + box.width + _CLEARANCE
        # From the shared end, so that the dashes of lines that merge coincide.
        start = f"M{entry:g} {to.y:g}v-{_CLEARANCE}"
        return f"{start}H{rail:g}V{y + _CLEARANCE:g}H{x:g}V{y:g}"


def _descent(x: float, y: float, to: Box) -> str:
    """Curve into an operand's lane, which is empty all the way down to it."""
    lane, bend = to.middle[0], y + _STEP - _NODE_HEIGHT
    curve = f"C{x:g} {y + 14:g} {lane:g} {y + 8:g} {lane:g} {bend:g}"
    return f"M{x:g} {y:g}{curve}V{to.y:g}"
