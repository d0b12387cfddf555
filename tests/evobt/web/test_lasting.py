"""The app on runs whose folder has moved, and whose strategy, bars and files have changed since."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import evobt
from optimizer.storage.schema import read_run
from tests.evobt.api.test_lasting_runs import unfinished
from tests.evobt.test_released_project import PROJECT
from tests.evobt.web.pages import cells, tab
from tests.evobt.web.serving import RefusedError
from tests.evobt.web.test_result import CROSS, TINY
from tests.evobt.web.test_search import order, settle

pytestmark = pytest.mark.usefixtures("few_draws")


@pytest.fixture(scope="module")
def app(start_app, tmp_path_factory):
    old, bars = tmp_path_factory.mktemp("old"), evobt.load("demo:sp500")
    (old / "cross.py").write_text(CROSS)
    unfinished(bars).to_csv(old / "spx.csv")
    bars.iloc[:900].to_csv(old / "lost.csv")
    for name, data in {"first": "spx.csv", "second": "spx.csv", "lost": "lost.csv"}.items():
        evobt.optimize(old / "cross.py", old / data, seed=1, out=old / "runs" / name, **TINY)
    evobt.validate(old / "runs/first", permutations=1, folds=1, workers=1, device="cpu")

    folder = old.rename(old.with_name("renamed"))
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    (folder / "cross.py").write_text("half an edit")
    (folder / "lost.csv").unlink()
    bars.to_csv(folder / "spx.csv")
    return start_app(folder, environment={"EVOBT_WORKERS": "1", "EVOBT_DEVICE": "cpu"})


def test_a_run_shows_its_trades_and_says_what_has_changed(app, page):
    record = read_run(app.folder / "runs/second").to_dict()
    made = sum(record[window]["metrics"]["trades"] for window in ("train", "holdout"))
    page.goto("/#/result/second")
    expect(page.get_by_text("cross.py has been edited since the run")).to_be_visible()
    expect(page.get_by_text(f"at {record['data']['last']}, has changed")).to_be_visible()
    expect(page.locator("p.warn:has(+ .backtest)")).to_contain_text("have been seen 2 times")
    tab(page, "Trades")
    expect(page.locator(".trades tbody tr")).to_have_count(min(made, 100))
    report = app.http.post("/api/runs/download?run=second&file=report.html", json={})
    assert "have been seen 2 times" in report.text


def test_the_releases_runs_open_with_pooled_figures(app, page):
    assert app.get("result/trades", run="ticker")["trades"]["side"]
    pooled = read_run(app.folder / "runs/symbols").to_dict()["train"]["pooled"]["profit_factor"]
    page.goto("/#/result/symbols")
    row = page.get_by_role("row").filter(has_text="Profit factor, pooled")
    expect(row.get_by_role("cell").nth(1)).to_have_text(f"{pooled:.2f}")


def test_lost_bars_get_advice_that_works(app):
    with pytest.raises(RefusedError, match=r"lost\.csv, which is not there.*into the run's folder"):
        app.get("result/charts", run="lost")
    evobt.load("demo:sp500").iloc[:900].to_csv(app.folder / "runs/lost/lost.csv")
    assert app.get("result/trades", run="lost")["trades"]["side"]


def test_an_extension_that_is_set_aside_leaves_the_result_and_its_verdict(app, page):
    before = app.get("result/figures", run="first")
    app.post("search/resume", {"name": "first", "generations": "4"})
    settle(app)
    order(app, "leave", "left")
    assert app.get("result/figures", run="first") == before
    page.goto("/#/result/first")
    expect(page.get_by_role("heading", name="Verdict: inconclusive")).to_be_visible()
    expect(cells(page, "Figures", "Total return").first).to_be_visible()
    expect(page.get_by_text("Its extension to 4 generations is not finished")).to_be_visible()
    stale = page.context.new_page()
    stale.goto("/#/result/first")
    expect(stale.get_by_role("figure", name="Equity")).to_be_visible()
    page.get_by_role("link", name="Resume").click()
    with page.expect_response("**/search/resume"):
        page.get_by_role("button", name="Resume").click()
    assert order(app, "run", "finished")["snapshot"]["generation"] == 4
    assert app.get("result/validation", run="first")["validation"] is None
    tab(stale, "Trades")  # which would be another winner's, under the old figures
    expect(stale.get_by_role("alert")).to_contain_text("first has a new result since")


def test_the_list_has_members_verdicts_and_looks_and_a_damaged_run_is_mended(app, page):
    path = Path(app.folder, "runs/berlin/run.json")
    params = read_run(path.parent).params
    path.write_text("{")
    page.goto("/#/runs")
    rows = page.get_by_role("row")
    expect(rows.filter(has_text="member 2: inconclusive")).to_contain_text("front")
    expect(rows.filter(has_text="second").get_by_role("cell").last).to_contain_text("*")
    rows.filter(has_text="berlin").get_by_text("damaged").click()
    page.get_by_role("link", name="Mend").click()
    with page.expect_response("**/search/resume"):
        page.get_by_role("button", name="Mend").click()
    order(app, "run", "finished")
    assert read_run(path.parent).params == params


def test_a_member_has_its_own_warnings(app):
    member = {"run": "front", "member": 2}
    assert "The winner was chosen" in " ".join(app.get("result/run", run="front")["cautions"])
    assert "winner" not in " ".join(app.get("result/run", **member)["cautions"])
    notices = app.http.get("/api/result/charts", params=member).json()["notices"]
    assert "Member 2 was chosen on few" in " ".join(notices)
    assert "Member 2 was picked" in app.get("result/figures", **member)["notes"][0]


def test_no_copy_is_loaded_as_a_strategy_from_outside(app, tmp_path):
    (tmp_path / "strategy.py.txt").write_text(CROSS)
    with pytest.raises(RefusedError, match="not inside"):
        app.post("strategy/load", {"strategy": f"{tmp_path}/strategy.py.txt:Cross"})
