"""Nests concat's plan, or launches a copy for each part."""

import math

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, in_memory, source_beside
from shadowref.expr.layout.concat.kernel import side_by_side
from shadowref.expr.layout.concatenate.reference import ConcatenateExp
from shadowref.expr.maps.typecast.kernel import cast
from shadowref.planning.storing import MAX_NESTED_PARTS

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: ConcatenateExp, *operands: Plan) -> Plan:
    rows = math.prod(node.shape[: node.axis])
    parts = [cast(operand, node.dtype) for operand in operands]
    few = len(parts) <= MAX_NESTED_PARTS
    joined = _nested(parts, rows) if few else _saved(gpu, parts, rows)
    return Plan(SOURCE, "Concatenated", joined, src=joined).giving(
        node.dtype, node.size
    )


def _nested(parts: list[Plan], rows: int) -> Plan:
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return side_by_side(_nested(parts[:half], rows), _nested(parts[half:], rows), rows)


def _saved(gpu: Gpu, parts: list[Plan], rows: int) -> Plan:
    width, start = sum(part.size for part in parts) // rows, 0
    whole = gpu.empty((rows, width), parts[0].dtype, "the parts, joined")
    for part in parts:
        if part.size:
            gpu.save(part, whole[:, start : start + part.size // rows, ...])
        start += part.size // rows
    return in_memory(whole)
