"""A program that is reused gives the bits that a fresh one does."""

import copy
import math
import pickle
import tracemalloc
import weakref
from functools import partial

import numpy as np
import pytest
from hypothesis import strategies as st
from properties import SPECS, cases, for_all, sample
from trees import SAVERS, assignments, trees

import shadowref as sr
from shadowref import op
from shadowref.casekit.specs import results_of
from shadowref.core import signatures
from shadowref.core.dtypes import is_float
from shadowref.core.families import indices_of
from shadowref.core.graph import postorder
from shadowref.planning import cache
from shadowref.planning.pipeline import STEPS
from shadowref.planning.structure import scan, substituted


def share_of(backend, examples):
    return examples if backend == "cython" else examples // 30


def bits(tensor):
    """NaNs may differ in their payloads, from one loop to another."""
    array = tensor.numpy()
    return (
        np.where(array != array, np.nan, array).tobytes()
        if is_float(array.dtype)
        else array.tobytes()
    )


def twin(tensor, rng, *, keeps_values):
    """Return other memory of the same layout, with the elements shuffled."""
    array, layout = tensor.numpy(), tensor._sign().layout
    start, end = layout.reach()
    memory = np.zeros(end - start + 64, np.uint8)
    shift = (array.ctypes.data + start - memory.ctypes.data) % 64
    other = np.ndarray(array.shape, array.dtype, memory, shift - start, array.strides)
    values = array if keeps_values else rng.permutation(array.flatten())
    other[...] = values.reshape(array.shape)
    return sr.Tensor(other)


def with_other_data(root, rng):
    _, tensors, numbers, nodes = scan([root])
    indices = {
        leaf
        for node in nodes
        for _, operand, _ in indices_of(node)
        for leaf in postorder(operand)
    }
    holders = [node for node in nodes if node._sign().number_name]
    others = [
        type(x)(rng.choice([1, 2, 3])) if x and node not in indices else x
        for x, node in zip(numbers, holders, strict=True)
    ]
    twins = [twin(t, rng, keeps_values=t in indices) for t in tensors]
    return substituted([root], twins, others)[0]


def test_a_cached_program_gives_a_fresh_ones_bits(fast_backend, monkeypatch):
    # Forgetting signatures half way would make the second evaluation a fresh one too.
    monkeypatch.setattr(signatures, "_known", {})
    monkeypatch.setattr(signatures, "_limit", math.inf)

    @for_all(trees(), st.integers(0, 99), examples=share_of(fast_backend, 300))
    def _(tree, seed):
        other = with_other_data(tree.root, np.random.default_rng(seed))
        cache.clear()
        fresh = other.eval(fast_backend)
        cache.clear()
        tree.root.eval(fast_backend)
        assert bits(other.eval(fast_backend)) == bits(fresh)
        assert len(cache.programs) == 1


def test_a_replay_gives_the_plain_bits(fast_backend):
    @for_all(trees(), st.integers(0, 99), examples=share_of(fast_backend, 200))
    def _(tree, seed):
        numbers = scan([tree.root])[2]

        @sr.compile
        def function(*operands):
            return substituted([tree.root], operands, numbers)[0]

        rng = np.random.default_rng(seed)
        with sr.use_backend(fast_backend):
            for _ in "first", "second", "replayed":
                others = scan([with_other_data(tree.root, rng)])[1]
                plain = substituted([tree.root], others, numbers)[0].eval()
                assert bits(function(*others)) == bits(plain)
        assert function.cache_info().replays == 1


@pytest.mark.parametrize("saver", ["=", "+="])
def test_a_replayed_assignment_gives_the_plain_bits(fast_backend, saver):
    @for_all(assignments(saver), examples=share_of(fast_backend, 150))
    def _(assignment):
        target, value = assignment.target, assignment.value
        _, tensors, numbers, _ = scan([value])

        @sr.compile
        def function(out, *operands):
            SAVERS[saver][0](out, substituted([value], operands, numbers)[0])

        before = target.numpy().copy()
        with sr.use_backend(fast_backend):
            for _ in "first", "second", "replayed":
                target.numpy()[...] = before
                function(target, *tensors)
            replayed = bits(target)
            target.numpy()[...] = before
            cache.clear()
            assignment.run()
        assert (replayed, function.cache_info().replays) == (bits(target), 1)


@pytest.mark.parametrize("compiled", [False, True])
def test_one_structure_follows_changing_strides_scalars_and_overlap(backend, compiled):
    def update(out, a, b, rate):
        out += (a @ b) * rate
        out[...] = rate * a - out

    run = (
        sr.compile(update)
        if compiled
        else lambda *x: update(*map(sr.Tensor, x[:3]), x[3])
    )
    view = st.tuples(
        st.sampled_from([0, 0, 1, 4, 9, 20]), st.sampled_from([1, 1, 2, -1])
    )
    rates = st.sampled_from([0.5, 2.0, 1.0, 0.0, -3.0])

    @for_all(st.tuples(view, view, view), rates, examples=150)
    def _(views, rate):
        def matrices(memory):
            return [memory[n : n + 9 * abs(s)][::s].reshape(3, 3) for n, s in views]

        ours, theirs = np.arange(40.0), np.arange(40.0)
        out, a, b = matrices(theirs)
        for _ in "first", "second", "replayed":
            ours[...] = theirs[...] = np.arange(40.0)
            out[...] = out + (a @ b) * rate
            out[...] = rate * a - out
            with sr.use_backend(backend):
                run(*matrices(ours), rate)
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("out_step", [1, -1])
@pytest.mark.parametrize("operand_step", [1, -1])
@pytest.mark.parametrize("order", [1, -1], ids=["after", "before"])
def test_an_operand_that_shares_one_element_with_the_destination(
    order, operand_step, out_step
):
    size = 200_000  # many tiles, so that some are written before others are read
    memory = np.arange(2.0 * size - 1)
    out, operand = [memory[:size], memory[size - 1 :]][::order]
    out, operand = out[::out_step], operand[::operand_step]
    wanted = operand + 0.5
    (sr.Tensor(operand) + 0.5).eval("cython", out=sr.Tensor(out))
    np.testing.assert_array_equal(out, wanted)


@pytest.mark.parametrize("name", sorted(SPECS))
def test_nodes_of_one_signature_differ_only_in_what_cannot_matter(name):
    """Or one would get the other's program. Each must compute as its model does."""
    models = {}
    for case in sample(cases(name, max_extent=2, max_work=60, dtype=None), 60):
        for node in postorder(results_of(case)[-1]):
            if not isinstance(node, sr.Tensor):
                key = node._sign(), *((e.shape, e.dtype) for e in node._operands)
                model = models.setdefault(key, node)
                if model is not node and node.size <= 60:
                    number = node._sign().number_name
                    changes = {number: getattr(node, number)} if number else {}
                    swapped = model._over(*node._operands, **changes)
                    assert bits(swapped.eval("reference")) == bits(
                        node.eval("reference")
                    )


def test_a_power_and_a_weight_are_read_in_each_run(fast_backend):
    x, k = sr.Tensor([3.0, 4.0]), sr.Tensor([2.0])
    power, weighted = x**k, k * x - x
    for value in 2.0, 1.0, 0.0:
        k[...] = value
        np.testing.assert_allclose(
            power.numpy(fast_backend), [3**value, 4**value], 1e-15
        )
        assert weighted.numpy(fast_backend).tolist() == [3 * value - 3, 4 * value - 4]


def test_indices_are_checked_and_grouped_in_each_run(fast_backend):
    index, rows = sr.Tensor(np.arange(4096) % 2048), sr.Tensor.full((4096, 1), 1)
    rows[0] = 2**24  # which swallows each later 1, in float32
    sums = sr.take_grad(index, rows, 2048)
    assert sums.numpy(fast_backend)[1] == 2
    index[...], index[1] = 0, 1
    assert sums.numpy(fast_backend)[:3, 0].tolist() == [2**24 + 4094, 1, 0]
    index[7] = 2048
    with pytest.raises(IndexError, match="holds 2048"):
        sums.eval(fast_backend)


def test_programs_larger_than_the_cache_are_planned_once(monkeypatch):
    monkeypatch.setattr(cache, "MAX_NODES", 50)
    monkeypatch.setattr(signatures, "_limit", 10)
    monkeypatch.setattr(signatures, "_MAX_SIGNATURES", 10)
    x, planned = sr.Tensor(np.arange(100.0)), []
    monkeypatch.setitem(STEPS, "count", lambda graph: planned.append(1) or graph)
    for _ in range(3):
        assert float(sum((-x)[i] for i in range(100))) == -4950
        assert float(sum((+x)[i] for i in range(90))) == 4005
        assert float(x.sum()) == 4950
    assert len(planned) == 3


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(cache, "MAX_PROGRAMS", 8)
    monkeypatch.setattr(cache, "MAX_NODES", 200)
    for size in range(1, 40):
        x = sr.Tensor.zeros(size)
        assert set(sum([x + 1] * (size % 7 * 8), x).numpy()) == {size % 7 * 8}
        assert len(cache.programs) <= 8
        assert sum(program.size for program, *_ in cache.programs.values()) <= 200


def test_the_cache_keeps_no_function_of_a_users_alive():
    def twice(x):
        return 2 * x

    assert sr.F(twice, [1.0]).numpy().tolist() == [2]
    function = weakref.ref(twice)
    del twice
    assert cache.programs
    assert function() is None


def test_the_cache_keeps_no_array_alive(request):
    request.addfinalizer(partial(sr.set_spare_memory, sr.set_spare_memory(0)))
    tracemalloc.start()
    x = sr.Tensor(np.ones((300, 300)))
    sr.pool(op.relu(x @ x.T + 1), "sum", 2).eval()
    del x
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert cache.programs
    assert held < 300 * 300 * 8


@pytest.mark.parametrize("build", [lambda x: x + 1, op.relu, sr.mirror, lambda x: x])
def test_an_attribute_that_a_user_sets_changes_nothing(backend, build):
    x, grad = sr.Tensor([[-1.0, 2.0]]), sr.Tensor([[7.0, 7.0]])
    wanted, node = build(x).numpy("reference").tolist(), build(x)
    node.grad, node.reducer = grad, "sum"
    for same in node, copy.copy(node), pickle.loads(pickle.dumps(node)):
        assert (same + 0).numpy(backend).tolist() == wanted
    assert grad.numpy().tolist() == [[7, 7]]
    for name in "shape", "kind", "_operands":
        with pytest.raises(AttributeError, match="immutable"):
            setattr(node, name, ())
