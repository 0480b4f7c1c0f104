"""Cases and error bound for ``one_hot_encode``."""

from shadowref.expr.one_hot.reference import OneHotEncodeExp, one_hot_encode
from shadowref.testing._bounded import Bounded, bounded
from shadowref.testing._drawer import Drawer
from shadowref.testing._evaluate import Known, bound
from shadowref.testing._indices import fewest_choices, hot, index_shape, indices
from shadowref.testing._specs import Arguments, spec


@spec(one_hot_encode)
def draw_one_hot(d: Drawer) -> Arguments:
    (drawn,) = d.shape(1, (fewest_choices(d, "index"),))
    choices = d.pin("num_choices", drawn)
    index = indices(d, "index", index_shape(d, "index", choices), choices)
    return {"index": index, "num_choices": choices, "dtype": d.dtype()}


@bound(OneHotEncodeExp)
def bound_one_hot(node: OneHotEncodeExp, known: Known) -> Bounded:
    return bounded(hot(known[node.index], node.num_choices).astype(node.dtype))
