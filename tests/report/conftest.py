"""A real Chromium, whose pages may not log, fail or ask the network for anything."""

import shutil
from pathlib import Path

import pytest

# The shell is the same engine without the windows around it, and opens a page in a third of the time.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if program is None:
        pytest.skip("there is no Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        no_gpu = ["--disable-gpu", "--disable-software-rasterizer"]  # emulating one is slower than drawing without
        yield driver.chromium.launch(executable_path=program, args=["--disable-background-networking", *no_gpu])


@pytest.fixture
def visit(browser):
    faults, contexts = [], []

    def open_page(path, **options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1200, "height": 1400}, **options}))
        page, address = contexts[-1].new_page(), Path(path).resolve().as_uri()
        page.set_default_timeout(20_000)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda sent: sent.url == address or sent.url.startswith("data:") or faults.append(sent.url))
        page.goto(address)
        if page.locator("#explorer").count() and options.get("java_script_enabled", True):
            page.wait_for_selector("body[data-ready]")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
