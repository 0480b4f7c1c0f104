"""The tabs that show a class's three implementations, and pages for whole files."""

import inspect
import re
from importlib import import_module
from pathlib import Path

from reference_pages import api, loops, records, rst
from reference_pages.loops import PACKAGE

DIVISORS = (
    "In CUDA kernels a ``Divisor`` is a number that is prepared for fast division: "
    "``n.split(i)`` is Python's ``divmod(i, n)``, and ``n.into(i)`` is ``i // n``."
)
CPU, CUDA = loops.ENGINES["Cython"], loops.ENGINES["CUDA"]
#: A longer fast.pyx is folded away, since most of it only divides up the work.
SHORT_FILE = 40
LEXERS = {".py": "python", ".pyx": "cython", ".pxd": "cython", ".cu": "cuda", ".h": "c"}
#: The words by which a kernel, or the Python that binds it, uses a shared CUDA file.
CUDA_USES = {
    "remap.cu": "remapped|strided|stretched|permuted|Strides",
    "windows.cu": "Windows|Spread",
    "spread.cu": "Spread",
    "staged.cu": "Tiles|Spread",
    "reduce.cu": "Reduction",
    "team.cu": "fold_team|fold_lanes|launch_rows",
    "rows.cu": "launch_rows",
    "tile.cu": r"\bTile<|Tiling|\bconvolve\(",
    "tiling.cu": r"Tiling|\bconvolve\(",
    "tensor_tile.cu": r"Tiling|\bconvolve\(",
    "tensor_cores.cu": r"Tiling|TENSOR_CORES|\bconvolve\(",
    "parts.cu": r"launch_in_parts|\bconvolve\(",
    "taps.cu": "Volume|layers.volume",
    "epilogue.cu": r"out\.sink",
    "tiled.cu": "SaveTiled|permuted",
}


def file_of(cls: type) -> Path:
    """Find a class's source, also if its module has been compiled."""
    name = cls.__module__.rpartition(".")[2]
    return Path(inspect.getfile(cls)).with_name(f"{name}.py")


def link(path: Path) -> str:
    return f":doc:`{_name(path)} <{_page_name(path)}>`"


def tabs(cls: type) -> str:
    """Return the Python, Cython and CUDA behind a class, included from the files."""
    folder, given = file_of(cls).parent, records.of(cls).sources
    shown = {"Python": _python(cls)}
    if given:
        shown |= {title: _chosen(*where) for title, where in given.items()}
    elif (folder / "fast.pyx").exists():
        shown |= {"Cython": _cython(folder), "CUDA": _cuda(folder)}
    elif (folder / "formula.py").exists():
        formula = _include(folder / "formula.py")
        shown |= {tab: _with_loops(folder, tab, formula) for tab in loops.ENGINES}
    items = [
        rst.directive("tab-item", title, body, sync=title.lower())
        for title, body in shown.items()
    ]
    return rst.directive("tab-set", "", *items, sync_group="implementation")


def gradient(cls: type) -> str:
    """Return the rule that ``grad`` follows for a class, or why there is none."""
    path = file_of(cls).with_name("gradient.py")
    if not records.is_concrete(cls) or not path.exists():
        return ""
    rules = import_module(f"{cls.__module__.rpartition('.')[0]}.gradient")
    if not hasattr(rules, "vjp"):
        return f"There is none. {rules.NO_GRADIENT}"
    intro = (
        ":func:`~shadowref.grad` calls ``vjp`` with the gradient at this node, and "
        "gets that at each operand. See :doc:`/gradients`."
    )
    return rst.join(intro, _include(path))


def _python(cls: type) -> str:
    """Show a class, and any base that defines its elements or its shape for it."""
    doers = [
        base
        for base in api.lineage(cls)[1:]
        if base.__module__.startswith("shadowref.expr.")
        and ("_at" not in vars(cls) or base.__name__ not in api.exported())
    ]
    return rst.join(*(_include(file_of(c), pyobject=c.__name__) for c in [cls, *doers]))


def _chosen(name: str, start: str = "", end: str = "") -> str:
    limits = {"start_at": start, "end_before": end}
    path = PACKAGE / name
    shown = _include(path, **{key: text for key, text in limits.items() if text})
    return rst.join(shown, f"The whole file: {link(path)}.")


def _with_loops(folder: Path, tab: str, first: str = "") -> str:
    """Say how a back end differs from the reference, and show its loops."""
    note, excerpts = loops.work_of(folder, tab)
    shown = [
        _include(path, lines=f"{start + 1}-{end}", dedent="")
        for path, start, end in excerpts
    ]
    return rst.join(note, first, *shown)


def _cython(folder: Path) -> str:
    path = folder / "fast.pyx"
    imports = r"^from shadowref\.backends\.cpu\.((?:plans|loops)\.\w+) c?import"
    used = re.findall(imports, path.read_text(encoding="utf-8"), re.MULTILINE)
    shared = [CPU / f"{name.replace('.', '/')}.pyx" for name in dict.fromkeys(used)]
    if len(path.read_text(encoding="utf-8").splitlines()) <= SHORT_FILE:
        code = _with_loops(folder, "Cython", _include(path))
    else:
        whole = rst.directive("dropdown", "The whole of its fast.pyx", _include(path))
        code = rst.join(_with_loops(folder, "Cython"), whole)
    return rst.join(code, _shared([p for p in shared if p.exists()]))


def _cuda(folder: Path) -> str:
    kernel, binder = folder / "kernel.cu", folder / "kernel.py"
    text = "".join(p.read_text(encoding="utf-8") for p in (kernel, binder))
    used = [name for name, words in CUDA_USES.items() if re.search(words, text)]
    beside = sorted(set(folder.glob("*.cu")) - {kernel})
    return rst.join(
        _with_loops(folder, "CUDA", _include(kernel)),
        DIVISORS,
        rst.directive("dropdown", "The Python that binds its values", _include(binder)),
        _shared([*beside, *(CUDA / name for name in [*used, "prelude.cu"])]),
    )


def _shared(paths: list[Path]) -> str:
    rows = [(link(path), _purpose(path)) for path in paths]
    return rst.table(rows, ["It builds on", "What that does"])


def _purpose(path: Path) -> str:
    """Return the first sentence of a file's opening comment."""
    text = re.sub(r'^#include ".*\n+', "", path.read_text(encoding="utf-8"), flags=re.M)
    opening = re.match(r'r?"""(?s:.*?)"""|(?://.*\n)+|', text)[0]
    words = re.sub(r'r?"""|//', "", opening).split()
    sentence = re.split(r"(?<=\.) ", " ".join(words))[0]
    return re.sub(r"`+([^`]+)`+", r"``\1``", sentence)


def _name(path: Path) -> str:
    return path.relative_to(PACKAGE).as_posix()


def _page_name(path: Path) -> str:
    return "file-" + re.sub(r"[/.]", "-", _name(path))


def _include(path: Path, **options: str) -> str:
    options = {"language": LEXERS[path.suffix], "caption": _name(path)} | options
    return rst.directive("literalinclude", f"/../shadowref/{_name(path)}", **options)


def pages() -> dict[str, str]:
    """Return a page for each file that others link to, and their list."""
    groups = {
        "Definitions": {file_of(cls) for cls in records.classes()},
        "Shared by the Cython plans": {*CPU.glob("*/*.pyx"), CPU / "plans/plan.pxd"},
        "Shared by the CUDA plans": {
            path for path in PACKAGE.rglob("*.cu") if path.name != "kernel.cu"
        },
    }
    made, listed = {}, []
    for title, paths in groups.items():
        rows = [(link(path), _purpose(path)) for path in sorted(paths)]
        listed.append(rst.section(title, rst.table(rows)))
        for path in paths:
            body = rst.page(_name(path), _include(path, linenos=""))
            made[_page_name(path)] = rst.join(":orphan:\n:nosearch:", body)
    intro = "The files that define the classes, and the loops that their plans share."
    return made | {"files": rst.page("Source files", intro, *listed)}
