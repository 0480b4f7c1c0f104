"""The ``playground`` directive, which embeds the lessons that it names, or all.

The page computes nothing: ``_static/playground.js`` only shows what was traced here.
The data is in scripts, since a page that is opened from disk may not fetch files.
"""

import json
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from playground.lessons import LESSONS
from playground.tracing import traced


class PlaygroundDirective(SphinxDirective):
    optional_arguments = len(LESSONS)

    def run(self) -> list[nodes.Node]:
        if unknown := set(self.arguments) - set(LESSONS):
            raise self.error(f"playground: {unknown} is not one of {list(LESSONS)}")
        names = self.arguments or list(LESSONS)
        up = "../" * self.env.docname.count("/")
        html = [f'<script src="{up}_static/playground/{n}.js"></script>' for n in names]
        html.append(
            f'<div class="playground" data-lessons="{" ".join(names)}">'
            "<noscript>The playground needs JavaScript.</noscript></div>"
        )
        return [nodes.raw("", "\n".join(html), format="html")]


def _write_data(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        folder = Path(app.outdir, "_static", "playground")
        folder.mkdir(exist_ok=True)
        for name, lesson in LESSONS.items():
            data = json.dumps(traced(lesson), separators=(",", ":"))
            script = f"(window.playgroundLessons ??= {{}}).{name} = {data};\n"
            (folder / f"{name}.js").write_text(script, encoding="utf-8")


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("playground", PlaygroundDirective)
    app.add_css_file("playground.css")
    app.add_js_file("playground.js", loading_method="defer")
    app.connect("build-finished", _write_data)
    return {"parallel_read_safe": True}
