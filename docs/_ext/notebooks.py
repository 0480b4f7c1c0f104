"""Finishing the notebooks that sphinx-gallery makes of the tutorials.

It leaves Sphinx's own markup in their text, which Jupyter would show as it stands.
"""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

_ROLE = re.compile(r":(?:py:)?(\w+):`([^`]+)`")
_PLAYGROUND = re.compile(r"^\.\. playground::.*$", re.MULTILINE)


def plain_markdown(text: str, docs: Path) -> str:
    """Replace links into the site with the words that the site shows for them."""

    def words(role: re.Match[str]) -> str:
        kind, target = role.groups()
        shown, has_own_title, _ = target.partition("<")
        if kind == "doc":
            return f"*{shown.strip() if has_own_title else _title(target, docs)}*"
        name = shown.rpartition(".")[2] if shown.startswith("~") else shown.strip()
        return f"`{name}`"

    note = "*(That is interactive, so it is only on this tutorial's web page.)*"
    return _ROLE.sub(words, _PLAYGROUND.sub(note, text))


def _title(target: str, docs: Path) -> str:
    page = docs / target[1:] if target[0] == "/" else docs / "tutorials" / target
    source = next(p for s in (".md", ".rst") if (p := page.with_suffix(s)).exists())
    heading = r"^# (.+)$" if source.suffix == ".md" else r"^(.+)\n=+$"
    found = re.search(heading, source.read_text(encoding="utf-8"), re.MULTILINE)
    return found[1] if found else page.name.capitalize()  # it only includes another


def finish(notebook: dict[str, Any], docs: Path) -> None:
    """Clean a notebook's text, and collapse its solutions."""
    section = ""
    for cell in notebook["cells"]:
        if cell["cell_type"] == "markdown":
            text = cell["source"] = plain_markdown("".join(cell["source"]), docs)
            headings = re.findall(r"^## (.+)$", text, re.MULTILINE)
            section = headings[-1] if headings else section
        if section == "Solutions" and cell["cell_type"] == "code":
            cell["metadata"]["jupyter"] = {"source_hidden": True}


def _finish_all(app: Any) -> None:
    for path in Path(app.srcdir, "tutorials").glob("*.ipynb"):
        notebook = json.loads(path.read_text(encoding="utf-8"))
        finish(notebook, Path(app.srcdir))
        path.write_text(json.dumps(notebook, indent=1), encoding="utf-8")
        with zipfile.ZipFile(path.with_suffix(".zip"), "w") as both:
            for file in path, path.with_suffix(".py"):
                both.write(file, file.name)


def setup(app: Any) -> dict[str, bool]:
    app.connect("builder-inited", _finish_all, priority=600)  # after sphinx-gallery
    return {"parallel_read_safe": True}
