"""The thresholds that choose a launch's geometry and kernel."""

from collections.abc import Iterator
from contextlib import contextmanager

from shadowref.planning import cache

#: Blocks in a grid. Threads stride over whatever work is left.
max_blocks = 2**16
#: Below this every number fits a 32-bit index, with room to add two of them.
narrow_limit = 2**30
#: With fewer rows or columns than this, a transpose's tiles would be mostly empty.
min_tiled_extent = 16
#: Terms that one thread of a reduction adds one after another.
run_length = 128
#: A kernel cuts its sums into parts until it has about this many blocks: two for each
#: multiprocessor of an H100.
enough_blocks = 264
#: From this many multiply-adds on, a product fills a GPU even with tiles of 128x128.
min_large_product = 2**30
#: With no more rows or queries than this, a tile would be nearly empty.
few_rows = 8
#: A row is cut among blocks only into segments of about this length, or longer.
min_segment = 4096
#: A lazy factor of up to this many bytes is stored, so that cuBLAS can read it.
max_stored_factor = 2**30
#: A softmax keeps no longer a row than this in registers.
max_short_row = 4096
#: A sort starts from runs of this many, which a block sorts in shared memory.
sorted_run = 1024
#: A smaller output is done before staging could pay for choosing its spans.
min_staged_size = 2**14
#: The outputs in a staged span. With fewer, most of a block's threads would idle.
min_span, max_span = 128, 8192


@contextmanager
def scaled_down(*, wide: bool = False) -> Iterator[None]:
    """Make small tests stride, tile, stage and take passes; if ``wide``, in 64 bits."""
    small = {"max_blocks": 1, "min_tiled_extent": 2, "run_length": 2, "sorted_run": 3}
    small |= {"max_short_row": 4, "min_staged_size": 0, "min_span": 16, "max_span": 16}
    small |= {"few_rows": 1, "min_segment": 8, "enough_blocks": 12}
    small |= {"min_large_product": 0}
    small["narrow_limit"] = 0 if wide else narrow_limit
    before = {name: globals()[name] for name in small}
    globals().update(small)
    cache.clear()
    try:
        yield
    finally:
        globals().update(before)
        cache.clear()
