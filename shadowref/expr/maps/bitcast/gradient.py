"""Bits have no gradient."""

NO_GRADIENT = "The result does not vary smoothly with the operand."
