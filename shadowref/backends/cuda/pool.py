"""Freed device memory, kept for later results.

The driver takes longer to allocate a large block than a kernel takes to fill it, and
freeing one waits for the GPU. So freed blocks are kept, up to the limit that
``set_spare_memory`` sets. All our work is on one stream, so a block can be handed out
again while a kernel still reads it: its next user runs after that kernel.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Protocol

from shadowref.core import allocation

#: By default the pool may keep this share of the GPU's memory.
_DEFAULT_SHARE = 1 / 16
#: Bounds the pool when a program frees small blocks of ever new sizes.
_MAX_BLOCKS = 4096
#: Smaller blocks have exactly the size asked for, so a memory checker sees an overrun.
_EXACT_BELOW = 2**20
#: Larger ones are rounded up to this many leading bits, which wastes at most an eighth
#: and lets nearly equal sizes share a block.
_SIZE_BITS = 4


class Block(Protocol):
    """Device memory that goes back to the driver with its last reference."""

    address: int
    size: int


class Pool:
    """Hands out the blocks that ``allocate`` makes, and takes them back."""

    def __init__(self, allocate: Callable[[int], Block], capacity: int) -> None:
        self._allocate, self._capacity = allocate, capacity
        self._oldest_first: OrderedDict[int, Block] = OrderedDict()  # by address
        self._addresses: dict[int, deque[int]] = {}  # by size, and oldest first too
        self._returned: deque[Block] = deque()
        self._lock = threading.Lock()
        #: The bytes that are kept.
        self.held = 0

    def _limit(self) -> int:
        return allocation.spare_limit(default=int(self._capacity * _DEFAULT_SHARE))

    def take(self, size: int) -> Block:
        """Return a block of at least ``size`` bytes."""
        if _EXACT_BELOW <= size <= self._limit():
            step = 1 << (size.bit_length() - _SIZE_BITS)
            size += -size % step
        with self._lock:
            block = self._remove(size, deque.pop) if size in self._addresses else None
        self._file_returned()
        return block or self._allocate(size)

    def give(self, block: Block) -> None:
        """Take back a block that nothing refers to any longer."""
        self._returned.append(block)
        self._file_returned()

    def trim(self, limit: int | None = None) -> None:
        """Free the oldest blocks until at most ``limit`` bytes are kept."""
        with self._lock:
            self._evict(self._limit() if limit is None else limit)
        self._file_returned()

    def _file_returned(self) -> None:
        # The garbage collector may call `give` while this very thread holds the lock,
        # so nobody waits for it here. Whoever holds it comes by afterwards.
        while self._returned and self._lock.acquire(blocking=False):
            try:
                while self._returned:
                    self._keep(self._returned.popleft())
            finally:
                self._lock.release()

    def _keep(self, block: Block) -> None:
        limit = self._limit()
        if block.size <= limit:
            self._oldest_first[block.address] = block
            self._addresses.setdefault(block.size, deque()).append(block.address)
            self.held += block.size
            self._evict(limit)

    def _evict(self, limit: int) -> None:
        while self.held > limit or len(self._oldest_first) > _MAX_BLOCKS:
            self._remove(next(iter(self._oldest_first.values())).size, deque.popleft)

    def _remove(self, size: int, pick: Callable[[deque[int]], int]) -> Block:
        block = self._oldest_first.pop(pick(self._addresses[size]))
        if not self._addresses[size]:
            del self._addresses[size]
        self.held -= size
        return block
