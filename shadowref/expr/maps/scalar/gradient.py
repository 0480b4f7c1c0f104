"""No gradient passes through."""

NO_GRADIENT = "It has no operand."
