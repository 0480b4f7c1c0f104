"""What every expression is made of. Users import these names from ``shadowref``."""

from shadowref.core.call import Call
from shadowref.core.dtypes import DType, Number, Scalar
from shadowref.core.errors import BackendError, DTypeError, ShadowrefError, ShapeError
from shadowref.core.exp import Box, Exp, Index, Kind, MakeTensorExp, Operand, Shape
from shadowref.core.ops import Op
from shadowref.core.placeholder import Placeholder
from shadowref.core.reducers import Reducer, ReducerLike
from shadowref.core.tensor import Tensor
from shadowref.core.windows import Pair, Windows

# isort: split
# Exp's methods reach these through this package, because they need Exp themselves.
from shadowref.core import call as call
from shadowref.core import indexing as indexing
from shadowref.core import reductions as reductions
from shadowref.core import savers as savers
from shadowref.core import ufuncs as ufuncs

__all__ = [
    "BackendError",
    "Box",
    "Call",
    "DType",
    "DTypeError",
    "Exp",
    "Index",
    "Kind",
    "MakeTensorExp",
    "Number",
    "Op",
    "Operand",
    "Pair",
    "Placeholder",
    "Reducer",
    "ReducerLike",
    "Scalar",
    "ShadowrefError",
    "Shape",
    "ShapeError",
    "Tensor",
    "Windows",
]
