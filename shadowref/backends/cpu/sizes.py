"""How large the pieces of work are. Plans read these when they are built."""

from collections.abc import Iterator
from contextlib import contextmanager

from shadowref.planning import cache

#: Elements that a map works on at a time, so that its operands stay in the L1 cache.
#: Every other size follows from it.
block = 2048


def band() -> int:
    """Elements of its source that a window or a view holds at a time."""
    return 4 * block


def tile() -> int:
    """The most elements that a thread takes at a time, unless a plan asks for more."""
    return 16 * block


def tile_work() -> int:
    """Additions in a tile, which is enough to repay handing it to a thread."""
    return 64 * block


def brief_job() -> int:
    """Additions that may be done before another thread has woken."""
    return 16 * tile_work()


def panel() -> int:
    """Elements in a piece of a product or of a transpose. It should fit in L2."""
    return 128 * block


def run_length() -> int:
    """The most floats that are added one after another, which lets errors pile up."""
    return max(block // 16, 2)


def long_dot() -> int:
    """Terms from which a dot product repays adding up its vector's lanes at the end."""
    return max(block // 16, 2)


def stream_bytes() -> int:
    """Bytes of each array that a map over memory takes at a time.

    While a block is worked on, the hardware fetches only a little way ahead. With
    longer blocks than this, memory would stand idle for most of that time.
    """
    return 3 * block // 2


def long_row() -> int:
    """Bytes in a row that is worth a call of its own, to save copying it."""
    return block // 2


def wide_overlap() -> int:
    """Windows that share an element, from which on they share their work too."""
    return min(block // 8, 12)


def chunk_terms() -> int:
    """The most terms of a sum that a layer's product adds at a time."""
    return max(9 * block // 64, 1)


def cached_terms() -> int:
    """Terms that a convolution prefers at a time, since their inputs fit in L1."""
    return chunk_terms() // 4


def tile_rows() -> int:
    """Filters of a convolution, or keys of an attention, in a task at a time."""
    return max(block // 16, 1)


def tile_columns() -> int:
    """Columns of a layer's product in a task: two of the widest tiles of registers."""
    return max(block // 16, 1)


def panel_width() -> int:
    """Columns of a product's panel: four of the widest vectors of float32."""
    return 16 * min(block, 4)


def panel_terms() -> int:
    """Terms of a float32 panel, which then takes about a quarter of the L2 cache."""
    return max(9 * block // 16, 2)


def task_rows() -> int:
    """The most rows of a product in a task. They share the cost of packing a panel."""
    return max(block // 2, 1)


def task_columns() -> int:
    """The most columns of a product in a task, unless they share a copy of its rows."""
    return max(block // 4, 1)


def vector_bytes() -> int:
    """The widest vectors for those products. Tiny blocks try the narrower kernels."""
    return 16 * min(block, 4)


@contextmanager
def scaled_down(elements: int) -> Iterator[None]:
    """Shrink every size, so that small tests cross tile edges and use threads."""
    global block
    before, block = block, elements
    cache.clear()
    try:
        yield
    finally:
        block = before
        cache.clear()
