"""The Result and Runs screens, on runs that were made outside the app."""

import csv
import json
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

import evobt
from backtest.metrics import format_metric
from evobt.api.repeat import repeat_words
from optimizer.storage.schema import read_run
from tests.evobt.web.serving import RefusedError

HOSTILE = "<img src=x onerror=alert(1)> & 'a' #1 %20?"
TINY = {"population": 8, "generations": 2, "min_trades": 1, "workers": 1, "device": "cpu"}
CROSS = """
from pathlib import Path
from evobt import Int, Long, Strategy

Path(__file__).with_suffix(".ran").touch()


class Cross(Strategy):
    fast = Int(3, 20, default=5)
    slow = Int(30, 90, default=50)

    def rules(self, bars):
        fast, slow = bars.close.sma(self.fast), bars.close.sma(self.slow)
        return Long(enter=fast > slow, exit=fast < slow)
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


def cells(page, table, label):
    row = page.get_by_role("table", name=table).first.get_by_role("row").filter(has_text=label)
    return row.first.get_by_role("cell")


def saved(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=f"Download {label}").click()
    return download.value.path()


def in_view(page):
    ends = page.locator(".prices .chart").evaluate("chart => chart.layout.xaxis.range")
    return [pd.Timestamp(end).tz_localize(None) for end in ends]


def test_a_run_shows_its_figures_and_a_trade_moves_the_chart(app, page):
    page.goto("/#/result/one")
    record = stored(app, "one").to_dict()
    rivals = (record, record["defaults"], record["buy_and_hold"])
    returns = [r[w]["metrics"]["total_return"] for w in ("train", "holdout") for r in rivals]
    wanted = ["Total return", *(format_metric("total_return", each) for each in returns)]
    expect(cells(page, "Figures", "Total return")).to_have_text(wanted)

    trades = pd.read_csv(saved(page, "Trades CSV"), parse_dates=["entry_time", "exit_time"])
    worst = trades.loc[trades["return"].idxmin()]
    table = page.get_by_role("table", name="Trades")
    table.get_by_role("button", name="Return").click()
    table.locator("tbody tr").first.press("Enter")
    expect(page.get_by_text(f"Trade {worst.name + 1}: long")).to_be_visible()
    start, end = in_view(page)
    assert start < worst.entry_time.tz_localize(None) < worst.exit_time.tz_localize(None) < end
    assert end - start < pd.Timedelta(days=365)

    page.keyboard.press(",")
    expect(page.get_by_text(f"Trade {worst.name}: long")).to_be_visible()

    chart = page.locator(".prices .chart")
    chart.hover()
    with page.expect_response(re.compile(r"result/price\?.*start=")):
        page.keyboard.down("Control")
        page.mouse.wheel(0, 300)
        page.keyboard.up("Control")
    page.get_by_role("button", name="All bars").click()
    expect(chart).to_contain_text("merged from bars of 1d")


def test_a_validation_gives_the_commands_verdict(app, page, tmp_path):
    copy = shutil.copytree(app.folder / "runs", tmp_path / "runs") / "one"
    page.goto("/#/result/one")
    page.get_by_label("Permutations").fill("3")
    page.get_by_label("Folds").fill("2")
    page.get_by_role("button", name="Validate").click()
    expect(page.get_by_role("heading", name="Verdict")).to_be_visible()
    wanted = evobt.validate(copy, permutations=3, folds=2, workers=1, device="cpu")
    expect(page.locator(".verdict")).to_contain_text(f"Verdict: {wanted.verdict}")
    expect(page.locator(".verdict")).to_contain_text(" ".join(wanted.reasons))
    expect(page.locator(".evidence .chart .main-svg:first-child")).to_have_count(3)
    page.get_by_text("The evidence in tables").click()
    expect(cells(page, "Luck test", "p-value").last).to_have_text(f"{wanted.luck['p_value']:.2g}")


def test_a_validation_is_found_again_and_can_be_cancelled(app, page):
    page.goto("/#/result/two")
    page.get_by_label("Permutations").fill("100000")
    page.get_by_label("Folds").fill("50")
    page.get_by_role("button", name="Validate").click()
    expect(page.get_by_text("Validating: ")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled.")).to_be_visible()
    assert not (app.folder / "runs/two/validation.json").exists()


def test_a_click_on_the_front_shows_that_member(app, page):
    front = json.loads((app.folder / "runs/front/front.json").read_text())
    other = next(each for each in front["members"] if each["member"] != front["winner"])
    page.goto("/#/result/front")
    point = page.get_by_role("figure", name="Pareto front").locator(".point")
    point.nth(other["member"] - 1).click(force=True)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"front, member {other['member']}")
    expect(cells(page, "Parameters", "slow").nth(1)).to_have_text(str(other["params"]["slow"]))
    expect(cells(page, "Figures", "Sharpe").nth(1)).to_have_text(f"{other['scores'][0]:.2f}")
    assert (pd.read_csv(saved(page, "Trades CSV")).window == "train").sum() == other["trades"]


def test_a_members_validation_is_that_of_the_library(app, page, tmp_path):
    copy = shutil.copytree(app.folder / "runs", tmp_path / "runs") / "front"
    member = 1 + (json.loads((copy / "front.json").read_text())["winner"] == 1)
    page.goto("/#/result/front")
    page.get_by_role("figure", name="Pareto front").locator(".point").nth(member - 1).click(
        force=True
    )
    expect(page.get_by_role("heading", level=1)).to_have_text(f"front, member {member}")
    page.get_by_label("Permutations").fill("2")
    page.get_by_label("Folds").fill("2")
    page.get_by_role("button", name="Validate").click()
    wanted = evobt.validate(copy, member=member, permutations=2, folds=2, workers=1, device="cpu")
    expect(page.locator(".verdict")).to_contain_text(" ".join(wanted.reasons))
    found = json.loads((app.folder / f"runs/front/members/{member}/validation.json").read_text())
    assert (found["luck"], found["fragility"]) == (wanted.luck, wanted.fragility)
    assert not (app.folder / "runs/front/validation.json").exists()


def test_each_symbol_has_its_own_figures_and_its_name_is_no_formula(app, page):
    page.goto("/#/result/two")
    page.get_by_label("Symbol").select_option("=1+1")
    own = stored(app, "two").to_dict()["symbols"]["=1+1"]
    trades = sum(own[window]["metrics"]["trades"] for window in ("train", "holdout"))
    expect(page.get_by_role("heading", name="Held-out bars of =1+1")).to_be_visible()
    expect(page.locator(".trades tbody tr")).to_have_count(min(trades, 100))
    rows = csv.DictReader(saved(page, "Trades CSV").read_text().splitlines())
    assert {row["symbol"] for row in rows} == {"plain", "'=1+1"}


def test_runs_are_listed_compared_and_downloaded_under_any_name(app, page):
    page.goto("/#/runs")
    page.get_by_role("row").filter(has_text=HOSTILE).get_by_text("finished").click()
    run = stored(app, HOSTILE)
    expect(page.locator(".command")).to_contain_text(" ".join(repeat_words(run)[-6:]))
    assert saved(page, "best.json").read_bytes() == (run.folder / "best.json").read_bytes()
    assert saved(page, "Report").read_text().lower().startswith("<!doctype html>")

    for name in ("one", HOSTILE):
        page.get_by_label(f"Compare {name}", exact=True).check()
    page.get_by_role("button", name="Compare").click()
    expect(cells(page, "What differs", "seed")).to_have_text(["seed", "1", "2"])
    page.get_by_role("link", name="Open").last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    expect(page.locator(".trades tbody tr").first).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)


def test_an_unfinished_run_shows_nothing_held_out(app, page):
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
            app.get("runs/download", run=name, file="best.json")
