"""Cases for ``scaled_matmul``. Its bound is that of a product of scaled factors."""

import numpy as np

from shadowref.casekit.drawing import common
from shadowref.casekit.drawing.drawer import FLOATS, Data, Drawer, dtype_of
from shadowref.casekit.drawing.shapes import require_dims, room_beside
from shadowref.casekit.specs import Arguments, AxisNames, spec
from shadowref.core import DType, Shape
from shadowref.expr.quantized.dequantize import cases
from shadowref.expr.quantized.scaled_matmul.reference import scaled_matmul

#: One token, a few and a tile of them, with whole blocks and with a short last one.
_COMMON = common.table(
    "M K N",
    *((1, 16, 16), (1, 128, 64), (1, 1024, 32), (4, 256, 64)),
    *((16, 48, 32), (32, 160, 32), (64, 128, 128)),
)


def _axes(arguments: Arguments) -> AxisNames:
    names = {"lhs": "MK", "rhs": "NK", "lhs_scale": "M", "rhs_scale": "N"}
    names["rhs_zero_point"] = "N"
    found = {}
    for name, axes in names.items():
        has_rows = isinstance(arguments.get(f"{name[:3]}_block"), int | None)
        if np.ndim(arguments.get(name, 0)) == 2 and (len(axes) == 2 or has_rows):
            found[name] = (*axes, None)[:2]
    return found


@spec(
    scaled_matmul,
    *("lhs", "rhs", "lhs_scale", "rhs_scale", "rhs_zero_point"),
    settings=("lhs_dtype", "rhs_dtype", "scale_dtype"),
    extents=tuple("MKN"),
    axes=_axes,
    common=_COMMON,
)
def draw_scaled_matmul(d: Drawer) -> Arguments:
    dtype, _ = d.dtype(FLOATS), d.pinned("scale_dtype")
    d.require(d.pin("ndim", 2) == 2, "both factors are matrices")
    is_skipped = d.options.shorthand and not d.is_pinned("lhs_scale") and d.chance(0.6)
    has_scale = not (is_skipped or _is_absent(d, "lhs_scale"))
    floats = [dtype if dtype.itemsize <= 4 else np.dtype(np.float32)]
    formats = cases.dtype_pin(d, "lhs_dtype", cases.FORMATS if has_scale else floats)
    left, right = _shapes(d)
    lhs = _factor(d, "lhs", left, formats)
    rhs = _factor(d, "rhs", right, cases.dtype_pin(d, "rhs_dtype", cases.FORMATS))
    arguments: Arguments = {"lhs": lhs, "rhs": rhs, "dtype": dtype}
    arguments |= _scales(d, "rhs", rhs, not _is_absent(d, "rhs_scale"))
    if isinstance(block := arguments["rhs_block"], int) and has_scale:
        is_free = not (d.is_pinned("lhs_block") or d.is_pinned("lhs_scale"))
        d.fixing(**{"lhs_block": block} if is_free else {})  # as every kernel needs
    arguments |= _scales(d, "lhs", lhs, has_scale)
    like = np.empty(()) if arguments["rhs_scale"] is None else arguments["rhs_scale"]
    zero = cases.drawn_zero_point(d, "rhs_zero_point", like, dtype_of(rhs))
    return arguments | {"rhs_zero_point": zero}


def _is_absent(d: Drawer, name: str) -> bool:
    return d.is_pinned(name) and d.given(name) is None


def _scales(d: Drawer, side: str, factor: Data, has_scale: bool) -> Arguments:
    scale, block = f"{side}_scale", f"{side}_block"
    size = cases.drawn_block(d, block, d.given(scale), factor.shape)
    if not has_scale:
        return {scale: None, block: None}
    return {scale: cases.drawn_scale(d, scale, factor.shape, size), block: size}


def _shapes(d: Drawer) -> tuple[Shape, Shape]:
    extents = {k: n for k, n in d.scenario.extents.items() if k in "MKN"}
    size = room_beside(d.options.max_work * 2, list(extents.values()))
    for name, axes in ("lhs", "MK"), ("rhs", "NK"):
        if (factor := d.given(name)) is not None:
            d.require(
                factor.ndim == 2 and factor.dtype.kind != "b",
                f"{name} must be a matrix of numbers",
            )
            extents.update(zip(axes, factor.shape, strict=True))
            size = d.options.max_work / 2 / max(factor.size, 1)
    free = [axis for axis in "MNK" if axis not in extents]
    extents.update(zip(free, d.shape(len(free), busy=(-1, -1), size=size), strict=True))
    require_dims(d, **extents)
    return (extents["M"], extents["K"]), (extents["N"], extents["K"])


def _factor(d: Drawer, name: str, shape: Shape, dtype: DType) -> Data:
    if d.given(name) is not None or dtype.itemsize > 1:
        return d.fitted(name, shape, dtype)
    return d.codes(shape, dtype)
