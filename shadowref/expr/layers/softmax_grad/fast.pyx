"""Pick out each row's right class, subtract 1 and put it back."""
from shadowref.backends.cpu.plans.maps import apply
from shadowref.backends.cpu.plans.lookup import Replace, gather
from shadowref.backends.cpu.plans.view import constant
from shadowref.core import ops


def plan(node, src, label):
    chosen = gather(src, (label.size, node.shape[-1]), label, (label.size, 1), 1)
    lowered = apply(ops.minus, chosen, constant(1, node.dtype, label.size))
    return Replace(src, lowered, label)
