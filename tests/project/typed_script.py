"""A user's script. test_ecosystem.py runs it, and has mypy --strict read it."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import shadowref as sr
from shadowref import op, red, testing, viz


@sr.Op
def leaky(x: sr.Exp) -> sr.Exp:
    return op.where(x > 0, x, 0.1 * x)


class Diagonal(sr.MakeTensorExp):
    def __init__(self, src: sr.Exp) -> None:
        self.src = src
        super().__init__(src.shape[:1], src.dtype)

    def _at(self, index: tuple[int, ...]) -> Any:
        return self.src.at(index[0], index[0])


def my_mirror(src: NDArray[Any]) -> NDArray[Any]:
    return src[..., ::-1]


x = sr.Tensor(np.ones((2, 3, 4, 4), np.float32))
w = sr.Tensor.zeros((4, 4), dtype="float32")
w[0] = [1, 2, 3, 4]
w -= 0.5 * (w.T @ w + 1)
active = leaky(x + sr.broadcast([1.0, 2.0, 3.0], x.shape, dimcast=1))
pooled = sr.pool(active, red.maximum, ksize=(2, 2), kstride=1)
info = sr.PoolingLayerInfo("AVG", 2, sr.PadStrideInfo(2, 2, round="CEIL"))

assert_type(w, sr.Tensor)
assert_type(w[0], sr.Tensor)
assert_type(pooled, sr.PoolingExp)
assert_type(pooled.ksize_x, int)
assert_type(pooled.eval(), sr.Tensor)
assert_type(sr.pooling_layer(x, info).shape, tuple[int, ...])
assert_type(sr.slice(sr.range(0, 5), 1, 3, axis=0).numpy(), NDArray[Any])
assert_type(viz.draw(pooled, 0, 0, 0, 0).svg, str)
assert_type(float(np.sum(pooled)), float)
with sr.use_backend("reference"):
    assert_type(len(Diagonal(w).eval()), int)
assert_type(testing.check(my_mirror, "mirror", max_examples=5, seed=0).examples, int)


def mistakes() -> None:
    """Strict mode fails on an ignore that is not needed, so each must be an error."""
    sr.pool(x, "sum", ksize="2")  # type: ignore[arg-type]
    sr.pool(x, "sum", size=2)  # type: ignore[call-arg]
    sr.pol(x, "sum", 2)  # type: ignore[attr-defined]
