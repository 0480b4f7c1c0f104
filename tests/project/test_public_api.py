"""Programs written against a release keep working, so public names are pinned.

After adding to the API, run this file as a script to extend the list.
A line is removed only with an upgrade step in CHANGELOG.md. Otherwise a
signature may change only by gaining optional parameters, and
a class only by gaining bases.
"""

import enum
import inspect
from pathlib import Path

import shadowref as sr
from shadowref import op, red, testing, viz

PINNED = Path(__file__).parents[1] / "public_api.txt"


def signature(function):
    """Spell out names, kinds and defaults. Annotations are free to improve."""
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def members(name, cls):
    """Describe what a class adds to its nearest public base."""
    base = next((b for b in cls.__mro__[1:] if b.__name__ in sr.__all__), object)
    ours = [c for c in cls.__mro__ if c.__module__.startswith("shadowref.")]
    for owner in (c for c in ours if c not in base.__mro__):
        for member in {*vars(owner), *inspect.get_annotations(owner)}:
            value = getattr(cls, member, None)
            if not member.startswith("_"):
                is_method = inspect.isfunction(value) or inspect.ismethod(value)
                yield f"{name}.{member}{signature(value) if is_method else ''}"
    if inspect.isfunction(cls.__init__) and not issubclass(cls, enum.Enum):
        yield name + signature(cls)
    bases = [b.__name__ for b in cls.__mro__ if b.__name__ in sr.__all__]
    bases += [b.__name__ for b in cls.__mro__ if b.__module__ == "builtins"]
    yield f"class {name}: {' '.join(b for b in bases if b != cls.__name__)}"


def described():
    for module in sr, op, sr.random, red, testing, viz:
        for short in [
            *module.__all__,
            *(("compile", "range", "slice") if module is sr else ()),
            *(("round",) if module is op else ()),
        ]:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            if inspect.isclass(value):
                yield from members(name, value)
            else:
                yield name + (signature(value) if inspect.isfunction(value) else "")


def gained_options(old, new):
    """Tell whether the signature ``new`` is ``old`` with optional parameters added."""
    added = new.removeprefix(old.removesuffix(")")).removesuffix(")")
    words = added.split(", ")
    return (
        "(" in old
        and words[0] == ""
        and all("=" in w or w.startswith("*") for w in words[1:])
    )


def is_inherited(old, found):
    """Tell whether a class has gained a base, or one of its bases now has a member."""
    bases = dict(line[6:].split(": ") for line in found if line.startswith("class "))
    if old.startswith("class "):
        name, before = old[6:].split(": ")
        return set(before.split()) <= set(bases.get(name, "").split())
    name, _, member = old.partition("(")[0].rpartition(".")
    rest = old.removeprefix(f"{name}.{member}")
    return any(
        f"shadowref.{b}.{member}{rest}" in found for b in bases.get(name, "").split()
    )


def test_a_class_may_gain_a_base_and_lose_none():
    found = {"class shadowref.C: B A", "shadowref.B.f(x)"}
    assert is_inherited("class shadowref.C: A", found)
    assert is_inherited("shadowref.C.f(x)", found)
    for lost in "class shadowref.C: Z A", "shadowref.C.f(y)", "shadowref.C.g":
        assert not is_inherited(lost, found)


def test_a_signature_may_gain_only_optional_parameters():
    assert gained_options("f(a, b=1)", "f(a, b=1, *, c=2)")
    for changed in "f(a, b=1, *, c)", "f(a, b=12)", "f(b=1)", "f(a)", "g(a, b=1, c=2)":
        assert not gained_options("f(a, b=1)", changed)


def test_the_public_api_is_the_pinned_one():
    pinned, found = set(PINNED.read_text().splitlines()), set(described())
    gone = {
        old for old in pinned - found if not any(gained_options(old, x) for x in found)
    }
    assert not {old for old in gone if not is_inherited(old, found)}, (
        "these are gone or changed"
    )
    assert not found - pinned, "these are new: pin them, or make them private"


if __name__ == "__main__":
    lines = {*PINNED.read_text().splitlines(), *described()}
    PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)))
