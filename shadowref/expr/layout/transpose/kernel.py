"""Binds the values that kernel.cu's plan needs."""

from pathlib import Path

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside, strided
from shadowref.core import Shape
from shadowref.core.indices import row_major_strides
from shadowref.expr.layout.transpose.reference import TransposeExExp

SOURCE = source_beside(__file__)


def permuted(src: Plan, shape: Shape, axes: Shape, named: tuple[Path, str]) -> Plan:
    """Return the plan whose axis ``i`` is axis ``axes[i]`` of a source of ``shape``."""
    strides = row_major_strides(shape)
    result = strided(
        src, tuple(shape[a] for a in axes), [strides[a] for a in axes], 0, named
    )
    result.may_transpose = True
    result.memory = src.memory and src.memory.transpose(axes)
    if tuple(axes) == (*range(len(axes) - 2), len(axes) - 1, len(axes) - 2):
        result.untransposed = src
    return result


def plan(gpu: Gpu, node: TransposeExExp, src: Plan) -> Plan:
    return permuted(src, node.src.shape, node.axes, (SOURCE, "Transpose"))
