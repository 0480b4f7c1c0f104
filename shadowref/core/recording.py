"""How ``compile`` learns what a function does: through the recorder that it sets."""

from contextvars import ContextVar
from typing import Any

#: The ``Recorder`` that is watching the current call, or ``None``.
recorder: ContextVar[Any] = ContextVar("recorder", default=None)


def note_reading() -> None:
    """Tell the recorder, if there is one, that values are leaving shadowref."""
    if (watching := recorder.get()) is not None:
        watching.doubt(
            "it reads the values of a tensor, as float(e), e.numpy(), print(t) and "
            "NumPy's functions do"
        )
