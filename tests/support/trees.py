"""Random nested expressions and assignments, grown from the expressions' own specs."""

import operator
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from properties import DTYPES, EVERYTHING, SPECS

import shadowref as sr
from shadowref import op
from shadowref.casekit.drawing.drawer import Drawer, Misfit
from shadowref.casekit.drawing.layouts import QUIRKS, laid_out
from shadowref.casekit.drawing.options import Options
from shadowref.core.dtypes import can_store
from shadowref.core.graph import postorder

# Every level of a tree costs the reference another pass, so operands are smaller.
OPTIONS = Options(**EVERYTHING, max_extent=80, max_size=600, max_work=2000)
LARGEST_NODE = 2000


def _assign(target, value):
    target[...] = value


SAVERS = {
    "=": (_assign, None),
    "+=": (operator.iadd, op.plus),
    "-=": (operator.isub, op.minus),
    "*=": (operator.imul, op.mul),
    "/=": (operator.itruediv, op.div),
}


def listing(root):
    """Write out every node with its settings and data, to reproduce a failure."""
    names, lines = {}, []
    for node in postorder(root):
        names[node] = f"n{len(names)}"
        if isinstance(node, sr.Tensor):
            array = node.numpy()
            text = f"{array!r}, strides {array.strides}"
        else:
            settings = [
                f"{name}={value!r}"
                for name, value in vars(node).items()
                if not (name.startswith("_") or isinstance(value, sr.Exp))
            ]
            operands = [names[operand] for operand in node._operands]
            text = f"{type(node).__name__}({', '.join(operands + settings)})"
        lines.append(f"{names[node]} = {text}")
    return "\n".join(lines)


@dataclass(eq=False)
class Tree:
    root: sr.Exp

    def _repr_pretty_(self, printer, cycle):  # how Hypothesis shows a failure
        printer.text(listing(self.root))


@st.composite
def trees(draw):
    d = Drawer(draw, OPTIONS)
    start = _without_data(d) if d.chance(0.1) else _first_leaf(d)
    return Tree(grown(d, start, d.integer(2, 6)))


def _without_data(d):
    """Start from an expression that has no data operand, such as a range."""
    return (
        d.choice([s for s in SPECS.values() if not s.operands]).case(d, {}).expression
    )


def _first_leaf(d):
    # Most expressions accept three or four axes, so start there most often.
    shape = d.shape(d.choice((2, 1, 3, 3, 4, 4, 0)))
    return sr.Tensor(d.array(shape, d.dtype()))


def grown(d, leaf, steps, last=()):
    """Apply ``steps`` functions to ``leaf``, and then one of ``last`` if it fits."""
    names = [name for name, spec in SPECS.items() if spec.operands]
    names = ["F"] * (len(names) // 3) + names  # maps are what everything fuses with
    names += [name for name in names if "complex" not in name]  # twelve of one kind
    nodes = [leaf]
    for _ in range(steps):
        # Now and then go back and start a branch, for a later node to join.
        base = d.choice(nodes) if d.chance(0.15) else nodes[-1]
        nodes.append(_applied(d, names, base, nodes))
    return _applied(d, last, nodes[-1], nodes) if last else nodes[-1]


def _applied(d, names, base, nodes):
    """Try a few functions, since one may not take the rank or dtype of ``base``."""
    for _ in range(6):
        spec = SPECS[d.choice(names)]
        try:
            case = spec.case(d, {spec.operands[0]: base})
        except Misfit:
            continue
        arguments = dict(case.arguments)
        for name in spec.operands[1:]:
            if isinstance(arguments.get(name), np.ndarray):
                arguments[name] = _lazy(d, arguments[name], nodes)
        for name in {"index", "label"} & (arguments.keys() - set(spec.operands)):
            if d.chance(0.3):
                arguments[name] = op.identity(
                    arguments[name]
                )  # indices may be lazy too
        if len(spec.operands) > 1 and spec.build is SPECS["F"].build:
            _shuffle_operands(d, arguments)
        try:
            node = spec.build(**arguments)
        except sr.DTypeError:  # shuffled operands may promote differently
            continue
        node = d.choice(node) if isinstance(node, tuple) else node
        if _is_affordable(node):
            return node
    return base


def _shuffle_operands(d, arguments):
    if "b" in arguments and d.chance(0.4):
        arguments["a"], arguments["b"] = arguments["b"], arguments["a"]


def _is_affordable(node):
    reads = node.size * max(node._fan_in(), default=1)
    return node.size <= LARGEST_NODE and reads <= 10 * LARGEST_NODE


def _lazy(d, array, nodes):
    """Now and then swap an array for an earlier node, or for a tree of its own."""
    alike = [node for node in reversed(nodes) if node.size == array.size]
    if alike and d.chance(0.6):
        node, dtype = d.choice(alike), sr.Tensor(array).dtype
        node = node if node.shape == array.shape else sr.reshape(node, array.shape)
        return node if node.dtype == dtype else sr.tcast(node, dtype)
    if array.ndim and d.chance(0.3):
        return d.choice((sr.mirror, op.relu, op.abs))(array)
    return array


@dataclass(eq=False)
class Assignment:
    target: sr.Tensor
    saver: str
    value: sr.Exp

    def run(self):
        SAVERS[self.saver][0](self.target, self.value)

    def meaning(self):
        """Return the expression whose value the target must end up with."""
        combine = SAVERS[self.saver][1]
        result = combine(self.target, self.value) if combine else self.value
        return sr.broadcast_to(sr.tcast(result, self.target.dtype), self.target.shape)

    def _repr_pretty_(self, printer, cycle):
        target = self.target.numpy()
        printer.text(
            f"{target!r}, strides {target.strides}\n{self.saver} the last of\n"
            + listing(self.value)
        )


@st.composite
def assignments(draw, saver):
    d = Drawer(draw, OPTIONS)
    # The first leaf lies in the middle of a longer array, which the target may share.
    data = _first_leaf(d)
    arena = np.array(d.array((3 * data.size + 40,), data.dtype), data.dtype)
    leaf = sr.Tensor(arena[data.size : 2 * data.size].reshape(data.shape))
    # A product at the top has a path of its own into += and -=.
    last = ("dot", "DotExp", "outer", "implicit_dot") if d.chance(0.25) else ()
    value = grown(d, leaf, d.integer(0, 3), last)
    target = sr.Tensor(_target(d, saver, value, leaf, arena))
    if d.chance(0.3):
        mixed = d.choice((op.maximum, op.mul, op.plus))(value, _rereading(d, target))
        value = mixed if _stores(target.dtype, saver, mixed) else value
    return Assignment(target, saver, value)


def _stores(dtype, saver, value):
    combine = SAVERS[saver][1]
    try:
        result = combine(np.zeros((), dtype), value) if combine else value
    except sr.DTypeError:
        return False
    return can_store(result.dtype, dtype)


def _target(d, saver, value, leaf, arena):
    """Draw memory that ``value`` broadcasts and casts to."""
    shape = value.shape
    if d.chance(0.25):
        shape = (d.integer(1, 3),) * d.integer(0, 1) + shape
        shape = tuple(d.integer(1, 3) if extent == 1 else extent for extent in shape)
    dtypes = [dtype for dtype in DTYPES if _stores(dtype, saver, value)]
    if arena.dtype in dtypes and d.chance(0.6):
        if shape == leaf.shape and d.chance(0.5):
            return leaf.numpy()
        view = _overlapping(d, arena, leaf.size, shape)
        if view is not None:
            return view
    same = value.dtype in dtypes and not d.chance(0.3)
    array = d.array(shape, value.dtype if same else d.choice(dtypes))
    quirks = {d.choice(QUIRKS["raw"]) for _ in range(d.integer(0, 2))} - {"read-only"}
    native = array.astype(array.dtype.newbyteorder("="))
    return laid_out(native, quirks, d.integer(0, 99))


def _overlapping(d, arena, leaf_size, shape):
    """Return a view of ``arena`` near the leaf, if there is room for one."""
    size, step = int(np.prod(shape)), d.choice((1, 1, -1, 2))
    span = size * abs(step)
    if span > arena.size:
        return None
    start = leaf_size + d.choice((0, 1, -1, d.integer(-leaf_size, leaf_size)))
    start = min(max(start, 0), arena.size - span)
    return arena[start : start + span][::step].reshape(shape)


def _rereading(d, target):
    """Read the target: in place, elsewhere, or one part of it over and over."""
    if not target.ndim:
        return target
    views = [target, sr.mirror(target), target[::-1], target[:1], target[..., -1:]]
    return d.choice(views)
