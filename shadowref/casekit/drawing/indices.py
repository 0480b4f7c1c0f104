"""Drawing operands that hold indices."""

from collections.abc import Sequence

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.drawer import ANY_DTYPE, NUMBERS, Data, Drawer
from shadowref.core import DType, Shape
from shadowref.core.dtypes import greatest_count


def fewest_choices(d: Drawer, name: str) -> int:
    """Return the least limit that the index operand ``name`` allows, if pinned."""
    pinned = d.given(name)
    return 1 if pinned is None else int(np.max(np.asarray(pinned), initial=0)) + 1


def index_shape(d: Drawer, name: str, beside: int) -> Shape:
    """Draw the shape of an index operand, each of whose elements gives ``beside``."""
    pinned = d.given(name)
    rank = d.choice((1, 1, 1, 1, 2, 0)) if d.options.shorthand else 1
    return d.extents(rank, beside) if pinned is None else pinned.shape


def indices(
    d: Drawer, name: str, shape: Shape, limit: int, dtype: DType | None = None
) -> Data:
    """Draw the index operand ``name``, whose elements are below ``limit``."""
    if d.given(name) is not None:
        d.require(fewest_choices(d, name) <= limit, f"{name} must be below {limit}")
        return d.fitted(name, shape)
    if dtype is None:
        dtype = d.choice((np.dtype(np.int64),) * 8 + NUMBERS)
    drawn = whole_numbers(d, shape, min(limit - 1, greatest_count(dtype)))
    return d.laid_out(np.asarray(drawn, dtype))


def whole_numbers(d: Drawer, shape: Shape, last: int) -> Array:
    """Draw from 0 to ``last``: spread out, few and repeated, or in order."""
    rng = d.generator()
    # Past the last index, clipped, makes that index as likely as it is fragile.
    end = min(last + 2 + last // 8, np.iinfo(np.int64).max)
    drawn = np.minimum(rng.integers(0, end, shape), last)
    match d.choice(("spread", "spread", "few", "sorted")):
        case "few":
            drawn = rng.choice([0, last // 2, last], shape)
        case "sorted":
            drawn = np.sort(drawn, axis=None).reshape(shape)
    return np.asarray(drawn)


def matrix_and_columns(
    d: Drawer, name: str, dtypes: Sequence[DType] = ANY_DTYPE
) -> tuple[Data, Data]:
    """Draw ``src``, and the index operand ``name``, with one column of each row."""
    pinned, least = d.given(name), (fewest_choices(d, name),)
    if pinned is not None and d.given("src") is None:
        src: Data = d.array(pinned.shape + d.shape(1, least), d.dtype(dtypes))
    elif d.options.shorthand or d.pinned("ndim") or d.given("src") is not None:
        src = d.operand("src", least, dtypes)
    else:  # mshadow's own form
        src = d.operand("src", (0, *least), dtypes, max_rank=2)
    return src, indices(d, name, src.shape[:-1], src.shape[-1])
