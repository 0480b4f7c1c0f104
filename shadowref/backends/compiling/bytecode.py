"""The names that a function's code uses, read from its bytecode."""

import dis
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

#: ``type(x).__name__`` takes at most this many instructions after ``type``.
_TYPE_NAME_LENGTH = 4


@dataclass
class Names:
    """Each dict tells for a name whether its only use is ``name.append``."""

    globals: dict[str, bool] = field(default_factory=dict)
    cells: dict[str, bool] = field(default_factory=dict)
    attributes: dict[str, bool] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)
    #: Whether it has ``except`` or ``finally``.
    handles_errors: bool = False
    #: Whether it may call ``type`` on a stand-in, and so see through it.
    asks_types: bool = False
    #: Whether it has ``case Class(...)``, which reads attributes that it does not name.
    matches_classes: bool = False


@functools.lru_cache(maxsize=2**10)
def names_in(code: CodeType) -> Names:
    """List the names in some code, and in the functions that it defines."""
    names = Names()
    for block in _with_nested(code):
        steps = [s for s in dis.get_instructions(block) if s.opname != "EXTENDED_ARG"]
        for place in range(len(steps) - 1):  # the last only returns or raises
            _note(names, steps, place)
        if "hasattr" in block.co_names:  # which runs a property of that name
            texts = [text for text in block.co_consts if isinstance(text, str)]
            names.attributes.update(dict.fromkeys(texts, False))
    return names


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _note(names: Names, steps: list[dis.Instruction], place: int) -> None:
    step, following = steps[place], steps[place + 1]
    if step.opname == "IMPORT_NAME":
        names.imports.add("." * steps[place - 2].argval + step.argval)
    elif step.opname == "PUSH_EXC_INFO":
        names.handles_errors |= following.opname != "WITH_EXCEPT_START"
    elif step.opname == "MATCH_CLASS":
        names.matches_classes = True
    elif (table := _table_of(names, step)) is not None:
        appends = following.opcode in dis.hasname and following.argval == "append"
        if (step.argval, following.argval) != ("__class__", "__name__"):
            table[step.argval] = appends and table.get(step.argval, True)
        if table is names.globals and step.argval == "type":
            after = [s.argval for s in steps[place + 1 :][:_TYPE_NAME_LENGTH]]
            if "__name__" not in after:
                names.asks_types |= after[0] != "self"
                names.attributes["__class__"] = False  # which is what it returns


def _table_of(names: Names, step: dis.Instruction) -> dict[str, bool] | None:
    if step.opname.endswith("DEREF"):
        return names.cells
    if step.opcode not in dis.hasname:
        return None
    is_global = step.opname.endswith(("GLOBAL", "GLOBALS", "NAME"))
    return names.globals if is_global else names.attributes
