"""Check each kind of hot loop against its error bound, and print a digest of its bits.

The first line names the widest instruction set that the processor has.
"""

import zlib
from contextlib import suppress

import numpy as np
from agreement import assert_within
from numpy._core._multiarray_umath import __cpu_features__

import shadowref as sr
from shadowref.casekit.bounds.evaluate import expected
from shadowref.core import ops
from shadowref.core.dtypes import is_float

DTYPES = [*map(np.dtype, ("f2", "f4", "f8", "i1", "i4", "u8")), np.dtype(sr.bfloat16)]
#: These are NumPy's or the C library's, whose last bit may depend on the processor.
BORROWED = {"sin", "cos", "expm1", "exp2", "log2"}
BORROWED_IN_FLOAT64 = {*BORROWED, "power", "erf", "gelu"}


def noise(dtype, *shape):
    """Numbers that are no round fractions, made without any rounded function."""
    whole = np.random.default_rng(shape).integers(-(2**20), 2**20, shape)
    numbers = whole / 99_991
    return (abs(numbers) if dtype == "uint64" else numbers).astype(dtype)


def maps(dtype):
    x = noise(dtype, 203)
    for name in sorted(ops.BUILT_IN.keys() - {"clip"}):
        op = ops.BUILT_IN[name]
        with suppress(sr.DTypeError):
            e = sr.F(op, *[x, x[::-1].copy(), x][: getattr(op, "arity", 1)])
            yield (
                name,
                e,
                name not in (BORROWED_IN_FLOAT64 if e.dtype == "f8" else BORROWED),
            )
    for other in DTYPES:
        yield f"to {other}", sr.tcast(x, other), True


def folds(dtype):
    x = sr.Tensor(noise(dtype, 2, 3, 19, 70))
    for reducer in "sum", "maximum":
        for window, stride in (2, 2), (3, 1), (3, 2), ((1, 40), 1):
            pooled = sr.pool(x, reducer, window, stride)
            yield f"{reducer} pool {window}/{stride}", pooled, True
        p = sr.pool(x, reducer, 3, 2).eval()
        yield f"{reducer} unpool", sr.unpool(x, p, p, reducer, 3, 2), True
    for axis in 1, -1:
        for method in "sum", "max", "argmax", "cumsum":
            yield f"{method}({axis})", getattr(x, method)(axis), True
    yield "transpose", x.transpose(0, 3, 1, 2), True


def layers(dtype):
    x, w = sr.Tensor(noise(dtype, 2, 3, 19, 70)) / 4, noise(dtype, 70)
    for name in "softmax", "log_softmax", "logsumexp":
        yield name, getattr(sr, name)(x), name == "softmax"
    yield "layer_norm", sr.layer_norm(x, w, w), True
    yield "rms_norm", sr.rms_norm(x, w), True
    yield "weighted sum", 0.3 * x - 0.7 * (0.1 * x + x), True
    # Products use FMA where there is one.
    yield "conv", sr.conv(x, noise(dtype, 5, 3, 3, 3)), False
    yield "attention", sr.attention(x, x, x, causal=True), False
    yield "thin product", x.reshape(57, 140)[:3] @ x.reshape(57, 140).T, False
    yield "small products", x[..., :9] @ x[..., :9, :21], False


def main():
    print(next(s for s in ("AVX512F", "AVX2", "SSE2", "ASIMD") if __cpu_features__[s]))
    for dtype in DTYPES:
        for kind in maps, folds, *[layers] * is_float(dtype):
            for name, e, keeps_its_bits in kind(dtype):
                found = e.numpy("cython")
                assert_within(found, expected(e), f"{name} of {dtype}")
                # A NaN's sign depends on the order of an instruction's operands.
                bits = np.where(found == found, found, found.dtype.type(0)).tobytes()
                print(name, dtype, zlib.crc32(bits) if keeps_its_bits else "")


if __name__ == "__main__":
    main()
