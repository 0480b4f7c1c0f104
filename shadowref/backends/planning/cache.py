"""The programs that were planned lately, by structure.

The oldest go first when it is full. Planning one again costs about what a hundred small
evaluations do, so counting uses would not repay its cost on every one of them.
"""

from typing import Any

from shadowref.backends.planning.program import Executable, Machine, Program
from shadowref.core.allocation import on_new_spare_limit

#: Limits on the programs and on their nodes, which take a few kilobytes each.
MAX_PROGRAMS, MAX_NODES = 2**10, 2**14

#: A program, what each back end that has run it made of it, the flow into each of its
#: results, and their signatures.
Entry = tuple[Program, dict[Machine, Executable], list[Any], list[Any]]
#: Threads share it with no lock, so each change is one dictionary operation.
programs: dict[tuple[Any, ...], Entry] = {}
#: An upper bound on the nodes in it.
_nodes = 0


def keep(key: tuple[Any, ...], entry: Entry) -> None:
    """Add a program, unless it alone would fill half the cache."""
    global _nodes
    program = entry[0]
    if 2 * program.size <= MAX_NODES:
        programs[key] = entry
        _nodes += program.size
        if len(programs) > MAX_PROGRAMS or _nodes > MAX_NODES:
            _halve()


def _halve() -> None:
    global _nodes
    _nodes = 0
    for count, (key, (program, *_)) in enumerate(reversed(programs.copy().items())):
        if 2 * count < MAX_PROGRAMS and 2 * (_nodes + program.size) <= MAX_NODES:
            _nodes += program.size
        else:
            programs.pop(key, None)


def clear() -> None:
    """Forget every program. Call it after changing a size that plans are built with."""
    programs.clear()


on_new_spare_limit(clear)  # so that set_spare_memory(0) gives everything back
