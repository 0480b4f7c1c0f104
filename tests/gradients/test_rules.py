"""Every rule, against finite differences, and its expression on every back end."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from agreement import assert_evaluates, assert_within, blocks
from differences import (
    assert_matches_differences,
    float_leaves,
    is_in_float64,
    with_smooth_data,
)
from hypothesis import strategies as st
from properties import EVERYTHING, SPECS, cases, for_all
from trees import OPTIONS, Tree, grown

import shadowref as sr
from shadowref import testing
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import results_of
from shadowref.core import ops
from shadowref.core.graph import postorder
from shadowref.expr.maps.map.gradient import RULES

FOLDERS = sorted(
    ".".join(p.parts[-3:-1])
    for p in Path(sr.__file__).parent.glob("expr/*/*/__init__.py")
)
#: These read only indices, give only integers, or are meant to differ.
WITHOUT = {"argmax", "argmin", "one_hot_encode", "transpose_indices", "stop_gradient"}
WITHOUT |= {"argsort", "view", "pack_bits", "unpack_bits", "quantize"}
# It sums in float32, which is too coarse for differences. See test_quantized.py.
WITHOUT |= {"scaled_matmul"}
DIFFERENTIABLE = [
    name for name, s in SPECS.items() if s.operands and name not in WITHOUT
]
SMALL = {"max_extent": 12, "max_size": 300, "max_work": 1500, "shorthand": True}


@pytest.mark.parametrize("folder", FOLDERS)
def test_every_folder_has_a_rule_or_a_reason(folder):
    rules = vars(import_module(f"shadowref.expr.{folder}.gradient"))
    assert ("vjp" in rules) != bool(rules.get("NO_GRADIENT"))


STEPS = {op.name for op in ops.STEP_FUNCTIONS}


def test_every_op_that_gives_floats_has_a_rule():
    def gives_floats(op):
        try:
            return op(*[np.ones(1)] * op.arity).dtype == np.float64
        except sr.DTypeError:
            return False

    primitives = [op for op in ops.BUILT_IN.values() if isinstance(op, ops.Primitive)]
    assert {op.name for op in primitives if gives_floats(op)} <= {
        *RULES,
        *STEPS,
    }


def _compare_twice(expression, rng):
    """Compare the gradient, and then the gradient of a gradient."""
    root = with_smooth_data(expression, rng)
    leaves = float_leaves(root)
    if not (leaves and is_in_float64(root)):
        return 0
    compared = assert_matches_differences(root, leaves, rng)
    seed = sr.Tensor(rng.standard_normal(root.shape))
    first = sr.grad(root, leaves[rng.integers(len(leaves))], seed)
    assert_matches_differences(first, [*leaves, seed], rng)
    return compared


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_function_against_finite_differences(name):
    counts, rng = [], np.random.default_rng(0)
    pins = {"src": testing.arrays(dtype="float64")} if name == "tcast" else {}
    pins = (
        {"codes_dtype": "int8", "scale_dtype": "float64"}
        if name == "dequantize"
        else pins
    )

    @for_all(cases(name, dtype="float64", min_extent=0, **SMALL, **pins), examples=12)
    def _(case):
        counts.append(_compare_twice(results_of(case)[0], rng))

    assert sum(counts) >= 3


@pytest.mark.parametrize("name", sorted({*RULES, *STEPS, "clip"} & {*ops.BUILT_IN}))
def test_op_against_finite_differences(name):
    rng, op = np.random.default_rng(0), ops.BUILT_IN[name]
    shapes = [(3, 4), (4,), (3, 1)][: getattr(op, "arity", 3)]
    is_positive = name in ("sqrt", "rsqrt", "log", "log2", "log1p", "power")
    leaves = [sr.Tensor(rng.uniform(0.2 if is_positive else -3, 3, s)) for s in shapes]
    root = op(leaves[0] > 0, *leaves[1:]) if name == "where" else op(*leaves)
    assert assert_matches_differences(root, leaves, rng) == len(leaves)
    seed = sr.Tensor(rng.standard_normal(root.shape))
    for first in sr.grad(root, leaves, seed):
        assert assert_matches_differences(first, [*leaves, seed], rng) > len(leaves)


def test_random_trees_against_finite_differences():
    counts, rng = [], np.random.default_rng(0)

    @st.composite
    def float_trees(draw):
        d = Drawer(draw, OPTIONS)
        start = sr.Tensor(np.ones(d.shape(d.choice((2, 3, 3, 4, 4)))))
        return Tree(grown(d, start, d.integer(2, 6)))

    @for_all(float_trees(), examples=150)
    def _(tree):
        root = with_smooth_data(tree.root, rng)
        is_cut = any(
            isinstance(node, sr.StopGradientExp | sr.BitcastExp)
            for node in postorder(root)
        )
        if is_in_float64(root) and not is_cut:
            counts.append(assert_matches_differences(root, float_leaves(root), rng))

    assert sum(counts) >= 40


def backward_cases(name, wrt, **options):
    spec = SPECS[name]
    settings = dict.fromkeys(spec.settings, "any")
    return testing.cases(
        testing.backward(name, wrt), vary=list(spec.parameters), **settings | options
    )


#: The gradients that are nodes of their own, and not formulas of the public ones.
OWN_NODES = [
    ("conv", "weight"),
    ("conv_transpose", "weight"),
    *(("attention", wrt) for wrt in "qkv"),
    *((norm, "src") for norm in ("layer_norm", "rms_norm", "batch_norm")),
    *(("group_norm", wrt) for wrt in ("src", "weight", "bias")),
    ("layer_norm", "weight"),
    ("max_pool", "src"),
    ("pool", "src"),
    ("max", "src"),
    ("softmax", "src"),
]


@pytest.mark.parametrize(("name", "wrt"), OWN_NODES)
def test_gradient_node_on_each_back_end(name, wrt, fast_backend):
    drawn = backward_cases(name, wrt, **EVERYTHING, max_size=1500, max_work=4000)

    @for_all(drawn, blocks, examples=20 if fast_backend == "cython" else 2)
    def _(case, block):
        assert_evaluates(case.expression, fast_backend, block)


@pytest.mark.parametrize(("name", "wrt"), OWN_NODES)
def test_gradient_node_at_a_size_with_many_real_tiles(name, wrt):
    large = {"max_extent": 2000, "max_size": 100_000, "max_work": 500_000}

    @for_all(backward_cases(name, wrt, layout="any", **large), examples=5)
    def _(case):
        e = case.expression
        assert_within(e.numpy("cython"), expected(e), "cython")
