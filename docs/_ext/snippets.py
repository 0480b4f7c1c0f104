"""Running the short pieces of Python that the pages show."""

import ast
from typing import Any

import numpy as np

import shadowref as sr
from shadowref import op, red, viz


def fresh_names() -> dict[str, Any]:
    """Return the names that every snippet may use without importing them."""
    return {"np": np, "sr": sr, "op": op, "red": red, "viz": viz}


def last_value(code: str, names: dict[str, Any]) -> Any:
    """Run ``code`` in ``names``, and return the value of its last line."""
    *statements, last = ast.parse(code).body or [None]
    if not isinstance(last, ast.Expr):
        raise SyntaxError(f"this snippet must end in an expression:\n{code}")
    exec(compile(ast.Module(statements, []), "<snippet>", "exec"), names)
    return eval(compile(ast.Expression(last.value), "<snippet>", "eval"), names)
