"""One function's recordings, and whether to watch a call that none of them serves."""

import os
import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from shadowref.compiling import library
from shadowref.compiling.arguments import Arguments
from shadowref.compiling.calling import run
from shadowref.compiling.guards import Guards
from shadowref.compiling.recorder import Summary
from shadowref.compiling.recording import Recording
from shadowref.compiling.search import search
from shadowref.compiling.state import State
from shadowref.compiling.watching import Watch
from shadowref.core import trees

#: The kinds of call that one function keeps recordings for. The oldest go first.
MAX_RECORDINGS = 64
#: The recordings of one kind of call, which differ in flags, tests of floats or ties.
_MAX_VARIANTS = 16
#: It warns after this many calls that raise a doubt, or this many in a row that find
#: something changed, or this many in a row that are each of a new kind.
_MAX_DOUBTS, _MAX_MISSES, _MAX_NEW_KINDS = 3, 8, 2 * MAX_RECORDINGS
#: Watching is slow, so ever fewer calls are watched. This is the longest pause.
_MAX_PAUSE = 1024

_EXACT_FLOATS = (
    "it tests a float argument, or needs its exact value, as float(), math.sqrt, an "
    "f-string and a shape do"
)
_NEW_KINDS = (
    "each call has a new shape, object or int among its arguments. Pass arrays in a "
    "tuple or a dict, a counter as a float, and an index as an integer array"
)
#: The state that a first call found and left, and what it did.
_FirstCall = tuple[Guards, Summary]

#: Only one call in the process is watched at a time, since it puts in stand-ins.
_watching = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watching._at_fork_reinit)  # type: ignore[attr-defined]


class CacheInfo(NamedTuple):
    """How the calls of a compiled function went. Each call is counted once."""

    replays: int
    #: The calls that ran the function, and were recorded. A replay needs two.
    recordings: int
    #: The calls that ran the function, and gave no recording.
    plain_calls: int
    #: Why the function last had to run, unless that was only to record it at first.
    reason: str | None


class _Kind:
    """The calls whose arguments have one key."""

    def __init__(self, objects: list[Any]) -> None:
        #: The key has their ``id``, which no other object may take.
        self.objects = objects
        self.recordings: list[Recording] = []
        #: First calls, each waiting for a second in the same state.
        self.first_calls: list[_FirstCall] = []
        self.doubts = self.misses = self.pause = 0
        self._state: State | None = None

    def state_of(self, box: list[Any], objects: list[Any]) -> State:
        """Search, unless the last search serves. That saves a millisecond."""
        state = self._state
        if state is None or state.doubt or not state.has_the_same_objects():
            state = self._state = search(box, objects)
        return replace(
            state, logs={n: (log, len(log)) for n, (log, _) in state.logs.items()}
        )

    def forget_the_replaced(self) -> None:
        """Let go of old weights, say. Flags and counts may come back, and stay."""

        def may_hold_again(guards: Guards) -> bool:
            held = trees.leaves(tuple(guards.changes()), _is_tuple)
            return all(map(library.is_inert, held))

        self._state = None
        self.recordings = [r for r in self.recordings if may_hold_again(r.guards)]
        self.first_calls = [c for c in self.first_calls if may_hold_again(c[0])]

    def what_differs(self, arguments: Arguments) -> str | None:
        """Say why no recording serves a call."""
        for recording in self.recordings:
            if recording.guards.hold():
                return recording.why_not(arguments) or _EXACT_FLOATS
        known = [c[0] for c in self.first_calls] + [r.guards for r in self.recordings]
        changes = [guards.changes() for guards in known]
        return f"{changes[0][0][0]} has changed" if known and all(changes) else None


def _is_tuple(value: Any) -> bool:
    return type(value) is tuple


class Cache:
    """One function's recordings. Only the thread that watches a call changes them."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.kinds: dict[tuple[Any, ...], _Kind] = {}
        self.replays = self._recordings = self._plain_calls = self._new_kinds = 0
        self._reason: str | None = None
        self._has_warned = False

    def info(self) -> CacheInfo:
        """Tell how the calls so far went."""
        return CacheInfo(
            self.replays, self._recordings, self._plain_calls, self._reason
        )

    def run(self, key: tuple[Any, ...], arguments: Arguments, given: Any) -> Any:
        """Run the function for a call that no recording serves."""
        if _watching.acquire(blocking=False):
            try:
                kind = self._kind(key, arguments)
                if self._is_due(kind):
                    result = self._watch(kind, arguments, given)
                    self._warn_if_it_goes_on(kind)
                    return result
            finally:
                _watching.release()
        self._plain_calls += 1
        kind = self.kinds.get(key) or _Kind(arguments.objects)
        return run(self.function, given, arguments, kind.state_of)

    def _kind(self, key: tuple[Any, ...], arguments: Arguments) -> _Kind:
        self._new_kinds = 0 if key in self.kinds else self._new_kinds + 1
        if key not in self.kinds:
            self.kinds[key] = _Kind(arguments.objects)
            if len(self.kinds) > MAX_RECORDINGS:
                del self.kinds[next(iter(self.kinds))]
        return self.kinds[key]

    def _is_due(self, kind: _Kind) -> bool:
        """Count a miss, and tell whether to watch it."""
        kind.misses += 1
        kind.pause -= 1
        if self._new_kinds > _MAX_NEW_KINDS or kind.pause >= 0:
            return False
        kind.pause = min(max(kind.misses, kind.doubts) // _MAX_MISSES - 1, _MAX_PAUSE)
        return True

    def _watch(self, kind: _Kind, arguments: Arguments, given: Any) -> Any:
        self._reason = kind.what_differs(arguments) or self._reason
        for other in self.kinds.values():
            other.forget_the_replaced()
        firsts = [call for call in kind.first_calls if call[0].hold()]
        self._plain_calls += 1  # unless it ends well
        watch = Watch(self.function, arguments, is_second=bool(firsts))
        result = watch.call(given)
        if watch.recorder.reason is not None:
            self._reason, kind.doubts = watch.recorder.reason, kind.doubts + 1
        else:
            self._plain_calls -= 1
            self._recordings += 1
            self._keep(kind, watch, firsts)
        return result

    def _keep(self, kind: _Kind, watch: Watch, firsts: list[_FirstCall]) -> None:
        """Make a recording if an earlier call did the same. Otherwise wait for one."""
        summary = watch.recorder.summary
        first = next((call for call in firsts if call[1].agrees_with(summary)), None)
        if first is not None:
            kind.first_calls.remove(first)
            kind.recordings = [watch.recording(), *kind.recordings][:_MAX_VARIANTS]
            kind.doubts, kind.misses = 0, kind.misses - 1
            return
        if firsts:
            is_tested = watch.recorder.tape.needs_exact_values()
            self._reason = _EXACT_FLOATS if is_tested else "its calls do different work"
        latest = watch.state.guards, summary
        kind.first_calls = [latest, *kind.first_calls][:_MAX_VARIANTS]

    def _warn_if_it_goes_on(self, kind: _Kind) -> None:
        if self._new_kinds >= _MAX_MISSES:
            self._reason = _NEW_KINDS
        is_stuck = kind.doubts >= _MAX_DOUBTS or kind.misses >= _MAX_MISSES
        if not is_stuck and self._new_kinds < _MAX_NEW_KINDS:
            return
        if not self._has_warned:
            self._has_warned = True
            name = getattr(self.function, "__qualname__", "the function")
            message = f"compile runs {name} and does not replay it: {self._reason}."
            warnings.warn(message, RuntimeWarning, stacklevel=4)
