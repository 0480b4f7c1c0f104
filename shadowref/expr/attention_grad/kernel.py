"""Launches kernel.cu, with a block for each tile of the result."""

from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.attention.kernel import attention_struct
from shadowref.expr.attention_grad.reference import Backward

SOURCE = source_beside(__file__)


def launch(
    gpu: Gpu,
    node: Backward,
    out: Plan,
    q: Plan,
    k: Plan,
    v: Plan,
    mask: Plan | None,
    grad: Plan,
    statistics: Plan | None = None,
) -> None:
    forward = attention_struct(node, out, q, k, v, mask)
    found = grad if statistics is None else statistics  # then it is never read
    wanted = ("statistics", "q", "k", "v").index(node.wrt)
    kernel = Struct(
        SOURCE,
        "Backward",
        *(forward, grad, found, wanted),
        f=forward,
        grad=grad,
        statistics=found,
        tokens=node.shape[-2],
        columns=node.shape[-1],
    )
    gpu.launch(kernel, forward.fields["tasks"] * BLOCK)
