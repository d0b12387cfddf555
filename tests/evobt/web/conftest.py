"""The real server, and a real browser that allows no console error.

The page's security policy makes an error of any request to the outside.
"""

import shutil

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from evobt.web.choices import FILE
from tests.evobt.web.serving import App, AppProcess

PATIENCE = 60_000  # milliseconds. A first backtest compiles, perhaps on a busy machine.
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
# Loading Plotly and drawing are most of a page's work. This only keeps what would have been drawn.
_NO_DRAWING = """
window.Plotly = { react: (chart, data, layout) => Object.assign(chart, { data, layout, on() {} }) };
"""


@pytest.fixture(scope="module")
def start_app(tmp_path_factory):
    """Starts a server, in an empty folder unless one is given."""
    started, patch = [], pytest.MonkeyPatch()

    def start(folder=None, *, environment=None, process=False):
        folder = folder or tmp_path_factory.mktemp("app")
        environment = {"EVOBT_DEVICE": "cpu"} | (environment or {})
        for name, value in () if process else environment.items():
            patch.setenv(name, value)
        started.append(AppProcess(folder, environment) if process else App(folder))
        return started[-1]

    yield start
    for each in started:
        each.stop()
    patch.undo()


@pytest.fixture(autouse=True)
def _work_in_the_apps_folder(request, _work_in_an_empty_folder, monkeypatch):
    if "app" in request.fixturenames and type(app := request.getfixturevalue("app")) is App:
        monkeypatch.chdir(app.folder)


@pytest.fixture(scope="module")
def app(start_app):
    """One server for a module's tests. A module may define its own."""
    return start_app()


@pytest.fixture(scope="package")  # no wider, since Playwright's event loop occupies the thread
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        # The first builds no window for each test. With neither, Playwright takes its own.
        path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        try:
            chromium = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        except Error as error:
            remedy = "Put chromium on PATH, or run: playwright install chromium"
            pytest.fail(f"These tests need Chromium. {remedy}\n{error}", pytrace=False)
        yield chromium
        chromium.close()


@pytest.fixture
def context(browser, app):
    """With no choices made, and no outcome waiting."""
    faults = []

    def on_line(line):
        if line.type == "error" and "net::ERR_" not in line.text:  # some tests cut the connection
            faults.append(line.text)

    (app.folder / FILE).unlink(missing_ok=True)
    for task in app.get("tasks"):
        app.post(f"tasks/{task['id']}/seen")
    context = browser.new_context(
        base_url=app.url, viewport={"width": 1280, "height": 800}, reduced_motion="reduce"
    )
    context.set_default_timeout(PATIENCE)
    context.on("console", on_line)
    context.on("weberror", lambda fault: faults.append(str(fault.error)))
    yield context
    context.close()
    assert not faults


@pytest.fixture
def page(context):
    """Go to a screen with `page.goto("/#/data")`. A chart has its `data`, and is not drawn."""
    context.add_init_script(_NO_DRAWING)
    return context.new_page()


@pytest.fixture
def drawn_page(context):
    """With the real Plotly."""
    return context.new_page()
