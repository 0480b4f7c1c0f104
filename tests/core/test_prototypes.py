"""A node that is copied from a prototype must equal one that is built."""

import numpy as np
import pytest

import shadowref as sr
from shadowref import op


def described(value):
    if isinstance(value, sr.ScalarExp):
        return attributes(value)
    if isinstance(value, tuple):
        return [described(item) for item in value]
    return id(value) if isinstance(value, sr.Exp) else repr(value)


def attributes(node):
    return {k: described(v) for k, v in vars(node).items() if k != "_signature"}


OPS = [name for name in op.__all__ if hasattr(getattr(op, name), "arity")]
OF_BITS = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert"]
OF_BITS += ["left_shift", "right_shift"]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        (name, dtype)
        for name in OPS
        for dtype in (
            ["int32"] if name in OF_BITS else ["float32", "float64", "float16"]
        )
    ],
)
def test_the_same_map_is_built(name, dtype):
    operation = getattr(op, name)
    # The second number of each type meets a prototype.
    for number in (-3, 5) if name in OF_BITS else (0.1, 0.7, -3, 5):
        x, y = sr.Tensor([1.0, 2.0], dtype), sr.Tensor([3.0, 4.0], dtype)
        pairs = [(x, x), (x, y), (x, number), (number, y), (x, y[:1])]
        for operands in {1: [(x,)], 2: pairs, 3: [(x, y, number)]}[operation.arity]:
            copied, built = operation(*operands), sr.F(operation, *operands)
            assert type(copied) is type(built)
            assert attributes(copied) == attributes(built)


def test_the_same_product_is_built():
    for _ in range(2):
        a, b = sr.Tensor.zeros((3, 3)), sr.Tensor.zeros((3, 3))
        for lhs, rhs in (a, a), (a, b), (b, a):
            assert attributes(lhs @ rhs) == attributes(sr.DotExp(lhs, rhs))


def test_a_number_that_widened_one_comparison_does_not_widen_the_next():
    half = sr.Tensor([0.1], "float16")
    assert (half == 70000.0).numpy().tolist() == [False]
    assert (half == 0.1).numpy().tolist() == [True]


def test_a_number_that_does_not_fit_is_still_refused():
    x = sr.Tensor([1.0], "float32")
    assert (x * 2.0).numpy().tolist() == [2]
    with pytest.raises(sr.DTypeError, match="does not fit"):
        x * 1e39


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [2048, 2049, 10_000, 131_072])
def test_trees_of_several_blocks_round_as_numpy_does(size, dtype):
    a, b = np.random.default_rng(size).normal(size=(2, size)).astype(dtype)
    wanted = a - 0.1 * (a + np.abs(b))
    t = sr.Tensor(a)
    t -= 0.1 * (t + abs(sr.Tensor(b)))
    assert a.tobytes() == wanted.tobytes()


def test_a_list_may_stand_on_the_left_of_a_product():
    assert ([[1.0, 2.0]] @ sr.Tensor([[3.0], [4.0]])).tolist() == [[11]]


def test_an_op_of_the_users_is_called_for_each_node():
    factors = [2, 3]
    scaled, x = sr.Op(lambda x: x * factors.pop()), sr.Tensor([1.0])
    assert [scaled(x).item() for _ in "ab"] == [3, 2]
