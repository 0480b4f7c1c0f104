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
_STUB = re.compile(r"^```python\n(.*?)```", re.MULTILINE | re.DOTALL)
_SOLUTION = re.compile(r"^\*\*(\d+)\.\*\* (.*)", re.MULTILINE | re.DOTALL)
_FOLDED = r"<details><summary>Solution \1</summary>\n\n\2\n\n</details>"
Cell = dict[str, Any]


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
    """Clean a notebook's text, give each exercise a cell, and fold the solutions."""
    section, cells = "", []
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell["metadata"]["jupyter"] = {"source_hidden": section == "Solutions"}
            cells.append(cell)
            continue
        text = plain_markdown("".join(cell["source"]), docs)
        for part in re.split(r"^(?=## )", text, flags=re.MULTILINE):
            section = part[3:].partition("\n")[0] if part[:3] == "## " else section
            cells += _cells(part, section)
    notebook["cells"] = [cell for cell in cells if "".join(cell["source"]).strip()]


def _cells(text: str, section: str) -> list[Cell]:
    if section == "Solutions":
        text = _SOLUTION.sub(_FOLDED, text)
    parts = _STUB.split(text) if section == "Exercises" else [text]
    return [(_stub if n % 2 else _prose)(part) for n, part in enumerate(parts)]


def _prose(text: str) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": text}


def _stub(code: str) -> Cell:
    """It fails until it is filled in, and the tag lets "Run all" carry on."""
    return {
        "cell_type": "code",
        "execution_count": None,
        "metadata": {"tags": ["raises-exception"]},
        "outputs": [],
        "source": code.strip(),
    }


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
