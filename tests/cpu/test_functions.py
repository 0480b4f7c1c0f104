"""Our own loops for log, tanh and their relatives, beside a wider NumPy."""

import math

import numpy as np
import pytest

import shadowref as sr

DEFINITIONS = {
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "softrelu": lambda x: np.logaddexp(x, 0),
}
MOST_ULPS = 2


def arguments(dtype):
    """Numbers of every size, denormals too, and more where the formulas change."""
    rng = np.random.default_rng(0)
    any_bits = np.frombuffer(rng.bytes(2**20), dtype)
    near = np.concatenate([rng.uniform(-r, r, 50_000) for r in (1e-3, 1, 3, 30)])
    finite = any_bits[np.isfinite(any_bits)]
    return np.concatenate([finite, near, 1 + near, near - 1], dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", DEFINITIONS)
def test_accuracy(name, dtype):
    x = arguments(dtype)
    found = getattr(sr.op, name)(x).numpy("cython")
    with np.errstate(all="ignore"):
        exact = DEFINITIONS[name](x.astype(np.longdouble))
        rounded = exact.astype(dtype)
        ulps = abs(found - exact) / np.spacing(abs(rounded))
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    assert ulps[finite].max() <= MOST_ULPS


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["log1p", "tanh"])
def test_zero_keeps_its_sign(name, dtype):
    found = getattr(sr.op, name)(np.array([0.0, -0.0], dtype)).numpy("cython")
    assert np.signbit(found).tolist() == [False, True]


def test_float32_gelu_is_accurate_far_below_zero(fast_backend):
    x = np.concatenate([arguments(np.float32), np.linspace(-15, 0, 10**5, dtype="f4")])
    exact = np.array([v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()])
    with np.errstate(over="ignore"):
        ulps = abs(sr.op.gelu(x).numpy(fast_backend) - exact) / np.spacing(
            np.float32(abs(exact))
        )
    assert ulps.max() <= 8
