"""One class's page: Doxygen's sections in Doxygen's order, and ours among them."""

import inspect
from collections.abc import Callable
from typing import Any

import shadowref as sr
from reference_pages import api, diagrams, examples, records, rst, sources
from reference_pages.records import Record

POINT = "Point at an output cell, or tab to it, to see the inputs that it reads."


def page(cls: type) -> str:
    record, name, module = records.of(cls), cls.__name__, api.module_of(cls)
    details = rst.section("Detailed Description", *_description(cls, record))
    return rst.page(
        name,
        record.brief + (" `More... <#detailed-description>`__" if details else ""),
        rst.code("python", f"from shadowref import {name}")
        if module == "shadowref"
        else "A base that holds shared code. ``shadowref`` does not export it.",
        rst.directive("raw", "html", diagrams.figures(cls)),
        rst.section("Public Member Functions", *_summaries(cls, _method_rows)),
        rst.section("Public Attributes", *_summaries(cls, _attribute_rows)),
        details,
        rst.section("Constructor Documentation", _constructor(cls, record)),
        rst.section("Member Function Documentation", *_methods(cls)),
        rst.section("Member Data Documentation", *_member_data(cls, record)),
        rst.section("Source", sources.tabs(cls)),
        rst.section("Gradient", sources.gradient(cls)),
        f"This page was generated from {sources.link(sources.file_of(cls))}.",
        anchor=rst.directive("py:class", name, module=module, no_typesetting=""),
    )


def _summaries(cls: type, rows: Callable[[type], list[tuple[str, str]]]) -> list[str]:
    """List a class's own members, then those of each base, folded away."""
    own = rows(cls)
    if rows is _method_rows and _has_constructor(cls):
        call = f"`{cls.__name__} <#constructor-documentation>`__{rst.arguments(cls)}"
        own.insert(0, (call, "Check the arguments and build one."))
    blocks = [rst.table(own)]
    for base in api.lineage(cls)[1:]:
        if table := rst.table(rows(base)):
            # A nearer base's attributes, such as a pool's window, describe this class.
            is_telling = rows is _attribute_rows and not issubclass(sr.Exp, base)
            shown = {"open": ""} if is_telling else {}
            title = f"Inherited from {base.__name__}"
            blocks.append(rst.directive("dropdown", title, table, **shown))
    return blocks


def _method_rows(cls: type) -> list[tuple[str, str]]:
    return [
        (rst.link(cls, name) + rst.arguments(method), api.summary(method))
        for name, method in api.methods(cls).items()
    ]


def _attribute_rows(cls: type) -> list[tuple[str, str]]:
    return [
        (", ".join(rst.link(cls, name) for name in entry.names), entry.text)
        for entry in api.attributes(cls)
    ]


def _description(cls: type, record: Record) -> list[str]:
    built_by = f"Built by {rst.links(record.builders)}." if record.builders else ""
    became = records.template_parameters(cls).items()
    parameters = [(f"``{name}``", text) for name, text in became]
    header = f"// {record.header}\n" if record.header else ""
    return [
        built_by,
        record.about,
        rst.subsection("Formula", *_formulas(record)),
        rst.subsection("Shape Rule", record.shape),
        rst.subsection("Example", *_example(cls, record)),
        rst.subsection("Edge Cases", *(_edge(*edge) for edge in record.edges)),
        rst.subsection(
            "In PyTorch and ONNX",
            record.pytorch and rst.code("python", record.pytorch),
            record.onnx,
        ),
        rst.subsection(
            "In C++",
            record.cpp and rst.code("cpp", header + record.cpp),
            record.cpp_note,
        ),
        rst.subsection(
            "Template Parameters", rst.table(parameters, ["In C++", "In shadowref"])
        ),
    ]


def _formulas(record: Record) -> list[str]:
    if record.formula:
        return [rst.directive("math", "", record.formula)]
    found = [function for function in record.builders if api.formula(function)]
    return [
        rst.join(f"{rst.link(f)}: {api.summary(f)}" * (len(found) > 1), api.formula(f))
        for f in found
    ]


def _example(cls: type, record: Record) -> list[str]:
    if not record.example:
        return [api.sections(cls).get("Examples", "")]
    return [
        rst.directive("picture", "", examples.picture_code(record), caption=POINT),
        rst.code("pycon", examples.example_session(record)),
    ]


def _edge(claim: str, code: str, result: str) -> str:
    return rst.join(claim, rst.code("pycon", examples.edge_session(code, result)))


def _has_constructor(cls: type) -> bool:
    return cls.__name__ in api.exported() and "__init__" in vars(cls)


def _constructor(cls: type, record: Record) -> str:
    if not _has_constructor(cls):
        return ""
    rows: dict[api.Entry, list[str]] = {}
    for name in inspect.signature(cls).parameters:
        rows.setdefault(_parameter(name, cls, record), []).append(f"**{name}**")
    listed = [
        f"{', '.join(names)} : {entry.type}\n   {entry.text}"
        for entry, names in rows.items()
    ]
    call = cls.__name__ + api.signature(cls)
    return rst.directive("py:class", call, *listed, no_index="", no_contents_entry="")


def _parameter(name: str, cls: type, record: Record) -> api.Entry:
    """Explain an argument as its functions do, or else as the attribute it becomes."""
    # A class takes the arguments of its first function; the others may narrow them.
    owners = [cls, *record.builders[:1]]
    entries = [entry for item in owners for entry in api.entries(item, "Parameters")]
    entries += [entry for base in api.lineage(cls) for entry in api.attributes(base)]
    matching = [entry for entry in entries if name in entry.names]
    explained = next((entry for entry in matching if entry.text), None)
    if explained is None:
        raise LookupError(f"no docstring explains {cls.__name__}'s argument {name}")
    return explained._replace(type=matching[0].type)


def _methods(cls: type) -> list[str]:
    path = f"{api.module_of(cls)}::{cls.__name__}"
    names = sorted(api.methods(cls))
    return [rst.directive("automethod", f"{path}.{name}") for name in names]


def _member_data(cls: type, record: Record) -> list[str]:
    instance = examples.example_instance(cls, record) if record.example else None
    return [
        rst.directive(
            "py:attribute",
            "\n".join(f"{cls.__name__}.{name}" for name in entry.names),
            entry.text,
            _values(instance, entry.names),
            module=api.module_of(cls),
            no_contents_entry="",
            **({"type": _annotation(entry.type)} if entry.type else {}),
        )
        for entry in sorted(api.attributes(cls), key=lambda e: e.names[0].lower())
    ]


def _values(instance: Any, names: tuple[str, ...]) -> str:
    """Say what attributes hold in the page's example."""
    if instance is None:
        return ""
    shown = [f"``{_value(name, getattr(instance, name))}``" for name in names]
    return f"In the example, {', '.join(shown)}."


def _value(name: str, value: Any) -> str:
    if isinstance(value, sr.Exp):
        return f"{name}.shape == {value.shape}"
    if isinstance(value, tuple) and value and isinstance(value[0], sr.Exp):
        return f"len({name}) == {len(value)}"
    return f"{name} == {str(value) if isinstance(value, str) else value!r}"


def _annotation(prose: str) -> str:
    """Turn a docstring's way of naming a type into one that Sphinx can parse."""
    return prose.replace("(int, int)", "tuple[int, int]").replace(" or ", " | ")
