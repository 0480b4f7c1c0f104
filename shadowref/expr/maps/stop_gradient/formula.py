"""The fast back ends simply leave the node out."""

from shadowref.core import Exp
from shadowref.expr.maps.stop_gradient.reference import StopGradientExp


def formula(node: StopGradientExp) -> Exp:
    return node.src
