"""An update does not quietly change an expression that is waiting to be used."""

import pickle

import numpy as np
import pytest

import shadowref as sr
from shadowref import op

ASSIGNMENT = "updated after that expression was built"
UNEVALUATED = "updated after grad was called"


def tensors(*numbers):
    return [sr.Tensor([float(number)]) for number in numbers]


def product_and_gradients(ws):
    loss = (ws[0] * ws[1]).sum()
    return loss, sr.grad(loss, ws)


def subtract(w, e):
    w -= e


def assign(w, e):
    w[...] = w - e


def assign_evaluated(w, e):
    w[...] = (w - e).eval()


def subtract_evaluated(w, e):
    w -= e.eval()


def subtract_in_numpy(w, e):
    array = w.numpy()
    array -= e


def into_out(w, e):
    (w - e).eval(out=w)


def subtract_from_a_concat(w, e):
    both = sr.concat(w, w[:0], 0)
    both -= e


UPDATES = [
    *(subtract, assign, assign_evaluated, subtract_evaluated, subtract_in_numpy),
    *(into_out, subtract_from_a_concat, sr.compile(subtract)),
]


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("are_views", [False, True])
def test_descent_on_lazy_gradients_is_refused(backend, update, are_views):
    for _ in "first", "second", "replayed":
        flat = sr.Tensor([1.0, 2.0])
        ws = [flat[:1], flat[1:]] if are_views else tensors(1, 2)
        _, gs = product_and_gradients(ws)
        with sr.use_backend(backend):
            update(ws[0], 0.25 * gs[0])
            with pytest.raises(RuntimeError, match=UNEVALUATED):
                update(ws[1], 0.25 * gs[1])
        assert [w.item() for w in ws] == [0.5, 2]


def test_descent_on_evaluated_gradients_is_right():
    ws = tensors(1, 2)
    loss, gs = sr.evaluate(*product_and_gradients(ws))
    for w, g in zip(ws, gs, strict=True):
        w -= 0.25 * g
    assert [t.item() for t in (*ws, loss)] == [0.5, 1.75, 2]


@pytest.mark.parametrize("finish", [lambda e: e, op.sqrt], ids=["sum", "root"])
def test_a_loss_that_was_never_evaluated_is_refused(finish):
    """The gradient of a root reads the loss itself, which does not count."""
    (w,) = tensors(3)
    loss = finish((w * w).sum())
    w -= 0.25 * sr.grad(loss, w)
    for use in float, lambda e: float(e * 2), sr.compile(lambda e: e):
        with pytest.raises(RuntimeError, match="this loss is lazy"):
            use(loss)


def test_a_gradient_is_refused_after_weight_decay():
    (w,) = tensors(3)
    g = sr.grad((w * w).sum(), w)
    w *= 0.5
    with pytest.raises(RuntimeError, match="this gradient is lazy"):
        w -= g


@pytest.mark.parametrize("when", ["before grad", "after grad"])
def test_what_has_been_evaluated_once_may_be_again(when):
    (w,) = tensors(4)
    loss = (w * w).sum()
    first = float(loss) if when == "before grad" else None
    g = sr.grad(loss, w)
    assert (first or float(loss)) == 16
    for _ in range(2):
        w -= 0.25 * g
    assert (w.item(), float(loss), g.item()) == (1, 1, 2)


def test_clipping_by_a_lazy_factor_is_refused():
    gs = tensors(3, 4)
    scale = op.minimum(1 / op.sqrt(sum((g * g).sum() for g in gs)), 1)
    gs[0] *= scale
    with pytest.raises(RuntimeError, match=r"scale = scale\.eval\(\)"):
        gs[1] *= scale
    assert gs[1].item() == 4


@pytest.mark.parametrize("is_a_product", [False, True])
def test_clipping_lazy_gradients_in_a_loop_is_refused_and_not_lost(is_a_product):
    w = sr.Tensor([[2.0]])
    gs = sr.grad((w @ np.full((1, 1), 6.0) if is_a_product else w * 6).sum(), [w])
    for g in gs:
        g *= 0.5
    with pytest.raises(RuntimeError, match="only gave the name g"):
        w -= gs[0]
    w -= 1 * g
    assert w.item() == -1


def test_an_old_expression_may_update_its_own_operand_or_be_evaluated():
    (t,) = tensors(8)
    half = t * 0.5
    for _ in range(2):
        t -= half
    assert (t.item(), half.item()) == (2, 1)


@pytest.mark.parametrize(
    "build",
    [
        lambda t: t * 2,
        lambda t: t.sum(),
        lambda t: (t @ np.eye(1)) * 2,
        lambda t: sr.F(lambda x: x + x, t),
        lambda t: t.numpy() * sr.Tensor(2.0),
    ],
)
@pytest.mark.parametrize("write", [subtract, into_out, subtract_from_a_concat])
def test_an_old_expression_may_not_go_to_another_tensor(build, write):
    t, other = tensors(1, 0)
    old = build(t)
    t += 1
    with pytest.raises(RuntimeError, match=ASSIGNMENT):
        write(other, old * 3)
    assert other.item() == 0


@pytest.mark.parametrize(
    "refill",
    [
        lambda x: x.__setitem__(..., 5),
        lambda x: x.__setitem__(np.array([True]), 5),
        lambda x: x.numpy().__iadd__(4),
        lambda x: sr.Tensor([5.0]).eval(out=x),
    ],
)
def test_refilling_an_input_is_no_update(refill):
    x, w, out = tensors(1, 3, 0)
    product = x * w
    slopes = sr.grad(product, [x, w])
    refill(x)
    out[...] = product
    assert [t.item() for t in (out, *slopes)] == [15, 3, 5]


def test_only_the_elements_that_are_read_count():
    t, out = sr.Tensor([[1.0, 2.0], [3.0, 4.0]]), sr.Tensor.zeros(2)
    row, lazy_row, column = t[1] * 2, (t * 2)[1], t[:, 1] * 2
    t[0, 0] += 10
    for old, wanted in (row, [6, 8]), (lazy_row, [6, 8]), (column, [4, 8]):
        out[...] = old
        assert out.tolist() == wanted


def test_a_transpose_shows_later_values_as_numpys_does():
    w, out = sr.Tensor([[1.0, 2.0]]), sr.Tensor.zeros((2, 1))
    tied = w.T
    w += 1
    out[...] = tied * 2
    assert out.tolist() == [[4], [6]]


@pytest.mark.parametrize("count", [10, 5000])
def test_any_number_of_later_updates_does_not_hide_one(count):
    t, out = sr.Tensor.zeros(count), sr.Tensor.zeros(())
    old = t[0] + 1
    for n in range(count):
        t[n] += 1
    with pytest.raises(RuntimeError, match=ASSIGNMENT):
        out[...] = old
    assert len(t._history.memory.updates) <= 65


def test_an_unpickled_expression_is_new():
    t, out = tensors(1, 0)
    data = pickle.dumps(t * 2)
    t += 1
    out[...] = pickle.loads(data)
    assert out.item() == 2


def test_a_replay_is_an_update_and_sees_those_of_others():
    t, out = tensors(1, 0)
    old = t * 2
    copy_old = sr.compile(lambda: out.__setitem__(..., old))
    grow = sr.compile(lambda: t.__iadd__(1))
    for _ in range(3):
        copy_old()
    assert copy_old.cache_info().replays == 1
    for _ in range(3):
        recent = t * 2
        grow()
        with pytest.raises(RuntimeError, match=ASSIGNMENT):
            out[...] = recent
    with pytest.raises(RuntimeError, match=ASSIGNMENT):
        copy_old()
    assert grow.cache_info().replays == 1


@pytest.mark.parametrize(
    "clipped", [lambda e: np.clip(e, -9, 9), lambda e: e.eval().clip(-9, 9).eval()]
)
def test_weights_that_come_back_by_any_way_are_updated(clipped):
    w, b = sr.Tensor([1.0]), sr.Tensor([2.0])
    at_w, at_b = sr.grad((w * b).sum(), [w, b])
    w[...] = clipped(w - at_w)
    with pytest.raises(RuntimeError, match="this gradient is lazy"):
        b[...] = clipped(b - at_b)


def test_columns_are_told_apart_among_more_pairs_than_are_remembered():
    table = sr.Tensor.full((2, 1100), 1)
    waiting = table[:, 0] * 2
    for column in range(1, 1100):
        table[:, column] += waiting
    assert np.array_equal(table, [[1] + [3] * 1099] * 2)


def test_random_numbers_refuse_a_seed_that_has_moved_on():
    seed, x = sr.Tensor(0), sr.ones(8)
    first = sr.dropout(x, 0.5, seed)
    seed += 1
    with pytest.raises(RuntimeError, match="seed \\+ its number"):
        sr.dropout(first, 0.5, seed).eval()


@pytest.mark.parametrize("updated", ["table", "index"])
def test_a_lookup_refuses_an_update_before_its_first_evaluation(updated):
    tensors = {"table": sr.Tensor([10, 20]), "index": sr.Tensor([0])}
    unread, read = (tensors["table"][tensors["index"]] * 1 for _ in range(2))
    assert read.tolist() == [10]
    tensors[updated] += 1
    with pytest.raises(RuntimeError, match=r"e\[index\] is lazy"):
        unread.eval()
    assert read.tolist() == [11 if updated == "table" else 20]
