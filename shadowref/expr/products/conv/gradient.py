"""The source gets a transposed convolution, and each weight a sum over its uses."""

from collections.abc import Sequence
from typing import Any

from shadowref.autodiff.adjoints import Gradients, sum_to_axis
from shadowref.core import Exp, Windows
from shadowref.expr.products.conv.reference import ConvExp, conv
from shadowref.expr.products.conv_transpose.reference import conv_transpose
from shadowref.expr.products.conv_weight_grad.reference import ConvWeightGradExp


def vjp(node: ConvExp, grad: Exp) -> Gradients:
    return [
        stamped(grad, node.weight, node.windows, node.groups),
        ConvWeightGradExp(node.src, grad, node.windows, node.groups),
        sum_to_axis(grad, -1 - len(node.windows)),
    ]


def stamped(src: Exp, weight: Exp, windows: Sequence[Windows], groups: int) -> Exp:
    """Return the transposed convolution whose output these windows lie on."""
    left_over = [max(-along.after, 0) for along in windows]
    return conv_transpose(
        src, weight, **_settings(windows), output_padding=left_over, groups=groups
    )


def slid(src: Exp, weight: Exp, windows: Sequence[Windows], groups: int) -> Exp:
    """Return the convolution that has just these windows."""
    result = conv(src, weight, **_settings(windows), groups=groups)
    return result[(..., *(slice(along.number) for along in windows))]


def _settings(windows: Sequence[Windows]) -> dict[str, Any]:
    return {
        "stride": [along.stride for along in windows],
        "padding": [(along.before, max(along.after, 0)) for along in windows],
        "dilation": [along.dilation for along in windows],
    }
