"""The names that a function's code uses, read from its bytecode."""

import dis
import enum
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

#: ``type(x).__name__`` takes at most this many instructions after ``type``.
_TYPE_NAME_LENGTH = 4


class Use(enum.Flag):
    """How code uses a name."""

    NONE = 0
    #: As in ``name.append(...)``.
    APPENDS = enum.auto()
    #: As in ``x.name(...)``.
    CALLS = enum.auto()
    OTHER = enum.auto()


@dataclass
class Names:
    """The names in one function, and how each is used."""

    globals: dict[str, Use] = field(default_factory=dict)
    cells: dict[str, Use] = field(default_factory=dict)
    attributes: dict[str, Use] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)
    #: Whether it has ``except`` or ``finally``.
    handles_errors: bool = False
    #: Whether it may call ``type`` on a stand-in, and so see through it.
    asks_types: bool = False
    #: Whether it has ``case Class(...)``, which reads attributes that it does not name.
    matches_classes: bool = False
    #: Whether it has ``vars(self)`` or ``self.__dict__``, which are not listed above.
    reads_own_fields: bool = False


@functools.lru_cache(maxsize=2**10)
def names_in(code: CodeType) -> Names:
    """List the names in some code, and in the functions that it defines."""
    names, own = Names(), code.co_varnames[0] if code.co_argcount else "self"
    for block in _with_nested(code):
        steps = [s for s in dis.get_instructions(block) if s.opname != "EXTENDED_ARG"]
        for place in range(len(steps) - 1):  # the last only returns or raises
            if _reads_fields_of(own, steps[place - 1 : place + 3]):
                names.reads_own_fields = True
            else:
                _note(names, steps, place)
        texts = [text for text in block.co_consts if isinstance(text, str)]
        if "hasattr" in block.co_names:  # which runs a property of that name
            names.attributes.update(dict.fromkeys(texts, Use.OTHER))
        if "format" in block.co_names:  # as in "{0.name}".format(x)
            dotted = re.findall(r"\.(\w+)", " ".join(texts))
            names.attributes.update(dict.fromkeys(dotted, Use.OTHER))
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
        if (step.argval, following.argval) != ("__class__", "__name__"):
            use = _use(step, following)
            table[step.argval] = table.get(step.argval, Use.NONE) | use
        if table is names.globals and step.argval == "type":
            after = [s.argval for s in steps[place + 1 :][:_TYPE_NAME_LENGTH]]
            if "__name__" not in after:
                names.asks_types |= after[0] != "self"
                names.attributes["__class__"] = Use.OTHER  # which is what it returns


def _reads_fields_of(own: str, steps: list[dis.Instruction]) -> bool:
    """Tell whether the second step is the ``vars`` or the ``__dict__`` of ``own``."""
    before, name, after, *_ = [step.argval for step in steps] + [None] * 3
    if (name, after) == ("vars", own):
        return "CALL" in steps[3].opname  # and not vars(self.model)
    return (before, name) == (own, "__dict__")


def _use(step: dis.Instruction, following: dis.Instruction) -> Use:
    if following.opcode in dis.hasname and following.argval == "append":
        return Use.APPENDS
    # From Python 3.12 on, LOAD_ATTR loads methods too, and its text says so.
    is_method = step.opname == "LOAD_METHOD" or "NULL|self" in step.argrepr
    return Use.CALLS if is_method else Use.OTHER


def _table_of(names: Names, step: dis.Instruction) -> dict[str, Use] | None:
    if step.opname.endswith("DEREF"):
        return names.cells
    if step.opcode not in dis.hasname:
        return None
    is_global = step.opname.endswith(("GLOBAL", "GLOBALS", "NAME"))
    return names.globals if is_global else names.attributes
