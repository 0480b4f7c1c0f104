"""A browser on the built site. `make test-site` builds that, and then runs these.

SHADOWREF_BROWSER=firefox tries Firefox. The browser's driver must be on PATH.
"""

import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest
from selenium import webdriver

SITE = Path(__file__).parents[2] / "docs/_build/html"
#: The site must work offline, and so should the browser.
CHROMIUM_FLAGS = """headless disable-gpu disable-quic no-first-run disable-sync
    disable-background-networking disable-component-update
    force-prefers-reduced-motion"""


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"the browser tests need {names[0]} on PATH"
    return found


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium-browser", "google-chrome")
    for flag in CHROMIUM_FLAGS.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox", "firefox-esr")
    options.add_argument("-headless")
    options.set_preference("ui.prefersReducedMotion", 1)
    return webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))


@pytest.fixture(scope="session")
def _driver():
    name = os.environ.get("SHADOWREF_BROWSER", "chromium")
    with {"chromium": chromium, "firefox": firefox}[name]() as driver:
        driver.implicitly_wait(5)
        yield driver


@pytest.fixture
def browser(_driver):
    _driver.set_window_size(1300, 1100)
    return _driver


@pytest.fixture
def visit(browser):
    """Opens a page from disk, as a reader with no server does."""
    browser.get("about:blank")  # a reload would keep the last test's settings
    return lambda page: browser.get((SITE / f"{page}.html").as_uri())


@pytest.fixture(scope="session")
def served():
    """The site's address on a server, which search needs for its snippets."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=SITE)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def on_a_phone(browser, served):
    """Opens a page in a frame of a phone's size, since no window can be as narrow."""

    def visit(page):
        browser.get(f"{served}/_static/site.css")
        browser.execute_async_script(
            """const [address, done] = arguments;
            const frame = document.createElement("iframe");
            frame.style = "position:fixed; inset:0; width:375px; height:667px";
            frame.style.border = 0;
            Object.assign(frame, {src: address, onload: () => done()});
            document.body.append(frame);""",
            f"{served}/{page}.html",
        )
        browser.switch_to.frame(0)

    yield visit
    browser.switch_to.default_content()
