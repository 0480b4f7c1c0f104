"""Runs a record's example and edge cases, and holds them to what the record claims."""

import ast
import builtins
import textwrap
from typing import Any

from snippets import fresh_names, last_value

import shadowref as sr
from reference_pages.records import Record


def run_example(record: Record) -> dict[str, Any]:
    """Return the names that the example defines. ``e`` is its expression."""
    names = fresh_names()
    exec(record.example, names)
    e = names["e"]
    for found in (e.at(*record.at), e.numpy()[tuple(record.at)]):
        if record.value is None or abs(found - record.value) > 1e-12:
            raise AssertionError(
                f"e{record.at} is {found}, not {record.value}, in:\n{record.example}"
            )
    return names


def example_instance(cls: type, record: Record) -> Any:
    """Return the example's object of class ``cls``."""
    names = run_example(record)
    for item in [names["e"], *names.values()]:
        if type(item) is cls:
            return item
    raise AssertionError(f"the example of {cls.__name__} does not make one")


def example_session(record: Record) -> str:
    """Return the example as a session at the prompt."""
    e, index = run_example(record)["e"], ", ".join(map(str, record.at))
    lines = [
        *_prompted(record.example),
        f">>> print(e.numpy())\n{e.numpy()}",
        f">>> print(e.at({index}))\n{e.at(*record.at)}",
    ]
    return "\n".join(lines)


def picture_code(record: Record) -> str:
    """Return the body of the ``picture`` directive that draws the example."""
    names = run_example(record)
    tensors = [name for name, item in names.items() if isinstance(item, sr.Tensor)]
    labels = ", ".join(f"{name}: {name!r}" for name in tensors)
    return f"{record.example.strip()}\nviz.draw(e, *{record.at}, names={{{labels}}})"


def edge_session(code: str, claimed: str) -> str:
    """Run an edge case. ``claimed`` is its result's ``repr``, or an error's name."""
    lines, error = _prompted(code), getattr(sr, claimed, getattr(builtins, claimed, 0))
    expected = error if isinstance(error, type) else ()
    try:
        value = last_value(code, fresh_names())
        if isinstance(value, sr.Exp):
            last = lines.pop().removeprefix(">>> ")
            bare = isinstance(ast.parse(last, mode="eval").body, ast.BinOp)
            lines.append(f">>> {f'({last})' if bare else last}.numpy().tolist()")
            value = value.numpy().tolist()
    except expected as refusal:
        return "\n".join([*lines, textwrap.fill(f"{claimed}: {refusal}", 80)])
    if repr(value) != claimed:
        raise AssertionError(f"{code} gives {value!r}, not {claimed}")
    return "\n".join([*lines, claimed])


def _prompted(code: str) -> list[str]:
    statements = (ast.get_source_segment(code, s) or "" for s in ast.parse(code).body)
    return [">>> " + statement.replace("\n", "\n... ") for statement in statements]
