"""Writing the script that reproduces a failure.

Only checked identifiers and the ``repr`` of plain values go in, so nothing that a user
has named or pinned can turn into code.
"""

import base64
import dataclasses
import enum
import keyword
import math
import os
import sys
import textwrap
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from shadowref.casekit.backward import BackwardSpec
from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.layouts import footprint
from shadowref.casekit.specs import Case, Spec, arrays_of
from shadowref.core import ops
from shadowref.core.dtypes import DType, is_bfloat16, is_code, is_float
from shadowref.testing._running.executable import Executable
from shadowref.testing._running.judging import Judge
from shadowref.testing._running.standard import Failure

#: An array with more elements than this is packed, and not listed.
_LISTED = 48
#: The names that a script uses itself, which no user's function may take.
_RESERVED = {
    "np",
    "sr",
    "testing",
    "base64",
    "zlib",
    "sys",
    "arguments",
    "before",
    "bytearray",
}


def script(judge: Judge, case: Case, failure: Failure) -> str:
    """Return Python that runs the implementation on this one case again."""
    header = _Header()
    given = judge.unwrapped or (judge.caller.impl, case.spec)
    impl, spec = header.function(given[0], "impl"), _spelt(given[1], header)
    words, body = [impl, spec, "arguments"], _assignment("arguments", case)
    if failure.before is not None:
        words.append("before=before")
        body = _assignment("before", failure.before) + body
    options = judge.options | {"out_layout": failure.out_layout}
    for name, value in options.items():
        if name == "convert" and callable(value):
            words.append(f"convert={header.function(value, name)}")
        elif name in ("accumulate", "intermediates") and value is not None:
            words.append(f"{name}={_literal(getattr(judge.standard.rules, name))}")
        elif value and value != "contiguous":
            words.append(f"{name}={_literal(value)}")
    packs = ["import base64, zlib"] if "zlib.decompress" in "".join(body) else []
    call = f"testing.check_case({', '.join(words)})"
    return "\n".join([*packs, *header.lines, *body, call])


def _spelt(spec: Spec, header: "_Header") -> str:
    if isinstance(spec, BackwardSpec):
        return f"testing.backward({_spelt(spec.forward, header)}, {_literal(spec.wrt)})"
    return header.function(spec.function, "spec") if spec.is_custom else repr(spec.name)


def _assignment(variable: str, case: Case) -> list[str]:
    items = [f"{name!r}: {_literal(value)}," for name, value in case.arguments.items()]
    locked = [k for k, array in arrays_of(case).items() if not array.flags.writeable]
    locks = [f"{variable}[{name!r}].flags.writeable = False" for name in locked]
    return [f"{variable} = {{", *_filled(items), "}", *locks]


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


class _Header:
    """The imports. Each function gets a name that nothing else in the script has."""

    def __init__(self) -> None:
        self.lines = [
            "import numpy as np, shadowref as sr",
            "from shadowref import testing",
        ]
        self._taken = set(_RESERVED)

    def function(self, function: Any, role: str) -> str:
        """Return what to call ``function`` by, and import it if that is possible."""
        if isinstance(function, Executable):
            return repr(function)
        if hasattr(function, "_torch_function"):
            return (
                f"testing.from_torch({self.function(function._torch_function, role)})"
            )
        name, home = (str(getattr(function, k, "")) for k in ("__name__", "__module__"))
        has_name = _is_name(name) and "." not in name
        alias = name if has_name and name not in self._taken else role
        while alias in self._taken:
            alias += "_"
        self._taken.add(alias)
        module = (
            sys.modules.get(home) if _is_name(home) and home != "__main__" else None
        )
        if has_name and module and getattr(module, name, None) is function:
            self._add_folder(module)
            self.lines.append(
                f"from {home} import {name}" + f" as {alias}" * (alias != name)
            )
        elif alias == name:
            self.lines.append(f"# define or import {name} here")
        else:
            self.lines.append(f"# {alias} stands for the function that you passed")
        return alias

    def _add_folder(self, module: ModuleType) -> None:
        """Make a module importable that is neither installed nor in this folder."""
        file = Path(getattr(module, "__file__", None) or sys.prefix).resolve()
        depth = module.__name__.count(".") + (file.stem == "__init__")
        homes = [Path(home).resolve() for home in (sys.prefix, sys.base_prefix)]
        if depth >= len(file.parents) or any(map(file.is_relative_to, homes)):
            return
        folder = os.path.relpath(file.parents[depth])
        line = f"import sys; sys.path.insert(0, {folder!r})"
        if folder != os.curdir and line not in self.lines:
            self.lines.append(line)


def _literal(value: Any) -> str:
    match value:
        case np.ndarray():
            return _array(value)
        case enum.Enum():
            return repr(value.name)
        case np.generic() if is_bfloat16(value.dtype):
            return f"sr.bfloat16({_literal(float(value))})"
        case np.generic() if is_code(value.dtype):
            return f"np.dtype({value.dtype.name!r}).type({_literal(value.item())})"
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
        case ops.Op() if ops.is_built_in(value):
            return f"sr.op.{value.name}"
        case np.dtype():
            return f"np.dtype({_dtype(value)})"
        case type() if issubclass(value, np.generic):
            return _literal(np.dtype(value))
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith(
        "shadowref."
    ):
        fields = ", ".join(map(_literal, vars(value).values()))
        return f"sr.{type(value).__name__}({fields})"
    return "..."  # nothing that Python can spell: the reader fills it in


def _array(array: Array) -> str:
    """Spell an array, with its strides if they are not the usual ones."""
    usual = (
        array.flags.aligned
        and array.strides == np.empty(array.shape, array.dtype).strides
    )
    if usual or not array.size:
        return _flat(array.reshape(-1)) + f".reshape({array.shape})" * (array.ndim != 1)
    offset, highest = footprint(array.shape, array.strides)
    memory = np.zeros(-(-highest // array.itemsize) + 1, array.dtype)
    np.ndarray(array.shape, array.dtype, memory, offset, array.strides)[...] = array
    layout = f"{_flat(memory)}, {offset}, {array.strides}"
    if not array.flags.aligned:
        layout = (
            f"bytearray(1) + {_flat(memory)}.tobytes(), {offset + 1}, {array.strides}"
        )
    return f"np.ndarray({array.shape}, {_dtype(array.dtype)}, {layout})"


def _flat(values: Array) -> str:
    has_odd_nan = is_float(values.dtype) and np.signbit(values[np.isnan(values)]).any()
    if values.size > _LISTED or has_odd_nan:
        packed = base64.b64encode(zlib.compress(values.tobytes())).decode()
        pieces = " ".join(map(repr, textwrap.wrap(packed, 76)))  # Python joins them
        data = f"zlib.decompress(base64.b64decode( {pieces}))"
        return f"np.frombuffer({data}, {_dtype(values.dtype)}).copy()"
    # A NumPy scalar prints the shortest digits that give it back in its own dtype.
    items = [
        _literal(float(str(x)) if is_float(values.dtype) else x.item()) for x in values
    ]
    return f"np.array([{', '.join(items)}], {_dtype(values.dtype)})"


def _dtype(dtype: DType) -> str:
    if is_bfloat16(dtype):  # whose ``str`` is only "<V2"
        return (
            "sr.bfloat16" if dtype.isnative else "np.dtype(sr.bfloat16).newbyteorder()"
        )
    return repr(dtype.name if dtype.isnative else dtype.str)
