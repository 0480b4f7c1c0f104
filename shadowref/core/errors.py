"""The library's exceptions. Each is also the built-in that NumPy users would catch."""


class ShadowrefError(Exception):
    """Base of every error that shadowref defines."""


class ShapeError(ShadowrefError, ValueError):
    """A shape, axis or window does not fit. Raised when the expression is built."""


class DTypeError(ShadowrefError, TypeError):
    """An operation does not support a dtype, or a value does not fit its dtype."""


class BackendError(ShadowrefError, RuntimeError):
    """A back end is unavailable on this machine, or cannot run this expression."""
