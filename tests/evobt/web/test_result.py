"""The Result and Runs screens, on runs that were made outside the app."""

import csv
import json
import os
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

import evobt
from backtest.metrics import format_metric
from backtest.plots.sections import report_sections
from evobt.api.repeat import repeat_words
from evobt.api.runs import open_solution
from evobt.views.monitor import describe_positions
from evobt.views.report import analysis_of, heatmap_section
from evobt.web.wording import in_page_words
from optimizer.monitoring.status import figure_table
from optimizer.plots import plot_data_of
from optimizer.run import replay_on
from optimizer.storage.schema import read_run
from tests.evobt.web.pages import beside, cells, enter, fact, field, fill_in, press, saved, tab
from tests.evobt.web.serving import RefusedError

pytestmark = pytest.mark.usefixtures("few_draws")

HOSTILE = "<img src=x onerror=alert(1)> & 'a' #1 %20?"
if os.name == "nt":  # which allows less in a folder's name
    HOSTILE = "&lt; & 'a' #1 %20"
TINY = {"population": 8, "generations": 2, "min_trades": 1, "workers": 1, "device": "cpu"}
CROSS = """
from pathlib import Path
from evobt import Float, Int, Long, Short, Strategy

Path(__file__).with_suffix(".ran").touch()


class Cross(Strategy):
    fast = Int(3, 20, default=5)
    slow = Int(30, 90, default=50)
    band = Float(0.0, 0.01, default=0.0)

    def rules(self, bars):
        fast, slow = bars.close.sma(self.fast), bars.close.sma(self.slow)
        up, down = fast > slow * (1 + self.band), fast < slow
        return Long(enter=up, exit=down), Short(enter=down, exit=up)
"""


def break_off(progress):
    raise KeyboardInterrupt


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    return tmp_path_factory.mktemp("elsewhere")


@pytest.fixture(scope="module")
def app(start_app, tmp_path_factory, elsewhere):
    folder = tmp_path_factory.mktemp("runs")
    bars = evobt.load("demo:sp500")
    for place in (folder, elsewhere):
        (place / "cross.py").write_text(CROSS)
        bars.to_csv(place / "plain.csv")
    (bars.iloc[500:] * 2).to_csv(folder / "=1+1.csv")
    (elsewhere / "aim.py").write_text("def score(metrics):\n    return metrics['sharpe']\n")

    def search(name, **options):
        given = {"strategy": str(folder / "cross.py"), "data": "demo:sp500", "seed": 1} | options
        evobt.optimize(**TINY | given, out=folder / "runs" / name)

    search("far-code", strategy=str(elsewhere / "cross.py"))
    search("far-bars", data=str(elsewhere / "plain.csv"))
    search("far-aim", objective=f"{elsewhere / 'aim.py'}:score")
    search("two", data=[str(folder / "plain.csv"), str(folder / "=1+1.csv")])
    search("front", objective=["sharpe", "trades"], population=16)
    search("one")
    search(HOSTILE, seed=2)
    with pytest.raises(KeyboardInterrupt):
        search("broken-off", progress=break_off)
    (elsewhere / "cross.ran").unlink()
    return start_app(folder, environment={"EVOBT_WORKERS": "1", "EVOBT_DEVICE": "cpu"})


def stored(app, name):
    return read_run(app.folder / "runs" / name)


def test_a_run_shows_its_figures_and_picks_out_the_chosen_trade(app, page):
    page.goto("/#/result/one")
    record = stored(app, "one").to_dict()
    rivals = (record, record["defaults"], record["buy_and_hold"])
    returns = [r[w]["metrics"]["total_return"] for w in ("train", "holdout") for r in rivals]
    wanted = ["Total return", *(format_metric("total_return", each) for each in returns)]
    expect(cells(page, "Figures", "Total return")).to_have_text(wanted)
    # A value is rounded, with all its digits at hand, and leaves room for the default.
    band, default = cells(page, "Parameters", "band").all()[1:]
    expect(band).to_have_attribute("title", repr(record["params"]["band"]))
    box, card = default.bounding_box(), page.locator(".figures > :last-child").bounding_box()
    assert box["x"] + box["width"] < card["x"] + card["width"]

    trades = pd.read_csv(saved(page, "Trades CSV"), parse_dates=["entry_time", "exit_time"])
    worst = trades.loc[trades["return"].idxmin()]
    tab(page, "Trades")
    table = page.get_by_role("table", name="Trades")
    table.get_by_role("button", name="Return").click()
    table.locator("tbody tr").first.press("Enter")
    expect(page.get_by_text(f"Trade {worst.name + 1}: {worst.side}")).to_be_visible()
    chart = page.locator(".prices .chart")
    layout, marks = chart.evaluate("chart => [chart.layout, chart.data.map(each => each.name)]")
    start, end = map(pd.Timestamp, layout["xaxis"]["range"])
    since, until = (pd.Timestamp(layout["shapes"][-1][x]) for x in ("x0", "x1"))
    half = pd.Timedelta(hours=12)
    ends = (worst[f"{name}_time"].tz_localize(None) for name in ("entry", "exit"))
    assert (since + half, until - half) == tuple(ends)
    assert start < since < until < end < start + pd.Timedelta(days=365)
    assert marks.index("Exit with a loss") < marks.index("Long entry")  # so the entries lie on top
    price = cells(page, "Fills", "exit").nth(2).text_content().replace(",", "")
    assert float(price) == pytest.approx(worst.exit_price, 1e-5)

    page.keyboard.press(".")
    expect(page.get_by_text(f"Trade {worst.name + 2}:")).to_be_visible()
    expect(table.locator("[aria-current] td:first-child")).to_have_text([str(worst.name + 2)])
    press(page, "All bars")
    expect(table.locator("[aria-current]")).to_have_count(0)


def test_the_report_and_the_heatmap_are_the_librarys(app, page):
    page.goto("/#/result/one")
    tab(page, "Report")
    solution = open_solution(app.folder / "runs/one")
    split = replay_on(solution.study, solution.winner)
    shown = plot_data_of(solution.study.rules, solution.study.symbols, split)

    def check(section):
        card = page.locator(f'[data-section="{section.key}"]')
        expect(card.locator("h2")).to_have_text(section.title)
        wanted = [text for _, rows in section.tables for row in rows[1:] for text in row]
        assert card.locator("td").all_text_contents() == wanted
        expect(card.get_by_role("figure")).to_have_count(len(section.charts))

    for section in report_sections(analysis_of(shown, searched=True)):
        check(section)
    field(page, "Benchmark").select_option("working:=1+1.csv")
    check(report_sections(analysis_of(shown, "=1+1.csv", searched=True))[-1])
    tab(page, "Heatmap")
    check(heatmap_section(solution, "fast", "slow"))

    field(page, "Up").select_option("band")
    check(section := heatmap_section(solution, "fast", "band"))
    report = saved(page, "Report").read_text("utf-8")
    assert "Against =1+1.csv" in report
    assert section.title in report


def test_a_downloaded_report_keeps_the_choices_of_the_runs_own(app):
    run = shutil.copytree(app.folder / "runs/one", app.folder / "runs/kept")
    evobt.report(run, benchmark="plain.csv", heatmaps=[])
    address = "/api/runs/download?run=kept&file=report.html"
    assert "Against plain.csv" in app.http.post(address, json={}).text
    assert "Against buy-and-hold" in app.http.post(address, json={"benchmark": None}).text
    with pytest.raises(RefusedError, match="has a new result"):
        app.post("runs/download", run="kept", file="trades.csv", made="earlier")


def test_a_click_on_a_point_of_the_front_shows_that_member(app, drawn_page):
    front = json.loads((app.folder / "runs/front/front.json").read_text())
    member = next(each["member"] for each in front["members"] if each["member"] != front["winner"])
    drawn_page.goto("/#/result/front//Evidence")  # a tab with nothing to draw
    points = drawn_page.get_by_role("figure", name="Pareto front").locator(".trace").first
    points.locator(".point").nth(member - 1).click(force=True)  # it lies under Plotly's drag layer
    expect(drawn_page.get_by_role("heading", level=1)).to_have_text(f"front, member {member}")


def test_a_validation_is_found_again_and_can_be_cancelled(app, page):
    page.goto("/#/result/two")
    page.get_by_text("Options", exact=True).click()
    fill_in(page, {"Permutations": "100000", "Folds": "5000"})
    press(page, "Validate")
    expect(beside(page, "Folds")).to_contain_text("“Folds” must be")
    field(page, "Folds").fill("50")
    press(page, "Validate")
    expect(page.get_by_text("Validating: ")).to_be_visible()
    page.reload()
    press(page, "Cancel")
    expect(page.get_by_text("Cancelled.")).to_be_visible()
    assert not (app.folder / "runs/two/validation.json").exists()


def test_a_member_of_the_front_has_its_own_figures_and_the_librarys_validation(app, page, tmp_path):
    copy = shutil.copytree(app.folder / "runs", tmp_path / "runs") / "front"
    front = json.loads((copy / "front.json").read_text())
    other = next(each for each in front["members"] if each["member"] != front["winner"])
    member = other["member"]
    page.goto("/#/result/front")
    page.get_by_role("table", name="Members").locator("tbody tr").nth(member - 1).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"front, member {member}")
    expect(cells(page, "Parameters", "slow").nth(1)).to_have_text(str(other["params"]["slow"]))
    expect(cells(page, "Figures", "Sharpe").nth(1)).to_have_text(f"{other['scores'][0]:.2f}")
    assert (pd.read_csv(saved(page, "Trades CSV")).window == "train").sum() == other["trades"]

    page.get_by_text("Options", exact=True).click()
    fill_in(page, {"Permutations": "2", "Folds": "2"})
    tab(page, "Evidence")
    press(page, "Validate")
    wanted = evobt.validate(copy, member=member, permutations=2, folds=2, workers=1, device="cpu")
    expect(page.locator(".verdict")).to_contain_text(in_page_words(" ".join(wanted.reasons)))
    expect(cells(page, "Permutation test", "p-value").last).to_have_text(
        f"{wanted.luck['p_value']:.2g}"
    )
    expect(page.locator(".evidence .chart")).to_have_count(3)
    found = json.loads((app.folder / f"runs/front/members/{member}/validation.json").read_text())
    assert (found["luck"], found["fragility"]) == (wanted.luck, wanted.fragility)
    assert not (app.folder / "runs/front/validation.json").exists()


def test_each_symbol_has_its_own_figures_and_its_name_is_no_formula(app, page):
    page.goto("/#/result/two")
    expect(page.get_by_role("heading", name="of 2 symbols (the mean of them)")).to_be_visible()
    lanes = "chart => chart.redraw().then(() => chart.layout.yaxis.ticktext)"
    assert page.get_by_role("figure", name="Positions over time").evaluate(lanes) == [
        "=1+1",
        "plain",
    ]
    page.get_by_label("Symbol", exact=True).select_option("=1+1")
    own = stored(app, "two").to_dict()["symbols"]["=1+1"]
    trades = sum(own[window]["metrics"]["trades"] for window in ("train", "holdout"))
    expect(page.get_by_role("heading", name="Out-of-sample bars of =1+1")).to_be_visible()
    tab(page, "Trades")
    expect(page.locator(".trades tbody tr")).to_have_count(min(trades, 100))
    rows = csv.DictReader(saved(page, "Trades CSV").read_text().splitlines())
    assert {row["symbol"] for row in rows} == {"plain", "'=1+1"}

    # The evidence has another Sharpe ratio for the same window, and calls it by another name.
    app.outcome(app.post("result/validate", {"run": "two", "permutations": 1, "folds": 1}))
    page.reload()
    tab(page, "Evidence")
    expect(cells(page, "Out-of-sample bars", "Sharpe").first).to_contain_text("in equal parts")


def test_an_export_is_the_librarys_for_a_run_and_for_a_backtest(app, page):
    page.goto("/#/result/one//Export")
    expect(page.get_by_text("Validate it before you trade this").first).to_be_visible()
    for to in ("pine", "freqtrade"):
        field(page, "Write it for").select_option(to)
        wanted = evobt.export(app.folder / "runs/one", to)
        for name, text in wanted.files.items():
            assert saved(page, name).read_text("utf-8") == text
        expect(page.locator("ul.plain li")).to_have_text(list(wanted.differences))
    made = app.post(
        "strategy/backtest", {"strategy": "cross.py", "genes": {"fast": {"value": "7"}}}
    )
    wanted = evobt.export(to="pine", strategy=app.folder / "cross.py", params={"fast": 7})
    assert app.get("result/export", to="pine", **made)["files"] == wanted.files


def test_a_run_is_monitored_on_newer_bars_and_refitted(app, page):
    bars, file, runs = evobt.load("demo:sp500"), app.folder / "growing.csv", app.folder / "runs"
    bars.iloc[:1500].to_csv(file)
    evobt.optimize(app.folder / "cross.py", file, **TINY, seed=1, out=runs / "growing")
    judged = evobt.validate(runs / "growing", step="2y", train="3y", permutations=1, workers=1)
    page.goto("/#/result/growing//Monitor")
    expect(page.get_by_role("heading", name="Status: too early to say")).to_be_visible()
    bars.iloc[:2000].to_csv(file)
    press(page, "Look again")
    wanted = evobt.monitor(runs / "growing")
    expect(cells(page, "Since the run", "Trades")).to_have_text(figure_table(wanted)[-1])
    expect(page.get_by_role("heading", name=f"Status: {wanted.status}")).to_be_visible()

    train = page.get_by_role("form", name="Refit").get_by_label("Train on")
    enter(train, "soon")
    expect(beside(page, "Train on")).to_contain_text("“Train on” must be a length of time")
    enter(train, "3y")
    again = evobt.refit(runs / "growing", train="3y", workers=1, device="cpu")
    expect(page.locator("h3 + ul li")).to_have_text(describe_positions(again))
    page.get_by_role("link", name="The new run").click()
    expect(fact(page, "Refit of")).to_have_text("growing")
    name = page.get_by_role("heading", level=1).text_content()
    assert stored(app, name).params == again.params

    expect(page.locator(".verdict")).to_contain_text(f"The verdict is {judged.verdict}, on the")
    page.get_by_text("Options", exact=True).click()
    field(page, "Train on").fill("3y")
    press(page, "Validate")
    expect(beside(page, "Train on")).to_contain_text("also needs “Refit every”")
    fill_in(page, {"Refit every": "2y", "Permutations": "1"})
    press(page, "Validate")
    expect(page.locator(".verdict").first).to_contain_text("This verdict is on refitting every 2y")


def test_runs_are_listed_compared_and_downloaded_under_any_name(app, page):
    page.goto("/#/runs")
    page.get_by_role("row").filter(has_text=HOSTILE).get_by_text("finished").click()
    run = stored(app, HOSTILE)
    expect(page.locator(".command")).to_contain_text(" ".join(repeat_words(run)[-6:]))
    assert saved(page, "best.json").read_bytes() == (run.folder / "best.json").read_bytes()
    title = re.search("<title>(.*)</title>", saved(page, "Report").read_text("utf-8"))[1]
    assert "Cross" in title
    assert "/" not in title

    for name in ("one", HOSTILE):
        page.get_by_label(f"Compare {name}", exact=True).check()
    page.keyboard.press("c")
    titles = ["In-sample bars", "Out-of-sample bars", "Parameters", "What differs"]
    expect(page.locator(".card:has(table) h2")).to_have_text(titles)
    expect(page.locator(".pair td").first).to_have_css("overflow-wrap", "normal")
    expect(cells(page, "What differs", "seed")).to_have_text(["seed", "1", "2"])
    page.get_by_role("link", name="Open").last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    expect(page.get_by_role("figure", name="Equity")).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)
    compared = app.get("runs/compare", a="one", b="two")["tables"]
    assert not re.search("[0-9a-f]{32}", json.dumps(compared))
    assert max(len(cell) for row in compared[2]["rows"] for cell in row) < 12  # parameters


def test_a_missing_run_is_named_and_an_unfinished_one_shows_nothing_held_out(app, page):
    for address in ("result/lost", "search/resume/lost", "runs/compare/one/lost"):
        page.goto(f"/#/{address}")
        expect(page.locator("main").get_by_role("alert")).to_contain_text("lost")
        expect(page.get_by_role("link", name="All runs")).to_be_visible()
    page.goto("/#/result/broken-off")
    expect(page.get_by_role("link", name="Resume")).to_be_visible()
    listed = next(run for run in app.get("runs")["runs"] if run["name"] == "broken-off")
    assert (listed["state"], listed["holdout_score"]) == ("interrupted", None)
    for path in ("result/figures", "result/charts", "result/price", "result/validation"):
        with pytest.raises(RefusedError, match="no winner yet"):
            app.get(path, run="broken-off")


@pytest.mark.parametrize("name", ["far-code", "far-bars", "far-aim"])
def test_a_run_that_needs_a_file_from_elsewhere_names_the_command(app, elsewhere, name):
    refusal = f"needs {re.escape(str(elsewhere))}.* use: .* %s runs.{name}$"
    assert app.get("result/figures", run=name)["tables"]  # which the run itself holds
    with pytest.raises(RefusedError, match=refusal % "report"):
        app.get("result/charts", run=name)
    with pytest.raises(RefusedError, match=refusal % "report"):
        app.post("result/report", run=name)
    for command, ask in (
        ("export", lambda: app.get("result/export", run=name, to="pine")),
        ("monitor", lambda: app.get("result/monitor", run=name)),
        ("refit", lambda: app.post("result/refit", {"run": name})),
    ):
        with pytest.raises(RefusedError, match=refusal % command):
            ask()
    with pytest.raises(RefusedError, match=refusal % "resume"):
        app.post("search/resume", {"name": name, "generations": "3"})
    with pytest.raises(RefusedError, match=refusal % "validate"):
        app.post("result/validate", {"run": name})
    assert not (elsewhere / "cross.ran").exists()


def test_no_name_or_link_leads_out_of_the_runs_folder(app, elsewhere):
    runs = app.folder / "runs"
    outside = shutil.copytree(runs / "one", elsewhere / "run")
    (runs / "linked").symlink_to(outside)
    (shutil.copytree(runs / "one", runs / "leaky") / "best.json").unlink()
    (runs / "leaky/best.json").symlink_to(elsewhere / "plain.csv")
    assert not {"linked", "leaky"} & {run["name"] for run in app.get("runs")["runs"]}
    for name in ("linked", "leaky", str(outside), "../runs/one"):
        with pytest.raises(RefusedError, match="reads nothing outside"):
            app.post("runs/download", run=name, file="best.json")
