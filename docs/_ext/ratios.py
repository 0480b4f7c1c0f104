"""The ``ratios`` directive: a bar chart, from lines of ``ratio | what it compares``."""

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

#: The longest bar's share of the width, in percent. The numbers take the rest.
LONGEST = 86


class RatiosDirective(SphinxDirective):
    has_content = True

    def run(self) -> list[nodes.Node]:
        rows = [line.split(" | ") for line in self.content]
        level = LONGEST / max(1, *(float(ratio) for ratio, _ in rows))
        chart = nodes.container(classes=["ratios"])
        for ratio, label in rows:
            text, problems = self.parse_inline(label)
            chart += [nodes.paragraph("", "", *text), *problems]
            chart += nodes.raw("", _bar(float(ratio), level), format="html")
        return [chart]


def _bar(ratio: float, level: float) -> str:
    kind = "bar" if ratio >= 1 else "bar behind"
    return (
        f'<div class="track" style="--level: {level:.1f}%">'
        f'<span class="{kind}" style="width: {ratio * level:.1f}%"></span>'
        f"<b>{ratio:.2f}</b></div>"
    )


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("ratios", RatiosDirective)
    return {"parallel_read_safe": True}
