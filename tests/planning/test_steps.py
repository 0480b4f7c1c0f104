"""Each step of the planner: what it makes of a graph, and that it changes no value."""

import itertools
import random

import numpy as np
import pytest
from agreement import assert_within, leaves
from hypothesis import strategies as st
from properties import for_all
from trees import trees

import shadowref as sr
from shadowref import op
from shadowref.casekit.bounds.bounded import moved
from shadowref.casekit.bounds.evaluate import expected
from shadowref.core.graph import replaced
from shadowref.planning import cache, layouts, storing
from shadowref.planning.pipeline import STEPS

X = sr.Tensor(np.arange(16, dtype=np.float32).reshape(4, 4))


def after(step, *roots):
    return sr.make_plan(*roots).steps[step].splitlines()


def test_every_step_can_be_printed():
    assert list(sr.make_plan(X + X).steps) == ["written", *STEPS]


def test_lowering_leaves_only_the_formula():
    e = sr.stop_gradient(X) + X
    assert any("stop_gradient" in line for line in after("written", e))
    assert after("lower", e) == [
        "%0 = Tensor float32[4, 4]",
        "%1 = plus float32[4, 4] of %0, %0",
        "return %1",
    ]


def test_merging_makes_one_node_of_equal_ones_and_of_a_chain_of_concats():
    assert after("merge", op.exp(X) * op.exp(X))[1:-1] == [
        "%1 = exp float32[4, 4] of %0",
        "%2 = mul float32[4, 4] of %1, %1",
    ]
    chain = sr.concat(sr.concat(X, X, 0), X, 0)
    assert after("merge", chain)[1] == "%1 = concatenate float32[12, 4] of %0, %0, %0"


def test_equal_numbers_are_not_merged_since_the_next_run_may_have_others():
    for a, b in (2, 2), (2, 5):
        assert (X * a - X * b).numpy()[0, 1] == a - b


def test_narrowing_moves_a_slice_to_the_leaves():
    assert after("narrow", (X @ X)[::3, :1])[:-1] == [
        "%0 = Tensor float32[2, 4]",
        "%1 = Tensor float32[4, 1]",
        "%2 = dot float32[2, 1] of %0, %1",
    ]


def test_packing_cuts_constant_weights_into_panels():
    e = sr.Tensor.zeros((8, 20)) @ sr.constant(np.ones((20, 100), np.float32))
    assert any("transpose float32[2, 20, 64, 1]" in line for line in after("pack", e))
    assert (
        after("hoist", e)[1]
        == "%1 = Tensor float32[2, 20, 64, 1], prepared by transpose"
    )


def test_hoisting_makes_a_leaf_of_arithmetic_on_constants():
    e = X * op.exp(sr.constant(X))
    assert after("hoist", e)[1] == "%1 = Tensor float32[4, 4], prepared by exp"


def test_fusing_gives_a_layer_its_prologue_and_its_epilogue():
    assert after("fuse", op.relu(op.square(X) @ X))[1:-1] == [
        "pass 1: stores %3",
        "  %1 = square float32[4, 4] of %0",
        "  %2 = dot float32[4, 4] of %1, %0",
        "  %3 = relu float32[4, 4] of %2",
    ]


def test_a_kernel_fills_a_result_that_is_only_its_reshape(fast_backend):
    tokens = X.reshape(2, 2, 4).eval()
    assert sr.make_plan(tokens @ X).num_passes == 1
    assert ((tokens @ X).numpy(fast_backend) == tokens.numpy() @ X.numpy()).all()


def test_a_temporary_of_channels_last_arrays_is_channels_last():
    values = np.random.default_rng(0).normal(size=(2, 5, 6, 3)).transpose(0, 3, 1, 2)
    y = op.erf(op.exp(op.tanh(sr.Tensor(values))))
    roots = y.sum((0, 2, 3)), y.max((0, 2, 3)), y.min((0, 2, 3))
    assert "pass 1: stores %3 with axes in the order (0, 2, 3, 1)" in after(
        "layouts", *roots
    )
    assert "  layout: axes in the order (0, 2, 3, 1)" in str(sr.make_plan(*roots))
    # A product would have to transpose it back.
    assert "order" not in str(sr.make_plan(*roots, y @ values[0, 0].T))


def test_allocating_frees_a_temporary_after_its_last_reader():
    lines = [line for line in after("allocate", X @ X @ X) if line.startswith("pass")]
    assert lines == [
        "pass 1: stores %1 in buffer 2",
        "pass 2: stores %2 in buffer 1, frees buffer 2",
    ]


@pytest.mark.parametrize(
    "layer",
    [
        lambda a, b, c: sr.attention(a, b, c, causal=True),
        lambda a, b, c: sr.layer_norm(a, b[0], c[0]),
    ],
)
def test_one_pass_gives_all_the_gradients_of_a_layer(layer):
    inputs = [X.eval() for _ in range(3)]
    y = layer(*inputs)
    text = str(sr.make_plan(y, *sr.grad(y, inputs, X)))
    assert text.count(f"fuses: {y._label()}\n") == 1
    assert text.count("  and: attention_grad") + text.count("  and: norm_grad") == 2


def without(step):
    return lambda patch, _: patch.setitem(STEPS, step, lambda graph: graph)


def unfused(patch, _):
    patch.setattr(storing, "MAX_FUSED", 1)


def in_random_layouts(patch, rng):
    def shuffled(graph, work, *_):
        return tuple(rng.sample(range(work.gives.ndim), work.gives.ndim))

    unfused(patch, rng)  # so that every node has a layout
    patch.setattr(layouts, "preferred_order", shuffled)


VARIANTS = {
    **{f"no {s}": without(s) for s in ("merge", "narrow", "pack", "hoist", "layouts")},
    "every step": lambda *_: None,
    "no fusing": unfused,
    "any layouts": in_random_layouts,
}


def with_constants(root, rng):
    """Make about two thirds of the tensors constant."""
    chosen = [leaf for leaf in leaves(root) if rng.random() < 2 / 3]
    return replaced(root, {leaf: sr.constant(leaf) for leaf in chosen})


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_choice_of_the_planner_changes_a_value(variant, fast_backend, monkeypatch):
    VARIANTS[variant](monkeypatch, rng := random.Random(0))
    examples = 60 if fast_backend == "cython" else 3

    @for_all(trees(), st.integers(1, 3), examples=examples)
    def _(tree, step):
        key = (*[slice(step - 1, None, step)] * min(tree.root.ndim, 2), ...)
        bound = moved(expected(tree.root), lambda array: array[key])
        for root in tree.root, with_constants(tree.root, rng):
            # A tensor that is no constant keeps the root from being wholly constant.
            part = op.where(sr.Tensor(True), root[key], root[key]).astype(root.dtype)
            cache.clear()
            assert_within(part.numpy(fast_backend), bound, variant)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_training_step_is_the_same_in_every_layout(order, fast_backend, monkeypatch):
    rng = np.random.default_rng(0)
    shapes = (2, 4, 6), (4, 4, 3), 6, 6
    x, filters, weight, bias = inputs = [sr.Tensor(rng.normal(size=s)) for s in shapes]
    h = sr.layer_norm(sr.conv(x, filters, padding=1), weight, bias)
    loss = sr.softmax(sr.attention(h, h, x, causal=True).cumsum(1)).max(-1).sum()
    gradients = sr.grad(loss, inputs)
    unfused(monkeypatch, None)
    monkeypatch.setattr(
        layouts,
        "preferred_order",
        lambda _, w, *__: order if w.gives.ndim == 3 else None,
    )
    found = sr.evaluate(*gradients, backend=fast_backend)
    for actual, gradient in zip(found, gradients, strict=True):
        assert_within(actual.numpy(), expected(gradient), fast_backend)


def test_a_list_of_expressions_is_planned_as_evaluate_runs_it():
    assert str(sr.make_plan([X @ X, -X])) == str(sr.make_plan(X @ X, -X))
