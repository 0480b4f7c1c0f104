"""Programs of many steps: plans that grow in proportion, and right gradients."""

import numpy as np
import pytest
from hypothesis import strategies as st
from properties import for_all

import shadowref as sr
from shadowref.planning.program import program_of


def recurrent(steps, *, is_lazy):
    x, w = sr.Tensor.full((steps, 2, 4), 1), sr.Tensor.full((4, 4), 0.01)
    inputs, h, states = x @ w if is_lazy else x, sr.Tensor.zeros((2, 4)), []
    for t in range(steps):
        states.append(h := sr.op.tanh(inputs[t] + h @ w))
    loss = (sr.stack(states) ** 2).sum()
    return loss, *sr.grad(loss, [w, x])


def code_and_memory(roots):
    passes = [step.work for step in program_of(roots, "cpu").steps]
    nodes = [node for work in passes for node in work.fused + work.inputs]
    return np.array([len(nodes), sum(work.root.size for work in passes)])


@pytest.mark.parametrize("is_lazy", [False, True])
def test_ten_times_the_steps_take_ten_times_the_code_and_the_memory(is_lazy):
    few, many = (code_and_memory(recurrent(n, is_lazy=is_lazy)) for n in (60, 600))
    assert (many < 11 * few).all()


def boxes(shape):
    ends = [st.lists(st.integers(0, n), min_size=2, max_size=2) for n in shape]
    steps = st.sampled_from([1, 1, 1, 1, 2])
    return st.tuples(
        *(st.builds(lambda e, s: slice(*sorted(e), s), e, steps) for e in ends)
    )


@pytest.mark.parametrize("is_lazy", [False, True])
def test_the_gradients_of_any_slices_add_up_in_their_places(is_lazy, fast_backend):
    shape = 5, 4, 6

    @for_all(
        st.lists(boxes(shape), min_size=1, max_size=12),
        examples=100 if fast_backend == "cython" else 3,
    )
    def _(keys):
        x, right, loss = sr.Tensor(np.zeros(shape)), np.zeros(shape), 0
        source, rng = +x if is_lazy else x, np.random.default_rng(0)
        for key in keys:
            right[key] += (slopes := rng.integers(1, 99, right[key].shape))
            loss = loss + (source[key] * slopes).sum()
        whole, view = sr.evaluate(*sr.grad(loss, [x, x[keys[0]]]), backend=fast_backend)
        np.testing.assert_array_equal(whole, right)
        np.testing.assert_array_equal(view, right[keys[0]])


@pytest.mark.parametrize("step", [1, 2, -1])
def test_the_gradient_of_a_loop_over_views_is_one_pass(step, fast_backend):
    x = sr.Tensor(np.ones((20, 4)))
    gradient = sr.grad(sum((x[t, ::step] * t).sum() for t in range(20)), x)
    right = np.zeros((20, 4))
    right[:, ::step] = np.arange(20)[:, None]
    assert sr.make_plan(gradient).num_passes == 1
    np.testing.assert_array_equal(gradient.numpy(fast_backend), right)
