"""The rules of the source tree."""

import ast
import re
from pathlib import Path

import pytest

import shadowref as sr

PACKAGE = Path(sr.__file__).parent
FOLDERS = sorted(init.parent for init in PACKAGE.glob("expr/*/__init__.py"))
FILES = {"reference.py", "fast.pyx", "kernel.cu", "kernel.py", "cases.py"}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_every_expression_is_written_every_way(folder):
    assert not FILES - {path.name for path in folder.iterdir()}
    assert (folder / "__init__.py").read_text() == ""


def imported_layers(path):
    if path.suffix != ".py":
        return set(re.findall(r"^from shadowref\.(\w+)", path.read_text(), re.M))
    statements = ast.parse(path.read_text()).body  # so not those for type checkers
    modules = [s.module for s in statements if isinstance(s, ast.ImportFrom)]
    return {name.split(".")[1] for name in modules if name.startswith("shadowref.")}


@pytest.mark.parametrize(
    ("layer", "allowed"),
    [
        ("core", {"core"}),
        ("backends", {"core", "backends"}),
        ("expr", {"core", "backends", "expr"}),
        ("viz", {"core", "backends", "viz"}),
    ],
)
def test_imports_point_down(layer, allowed):
    sources = [*(PACKAGE / layer).rglob("*.py"), *(PACKAGE / layer).rglob("*.pyx")]
    # An expression's cases belong to the testing layer, and only that loads them.
    sources = [path for path in sources if path.name != "cases.py"]
    assert set().union(*map(imported_layers, sources)) == allowed
