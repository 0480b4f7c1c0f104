"""The fast back ends simply leave the node out."""

from shadowref.core import Exp
from shadowref.expr.maps.saved.reference import SavedExp


def formula(node: SavedExp) -> Exp:
    return node.src
