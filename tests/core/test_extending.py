"""A new expression and a new reducer, written with public names only."""

import pickle

import numpy as np
import pytest

import shadowref as sr


class Cumulative(sr.MakeTensorExp):
    """Each element reduces its row up to and including itself."""

    def __init__(self, src, reducer):
        super().__init__(src.shape, src.dtype)
        self.src, self.reducer = src, reducer

    def _at(self, index):
        *row, x = index
        so_far = (self.src.at(*row, k) for k in range(x + 1))
        return self.reducer.reduce(so_far, self.dtype)


PRODUCT = sr.Reducer(np.multiply, identity=1, name="product")


def test_a_new_expression_nests_with_the_built_in_ones():
    x = sr.Tensor([[1, 2, 3], [4, 5, 6]])
    e = Cumulative(sr.mirror(x), sr.red.sum) * 10
    assert e.numpy("reference").tolist() == [[30, 50, 60], [60, 110, 150]]
    assert pickle.loads(pickle.dumps(e)).at(1, 1) == 110
    why = e.explain(1, 1)
    assert why.reads == {x: [(1, 1), (1, 2)]}
    assert "Cumulative[1, 1] = 11" in str(why)
    assert "Cumulative" in repr(e)


def test_a_new_reducer_works_wherever_one_is_taken():
    x = sr.Tensor([[[1, 2], [3, 4]]])
    for e in (
        sr.pool(x, PRODUCT, 2),
        sr.reduce_except_dim(x, PRODUCT, 0),
        sr.reduce_with_axis(sr.reshape(x, -1), PRODUCT, 0),
        sr.chpool(sr.reshape(x, (4, 1, 1)), PRODUCT, 4, pad=0),
        Cumulative(sr.reshape(x, -1), PRODUCT)[3],
    ):
        assert e.numpy("reference").item() == 24
        assert len(e.explain(*[0] * e.ndim).reads[x]) == 4


def test_other_back_ends_name_what_they_cannot_run(fast_backend):
    x = sr.Tensor([[1, 2]])
    with pytest.raises(sr.BackendError, match="Cumulative"):
        (Cumulative(x, sr.red.sum) + 1).eval(fast_backend)
    with pytest.raises(sr.BackendError, match=r"pool uses Reducer\(product\)"):
        sr.pool(x, PRODUCT, 1).eval(fast_backend)


def test_a_read_outside_an_operand_is_an_error_and_not_a_wrap():
    class Shifted(Cumulative):
        def _at(self, index):
            return self.src.at(index[0] - 1)

    with pytest.raises(IndexError, match=r"\(-1,\)"):
        Shifted(sr.Tensor([1, 2]), None).numpy("reference")
