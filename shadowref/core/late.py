"""The one place where ``core`` reaches up.

Operators build nodes, which live in ``expr``, and evaluation and device memory need a
back end. Both import ``core``, so ``shadowref/__init__.py`` binds these names.
"""

from typing import Any

# Nodes that operators, methods, indexing and savers build.
F: Any
ScalarExp: Any
StopGradientExp: Any
TransposeExp: Any
TypecastExp: Any
arange: Any
broadcast_to: Any
concatenate: Any
cumprod: Any
cumsum: Any
flip: Any
matmul: Any
prod: Any
product_with_codes: Any
put: Any
reduce_axes: Any
reduce_with_axis: Any
reshape: Any
slice: Any
subsample: Any
take_along_axis: Any
tcast: Any
transpose: Any
view: Any
#: ``build(function, *operands)`` and ``build_map(op, *operands)``.
build: Any
build_map: Any

#: Behind ``eval`` and the savers: see ``backends/evaluation.py``.
assign: Any
compute: Any
evaluated: Any
#: Behind ``Exp.at``, ``layers.remembered`` and ``Exp.explain``.
element: Any
remember: Any
explain: Any
#: Returns the module that has the memory of tensors on ``"cuda"``.
cuda: Any


def bind(**names: Any) -> None:
    """Give the names above their values."""
    globals().update(names)
