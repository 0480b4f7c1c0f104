"""Writes ``reference/api/`` from the code and from ``reference/records/``.

Only ``setup`` needs Sphinx, so the tests can generate the pages without it.
"""

from pathlib import Path
from typing import Any

from reference_pages import api, class_page, overviews, records, sources


def pages() -> dict[str, str]:
    """Return each generated page's reStructuredText, by name."""
    classes = {cls.__name__: class_page.page(cls) for cls in records.classes()}
    return classes | overviews.pages() | sources.pages()


def _write(app: Any) -> None:
    folder = Path(app.srcdir, "reference", "api")
    folder.mkdir(exist_ok=True)
    wanted = {folder / f"{name}.rst": text for name, text in pages().items()}
    for stale in set(folder.glob("*.rst")) - set(wanted):
        stale.unlink()
    for path, text in wanted.items():
        # An untouched file is one that Sphinx need not read again.
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.write_text(text, encoding="utf-8")


def _check_every_name_has_a_page(app: Any, env: Any) -> None:
    if missing := set(api.public_names()) - set(env.domains.python_domain.objects):
        raise LookupError(f"no reference page documents {', '.join(sorted(missing))}")


def setup(app: Any) -> dict[str, bool]:
    # Being an object makes a C++ name a search result that links to its own entry.
    app.add_object_type("cpp-name", "cpp-name", "%s (C++)", objname="C++ name")
    app.connect("builder-inited", _write)
    app.connect("env-check-consistency", _check_every_name_has_a_page)
    return {"parallel_read_safe": True}
