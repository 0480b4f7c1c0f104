"""Drawing windows and reducers that fit an operand."""

from shadowref.casekit.drawing import common
from shadowref.casekit.drawing.drawer import ANY_DTYPE, NUMBERS, Data, Drawer
from shadowref.core import DType, Reducer, Shape

#: The (size, stride) of the square windows for which libraries keep special kernels.
_TUNED = (
    (2, 2),
    (3, 2),
    (3, 1),
    (2, 2),
    (3, 2),
    (3, 1),
    (2, 1),
    (3, 3),
    (5, 1),
    (1, 1),
)
COMMON_POOLS = common.combined(
    common.windows("ksize", ["kstride"], []),
    common.table("reducer", "maximum", "sum"),
)


def reducible(d: Drawer) -> tuple[DType, ...]:
    """Return the dtypes that suit the pinned reducer."""
    return NUMBERS if _name(d.pinned("reducer")) == "sum" else ANY_DTYPE


def reducer(d: Drawer, src: Data) -> str:
    """Draw the name of a reducer for ``src``."""
    names = ["maximum", "minimum"] + ["sum"] * (src.dtype.kind != "b")
    return _name(d.pin("reducer", d.choice(names)))


def _name(reducer: Reducer | str) -> str:
    return reducer.name if isinstance(reducer, Reducer) else reducer


def size(d: Drawer, most: int) -> int:
    """Draw a window's size: one of the usual ones, any at all, or the whole axis."""
    usual, anything = d.choice((1, 2, 3, 2, 3, 4, 5)), d.integer(1, most)
    return max(min(d.choice([usual] * 5 + [anything] * 4 + [most]), most), 1)


def tuned(d: Drawer, image: Shape) -> tuple[int | None, int | None]:
    """Now and then, draw one common size and stride for both axes. Else two Nones.

    Axes that are drawn apart seldom agree on both.
    """
    wanted, (size, step) = d.chance(0.3), d.choice(_TUNED)
    return (size, step) if wanted and size <= min(image) else (None, None)


def stride(
    d: Drawer, extent: int, size: int, spare: int, wanted: int | None = None
) -> int:
    """Draw a step that overlaps, tiles or leaves gaps, within the work allowed.

    ``spare`` is how far the first window can slide.
    """
    near, far = d.integer(1, size + 2), d.integer(1, extent + 2)
    drawn = d.choice((1, 1, 1, 2, 2, 2, 3, size, near, near, far))
    spare, reads = max(spare, 0), max(min(size, extent), 1)
    affordable = max(int(d.reads_left * max(extent, 1) / reads), 1)
    step = max(wanted or drawn, spare // affordable + 1)
    d.reads_left /= max((spare // step + 1) * reads / max(extent, 1), 1)
    return step


def pool_windows(d: Drawer, src: Data) -> dict[str, tuple[int, int]]:
    """Draw ``ksize`` and ``kstride`` for the last two axes of ``src``."""
    image = src.shape[-2:]
    sizes = [size(d, extent) for extent in image]
    side, step = tuned(d, image)
    ksize = d.pair("ksize", side or sizes)
    steps = [stride(d, n, k, n - k, step) for n, k in zip(image, ksize, strict=True)]
    return {"ksize": ksize, "kstride": d.pair("kstride", steps, default=ksize)}


def pooled_shape(
    d: Drawer, src: Data, ksize: tuple[int, int], kstride: tuple[int, int]
) -> tuple[int, int]:
    """Draw ``pshape``. Extra windows are clipped at the edge, and then empty."""
    axes = zip(src.shape[-2:], ksize, kstride, strict=True)
    whole = [(extent - k) // step + 1 for extent, k, step in axes]
    shape = whole
    if d.chance(0.4):
        least = min(d.options.min_extent, 1)
        shape = [max(n + d.choice((0, 1, 1, 2, 3, -1)), least) for n in whole]
    return d.pair("pshape", shape, default=whole)
