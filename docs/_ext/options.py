"""Indexing the tables of options, so that a search for one finds its definition."""

from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.transforms import SphinxTransform


class IndexOptions(SphinxTransform):
    default_priority = 500  # before Sphinx gathers the index

    def apply(self, **_: Any) -> None:
        for table in self.document.findall(nodes.table):
            head, *rows = table.findall(nodes.row)
            if [cell.astext() for cell in head[:2]] == ["option", "default"]:
                for row in rows:
                    _index(row[0])


def _index(cell: nodes.Element) -> None:
    for name in [literal.astext() for literal in cell.findall(nodes.literal)]:
        anchor = f"option-{name}"
        cell["ids"].append(anchor)
        cell += addnodes.index(entries=[("single", name, anchor, "main", None)])


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_transform(IndexOptions)
    return {"parallel_read_safe": True}
