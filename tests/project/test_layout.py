"""The rules of the source tree."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest
from properties import SPECS

import shadowref as sr
from shadowref.core import late

PACKAGE = Path(sr.__file__).parent
FOLDERS = sorted(init.parent for init in PACKAGE.glob("expr/*/*/__init__.py"))
FILES = {"reference.py", "fast.pyx", "kernel.cu", "kernel.py", "cases.py"}
COMPOSITE_FILES = {"reference.py", "formula.py", "cases.py"}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_every_expression_is_written_every_way(folder):
    found = {path.name for path in folder.iterdir()}
    missing = (COMPOSITE_FILES if "formula.py" in found else FILES) - found
    # Only the CPU's planner builds this node. The GPU's kernel is dot's FewRows.
    is_planned = folder.name == "scaled_matmul"
    assert missing == ({"kernel.cu", "kernel.py"} if is_planned else set())
    assert (folder / "__init__.py").read_text() == ""


def imports_in(path):
    """Yield what a module imports, even in a function, but not for type checkers."""
    pending = [ast.parse(path.read_text())]
    while pending:
        match node := pending.pop():
            case ast.If(test=ast.Name(id="TYPE_CHECKING")):
                continue
            case ast.ImportFrom(module=module):
                yield from (f"{module}.{alias.name}" for alias in node.names)
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.Call(func=ast.Name(id="import_module"), args=[first, *_]):
                yield from re.findall(r"shadowref\.\w+", ast.unparse(first))
        pending += ast.iter_child_nodes(node)


def imported_layers(path):
    if path.suffix != ".py":
        return set(re.findall(r"^\s*from shadowref\.(\w+)", path.read_text(), re.M))
    names = (name for name in imports_in(path) if name.startswith("shadowref."))
    return {name.split(".")[1] for name in names} | layers_behind_late(path)


def layers_behind_late(path):
    """``late.F`` is as good as an import of the layer that defines ``F``."""
    nodes = ast.walk(ast.parse(path.read_text()))
    used = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    bound = [name for name in late.__annotations__ if f"late.{name}" in used]
    modules = [getattr(late, name).__module__ for name in bound if name != "cuda"]
    return {module.split(".")[1] for module in modules} | (
        {"backends"} if "cuda" in bound else set()
    )


def is_cases(path):
    return path.name.startswith("cases")


#: From the top down. A layer may import only those that come after it.
LAYERS = ["viz", "expr", "casekit", "autodiff", "compiling", "backends", "planning"]


def sources_of(layer):
    paths = [*(PACKAGE / layer).rglob("*.py"), *(PACKAGE / layer).rglob("*.pyx")]
    # An expression's cases need Hypothesis, so only the checker loads them.
    return [path for path in paths if not is_cases(path)]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    allowed = {*LAYERS[LAYERS.index(layer) :], "core"}
    allowed -= {"expr"} if layer == "viz" else set()
    allowed -= set() if layer == "casekit" else {"casekit"}
    for path in sources_of(layer):
        assert imported_layers(path) <= allowed, path


def test_core_reaches_up_only_through_late():
    above = set()
    for path in sources_of("core"):
        if path.suffix == ".py":
            above |= layers_behind_late(path)
            ours = [name for name in imports_in(path) if name.startswith("shadowref.")]
            assert all(name.startswith("shadowref.core") for name in ours), path
    assert above - {"core"} == {"expr", "backends", "viz"}


def test_a_use_of_late_counts_as_an_import(tmp_path):
    (path := tmp_path / "module.py").write_text("late.reshape(x, 4)")
    assert imported_layers(path) == {"expr"}


def test_expected_values_share_nothing_with_the_back_ends():
    sources = [*PACKAGE.glob("expr/*/*/cases*.py"), *PACKAGE.glob("testing/**/*.py")]
    layers = set().union(*map(imported_layers, sources))
    assert layers == {"core", "casekit", "expr", "testing", "_pytorch"}
    assert not any("testing" in imported_layers(p) for p in sources if is_cases(p))


def test_the_runner_knows_no_expression_and_no_argument():
    # These are also options, keys of the file format, or words for something else.
    common = {"dtype", "shape", "value", "op", "scalar", "results", "start", "index"}
    common |= {"grad", "seed"}
    names = {*SPECS, *(k for spec in SPECS.values() for k in spec.parameters)} - common
    for path in PACKAGE.glob("testing/**/*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        words = {n.value for n in nodes if isinstance(n, ast.Constant)}
        # A single letter is a dtype's kind, or a type variable.
        assert not {word for word in names & words if len(word) > 1}, path
        assert not any(m.startswith("shadowref.expr.") for m in imports_in(path)), path


def test_only_the_table_of_dtypes_asks_numpy_what_a_float_is():
    """To NumPy, bfloat16 is of the kind "V", and has no ``finfo``."""
    question = re.compile(r"""kind (==|!=|in|not in) ["'(]\w*f|np\.finfo""")
    sources = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyx")]
    asking = {path.name for path in sources if question.search(path.read_text())}
    assert asking <= {"dtypes.py"}


def test_no_two_cuda_files_define_the_same_struct():
    """Any two may be joined into one module, when their expressions fuse."""
    struct = re.compile(r"^(?:template <.*> )?struct (?:alignas.*\) )?(\w+)", re.M)
    files = PACKAGE.rglob("*.cu")
    homes = Counter(name for f in files for name in set(struct.findall(f.read_text())))
    # Or the pattern has stopped finding them.
    assert homes["Convolve"] == homes["Panel"] == 1
    assert [name for name, count in homes.items() if count > 1] == []
