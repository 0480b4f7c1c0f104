"""What ``grad`` takes, returns and refuses. Values are from the definition."""

import gc
import pickle
import tracemalloc
import weakref
from collections import namedtuple

import numpy as np
import pytest

import shadowref as sr
from shadowref import op
from shadowref.core.graph import postorder_of_all
from shadowref.planning.program import program_of


def values(*gradients):
    return [g.tolist() for g in gradients]


def test_the_result_has_the_form_of_wrt():
    a, b, unused = sr.Tensor([1.0, 2.0]), sr.Tensor(np.float32(3)), sr.Tensor([[5.0]])
    loss, Pair = (a * b).sum(), namedtuple("Pair", "left right")
    found = sr.grad(loss, {"a": a, "rest": [b, Pair(unused, a)]})
    at_b, pair = found["rest"]
    assert values(found["a"], at_b, pair.left, pair.right) == [[3, 3], 3, [[0]], [3, 3]]
    assert (at_b.dtype, type(sr.grad(loss, (a,)))) == (np.float32, tuple)


def test_value_and_grad_gives_tensors_in_the_form_of_the_parameters():
    def loss(p, x, *, shift):
        return ((x * p["w"] + p["rest"][0] - shift) ** 2).sum()

    p = {"w": sr.Tensor([1.0, 2.0]), "rest": [np.ones(2)]}
    value, found = sr.value_and_grad(loss)(p, np.array([3.0, 1.0]), shift=2)
    p["w"] -= 1
    assert isinstance(found["w"], sr.Tensor)
    assert values(value, found["w"], found["rest"][0]) == [5, [12, 2], [4, 2]]


def test_a_gradient_is_lazy_and_never_the_cotangent_itself():
    x, seed = sr.Tensor([1.0, 2.0]), sr.Tensor([1.0, 1.0])
    slope = sr.grad((x * x).sum(), x)
    x[...] = [5, 6]
    assert slope.tolist() == [10, 12]
    with pytest.raises(TypeError):
        sr.grad(x + 1, x, seed)[...] = 0


def test_wrt_may_be_any_expression_inside():
    a = sr.Tensor([[1.0, 2.0]])
    product, total = a @ np.ones((2, 1)), sr.sum_rows(a)
    # Both absorb a factor, and so are no operand of what follows.
    loss = (product * 2 * 3).sum() + (5 * total).sum()
    assert values(*sr.grad(loss, [product, total, a, loss])) == [
        [[6]],
        [5, 5],
        [[11, 11]],
        1,
    ]


def test_a_tensor_and_its_views_are_the_same_elements():
    w = sr.Tensor(np.arange(6.0).reshape(2, 3))
    row = w[1]
    loss = (
        (row[::-2] * np.array([10, 20])).sum()
        + sr.Tensor(w)[None, :, 2].sum()
        + w[0, 0]
    )
    found = sr.grad(loss, [w, row, w[:, 2], sr.flip(w, 0), w[:0]])
    assert values(*found) == [
        [[1, 0, 1], [20, 0, 11]],
        [20, 0, 11],
        [1, 11],
        [[20, 0, 11], [1, 0, 1]],
        [],
    ]


def test_a_long_chain_of_views_takes_no_more_memory_than_a_short_one():
    w = view = sr.Tensor(np.zeros((2, 1004)))
    for _ in range(1001):
        view = view[None, ::-1, 1:][0]
    assert len(view._origin) < 12
    wanted = np.zeros(w.shape)
    wanted[1, 1001:] = 1
    assert np.array_equal(sr.grad(view[0].sum(), w), wanted)


def test_stop_gradient_and_leaving_on_purpose_cut_a_path(backend):
    x = sr.Tensor([3.0])
    loss = x * sr.stop_gradient(x * x) + (x * 100).numpy()
    assert (loss.numpy(backend), sr.grad(loss, x).numpy(backend)) == (327, 9)


def test_the_walk_is_linear_and_does_not_recurse():
    x = y = sr.Tensor(1.0)
    for _ in range(3000):  # there are 2**3000 paths
        y = (y + y) * 0.5
    slope = sr.grad(y, x)
    assert len(postorder_of_all([slope])) < 4 * 3000
    assert float(pickle.loads(pickle.dumps(slope))) == 1


def test_a_gradient_can_be_explained_and_drawn():
    x = sr.Tensor([[[1.0, 7.0, 7.0, 2.0]]])
    slope = sr.grad(sr.max_pool(x, 3, 1), x, [[[10.0, 20.0]]])
    assert slope.tolist() == [[[0, 30, 0, 0]]]
    assert "30" in str(slope.explain(0, 0, 1))
    assert "extreme_grad" in sr.viz.draw_tree(slope)._repr_svg_()


def test_16_bit_rules_round_once():
    x = np.linspace(-3, 3, 64).astype(sr.bfloat16)
    t, exact = sr.Tensor(x), 1 / np.cosh(x.astype(float)) ** 2
    assert np.array_equal(sr.grad(op.tanh(t).sum(), t), exact.astype(sr.bfloat16))


def test_under_compile_it_gives_the_bits_of_the_plain_function(backend):
    def step(w, x, power):
        return sr.grad(((x @ w * power)[::2] ** power).sum() + w[0].max(), [w, x])

    compiled, rng = sr.compile(step), np.random.default_rng(0)
    for power in 2.0, 3.0, 4.0, 2.5:
        w, x = (sr.Tensor(rng.random((3, 3))) for _ in "wx")
        with sr.use_backend(backend):
            np.testing.assert_array_equal(
                compiled(w, x, power), sr.evaluate(*step(w, x, power))
            )


def test_gradients_live_where_their_inputs_do(gpu):
    w, unused = (sr.Tensor([1.0, 2.0]).to("cuda") for _ in range(2))
    found = sr.evaluate(*sr.grad(w.sum(), [w, unused]))
    assert [g.device for g in found] == ["cuda"] * 2
    assert values(*found) == [[1, 1], [0, 0]]


def test_batch_norm_and_its_gradients_share_their_statistics():
    x, w, b = (sr.Tensor.zeros(shape) for shape in [(4, 3, 5), 3, 3])
    y = sr.batch_norm(x, w, b)
    roots = [y, *sr.grad(y, [x, w, b], sr.Tensor.zeros(x.shape))]
    passes = [step.work for step in program_of(roots, "cpu").steps]
    # The mean, the variance, and the sums of grad and of grad * standard.
    assert sum(isinstance(work.root, sr.ReduceExp) for work in passes) == 4


def test_attention_and_convolution_keep_their_memory_bounds():
    rng = np.random.default_rng(0)
    q, k, v = (sr.Tensor(rng.random((4096, 16), np.float32)) for _ in "qkv")
    x, w = (
        sr.Tensor(rng.random(s, np.float32)) for s in [(2, 4, 256, 256), (4, 4, 7, 7)]
    )
    # The scores would take 67 MB, and the patches 98.
    for e, inputs in (sr.attention(q, k, v), [q, k, v]), (sr.conv(x, w), [x, w]):
        tracemalloc.start()
        sr.evaluate(*sr.grad(e.sum(), inputs))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10e6


def test_a_masked_key_has_no_effect_on_any_gradient(backend):
    q, k, v = (sr.Tensor(np.arange(10.0).reshape(5, 2) / 9) for _ in "qkv")
    keep = np.arange(5) < 4
    with sr.use_backend(backend):
        clean = sr.evaluate(*sr.grad(sr.attention(q, k[:4], v[:4]).sum(), [q, k, v]))
        k[4], v[4] = np.nan, np.inf
        spoilt = sr.evaluate(*sr.grad(sr.attention(q, k, v, keep).sum(), [q, k, v]))
    np.testing.assert_allclose(spoilt, clean, atol=1e-14)


class Roll(sr.MakeTensorExp):
    def __init__(self, src):
        self.src = src
        super().__init__(src.shape, src.dtype)

    def _at(self, index):
        return self.src.at((index[0] - 1) % self.size)


def roll_with(rule):
    return type("Roll", (Roll,), {"_vjp": rule})


def test_a_users_node_gives_its_own_rule():
    x = sr.Tensor([1.0, 2.0, 3.0])
    rolled = roll_with(lambda self, cotangent: [cotangent[[1, 2, 0]]])(x * 2)
    assert sr.grad(rolled, x, [1, 2, 3]).tolist() == [4, 6, 2]
    assert (
        sr.grad((Roll(sr.Tensor([1.0] * 3)) * x).sum(), x).numpy("reference").tolist()
        == [1] * 3
    )


X, ARRAY = sr.Tensor([1.0, 2.0]), np.ones(2)
PRODUCT = sr.Reducer(np.multiply, 1, "product")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sr.grad((X * ARRAY).sum(), ARRAY), TypeError, "wrt is an ndarray"),
        (
            lambda: sr.grad((X * ARRAY).sum(), sr.Tensor(ARRAY)),
            ValueError,
            "wraps the same array",
        ),
        (
            lambda: sr.grad(X.sum(), {"n": sr.Tensor([1])}),
            sr.DTypeError,
            r"wrt\['n'\] holds int64",
        ),
        (lambda: sr.grad(X.sum(), [X, 2.0]), TypeError, r"wrt\[1\] is a number"),
        (lambda: sr.grad(np.sum(X), X), TypeError, r"write e.sum\(\)"),
        (lambda: sr.grad(X.argmax(), X), sr.DTypeError, "output must hold floats"),
        (lambda: sr.grad(X * 2, X), sr.ShapeError, "needs a cotangent"),
        (
            lambda: sr.grad(X * 2, X, [1.0]),
            sr.ShapeError,
            r"cotangent has shape \(1,\)",
        ),
        (lambda: sr.grad(Roll(X).sum(), X), TypeError, "Roll has no gradient"),
        (
            lambda: sr.grad(roll_with(lambda s, g: [g, g])(X).sum(), X),
            TypeError,
            "2 gradients for 1",
        ),
        (
            lambda: sr.grad(roll_with(lambda s, g: g[:1])(X).sum(), X),
            sr.ShapeError,
            "Roll._vjp",
        ),
        (
            lambda: sr.grad(sr.reduce_axes(X, PRODUCT, 0), X),
            ValueError,
            r"Reducer\(product\)",
        ),
        (lambda: sr.grad(roll_with(lambda s, g: None)(X).sum(), X), TypeError, "None"),
        (lambda: sr.grad(X.sum(), {1: X}.values()), TypeError, "not dict_values"),
        (
            lambda: sr.grad((X[0] * ARRAY.reshape(2, 1)).sum(), sr.Tensor(ARRAY)),
            ValueError,
            "wraps the same array",
        ),
        (lambda: sr.grad(X[[2]].sum(), X).numpy(), IndexError, "holds 2"),
    ],
)
def test_refusal(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_an_empty_view_as_the_output():
    assert sr.grad(X[:0], X, np.zeros(0)).tolist() == [0, 0]
    assert sr.grad(X[None][:0], X, np.zeros((0, 2))).tolist() == [0, 0]


@pytest.mark.parametrize("move", [lambda e: e.T, lambda e: e.ravel(), lambda e: +e])
def test_a_move_that_is_built_anew_is_refused_and_other_nodes_get_zeros(move):
    m = sr.Tensor(np.ones((2, 2)))
    h = m * 2
    for source in m, h:
        if isinstance(wrt := move(source), type(h)):
            assert not sr.grad(h.sum(), wrt).numpy().any()
        else:
            with pytest.raises(ValueError, match="not inside output"):
                sr.grad(h.sum(), wrt)


def test_compile_follows_tied_arguments_from_call_to_call():
    w, other = sr.Tensor([1.0, 2.0, 3.0]), sr.Tensor([5.0, 6.0, 7.0])
    pair = sr.compile(lambda a, b: sr.grad((a[:2] * b).sum(), a))
    at_closure = sr.compile(lambda a: sr.grad((a * w).sum(), w))
    at_argument = sr.compile(lambda a: sr.grad((a * w).sum(), a))
    for _ in "first", "second", "replayed":
        assert pair(w, other[1:]).tolist() == [6, 7, 0]
        assert pair(w, w[1:]).tolist() == [2, 4, 2]
        assert pair(w, w[:2]).tolist() == [2, 4, 0]
        assert pair(other, other[:2]).tolist() == [10, 12, 0]
        assert values(at_closure(w), at_closure(other)) == [[2, 4, 6], [5, 6, 7]]
        assert values(at_argument(other), at_argument(w)) == [[1, 2, 3], [2, 4, 6]]


def test_batches_from_one_tensor_share_a_recording():
    data, w = sr.Tensor(np.arange(8.0)), sr.Tensor([1.0, 1.0])

    @sr.compile
    def at_w(x, y, w):
        return sr.grad((x * y * w).sum(), w)

    for n in range(5):
        found = at_w(data[n : n + 2], data[n + 1 : n + 3], w)
        assert found.tolist() == [n * (n + 1), (n + 1) * (n + 2)]
    assert at_w.cache_info().replays == 3


def test_a_cached_program_keeps_no_operand_of_a_rescaled_node():
    x = np.ones((3, 5))
    gone = weakref.ref(x)
    assert (sr.sum_rows(x) * 2).numpy().tolist() == [6] * 5
    del x
    gc.collect()
    assert gone() is None


@pytest.mark.parametrize("layer", [sr.log_softmax, sr.layer_norm, sr.logsumexp])
def test_an_unused_layer_is_no_rearrangement_and_gets_zeros(layer):
    x = sr.Tensor([[1.0, 2.0], [3.0, 5.0]])
    assert not sr.grad((x * x).sum(), layer(x)).numpy().any()


def test_the_filters_gradient_for_one_image_is_explained_by_the_users_tensors():
    x, w, dy = (sr.Tensor(np.ones(shape)) for shape in [(1, 3), (1, 1, 2), (1, 2)])
    reads = sr.grad(sr.conv(x, w), w, dy).explain(0, 0, 1).reads
    assert reads == {x: [(0, 1), (0, 2)], dy: [(0, 0), (0, 1)]}
