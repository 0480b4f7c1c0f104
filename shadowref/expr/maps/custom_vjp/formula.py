"""Only ``grad`` looks at the rule and at the operands."""

from shadowref.core import Exp
from shadowref.expr.maps.custom_vjp.reference import CustomVjpExp


def formula(node: CustomVjpExp) -> Exp:
    return node._operands[0]
