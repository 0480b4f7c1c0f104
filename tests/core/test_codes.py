"""The formats of 8 and 4 bits: casts, promotion, moves and other libraries."""

import ml_dtypes
import numpy as np
import pytest

import shadowref as sr

FLOAT8 = [f"float8_{x}" for x in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")]
FLOATS = [*FLOAT8, "float4_e2m1fn"]
FORMATS = [*FLOATS, "int4", "uint4"]


def every_code(format):
    return np.arange(256 if format in FLOAT8 else 16, dtype=np.uint8).view(format)


def assert_same(e, expected, backend):
    """The bits must agree, but for which NaN it is."""
    found = e.numpy(backend)
    assert found.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        found, expected = found.astype(float), expected.astype(float)
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[found == 0].all()


@pytest.mark.parametrize("format", FORMATS)
def test_every_16_bit_input_is_cast_as_ml_dtypes_does(format, backend):
    bits = np.arange(0, 2**16, 61 if backend == "reference" else 1, dtype=np.uint16)
    for source in "float16", "bfloat16", "int16", "uint16":
        x = bits.view(source)
        with np.errstate(all="ignore"):
            wide = x.astype(np.float32 if "float" in source else np.int32)
            if "int" in format and "float" in source:
                # Out of range, C leaves the result open. Ours saturates.
                info = ml_dtypes.iinfo(format)
                wide = np.nan_to_num(wide).clip(info.min, info.max)
            assert_same(sr.tcast(x, format), wide.astype(format), backend)


@pytest.mark.parametrize("format", FORMATS)
def test_every_code_is_widened_exactly(format, backend):
    codes = every_code(format)
    for target in "float32", "float64", "bfloat16":
        assert_same(sr.tcast(codes, target), codes.astype("f4").astype(target), backend)


@pytest.mark.parametrize("format", [f for f in FLOATS if "e8m0" not in f])
def test_a_float64_beside_a_tie_is_rounded_once(format, backend):
    values = np.unique(every_code(format).astype(float))
    values = values[np.isfinite(values)]
    ties = (values[1:] + values[:-1]) / 2
    for side, expected in (-np.inf, values[:-1]), (np.inf, values[1:]):
        found = sr.tcast(np.nextafter(ties, side), format).numpy(backend)
        np.testing.assert_array_equal(found.astype(float), expected)


@pytest.mark.parametrize(
    ("format", "dtype"),
    [
        ("float8_e4m3fn", "float32"),
        ("float4_e2m1fn", "float32"),
        ("int4", "int8"),
        ("uint4", "uint8"),
    ],
)
def test_arithmetic_is_in_a_wider_dtype(format, dtype, backend):
    t = sr.Tensor([[6, 3], [1, 2]], format)
    for e, expected in (t * t, [[36, 9], [1, 4]]), (t @ t, [[39, 24], [8, 7]]):
        np.testing.assert_array_equal(
            e.numpy(backend), np.array(expected, dtype), strict=True
        )


@pytest.mark.parametrize("format", FORMATS)
def test_moving_codes_keeps_their_bits(format, backend):
    codes = every_code(format).reshape(4, -1)
    t = sr.Tensor(codes)
    e = sr.concatenate([t.T[::-1], t[[3, 0, 0, 1]].T]).reshape(-1)
    expected = np.concatenate([codes.T[::-1], codes[[3, 0, 0, 1]].T]).ravel()
    assert e.dtype == format
    assert e.numpy(backend).tobytes() == expected.tobytes()


def test_a_cache_of_codes_is_written_in_place():
    cache = sr.Tensor.zeros((3, 2), "float8_e4m3fn")
    cache[sr.Tensor([2])] = sr.quantize([[1.0, 1e6]], 0.5, dtype=cache.dtype)
    assert cache.tolist() == [[0, 0], [0, 0], [2, 448]]


def test_codes_have_no_gradient_of_their_own():
    codes = sr.Tensor([1.0], "float8_e5m2")
    with pytest.raises(sr.DTypeError, match="only floats of 16 bits or more"):
        sr.grad((codes * 2).sum(), codes)


def test_a_gradient_passes_through_a_cast_to_codes_unrounded():
    x = sr.Tensor(np.float32([1, 2]))
    loss = (x.astype("float8_e5m2") * np.float32([0.3, 1e-9])).sum()
    np.testing.assert_array_equal(sr.grad(loss, x), np.float32([0.3, 1e-9]))


@pytest.mark.parametrize("format", FLOAT8)
def test_pytorchs_8_bit_floats_come_and_go_without_a_copy(format):
    torch = pytest.importorskip("torch")
    theirs = torch.tensor([1.0, 2, 4]).to(getattr(torch, format))
    t = sr.Tensor(theirs)
    assert (t.dtype, t.tolist()) == (format, [1, 2, 4])
    back = torch.from_dlpack(t)
    assert (back.dtype, back.data_ptr()) == (theirs.dtype, theirs.data_ptr())


@pytest.mark.parametrize("format", FLOAT8)
def test_jaxs_8_bit_floats_come_and_go_without_a_copy(format):
    jnp = pytest.importorskip("jax.numpy")
    theirs = jnp.array([1.0, 2, 4], format)
    t = sr.Tensor(theirs)
    assert (t.dtype, t.tolist()) == (format, [1, 2, 4])
    assert t.numpy().ctypes.data == theirs.unsafe_buffer_pointer()
    result = t[::-1].astype("float32").astype(format).eval()
    back = jnp.from_dlpack(result)
    assert (back.dtype, back.tolist()) == (format, [4, 2, 1])


@pytest.mark.parametrize(("value", "dtype"), [(8, "int4"), (-9, "int4"), (-1, "uint4")])
def test_a_listed_number_beyond_4_bits_is_refused(value, dtype):
    with pytest.raises(sr.DTypeError, match=f"does not fit {dtype}: {value} is"):
        sr.Tensor([1, value], dtype)
