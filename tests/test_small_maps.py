"""The shortcuts for small maps must be indistinguishable from the general way."""

import numpy as np
import pytest
from shadowref.expr.map.quick import build_map
from shadowref.expr.map.small import run_small

import shadowref as sr
from shadowref import op


def described(value):
    if isinstance(value, sr.ScalarExp):
        return {name: repr(item) for name, item in vars(value).items()}
    if isinstance(value, tuple):
        return [described(item) for item in value]
    return id(value) if isinstance(value, sr.Exp) else repr(value)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "name", [n for n in op.__all__ if hasattr(getattr(op, n), "arity")]
)
def test_the_same_node_is_built(name, dtype):
    x, y = sr.Tensor([1.0, 2.0], dtype), sr.Tensor([3.0, 4.0], dtype)
    operation = getattr(op, name)
    by_arity = {1: [(x,)], 2: [(x, y), (x, 0.1), (-3, y), (x, y[:1])], 3: [(x, y, 2)]}
    for operands in by_arity[operation.arity]:
        quick, general = build_map(operation, *operands), sr.F(operation, *operands)
        assert type(quick) is type(general)
        assert {k: described(v) for k, v in vars(quick).items()} == {
            k: described(v) for k, v in vars(general).items()
        }


def test_the_shortcut_is_taken_only_where_it_is_right():
    x = sr.Tensor(np.float32([[1, 2], [3, 4]]))
    plain = op.relu(x * 2 - 5) / x
    assert run_small(plain, None, None).numpy().tolist() == [
        [0, 0],
        [np.float32(1 / 3), 0.75],
    ]
    swapped = sr.Tensor(x.numpy().astype(">f4"))
    for e in x + x.T, x + x[0], x + x[:, ::-1], x + swapped, x + sr.tcast(x, float):
        assert run_small(e, None, None) is None
    for e in x + sr.Tensor(x, "int8"), x + x[0] * 2, x + sr.mirror(x):
        assert run_small(e, None, None) is None
    assert run_small(sum([x] * 20), None, None) is None
    assert run_small(plain, x[:, ::-1], None) is None
    assert run_small(plain, None, "reference") is None
    with sr.use_backend("cuda-sim"):
        assert run_small(plain, None, None) is None


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [2048, 2049, 10_000, 131_072])
def test_trees_of_several_blocks_round_as_numpy_does(size, dtype):
    a, b = np.random.default_rng(size).normal(size=(2, size)).astype(dtype)
    wanted = a - 0.1 * (a + np.abs(b))
    t = sr.Tensor(a)
    assert run_small(t - 0.1 * (t + abs(sr.Tensor(b))), t, None) is t
    assert a.tobytes() == wanted.tobytes()


@pytest.mark.parametrize("shift", [-5000, -1, 1, 5000])
def test_an_operand_that_is_the_destination_shifted_is_read_first(shift):
    memory = np.arange(20_000.0)
    target, source = (memory[5000 + s : 15_000 + s] for s in (0, shift))
    wanted = source * 2
    (sr.Tensor(source) * 2).eval(out=target)
    np.testing.assert_array_equal(target, wanted)
