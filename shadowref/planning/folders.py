"""Finding a node's kernel. No back end has a list of expressions."""

import functools
from importlib import import_module
from types import ModuleType

from shadowref.core import BackendError, Exp, reducers

_imported = functools.cache(import_module)


def module_beside(node: Exp, name: str, backend: str) -> ModuleType:
    """Import the module ``name`` from the folder of ``node``'s class.

    Raise ``BackendError`` if the node is, or uses, a user's Python code.
    """
    folder = type(node).__module__.rpartition(".")[0]
    if not folder.startswith("shadowref.expr."):
        raise BackendError(
            f"{type(node).__name__} is defined only by its _at method, so the "
            f"{backend!r} back end cannot run it. Use backend='reference'."
        )
    reducer = vars(node)["reducer"] if "reducer" in node._parameter_names else None
    if reducer is not None and not reducers.is_built_in(reducer):
        raise BackendError(
            f"{node._label()} uses {reducer!r}, a Python function, so the {backend!r} "
            "back end cannot run it. Use backend='reference'."
        )
    return _imported(f"{folder}.{name}")
