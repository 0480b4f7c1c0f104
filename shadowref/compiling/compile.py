"""The decorator, and what it returns."""

import copy
import pkgutil
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, Generic, ParamSpec

from shadowref.backends import selection
from shadowref.compiling import library
from shadowref.compiling.arguments import Arguments
from shadowref.compiling.cache import Cache, CacheInfo
from shadowref.compiling.calling import run
from shadowref.core import ops
from shadowref.core.recording import recorder

P = ParamSpec("P")

# Looked up once, since each lookup is a part of a small replay that shows.
_backend, _op_being_written = selection.chosen.get, ops._being_written.get
_recorder = recorder.get


class Compiled(Generic[P]):
    """Stands for ``__wrapped__``, whose attributes it shares."""

    __wrapped__: Callable[P, Any]
    _cache: Cache

    def __init__(self, function: Callable[P, Any]) -> None:
        own = {
            name: getattr(function, name, None) for name in ("__doc__", "__module__")
        }
        vars(self).update(own, __wrapped__=function, _cache=Cache(function))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        if _op_being_written():
            ops.refuse_evaluation_inside_an_op()
        cache = self._cache
        if _recorder() is not None:  # it becomes part of that recording
            return run(cache.function, (args, kwargs))
        arguments = Arguments(args, kwargs)
        key = (_backend(), *arguments.key)
        if (kind := cache.kinds.get(key)) is not None:
            for recording in kind.recordings:
                if (numbers := recording.numbers_for(arguments)) is not None:
                    cache.replays += 1
                    kind.misses = 0
                    return recording.replay(arguments, numbers)
        return cache.run(key, arguments, (args, kwargs))

    def cache_info(self) -> CacheInfo:
        """Tell how the calls so far went."""
        return self._cache.info()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Compiled[P]":
        """A model's copy must not go on training the original."""
        function = copy.deepcopy(self.__wrapped__, memo)
        return self if function is self.__wrapped__ else Compiled(function)

    def __reduce__(self) -> str | tuple[Any, ...]:
        function = self.__wrapped__
        if isinstance(function, FunctionType) and "<" not in function.__qualname__:
            found = pkgutil.resolve_name(f"{self.__module__}:{function.__qualname__}")
            if found is self:  # as a decorator, it has taken the function's name
                return function.__qualname__
        return Compiled, (function,)


library.WRAPPERS[Compiled] = ("__wrapped__",)


def compile(function: Callable[P, Any]) -> Compiled[P]:
    """Record what a function evaluates, and replay that in later calls.

    A replay skips building expressions and planning their evaluation, the two steps
    that take most of the time on small arrays. Despite the name, no compiler runs for
    CPU arrays.

    Every call gives the results, bit for bit, and leaves the state that the function
    itself would. The first two calls run it, and are recorded. Later ones are replayed
    if that is sure to be right, and otherwise run it too. If that goes on, there is one
    ``RuntimeWarning`` with the reason. A replay may skip printing and logging.

    The function is recorded again for each new combination of its array arguments'
    shapes, dtypes, strides and devices, and of its other arguments' values. The 64 most
    recently recorded combinations are kept. Float arguments are the exception: each
    replay takes their current values, so a changing learning rate needs no new
    recording.

    Parameters
    ----------
    function : callable
        Its array arguments arrive as tensors, also inside tuples, lists and dicts.

    Returns
    -------
    callable
        It returns what ``function`` returns, with each expression evaluated into a new
        tensor. Its method ``cache_info()`` counts the ``replays``, ``recordings`` and
        ``plain_calls`` so far, and gives the ``reason`` why the function last had to
        run. Its other attributes are those of ``function``.

    Examples
    --------
    >>> w = sr.Tensor([1.0, 2.0])
    >>> @sr.compile
    ... def step(w, gradient, rate):
    ...     w -= rate * gradient
    ...     return w * w
    >>> for rate in 0.5, 0.25, 0.125:
    ...     print(step(w, np.ones(2), rate))
    [0.25 2.25]
    [0.0625 1.5625]
    [0.015625 1.265625]
    >>> step.cache_info()
    CacheInfo(replays=1, recordings=2, plain_calls=0, reason=None)
    """
    if not callable(function):
        raise TypeError(f"compile takes a function, not {type(function).__name__}")
    return Compiled(function)
