"""What was skipped gets zeros."""

from shadowref.autodiff.adjoints import Gradients, along
from shadowref.core import Exp
from shadowref.core.indices import with_item
from shadowref.expr.layout.pad_axes.gradient import padded
from shadowref.expr.layout.subsample.reference import SubsampleExp


def vjp(node: SubsampleExp, grad: Exp) -> Gradients:
    for axis, step in enumerate(node.steps):
        if step > 1:  # follow each element by zeros, on a new axis that is then merged
            spaced = padded(
                grad[(*along(axis, None, None), None)], axis + 1, 0, step - 1
            )
            grad = spaced.reshape(with_item(grad.shape, axis, -1))
        extent = node.src.shape[axis]
        grad = grad[along(axis, 0, extent)]
        grad = padded(grad, axis, 0, extent - grad.shape[axis])
    return [grad]
