"""The Strategy and Search screens: what they show is what runs, and it is the library's search."""

import json
import re
import time

import pandas as pd
import pytest
from playwright.sync_api import expect

import evobt
from backtest.metrics import format_metric
from evobt.api.discover import DEFAULTS
from evobt.api.repeat import repeat_words
from evobt.cli import main
from optimizer.storage.schema import read_run
from tests.evobt.web.pages import (
    TINY,
    beside,
    enter,
    fact,
    field,
    figure,
    fill_in,
    go,
    hold,
    press,
    tab,
)
from tests.evobt.web.serving import RefusedError

SMALL = {"population": "16", "seed": "5", "min_trades": "1"}
LOUD = """\
from pathlib import Path
from strategy.builtin import EmaCross

Path("was_run").touch()

class Mine(EmaCross):
    \"""My own <b>cross</b>.\"""
"""
DIP = """
from evobt import Duration, Int, Long, Strategy
from depths import DEPTH


class Dip(Strategy):
    window = Int(10, 60, default=20)
    hold = Duration("2d", "20d", default="5d")

    def rules(self, bars):
        return Long(enter=bars.close.zscore(self.window) < -DEPTH, max_bars=self.hold)
"""


def settle(app, *states):
    """The search, once it waits for an order or is over."""
    deadline = time.monotonic() + 120
    while (search := app.get("search/state"))["state"] not in (states or ("paused",)):
        assert search["state"] != "failed", search["error"]
        assert time.monotonic() < deadline, search
        time.sleep(0.05)
    return search


def order(app, action, *states):
    app.post(f"search/orders/{action}", name=app.get("search/state")["name"])
    return settle(app, *states)


def begin(app, strategy="ema_cross", **asked):
    app.post("search/start", {"setup": {"strategy": strategy}, "options": SMALL | asked})
    return app.folder / "runs" / settle(app)["name"]


def trials(folder):
    return pd.read_parquet(folder / "trials.parquet")


def unbroken(generations):
    return evobt.optimize("ema_cross", population=16, seed=5, min_trades=1, generations=generations)


@pytest.fixture(autouse=True)
def _leave_no_search(app):
    yield
    if (search := app.get("search/state")) and search["state"] in ("paused", "running"):
        order(app, "leave", "left")


@pytest.fixture
def dip(app):
    """A strategy that imports a module, chosen on daily bars."""
    (app.folder / "depths.py").write_text("DEPTH = 1.5\n")
    (file := app.folder / "dip.py").write_text(DIP)
    (app.folder / ".env").unlink(missing_ok=True)
    return file


def returned(file, **params):
    total = evobt.backtest(file, "demo:sp500", params=params).metrics["total_return"]
    return format_metric("total_return", total)


def test_a_backtest_is_of_the_file_and_the_values_on_show(app, page, dip):
    app.choose("dip.py", series=["demo:sp500"])
    page.goto("/#/strategy")
    press(page, "Backtest")
    expect(figure(page, "Total return")).to_have_text(before := returned(dip))

    dip.write_text(DIP.replace("default=20", "default=30"))
    dip.with_name("depths.py").write_text("DEPTH = 1.0\n")
    press(page, "Backtest")
    expect(page.get_by_label("window value")).to_have_value("30")
    expect(fact(page, "Parameters")).to_have_text("window = 30, hold = 5")
    expect(figure(page, "Total return")).to_have_text(after := returned(dip))
    assert after != before

    # A reply that comes after an edit, or after another pick, is not shown under the new values.
    edit, pick = page.get_by_label("window value"), page.get_by_role("radio", name="ema_cross")
    for meanwhile in (lambda: edit.fill("40"), pick.check):
        arrived = hold(page, "strategy/backtest")
        press(page, "Backtest")
        late = arrived()
        meanwhile()
        with page.expect_response("**/strategy/backtest"):
            late.continue_()
        expect(page.locator("[aria-busy]")).to_have_count(0)
        expect(page.locator(".backtest")).to_have_count(0)


def test_ranges_and_pins_outlast_another_strategy_and_other_bars(app, page, dip):
    app.choose("dip.py", series=["demo:sp500"])
    page.goto("/#/strategy")
    page.get_by_label("window low").fill("500")
    page.keyboard.press("Tab")
    expect(page.locator(".faulty + tr")).to_contain_text("window runs from 500 down to 60")
    page.get_by_label("window low").fill("15")
    page.get_by_label("hold value").fill("3")
    page.get_by_label("Pin hold").check()
    for name in ("ema_cross", "dip.py"):
        page.get_by_role("radio", name=name).check()
    expect(page.get_by_label("window low")).to_have_value("15")

    go(page, "Data")
    page.get_by_title("demo:edge", exact=True).click()
    go(page, "Strategy")
    expect(page.get_by_label("Pin hold")).to_be_checked()
    expect(page.get_by_label("hold value")).to_have_value("3d")
    # The notice that these bars are simulated covers nothing, also after an edit.
    with page.expect_response("**/strategy/load"):
        page.get_by_label("window high").fill("50")
        page.keyboard.press("Tab")
    expect(page.locator("details.finding")).to_contain_text("are simulated")
    expect(page.locator(".message")).to_have_count(0)
    page.get_by_role("link", name="Next: Search").click()
    expect(fact(page, "Searched")).to_have_text("window 15 to 50; hold pinned at 288")


@pytest.mark.not_on_windows("SIGINT for one process")
def test_neither_a_second_tab_nor_a_restart_changes_what_a_page_runs(app, page, dip):
    app.choose("dip.py", series=["demo:sp500"])
    page.goto("/#/strategy")
    page.get_by_label("window value").fill("33")
    with page.expect_response("**/strategy/load"):
        page.get_by_label("Pin window").check()
    folder = begin(app, generations="1000000")  # as from any tab
    order(app, "step")

    other = page.context.new_page()
    other.goto("/#/data")
    other.get_by_title("demo:noise", exact=True).click()
    go(other, "Strategy")
    expect(other.get_by_label("Pin window")).to_be_checked()  # a new tab starts from the latest
    other.get_by_role("radio", name="breakout").check()
    go(other, "Search")
    expect(figure(other, "Generation")).to_contain_text("2 of")

    app.stop()
    expect(page.locator("#offline")).to_be_visible()
    app.start()
    expect(page.locator("#offline")).to_be_hidden()
    expect(other.locator("h1 .badge")).to_have_text("No longer under way")
    other.close()
    assert app.get("choices")["choices"]["genes dip.py"] == {"window": {"value": "33", "pin": True}}

    press(page, "Backtest")
    expect(figure(page, "Total return")).to_have_text(returned(dip, window=33))
    page.reload()
    page.get_by_role("link", name="Next: Search").click()
    fill_in(page, TINY)
    press(page, "Initialize population")
    expect(page.get_by_text("Dip on demo:sp500")).to_be_visible()
    run = read_run(app.folder / "runs" / order(app, "stop", "finished")["name"])
    assert (run.source, run.params["window"]) == ("demo:sp500", 33)

    # The search that the restart broke off goes on to the result that it would have had.
    for total in (3, 5):
        app.post("search/resume", {"name": folder.name, "generations": str(total)})
        search = order(app, "run", "finished")
        pd.testing.assert_frame_equal(trials(folder), unbroken(total).trials)
    assert any("extended after its out-of-sample" in text for text in search["notices"])


def test_the_form_gives_way_to_newer_settings_and_starts_nothing_that_it_does_not_show(
    app, page, dip
):
    app.choose("dip.py", series=["demo:sp500"])
    page.goto("/#/search/new")
    for label, text, words in (
        ("Population", "many", "“Population” must be a whole number"),
        ("Limits", "sharp>1", "sharpe"),
        ("Hold-out", "2", "“Hold-out” must be"),
    ):
        enter(field(page, label), text)
        expect(beside(page, label)).to_contain_text(words)
        field(page, label).fill("")
    fill_in(page, {"Population": "12", "Seed": "4"})
    go(page, "Settings")
    enter(field(page, "Population"), "48")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    page.goto("/#/search/new")
    expect(field(page, "Seed")).to_have_value("4")
    expect(field(page, "Population")).to_have_value("")
    expect(field(page, "Population")).to_have_attribute("placeholder", "48")

    before = len(app.get("runs")["runs"])
    dip.write_text(DIP.replace("10, 60", "10, 90"))
    press(page, "Initialize population")
    expect(page.get_by_role("alert")).to_contain_text("so nothing was started")
    expect(fact(page, "Searched")).to_contain_text("window 10 to 90")
    assert len(app.get("runs")["runs"]) == before


def test_a_search_outlasts_a_lost_connection_and_the_page_until_it_is_stopped(app, page):
    app.choose("seller_exhaustion", series=["demo:edge"])  # whose candidates never run out
    page.goto("/#/search/new")
    fill_in(page, TINY | {"Generations": "1000000"})
    press(page, "Initialize population")
    expect(figure(page, "Generation")).to_contain_text("1 of")
    hold(page, "search/state")().abort()
    page.keyboard.press("s")
    expect(figure(page, "Generation")).to_contain_text("2 of")
    name, state = app.get("search/state")["name"], page.locator("h1 .badge")
    with pytest.raises(RefusedError, match="The search another is not under way"):
        app.post("search/orders/stop", name="another")
    page.reload()
    press(page, "Run")
    expect(state).to_have_text("Running")
    page.keyboard.press("p")
    expect(state).to_have_text("Paused")
    done = app.get("search/state")["snapshot"]["generation"]
    press(page, "Stop")
    expect(page).to_have_url(re.compile(f"#/result/{name}$"))
    expect(page.locator(".command")).to_contain_text(f"--generations {done} ")

    # A refused extension stays on its own form.
    page.goto(f"/#/search/resume/{name}")
    enter(field(page, "Generations"), "1")
    expect(page.get_by_role("alert")).to_contain_text("generations")
    expect(page.get_by_role("heading", name="Extend this run")).to_be_visible()
    enter(field(page, "Generations"), str(done + 2))
    press(page, "Step")
    expect(figure(page, "Generation")).to_have_text(f"{done + 1:,} of {done + 2:,}")
    press(page, "Set aside")
    expect(state).to_have_text("Set aside")


def test_a_search_says_why_it_ended_and_stop_always_ends_it(app, page, dip):
    app.choose("dip.py", series=["demo:sp500"])
    page.goto("/#/search/new")
    fill_in(page, TINY | {"Fewest trades": "1000000", "Generations": "50", "Seed": "1"})
    press(page, "Initialize population")
    press(page, "Stop")
    expect(page.get_by_role("alert")).to_contain_text("“Fewest trades”")
    expect(page.get_by_role("link", name="Resume")).to_be_visible()
    page.get_by_role("link", name="New search").click()
    fill_in(page, {"Fewest trades": "1", "Patience": "1"})
    press(page, "Initialize population")
    press(page, "Run")
    expect(page.get_by_text("It stopped early: ended by patience")).to_be_visible()
    page.get_by_role("link", name="Next: Result").click()
    expect(fact(page, "Early end")).to_contain_text("Ended by patience")


def test_a_discovery_is_the_librarys_and_its_winner_becomes_a_strategy(app, page, dip):
    app.choose(series=["demo:sp500"])
    page.goto("/#/strategy")
    page.get_by_role("radio", name="Discover rules").check()
    kinds = page.get_by_role("group", name="Kinds of condition")
    for box in kinds.get_by_role("checkbox").all():
        box.evaluate("box => box.checked = false")
    kinds.get_by_label("Trend").dispatch_event("change")
    expect(beside(page, "Kinds of condition")).to_contain_text("nothing to build rules from")
    kinds.get_by_label("Momentum").check()
    page.get_by_label("Both, mirrored").uncheck()
    field(page, "Most conditions").select_option("1")
    page.get_by_role("link", name="Next: Search").click()
    expect(fact(page, "Searched")).to_have_text("Rules: long or short, with up to 1 of momentum")
    expect(field(page, "Population")).to_have_attribute("placeholder", str(DEFAULTS["population"]))
    fill_in(page, {"Population": "16", "Seed": "3"})
    press(page, "Initialize population")
    asked = {"families": "momentum", "side": "long,short", "max_conditions": 1, "seed": 3}
    wanted = evobt.discover("demo:sp500", **asked, population=16, generations=1, device="cpu")
    winner = wanted.strategies[0]
    expect(page.locator(".rule")).to_have_text(winner.rule)
    press(page, "Stop")
    expect(page.locator(".figures .rule")).to_have_text(winner.rule)
    expect(page.locator(".figures")).to_contain_text("Winner")
    expect(page.locator(".figures")).not_to_contain_text("Defaults")
    tab(page, "Strategies")
    expect(page.locator(".rule")).to_have_text([each.rule for each in wanted.strategies])
    page.get_by_role("button", name="Open as a strategy").first.click()
    press(page, "Backtest")
    expect(figure(page, "Total return")).to_have_text(returned(winner.strategy))


def test_nothing_starts_on_instruments_that_the_form_has_not_shown(app):
    terms, setup = app.folder / "terms.toml", {"bars": {"instruments": "terms.toml"}}
    terms.write_text('["*"]\nlot = 1')
    seen = app.post("search/options", setup)["seen"]
    terms.write_text('["*"]\nlot = 100')
    with pytest.raises(RefusedError, match="have changed"):
        app.post("search/start", {"setup": setup | {"seen": seen}})


def test_listing_runs_no_file_and_picking_does(app):
    (app.folder / "was_run").unlink(missing_ok=True)
    (app.folder / "mine.py").write_text(LOUD)
    (app.folder / "script.py").write_text("print('no strategy')")
    listed = {each["name"]: each["summary"] for each in app.get("strategy/choices")["files"]}
    assert (listed["mine.py"], "script.py" in listed) == ("My own <b>cross</b>.", False)
    assert not (app.folder / "was_run").exists()
    assert app.post("strategy/load", {"strategy": "mine.py"})["name"] == "Mine"
    assert (app.folder / "was_run").exists()


@pytest.mark.parametrize(
    ("genes", "options", "words"),
    [
        ({"fast": {"value": "soon", "pin": True}}, {}, "fast must be a whole number"),
        ({"slow": {"high": "2000000"}}, {}, "the limit is 1,000,000"),
        ({}, {"population": "100001"}, "“Population” must be .*from 2 to 100,000"),
    ],
)
def test_mistakes_are_refused_in_the_librarys_words(app, genes, options, words):
    setup = {"strategy": "ema_cross", "genes": genes}
    with pytest.raises(RefusedError, match=words):
        app.post("search/start", {"setup": setup, "options": options})


def test_the_hold_out_is_hidden_until_stop_and_the_command_repeats_the_run(app):
    folder = begin(app, generations="50", objective="sharpe,max_drawdown")
    assert order(app, "step")["snapshot"]["generation"] == 2
    for route in ("figures", "charts", "trades", "heatmap-choices"):
        with pytest.raises(RefusedError, match=r"resume|running|under way"):
            app.get(f"result/{route}", run=folder.name)
    answers = [
        app.get(path, name=folder.name) for path in ("search/state", "search/charts", "runs")
    ]
    sent = json.dumps([*answers, app.get("result/run", run=folder.name)])

    assert not (folder / "report.html").exists()
    order(app, "stop", "finished")
    assert (folder / "report.html").exists()
    stored = json.loads((folder / "run.json").read_text())
    assert repr(stored["holdout"]["metrics"]["max_drawdown"])[:10] not in sent
    assert any("simulated" in text for text in stored["notices"])
    again = app.folder / "again"
    assert main([*repeat_words(read_run(folder)), "--out", str(again)]) == 0
    pd.testing.assert_frame_equal(trials(again), trials(folder))
    assert read_run(again).params == read_run(folder).params


def test_a_new_acceleration_takes_the_next_step_and_changes_no_result(app):
    (app.folder / "edited.py").write_text(LOUD)
    folder, settings = begin(app, "edited.py", generations="4"), app.folder / ".env"
    (app.folder / "edited.py").write_text("half an edit")
    assert settle(app)["snapshot"]["rate"] > 0
    try:
        settings.write_text("EVOBT_WORKERS=none\n")
        assert "“Workers” (line 1 of .env)" in order(app, "step")["error"]
        settings.write_text("EVOBT_WORKERS=2\n")
        assert order(app, "step")["snapshot"]["workers"] == 2
    finally:
        settings.unlink()
    assert order(app, "run", "finished")["snapshot"]["workers"] == 1
    pd.testing.assert_frame_equal(trials(folder), unbroken(4).trials)
