"""It has none."""

NO_GRADIENT = "It reads bytes, which are integers."
