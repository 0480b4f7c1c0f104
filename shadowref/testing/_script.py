"""Writing the script that reproduces a failure.

Only checked identifiers and the ``repr`` of plain values go in, so nothing that a user
has named or pinned can turn into code.
"""

import base64
import dataclasses
import enum
import keyword
import math
import sys
import textwrap
import zlib
from typing import Any

import numpy as np

from shadowref.core import ops
from shadowref.testing._bounded import Array
from shadowref.testing._domain import is_custom
from shadowref.testing._judging import Judge
from shadowref.testing._layouts import footprint
from shadowref.testing._specs import Case

_LISTED = 48


def script(judge: Judge, case: Case) -> str:
    """Return Python that runs the implementation on this one case again."""
    imports = ["import numpy as np, shadowref as sr", "from shadowref import testing"]
    impl = _function(judge.caller.impl, "impl", imports)
    spec = repr(case.spec.name)
    if is_custom(case.spec):
        spec = _function(vars(case.spec.build).get("__wrapped__"), "spec", imports)
    options = ""
    for name, value in judge.options.items():
        if name == "convert" and value is not None:
            options += f", convert={_function(value, name, imports)}"
        elif value is not None and value is not False:
            options += f", {name}={_literal(value)}"
    items = [f"{name!r}: {_literal(value)}," for name, value in case.arguments.items()]
    body = "\n".join(["arguments = {", *_filled(items), "}"])
    if "zlib.decompress" in body:
        imports.insert(0, "import base64, zlib")
    call = f"testing.check_case({impl}, {spec}, arguments{options})"
    return "\n".join([*imports, body, call])


def _filled(items: list[str]) -> list[str]:
    """Fill lines with items. A line never breaks within a user's text."""
    lines = ["   "]
    for item in items:
        breakable = item.split(": ", 1)[-1].startswith(("np.", "sr."))
        for word in item.split(" ") if breakable else [item]:
            if len(lines[-1]) + len(word) >= 88 and lines[-1].strip():
                lines.append("   ")
            lines[-1] += f" {word}"
    return lines


def _is_name(text: str) -> bool:
    return all(
        part.isidentifier() and not keyword.iskeyword(part) for part in text.split(".")
    )


def _function(function: Any, role: str, imports: list[str]) -> str:
    """Return a name for a function, adding its import if it has one."""
    name, home = (str(getattr(function, key, "")) for key in ("__name__", "__module__"))
    if not _is_name(name) or "." in name:
        imports.append(f"# {role} stands for the function that you passed")
        return role
    if (
        _is_name(home)
        and home != "__main__"
        and getattr(sys.modules.get(home), name, None) is function
    ):
        imports.append(f"from {home} import {name}")
    else:
        imports.append(f"# define or import {name} here")
    return name


def _literal(value: Any) -> str:
    match value:
        case np.ndarray():
            return _array(value)
        case enum.Enum():
            return repr(value.name)
        case np.generic():
            return f"np.{value.dtype.type.__name__}({_literal(value.item())})"
        case float() if not math.isfinite(value):
            return (
                "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
            )
        case None | bool() | int() | float() | str() if (
            type(value).__module__ == "builtins"
        ):
            return repr(value)
        case tuple() | list():
            items = ", ".join(map(_literal, value))
            return (
                f"({items}{',' * (len(value) == 1)})"
                if isinstance(value, tuple)
                else f"[{items}]"
            )
        case ops.Op() if ops.BUILT_IN.get(value.name) is value:
            return f"sr.op.{value.name}"
        case np.dtype():
            return f"np.dtype({value.name!r})"
        case type() if issubclass(value, np.generic):
            return f"np.dtype({np.dtype(value).name!r})"
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith(
        "shadowref."
    ):
        fields = ", ".join(map(_literal, vars(value).values()))
        return f"sr.{type(value).__name__}({fields})"
    return "..."  # nothing that Python can spell: the reader fills it in


def _array(array: Array) -> str:
    """Spell an array, with its strides if they are not the usual ones."""
    if array.flags.c_contiguous and array.ndim == 1:
        return _flat(array)
    if array.flags.c_contiguous:
        return f"{_flat(array.reshape(-1))}.reshape({array.shape})"
    offset, highest = footprint(array.shape, array.strides)
    memory = np.zeros(highest // array.itemsize + 1, array.dtype)
    np.ndarray(array.shape, array.dtype, memory, offset, array.strides)[...] = array
    layout = f"{_flat(memory)}, {offset}, {array.strides}"
    return f"np.ndarray({array.shape}, {array.dtype.str!r}, {layout})"


def _flat(values: Array) -> str:
    if values.size > _LISTED:
        packed = base64.b64encode(zlib.compress(values.tobytes())).decode()
        pieces = " ".join(map(repr, textwrap.wrap(packed, 76)))  # Python joins them
        data = f"zlib.decompress(base64.b64decode( {pieces}))"
        return f"np.frombuffer({data}, {values.dtype.str!r}).copy()"
    # A NumPy scalar prints the shortest digits that give it back in its own dtype.
    items = [
        _literal(float(str(x)) if values.dtype.kind == "f" else x.item())
        for x in values
    ]
    dtype = values.dtype.name if values.dtype.isnative else values.dtype.str
    return f"np.array([{', '.join(items)}], {dtype!r})"
