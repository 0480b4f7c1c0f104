"""The decorator, and the recordings that it keeps."""

import functools
import gc
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from shadowref.backends import selection
from shadowref.backends.compiling.arguments import (
    Arguments,
    as_tensor,
    is_array,
    is_float,
    leaves_of,
    mapped,
)
from shadowref.backends.compiling.recorder import Recorder
from shadowref.backends.compiling.recording import Recording
from shadowref.backends.evaluate import evaluate
from shadowref.core import Placeholder, ops, symbols

P = ParamSpec("P")

#: The kinds of call that one function keeps recordings for. The oldest go first.
MAX_RECORDINGS = 64
#: The recordings of one kind of call, which differ in its floats' tests or its ties.
_MAX_VARIANTS = 16
#: Collecting only the young generations takes no time, however large the program.
_YOUNG = 1
#: What a function may return beside expressions. Anything else might hide one.
_PLAIN = type(None), int, float, str, bytes, np.generic, symbols.Symbol


def compile(function: Callable[P, Any]) -> Callable[P, Any]:
    """Record what a function evaluates, and replay that in later calls.

    A replay skips building expressions and planning their evaluation, the two steps
    that take most of the time on small arrays. Its results are bit for bit those of the
    undecorated function. Despite the name, no compiler runs for CPU arrays.

    The function is recorded again for each new combination of its array arguments'
    shapes, dtypes, strides and devices, and of its other arguments' values. The 64 most
    recently recorded combinations are kept. Float arguments are the exception: each
    replay takes their current values, so a changing learning rate needs no new
    recording.

    Tensors that the function uses from an enclosing scope are read and written in place
    by every replay. Everything else that the function does, such as printing or drawing
    random numbers, happens only while it is being recorded.

    Parameters
    ----------
    function : callable
        It takes arrays, floats and hashable values, or tuples, lists and dicts of
        them. Array arguments arrive as tensors. The function may use them in
        expressions and assign to them, but it cannot look at their values, or at those
        of float arguments: ``float(e)``, ``e.numpy()`` and ``if rate > 1`` raise
        ``TypeError``.

    Returns
    -------
    callable
        It returns what ``function`` returns, with each expression evaluated into a new
        tensor.

    Examples
    --------
    >>> w = sr.Tensor([1.0, 2.0])
    >>> @sr.compile
    ... def step(gradient, rate):
    ...     w[...] -= rate * gradient
    ...     return w * w
    >>> step(np.ones(2), 0.5).numpy()
    array([0.25, 2.25])
    >>> step(np.ones(2), 0.25).numpy()  # replayed
    array([0.0625, 1.5625])
    """
    if not callable(function):
        raise TypeError(f"compile takes a function, not {type(function).__name__}")
    # Threads share it with no lock, so each change is one dictionary operation.
    recordings: dict[tuple[Any, ...], tuple[Recording, ...]] = {}

    @functools.wraps(function)
    def compiled(*args: P.args, **kwargs: P.kwargs) -> Any:
        ops.refuse_evaluation_inside_an_op()
        if symbols.recorder.get() is not None:  # it becomes part of that recording
            return _inlined(function, args, kwargs)
        arguments = Arguments(args, kwargs)
        key = (selection.get_backend(), *arguments.key)
        for recording in recordings.get(key, ()):
            numbers = recording.tape.replayed(arguments.floats)
            if numbers is not None and recording.ties.hold_for(arguments.arrays):
                return recording.replay(arguments, numbers)
        recording = _record(function, args, kwargs, arguments)
        recordings[key] = (recording, *recordings.pop(key, ()))[:_MAX_VARIANTS]
        for oldest in list(recordings)[:-MAX_RECORDINGS]:
            recordings.pop(oldest, None)
        return recording.replay(arguments, recording.tape.recorded())

    return compiled


def _record(
    function: Callable[..., Any], args: Any, kwargs: Any, arguments: Arguments
) -> Recording:
    recorder, result = _called(function, args, kwargs, arguments)
    gc.collect(_YOUNG)  # what the function left in cycles is not in use
    if recorder.live_locals:
        # It has stored a result somewhere. That is harmless unless its next call reads
        # it, and then the recorder refuses.
        recorder, result = _called(function, args, kwargs, arguments)
        gc.collect(_YOUNG)
    return Recording(recorder, result, arguments)


def _called(
    function: Callable[..., Any], args: Any, kwargs: Any, arguments: Arguments
) -> tuple[Recorder, Any]:
    """Call the function on stand-ins. Each tensor of its result becomes its memory."""
    recorder = Recorder()
    tensors = iter([recorder.argument(as_tensor(array)) for array in arguments.arrays])

    def stand_in(value: Any) -> Any:
        if is_float(value):
            return recorder.tape.symbol(value)
        return next(tensors) if is_array(value) else value

    args, kwargs = mapped((args, kwargs), stand_in)
    given = leaves_of((args, kwargs))
    token = symbols.recorder.set(recorder)
    try:
        result = _evaluated(function(*args, **kwargs), recorder)
    finally:
        symbols.recorder.reset(token)
    if list(map(id, leaves_of((args, kwargs)))) != list(map(id, given)):
        raise TypeError(
            "compile: the function changed a list or a dict that it was given, which a "
            "replay cannot do. Assign into the tensor, as in p['w'][...] = new, or "
            "return the new value."
        )
    return recorder, mapped(
        result, lambda x: x._buffer.memory if isinstance(x, Placeholder) else x
    )


def _inlined(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    args, kwargs = mapped((args, kwargs), lambda x: as_tensor(x) if is_array(x) else x)
    return _evaluated(function(*args, **kwargs), symbols.recorder.get(), reuse=False)


def _evaluated(result: Any, recorder: Recorder, reuse: bool = True) -> Any:
    """Replace the expressions in a function's result with fresh tensors."""
    leaves = leaves_of(result)
    taken: set[Any] = set()
    pending = []
    for place, leaf in enumerate(leaves):
        if isinstance(leaf, symbols.Symbol):
            recorder.tape.place_of(leaf)  # which refuses another recording's
        if reuse and _is_fresh(leaf, recorder) and leaf._buffer not in taken:
            taken.add(leaf._buffer)
        elif is_array(leaf):
            pending.append(place)
        elif not isinstance(leaf, _PLAIN):
            raise TypeError(
                f"compile: the function returned a {type(leaf).__name__}. Return None, "
                "an expression, or tuples, lists and dicts of them."
            )
    for place, tensor in zip(
        pending, evaluate(*[leaves[n] for n in pending]), strict=True
    ):
        leaves[place] = tensor
    fresh = iter(leaves)
    return mapped(result, lambda _: next(fresh))


def _is_fresh(value: Any, recorder: Recorder) -> bool:
    """Tell whether this is all of a tensor that the function has computed itself."""
    if not isinstance(value, Placeholder):
        return False
    memory = recorder.memories[recorder.place_of(value)[0]]
    is_whole = value._offset == 0 and value._layout == memory.signature.layout
    return memory.is_local and memory.is_written and is_whole
