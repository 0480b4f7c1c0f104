"""Writing one module's source: the pieces it needs, then its entry points."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from shadowref.backends.cuda.device import MAX_ARGUMENTS
from shadowref.backends.cuda.structs import Struct, c_type
from shadowref.core.dtypes import CODES

_HERE = Path(__file__).parent
_PACKAGE = _HERE.parent.parent
#: How a file names the others that it uses. Every file may use the prelude.
_INCLUDE = re.compile(r'^#include "(.+)"\n+', re.MULTILINE)
_INDEX_TYPES = {32: ("int", "unsigned"), 64: ("long long", "unsigned long long")}


@functools.cache
def _text(path: Path) -> str:
    name = path.relative_to(_PACKAGE).as_posix()
    return f"// ---- {name}\n{_INCLUDE.sub('', path.read_text(encoding='utf-8'))}"


def entry_name(kernels: Sequence[Struct], kernel: Struct) -> str:
    """Name the entry point of one kernel of a module."""
    return f"{kernel.name}_{[other.type for other in kernels].index(kernel.type)}"


def compose(kernels: Sequence[Struct], bits: int) -> str:
    """Return the source of a module with these kernels, and an ``Index`` of ``bits``.

    The pieces are pasted in, so that the text alone identifies the module in a cache.
    """
    structs = {s.type: s for kernel in kernels for s in kernel.nested()}
    index, count = _INDEX_TYPES[bits]
    parts = [f"using Index = {index};\nusing Count = {count};\n"]
    if any("__half" in name for name in structs):
        parts.insert(0, "#include <cuda_fp16.h>")
    named = [_HERE / "prelude.cu", *(struct.source for struct in structs.values())]
    if any(c_type(dtype) in name for dtype in CODES for name in structs):
        named.insert(1, _HERE / "codes.cu")
    parts += map(_text, dict.fromkeys(f for path in named for f in _with_headers(path)))
    aliases: dict[str, str] = {}
    lines = ["// ---- this expression"]
    for name, struct in structs.items():
        spelled = aliases[name] = struct.spelled(lambda inner: aliases[inner.type])
        if any(isinstance(item, Struct) for item in struct.parameters):
            aliases[name] = f"{struct.name}{len(lines)}"
            lines.append(f"using {aliases[name]} = {spelled};")
    parts.append("\n".join(lines) + "\n")
    for kernel in kernels:
        alias, size = aliases[kernel.type], len(kernel.packed(bits)[0])
        resident = max(struct.resident for struct in kernel.nested())
        parts.append(_entry_point(entry_name(kernels, kernel), alias, size, resident))
    return "\n".join(parts)


def _entry_point(name: str, struct: str, size: int, resident: int) -> str:
    """Take the kernel's struct by value, or if it is too large for that, by address."""
    lines = [f'static_assert(sizeof({struct}) == {size}, "packed differently");']
    taken, call = struct, "kernel.run()"
    if size > MAX_ARGUMENTS:
        taken, call = f"{name}_address", "kernel->run()"
        lines.append(f"using {taken} = const {struct}*;")
    bounds = f"BLOCK, {resident}" if resident else "BLOCK"
    lines.append(f'extern "C" __global__ void __launch_bounds__({bounds})')
    lines.append(f"{name}(const __grid_constant__ {taken} kernel) {{ {call}; }}\n")
    return "\n".join(lines)


@functools.cache
def _with_headers(path: Path) -> list[Path]:
    """List a file after all that it includes, and after all that those do."""
    names = _INCLUDE.findall(path.read_text(encoding="utf-8"))
    return [file for name in names for file in _with_headers(_PACKAGE / name)] + [path]
