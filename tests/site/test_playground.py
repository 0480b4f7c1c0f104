"""The playground shows what the reference computes, however it is driven."""

import contextlib
import io

import numpy as np
import pytest
from pointing import click, find, find_all, hover, press, tap
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

import shadowref as sr

READ_PAGE = """
    const root = arguments[0];
    const tensor = (figure) => {
        const cells = [...figure.querySelectorAll("button")];
        const having = (name) => cells.flatMap((c, n) => c.matches(name) ? [n] : []);
        return [figure.dataset.name, {
            title: figure.querySelector("figcaption").textContent,
            values: cells.map((cell) => Number(cell.textContent)),
            linked: having(".linked"),
            chosen: having(".chosen"),
        }];
    };
    return Object.fromEntries([...root.querySelectorAll("figure")].map(tensor));
"""


def shown(root):
    return root.parent.execute_script(READ_PAGE, root)


def choose(root, how=click, expression=None, **controls):
    if expression:
        Select(find(root, "select")).select_by_value(expression)
    for name, value in controls.items():
        how(find(root, f'fieldset[name="{name}"] input[value="{value}"] + span'))


def cells(root, name):
    return find_all(root, f'figure[data-name="{name}"] button')


def assert_as_the_reference(root):
    """Run the code that the page shows, and compare its values and its lit cells."""
    code, page, names = find(root, "pre").text, shown(root), {}
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    for name, tensor in page.items():
        assert tensor["title"] == f"{name} shape {names[name].shape}"
        values = names[name].numpy("reference").ravel()
        np.testing.assert_allclose(tensor["values"], values, atol=0.0501, rtol=0)
    result = code.splitlines()[-2].split()[0]
    assert printed.getvalue() == f"{names[result].numpy()}\n"
    (position,), e = page.pop(result)["chosen"], names[result]
    reads = e.explain(*np.unravel_index(position, e.shape)).reads
    assert reads.keys() <= {names[name] for name in page}
    for name, tensor in page.items():
        lit = [np.unravel_index(n, names[name].shape) for n in tensor["linked"]]
        assert lit == reads.get(names[name], []), name


@pytest.fixture
def root(browser, visit):
    visit("playground")
    return find(browser, ".playground")


def test_every_lesson_at_random_settings(root):
    rng, compared = np.random.default_rng(0), 0
    lessons = [option.text for option in find_all(root, "option")]
    for lesson in lessons * 2:
        choose(root, expression=lesson)
        for control in find_all(root, ".controls fieldset"):
            options = find_all(control, "label")
            click(options[rng.integers(len(options))])
        if shown(root):
            outputs = find_all(root, ".output button")
            hover(outputs[rng.integers(len(outputs))])
            assert_as_the_reference(root)
            compared += 1
    assert compared > len(lessons) == 12


@pytest.mark.parametrize(("select", "point"), [(click, hover), (tap, tap)])
def test_a_dilated_window_by_mouse_and_by_touch(root, select, point):
    choose(root, select, window=2, stride=3, padding=0, dilation=2, rounding="up")
    assert "stride=3, padding=0, dilation=2, ceil_mode=True" in find(root, "pre").text
    point(cells(root, "y")[1])  # rows 0 and 2, columns 3 and 5, of 6 columns
    assert shown(root)["y"]["title"] == "y shape (2, 2)"
    assert shown(root)["x"]["linked"] == [3, 5, 15, 17]
    point(cells(root, "x")[18])  # row 3 starts the window that rounding up keeps
    assert shown(root)["y"]["linked"] == [2]
    point(cells(root, "x")[7])
    assert find(root, ".reads").text.endswith("is read by 0 elements of y.")


def test_by_keyboard_while_the_mouse_rests_on_a_cell(root, browser):
    choose(root, rounding="down")
    hover(cells(root, "x")[0])
    press(browser, Keys.ARROW_RIGHT)
    assert "ceil_mode=True" in find(root, "pre").text
    press(browser, Keys.TAB, Keys.TAB)
    (start,) = shown(root)["y"]["chosen"]
    press(browser, Keys.ARROW_DOWN, Keys.ARROW_LEFT)
    assert shown(root)["y"]["title"] == "y shape (3, 4)"
    assert shown(root)["y"]["chosen"] == [start + 3]
    assert_as_the_reference(root)


def test_a_causal_mask_hides_later_values(root):
    choose(root, expression="Attention", mask="causal")
    hover(cells(root, "y")[5])  # row 2, column 1
    assert shown(root)["v"]["linked"] == [1, 3, 5]


def test_a_window_reads_the_last_tokens_from_their_pages(root):
    choose(root, expression="A sliding window over pages", length=5, window=3)
    # Tokens 2 and 3 are in the table's second page, which is page 0, and 4 in page 2.
    assert shown(root)["v"]["linked"] == [0, 1, 4]


def test_a_large_element_spoils_only_its_own_block(root):
    choose(root, expression="Block quantisation", block=4, format="int4")
    assert shown(root)["y"]["values"] == [0.3, -1.2, 0.9, 2.1, 0, 0, 0, 28]


@pytest.mark.parametrize("is_served", [False, True])
def test_back_shows_the_readers_settings_with_their_picture(
    is_served, browser, visit, served
):
    def go(page):
        return browser.get(f"{served}/{page}.html") if is_served else visit(page)

    go("playground")
    choose(find(browser, ".playground"), expression="Average pool", window=2, stride=3)
    # With such a listener the browser builds the page again, and cannot just thaw it.
    browser.execute_script("addEventListener('unload', () => {})")
    go("index")
    browser.back()
    root = find(browser, ".playground")
    ticked = [radio.get_attribute("value") for radio in find_all(root, "input:checked")]
    assert ticked[:2] == ["2", "3"]
    assert find(root, "option:checked").text == "Average pool"
    assert "avg_pool(x, (2, 2), stride=3" in find(root, "pre").text
    assert_as_the_reference(root)


def test_the_button_copies_the_code(root, browser):
    click(find(root, ".copy"))
    browser.execute_script(
        "arguments[0].append(document.createElement('textarea'))", root
    )
    find(root, "textarea").send_keys(Keys.CONTROL, "v")
    assert find(root, "textarea").get_attribute("value") == find(root, "pre").text


def test_a_phones_first_screen_has_the_picture(browser, on_a_phone):
    on_a_phone("playground")
    bottom = "return arguments[0].getBoundingClientRect().bottom"
    assert browser.execute_script(bottom, find(browser, "figure.input")) < 667


def test_a_window_that_does_not_fit_shows_the_librarys_error(root):
    choose(root, window=4, dilation=2, padding=0)
    with pytest.raises(sr.ShapeError) as error:
        exec(find(root, "pre").text, {})
    assert find(root, ".refusal").text == f"ShapeError: {error.value}"


@pytest.mark.parametrize(
    "page",
    [
        "02_index_arithmetic",
        "03_pooling",
        "04_convolution",
        "10_gradients",
        "12_attention",
        "15_quantisation",
        "16_decoding",
    ],
)
def test_it_is_embedded_in_the_tutorials(page, browser, visit):
    visit(f"tutorials/{page}")
    embedded = find_all(browser, ".playground")
    assert embedded
    for root in embedded:
        assert_as_the_reference(root)
