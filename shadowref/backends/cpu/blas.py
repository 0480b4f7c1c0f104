"""Keeping BLAS on one thread while our own threads each run a panel of a product.

Two thread pools that take turns starve each other, because BLAS's idle threads spin.
"""

import functools
import os
import threading
from typing import Any


class _Limit:
    """The limit is process-wide, so the first product sets it and the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.before: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.before = [library.num_threads for library in _libraries()]
                for library in _libraries():
                    _set_threads(library, 1)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self._restore()

    def after_fork(self) -> None:
        """Forget the products of threads that the child does not have."""
        if self.users:
            self._restore()
        self.users = 0
        self.lock.release()

    def _restore(self) -> None:
        for library, threads in zip(_libraries(), self.before, strict=True):
            _set_threads(library, threads)


def _set_threads(library: Any, count: int) -> None:
    # threadpoolctl 3.8's public method gives OpenBLAS to the first thread that calls
    # it, and ignores all others. Products start in any thread, and must not claim it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


@functools.cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController  # slow to import

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


#: Holds BLAS to one thread inside a ``with`` block.
single_threaded = _Limit()
# OpenBLAS stops its threads for a fork, and setting a limit starts them. Keep the two
# apart, and let the child find the count of users in step with the limit.
os.register_at_fork(
    before=single_threaded.lock.acquire,
    after_in_parent=single_threaded.lock.release,
    after_in_child=single_threaded.after_fork,
)
