"""bfloat16. The cross-checks draw it for every function; these are its own rules."""

import json
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from children import in_a_child
from properties import DTYPES

import shadowref as sr
from shadowref import testing
from shadowref.testing._reports.script import _literal

BF16 = np.dtype(sr.bfloat16)


def of_bits(bits):
    return np.array(bits, np.uint16).view(BF16)


def exact(array):
    """Read bfloat16 by its definition, as the upper half of a float32."""
    return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


def nearest_even(number):
    """Round an integer or a normal float to 8 bits, in exact arithmetic."""
    size, unit = abs(Fraction(number)), Fraction(1)
    while size >= 256 * unit:
        unit *= 2
    while 0 < size < 128 * unit:
        unit /= 2
    return float(round(Fraction(number) / unit) * unit)


def test_every_value_widens_exactly_and_comes_back(fast_backend):
    every = of_bits(np.arange(2**16))
    wide = sr.tcast(every, "float32").numpy(fast_backend)
    np.testing.assert_array_equal(wide, exact(every))
    back = sr.tcast(wide, "bfloat16").numpy(fast_backend)
    np.testing.assert_array_equal(exact(back), wide)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "i4", "u4", "i8", "u8"])
def test_a_cast_rounds_once_to_nearest_even(dtype, backend):
    """Beside a tie, rounding to float32 or float64 first would land on it."""
    if dtype[0] == "f":
        ties = np.array([257, 259, 511, -257, -259], dtype) * 2.0**-20
        near = [np.nextafter(ties, -1), ties, np.nextafter(ties, 1)]
        numbers = np.concatenate(near).tolist()
    else:
        shifts = range(1, np.iinfo(dtype).max.bit_length() - 8, 3)
        ties = [tie << shift for tie in (257, 259, 511) for shift in shifts]
        numbers = [tie + step for tie in ties for step in (-1, 0, 1)]
        numbers += [-n for n in numbers if dtype[0] == "i"] + [np.iinfo(dtype).min]
    result = sr.tcast(np.array(numbers, dtype), "bfloat16").numpy(backend)
    assert exact(result).tolist() == list(map(nearest_even, numbers))


def test_the_edges_of_the_range(backend):
    top, denormal = float(2**128 - 2**120), 2.0**-133
    halfway = top + 2**119
    given = [np.nextafter(halfway, 0), halfway, -1e300, denormal / 2, denormal * 0.51]
    result = sr.tcast(np.array(given), "bfloat16").numpy(backend)
    assert exact(result).tolist() == [top, np.inf, -np.inf, 0, denormal]
    # Cutting this NaN short would leave infinity, and rounding that one up, zero.
    nans = np.array([0x7F800001, 0xFFFFFFFF], np.uint32).view(np.float32)
    assert np.isnan(exact(sr.tcast(nans, "bfloat16").numpy(backend))).all()


def test_it_promotes_as_float16_does():
    x = sr.Tensor.zeros((1, 1), "bfloat16")
    wider = {"int16": "float32", "uint16": "float32", "float16": "float32"}
    wider |= {"bool": BF16, "int8": BF16, "uint8": BF16, "bfloat16": BF16}
    for dtype in DTYPES:
        other = sr.Tensor.zeros((1, 1), dtype)
        want = wider.get(dtype.name, "float32" if dtype == "f4" else "float64")
        joined = x + other, other @ x, sr.concat(x, other, 0), sr.op.where(x, other, x)
        assert [e.dtype for e in joined] == [want] * 4
    assert {e.dtype for e in (x * 0.1, 2 - x, sr.op.exp(x), x.mean(), x.std())} == {
        BF16
    }
    with pytest.raises(sr.DTypeError, match="does not fit bfloat16"):
        x * 1e39


def test_sums_are_kept_in_float32(backend):
    ones = sr.Tensor.full(1000, 1, sr.bfloat16)  # a bfloat16 total would stop at 256
    for total in ones.sum(), ones @ ones, sr.pool(ones[None], "sum", (1, 1000)):
        assert total.dtype == BF16
        assert exact(total.numpy(backend)).item() == 1000


def test_it_can_be_stored_in_any_float_and_in_no_integer():
    x = sr.Tensor([1.5, 256], "bfloat16")
    half = sr.Tensor.zeros(2, "float16")
    half += x
    x += half
    assert (half.tolist(), x.tolist()) == ([1.5, 256], [3, 512])
    with pytest.raises(sr.DTypeError, match="cannot store bfloat16"):
        sr.Tensor.zeros(2, "int32")[...] = x


@pytest.mark.parametrize("size", [3, 2**20])
def test_the_dtype_survives_numpy_and_pickle(size):
    x = (sr.Tensor.full(size, 1.5, "bfloat16") * 2).eval()
    for array in np.asarray(x), x.numpy(), pickle.loads(pickle.dumps(x)).numpy():
        assert array.dtype == BF16
        assert (exact(array) == 3).all()
    assert np.shares_memory(np.asarray(x), x.numpy())


def test_pytorch_shares_it_both_ways():
    torch = pytest.importorskip("torch")
    theirs = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    ours = sr.Tensor(theirs)
    ours += 0.5
    assert theirs.tolist() == [[0.5, 3.5], [1.5, 4.5], [2.5, 5.5]]
    back = torch.from_dlpack(ours)
    assert (back.dtype, back.data_ptr()) == (torch.bfloat16, theirs.data_ptr())
    assert back.stride() == theirs.stride()
    (sr.op.relu(theirs) * 2).eval(out=theirs)
    assert theirs[0].tolist() == [1, 7]


def test_jax_shares_it_both_ways():
    pytest.importorskip("jax")
    code = """
import jax.numpy as jnp, shadowref as sr
theirs = jnp.ones(2**20, jnp.bfloat16)
assert sr.Tensor(theirs).numpy().ctypes.data == theirs.unsafe_buffer_pointer()
ours = (sr.Tensor(theirs) * 3).eval()
back = jnp.from_dlpack(ours)
assert back.unsafe_buffer_pointer() == ours.numpy().ctypes.data
assert back.dtype == jnp.bfloat16 and (back == 3).all()
"""
    subprocess.run([sys.executable, "-c", code], check=True)  # JAX starts threads


def test_numpy_knows_the_name_once_shadowref_is_imported():
    """Loaders such as ``safetensors.numpy.load_file`` ask NumPy for it by name."""
    assert in_a_child("print(np.dtype('bfloat16').itemsize)") == "2"


def in_float32(lhs, rhs):
    return (lhs.astype("f4") @ rhs.astype("f4")).astype(BF16)


def summed_in_bfloat16(lhs, rhs):
    total = np.zeros((len(lhs), rhs.shape[1]), BF16)
    for column, row in zip(lhs.T.astype("f4"), rhs.astype("f4"), strict=True):
        total = (total.astype("f4") + np.outer(column, row)).astype(BF16)
    return total


def truncated(lhs, rhs):
    return of_bits((lhs.astype("f4") @ rhs.astype("f4")).view(np.uint32) >> 16)


PRODUCTS = {"dtype": "bfloat16", "ndim": 2, "values": "finite", "magnitude": 1e4}


def test_the_checker_passes_a_right_kernel():
    assert (
        testing.check(in_float32, "dot", max_examples=60, **PRODUCTS).resolution < 0.01
    )


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [(summed_in_bfloat16, "summed in bfloat16"), (truncated, "a truncating cast")],
)
def test_the_checker_names_the_fault_and_its_script_runs(kernel, cause):
    with pytest.raises(testing.Mismatch, match=cause) as caught:
        testing.check(kernel, "dot", **PRODUCTS)
    assert "sr.bfloat16" in str(caught.value)


def test_a_script_spells_it():
    for value in BF16, sr.bfloat16, sr.bfloat16(1.5), sr.bfloat16("-inf"):
        same = np.dtype(value) if isinstance(value, type) else value
        assert in_a_child(f"print(repr({_literal(value)}))") == repr(same)


def test_the_checker_converts_it_for_pytorch():
    torch = pytest.importorskip("torch")
    seen = set()

    def kernel(src, out):
        seen.add(src.dtype)
        out.copy_(src.float().softmax(-1))

    testing.check(
        kernel, "softmax", dtype=torch.bfloat16, convert="torch", max_examples=40
    )
    assert seen == {torch.bfloat16}


def test_exported_cases_hold_it(tmp_path):
    path = tmp_path / "cases.jsonl"
    testing.export("dot", path, n=40, max_extent=40, **PRODUCTS)
    case = json.loads(path.read_text().splitlines()[1])
    assert case["expected"]["dtype"] == case["arguments"]["lhs"]["dtype"] == "bfloat16"
    testing.replay(path, in_float32)
    with pytest.raises(testing.Mismatch):
        testing.replay(path, summed_in_bfloat16)
