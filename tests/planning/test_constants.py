"""``constant``: it never changes, and what is prepared from it is right and bounded."""

import copy
import gc
import pickle

import numpy as np
import pytest

import shadowref as sr
from shadowref import op
from shadowref.core import constants

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture(autouse=True)
def _no_forms_of_other_tests():
    constants.drop_all()


def prepared_bytes():
    arrays = [array for form in constants.forms.values() for array in form.arrays]
    return sum(array.size * array.dtype.itemsize for array in arrays)


@pytest.mark.parametrize("wrap", [lambda a: a, sr.Tensor, lambda a: +sr.Tensor(a)])
def test_later_writes_to_its_source_do_not_show(wrap):
    source = X.copy()
    c = sr.constant(wrap(source))
    source[...] = 0
    assert c.tolist() == [1, 2, 3]
    assert sr.constant(c) is c


def test_nothing_can_write_to_it():
    c = sr.constant(X)
    with pytest.raises(ValueError, match="read-only"):
        c += 1
    with pytest.raises(ValueError, match="read-only"):
        c[1:][...] = 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        c.numpy().flags.writeable = True
    assert not np.shares_memory(np.from_dlpack(c), c.numpy())


def test_pytorch_cannot_write_to_it():
    torch, c = pytest.importorskip("torch"), sr.constant(X)
    torch.from_dlpack(c).zero_()
    assert sr.constant(torch.ones(2, requires_grad=True)).tolist() == [1, 1]
    assert c.tolist() == [1, 2, 3]


@pytest.mark.parametrize("data", [2.5, [], [[True]], np.ones(3, sr.bfloat16), X[::-1]])
def test_it_keeps_any_shape_and_dtype(data):
    np.testing.assert_array_equal(sr.constant(data).numpy(), data, strict=True)


def test_programs_share_what_is_prepared_alike(fast_backend):
    c = sr.constant([1.0, 4.0, 9.0])
    for x in X, np.stack([X, X]):
        assert ((x * op.sqrt(c)).numpy(fast_backend) == [1, 4, 9]).all()
    assert prepared_bytes() == 24


def test_a_new_constant_at_an_old_address_is_prepared_anew(fast_backend):
    for n in range(20):
        e = X * op.square(sr.constant(np.full(3, float(n))))
        assert e.numpy(fast_backend).tolist() == [n * n, 2 * n * n, 3 * n * n]
        del e
    gc.collect()
    assert not constants.forms


def test_numbers_that_change_are_followed_in_bounded_memory(fast_backend):
    c = sr.constant(X)
    for number in [*np.arange(30.0).tolist(), 0.0, -0.0]:
        found = (X * (c * number)).numpy(fast_backend)
        assert found.tobytes() == (X * (X * number)).tobytes()
    assert 0 < prepared_bytes() <= 4 * X.nbytes


def test_a_loop_that_scales_its_weights_keeps_few_copies():
    w, h = sr.constant(np.eye(32)), sr.Tensor(np.ones((8, 32)))
    for _ in range(30):
        h = h @ (w * 2.0) + op.sqrt(w * 0.0)[0]
    assert set(h.numpy().ravel()) == {2**30}
    assert 0 < prepared_bytes() <= 4 * 32 * 32 * 8


def test_a_constant_has_a_limited_number_of_forms():
    rows = sr.constant(np.arange(3000.0).reshape(1000, 3))
    for n, row in enumerate(rows):
        assert (X * op.square(row)).numpy()[0] == 9 * n * n
    assert len(constants.forms) == 256


def test_what_is_larger_than_its_constant_stays_lazy():
    weights = sr.constant(np.ones((3, 3), np.int8))
    assert (X @ (weights * 0.5)).tolist() == [3, 3, 3]
    assert not constants.forms


def test_a_replay_follows_constants_that_are_arguments(fast_backend):
    scaled = sr.compile(lambda x, c, factor: x * op.sqrt(c * factor))
    with sr.use_backend(fast_backend):
        for n in range(1, 6):
            found = scaled(sr.Tensor(X), sr.constant(np.full(3, float(n))), float(n))
            assert found.tolist() == (X * n).tolist()
    assert scaled.cache_info().replays == 3


def test_a_function_that_makes_a_constant_is_run_and_not_replayed():
    function = sr.compile(lambda x: x * op.square(sr.constant(x + 1)))
    with pytest.warns(Warning, match="sr.constant"):
        found = [float(function(sr.Tensor(float(n)))) for n in range(5)]
    assert found == [n * (n + 1) ** 2 for n in range(5)]


@pytest.mark.parametrize(
    "twin",
    [
        copy.copy,
        copy.deepcopy,
        lambda c: pickle.loads(pickle.dumps(c)),
        lambda c: c[::-1],
    ],
)
def test_its_copies_and_views_are_constants(twin):
    assert "prepared 1" in str(sr.make_plan(X * op.exp(twin(sr.constant(X)))))


def test_on_the_gpu(gpu):
    x = sr.Tensor(X).to("cuda")
    for c in sr.constant(X).to("cuda"), sr.constant(x):
        assert (x * op.square(c)).tolist() == [1, 8, 27]
        assert constants.forms
        with pytest.raises(ValueError, match="read-only"):
            c += 1


def test_it_has_a_gradient_but_cuts_that_of_its_source():
    w = sr.Tensor(X.copy())
    loss = ((c := sr.constant(w)) * w).sum()
    assert sr.grad(loss, c).tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match=r"through sr\.constant"):
        sr.grad(loss, w)
