"""Folding each solution in a tutorial, so that it is not seen by accident."""

import re

from docutils import nodes
from sphinx.application import Sphinx

#: How the first paragraph of a solution begins.
NUMBER = re.compile(r"(\d+)\. ")


def _html(text: str) -> nodes.raw:
    return nodes.raw("", text, format="html")


def _fold(section: nodes.section) -> None:
    title, *body = section.children
    folded, closing = [title], []
    for node in body:
        is_text = isinstance(node, nodes.paragraph)
        if found := is_text and NUMBER.match(node.astext()):
            summary = f"<summary>Solution {found[1]}</summary>"
            folded += [*closing, _html(f'<details class="solution">{summary}')]
            closing = [_html("</details>")]
        folded.append(node)
    section[:] = folded + closing


def _fold_all(app: Sphinx, doctree: nodes.document) -> None:
    for section in doctree.findall(nodes.section):
        if section[0].astext() == "Solutions":
            _fold(section)


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("doctree-read", _fold_all)
    return {"parallel_read_safe": True}
