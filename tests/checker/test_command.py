"""The ``shadowref`` command: 0 passed, 1 mismatch, 2 could not run."""

import subprocess
import sys

import pytest
from checking import command
from properties import SPECS

from shadowref.__main__ import main
from shadowref.testing._running import search, shrinking

FILES = {
    "kernels.py": """
import os, sys
def right(src): return src[..., ::-1]
def wrong(src): return src
def quits(src): sys.exit()
def vanishes(src): os._exit(0)
def same(x): return x
def typo(x): return x.nope
def asserts(x): assert False
def leaves(x): sys.exit()
""",
    "script.py": "import sys\ndef wrong(src): return src\nsys.exit()\n",
    "sub/helper.py": "def right(src): return src[..., ::-1]\n",
    "sub/entry.py": "from helper import right\n",
    "mine.py": "def block(x): return x + 1\n",
    "formulas.py": "def block(x): return x + 2\n",
}
FEW = "--max-examples 9"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        ("info", 0, "cython     available"),
        (f"check kernels:right mirror ndim=2 {FEW} dtype=int8", 0, "9 int8"),
        (f"check sub/entry.py:right mirror isolate=false {FEW}", 0, "9 examples"),
        ("check kernels.py:wrong mirror --seed 1", 1, "To reproduce"),
        ("check kernels:quits mirror", 1, "it raised SystemExit"),
        ("check kernels:vanishes mirror", 2, "ended the process"),
        ("check kernels:vanishes mirror isolate=True", 1, "exit status 0"),
        ("check script.py:wrong mirror", 2, "calls sys.exit()"),
        ("check kernels:same kernels:typo x=[1.0]", 2, "line 8) raised Attribute"),
        ("check kernels:same kernels:asserts x=[1.0]", 2, "AssertionError"),
        ("check kernels:same kernels:leaves x=[1.0]", 2, "SystemExit"),
        ("check kernels:absent mirror", 2, "cannot load kernels:absent"),
        ("check kernels:right mirror ndim", 2, "name=value"),
        ("check kernels:right mirror ndim=4.0", 2, "ndim"),
        ("check kernels:right mirror where=x", 2, "where"),
        ("info --verbose", 2, "'--verbose' is not"),
        ("specs sofmax", 2, "softmax"),
        ("export mirror cases.jsonl -n 3", 0, "wrote 3 cases"),
        ("export mirror no/such/folder", 2, "no/such/folder"),
        ("replay kernels.py kernels:right", 2, "line 2: not valid JSON"),
    ],
)
def test_status_and_message(words, status, text, folder):
    done = command(words, folder)
    assert done.returncode == status
    assert text in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_a_script_fails_although_kernel_and_spec_share_a_name(folder):
    with (folder / "formulas.py").open("a") as file:
        file.write("from shadowref import testing\nrow = testing.arrays((3,), 'f4')\n")
    done = command("check mine:block formulas:block x=formulas:row", folder)
    script = done.stdout.partition("To reproduce:\n")[2]
    words = [sys.executable, "-c", script]
    again = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert "Mismatch: " in again.stderr


def test_specs_lists_every_spec_with_its_extents(capsys):
    assert main(["specs"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert {line.partition("(")[0] for line in lines} == set(SPECS)
    assert "dot(lhs, rhs)    dims: M K N" in lines


@pytest.mark.parametrize("name", sorted(SPECS))
def test_a_starter_is_called_as_it_stands(name, capsys, monkeypatch):
    monkeypatch.setattr(search, "_SHRINK_CALLS", 0)
    monkeypatch.setattr(shrinking, "_CALLS", 0)
    assert main(["specs", name]) == 0
    scope = {}
    exec(capsys.readouterr().out, scope)
    with pytest.raises(AssertionError, match=r"raised\s+NotImplementedError"):
        scope[f"test_my_{name}".replace(".", "_")]()
