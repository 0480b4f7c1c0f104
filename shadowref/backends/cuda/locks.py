"""Locks that ``fork`` waits for."""

from __future__ import annotations

import os
import threading


def fork_safe_lock() -> threading.RLock:
    """Return a lock that no other thread holds at the moment of a ``fork``.

    A child has none of the other threads, so it would inherit their work half done.
    The hooks cannot be removed again: make such locks once, when a module is imported.
    """
    lock = threading.RLock()
    if hasattr(os, "fork"):  # Windows has none
        os.register_at_fork(
            before=lock.acquire,
            after_in_parent=lock.release,
            after_in_child=lock.release,
        )
    return lock
