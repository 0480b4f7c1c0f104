"""Which products reach cuBLAS, and that they are right when they do."""

import ctypes
import operator

import numpy as np
import pytest
from agreement import assert_within
from numpy.lib.stride_tricks import as_strided

import shadowref as sr
from shadowref import op
from shadowref.backends.cuda import runner, sizes
from shadowref.casekit.bounds.evaluate import expected


def as_ndarray(array, shape, steps):
    memory = np.frombuffer((ctypes.c_char * 8).from_address(array.address), array.dtype)
    return as_strided(memory, shape, [step * memory.itemsize for step in steps])


def numpy_gemm(lhs, rhs, out, extents, alpha, beta):
    """Do in the simulator's memory what cuBLAS would."""

    def matrices(m, *shape):
        steps = (1, m.pitch) if m.by_columns else (m.pitch, 1)
        return as_ndarray(m.memory, shape, (m.stack_step, *steps)).astype(np.float64)

    stack, rows, terms, columns = extents
    product = matrices(lhs, stack, rows, terms) @ matrices(rhs, stack, terms, columns)
    flat = as_ndarray(out, [out.size], [1])
    flat[:] = alpha * product.ravel() + (flat if beta else 0)


@pytest.fixture
def gemms(gpu, monkeypatch):
    """List the calls of cuBLAS. The simulator, which has none, gets NumPy's."""
    device, calls = runner.machine().device, []
    gemm = device.blas.gemm if device.blas else numpy_gemm

    class Counted:
        def multiplies(self, dtype, empty):
            return True

        def gemm(self, *arguments):
            calls.append(arguments)
            gemm(*arguments)

    monkeypatch.setattr(device, "blas", Counted())
    return calls


def floats(*shape, dtype=np.float32):
    return sr.Tensor(np.random.default_rng(shape).normal(size=shape), dtype)


def check(e):
    assert_within(e.numpy("cuda"), expected(e), "cuda")


@pytest.mark.parametrize(
    "build",
    [
        lambda: op.relu(floats(5, 7)) @ floats(7, 3),
        lambda: floats(5, 7, dtype=np.float16) @ floats(7, 3),
        lambda: (floats(7, 5) + 1).T @ sr.mirror(floats(7, 3)),
        lambda: floats(5, 7) @ (floats(7) * 2),
        lambda: floats(10, 14)[::2, ::2] @ floats(7, 3),
        lambda: sr.batch_dot(
            -floats(2, 7, 5),
            -floats(2, 3, 7),
            transpose_left=True,
            transpose_right=True,
        ),
    ],
)
def test_a_factor_that_cublas_cannot_read_is_stored_for_it(build, gemms):
    check(build())
    assert len(gemms) == 1


def test_what_stays_lazy(gemms, monkeypatch):
    lhs, rhs = op.relu(floats(5, 7)), floats(7, 3)
    check(sr.implicit_dot(lhs, rhs))
    check(floats(7) @ op.relu(floats(7)))
    monkeypatch.setattr(sizes, "max_stored_factor", 5 * 7 * 4 - 1)
    check(lhs @ rhs)
    assert not gemms


@pytest.mark.parametrize(("saver", "sign"), [(operator.iadd, 1), (operator.isub, -1)])
def test_a_float16_product_is_rounded_before_it_is_added(saver, sign, gemms):
    """2049 rounds to 2048, and 2048 + 1 does again. Rounding once would give 2050."""
    lhs = sr.Tensor(np.float16([[2048, 1]])).to("cuda")
    rhs = sr.Tensor(np.ones((2, 2), np.float16)).to("cuda")
    total = saver(sr.Tensor.full((1, 2), sign, "float16", "cuda"), lhs @ rhs)
    assert (total.numpy().tolist(), len(gemms)) == ([[sign * 2048] * 2], 1)


def test_a_product_is_subtracted_from_a_strided_destination(gemms):
    lhs, rhs = np.arange(6.0).reshape(2, 3), np.arange(9.0).reshape(3, 3)
    wanted, total = np.ones((2, 6)), sr.Tensor.full((2, 6), 1, "float64", "cuda")
    wanted[:, ::2] -= lhs @ rhs
    total[:, ::2] -= sr.Tensor(lhs).to("cuda") @ sr.Tensor(rhs).to("cuda")
    assert (total.numpy().tolist(), len(gemms)) == (wanted.tolist(), 1)


def test_a_reshaped_factor_is_read_where_it_lies_in_each_run(gemms):
    ones = sr.Tensor.full((6, 1), 1, device="cuda")
    for start in 0, 1:
        values = np.arange(start, start + 18, dtype=np.float32).reshape(3, 2, 3)
        rows = sr.reshape(sr.Tensor(values).to("cuda")[1:], (2, 6))
        assert (rows @ ones).numpy().ravel().tolist() == [
            51 + 6 * start,
            87 + 6 * start,
        ]
    assert len(gemms) == 2
