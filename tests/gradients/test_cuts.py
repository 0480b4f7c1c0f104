"""A gradient is right, or ``grad`` raises an error that names the cut."""

import copy
import gc
import pickle
import tracemalloc
import types
import weakref

import numpy as np
import pytest
from hypothesis import strategies as st
from properties import for_all

import shadowref as sr
from shadowref import op


def accumulated(e):
    total = sr.Tensor.zeros(e.shape, e.dtype)
    total += e
    return total


def assigned_by_element(e):
    out = sr.Tensor.empty(e.shape, e.dtype)
    for n in range(len(e)):
        out[n] = e[n]
    return out


def assigned_through_a_concat(e):
    parts = [sr.Tensor.zeros(n, e.dtype) for n in (1, len(e) - 1)]
    sr.concat(*parts, 0)[...] = e
    return sr.concatenate(parts)


def by_way_of_a_buffer(e):
    buffer = accumulated(e)
    result = buffer.copy()
    buffer[...] = 0
    return result


def into_an_ndarray(e):
    array = np.empty(e.shape)
    e.eval(out=array)
    return array


def added_to_an_ndarray(e):
    array = np.zeros(e.shape)
    array += e
    return array


def assigned_to_an_ndarray(e):
    holder = types.SimpleNamespace(rows=np.zeros((2, *e.shape)))
    holder.rows[1] = e
    return holder.rows[1]


def assigned_to_an_unnamed_ndarray(e):
    arrays = [np.zeros(e.shape)]
    arrays[0][:] = e
    return arrays[0]


def behind_a_tensors_back(e):
    array = np.zeros(e.shape)
    tensor = sr.Tensor(array)
    e.eval(out=array)
    return tensor


def through_a_wrapper(e):
    array = np.zeros(e.shape)
    sr.Tensor(array)[...] = e
    return array


def copied_by_numpy(e, out):
    np.copyto(out, e)
    return out


def after_a_long_chain(e):
    for _ in range(200):
        e = (e * 1).eval()
    return e


def replayed(e):
    function = sr.compile(lambda x: x * 1)
    for _ in "first", "second":
        function(e)
    return function(e)


#: Each gives the values that it is given. With it are the words of the error.
CUTS = {
    "eval": (lambda e: e.eval(), "eval"),
    "copy": (lambda e: e.copy(), r"copy\(\)"),
    "evaluate": (lambda e: sr.evaluate({"e": e, "f": -e})[0]["e"], "evaluate"),
    "Tensor": (lambda e: sr.Tensor(e + 0), r"Tensor\(e\)"),
    "a cast": (lambda e: sr.Tensor(e.astype("float32"), "float64"), "Tensor"),
    "a view": (lambda e: e.eval()[::-1][::-1], "eval"),
    "+=": (accumulated, "an assignment"),
    "by element": (assigned_by_element, "an assignment"),
    "concat": (assigned_through_a_concat, "an assignment"),
    "buffer": (by_way_of_a_buffer, "copy"),
    "out=": (into_an_ndarray, "an assignment"),
    "ndarray +=": (added_to_an_ndarray, "an assignment"),
    "ndarray[1] =": (assigned_to_an_ndarray, "an assignment to an ndarray"),
    "arrays[0][:] =": (assigned_to_an_unnamed_ndarray, "ndarray.__setitem__"),
    "a wrapped ndarray": (behind_a_tensors_back, "an assignment"),
    "a wrapper": (through_a_wrapper, "an assignment"),
    "ndarray.dot": (lambda e: np.eye(len(e)).dot(e), "ndarray.dot"),
    "np.linalg": (lambda e: np.linalg.solve(np.eye(3), e), r"np\.linalg\.solve"),
    "chain": (after_a_long_chain, "eval"),
    "list": (lambda e: sr.Tensor([e[n] for n in range(len(e))]), "a list"),
    "compile": (lambda e: sr.compile(lambda x: x * 1)(e), "sr.compile"),
    "replay": (replayed, "sr.compile"),
    "deepcopy": (copy.deepcopy, "deepcopy"),
    "pickle": (lambda e: pickle.loads(pickle.dumps(e)), "a pickle"),
    "np.where": (lambda e: np.where(True, e, 0), r"np\.where \(.*test_cuts\.py, line"),
    "np.concatenate": (
        lambda e: np.concatenate([e[:1], e[1:]]) * 1.0,
        "np.concatenate",
    ),
    "np.mean": (lambda e: sr.stack([sr.ScalarExp(np.mean(x)) for x in e]), "np.mean"),
    "np.sum": (
        lambda e: sum(
            np.sum(x) * row for x, row in zip(e, np.eye(len(e)), strict=True)
        ),
        "np.sum",
    ),
    "np.mean of a list": (lambda e: np.mean([e, e], 0), "np.mean"),
    "np.add.reduce": (lambda e: np.add.reduce(e[None]), "np.add.reduce"),
    "np.copyto": (
        lambda e: copied_by_numpy(e, sr.Tensor.zeros(e.shape, e.dtype)),
        "np.copyto",
    ),
    "np.full": (
        lambda e: sr.stack([sr.Tensor.full((), np.max(x), "float64") for x in e]),
        "np.max",
    ),
    "np, then eval": (lambda e: sr.Tensor(np.copy(e)).copy(), "np.copy"),
}
#: These keep the gradient.
WHOLE = {
    "copy.copy": copy.copy,
    "log1p": lambda e: np.log1p(np.expm1(e)),
    "remainder": lambda e: np.full(3, 1e3) % (e + 600) * -1 + 400,
    "flip": lambda e: np.flip(np.flip(e)),
}
ON_PURPOSE = [
    sr.stop_gradient,
    lambda e: sr.stop_gradient(e).eval(),
    lambda e: sr.stop_gradient(e.eval()),
    lambda e: e.numpy(),
    lambda e: sr.Tensor(e.eval().numpy()),
    lambda e: np.array(e.tolist()),
    lambda e: np.array([float(x) for x in e]),
    lambda e: np.array([x.item() for x in e]),
    np.asarray,
]


@pytest.mark.parametrize("name", CUTS)
def test_a_cut_is_named(name):
    (cut, words), w = CUTS[name], sr.Tensor([1.0, 2.0, 4.0])
    loss = (cut(w * w) * w).sum()
    assert float(loss) == 73
    with pytest.raises(ValueError, match=rf"depends on wrt\['w'\] through .*{words}"):
        sr.grad(loss, {"unused": sr.Tensor(0.0), "w": w})


@pytest.mark.parametrize("leave", ON_PURPOSE)
def test_leaving_on_purpose_is_quiet(leave):
    w = sr.Tensor([1.0, 2.0, 4.0])
    assert sr.grad((leave(w * w) * w).sum(), w).tolist() == [1, 4, 16]


#: Steps of a loss, each with its derivative at the first and the second operand.
STEPS = [
    (lambda a, b: a + b, lambda a, b: (1, 1)),
    (lambda a, b: a * b, lambda a, b: (b, a)),
    (lambda a, b: np.tanh(a) - b, lambda a, b: (1 - np.tanh(a) ** 2, -1)),
    (lambda a, b: np.sin(a) * 0.5, lambda a, b: (np.cos(a) * 0.5, 0)),
]


def test_a_loss_with_random_cuts_gives_the_whole_gradient_or_an_error():
    """The expected gradient is carried forward beside the values, by the chain rule."""
    ways = {name: cut for name, (cut, _) in CUTS.items()} | WHOLE
    way = st.one_of(st.none(), st.none(), st.sampled_from(sorted(ways)))
    place = st.integers(0, 99)
    steps = st.lists(
        st.tuples(st.sampled_from(STEPS), place, place, way), min_size=1, max_size=6
    )
    outcomes = set()

    @for_all(steps, examples=400)
    def _(steps):
        values = [np.array([0.5, -0.25, 0.75]), np.array([0.125, 1.0, -0.5])]
        nodes, slopes = [sr.Tensor(x.copy()) for x in values], [np.ones(3), np.zeros(3)]
        is_cut = False
        for (function, derivatives), first, second, name in steps:
            a, b = first % len(nodes), second % len(nodes)
            at_a, at_b = derivatives(values[a], values[b])
            values.append(function(values[a], values[b]))
            slopes.append(at_a * slopes[a] + at_b * slopes[b])
            node = function(nodes[a], nodes[b])
            nodes.append(op.identity(ways[name](node)) if name else node)
            is_cut |= name in CUTS
        try:
            found = sr.grad(nodes[-1].sum(), nodes[0])
        except ValueError:
            outcomes.add("refused")
            assert is_cut
        else:
            outcomes.add("right, beside a cut" if is_cut else "right")
            np.testing.assert_allclose(found.numpy(), slopes[-1], 1e-5, 1e-6)

    assert len(outcomes) == 3


def test_a_cut_is_refused_for_a_view_or_an_expression_in_wrt():
    w = sr.Tensor([[1.0, 2.0], [3.0, 4.0]])
    h = w * 2
    for loss, wrt in ((w[0] * 2).eval(), w), (h.eval(), w[1]), (h + h.eval(), h):
        with pytest.raises(ValueError, match="cuts the gradient"):
            sr.grad(loss.sum(), wrt)


def test_a_second_derivative_and_a_step_are_not_cut_quietly():
    x, w, rate = sr.Tensor([1.0]), sr.Tensor([2.0]), sr.Tensor(0.5)
    at_x, at_w = sr.evaluate(*sr.grad((x * x * w).sum(), [x, w]))
    moved = (w - rate * at_w).eval()
    for loss, wrt in (at_x**2, w), ((at_x * w).eval(), x), (moved, w), (moved, rate):
        with pytest.raises(ValueError, match="cuts the gradient"):
            sr.grad(loss.sum(), wrt)


@pytest.mark.parametrize(
    "residual",
    [lambda u, du, x: du - x, lambda u, du, x: du + u, lambda u, du, x: x * du],
)
def test_a_residual_is_not_taken_for_a_step(residual):
    x, w = sr.Tensor([1.0, 2.0]), sr.Tensor([2.0, 3.0])
    u = w * x * x
    cut = residual(u, sr.grad(u.sum(), x), x).eval()
    with pytest.raises(ValueError, match="cuts the gradient"):
        sr.grad((cut**2 + w).sum(), w)


@pytest.mark.parametrize("first", [lambda e: e, lambda e: e.eval()])
def test_a_step_that_is_the_only_path_is_a_cut(first):
    q, w = sr.Tensor([1.0]), sr.Tensor([2.0])
    moved = (q - 0.5 * first(sr.grad((w * q * q).sum(), q))).eval()
    with pytest.raises(ValueError, match="cuts the gradient"):
        sr.grad((moved**2).sum(), w)


def test_setting_one_row_hides_no_cut():
    table = sr.Tensor(np.ones((4, 2)))
    rows = table[np.array([1, 2])].eval()
    table[0] = 0
    with pytest.raises(ValueError, match="cuts the gradient"):
        sr.grad(rows.sum(), table)


def test_an_update_of_one_row_outdates_what_read_the_table():
    table = sr.Tensor(np.ones((2, 1)))
    carried = table.sum().eval()
    table[0] -= 0.5
    assert sr.grad((table * carried).sum(), table).tolist() == [[2], [2]]


def test_a_target_that_shares_an_input_with_a_lazy_wrt_is_no_cut():
    x, w = sr.Tensor([2.0]), sr.Tensor([3.0])
    h = x * w
    assert sr.grad(((h - (x / 2).eval()) ** 2).sum(), h).item() == 10


def test_another_checkpoint_is_no_cut():
    stored, w = pickle.dumps(sr.Tensor([5.5])), sr.Tensor([1.25])
    pickle.dumps(w)
    assert sr.grad((w * pickle.loads(stored)).sum(), w).item() == 5.5


def test_a_pickle_is_a_cut_however_many_follow_it():
    w = sr.Tensor([-7.5])
    stored = pickle.dumps(w)
    pickle.dumps([sr.Tensor(n + 0.125) for n in range(1100)])
    with pytest.raises(ValueError, match="a pickle"):
        sr.grad(pickle.loads(stored).sum(), w)


def test_filling_an_ndarray_with_predictions_is_no_cut_for_the_next_batch():
    w, predictions = sr.Tensor([1.0, 2.0]), np.zeros((3, 2))
    predictions[0] = w * 2
    assert sr.grad((w * np.array([3.0, 4.0])).sum(), w).tolist() == [3, 4]


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_loss_that_is_copied_with_its_weights(clone, order):
    w = sr.Tensor([1.0, 2.0])
    loss, twin = clone([(w * w).sum(), w][::order])[::order]
    assert sr.grad(loss, twin).tolist() == [2, 4]
    loss, twin = clone([w[0] * w.sum(), w][::order])[::order]
    with pytest.raises(ValueError, match="a view that was pickled or deep-copied"):
        sr.grad(loss, twin)


@pytest.mark.usefixtures("gpu")
def test_a_copy_to_another_device_is_a_cut():
    w = sr.Tensor([1.0])
    with pytest.raises(ValueError, match="another device"):
        sr.grad(w.to("cuda").sum(), w)


@pytest.mark.parametrize(
    "data",
    [
        lambda w, x: (x * 2).eval(),
        lambda w, x: (w > 0).eval(),
        lambda w, x: (w > 0).astype(float).eval(),
        lambda w, x: op.sign(w).eval(),
        lambda w, x: x[(w * 2).argmax().eval()],
        lambda w, x: op.where(w, x, 1).eval(),
        lambda w, x: sr.take(w - 1, x[:, None]).eval()[:, 0],
        lambda w, x: np.argsort(w) + np.zeros_like(w),
        lambda w, x: np.mean(x),
    ],
)
def test_data_through_which_no_gradient_passes_is_no_cut(data):
    w, x = sr.Tensor([1.0, 2.0]), sr.Tensor([3.0, 5.0])
    found = data(w, x)
    wanted = np.broadcast_to(np.asarray(found), 2).tolist()
    assert sr.grad((w * found).sum(), w).tolist() == wanted


def test_other_elements_of_the_same_tensors_are_no_cut():
    flat, rows = sr.Tensor([1.0, 2.0]), sr.Tensor([3.0, 5.0])
    rows[0] = flat[0] * 2
    loss = (flat[1] * 3).eval() * rows[1] * flat[0]
    assert sr.grad(loss, flat[0]).item() == 30
    rows[0] = 7
    assert sr.grad(rows.sum() * flat[0], flat[0]).item() == 12


def test_a_write_to_other_elements_does_not_hide_a_cut():
    flat = sr.Tensor([1.0, 2.0])
    cut = (flat[0] * 2).eval()
    flat[1] += 1
    with pytest.raises(ValueError, match="cuts the gradient"):
        sr.grad(cut, flat)


def test_weights_that_start_as_copies_are_separate():
    first = sr.Tensor([[2.0]])
    layers = [first, copy.deepcopy(first), first.T.eval()]
    found = sr.grad((layers[0] * layers[1] * layers[2]).sum(), layers)
    assert [g.item() for g in found] == [4, 4, 4]


def test_logging_with_numpy_is_no_cut_while_no_new_numpy_data_follows():
    x, w = np.array([1.0, 2.0]), sr.Tensor([0.0, 0.0])
    for _ in range(3):
        loss = ((x * w - 1) ** 2).sum()
        assert np.mean(loss) > 0
        w -= 0.25 * sr.grad(loss, w)
        assert np.linalg.norm(w) > 0
    assert w.tolist() == [0.875, 1]


def momentum(w, state):
    """Nesterov's, whose loss reads the velocity."""
    state[...] = 0.5 * state + sr.grad(((w - 0.125 * state) ** 2).sum(), w)
    w -= 0.25 * state


def carried(w, state):
    h = state * w + 1
    state[...], slope = sr.evaluate(h, sr.grad(h.sum(), w))
    w -= 0.25 * slope


def adversaries(w, state):
    """Each is moved by a gradient that was computed from the other."""
    state -= 0.25 * sr.grad((w * state).sum(), state)
    w -= 0.25 * sr.grad((w * state).sum(), w)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("step", "by_hand"),
    [
        (momentum, lambda w, s: (w - (m := s / 2 + 2 * (w - s / 8)) / 4, m)),
        (carried, lambda w, s: (w - s / 4, s * w + 1)),
        (adversaries, lambda w, s: (w - (s - w / 4) / 4, s - w / 4)),
    ],
)
def test_data_from_earlier_weights_is_plain(step, by_hand, compiled):
    w, state, wanted = sr.Tensor([1.0]), sr.Tensor([0.5]), (1.0, 0.5)
    step = sr.compile(step) if compiled else step
    for _ in range(5):
        step(w, state)
        wanted = by_hand(*wanted)
    assert (w.item(), state.item()) == pytest.approx(wanted)
    assert not compiled or step.cache_info().replays == 3


@pytest.mark.parametrize("in_place", [False, True])
def test_trained_weights_are_plain_data_to_the_input(in_place):
    x, w, m = sr.Tensor([2.0]), sr.Tensor([1.0]), sr.Tensor([0.0])
    for _ in range(2):
        m[...] = 0.5 * m + sr.grad((x * w).sum(), w)
        w = (w - m).eval(out=w if in_place else None)
    assert sr.grad((x * w).sum(), x).item() == 1 - 2 - 3


def test_a_replay_finds_a_cut_that_the_recorded_calls_lacked():
    slope = sr.compile(lambda w, h: sr.grad((w * h).sum(), w))
    w = sr.Tensor([1.0])
    for _ in range(3):
        assert slope(w, sr.Tensor([3.0])).item() == 3
    with pytest.raises(ValueError, match="cuts the gradient"):
        slope(w, (w * 2).eval())
    assert slope.cache_info().replays == 2


def test_a_replay_keeps_track_through_its_temporaries():
    @sr.compile
    def block(w, out):
        out[...] = ((w * 2).eval() + 1).eval() * 3

    for _ in range(4):
        w, out = sr.Tensor([1.0]), sr.Tensor([0.0])
        block(w, out)
        with pytest.raises(ValueError, match="cuts the gradient"):
            sr.grad(out.sum(), w)
    assert block.cache_info().replays == 2


def test_what_is_remembered_keeps_no_data_alive():
    array = np.ones(3)
    gone, x = weakref.ref(array), sr.Tensor(array)
    x += 1
    kept = (x * 2).eval(), np.mean(x), pickle.dumps(x), sr.grad(x.sum(), x).eval()
    gc.disable()
    try:
        del array, x
        assert (gone(), kept[0].tolist()) == (None, [4, 4, 4])
    finally:
        gc.enable()


def rebound(h, w, rows, n):
    return op.tanh(h * w + rows[n]).eval()


def accumulating(h, w, rows, n):
    h += w * sr.Tensor(np.ones(1))
    return h


def row_by_row(h, w, rows, n):
    rows[n] = rows[n - 1] * w
    return h


def logging(h, w, rows, n):
    np.mean(h * w)
    return h


@pytest.mark.parametrize("step", [rebound, accumulating, row_by_row, logging])
def test_what_is_remembered_does_not_grow_in_a_long_loop(step):
    h, w, rows = sr.Tensor([0.0]), sr.Tensor([0.5]), sr.Tensor.zeros((6000, 1), float)
    rows[-1] = w
    held = []
    tracemalloc.start()
    for n in range(len(rows)):
        h = step(h, w, rows, n)
        held.append(tracemalloc.get_traced_memory()[0] - 41 * n)  # less this list
    tracemalloc.stop()
    assert max(held[4000:]) - max(held[:2000]) < 30_000
    with pytest.raises(ValueError, match="cuts the gradient"):
        sr.grad((h * np.ones(1) + rows[-1]).sum(), w)
