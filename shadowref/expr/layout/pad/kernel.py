"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.staging import Staging, rows_touched
from shadowref.backends.cuda.structs import Divisor, number
from shadowref.expr.layout.pad.reference import PaddingExp

SOURCE = source_beside(__file__)


class _Pad(Plan):
    def __init__(self, node: PaddingExp, src: Plan) -> None:
        height, width = node.shape[-2:]
        super().__init__(
            SOURCE,
            "Pad",
            src,
            src=src,
            height=Divisor(height),
            width=Divisor(width),
            pad_y=node.pad_y,
            pad_x=node.pad_x,
            src_height=node.src_height,
            src_width=node.src_width,
            value=number(node.value, node.dtype),
        )
        self.giving(node.dtype, node.size)
        self._node, self._src = node, src
        if inner := src.staging:
            self.staging = Staging(
                lambda n: inner.shared_bytes(rows_touched(n, width) * node.src_width),
                inner.loops,
            )

    def staged(self) -> Plan:
        """Stage the source, and leave out the border, which costs nothing to read."""
        return _Pad(self._node, self._src.staged())


def plan(gpu: Gpu, node: PaddingExp, src: Plan) -> Plan:
    return _Pad(node, src)
