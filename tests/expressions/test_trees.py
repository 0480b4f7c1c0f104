"""Random nested expressions, evaluated and assigned with each of the five savers."""

from pathlib import Path

import numpy as np
import pytest
from agreement import assert_agrees, assert_evaluates, assert_within, blocks, unchanged
from hypothesis import strategies as st
from properties import for_all, sample
from trees import SAVERS, assignments, trees

import shadowref as sr
from shadowref.casekit.bounds.bounded import moved
from shadowref.casekit.bounds.evaluate import expected
from shadowref.core.graph import postorder
from shadowref.planning.graph import Graph
from shadowref.planning.narrowing import narrowed


def test_nested_expressions(backend, share):
    @for_all(trees(), blocks, examples=400 * share)
    def _(tree, block):
        assert_evaluates(tree.root, backend, block)


@pytest.mark.parametrize("saver", SAVERS)
def test_saver(saver, backend, share):
    @for_all(assignments(saver), blocks, examples=100 * share)
    def _(assignment, block):
        bound, memory = expected(assignment.meaning()), assignment.target.numpy()

        def compute():
            # Putting the old elements back shows that nothing else was written.
            with unchanged(assignment.target, assignment.value):
                old = memory.copy()
                assignment.run()
                new = memory.astype(assignment.target.dtype)
                memory[...] = old
            return new

        assert_agrees(compute, bound, backend, block)


def test_trees_are_drawn_from_every_expression():
    folders = {
        type(node).__module__.split(".")[-2]
        for tree in sample(trees(), examples=1500)
        for node in postorder(tree.root)
    }
    cases = Path(sr.__file__).parent.glob("expr/*/*/cases.py")
    # Only `grad` builds these, and the tests of gradients draw them.
    of_gradients = {
        "attention_grad",
        "conv_weight_grad",
        "extreme_grad",
        "norm_grad",
        "saved",
    }
    # Only the planner builds the first. The others need a rare operand, of 4 or 8 bits.
    others = {"scaled_matmul", "pack_bits", "unpack_bits"}
    assert {path.parent.name for path in cases} - folders - others == of_gradients


def test_a_slice_pushed_down_a_tree_keeps_its_values(fast_backend):
    @for_all(trees(), st.data(), examples=400 if fast_backend == "cython" else 10)
    def _(tree, data):
        key = []
        for extent in tree.root.shape:
            start = data.draw(st.integers(0, max(extent - 1, 0)))
            stop = data.draw(st.integers(start + 1, max(extent, 1)))
            key.append(slice(start, stop, data.draw(st.sampled_from([1, 1, 2, 3]))))
        part = tree.root[tuple(key)]
        (smaller,) = narrowed(Graph.of([part], "cpu")).roots
        bound = moved(expected(tree.root), lambda array: array[(*key, ...)])
        assert_within(smaller.numpy(fast_backend), bound, fast_backend)


def test_a_lazy_product_is_written_through_transposes(fast_backend):
    orders = st.permutations(range(4))
    sides = st.tuples(*[st.integers(1, 5)] * 5)

    @for_all(
        sides, orders, orders, blocks, examples=60 if fast_backend == "cython" else 4
    )
    def _(extents, first, second, block):
        a, b, c, d, terms = extents
        lhs = sr.Tensor(np.arange(a * b * terms, dtype=np.float32).reshape(-1, terms))
        rhs = np.arange(terms * c * d, dtype=np.float32).reshape(terms, -1)
        product = sr.reshape((lhs - 7) @ rhs * 2, (a, b, c, d))
        e = sr.transpose(sr.transpose(product, first), second)
        assert sr.make_plan(e).num_passes == 1
        assert_evaluates(e, fast_backend, block)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_of_scaled_sums_round_as_separate_steps_do(dtype):
    """The CPU folds these into one loop, in arrays too large for the small shortcut."""
    a, b, c = np.random.default_rng(0).normal(size=(3, 140_001)).astype(dtype)
    for formula in (
        lambda a, b, c: a - 0.1 * (0.3 * b + c),
        lambda a, b, c: (b - c * 0.7) * 1.1 - a,
        lambda a, b, c: 0.3 * (0.1 * a + b) - 0.7 * (b - 1.3 * c),
    ):
        lazy = formula(*map(sr.Tensor, (a, b, c)))
        np.testing.assert_array_equal(lazy.numpy(), formula(a, b, c), strict=True)
