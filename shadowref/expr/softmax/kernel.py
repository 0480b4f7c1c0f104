"""Launches kernel.cu with a warp or a block for each row."""

from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.device import BLOCK, WARP
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, in_memory, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.softmax.reference import SoftmaxExp

SOURCE = source_beside(__file__)


def write(gpu: Gpu, node: SoftmaxExp, out: DeviceArray, sign: int, src: Plan) -> None:
    width, target = node.shape[-1], in_memory(out)
    fields = {"out": target, "src": src, "rows": node.size // width, "width": width}
    kernels = {
        team: Struct(SOURCE, "Softmax", target, src, team, **fields)
        for team in (WARP, BLOCK)
    }
    team = WARP if width <= 8 * sizes.run_length else BLOCK
    gpu.launch(kernels[team], node.size // width * team, list(kernels.values()))
