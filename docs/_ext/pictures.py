"""The ``picture`` directive: Python that ends in a picture, which is drawn in place.

``np``, ``sr``, ``op``, ``red`` and ``viz`` are in scope. ``:caption:`` adds a caption.
"""

from pathlib import Path
from typing import Any, ClassVar

from docutils import nodes
from docutils.parsers.rst import directives
from snippets import fresh_names, last_value
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from shadowref import viz


class PictureDirective(SphinxDirective):
    has_content = True
    option_spec: ClassVar[dict[str, Any]] = {"caption": directives.unchanged_required}

    def run(self) -> list[nodes.Node]:
        self.assert_has_content()
        try:
            html = last_value("\n".join(self.content), fresh_names())._repr_html_()
        except Exception as error:
            raise self.error(f"picture: {type(error).__name__}: {error}") from error
        for source in Path(viz.__file__).parent.glob("*.py"):
            self.env.note_dependency(source)  # redraw when the drawing code changes
        box = nodes.container(classes=["picture"])
        box += nodes.raw("", html, format="html")
        if caption := self.options.get("caption"):
            text, problems = self.parse_inline(caption)
            box += [nodes.paragraph("", "", *text, classes=["legend"]), *problems]
        return [box]


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("picture", PictureDirective)
    return {"parallel_read_safe": True}
