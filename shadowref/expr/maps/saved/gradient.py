"""It changes nothing."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.maps.saved.reference import SavedExp


def vjp(node: SavedExp, grad: Exp) -> Gradients:
    return [grad]
