"""The GPU's fast kernels, at many shapes each: one compile serves them all."""

import ctypes
import math
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import assert_within
from hypothesis import assume
from hypothesis import strategies as st
from properties import for_all

import shadowref as sr
from shadowref import op
from shadowref.backends.cuda import gpu as launcher
from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.machine import GpuMachine
from shadowref.backends.cuda.sim.runner import SimulatedDevice
from shadowref.backends.cuda.staging import SHARED_BYTES, span_length
from shadowref.backends.evaluation import run_program
from shadowref.casekit.bounds.evaluate import expected
from shadowref.planning import cache

on_gpus = pytest.mark.parametrize("backend", ["cuda-sim", "cuda"], indirect=True)


def tied(shape, dtype=np.float32):
    """Few values, so that windows have ties, but enough that sums are rounded."""
    rng = np.random.default_rng(shape)
    return sr.Tensor(rng.choice(rng.normal(size=7), shape), dtype)


@st.composite
def geometries(draw):
    """Draw images and windows. The windows that are unrolled come up most."""
    pairs = st.tuples(st.integers(1, 4), st.integers(1, 4))
    common = st.sampled_from([((3, 3), (2, 2)), ((2, 2), (2, 2)), ((3, 3), (1, 1))])
    size, stride = draw(st.one_of(common, st.tuples(pairs, pairs)))
    sides = [draw(st.integers(n, 13)) for n in size]
    pads = [tuple(draw(st.integers(0, n - 1)) for _ in "ab") for n in size]
    rounding = draw(st.sampled_from(["FLOOR", "CEIL"]))
    steps = sr.PadStrideInfo(*stride[::-1], *pads[::-1], rounding)
    shape = (draw(st.integers(1, 6)), *sides)
    return SimpleNamespace(shape=shape, size=size, stride=stride, steps=steps)


def lazy(g, dtype=np.float32):
    return tied(g.shape, dtype) + tied((g.shape[0], 1, 1), dtype)


def unpool(g, reducer, src):
    pooled = expected(sr.pool(src, reducer, g.size, g.stride)).value.astype(src.dtype)
    return sr.unpool(
        src, pooled, -tied(pooled.shape, src.dtype), reducer, g.size, g.stride
    )


def layer(g, kind):
    return sr.pooling_layer(lazy(g), sr.PoolingLayerInfo(kind, g.size, g.steps))


def layer_grad(g, kind):
    forward = layer(g, kind)
    return sr.pooling_layer_grad(forward.src, -tied(forward.shape), forward.info)


BUILDERS = {
    "pool of a pad": lambda g: sr.pool(
        sr.pad(lazy(g), (2, 1), value=3), "sum", g.size, g.stride
    ),
    "overhanging pool": lambda g: sr.pool(
        lazy(g, np.int8), "maximum", g.size, g.stride, pshape=g.shape[1:]
    ),
    "pad of a pool": lambda g: sr.pad(sr.pool(lazy(g), "minimum", g.size, g.stride), 2),
    "pool of a pool": lambda g: sr.pool(sr.pad(layer(g, "AVG"), 1), "maximum", 2, 1),
    "L2 layer": lambda g: sr.reshape(sr.tcast(layer(g, "L2"), "float64"), (-1,)),
    "sum unpool": lambda g: unpool(g, "sum", tied(g.shape, np.float16)),
    "max unpool": lambda g: (
        op.relu_grad(lazy(g)) * unpool(g, "maximum", -tied(g.shape))
    ),
    "MAX gradient": lambda g: layer_grad(g, "MAX"),
    "AVG gradient": lambda g: layer_grad(g, "AVG"),
    "L2 gradient": lambda g: layer_grad(g, "L2"),
}


@on_gpus
@pytest.mark.parametrize("name", BUILDERS)
def test_a_staged_kernel_gives_the_bits_of_the_plain_one(name, backend, monkeypatch):
    monkeypatch.setattr(sizes, "min_span", 16)
    spans = []

    def noted(staging, size):
        spans.append(span_length(staging, size))
        return spans[-1]

    def result(e, min_staged_size):
        monkeypatch.setattr(sizes, "min_staged_size", min_staged_size)
        cache.clear()  # or the last program would run again
        return e.numpy(backend)

    monkeypatch.setattr(launcher, "span_length", noted)

    @for_all(geometries(), st.sampled_from([16, 32, 80, 1024]), examples=60)
    def _(geometry, span):
        e = BUILDERS[name](geometry)
        plain = result(e, math.inf)
        assert_within(plain, expected(e), backend)
        monkeypatch.setattr(sizes, "max_span", span)
        assert result(e, 0).tobytes() == plain.tobytes()

    assert any(spans)  # or nothing was staged


class Measuring(SimulatedDevice):
    """Notes the most shared memory that any span of a launch took."""

    def compile(self, source):
        line = "copy_span<N>(out, tiles.stage(src, span), span);"
        noted = f"{line} taken = most(taken, tiles.unused - (char*)memory);"
        return super().compile("long taken;\n" + source.replace(line, noted))

    def launch(self, module, kernel, arguments, blocks):
        taken = ctypes.c_long.in_dll(module.library, "taken")
        taken.value = 0
        super().launch(module, kernel, arguments, blocks)
        self.taken = taken.value


@pytest.mark.parametrize("name", BUILDERS)
def test_no_span_takes_more_shared_memory_than_the_host_allowed(name, monkeypatch):
    device = Measuring()
    machine = GpuMachine(device)

    @for_all(geometries(), st.sampled_from([16, 32, 48, 112]), examples=100)
    def _(geometry, span):
        allowed = []

        def forced(staging, size):
            allowed.append(staging.shared_bytes(span))
            return span if allowed[-1] <= SHARED_BYTES else 0

        monkeypatch.setattr(launcher, "span_length", forced)
        cache.clear()
        e = BUILDERS[name](geometry)
        run_program(machine, [e], [sr.Tensor.empty(e.shape, e.dtype)], are_fresh=False)
        assume(allowed and allowed[-1] <= SHARED_BYTES)
        assert 0 <= device.taken <= allowed[-1]


@on_gpus
@pytest.mark.parametrize("name", ["pool of a pad", "max unpool", "MAX gradient"])
@pytest.mark.parametrize("shape", [(9, 111, 111), (1, 45, 1500), (1, 9, 9000)])
def test_spans_that_fill_shared_memory_and_rows_too_long_for_it(name, shape, backend):
    steps = sr.PadStrideInfo(2, 2, 1, 1)
    geometry = SimpleNamespace(shape=shape, size=3, stride=2, steps=steps)
    e = BUILDERS[name](geometry)
    assert_within(e.numpy(backend), expected(e), backend)


@on_gpus
def test_the_first_maximum_among_infinities_and_nans(backend):
    low, nan = -np.inf, np.nan
    x = np.float32([[low, low, 1, nan, 5, 5], [low, low, nan, 9, 5, 7]])
    info = sr.PoolingLayerInfo("MAX", 2, sr.PadStrideInfo(2, 2))
    e = sr.pooling_layer_grad(x, np.float32([[1, 2, 3]]), info)
    with sizes.scaled_down():
        assert e.numpy(backend).tolist() == [[1, 0, 0, 2, 0, 0], [0, 0, 0, 0, 0, 3]]


@on_gpus
def test_col2im_at_every_stride_and_dilation(backend):
    image = np.empty((2, 1, 17, 19), np.int32)
    for size, stride, dilate in np.ndindex(4, 6, 4):
        window = (size + 1, 3), (stride + 1, 1 + stride % 3), (dilate + 1, 1 + size)
        shape = sr.unpack_patch2col(image, *window).shape
        patches = np.random.default_rng(0).integers(2**20, size=shape, dtype=np.int32)
        e = sr.pack_col2patch(patches, image.shape, *window)
        assert_within(e.numpy(backend), expected(e), backend)


@on_gpus
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_softmax_beside_each_size_of_team(dtype, backend):
    widths = {2**bits + step for bits in range(3, 13) for step in (-4, -1, 0, 1, 8)}
    for width in sorted({1, 2, *widths}):
        rows = 5000 // width + 2  # more than a block takes, and never a whole number
        scores = np.random.default_rng(width).normal(size=(rows, width)).astype(dtype)
        scores[0, -1] = scores[-1, 0] = 200  # overflows unless the maximum is found
        e = sr.softmax(scores)
        assert_within(e.numpy(backend), expected(e), backend)
