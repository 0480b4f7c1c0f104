"""What was written to a tensor, and what that was computed from.

A ``History`` lists the writes to one tensor and its views. Each names a
``Computation``, which lists the regions that it read, and the computations that had
filled those. So computations form a graph, which ``grad`` searches for a read of
``wrt``. A read matters only while it is *current*: while its tensor is alive, and has
not been written since. Pruning the others keeps the graph small in a loop of any
length. ``setup.py`` compiles this module.
"""

import sys
import weakref
from typing import Any

from shadowref.core.tracking.regions import Region, hull

#: A longer list of writes has its older half merged into one.
_MAX_WRITES = 64
#: Pruning merges the reads of one tensor, if there are more than this many.
_MAX_READS = 8
#: The least number of computations in a row between two prunings.
_MIN_DEPTH = 64
_weak_reference = weakref.ref

#: The time of building for what is never out of date, such as a tensor or a view.
NEVER = sys.maxsize


class Clock:
    """Counts assignments, which puts them in order with all else."""

    def __init__(self) -> None:
        self.now = self.last_update = 0
        #: Until a node has been marked, no evaluation need look for marks.
        self.has_marks = False

    def tick(self) -> int:
        """Return a time that is later than all before."""
        self.now += 1
        return self.now


clock = _clock = Clock()  # compiled code reads the second name directly


class Cause:
    """A way to lose the formula of some values, in the words of ``grad``'s error."""

    def __init__(self, what: str, remedy: str, is_outside: bool = False) -> None:
        self.what, self.remedy = what, remedy
        #: Whether the values left shadowref. Such a cause is named before any other.
        self.is_outside = is_outside


class Computation:
    """Values that were computed from ``reads``, and from the values of ``parents``."""

    def __init__(
        self, cause: Any, reads: tuple[Region, ...], parents: tuple["Computation", ...]
    ) -> None:
        self.cause, self.reads, self.parents = cause, reads, parents
        self.time = _clock.now
        #: Whether a gradient went into them, and no step of descent has used it up.
        self.holds_gradient = False
        #: Whether they are weights after a step of descent.
        self.is_step = False
        #: For a step into a new tensor: what its gradient was computed from.
        self.moved_by: tuple[Region, ...] = ()
        #: Whether they were only copied or rearranged.
        self.is_copy = False
        self.walk: Any = None
        self.blame: Any = None
        # Waiting for as many steps as there are reads makes pruning O(1) a step.
        self.depth, self.max_depth = 1, _MIN_DEPTH
        if parents:
            self._follow(parents)

    def _follow(self, parents: tuple["Computation", ...]) -> None:
        for parent in parents:
            if parent.depth > parent.max_depth:
                parent.prune()
            self.depth = max(self.depth, parent.depth + 1)
            self.max_depth = max(self.max_depth, parent.max_depth)

    def ancestors(self, since: int) -> list["Computation"]:
        """List it and all that lie behind it, back to the time ``since``.

        The ``blame`` of each becomes the cause to name for the path that led to it.
        """
        found, walk = [self], object()
        self.walk, self.blame = walk, self.cause
        for computation in found:  # which grows
            for parent in computation.parents:
                if parent.walk is not walk and parent.time >= since:
                    parent.walk = walk  # several times quicker than a set
                    parent.blame = _named_first(computation.blame, parent.cause)
                    found.append(parent)
        return found

    def prune(self) -> None:
        """Replace all that is behind it by the reads there that are still current."""
        by_cause: dict[Any, dict[Region, None]] = {}
        for computation in self.ancestors(0):
            computation._forget_old_reads()  # other chains may be about to walk it too
            if computation.reads:
                reads = by_cause.setdefault(computation.blame, {})
                for read in computation.reads:
                    reads[read] = None
        groups = [Computation(c, _distinct(list(r)), ()) for c, r in by_cause.items()]
        for parent in groups:
            parent.time = self.time
        self.reads, self.parents, self.depth = (), tuple(groups), 1
        self.max_depth = max(_MIN_DEPTH, sum([len(group.reads) for group in groups]))

    def _forget_old_reads(self) -> None:
        for read in self.reads:
            if not is_current(read, self.time):
                self.reads = tuple([r for r in self.reads if is_current(r, self.time)])
                return


def _named_first(later: Any, earlier: Any) -> Any:
    if later is None or earlier is None:
        return later or earlier
    return earlier if earlier.is_outside and not later.is_outside else later


def _distinct(reads: list[Region]) -> tuple[Region, ...]:
    by_tensor: dict[Any, dict[tuple[Any, ...], Region]] = {}
    for read in reads:
        place = read.start, read.end, read.signature
        by_tensor.setdefault(read.history, {})[place] = read
    kept: list[Region] = []
    for places in by_tensor.values():
        own = list(places.values())
        kept += own if len(own) <= _MAX_READS else [hull(own)]
    return tuple(kept)


def joined(sources: list[Computation]) -> Any:
    """Return one computation that stands for several, or ``None`` for none."""
    if len(sources) <= 1:
        return sources[0] if sources else None
    together = Computation(None, (), tuple(sources))
    together.holds_gradient = any(source.holds_gradient for source in sources)
    return together


class Write:
    """One assignment. Its ``source`` is ``None`` if it wrote plain data."""

    def __init__(self, region: Region, time: int, source: Any) -> None:
        self.region, self.time, self.source = region, time, source


def with_write(writes: tuple[Write, ...], new: Write) -> tuple[Write, ...]:
    """Add to a list of writes, and leave out those that it overwrites."""
    kept = [write for write in writes if not new.region.covers(write.region)]
    if len(kept) >= _MAX_WRITES:
        older = kept[: _MAX_WRITES // 2]
        source = joined([write.source for write in older if write.source is not None])
        around = hull([write.region for write in older])
        kept[: len(older)] = [Write(around, older[-1].time, source)]
    kept.append(new)
    return tuple(kept)


class Memory:
    """What all the tensors that wrap one NumPy array have in common."""

    def __init__(self, inflow: Any) -> None:
        #: The writes that were updates, oldest first.
        self.updates: tuple[Write, ...] = ()
        #: The source with which a new tensor around this array starts.
        self.inflow = inflow
        #: What last wrote to it: ``"NumPy"``, or the ``history`` of a region.
        self.writer: Any = None


class History:
    """The writes to one tensor and its views, oldest first."""

    def __init__(self, address: int, signature: Any, source: Any) -> None:
        reference = _weak_reference(self)
        hash(reference)  # once dead, it can be a key only if it has been hashed before
        self.whole = Region(reference, address, signature)
        self.began = _clock.now
        self.writes: tuple[Write, ...] = ()
        if source is not None:
            self.writes = (Write(self.whole, self.began, source),)
        #: It is looked up only when it is needed.
        self.memory: Any = None
        #: Whether ``grad`` has had it in ``wrt``.
        self.is_differentiated = False

    def sources(self, region: Region) -> list[Computation]:
        """List the computations whose results some of ``region`` holds."""
        found: list[Computation] = []
        self.add_sources(region, found)
        return found

    def add_sources(self, region: Region, found: list[Computation]) -> None:
        """Do as :meth:`sources` does, with no new list."""
        for write in reversed(self.writes):
            if write.source is not None and write.region.overlaps(region):
                found.append(write.source)
            if write.region.covers(region):
                break

    def unchanged_since(self, region: Region) -> int:
        """Return a time before which no read of ``region`` is current."""
        for write in reversed(self.writes):
            if write.region.covers(region):
                return write.time
        return self.began


def is_current(read: Region, time: int) -> bool:
    """Tell whether what was read at ``time`` is still there.

    An update of any part outdates it. Setting only a part, such as the padding row of
    an embedding, does not.
    """
    history = read.history()
    if history is None or history.unchanged_since(read) > time:
        return False
    updates = () if history.memory is None else history.memory.updates
    for update in updates:
        if update.time > time and update.region.overlaps(read):
            return False
    return True
