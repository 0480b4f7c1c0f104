"""The plans that expressions share. Start with ``plan.pyx``."""
