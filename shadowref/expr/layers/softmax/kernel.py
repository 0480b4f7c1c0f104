"""Launches kernel.cu's rule on long rows, and a team for each short one."""

from shadowref.backends.cuda import layers, sizes
from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, in_memory, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.layers.softmax.reference import SoftmaxExp

SOURCE = source_beside(__file__)

#: The scores that one thread keeps in registers.
_SCORES = 16
#: If single threads took longer rows than this, a warp's accesses would lie far apart.
_LONE_WIDTH = 4


def launch(gpu: Gpu, node: SoftmaxExp, out: Output, src: Plan) -> None:
    width, target = node.shape[-1], in_memory(out.array)
    rows = node.size // width
    fields = {"out": target, "src": src, "rows": rows, "width": width}
    # A source with a loop in it is not copied once for each register.
    scores = 1 if src.loops else _SCORES
    team_bits = (-(-width // scores) - 1).bit_length()
    if width > _LONE_WIDTH:
        team_bits = max(team_bits, 1)
    single, packed = (
        Struct(
            *(SOURCE, "ShortSoftmax", target, src, length, scores // length),
            **fields,
            team_bits=team_bits,
        )
        for length in (1, src.pack_length)
    )
    rule = Struct(SOURCE, "Softmax")
    if width > min(scores * BLOCK, sizes.max_short_row):
        layers.launch_rows(gpu, rule, target, src, rows, others=[single, packed])
    else:
        family = [single, packed, layers.rows_kernel(rule, target, src, rows)]
        short = single if width % src.pack_length else packed
        gpu.launch(short, rows << team_bits, family)
