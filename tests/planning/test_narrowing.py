"""A small slice computes little, and keeps its values."""

import math

import numpy as np
import pytest
from agreement import assert_within
from hypothesis import strategies as st
from properties import SPECS, cases, for_all

import shadowref as sr
from shadowref.casekit.bounds.bounded import moved
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.specs import results_of
from shadowref.planning.graph import Graph
from shadowref.planning.narrowing import narrowed

N = 2**21


def ones(*shape):
    return sr.Tensor(np.broadcast_to(np.float32(1), shape))


def tokens():
    return ones(N, N // 2**6, 8) @ ones(8, 4)


#: Each slice of terabytes, and the value of all its elements.
SLICES = {
    "last token": (lambda: (ones(2, N, 8) @ ones(8, N))[:, -1, :2], 8),
    "last tokens": (lambda: (ones(3, N, 8) @ ones(8, N))[:, -4:, :2], 8),
    "4-D": (lambda: (ones(3, 4, N, 8) @ ones(3, 4, 8, N))[:2, 1:3, -1:, :2], 8),
    "broadcast": (lambda: (ones(N, 1, 2, 8) @ ones(N, 8, 2))[5:7, 3:5], 8),
    "steps": (lambda: (ones(N, 8) @ ones(8, N))[:: N // 4, :: -N // 2], 8),
    "joined": (lambda: sr.concatenate([tokens()] * 3)[:: N // 2, 0], 8),
    "log_softmax": (lambda: sr.log_softmax(tokens())[:2, -1], -math.log(4)),
    "logsumexp": (lambda: sr.logsumexp(tokens())[:2, -1], 8 + math.log(4)),
    "layer_norm": (lambda: sr.layer_norm(tokens(), ones(4), ones(4))[7, -3:], 1),
    "rms_norm": (lambda: sr.rms_norm(tokens())[7, -3:, :1], 1),
    "group_norm": (lambda: sr.group_norm(ones(N, 4, N // 8), 2)[3], 0),
    "attention": (lambda: sr.attention(*[tokens()] * 3, causal=True)[1, -1], 8),
    "conv": (lambda: sr.conv(ones(N, 2, N, 9), ones(5, 2, 3, 3))[1, :, 4:6], 18),
    "only padding": (
        lambda: sr.conv(ones(1, 1, N, N), ones(1, 1, 1, 1), padding=1)[..., 0, 0],
        0,
    ),
    "depthwise": (lambda: sr.conv(ones(1, N, N), ones(N, 1, 3), groups=N)[:, 5], 3),
    "one group": (lambda: sr.group_norm(ones(2, N, N // 8), N // 2)[0, :2, :2], 0),
    "padded": (lambda: sr.pad_axes(ones(N, 8) @ ones(8, N), 1, value=8)[:2, -2:], 8),
    "pooled conv": (
        lambda: sr.max_pool(sr.conv(ones(N * N, 2, 9), ones(5, 2, 3)), (2,))[1],
        6,
    ),
}


@pytest.mark.parametrize("name", SLICES)
def test_a_slice_of_terabytes_takes_megabytes(name, fast_backend):
    build, value = SLICES[name]
    assert sr.make_plan(build()).temporary_bytes < 2**24
    np.testing.assert_allclose(build().numpy(fast_backend), value, rtol=1e-5)


def keys_for(shape):
    def along(extent):
        ends = st.integers(0, max(extent - 1, 0))
        part = st.builds(
            slice, ends, st.none() | ends, st.sampled_from([1, 1, 2, 3, -2])
        )
        return st.just(slice(None)) | part.filter(
            lambda s: range(extent)[s] or not extent
        )

    return st.tuples(*map(along, shape), st.just(...))


def narrow(*parts):
    return narrowed(Graph.of(parts, "cpu")).roots


@pytest.mark.parametrize("name", SPECS)
def test_every_expression_keeps_its_values_in_a_slice(name):
    @for_all(cases(name, max_size=2000), st.data(), examples=25)
    def _(case, data):
        root = data.draw(st.sampled_from(results_of(case)))
        key = data.draw(keys_for(root.shape))
        bound = moved(expected(root), lambda array: array[key])
        assert_within(narrow(root[key])[0].numpy("cython"), bound, name)


def test_slices_pass_through_any_reshapes():
    values = np.arange(2 * 3 * 4 * 6)
    shapes = st.sampled_from(
        [
            (144,),
            (6, 24),
            (24, 6),
            (2, 3, 24),
            (6, 4, 6),
            (2, 3, 4, 6),
            (9, 1, 16),
            (8, 18),
        ]
    )

    @for_all(shapes, shapes, shapes, st.data(), examples=400)
    def _(first, second, third, data):
        e = sr.reshape(sr.reshape(-sr.Tensor(values.reshape(first)), second) * 2, third)
        keys = [data.draw(keys_for(third)) for _ in range(data.draw(st.integers(1, 2)))]
        for key, part in zip(keys, narrow(*[e[key] for key in keys]), strict=True):
            right = (-2 * values).reshape(third)[key]
            np.testing.assert_array_equal(part.numpy("cython"), right, strict=True)
