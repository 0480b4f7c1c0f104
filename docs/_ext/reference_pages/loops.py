"""Finding the code that does an expression's work, which its ``page.toml`` names."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import shadowref as sr
from reference_pages import records

PACKAGE = Path(sr.__file__).parent
ENGINES = {"Cython": PACKAGE / "backends/cpu", "CUDA": PACKAGE / "backends/cuda"}
_CYTHON_START = r"(cdef|cpdef|def|class) ([\w*]+ )*{}[(:]"
_C_START = (
    r".*struct {0} {{|(.*DEVICE.* |INLINE void |static TARGET void )?{0}\((.*{{)?$"
)


class Excerpt(NamedTuple):
    """Lines ``start`` to ``end`` of a file, counted as a slice counts."""

    path: Path
    start: int
    end: int

    @property
    def text(self) -> str:
        return "\n".join(_lines(self.path)[self.start : self.end])


class Work(NamedTuple):
    """How a back end computes an expression."""

    note: str
    excerpts: list[Excerpt]


def work_of(folder: Path, tab: str) -> Work:
    """Return the note and the loops for one tab, or say what to write."""
    way = records.read(folder / "page.toml").get("loops", {}).get(tab)
    if way is None:
        raise LookupError(
            f"Nothing says which {tab} loop computes {folder.name}. "
            f"Add a table [loops.{tab}] to its page.toml."
        )
    if "like" in way:
        return work_of(records.EXPRESSIONS / way["like"], tab)
    return Work(way["note"], [_found(tab, place) for place in way.get("show", [])])


@cache
def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines()


def _found(tab: str, place: str) -> Excerpt:
    file, names = place.split(": ")
    path = (PACKAGE if file.startswith("expr/") else ENGINES[tab]) / file
    excerpt = Excerpt(path, 0, len(_lines(path)))
    for name in names.split("."):
        excerpt = _definition(name, excerpt)
    return excerpt


def _definition(name: str, within: Excerpt) -> Excerpt:
    lines, is_c = _lines(within.path), within.path.suffix in (".cu", ".h")
    pattern = (_C_START if is_c else _CYTHON_START).format(re.escape(name))
    for start in range(within.start, within.end):
        if re.match(pattern, lines[start].strip()):
            end = (_closing_brace if is_c else _end_of_block)(lines, start)
            # Take in its comment and its template line too.
            while is_c and start and lines[start - 1].strip():
                start -= 1
            return Excerpt(within.path, start, end)
    raise LookupError(f"{within.path.name} has no definition of {name}")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _closing_brace(lines: list[str], start: int) -> int:
    closing = " " * _indent(lines[start]) + "}"
    return 1 + next(n for n in range(start, len(lines)) if lines[n].startswith(closing))


def _end_of_block(lines: list[str], start: int) -> int:
    end = start + 1
    for number, line in enumerate(lines[end:], end):
        if line.strip():
            if _indent(line) <= _indent(lines[start]) and line.strip()[0] != ")":
                break
            end = number + 1
    return end
