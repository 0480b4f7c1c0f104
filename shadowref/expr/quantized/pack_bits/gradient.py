"""It has none."""

NO_GRADIENT = "It gives bytes, which are integers."
