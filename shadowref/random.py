"""Random numbers that are a formula of a seed and a position.

So they are lazy, they fuse like any map, and every back end gives the same ones. There
is no state: for new numbers, use a new seed.
"""

from shadowref.expr.maps.random.distributions import normal, uniform
from shadowref.expr.maps.random.reference import bits

__all__ = ["bits", "normal", "uniform"]
