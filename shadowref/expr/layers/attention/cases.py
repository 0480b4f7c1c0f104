"""Cases for ``attention``.

Among thousands of alike scores, one key that is lost hardly shows. So most cases have a
few high scores among low or masked ones, or equal scores over a few values.
"""

import math
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing import common, layers
from shadowref.casekit.drawing.drawer import FLOATS, Data, Drawer, dtype_of
from shadowref.casekit.drawing.patterns import patterned
from shadowref.casekit.drawing.shapes import require_dims, room_beside
from shadowref.casekit.specs import Arguments, AxisNames, spec
from shadowref.core import DType, Shape
from shadowref.expr.layers.attention.cases_slips import slips
from shadowref.expr.layers.attention.reference import attention

_AXES = {"q": "BHTD", "k": "BGSD", "v": "BGSE"}
#: By rank, the extents that there is no axis for.
_LEADING = {4: "", 3: "B", 2: "BHG"}
_DEPTHS = (1, 2, 3, 4, 5, 8, 8, 16, 16, 24, 32, 33, 64, 80, 128, 130)
_STYLES = (
    *("normal", "peaks", "peaks", "peaks", "equal", "ramp"),
    *("offset", "sunk", "any", "any"),
)
#: Kernels start their running maximum at -1e4, at -5e4 or at float16's lowest number.
#: Far below these scores, a right kernel's own rounding may overflow its exp.
_SUNK_SCORES = (-3e4, -2e5)
#: Scores that differ by this much have weights that differ by 3,000 times.
_PEAK = 8
#: Up to so many keys or queries, it is cheap to have as many of the others.
_MOST_SQUARE = 300
#: One new token against a cache, and a prompt with and without a causal mask.
_PHASES = common.table("T S causal", (1, 128, False), (64, 64, True), (32, 32, False))
_COMMON = (
    *common.combined(
        common.table("D E", (64, 64), (128, 128)),
        common.table("H G", (2, 2), (4, 2), (4, 1), (8, 1)),
        _PHASES,
        [{"B": 1}],
    ),
    *common.combined(
        common.table("D E", (32, 32), (80, 80), (96, 96), (256, 256), (192, 128)),
        _PHASES,
        [{"B": 1, "H": 2, "G": 2}],
    ),
)


def _axes(arguments: Arguments) -> AxisNames:
    names = {name: tuple(axes[-arguments[name].ndim :]) for name, axes in _AXES.items()}
    return names | ({"lengths": ("B",)} if np.ndim(arguments.get("lengths", 0)) else {})


@spec(
    attention,
    *("q", "k", "v", "mask"),
    conventions=(slips,),
    extents=tuple("BHGTSDE"),
    axes=_axes,
    settings=("unread",),
    equates_extents=True,
    common=_COMMON,
    least={"window": 1},
)
def draw_attention(d: Drawer) -> Arguments:
    given = {name: x for name in _AXES if (x := d.given(name)) is not None}
    ndim = next(
        (x.ndim for x in given.values()), d.pin("ndim", d.choice((4,) * 6 + (3, 2)))
    )
    d.require(2 <= ndim <= len(_AXES["q"]), "it needs 2 to 4 axes")
    for name in given:
        given[name] = d.operand(name, (0,) * ndim, FLOATS, max_rank=ndim)
    missing = set(_LEADING[ndim]) & d.options.dims.keys()
    d.require(not missing, f"{ndim} axes are too few for the dims {sorted(missing)}")
    extents, _ = _extents(d, given, ndim), d.pinned("unread")
    require_dims(d, **extents)
    shapes = {
        name: tuple(extents[a] for a in axes[-ndim:]) for name, axes in _AXES.items()
    }
    d.require(
        all(x.shape == shapes[name] for name, x in given.items()), "shapes differ"
    )
    dtype = next(map(dtype_of, given.values()), None) or d.dtype(FLOATS)
    drawn = given if len(given) == len(_AXES) else _operands(d, shapes, dtype) | given
    usual = 1 / math.sqrt(max(extents["D"], 1))
    arguments = drawn | {
        "mask": _mask(d, (*shapes["q"][:-1], extents["S"]), dtype),
        "causal": d.pin(
            "causal", d.choice((False, True, *["lower_right"] * d.options.shorthand))
        ),
        "scale": d.pin("scale", usual * d.choice((1, 1, 0.5, 1.3, 3)), default=usual),
    }
    arguments |= _window_and_softcap(d, arguments["causal"], extents["S"])
    arguments["lengths"] = lengths = _lengths(d, shapes["q"][:-3], extents["S"])
    if isinstance(lengths, np.ndarray):
        ends = lengths[(..., *[None] * min(ndim, 3))]
        past = np.arange(extents["S"])[:, None] >= ends
        for name in (x for x in "kv" if x not in given):
            arguments[name] = spoilt(d, np.asarray(arguments[name]), past)
    return arguments


def _window_and_softcap(d: Drawer, causal: Any, keys: int) -> Arguments:
    """Like the lengths, they draw nothing if they are left out."""
    found: Arguments = {"window": d.pinned("window"), "softcap": d.pinned("softcap")}
    if not d.is_pinned("window") and not (d.options.shorthand and d.chance(0.6)):
        found["window"] = d.choice((1, 2, 16, 32, *[d.integer(1, keys)] * 4))
    if found["window"] is not None and not causal:
        if d.is_pinned("causal") and not d.is_pinned("window") and d.options.shorthand:
            found["window"] = None
        else:
            d.require(not d.is_pinned("causal"), "a window needs causal=True: pin it")
            found["causal"] = True
    if not d.is_pinned("softcap") and not (d.options.shorthand and d.chance(0.6)):
        found["softcap"] = d.choice((2.0, 5.0, 30.0, 50.0))
    return found


def _lengths(d: Drawer, batch: Shape, keys: int) -> Data | None:
    if d.is_pinned("lengths") or (d.options.shorthand and d.chance(0.6)):
        return d.given("lengths")
    rng, least = d.generator(), min(d.options.min_extent, 1, keys)
    lengths = rng.integers(least, keys, batch, endpoint=True)
    ways: list[Any] = [lengths, lengths, lengths, lengths // 16 * 16, keys, least]
    lengths = np.choose(rng.integers(len(ways), size=batch), ways)
    return np.asarray(np.maximum(lengths, least), np.int32)


def spoilt(d: Drawer, array: Array, unread: Array) -> Array:
    """Put NaN in all that must not be read, unless the setting gives a number."""
    number = d.pinned("unread")
    filler = array.dtype.type(np.nan if number is None else number)
    return d.laid_out(np.array(np.where(unread, filler, array), order="C"))


def _extents(d: Drawer, given: dict[str, Data], ndim: int) -> dict[str, int]:
    """Draw the extents that neither an operand nor ``dims`` has set."""
    extents = d.scenario.extents | dict.fromkeys(_LEADING[ndim], 1)
    for name, operand in given.items():
        extents.update(zip(_AXES[name][-ndim:], operand.shape, strict=True))
    if (mask := d.given("mask")) is not None:
        axes = zip("STHB", reversed(mask.shape), strict=False)
        extents = {name: extent for name, extent in axes if extent != 1} | extents
    pairs = [pair for pair in d.options.dims.items() if isinstance(pair[1], str)]

    def settle(name: str = "", extent: int = 0) -> int:
        extents.setdefault(name, extent)
        for one, other in [*pairs, *(pair[::-1] for pair in pairs)]:
            if other in extents:
                extents.setdefault(one, extents[other])
        return extents[name]

    settle()
    least, most = d.options.min_extent, d.options.max_extent

    def allowed(extent: int) -> int:
        return max(min(extent, most), least)

    _draw_tokens(d, extents, settle)
    scores = max(extents["T"] * extents["S"], extents["T"], extents["S"], 1)
    room = max(d.options.max_work / scores, 1) * (1 if d.options.shorthand else 16)
    depths = [n for n in _DEPTHS if n <= max(room, 4)]
    depth = settle("D", allowed(d.choice(depths)))
    room /= max(
        depth, settle("E", allowed(d.choice(depths)) if d.chance(0.3) else depth), 1
    )
    heads = extents.get("H", 1) or 1
    shared = (
        d.factors(heads, 2)[0]
        if "H" in extents
        else d.choice((1, 2, 2, 3)[: 2 + 2 * (room > 2)])
    )
    shared = settle("G", shared if "H" in extents else allowed(shared))
    groups = [n for n in (1, 1, 2, 2, 3) if n * shared <= most and n <= max(room, 2)]
    room /= max(settle("H", shared * d.choice(groups or [1])), 1)
    settle("B", allowed(d.integer(1, min(int(room) + 1, 3))))
    return extents


def _draw_tokens(d: Drawer, extents: dict[str, int], settle: Any) -> None:
    if "T" in extents or "S" in extents:
        known = extents.get("T", extents.get("S", 0))
        (free,) = d.shape(1, size=room_beside(d.options.max_work / 4, [known]))
        queries = keys = known if known <= _MOST_SQUARE and d.chance(0.3) else free
    else:
        queries, keys = d.shape(2, busy=(-1, -1, -2), size=d.options.max_work / 4)
        is_equated = {"T", "S"} & d.options.dims.keys()
        if is_equated or (keys <= _MOST_SQUARE and d.chance(0.3)):
            queries = keys = min(max(queries, keys), math.isqrt(d.options.max_work) + 1)
    settle("T", queries)
    settle("S", keys)


def _operands(d: Drawer, shapes: dict[str, Shape], dtype: DType) -> dict[str, Data]:
    style = "normal"
    if not d.scenario.common:
        style = d.choice(_STYLES, stratum=f"scores {d.scenario.went_long}")
    if style == "any":
        wild = d.choice(("q", "k", "qk"))
        pair = [
            d.array(shapes[x], dtype)
            if x in wild
            else layers.ordinary(d, shapes[x], dtype)
            for x in "qk"
        ]
    else:
        pair = [
            d.finished(x.astype(dtype)) for x in _queries_and_keys(d, style, shapes)
        ]
    if style == "equal":
        pattern = d.choice(("sparse", "sparse", "small integers"))
        v: Data = d.finished(_by_key(d, pattern, shapes["v"], dtype))
    elif style != "sunk" and d.chance(0.35):
        v = d.array(shapes["v"], dtype)
    else:
        v = layers.ordinary(d, shapes["v"], dtype)
    return {"q": pair[0], "k": pair[1], "v": v}


def _by_key(d: Drawer, pattern: str, shape: Shape, dtype: Any) -> Array:
    """Return an array that has a pattern along its keys, on axis -2."""
    *outer, keys, width = shape
    rng, rows = d.generator(), math.prod(outer) * width
    each = [
        patterned(pattern, rng, (keys,), np.dtype(dtype), "finite")
        for _ in range(min(rows, 16))
    ]
    return np.resize(each, (*outer, width, keys)).astype(dtype).mT.copy()


def _queries_and_keys(
    d: Drawer, style: str, shapes: dict[str, Shape]
) -> tuple[Array, Array]:
    rng, (*_, keys, depth) = d.generator(), shapes["k"]
    q, k = rng.standard_normal(shapes["q"]), rng.standard_normal(shapes["k"])
    if style == "normal":
        return q * d.choice((1, 1, 3)), k
    if style == "equal":
        return q * 0, k
    if style == "sunk":  # in equal factors, which float16 can hold
        factor = math.sqrt(-d.choice(_SUNK_SCORES, stratum="sunk") * math.sqrt(depth))
        q[...], q[..., :1], k[..., :1] = 0, factor, -factor
        return q, k
    # The first feature of each key adds a height to its scores, up or down by query.
    column = (*shapes["k"][:-1], 1)
    if style == "peaks":
        places = _by_key(d, "sparse", column, float) != 0
        heights = places * rng.normal(_PEAK + math.log(keys + 1), 1, column)
    elif style == "ramp":
        heights = np.linspace(0, d.choice((_PEAK, 4 * _PEAK, 120)), keys)[:, None]
    else:
        heights = np.full(column, d.choice((20, 100)))
    q[..., :1] = np.where(rng.random(q[..., :1].shape) < 0.8, 1, -1) * math.sqrt(depth)
    k[..., :1] = heights
    return q, k


def _mask(d: Drawer, scores: Shape, dtype: DType) -> Data | None:
    """Draw bools, or floats to add. The last axis is whole, and others may be 1."""
    if layers.is_left_out(d, "mask") or d.given("mask") is not None:
        return d.given("mask")
    shape = (*(1 if d.chance(0.35) else n for n in scores[:-1]), scores[-1])
    if d.options.shorthand and d.chance(0.3):
        shape = (*shape[d.integer(0, len(shape) - 1) : -1], d.choice((1, shape[-1])))
    rng, rows = d.generator(), math.prod(shape[:-1])
    lines = [
        patterned("masked", rng, shape[-1:], dtype, d.options.values)
        for _ in range(min(rows, 23))
    ]
    added = np.resize(np.array(lines, dtype), shape)
    if d.chance(0.3):
        added = np.where(
            rng.random(shape) < 0.7, rng.standard_normal(shape), added
        ).astype(dtype)
    hidden = rng.random((*shape[:-1], 1)) < d.choice((0, 0, 0.2))  # queries with no key
    if not d.chance(0.4):
        return d.laid_out((added > -100) & ~hidden)
    if d.options.values != "finite":
        added = np.where(hidden, -np.inf, added).astype(dtype)
    return d.finished(added)
