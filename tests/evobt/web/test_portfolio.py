"""A portfolio in the app and in a report: the account's figures, and each symbol's candles."""

import csv
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import evobt
from backtest.metrics import format_metric
from backtest.plots.contributions import MOST_SYMBOLS
from backtest.tables import describe_account
from evobt.cli import main
from evobt.reports.charts import MOST_MEMBERS
from optimizer.storage.schema import read_run
from tests.evobt.web import pages
from tests.evobt.web.pages import beside, enter, fact, field, fill_in, go, press, tab
from tests.evobt.web.serving import RefusedError, bars
from tests.evobt.web.test_report import body as whole_body

pytestmark = [pytest.mark.not_on_windows("such file names"), pytest.mark.usefixtures("few_draws")]

HOSTILE = "=<img src=x onerror=alert(1)>$"
NAMES = [HOSTILE, "A", "B", "late"]
TINY = {"population": 8, "generations": 2, "min_trades": 1, "workers": 1, "device": "cpu"}
STRATEGIES = """
from evobt import Add, Int, Long, Portfolio, Strategy, trade


class Trend(Strategy):
    window = Int(10, 60, default=20)

    def rules(self, bars):
        mean = bars.close.sma(self.window)
        return Long(enter=bars.close > mean, exit=bars.close < mean)


class Named(Strategy):
    def rules(self, bars):
        enter, add = {"<img src=x>": bars.close.rsi(3) < 30}, Add(when=trade.profit < 0)
        return Long(enter, exit={"stale": trade.bars > 5}, trail=bars.atr(5), add=add, size=0.3)


class Leaders(Strategy):
    window = Int(10, 60, default=20)

    def rules(self, bars):
        rank = bars.close.roc(self.window).cross_rank()
        return Portfolio(Long(enter=rank <= 1, exit=rank > 2), max_positions=2)
"""


def write_universe(folder, names, length=700):
    """Stretches of one series on the same dates."""
    whole = evobt.load("demo:sp500")
    folder.mkdir()
    for number, name in enumerate(names):
        own = whole.iloc[137 * number :].iloc[:length].set_axis(whole.index[-length:])
        own.iloc[200 if name == "late" else 0 :].to_csv(folder / f"{name}.csv")
    (folder.parent / "own.py").write_text(STRATEGIES)


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    write_universe(far := tmp_path_factory.mktemp("elsewhere") / "bars", NAMES)
    return far


@pytest.fixture(scope="module")
def app(start_app, tmp_path_factory, elsewhere):
    folder = tmp_path_factory.mktemp("account")
    write_universe(folder / "bars", NAMES)
    shutil.copytree(folder / "bars", folder / "leaky")

    def search(name, **given):
        evobt.optimize(
            f"{folder}/own.py:Leaders", **TINY, **given, seed=1, out=folder / "runs" / name
        )

    search("account", universe=folder / "bars")
    search("far-universe", universe=elsewhere)
    search("far-member", data=[str(folder / "bars/A.csv"), str(elsewhere / "B.csv")])
    search("leaky", universe=folder / "leaky")
    (folder / "leaky/B.csv").unlink()
    (folder / "leaky/B.csv").symlink_to(elsewhere / "B.csv")
    return start_app(folder, environment={"EVOBT_WORKERS": "1", "EVOBT_DEVICE": "cpu"})


def backtest(app, strategy, *series, **more):
    setup = {"strategy": f"own.py:{strategy}", "bars": bars(*series, **more)}
    made = app.post("strategy/backtest", setup)
    return app.get("result/figures", **made), app.get("result/trades", **made)


def body(path):
    """Without the exact values of rounded cells."""
    return re.sub(r' title="[^"]*"', "", whole_body(path))


def total_return(figures):
    return format_metric("total_return", figures["metrics"]["total_return"])


def test_a_run_shows_the_account_and_a_trade_brings_up_its_symbol(app, page):
    held = read_run(app.folder / "runs/account").figures()["holdout"]
    page.goto("/#/result/account")
    expect(page.get_by_role("heading", name="Out-of-sample bars of the account")).to_be_visible()
    expect(page.get_by_text(f"Out-of-sample: {describe_account(held)}")).to_be_visible()
    expect(page.locator(".figures .stats dd").first).to_have_text(total_return(held))
    drawn = "chart => chart.redraw().then(() => JSON.stringify([chart.data, chart.layout]))"
    for name in ("contribution", "Positions over time"):
        assert '"late"' in page.get_by_role("figure", name=name).evaluate(drawn)

    tab(page, "Trades")
    symbol = page.get_by_role("combobox", name="Symbol")
    with page.expect_response(re.compile(r"result/price\?.*symbol=late")):
        symbol.select_option("late")
    page.locator(".trades tbody tr").filter(has_text=HOSTILE).first.click()
    expect(page.get_by_text(f"long {HOSTILE} from")).to_be_visible()
    expect(symbol).to_have_value(HOSTILE)
    expect(page.locator("main img")).to_have_count(0)


def test_the_trades_show_their_names_as_text_and_their_adds(app, page):
    app.choose("own.py:Named", series=["working:bars/A.csv"])
    page.goto("/#/strategy")
    press(page, "Backtest")
    tab(page, "Trades")
    for text in ("Entry name", "<img src=x>", "signal: stale", "trailing stop", "Average entry"):
        expect(page.locator(".trades")).to_contain_text(text)
    fills = evobt.backtest(f"{app.folder}/own.py:Named", app.folder / "bars/A.csv").fills
    marks = "chart => chart.redraw().then(() => chart.data.filter(each => each.mode == 'markers'))"
    drawn = [y for each in page.locator(".prices .chart").evaluate(marks) for y in each["y"]]
    assert sorted(drawn) == pytest.approx(sorted(fills["price"]))
    assert "add" in set(fills["kind"])
    expect(page.locator("main img")).to_have_count(0)


def test_a_universe_and_its_slots_are_chosen_in_the_page(app, page):
    app.choose("own.py:Trend")
    page.goto("/#/data")
    page.get_by_role("button", name="bars 4 files").click()
    page.get_by_label("Member shown").select_option("late")
    expect(page.get_by_role("figure", name="Preview of the bars")).to_be_visible()
    enter(field(page, "Max positions"), "2.5")
    expect(beside(page, "Max positions")).to_contain_text("must be a whole number")
    field(page, "Max positions").fill("3")
    page.goto("/#/search/new")
    expect(fact(page, "Bars")).to_contain_text("in one account of 3 slots")
    fill_in(page, pages.TINY)
    press(page, "Initialize population")
    expect(page.get_by_text("A, B, late in one account")).to_be_visible()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Out-of-sample: 3 slots")).to_be_visible()


def test_a_choice_of_symbol_changes_only_the_candles(app):
    whole, own = (app.get("result/trades", run="account", **more) for more in ({}, {"symbol": "A"}))
    assert whole["members"] == NAMES
    assert own["price"]["symbol"] == "A"
    closes = pd.read_csv(app.folder / "bars/A.csv")["close"]
    assert own["price"]["data"][0]["close"][-1] == pytest.approx(closes.iloc[-1])
    assert whole | {"price": None} == own | {"price": None}
    figures = app.get("result/figures", run="account")
    assert figures == app.get("result/figures", run="account", symbol="A")
    assert {row[0] for row in figures["account"]["rows"][1:]} == {*NAMES, "All"}
    with pytest.raises(RefusedError, match="no symbol 'portfolio'"):
        app.get("result/price", run="account", symbol="portfolio")


def test_the_charts_of_a_run_end_where_its_stored_figures_do(app):
    run, chart = read_run(app.folder / "runs/account"), app.get("result/charts", run="account")
    ends = [each["y"][-1] / run.costs.capital - 1 for each in chart["equity"]["data"][:8:2]]
    stored = [
        own[w]
        for own in (run.figures()["buy_and_hold"], run.figures())
        for w in ("train", "holdout")
    ]
    assert ends == pytest.approx([each["metrics"]["total_return"] for each in stored], abs=1e-12)


def test_the_report_of_a_replay_has_the_runs_own_buy_and_hold(app):
    run = read_run(app.folder / "runs/account")
    assert main(["backtest", "--run", str(run.folder), "--report", "replay.html"]) == 0
    stored, page = run.figures(), body("replay.html")
    for window in ("train", "holdout"):
        own, held = total_return(stored[window]), total_return(stored["buy_and_hold"][window])
        assert f"Total return</td><td>{own}</td><td>{held}</td>" in page


def test_a_run_is_downloaded_validated_and_extended(app):
    shutil.copytree(app.folder / "runs/account", app.folder / "runs/copy")

    def download(file):
        return app.http.post(f"/api/runs/download?run=copy&file={file}", json={}).text

    symbols = {row["symbol"] for row in csv.DictReader(download("trades.csv").splitlines())}
    assert symbols == {f"'{HOSTILE}", *NAMES[1:]}
    task = app.post("result/validate", {"run": "copy", "permutations": 1, "folds": 1})
    assert app.outcome(task)["error"] is None
    found = app.get("result/validation", run="copy")
    assert f"Verdict: {found['validation']['verdict']}" in (report := download("report.html"))
    assert "Figures of the account" in report
    app.post("search/resume", {"name": "copy", "generations": "3"})
    app.post("search/orders/run", name="copy")
    state = app.wait_for("search/state", lambda s: s["state"] == "finished" or s["error"])
    assert (state["error"], state["snapshot"]["symbols"]) == (None, NAMES)


@pytest.mark.parametrize("name", ["far-universe", "far-member", "leaky"])
def test_a_run_whose_symbols_lie_elsewhere_shows_only_its_figures(app, name):
    assert app.get("result/figures", run=name)["account"]["rows"]
    for ask in (
        lambda: app.get("result/charts", run=name),
        lambda: app.post("runs/download", run=name, file="report.html"),
        lambda: app.post("search/resume", {"name": name, "generations": "3"}),
        lambda: app.post("result/validate", {"run": name}),
    ):
        with pytest.raises(RefusedError, match="reads nothing outside"):
            ask()


def test_no_universe_leads_out_of_the_folders_or_to_the_settings(app, elsewhere):
    (app.folder / ".env").write_text("EVOBT_SEED=1\n")
    (shutil.copytree(app.folder / "bars", app.folder / "nosy") / "C.csv").symlink_to("../.env")
    (app.folder / "linked").symlink_to(elsewhere)
    refusals = {
        "working:leaky": "not inside",
        "working:linked": "not inside",
        "working:../bars": "not inside",
        "working:nosy": "not a data file",
        "working:bars/*.csv": "no file",
        str(elsewhere): "names no series",
    }
    for universe, refusal in refusals.items():
        with pytest.raises(RefusedError, match=refusal):
            app.post("data/reading", bars(universe=universe))
    assert "linked" not in [each["label"] for each in app.get("data/sources")["universes"]]


def test_a_backtest_is_of_one_account_or_of_symbols_apart_as_was_asked(app):
    trend = f"{app.folder}/own.py:Trend"
    figures, charts = backtest(app, "Trend", universe="working:bars", max_positions="2")
    wanted = evobt.backtest(trend, universe=app.folder / "bars", max_positions=2)
    assert figures["headline"][0][1] == total_return(wanted.figures())
    assert charts["trades"]["symbol"] == wanted.trades["symbol"].tolist()
    figures, charts = backtest(app, "Trend", universe="working:bars")
    assert (figures["symbols"], figures["account"], charts["members"]) == (NAMES, None, [])
    assert {*NAMES} <= {row[0] for row in figures["basket"]["rows"]}


def test_a_table_of_many_tickers_is_a_universe(app):
    frames = {name: pd.read_csv(app.folder / f"bars/{name}.csv") for name in ("A", "late")}
    table = pd.concat(frames, names=["ticker"]).reset_index("ticker")
    table.to_csv(app.folder / "table.csv", index=False)
    table = bars(universe="working:table.csv")
    members = app.post("data/reading", table)["members"]
    assert [(each["name"], each["bars"]) for each in members] == [("A", 700), ("late", 500)]
    closes = app.post("data/preview", {"bars": table, "member": "late"})["data"][0]["close"]
    assert closes == pytest.approx(frames["late"]["close"].tolist())


def test_a_portfolio_strategy_takes_one_file_and_says_so_if_it_has_none(app):
    figures, charts = backtest(app, "Leaders", "working:bars/A.csv")
    assert figures["account"]["lines"][0].startswith("2 slots")
    assert charts["members"] == ["A"]
    with pytest.raises(RefusedError, match=r"no symbols are named.*“Universes”, where demo:basket"):
        backtest(app, "Leaders")


def test_a_report_has_a_row_for_each_symbol_and_charts_for_a_few():
    names = [HOSTILE, *(f"S{number}" for number in range(MOST_SYMBOLS + 2))]
    write_universe(Path("bars"), names, 300)
    line = "backtest --strategy own.py:Trend --universe bars --report"
    assert main([*line.split(), "one.html", "--max-positions", "3"]) == 0
    assert main([*line.split(), "apart.html"]) == 0
    for file, charts in (("one.html", MOST_MEMBERS), ("apart.html", MOST_SYMBOLS)):
        page = body(file)
        assert page.count('"type":"candlestick"') == charts
        assert all(f'<td class="text">{name}</td>' in page for name in names)
        assert "leaves out those that died" in page
        assert HOSTILE not in Path(file).read_text("utf-8")
    result, page = (
        evobt.backtest("own.py:Trend", universe="bars", max_positions=3),
        body("one.html"),
    )
    assert f"Total return</dt><dd>{total_return(result.figures())}" in page
    assert describe_account(result.figures()) in page
    shares = result.contributions["contribution"]
    for name in (shares.idxmax(), shares.idxmin()):
        assert f"<summary>{name}: {shares[name]:+.2%}</summary>" in page
    assert describe_account(result.figures()) in result._repr_html_()
    assert HOSTILE not in result._repr_html_()


def test_instruments_are_chosen_in_the_page_and_only_from_the_working_folder(app, page, elsewhere):
    (app.folder / "broker.toml").write_text("[A]\nlot = 2\n[ES]\nlot = 3\n")
    (elsewhere.parent / "far.toml").write_text('["*"]\nlot = 1\n')
    (app.folder / "link.toml").symlink_to(elsewhere.parent / "far.toml")
    names = ["broker.toml", "broker.toml:A", "broker.toml:ES"]
    assert app.get("data/sources")["instruments"] == names
    for name in ("link.toml", str(elsewhere.parent / "far.toml"), "own.py"):
        with pytest.raises(RefusedError, match=r"not inside|not a TOML file"):
            app.post("data/reading", {"instruments": name})

    app.choose("own.py:Trend", series=["working:bars/A.csv"])
    page.goto("/#/data")
    page.get_by_text("Shares, lots or contracts").click()
    field(page, "Instruments").select_option("broker.toml:ES")
    enter(field(page, "Margin"), "20")
    expect(beside(page, "Margin")).to_contain_text(
        "“Margin” must be a number above 0 and at most 1"
    )
    field(page, "Margin").fill("0.5")
    go(page, "Strategy")
    press(page, "Backtest")
    expect(fact(page, "Traded as")).to_have_text(["lot 3, margin 0.5"] * 2)  # shown, and run


def test_a_run_opens_with_its_instruments(app):
    given = {"universe": app.folder / "bars", "instruments": {"*": {"lot": 2, "min_fee": 20}}}
    out = app.folder / "runs/lots"
    run = evobt.optimize(f"{app.folder}/own.py:Leaders", **TINY, **given, seed=1, out=out)
    assert "Traded as: lot 2, min_fee 20." in app.get("result/figures", run="lots")["notes"][-1]
    curve = app.get("result/charts", run="lots")["equity"]["data"][6]["y"]
    assert curve[-1] == pytest.approx(run.holdout.equity.iloc[-1])
