"""The few SVG shapes that pictures are made of.

Pictures sit on light and dark pages alike. So all text is in the page's own colour,
and every fill is a translucent middle tone.
"""

import unicodedata
from html import escape
from typing import NamedTuple

INK = "currentColor"
BLUE, AMBER = "#3b8bf5", "#f0930f"
GREEN, VIOLET, ROSE, TEAL = "#2fae66", "#9a6cf0", "#ea5a8a", "#16aab8"
#: A monospaced font, so that text can be measured without a browser.
FONT = "ui-monospace,SFMono-Regular,Menlo,Consolas,'DejaVu Sans Mono',monospace"
#: The size of values and captions, and of what is secondary to them.
NORMAL, SMALL = 12, 10
#: The width of a letter, as a part of its size.
_LETTER = 0.605


class Box(NamedTuple):
    """A rectangle, from its top left corner."""

    x: float
    y: float
    width: float
    height: float

    @property
    def middle(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2


def tag(name: str, *children: str, **attributes: object) -> str:
    """Write an element. ``fill_opacity`` is ``fill-opacity``, ``class_`` ``class``."""
    start = name
    for key, value in attributes.items():
        if value is not None:
            shown = f"{round(value, 2):g}" if isinstance(value, float) else str(value)
            start += f' {key.rstrip("_").replace("_", "-")}="{plain(shown)}"'
    return f"<{start}>{''.join(children)}</{name}>" if children else f"<{start}/>"


def plain(words: str) -> str:
    """Keep text from being read as markup. XML has no way to write control codes."""
    return escape("".join(c if c.isprintable() else "\ufffd" for c in words))


def text(x: float, y: float, words: str, **style: object) -> str:
    """Write a line whose small letters are centred on the height ``y``."""
    return tag("text", plain(words), x=x, y=y + 4, **style)


def note(x: float, y: float, words: str, **style: object) -> str:
    """Write a small, quiet line."""
    return text(x, y - 0.5, words, font_size=SMALL, fill_opacity=0.68, **style)


def rect(box: Box, **style: object) -> str:
    """Draw a rectangle."""
    return tag("rect", **box._asdict(), **style)


def dots(x: float, y: float, *, upright: bool = False) -> str:
    """Draw an ellipsis. The fonts' own are too faint at this size."""
    start, step = (
        (f"{x:g} {y - 4:g}", "0 4") if upright else (f"{x - 4:g} {y:g}", "4 0")
    )
    path = f"M{start}h0m{step}h0m{step}h0"
    return tag("path", d=path, **line(0.6, width=2))


def line(opacity: float = 0.5, width: float = 1.25) -> dict[str, object]:
    """Return the style of a line in the page's own colour."""
    return {
        "fill": "none",
        "stroke": INK,
        "stroke_opacity": opacity,
        "stroke_width": width,
        "stroke_linecap": "round",
        "stroke_linejoin": "round",
    }


def tint(colour: str, fill: float, stroke: float = 1.0) -> dict[str, object]:
    """Return the style of a shape in one colour, given its two opacities."""
    return {
        "fill": colour,
        "fill_opacity": fill,
        "stroke": colour,
        "stroke_opacity": stroke,
    }


def width_of(words: str, size: int = NORMAL) -> int:
    """Measure a line."""
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in words)
    return round((len(words) + wide) * size * _LETTER)


def letters_in(width: float, size: int = NORMAL) -> int:
    """Count the letters that fit on a line."""
    return int(width / (size * _LETTER))
