"""The real server, and a real browser that allows no console error and no outside request."""

import shutil

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.evobt.web.serving import App

PATIENCE = 60_000  # milliseconds. A first backtest compiles, perhaps on a busy machine.
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def start_app(tmp_path_factory):
    """Starts a server, in an empty folder unless one is given."""
    started = []

    def start(folder=None, *, environment=None):
        started.append(App(folder or tmp_path_factory.mktemp("app"), environment=environment))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture(scope="module")
def app(start_app):
    """One server for a module's tests. A module may define its own."""
    return start_app()


@pytest.fixture(scope="module")  # no wider, since Playwright's event loop occupies the thread
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        path = shutil.which("chromium")  # without it, Playwright takes the one that it installed
        try:
            chromium = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        except Error as error:
            remedy = "Put chromium on PATH, or run: playwright install chromium"
            pytest.fail(f"These tests need Chromium. {remedy}\n{error}", pytrace=False)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser, app):
    """Go to a screen with `page.goto("/#/data")`."""
    faults = []

    def on_request(request):
        if not request.url.startswith((f"{app.url}/", f"blob:{app.url}/", "data:")):
            faults.append(f"outside request: {request.url}")

    context = browser.new_context(base_url=app.url, viewport={"width": 1366, "height": 768})
    context.set_default_timeout(PATIENCE)
    context.on("request", on_request)
    context.on("console", lambda line: line.type == "error" and faults.append(line.text))
    context.on("weberror", lambda fault: faults.append(str(fault.error)))
    yield context.new_page()
    context.close()
    assert not faults
