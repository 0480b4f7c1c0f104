"""No gradient passes through."""

NO_GRADIENT = "Its operand holds indices, which cannot change by a little."
