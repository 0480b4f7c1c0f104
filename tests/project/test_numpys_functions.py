"""NumPy's functions call a method of their own name, if their argument has one.

Given an expression, they must return NumPy's arrays. Only a ufunc with an op is lazy.
"""

import dask.array as da
import numpy as np
import pytest

import shadowref as sr
from shadowref.core import ops

ARRAY = np.arange(1.0, 7.0).reshape(1, 2, 3)
OF_ONE_ARRAY = """
    sum prod mean var std max min amax amin any all argmax argmin cumsum cumprod ptp
    squeeze ravel transpose matrix_transpose permute_dims copy round around median
    average nanmean nansum nanmax nanmin nanargmax nanstd sort argsort nonzero trace
    rint count_nonzero unique diff triu atleast_2d
    real imag nan_to_num zeros_like
"""
CALLS = {name: getattr(np, name) for name in OF_ONE_ARRAY.split()} | {
    "sum by keyword": lambda x: np.sum(a=x, axis=1, keepdims=True, dtype="float32"),
    "mean into out": lambda x: np.mean(x, 0, out=np.empty((2, 3))),
    "reshape": lambda x: np.reshape(x, (3, 2)),
    "swapaxes": lambda x: np.swapaxes(x, 0, 2),
    "moveaxis": lambda x: np.moveaxis(x, 0, 2),
    "expand_dims": lambda x: np.expand_dims(x, 0),
    "clip": lambda x: np.clip(x, 2, 4),
    "split": lambda x: np.split(x, 3, -1)[1],
    "take": lambda x: np.take(x, [4, 0]),
    "repeat": lambda x: np.repeat(x, 2),
    "tile": lambda x: np.tile(x, 2),
    "concatenate": lambda x: np.concatenate([x, x]),
    "stack": lambda x: np.stack([x, x]),
    "where": lambda x: np.where(ARRAY > 2, x, 0),
    "tensordot": lambda x: np.tensordot(x, x, 3),
    "einsum": lambda x: np.einsum("ijk->k", x),
    "ma.reshape": lambda x: np.ma.reshape(np.ma.array(x) if x is ARRAY else x, -1),
    "ma.transpose": lambda x: np.ma.transpose(np.ma.array(x) if x is ARRAY else x),
    "norm": np.linalg.norm,
    "linalg.matrix_transpose": np.linalg.matrix_transpose,
    "allclose": lambda x: np.allclose(x, ARRAY),
}


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_it_returns_what_it_would_for_an_ndarray(name, lazy):
    given = sr.Tensor(ARRAY) * 1 if lazy else sr.Tensor(ARRAY.copy())
    found, wanted = CALLS[name](given), CALLS[name](ARRAY)
    assert type(found) is type(wanted)
    np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize(
    "ufunc", [f for f in ops.FROM_NUMPY if isinstance(f, np.ufunc)], ids=str
)
def test_a_ufunc_that_has_an_op_is_lazy_on_either_side(ufunc):
    array = ARRAY.astype(int) if "d" not in "".join(ufunc.types) else ARRAY
    for side in range(ufunc.nin):
        found = ufunc(
            *[sr.Tensor(array) if n == side else array for n in range(ufunc.nin)]
        )
        assert isinstance(found, sr.Exp)
        np.testing.assert_allclose(
            found.numpy(), ufunc(*[array] * ufunc.nin), strict=True
        )


def test_one_that_writes_needs_memory_to_write_to():
    t = sr.Tensor.zeros(3)
    np.copyto(t, sr.range(0, 3))
    assert t.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="no memory"):
        np.copyto(t + 1, 0)


def test_those_that_only_index_or_ask_stay_lazy():
    vast = sr.broadcast_to(1.0, (10**6,) * 3)
    assert np.shape(vast) == np.flip(vast, 0).shape == vast.shape


def test_another_librarys_array_still_has_its_say():
    joined = np.concatenate([da.from_array(ARRAY), ARRAY, sr.Tensor(ARRAY)])
    assert isinstance(joined, da.Array)
    np.testing.assert_array_equal(joined, np.concatenate([ARRAY] * 3))
