"""Launches the passes that kernel.cu describes."""

from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.device import WARP
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, folding, in_memory, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core.reducers import SUM
from shadowref.expr.reductions.cumsum.reference import CumsumExp

SOURCE = source_beside(__file__)


def launch(gpu: Gpu, node: CumsumExp, out: Output, src: Plan) -> None:
    scan(gpu, folding(SUM, node.dtype), src, in_memory(out.array), *node._around()[1:])


def scan(
    gpu: Gpu, reducer: Struct, src: Plan, out: Plan, extent: int, inner: int
) -> None:
    """Scan the middle axis of ``(outer, extent, inner)``."""
    total = reducer.parameters[0]
    lanes = WARP if inner == 1 and extent >= WARP else 1
    runs = -(-extent // (lanes * sizes.run_length))
    tasks = src.size // extent * runs

    def launch(sums: DeviceArray | None, before: DeviceArray | None) -> None:
        family = {
            team: Struct(
                SOURCE,
                "Scan",
                *(reducer, src, out, team),
                src=src,
                out=out,
                sums=sums,
                before=before,
                tasks=tasks,
                extent=extent,
                run_length=team * sizes.run_length,
                runs=Divisor(runs),
                inner=Divisor(inner),
            )
            for team in (1, WARP)
        }
        gpu.launch(family[lanes], tasks * lanes, list(family.values()))

    before = None
    if runs > 1:
        sums, before = (gpu.empty((tasks,), total) for _ in range(2))
        launch(sums, None)
        scan(gpu, reducer, in_memory(sums), in_memory(before), runs, inner)
    launch(None, before)
