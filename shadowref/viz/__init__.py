"""Pictures of what an expression reads, and of how it runs.

>>> x = sr.Tensor(np.arange(16).reshape(4, 4))
>>> sr.viz.draw(sr.pool(x, "maximum", 2), 0, 1)
<Picture: pool[0, 1] = 7 reads 4 elements of src>
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shadowref.viz._elements import draw
    from shadowref.viz._picture import Picture
    from shadowref.viz._tree import draw_tree

__all__ = ["Picture", "draw", "draw_tree"]

# `import shadowref` passes through here for `explain`, and should not pay for drawing.
_HOMES = {"Picture": "_picture", "draw": "_elements", "draw_tree": "_tree"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
