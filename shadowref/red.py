"""The built-in reducers, which combine many elements into one.

If any element is NaN, so is the result. Reducing no elements gives the reducer's
*identity*: 0 for a sum, the dtype's lowest value for a maximum, and its highest value
for a minimum.
"""

from shadowref.core import reducers as _reducers

sum = _reducers.SUM
maximum = _reducers.MAXIMUM
minimum = _reducers.MINIMUM

__all__ = ["maximum", "minimum", "sum"]
