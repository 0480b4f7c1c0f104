"""Small pieces of reStructuredText."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from reference_pages import api


def join(*blocks: str) -> str:
    return "\n\n".join(block.strip("\n") for block in blocks if block.strip()) + "\n"


def section(title: str, *blocks: str, line: str = "-") -> str:
    """Return a section, or nothing if it is empty: Doxygen leaves those out too."""
    body = join(*blocks)
    return f"{title}\n{line * len(title)}\n\n{body}" if body.strip() else ""


def subsection(title: str, *blocks: str) -> str:
    return section(title, *blocks, line="~")


def page(title: str, *blocks: str, anchor: str = "") -> str:
    """An ``anchor`` goes above the title, so that a link to it shows the title too."""
    return join(
        ".. currentmodule:: shadowref", anchor, section(title, *blocks, line="=")
    )


def directive(name: str, argument: str = "", *body: str, **options: str) -> str:
    first, *more = argument.split("\n")
    more += [f":{key.strip('_').replace('_', '-')}: {v}" for key, v in options.items()]
    head = "\n   ".join(line.rstrip() for line in [f".. {name}:: {first}", *more])
    return join(head, textwrap.indent(join(*body), "   "))


def code(language: str, text: str) -> str:
    return directive("code-block", language, text)


def table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> str:
    items = [
        "* " + textwrap.indent("\n".join(map(_item, row)), "  ").lstrip()
        for row in [header, *rows]
        if row
    ]
    if len(items) == bool(header):
        return ""
    options = {"header_rows": str(int(bool(header))), "class_": "members"}
    return directive("list-table", "", "\n".join(items), **options)


def _item(text: str) -> str:
    return "- " + textwrap.indent(text.strip(), "  ").lstrip()


def link(item: Any, member: str = "") -> str:
    """Link to a class or a function, or to a member of a class."""
    target = f"{api.module_of(item)}.{item.__name__}" + (f".{member}" if member else "")
    return f":py:obj:`{member or item.__name__} <{target}>`"


def links(items: Iterable[Any]) -> str:
    return ", ".join(map(link, items))


def arguments(function: Any) -> str:
    """Return a parameter list, as it follows a link to its function."""
    return "\\ " + api.signature(function).replace("*", r"\*")
