"""Expressions as Python objects: laziness, operators, tensors, plans and pickling."""

import array
import copy
import math
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import shadowref as sr
from shadowref import op


def test_operands_are_read_at_evaluation(backend):
    data = np.array([1.0, 2.0])
    doubled = sr.Tensor(data) * 2
    data[0] = 10
    assert doubled.numpy(backend).tolist() == [20, 4]


def test_eval_of_a_tensor_is_a_copy(backend):
    data = np.array([1.0, 2.0])
    result = sr.Tensor(data).eval(backend).numpy()
    assert result.tolist() == [1, 2]
    assert not np.shares_memory(result, data)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: 2 + x - 1,
        lambda x: 3 - x * 2,
        lambda x: 8 / x / 2,
        lambda x: 2**x + x**2,
        lambda x: abs(-x),
        lambda x: (x < 2) != (x >= 4),
        lambda x: np.float64(2) * x,
        lambda x: np.ones((2, 1), np.int8) + x,
        lambda x: np.maximum(np.sqrt(x * x), 2),
        lambda x: np.ones((2, 3), np.float32) @ x,
    ],
)
def test_operators_stay_lazy_and_follow_numpy(formula, backend):
    data = np.float32([1, 2, 4])
    lazy = formula(sr.Tensor(data))
    assert isinstance(lazy, sr.MakeTensorExp)
    np.testing.assert_array_equal(lazy.numpy(backend), formula(data), strict=True)


def test_numpy_writes_to_out_and_evaluates_for_other_ufuncs():
    data, lazy = np.array([5.0, 7.0]), sr.Tensor([1.0, 2.0]) * 2
    alias = data
    data -= lazy
    assert data is alias
    assert alias.tolist() == [3, 3]
    assert np.hypot(lazy, [0, 3]).tolist() == [2, 5]
    assert np.add.reduce(lazy) == 6


def test_an_expression_is_immutable_and_hashed_by_identity():
    x = sr.Tensor.zeros((2, 2))
    pooled = sr.pool(x, "sum", 2)
    assert len({x, pooled, sr.pool(x, "sum", 2)}) == 3
    with pytest.raises(AttributeError, match="immutable"):
        pooled.ksize_x = 99
    with pytest.raises(TypeError, match="no truth value"):
        bool(x == x)
    with pytest.raises(TypeError, match="lazy and has no memory"):
        pooled[...] = 1


def test_kinds():
    x = sr.Tensor.zeros((2, 2))
    kinds = [e.kind for e in (x, x + 1, x.T, x @ x)]
    assert kinds == ["rvalue", "mapper", "chainer", "complex"]


def test_scalar_factors_fold_into_products_and_reductions():
    x = sr.Tensor.full((2, 2), 3)
    product, total = 2 * (x @ x) * 0.25, sr.sum_rows(x) * 4
    assert (type(product), product.scale) == (sr.DotExp, 0.5)
    assert (type(total), total.scale) == (sr.ReduceTo1DExp, 4)
    assert (sr.dot([1, 2], [3, 4]) * 0.5).numpy() == 5.5  # a change of dtype cannot


def test_tensors_wrap_without_copying():
    class OnlyDLPack:
        def __init__(self, source):
            self.source = source

        def __dlpack__(self, **options):  # NumPy 2.0 looks for it on the class
            return self.source.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.source.__dlpack_device__()

    data, buffer = np.zeros(6)[::2], array.array("f", [1, 2])
    tensor = sr.Tensor(data)
    for other in tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor):
        assert np.shares_memory(other, data)
    assert np.shares_memory(sr.Tensor(OnlyDLPack(data)).numpy(), data)
    sr.Tensor(buffer)[1] = 9
    assert buffer[1] == 9


def test_indexing_gives_views_that_savers_write_through(backend):
    t = sr.Tensor.zeros((2, 3), "int32")
    with sr.use_backend(backend):
        t[0] = [1, 2, 3]
        t[:, ::-2] += 10
        t[1, 1] = 5
        t *= 2
    assert t.numpy().tolist() == [[22, 4, 26], [20, 10, 20]]


def test_a_list_of_integers_can_be_stored_in_unsigned_memory():
    t = sr.Tensor.zeros(2, "uint8")
    t[...] = [1, 200]
    t += [1, 2]
    assert t.numpy().tolist() == [2, 202]


def test_user_ops_run_on_every_back_end(backend):
    def mix(a, b, weight):
        return a * weight + b * (1 - weight)

    node = sr.F(mix, np.float32([0, 4]), np.float32([8, 8]), 0.25)
    assert isinstance(node, sr.TernaryMapExp)
    np.testing.assert_array_equal(node.numpy(backend), np.float32([6, 7]), strict=True)
    assert sr.F(np.negative, [1]).numpy(backend).tolist() == [-1]
    assert sr.F(lambda x: 7, [1, 2]).numpy(backend).tolist() == [7, 7]


@pytest.mark.parametrize(
    "function", [math.exp, np.arctan, lambda x: x if x > 0 else 0, sr.mirror]
)
def test_a_user_op_that_is_not_a_lazy_map_is_refused(function):
    with pytest.raises(TypeError, match=r"op\b"):
        sr.F(function, [1.0])


def test_at_checks_its_index():
    e = sr.Tensor([[1, 2, 3]]) * 2
    assert (e.at(0, 1), e.at(-1, -1)) == (4, 6)
    for index in (0, 3), (0,), (0, -4):
        with pytest.raises(IndexError, match="outside"):
            e.at(*index)


def test_explain_traces_reads_through_a_tree():
    x, bias = sr.Tensor(np.arange(8.0).reshape(2, 2, 2)), sr.Tensor([10.0, 20.0])
    e = sr.pool(sr.pad(x + sr.broadcast(bias, x.shape, 0), 1), "sum", (3, 2), 2)
    why = e.explain(1, 0, 1)
    assert why.reads == {x: [(1, 0, 1), (1, 1, 1)], bias: [(1,)]}
    assert why.value == 52
    assert "plus[1, 0, 1] = 25.0" in str(why)


def test_plans_fuse_chains_and_store_products():
    x = sr.Tensor(np.arange(32.0).reshape(2, 4, 4))
    chain = sr.make_plan(sr.pool(sr.pad(op.relu(x + 1), 1), "maximum", 3, 2))
    assert str(chain).startswith("1 pass, no temporaries")
    assert chain.eval(2, 1) == 24
    split = sr.make_plan(sr.mirror(x[0] @ x[1]))
    assert (split.num_passes, split.temporary_bytes) == (2, 128)


def test_repr_evaluates_nothing_and_stays_short():
    vast = sr.broadcast_to(sr.Tensor([1.0]), (10**9, 10**9))
    for _ in range(100):
        vast = vast + vast
    assert "shared" in repr(vast)
    assert len(repr(vast).splitlines()) < 50


@pytest.mark.parametrize(
    "clone", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy]
)
def test_pickling_keeps_values_and_sharing(clone, backend):
    x = sr.Tensor([[1.0, -2.0]])
    e = sr.pool(sr.F(lambda v: op.relu(v) + 1, x), sr.red.sum, (1, 2))
    x2, e2 = clone((x, e))
    x2 *= 10
    assert (e.numpy(backend).item(), e2.numpy(backend).item()) == (3, 12)
    assert type(clone(sr.ShapeError("why"))) is sr.ShapeError


def test_the_back_end_in_force_is_per_thread():
    seen = []
    with sr.use_backend("reference"):
        thread = threading.Thread(target=lambda: seen.append(sr.get_backend()))
        thread.start()
        thread.join()
        seen.append(sr.get_backend())
    assert [*seen, sr.get_backend()] == [None, "reference", None]
    with pytest.raises(sr.BackendError, match="no back end 'gpu'"):
        sr.Tensor([1]).eval("gpu")


def test_import_is_light():
    code = "import sys, shadowref; print({'hypothesis', 'pycuda'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
