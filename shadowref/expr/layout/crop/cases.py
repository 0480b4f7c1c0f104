"""Cases and error bound for ``crop``."""

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.conventions import mixed_up
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.layout.crop.reference import CroppingExp, crop


@spec(crop, "src", conventions=(mixed_up("oshape"),))
def draw_crop(d: Drawer) -> Arguments:
    smallest = d.pair("oshape", d.options.min_extent)
    top, left = d.pin("start_height", 0), d.pin("start_width", 0)
    src = d.operand("src", (top + smallest[0], left + smallest[1]), busy=(-1, -2))
    height, width = src.shape[-2:]
    drawn = _kept(d, height - top), _kept(d, width - left)
    oshape = d.pair("oshape", drawn)
    spare_y, spare_x = height - oshape[0], width - oshape[1]
    return {
        "src": src,
        "oshape": oshape,
        "start_height": d.pin("start_height", d.integer(0, spare_y), spare_y // 2),
        "start_width": d.pin("start_width", d.integer(0, spare_x), spare_x // 2),
    }


def _kept(d: Drawer, most: int) -> int:
    least = d.options.min_extent or (0 if d.chance(0.1) else 1)
    return d.integer(min(least, most), most)


@bound(CroppingExp)
def bound_crop(node: CroppingExp, known: Known) -> Bounded:
    rows = slice(node.pad_height, node.pad_height + node.shape[-2])
    columns = slice(node.pad_width, node.pad_width + node.shape[-1])
    return moved(known[node.src], lambda array: array[..., rows, columns])
