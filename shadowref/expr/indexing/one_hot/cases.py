"""Cases and error bound for ``one_hot_encode``."""

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.indices import hot
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.drawing.indices import fewest_choices, index_shape, indices
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.indexing.one_hot.reference import OneHotEncodeExp, one_hot_encode


@spec(one_hot_encode)
def draw_one_hot(d: Drawer) -> Arguments:
    (drawn,) = d.shape(1, (fewest_choices(d, "index"),))
    choices = d.pin("num_choices", drawn)
    index = indices(d, "index", index_shape(d, "index", choices), choices)
    return {"index": index, "num_choices": choices, "dtype": d.dtype()}


@bound(OneHotEncodeExp)
def bound_one_hot(node: OneHotEncodeExp, known: Known) -> Bounded:
    return bounded(hot(known[node.index], node.num_choices).astype(node.dtype))
