"""``Picture``: a drawing, as a file of its own or as part of a page."""

import math
import os
from pathlib import Path

from shadowref.viz._svg import FONT, INK, NORMAL, Box, plain, rect, tag

_MARGIN = 14
#: In a narrow column a picture shrinks to this much of its size, and then scrolls.
_LEAST_SCALE = 0.66

# Each output cell is followed by the layer that lights up its inputs, so these rules
# name no cell and no picture. Every picture carries the same ones, and any number of
# copies can share a page. The keyboard's focus wins over a pointer, which may only be
# resting there. The pointer wins over the focus of a click, and all over the default.
_POINTING = (
    ".srv-cell{cursor:pointer}"
    ".srv-cell:focus:not(:focus-visible){outline:none}"
    ".srv-cells:hover .srv-lit,.srv-cells:focus-within .srv-lit{display:none}"
    ".srv-cells .srv-cell:focus-visible+.srv-lit,"
    ".srv-cells:not(:hover) .srv-cell:focus+.srv-lit{display:inline}"
    ".srv-cells:not(:has(:focus-visible)) .srv-cell:hover+.srv-lit{display:inline}"
)
# An <img> cannot see the page's colours. With a background of its own it is legible
# even where the browser's colour scheme is not the page's.
_OWN_COLOURS = (
    "@media(prefers-color-scheme:dark)"
    "{.srv-file{color:#e6edf3}.srv-paper{fill:#0d1117}}"
)


class Picture:
    """A drawing from :func:`draw` or :func:`draw_tree`. Notebooks display it.

    Attributes
    ----------
    title : str
        What it shows, in words. Screen readers announce this.
    """

    def __init__(self, title: str, shapes: str, width: float, height: float) -> None:
        self.title, self._shapes = title, shapes
        self._width = math.ceil(width) + 2 * _MARGIN
        self._height = math.ceil(height) + 2 * _MARGIN

    @property
    def svg(self) -> str:
        """The text of an SVG file, which follows the viewer's light or dark scheme."""
        edge = Box(0.5, 0.5, self._width - 1, self._height - 1)
        paper = rect(
            edge, class_="srv-paper", rx=8, fill="#fff", stroke=INK, stroke_opacity=0.15
        )
        styles = _POINTING + _OWN_COLOURS
        return self._document(styles, paper, class_="srv-file", color="#1f2328") + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write :attr:`svg` to ``path``, which must end in ``.svg``."""
        if Path(path).suffix.lower() != ".svg":
            raise ValueError(
                f"save: a picture is SVG, so {os.fspath(path)!r} must end in .svg"
            )
        Path(path).write_text(self.svg, encoding="utf-8", newline="\n")

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        sizing = (
            f"display:block;width:100%;height:auto;max-width:{self._width}px;"
            f"min-width:{round(self._width * _LEAST_SCALE)}px"
        )
        return tag(
            "div",
            self._document(_POINTING, "", style=sizing),
            class_="shadowref-picture",
            style="max-width:100%;overflow-x:auto",
        )

    def _document(self, styles: str, paper: str, **attributes: object) -> str:
        return tag(
            "svg",
            tag("title", plain(self.title)),
            tag("style", styles),
            paper,
            tag("g", self._shapes, transform=f"translate({_MARGIN} {_MARGIN})"),
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {self._width} {self._height}",
            width=self._width,
            height=self._height,
            role="group",  # "img" would hide the cells from screen readers
            fill=INK,
            font_family=FONT,
            font_size=NORMAL,
            **attributes,
        )

    def __repr__(self) -> str:
        return f"<Picture: {self.title}>"
