"""Maps: each element of the result comes from the same place in the operands."""
