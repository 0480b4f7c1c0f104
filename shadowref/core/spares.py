"""Freed blocks of host memory, kept for reuse. ``setup.py`` compiles this module."""

import numpy as np
from numpy.typing import NDArray


class DefaultLimit(int):
    """A limit that the user did not choose. Passing it back restores the GPU's too."""


class Spares:
    """Freed blocks by their sizes and identities, oldest first.

    The garbage collector can free one at any moment, even in the middle of ``take``,
    so a lock could deadlock. Each change is one dictionary operation instead.
    """

    def __init__(self) -> None:
        self.limit: int = DefaultLimit(2**28)
        self._blocks: dict[tuple[int, int], NDArray[np.uint8]] = {}

    def take(self, size: int) -> NDArray[np.uint8]:
        most = size + size // 8
        for key in reversed(list(self._blocks)):
            is_snug = size <= key[0] <= most
            if is_snug and (block := self._blocks.pop(key, None)) is not None:
                return block
        try:
            return np.empty(size, np.uint8)
        except MemoryError:
            self._blocks.clear()
            return np.empty(size, np.uint8)

    def give(self, block: NDArray[np.uint8]) -> None:
        if block.size <= self.limit:
            self._blocks[block.size, id(block)] = block
            self.trim()

    def trim(self) -> None:
        room = int(self.limit)
        for key in reversed(list(self._blocks)):
            room -= key[0]
            if room < 0:
                self._blocks.pop(key, None)


spares = Spares()
