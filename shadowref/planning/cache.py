"""The programs that were planned lately, by structure.

The oldest go first when it is full. Planning one again costs about what a hundred small
evaluations do, so counting uses would not repay its cost on every one of them.
"""

from typing import Any

from shadowref.core.allocation import on_new_spare_limit
from shadowref.planning.program import Executable, Program

#: Limits on the programs and on their nodes, which take a few kilobytes each.
MAX_PROGRAMS, MAX_NODES = 2**10, 2**14
_NODE_BYTES = 2**12
#: The limit on nodes grows to hold so many of the largest program. A large one is the
#: dearest to plan again, and its user has found room for as many nodes already.
_ROOM_FOR_LARGEST = 4

#: A program, what its back end made of it, the flow into each of its results, and their
#: signatures.
Entry = tuple[Program, Executable, list[Any], list[Any]]
#: Threads share it with no lock, so each change is one dictionary operation.
programs: dict[tuple[Any, ...], Entry] = {}
#: Upper bounds on the nodes in it, and on those of any one program.
_nodes = _largest = 0


def keep(key: tuple[Any, ...], entry: Entry) -> None:
    """Add a program, unless its tables alone would fill half the cache."""
    global _nodes, _largest
    program = entry[0]
    if 2 * program.table_bytes <= MAX_NODES * _NODE_BYTES:
        programs[key] = entry
        _nodes, _largest = _nodes + _weight(program), max(_largest, program.size)
        limit = max(MAX_NODES, _ROOM_FOR_LARGEST * _largest)
        if len(programs) > MAX_PROGRAMS or _nodes > limit:
            _keep_newest(limit // 2)


def _weight(program: Program) -> int:
    return program.size + program.table_bytes // _NODE_BYTES


def _keep_newest(room: int) -> None:
    global _nodes, _largest
    _nodes = _largest = 0
    for count, (key, (program, *_)) in enumerate(reversed(programs.copy().items())):
        if 2 * count < MAX_PROGRAMS and _nodes + _weight(program) <= room:
            _nodes, _largest = _nodes + _weight(program), max(_largest, program.size)
        else:
            programs.pop(key, None)


def clear() -> None:
    """Forget every program. Call it after changing a size that plans are built with."""
    _keep_newest(0)


on_new_spare_limit(clear)  # so that set_spare_memory(0) gives everything back
