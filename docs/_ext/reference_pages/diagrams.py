"""Inheritance and collaboration diagrams, as inline SVG that site.css colours."""

import re
from html import escape

import shadowref as sr
from reference_pages import api

# In pixels. A letter's width is that of the 12 px monospace font in site.css.
LETTER, HEIGHT, INDENT, LINE = 7.3, 24, 26, 15
#: The classes that an attribute can hold and that share a page with others.
SHARED_PAGES = {
    "Op": "../op.html",
    "Reducer": "../red.html",
    "Kind": "../plans.html",
    "PoolingType": "../enums.html",
    "DimensionRoundingType": "../enums.html",
}


def figures(cls: type) -> str:
    """Return the HTML of a class's diagrams."""
    drawn = {"Inheritance": _inheritance(cls), "Collaboration": _collaboration(cls)}
    shown = "".join(
        f"<figure><figcaption>{kind} diagram</figcaption>{svg}</figure>"
        for kind, svg in drawn.items()
        if svg
    )
    return f'<div class="diagrams">{shown}</div>'


def _inheritance(cls: type) -> str:
    """Draw the bases as steps down to the class, and its subclasses one step on."""
    chain = api.lineage(cls)[::-1]
    rows = [*enumerate(chain), *((len(chain), sub) for sub in api.subclasses(cls))]
    step, parts = HEIGHT + 16, []
    tops = [min(row, len(chain)) * (step - 30) + row * 30 for row in range(len(rows))]
    for (depth, item), y in zip(rows, tops, strict=True):
        x = depth * INDENT
        if depth:
            stem, tip = x - INDENT // 2, tops[depth - 1] + HEIGHT
            parts.append(f'<path d="M{x} {y + HEIGHT // 2}H{stem}V{tip + 8}"/>')
            parts.append(f'<path d="M{stem} {tip}l5 8h-10z"/>')
        parts.append(_box(item.__name__, x, y, current=item is cls))
    width = max(depth * INDENT + _width(item.__name__) for depth, item in rows)
    return _svg(f"Bases and subclasses of {cls.__name__}", width, tops[-1], parts)


def _collaboration(cls: type) -> str:
    """Draw a dashed arrow to each class held, labelled with the attributes."""
    held, name = collaborators(cls), cls.__name__
    if not held:
        return ""
    x = 32 + LETTER * max(len(label) for labels in held.values() for label in labels)
    parts, y = [_box(name, 0, 0, current=True)], HEIGHT
    for target, labels in held.items():
        for label in labels:
            y += LINE
            parts.append(f'<text class="label" x="19" y="{y + 2}">{label}</text>')
        y += 8
        parts.append(f'<path class="holds" d="M13 {HEIGHT}V{y}H{x - 8:.0f}"/>')
        parts.append(f'<path class="head" d="M{x:.0f} {y}l-8 4v-8z"/>')
        parts.append(_box(target, x, y - HEIGHT // 2))
        y += 8
    width = max(_width(name), x + max(map(_width, held)))
    return _svg(f"What {name} holds", width, y - 8 - HEIGHT // 2, parts)


def collaborators(cls: type) -> dict[str, list[str]]:
    """Return each of our classes that ``cls`` holds, with the attributes that do."""
    held: dict[str, list[str]] = {}
    for base in api.lineage(cls):
        for entry in api.attributes(base):
            kind = re.split(r"\W", entry.type)[0]
            if isinstance(getattr(sr, kind, None), type):
                known = held.setdefault(kind, [])
                known += [name for name in entry.names if name not in known]
    return held


def _width(name: str) -> float:
    return LETTER * len(name) + 16


def _box(name: str, x: float, y: float, current: bool = False) -> str:
    width = _width(name)
    box = (
        f'<rect x="{x:.0f}" y="{y}" width="{width:.0f}" height="{HEIGHT}" rx="4"/>'
        f'<text x="{x + width / 2:.0f}" y="{y + 16}">{escape(name)}</text>'
    )
    if current:
        return f'<g class="current">{box}</g>'
    shared = name in SHARED_PAGES
    url = f"{SHARED_PAGES[name]}#shadowref.{name}" if shared else f"{name}.html"
    return f'<a href="{url}">{box}</a>'


def _svg(label: str, width: float, last_top: float, parts: list[str]) -> str:
    width, height = round(width) + 2, last_top + HEIGHT + 2
    return (
        f'<svg role="group" aria-label="{escape(label)}" width="{width}" '
        f'viewBox="-1 -1 {width} {height}">{"".join(parts)}</svg>'
    )
