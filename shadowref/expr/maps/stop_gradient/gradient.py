"""No gradient passes through."""

NO_GRADIENT = "Passing none on is what it is for."
