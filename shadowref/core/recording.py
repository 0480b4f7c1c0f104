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


def is_recording() -> bool:
    """Tell whether every write must be an evaluation, which a replay can repeat."""
    return recorder.get() is not None


def unwrapped(data: Any, dtype: Any) -> Any:
    """Return the array or the number that one of the recorder's stand-ins holds."""
    watching = recorder.get()
    return data if watching is None else watching.unwrapped(data, dtype)


def note_temporary(tensor: Any, *, has_contents: bool) -> None:
    """Tell the recorder, if there is one, that the function has made a tensor."""
    if (watching := recorder.get()) is not None:
        watching.note_temporary(tensor, has_contents=has_contents)


def note_view(view: Any, parent: Any) -> None:
    """Tell the recorder, if there is one, that the function has taken a view."""
    if (watching := recorder.get()) is not None:
        watching.note_view(view, parent)
