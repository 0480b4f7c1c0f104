"""Cases and error bound for ``pool``."""

from collections.abc import Iterator
from functools import partial

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import reduced
from shadowref.casekit.bounds.sliding import over_windows
from shadowref.casekit.conventions import mixed_up, wrong_starts
from shadowref.casekit.drawing import windows
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import Values, situations_of, terms_of, window_situations
from shadowref.casekit.specs import Arguments, Case, Convention, rebuilt, spec
from shadowref.core import Index, Windows
from shadowref.core.reducers import SUM
from shadowref.expr.windows.spatial_pool.reference import PoolingExp, pool


def _ceil_mode(case: Case) -> Iterator[Convention]:
    axes = _windows(case.expression)
    floor = tuple((a.extent - a.size) // a.stride + 1 for a in axes)
    ceil = tuple(-((a.size - a.extent) // a.stride) + 1 for a in axes)
    if ceil != floor:  # or a kernel that only ignores pshape would be blamed for it
        yield (
            "it rounds the output size up (ceil mode)",
            partial(rebuilt, case, pshape=ceil),
        )


@spec(
    pool,
    "src",
    conventions=(wrong_starts, _ceil_mode, mixed_up("ksize", "kstride")),
    least={"ksize": 1, "kstride": 1},
    refitted=("pshape",),
    common=windows.COMMON_POOLS,
)
def draw_pool(d: Drawer) -> Arguments:
    src = d.operand("src", d.pair("ksize", 1), windows.reducible(d), busy=(-1, -2))
    window = windows.pool_windows(d, src)
    return {
        "src": src,
        "reducer": windows.reducer(d, src),
        **window,
        "pshape": windows.pooled_shape(d, src, **window),
    }


def _windows(node: PoolingExp) -> list[Windows]:
    return [
        Windows(node.src_height, node.ksize_y, node.kstride_y, 0, node.shape[-2]),
        Windows(node.src_width, node.ksize_x, node.kstride_x, 0, node.shape[-1]),
    ]


@bound(PoolingExp, core_axes=2)
def bound_pool(node: PoolingExp, known: Known) -> Bounded:
    fold = over_windows(_windows(node))
    return reduced(known[node.src], node.reducer, fold, known.rules)


@situations_of.register
def _situations(node: PoolingExp) -> Iterator[str]:
    return window_situations(_windows(node))


@terms_of.register
def _terms(node: PoolingExp, values: Values, index: Index) -> tuple[Array, int] | None:
    if node.reducer is not SUM:
        return None
    top, left = index[-2] * node.kstride_y, index[-1] * node.kstride_x
    image = values[node.src][index[:-2]]
    return image[top : top + node.ksize_y, left : left + node.ksize_x].ravel(), 1
