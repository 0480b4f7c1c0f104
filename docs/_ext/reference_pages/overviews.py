"""The pages that list things: the namespace, the class index and hierarchy, modules."""

import inspect
import itertools
import textwrap
from types import ModuleType
from typing import Any

import shadowref as sr
from reference_pages import api, records, rst
from shadowref import op, red, testing, viz


def pages() -> dict[str, str]:
    return {
        "namespace": _namespace(),
        "classes": _class_index(),
        "hierarchy": _hierarchy(),
        "testing": _module(testing, "The guide is :doc:`/testing`."),
        "random": _module(sr.random),
        "viz": _module(viz),
    }


def _brief(cls: type) -> str:
    return records.of(cls).brief if cls in api.page_classes() else api.summary(cls)


def _namespace() -> str:
    items = [api.exported()[name] for name in sorted(api.exported(), key=str.lower)]
    modules = [
        (f":py:mod:`~{module.__name__}`", api.summary(module))
        for module in (op, sr.random, red, testing, viz)
    ]
    modules.append((rst.link(sr.Kind), "An enum in place of ``mshadow::expr::type``."))
    classes = [(rst.link(c), _brief(c)) for c in items if isinstance(c, type)]
    functions = [
        (rst.link(function) + rst.arguments(function), api.summary(function))
        for function in items
        if inspect.isfunction(function)
    ]
    return rst.page(
        "The shadowref namespace",
        ".. py:module:: shadowref",
        "Lazy tensor expressions and the functions that build them: the counterpart of "
        "``mshadow::expr``. `More... <#detailed-description>`__",
        rst.section("Namespaces", rst.table(modules)),
        rst.section("Classes", rst.table(classes)),
        rst.section("Functions", rst.table(functions)),
        rst.section("Detailed Description", ".. include:: ../records/namespace.txt"),
        rst.section("Function Documentation", *map(_function, api.builders())),
    )


def _function(function: Any) -> str:
    built = [cls for cls in records.classes() if function in records.of(cls).builders]
    if not built:
        raise LookupError(f"no record lists {function.__name__} under `functions`")
    see_also = (
        f":See Also: {rst.links(built)}, for a picture, the edge cases, the C++ "
        "spelling, the template parameters and the sources."
    )
    return rst.directive("autofunction", function.__name__, see_also)


def _class_index() -> str:
    groups = itertools.groupby(records.classes(), lambda cls: records.of(cls).group)
    sections = [
        rst.section(title, rst.table(map(_index_row, classes), ["Class", "What it is"]))
        for title, classes in groups
    ]
    names = "\n".join(cls.__name__ for cls in api.page_classes())
    return rst.page(
        "Class index",
        "The classes by what they do. :doc:`namespace` lists them by name, and "
        ":doc:`hierarchy` by descent.",
        *sections,
        rst.directive("toctree", "", names, hidden=""),
    )


def _index_row(cls: type) -> tuple[str, str]:
    record = records.of(cls)
    built_by = f" Built by {rst.links(record.builders)}." if record.builders else ""
    return rst.link(cls), record.brief + built_by


def _hierarchy() -> str:
    roots = [cls for cls in api.page_classes() if api.base_of(cls) is None]
    errors = [sr.ShadowrefError, sr.BackendError, sr.DTypeError, sr.ShapeError]
    tree = [*map(_branch, roots), _branch(errors[0], errors[1:])]
    return rst.page(
        "Class hierarchy",
        "In C++ some expressions derive from ``Exp`` directly and leave their shape to "
        "``ShapeCheck``. Here every node knows its shape, so all but :class:`Tensor` "
        "derive from :class:`MakeTensorExp`.",
        rst.directive("container", "hierarchy", *tree),
    )


def _branch(cls: type, children: list[Any] | None = None) -> str:
    below = rst.join(*map(_branch, children or api.subclasses(cls)))
    return rst.join(f"- {rst.link(cls)}: {_brief(cls)}", textwrap.indent(below, "  "))


def _module(module: ModuleType, note: str = "") -> str:
    name = module.__name__
    items = {n: getattr(module, n) for n in sorted(module.__all__, key=str.lower)}
    classes = {n: item for n, item in items.items() if isinstance(item, type)}
    functions = {n: item for n, item in items.items() if n not in classes}
    return rst.page(
        name,
        rst.directive("automodule", name),
        note,
        rst.table((f":py:obj:`{n}`", api.summary(item)) for n, item in items.items()),
        rst.section(
            "Functions", *(rst.directive("autofunction", n) for n in functions)
        ),
        rst.section("Classes", *(_class(n, cls) for n, cls in classes.items())),
    )


def _class(name: str, cls: type) -> str:
    members = {"members": ", ".join(api.methods(cls))} if api.methods(cls) else {}
    return rst.directive("autoclass", name, **members)
