"""The pictures, the search, the folded solutions and the layout on a phone."""

import json
import os
import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from pointing import click, find, find_all, hover, press, tap
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

import shadowref as sr

ROOT = Path(__file__).parents[2]
SITE = ROOT / "docs/_build/html"
GUIDES = sorted(path.stem for path in ROOT.glob("docs/*.md"))
TUTORIALS = sorted(path.stem for path in ROOT.glob("tutorials/*.py"))
#: The example on the landing page.
X = sr.Tensor(np.arange(25).reshape(5, 5) * 11 % 25)
POOLED = sr.pool(X, "maximum", ksize=3, kstride=2)
LIT_NUMBERS = """
    const svg = document.querySelector(".shadowref-picture svg");
    const lit = [...svg.querySelectorAll(".srv-lit rect")]
        .map((rect) => rect.getBoundingClientRect()).filter((box) => box.width);
    const isLit = (text) => {
        const {x, y, width, height} = text.getBoundingClientRect();
        const [across, down] = [x + width / 2, y + height / 2];
        return width && lit.some(({left, right, top, bottom}) =>
            left < across && across < right && top < down && down < bottom);
    };
    return [...svg.querySelectorAll("text")].filter(isLit).map((t) => +t.textContent);
"""


def assert_lit(browser, *index):
    why = POOLED.explain(*index)
    wanted = [*(X.at(*read) for read in why.reads[X]), why.value]
    assert browser.execute_script(LIT_NUMBERS) == wanted


@pytest.mark.parametrize("point", [hover, tap])
def test_pointing_at_a_picture_lights_what_the_reference_reads(point, browser, visit):
    visit("index")
    for cell, index in zip(
        find_all(browser, ".srv-cell"), np.ndindex(2, 2), strict=True
    ):
        point(cell)
        assert_lit(browser, *index)


def test_the_keyboard_takes_over_from_a_resting_mouse_and_back(browser, visit):
    visit("index")
    cells = find_all(browser, ".srv-cell")
    click(cells[0])
    press(browser, Keys.TAB, Keys.TAB)
    assert_lit(browser, 1, 0)
    hover(cells[3])
    assert_lit(browser, 1, 1)


def search(browser, served, query):
    browser.get(f"{served}/search.html?q={query}")
    summary = find(browser, ".search-summary")
    WebDriverWait(browser, 30).until(lambda _: summary.text)
    return find_all(browser, "ul.search a")


@pytest.mark.parametrize(
    ("query", "page"),
    [
        ("trailings_", "BroadcastWithMultiAxesExp"),
        ("src_height_", "PoolingExp"),
        ("pad_y_", "PaddingExp"),
    ],
)
def test_a_members_cpp_name_finds_its_class(query, page, browser, served):
    found = [link.get_attribute("href") for link in search(browser, served, query)]
    assert any(f"/{page}.html#" in address for address in found[:10])


@pytest.mark.parametrize(
    ("query", "place"),
    [
        ("speed", "/performance.html"),
        ("size_", ".axis_size"),
        ("max_extent", "/testing.html#option-max_extent"),
    ],
)
def test_the_first_result_is_the_definition(query, place, browser, served):
    assert place in search(browser, served, query)[0].get_attribute("href")


def test_every_link_within_the_site_leads_somewhere():
    pages = {path: path.read_text("utf-8") for path in SITE.rglob("*.html")}
    ids = {
        path: {"", *re.findall(r' id="(.*?)"', text)} for path, text in pages.items()
    }
    dead = []
    for path, text in pages.items():
        for link in set(re.findall(r'<a [^>]*?href="([^":]*)"', text)):
            file, _, anchor = unquote(link).partition("#")
            target = Path(os.path.normpath(path.parent / file)) if file else path
            if anchor not in ids.get(target, {""} if target.exists() else ()):
                dead.append((path.name, link))
    assert dead == []


@pytest.mark.parametrize("section", ["public-member-functions", "public-attributes"])
def test_what_every_expression_inherits_is_folded(section, browser, visit):
    visit("reference/api/PoolingExp")
    folds = find_all(browser, f"#{section} details")
    assert folds
    assert not any(fold.get_attribute("open") for fold in folds)


def test_a_result_lands_with_its_title_in_view(browser, served):
    browser.get(search(browser, served, "UnPoolingExp")[0].get_attribute("href"))
    top = "return document.querySelector('h1').getBoundingClientRect().top"
    assert browser.current_url.endswith("#shadowref.UnPoolingExp")
    assert browser.execute_script(top) >= 0


def test_snippets_leave_out_the_diagrams(browser, served):
    search(browser, served, "pool")
    html = (SITE / "reference/api/PoolingExp.html").read_text("utf-8")
    script = "return window.eval('Search').htmlToText(arguments[0])"
    text = browser.execute_script(script, html)
    assert "Public Attributes" in text
    assert "MakeTensorExpPoolingExp" not in text
    assert not re.search(r"reads \d+ elements", text)


@pytest.mark.parametrize("name", TUTORIALS)
def test_solutions_are_folded_until_they_are_asked_for(name, browser, visit):
    visit(f"tutorials/{name}")
    code = find_all(browser, "#solutions .highlight")
    is_shown = "return arguments[0].filter((part) => part.checkVisibility()).length"
    assert code
    assert browser.execute_script(is_shown, code) == 0
    click(find(browser, "#solutions summary"))
    assert 0 < browser.execute_script(is_shown, code) < len(code)


def cells_of(name):
    path = max(SITE.glob(f"_downloads/*/{name}.ipynb"), key=os.path.getmtime)
    return json.loads(path.read_text("utf-8"))["cells"]


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_notebook_has_a_cell_for_each_exercise_and_folds_its_solution(name):
    cells = cells_of(name)
    stubs = [cell["source"] for cell in cells if "tags" in cell["metadata"]]
    text = "".join(c["source"] for c in cells if c["cell_type"] == "markdown")
    solutions = text.partition("## Solutions")[2].partition("\n## ")[0]
    assert len(stubs) == solutions.count("<details>") >= 2
    assert all("check" in stub and compile(stub, name, "exec") for stub in stubs)
    assert "**" not in re.sub("<details>.*?</details>", "", solutions, flags=re.DOTALL)


@pytest.mark.parametrize("name", TUTORIALS)
def test_no_time_is_printed_as_zero(name):
    text = (SITE / f"tutorials/{name}.html").read_text("utf-8")
    assert re.findall(r"\b0\.0+ [mµ]?s\b", text) == []


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_downloaded_notebook_has_no_sphinx_markup(name):
    cells = cells_of(name)
    text = "".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    assert "## Exercises" in text
    assert re.findall(r":\w+:`.*|^\.\. \w.*|>`_", text, re.MULTILINE) == []


def test_a_phones_first_screen_has_the_three_doors_and_the_install(browser, on_a_phone):
    on_a_phone("index")
    parts = [*find_all(browser, ".doors .sd-card"), find(browser, ".highlight-sh")]
    bottom = "return arguments[0].getBoundingClientRect().bottom"
    assert len(parts) == 4
    assert "pip install" in parts[-1].text
    assert max(browser.execute_script(bottom, part) for part in parts) < 667


def test_a_picture_that_a_phone_cuts_off_says_so(browser, on_a_phone):
    on_a_phone("tutorials/10_gradients")
    pictures = find_all(browser, ".shadowref-picture")
    cut = [find(p, "svg").rect["width"] > p.rect["width"] + 1 for p in pictures]
    assert any(cut)
    assert [cue.is_displayed() for cue in find_all(browser, ".picture-cue")] == cut


def test_a_phone_shows_the_chart_first_and_each_ratio_beside_its_name(
    browser, on_a_phone
):
    on_a_phone("performance")
    box = "return arguments[0].getBoundingClientRect()"
    assert browser.execute_script(box, find(browser, ".ratios .bar"))["bottom"] < 667
    table = find(browser, "#twenty-workloads .table-wrapper")
    name, ratio, *_ = find_all(table, "th")
    assert ratio.text == "ratio"
    assert browser.execute_script(box, ratio)["right"] <= 375
    assert find(browser, "#twenty-workloads .table-cue").is_displayed()
    browser.execute_script("arguments[0].scrollLeft = 300", table)
    assert browser.execute_script(box, name)["left"] >= 0
    assert browser.execute_script(box, ratio)["left"] < 0


@pytest.mark.parametrize("page", ["testing", "from-numpy", "detection", "performance"])
def test_a_sentence_in_a_table_has_a_phones_whole_width(page, browser, on_a_phone):
    on_a_phone(page)
    widths = browser.execute_script(
        """return [...document.querySelectorAll("td")]
            .filter((cell) => cell.textContent.length > 100)
            .map((cell) => cell.offsetWidth)"""
    )
    assert 300 < min(widths) <= max(widths) <= 375


def test_a_stacked_cell_is_named_by_its_column(browser, on_a_phone):
    on_a_phone("testing")
    _, *cells = find_all(find(browser, "#options tbody tr"), "td p")
    label = "return getComputedStyle(arguments[0], '::before').content"
    labels = [browser.execute_script(label, cell) for cell in cells]
    assert [re.search(r"\w+", text)[0] for text in labels] == ["default", "meaning"]


@pytest.mark.parametrize("page", [*GUIDES, *(f"tutorials/{t}" for t in TUTORIALS)])
def test_no_page_is_wider_than_a_phone(page, browser, on_a_phone):
    on_a_phone(page)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375
