"""The report, as the commands leave it and as a browser shows it from a file."""

import shlex
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jinja2 import DictLoader, Environment
from playwright.sync_api import expect

import evobt
from evobt.cli import main
from evobt.reports.render import _CompiledTemplates
from optimizer.validation.storage import read_validation
from tests.evobt.cli.test_commands import DIP, Outcome, write_noise

pytestmark = pytest.mark.usefixtures("few_draws")

SEARCH = "optimize --strategy dip.py --population 12 --generations 2 --seed 7 --out run"
FRONT = "--objective trades --objective max_drawdown"
HOSTILE = "a<!--<script><img src=x onerror=alert(1)>"


@pytest.fixture
def cli(capsys):
    Path("dip.py").write_text(DIP)
    write_noise(4000)

    def run(line, status=0):
        outcome = Outcome(main(shlex.split(line)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


def body(path):
    page = Path(path).read_text("utf-8")
    return unescape(page[page.index("<body>") : page.index("</main>")])


def test_each_command_leaves_a_report_that_is_up_to_date(cli):
    found = cli(f"{SEARCH} --data bars.csv --json").json
    page = body("run/report.html")
    assert page.index("Not validated") < page.index("validate run") < page.index("Figures")
    earned = found["holdout"]["metrics"]["total_return"]
    assert f'out-of-sample</dt><dd title="{earned}">{earned:,.2%}' in page
    assert page.index("Trade statistics") < page.index("Monte Carlo") < page.index("run --heatmap")
    assert "--seed 7" in page
    validation = evobt.validate("run", permutations=1, folds=1)
    assert f"Verdict: {validation.verdict}" in body("run/report.html")
    cli("resume run --generations 3")
    assert "Not validated" in (page := body("run/report.html"))
    assert "in 3 generations" in page
    Path("run/report.html").unlink()
    assert str(Path("run/report.html")) in cli("validate run --permutations 1 --folds 1").out
    assert all(text in body("run/report.html") for text in read_validation("run").reasons)


def test_report_takes_a_member_and_a_file_and_spares_the_runs_own(cli):
    found = cli(f"{SEARCH} --data bars.csv {FRONT} --json").json["front"]
    other, winners = 1 + (found["winner"] == 1), Path("run/report.html").read_bytes()
    cli(f"report run --member {other}")
    assert f"validate run --member {other}" in body(f"run/members/{other}/report.html")
    assert cli("report run --out shared.html --json").json["report"] == "shared.html"
    assert "The front" in body("shared.html")
    assert Path("run/report.html").read_bytes() == winners
    for name in ("run/run.json", "run/front.json", "bars.csv", "dip.py", "missing/report.html"):
        assert "Cannot write --out" in cli(f"report run --out {name}", 2).err
    assert "both name" in cli("backtest --run run --trades a --report a", 2).err


def test_a_report_that_cannot_be_written_loses_no_verdict(cli):
    cli(f"{SEARCH} --data bars.csv")
    Path("run/report.html").unlink()
    Path("run/report.html").mkdir()
    assert "it has no report" in cli("validate run --permutations 1 --folds 1").err
    assert read_validation("run")


def test_a_damaged_cache_of_templates_costs_no_report(tmp_path):
    def compiled(folder):
        cache = _CompiledTemplates(str(folder))
        pages = Environment(loader=DictLoader({"a": "{{ 1 + 1 }}"}), bytecode_cache=cache)
        return pages.get_template("a").render()

    assert compiled(tmp_path / "cache") == "2"
    (kept,) = (tmp_path / "cache").iterdir()
    kept.write_bytes(kept.read_bytes()[:20])
    assert compiled(tmp_path / "cache") == compiled(kept) == "2"  # the second is no folder


def test_half_a_million_bars_and_their_trades_stay_under_ten_megabytes(cli):
    close = 40_000 * np.exp(np.random.default_rng(1).normal(0, 5e-4, 526_834).cumsum())
    times = pd.date_range("2024-01-01", periods=len(close), freq="min", tz="UTC", name="time")
    prices = {"open": close, "high": close * 1.0003, "low": close * 0.9997, "close": close}
    pd.DataFrame(prices, times).to_parquet("year.parquet")
    flags = "--strategy rsi_reversion --data year.parquet --fee-bp 0.0 --slippage-bp 0.0"
    cli(f"backtest {flags} --report year.html")
    page = body("year.html")
    assert Path("year.html").stat().st_size < 10**7
    assert "no candles finer than" in page
    assert "A zoom marks the 2,400 largest" in page
    assert "--data year.parquet" in page


def test_fifty_symbols_that_trade_often_stay_under_ten_megabytes(cli):
    Path("many").mkdir()
    times = pd.date_range("2024-01-01", periods=3000, freq="h", tz="UTC", name="time")
    for number in range(50):
        close = 123.4 * np.exp(np.random.default_rng(number).normal(0, 5e-3, 3000).cumsum())
        prices = {"open": close, "high": close * 1.003, "low": close * 0.997, "close": close}
        pd.DataFrame(prices, times).to_parquet(f"many/SYMBOL{number}USDT.parquet")
    flags = "--strategy rsi_reversion --set rsi_window=5 --set band=10 --universe many"
    cli(f"backtest {flags} --benchmark SYMBOL7USDT --report many.html")
    page = body("many.html")
    assert Path("many.html").stat().st_size < 10**7
    assert "A zoom marks the 200 largest" in page  # so every share of the room is used up
    assert page.count("<h2>Monte Carlo") == 12
    assert "Each symbol against SYMBOL7USDT" in page


@pytest.mark.not_on_windows("such file names")
def test_a_report_opens_from_a_file_with_all_its_charts_and_asks_for_nothing(cli, browser):
    source = f"</script>{HOSTILE}.csv"
    Path("<").mkdir()
    evobt.load("demo:noise").iloc[500:4000].to_csv(source)
    cli(f"{SEARCH} --data bars.csv --data {shlex.quote(source)} {FRONT}")
    cli("validate run --permutations 2 --folds 2")
    page, faults = browser.new_page(color_scheme="dark"), []
    address = Path("run/report.html").resolve().as_uri()
    page.on("request", lambda request: request.url == address or faults.append(request.url))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("pageerror", faults.append)
    page.goto(address)

    def figure(name):  # `get_by_role` would go through every shape of every chart
        return page.locator(f'[role=figure][aria-label*="{name}"]')

    expect(page.locator("h2").first).to_have_text(f"Verdict: {read_validation('run').verdict}")
    expect(page.locator(".facts")).to_contain_text(source)
    assert page.locator("img").count() == 0
    page.locator("main > details > summary").last.click()
    expect(page.locator(".chart:has(.main-svg)")).to_have_count(page.locator(".chart").count())

    assert page.locator(".chart").count() >= 21

    folds = figure("Walk-forward")
    expect(folds.locator(".y2tick")).to_have_text(["2", "1"])

    candles = figure("Price and trades").first
    expect(candles).to_contain_text("merged from bars")
    candles.press("+")
    candles.press("+")
    expect(candles).not_to_contain_text("merged from bars")

    tick = candles.locator(".ytick text").first
    dark = tick.evaluate("text => getComputedStyle(text).fill")
    # The other charts stay hidden, and so are drawn once for both the theme and the width.
    hiding = page.add_style_tag(content='.chart:not([aria-label*="Price and"]) { display: none }')
    page.locator("button", has_text="Light theme").click()
    expect(tick).not_to_have_css("fill", dark)

    page.set_viewport_size({"width": 375, "height": 700})
    hiding.evaluate("style => style.remove()")
    months = figure("Monthly returns").first
    expect(months).to_have_css("overflow-x", "auto")
    expect(months.locator(".main-svg").first).to_have_attribute("width", "780")
    page.wait_for_function("() => document.documentElement.scrollWidth <= 375")
    page.close()
    assert not faults
