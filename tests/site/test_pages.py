"""The pictures, the search, the folded solutions and the layout on a phone."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from pointing import click, find, find_all, hover, press, tap
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

import shadowref as sr

ROOT = Path(__file__).parents[2]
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


def test_a_result_lands_with_its_title_in_view(browser, served):
    browser.get(search(browser, served, "UnPoolingExp")[0].get_attribute("href"))
    top = "return document.querySelector('h1').getBoundingClientRect().top"
    assert browser.current_url.endswith("#shadowref.UnPoolingExp")
    assert browser.execute_script(top) >= 0


def test_snippets_leave_out_the_diagrams(browser, served):
    search(browser, served, "pool")
    html = (ROOT / "docs/_build/html/reference/api/PoolingExp.html").read_text("utf-8")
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


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_downloaded_notebook_has_no_sphinx_markup(name):
    path = max(ROOT.glob(f"docs/_build/html/_downloads/*/{name}.ipynb"))
    cells = json.loads(path.read_text("utf-8"))["cells"]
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
    assert [cue.is_displayed() for cue in find_all(browser, ".scroll-cue")] == cut


@pytest.mark.parametrize("page", ["playground", *(f"tutorials/{t}" for t in TUTORIALS)])
def test_no_page_is_wider_than_a_phone(page, browser, on_a_phone):
    on_a_phone(page)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375
