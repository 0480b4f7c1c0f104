"""What a user's code is doing, when an ndarray's method converts an expression.

``array.dot(e)`` and ``array[0] = e`` give an expression no hook but ``__array__``, the
same as ``np.asarray(e)`` does. Only the caller's instruction tells them apart.
"""

import dis
import functools
import inspect
from types import CodeType, FrameType
from typing import Any

import numpy as np


def calls_dot(frame: FrameType) -> bool:
    """Tell whether a frame is in a call of a method named ``dot``."""
    if "dot" not in frame.f_code.co_names:
        return False
    return any(step.argval == "dot" for step in _inside(frame.f_code, frame.f_lasti))


def assigns_an_item(frame: FrameType) -> bool:
    """Tell whether a frame is in an assignment such as ``array[0] = e``."""
    opcode = frame.f_code.co_code[frame.f_lasti]
    return dis.opname[opcode] in ("STORE_SUBSCR", "STORE_SLICE")


def assigned_array(frame: FrameType) -> Any:
    """Return that ndarray if names and attributes lead to it, and else ``None``."""
    value = None
    for step in _inside(frame.f_code, frame.f_lasti):
        if value is None and isinstance(step.argval, str):
            value = frame.f_locals.get(step.argval, frame.f_globals.get(step.argval))
        elif step.opname == "LOAD_ATTR":
            value = inspect.getattr_static(value, step.argval, None)
        else:
            break
        if value is None or isinstance(value, np.ndarray):
            return value
    return None


@functools.lru_cache(maxsize=2**8)
def _inside(code: CodeType, offset: int) -> list[dis.Instruction]:
    """List the instructions whose source lies within that of the one at ``offset``."""
    steps = [step for step in dis.get_instructions(code) if step.offset <= offset]
    start, end = _span(steps[-1])
    inside = [s for s in steps if start <= _span(s)[0] and _span(s)[1] <= end]
    # From Python 3.13 on, one instruction may load two variables.
    before, first = steps[steps.index(inside[0]) - 1], inside[0]
    if "_LOAD_FAST" in before.opname and not _loads_the_target(first, start):
        return [before._replace(argval=before.argval[1]), *inside]
    if "_LOAD_FAST" in first.opname:
        inside[0] = first._replace(argval=first.argval[0])
    return inside


def _loads_the_target(step: dis.Instruction, start: tuple[int, int]) -> bool:
    return _span(step)[0] == start and step.opname not in ("LOAD_ATTR", "STORE_SUBSCR")


def _span(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, last_line, column, last_column = (n or 0 for n in step.positions or [0] * 4)
    return (line, column), (last_line, last_column)
