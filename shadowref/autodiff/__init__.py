"""Reverse-mode differentiation. The rules are in each expression's ``gradient.py``."""
