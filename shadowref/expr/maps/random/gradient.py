"""Bits have no gradient."""

NO_GRADIENT = "Its seed and its result are integers."
