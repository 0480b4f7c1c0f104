"""The reference is complete and true. None of this needs Sphinx or a built site."""

import re
import sys
from pathlib import Path

import pytest

import shadowref as sr

DOCS = Path(__file__).parents[2] / "docs"
sys.path.insert(0, str(DOCS / "_ext"))

import reference_pages  # noqa: E402
from reference_pages import api, examples, loops, records, sources  # noqa: E402

CLASSES = api.page_classes()
CONCRETE = [cls for cls in CLASSES if records.is_concrete(cls)]

# From the Doxygen pages of mshadow::expr, UnPoolingExp, TransposeExExp,
# BroadcastWithMultiAxesExp and Arm's PoolingLayerInfo.
DOXYGEN_NAMES = """
    ScalarExp UnaryMapExp BinaryMapExp TransposeExp DotExp Broadcast1DExp ReduceTo1DExp
    UnpackPatchToColXExp PackColToPatchXExp ReshapeExp SwapAxisExp PoolingExp
    UnPoolingExp ChannelPoolingExp PaddingExp CroppingExp MirroringExp TransposeExExp
    BroadcastWithMultiAxesExp PoolingLayerInfo PadStrideInfo PoolingType
    F MakeExp operator+ operator- operator* operator/ T dot broadcast repmat
    sumall_except_dim sum_rows unpack_patch2col pack_col2patch reshape swapaxis pool
    unpool chpool pad crop mirror pool_type pool_size pad_stride_info
    Exp ContainerExp Tensor cpu gpu MakeTensorExp shape_ self ptrself real_self
    Plan MakePlan SSEPlan MakeSSEPlan SSECheck SSEAlignCheck ExpInfo kDim kDevMask
    TypeCheck TypeCheckPass ShapeCheck ExpEngine SV ExpComplexEngine DotEngine
    BLASEngine type::kRValue type::kContainer type::kMapper type::kChainer
    type::kComplex op::plus op::minus op::mul op::div red::sum Reducer
    Shape index_t real_t DType trailings_ dst_in_src_stride_ grad_pooled_
"""
DOXYGEN_ORDER = [
    "Public Member Functions",
    "Public Attributes",
    "Detailed Description",
    "Constructor Documentation",
    "Member Function Documentation",
    "Member Data Documentation",
    "Source",
    "Gradient",
]


def name_of(cls):
    return cls.__name__


@pytest.fixture(scope="module")
def pages():
    written = {p.name: p.read_text("utf-8") for p in (DOCS / "reference").glob("*.rst")}
    return reference_pages.pages() | written


@pytest.fixture(scope="module")
def documented(pages):
    """The dotted name of everything that a directive documents."""
    found = set()
    directive = r"^\.\. (?:py:|auto)?([\w-]+):: (.+(?:\n +[^ :\n].*)*)"
    for text in pages.values():
        module = None
        for kind, argument in re.findall(directive, text, re.MULTILINE):
            names = [line.strip().partition("(")[0] for line in argument.splitlines()]
            if kind.endswith("module"):
                (module,) = names
            if kind in ("module", "cpp-name"):
                found |= set(names)
            elif kind in ("class", "exception", "function", "data", "attribute"):
                found |= {f"{module}.{name}" for name in names}
    return found


def test_every_public_name_has_a_page(documented):
    assert set(api.public_names()) - documented == set()


def test_every_public_class_and_function_has_a_docstring():
    names = api.public_names()
    assert [name for name, x in names.items() if callable(x) and not x.__doc__] == []


def test_every_doxygen_name_has_an_entry(documented):
    last_parts = {name.rpartition(".")[2] for name in documented}
    assert set(DOXYGEN_NAMES.split()) - last_parts == set()


@pytest.mark.parametrize("cls", CONCRETE, ids=name_of)
def test_every_public_attribute_is_explained(cls):
    instance = examples.example_instance(cls, records.of(cls))
    assert api.unexplained(instance) == set()


def test_attributes_of_the_other_classes_are_explained():
    e = sr.mirror([1, 2])
    for instance in (sr.make_plan(e), e.explain(0), sr.Op(abs), sr.red.maximum):
        assert api.unexplained(instance) == set(), type(instance)


@pytest.mark.parametrize("cls", CONCRETE, ids=name_of)
def test_a_page_has_every_section_in_doxygens_order(cls, pages):
    text = pages[cls.__name__]
    sections = re.findall(r"^(\w.*)\n-+$", text, re.MULTILINE)
    assert sections == [title for title in DOXYGEN_ORDER if title in sections]
    parts = set(re.findall(r"^(\w.*)\n~+$", text, re.MULTILINE))
    assert parts >= {"Formula", "Shape Rule", "Example", "Edge Cases", "In C++"}
    assert re.findall(r"tab-item:: (\w+)", text) == ["Python", "Cython", "CUDA"]


#: A loop over elements, or the formula that a GPU thread works out for its own.
WORK = {
    "Cython": r"^ *(for \w+ in range\(|while |for \()",
    "CUDA": r"^ *(for \(|DEVICE \w+ (source|eval)\(Index)",
}
EXPRESSIONS = [cls for cls in CONCRETE if cls is not sr.Tensor]


def open_code(page, tab):
    """Return the text of a tab, and each piece of code that it shows unfolded."""
    text = re.search(rf"tab-item:: {tab}\n((?:\n|      .*\n)+)", page)[1]
    included = r"^      \.\. literalinclude:: /(\S+)\n((?: +:.*\n)*)"
    pieces = []
    for name, options in re.findall(included, text, re.MULTILINE):
        lines = (DOCS / name).read_text("utf-8").splitlines()
        chosen = re.search(r":lines: (\d+)-(\d+)", options)
        first, last = map(int, chosen.groups()) if chosen else (1, len(lines))
        code = "\n".join(lines[first - 1 : last])
        pieces.append(re.sub(r'""".*?"""', "", code, flags=re.DOTALL))
    return text, pieces


@pytest.mark.parametrize("tab", WORK)
@pytest.mark.parametrize("cls", EXPRESSIONS, ids=name_of)
def test_a_tab_shows_the_code_that_does_the_work(cls, tab, pages):
    text, pieces = open_code(pages[cls.__name__], tab)
    assert re.search(r"\breference\b|left out", text.partition(".. ")[0])
    assert any(re.search(WORK[tab], code, re.MULTILINE) for code in pieces)
    if re.search(r"reference's loop", text):  # then a formula that calls one won't do
        assert any("for (" in code for code in pieces)


def test_a_tab_with_only_a_wrapper_would_fail(monkeypatch):
    monkeypatch.setattr(loops, "work_of", lambda *_: loops.Work("Unlike it.", []))
    for tab in WORK:
        (wrapper,) = open_code(sources.tabs(sr.UnPoolingExp), tab)[1]
        assert not re.search(WORK[tab], wrapper, re.MULTILINE)


@pytest.mark.parametrize("cls", CLASSES, ids=name_of)
def test_edge_cases_are_as_claimed(cls):
    for _, code, claimed in records.of(cls).edges:
        examples.edge_session(code, claimed)


@pytest.mark.parametrize("claimed", ["[1, 2]", "ShapeError"])
def test_a_false_edge_case_fails(claimed):
    with pytest.raises(AssertionError, match=r"gives \[2, 1\]"):
        examples.edge_session("sr.mirror([1, 2])", claimed)


def test_a_false_example_fails():
    record = records.Record("", "", example="e = sr.mirror([1, 2])", at=[0], value=1)
    with pytest.raises(AssertionError, match="is 2, not 1"):
        examples.run_example(record)


def test_a_new_expression_is_told_what_its_page_needs(monkeypatch):
    class RollExp(sr.MakeTensorExp):
        def __init__(self):
            self.shift = 1
            super().__init__((2,), "float32")

    monkeypatch.setattr(sr, "RollExp", RollExp, raising=False)
    monkeypatch.setattr(sr, "__all__", [*sr.__all__, "RollExp"])
    with pytest.raises(LookupError, match=r"Add a table \[RollExp\]"):
        reference_pages.pages()
    assert api.unexplained(RollExp()) == {"shift"}
