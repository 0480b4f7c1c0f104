"""Savers that write through slice, flip and concat, nested in any way."""

import operator

import numpy as np
import pytest
from hypothesis import strategies as st
from properties import for_all
from trees import SAVERS

import shadowref as sr

IN_NUMPY = {
    "=": lambda old, value: value,
    "+=": operator.add,
    "-=": operator.sub,
    "*=": operator.mul,
    "/=": operator.truediv,
}


class Arena:
    """Hands out tensors from one array, each beside the positions that it occupies."""

    def __init__(self, draw):
        self.draw, self.used = draw, 0
        self.memory = np.arange(1.0, 20_001)

    def target(self, shape, depth):
        """Draw an assignable of ``shape``, and follow it in NumPy."""
        draw, axis = self.draw, self.draw(st.integers(0, len(shape) - 1))

        def inner(extent):
            return self.target((*shape[:axis], extent, *shape[axis + 1 :]), depth - 1)

        match draw(st.sampled_from(["concat", "flip", "slice"])) if depth else None:
            case "flip":
                node, places = inner(shape[axis])
                return sr.flip(node, axis), np.flip(places, axis)
            case "slice":
                before, after = draw(st.integers(0, 2)), draw(st.integers(0, 2))
                node, places = inner(before + shape[axis] + after)
                kept = range(before, before + shape[axis])
                return sr.slice(node, before, kept.stop, axis), places.take(kept, axis)
            case "concat":
                seam = draw(st.integers(0, shape[axis]))
                (a, at_a), (b, at_b) = inner(seam), inner(shape[axis] - seam)
                return sr.concat(a, b, axis), np.concatenate([at_a, at_b], axis)
        start, self.used = self.used, self.used + int(np.prod(shape))
        places = np.arange(start, self.used).reshape(shape)
        return sr.Tensor(self.memory[start : self.used].reshape(shape)), places


@pytest.mark.parametrize("saver", SAVERS)
def test_nested_targets(saver, backend, share):
    shapes = st.lists(st.integers(1, 4), min_size=1, max_size=3).map(tuple)

    @for_all(shapes, st.integers(1, 4), st.data(), examples=80 * share)
    def _(shape, depth, data):
        arena = Arena(data.draw)
        target, places = arena.target(shape, depth)
        wanted, row = arena.memory.copy(), -np.arange(1.0, shape[-1] + 1)
        value, in_numpy = data.draw(
            st.sampled_from(
                [(sr.mirror(target), wanted[places][..., ::-1]), (row, row)]
            )
        )
        wanted[places] = IN_NUMPY[saver](wanted[places], in_numpy)
        with sr.use_backend(backend):
            SAVERS[saver][0](target, value)
        np.testing.assert_array_equal(arena.memory, wanted)


def test_keys_on_assignables(backend):
    a, b = sr.Tensor.zeros((2, 2), "int32"), sr.Tensor.zeros((2, 1), "int32")
    with sr.use_backend(backend):
        sr.flip(a, 0)[0] = [1, 2]
        sr.concat(a, b, 1)[0, ::2] = 7
        sr.concat(a, b, 1)[:, 1:] += 10
    assert (a.numpy().tolist(), b.numpy().tolist()) == (
        [[7, 10], [1, 12]],
        [[17], [10]],
    )


def test_an_assigned_outer_product_replaces_what_was_there(backend):
    t = sr.Tensor.full((2, 2), 100, "int64")
    with sr.use_backend(backend):
        t[...] = sr.outer([1, 2], [3, 4])
    assert t.numpy().tolist() == [[3, 4], [6, 8]]


def test_no_part_is_written_if_another_refuses(backend):
    first = np.zeros(2)
    for second, error in (
        (np.broadcast_to(0.0, 2), ValueError),
        (np.zeros(2, int), TypeError),
    ):
        with sr.use_backend(backend), pytest.raises(error):
            sr.concat(first, second, 0)[...] = 0.5
    assert first.tolist() == [0, 0]


def test_a_lazy_part_makes_the_whole_unassignable():
    t = sr.Tensor.zeros(2)
    for e in sr.flip(t + 1, 0), sr.concat(t, t + 1, 0), sr.slice(sr.mirror(t), 0, 1, 0):
        assert e.kind == "chainer"
        with pytest.raises(TypeError, match="no memory"):
            e[...] = 1


def test_thousands_of_parts():
    parts = [sr.Tensor([0]) for _ in range(2000)]
    whole = parts[0]
    for part in parts[1:]:
        whole = sr.concat(whole, part, 0)
    whole[...] = np.arange(2000)
    assert [int(part) for part in parts] == list(range(2000))


@pytest.mark.parametrize(
    "key",
    [1, np.s_[-1, 1:], np.s_[..., ::-1], np.s_[None, :, 2], np.s_[5:, 3:0:-1], ()],
)
def test_lazy_expressions_are_indexed_as_arrays_are(key, backend):
    values = np.arange(24).reshape(2, 3, 4)
    picked = (sr.Tensor(values) + 1)[key].numpy(backend)
    np.testing.assert_array_equal(picked, (values + 1)[key], strict=True)
