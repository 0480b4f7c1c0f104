"""Putting a child process's end into words."""

import signal


def ending(status: int) -> str:
    """Describe how a process ended, from its return code."""
    if status >= 0:
        return f"exit status {status}"
    try:
        return signal.Signals(-status).name
    except ValueError:  # the real-time signals have no names
        return f"signal {-status}"
