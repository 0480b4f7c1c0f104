"""Several results at once, and what ``make_plan`` says of them."""

from collections import namedtuple

import numpy as np
import pytest
from agreement import assert_within
from children import isolated
from properties import for_all
from trees import trees

import shadowref as sr
from shadowref import op
from shadowref.casekit.bounds.evaluate import expected
from shadowref.core.graph import postorder


def test_every_node_of_a_tree_at_once(backend, share):
    @for_all(trees(), examples=80 * share)
    def _(tree):
        nodes = postorder(tree.root)[::-2]
        for node, result in zip(
            nodes, sr.evaluate(*nodes, backend=backend), strict=True
        ):
            assert_within(result.numpy(), expected(node), backend)


def test_a_shared_product_is_computed_once():
    x = sr.Tensor.zeros((8, 8))
    h = x @ x
    plan = sr.make_plan(op.relu(h), h > 0)
    assert (plan.num_passes, plan.temporary_bytes) == (3, 8 * 8 * 4)
    assert str(plan).count("fuses: dot") == 1
    plan = sr.make_plan(op.relu(h), h)  # a result needs no temporary beside it
    assert (plan.num_passes, plan.temporary_bytes) == (2, 0)


def test_each_result_is_fresh(backend):
    x = sr.Tensor([1.0, 2.0])
    e = x + 1
    results = [t.numpy() for t in sr.evaluate(e, e, x, [5], 3, backend=backend)]
    assert [r.tolist() for r in results] == [[2, 3], [2, 3], [1, 2], [5], 3]
    assert not np.shares_memory(results[0], results[1])
    assert not np.shares_memory(results[2], x.numpy())
    assert sr.evaluate() == ()


def test_containers_come_back_in_their_own_form():
    x, Pair = sr.Tensor([1.0, 2.0]), namedtuple("Pair", "left right")
    one, tree, none = sr.evaluate(
        x + 1, {"a": [x * 2, Pair(-x, [5, 6])], "b": (x,)}, []
    )
    assert (one.tolist(), tree["a"][0].tolist(), none) == ([2, 3], [2, 4], [])
    assert [t.tolist() for t in tree["a"][1]] == [[-1, -2], [5, 6]]
    assert (type(tree["a"][1]), type(tree["b"])) == (Pair, tuple)
    with pytest.raises(sr.DTypeError, match=r"argument 2\['b'\] is refused"):
        sr.evaluate(x, {"a": x, "b": None})


def test_a_back_end_in_the_wrong_place_is_named():
    with pytest.raises(TypeError, match="backend='cython'"):
        sr.evaluate(sr.Tensor([1]), "cython")


@pytest.mark.usefixtures("gpu")
def test_each_result_stays_on_its_device():
    x = sr.Tensor([1.0])
    results = sr.evaluate(x + 1, x.to("cuda") + 2, x + 3)
    assert [(t.device, float(t)) for t in results] == [
        ("cpu", 2),
        ("cuda", 3),
        ("cpu", 4),
    ]


def test_the_copy_behind_a_channels_last_pool_is_in_the_plan():
    images = np.zeros((2, 64, 64, 32), np.float32)
    plan = sr.make_plan(sr.pool(images.transpose(0, 3, 1, 2), "maximum", 2))
    assert (plan.num_passes, plan.temporary_bytes) == (2, images.nbytes)
    assert "a copy in row-major order" in str(plan)


@isolated
def test_planning_runs_no_kernel():
    vast = np.broadcast_to(np.float32(1), (4, 10**13))
    assert sr.make_plan(sr.softmax(vast)).temporary_bytes > 0


@isolated
def test_two_far_slices_of_a_product_store_only_themselves(fast_backend):
    a = np.arange(100_000.0)[:, None] * [1, 0]
    p = sr.Tensor(a) @ a.T
    assert sr.make_plan(p[0] - p[-1]).temporary_bytes == 2 * 100_000 * 8  # the two rows
    assert (p[0] - p[-1]).numpy(fast_backend)[[1, -1]].tolist() == [
        -99_999,
        -(99_999**2),
    ]
    first, last = sr.evaluate(p[1, :3], p[-1, -2:], backend=fast_backend)
    assert (first.numpy().tolist(), last.numpy()[1]) == ([0, 1, 2], 99_999**2)


def test_slices_that_overlap_share_one_product():
    p = sr.Tensor.zeros((100, 4)) @ sr.Tensor.zeros((4, 100))
    assert str(sr.make_plan(p[:10] - p[1:11])).count("fuses: dot") == 1


def test_back_ends_share_a_program():
    e = sr.Tensor([1.0, 2.0]) * 3 + 1
    assert [e.numpy(name).tolist() for name in ("cython", "cuda-sim")] == [[4, 7]] * 2
