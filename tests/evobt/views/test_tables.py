"""The terminal, the app, the report and notebooks show the same figures."""

import re
from html import unescape
from pathlib import Path

import pytest

import evobt
from backtest.metrics import format_metric
from evobt.cli import main
from evobt.views.terminal import table
from evobt.web.figures import backtest_figures, run_figures
from optimizer.storage.schema import read_run

FLAGS = ["--strategy", "ema_cross", "--data", "a.csv", "--long-rate-pct", "3"]
SEARCH = ["--population", "8", "--generations", "2", "--min-trades", "1", "--seed", "1"]


@pytest.fixture(autouse=True)
def bars():
    evobt.load("demo:noise").iloc[:3000].to_csv("a.csv")
    evobt.load("demo:edge").iloc[:3000].to_csv("b.csv")


def terminal_rows(text):
    return [re.split(r"\s{2,}", line) for line in text.splitlines()]


def html_rows(page):
    rows = re.findall(r"<tr>(.*?)</tr>", page.partition("</main>")[0])
    return [[unescape(cell) for cell in re.findall(r"<t[hd]\b[^>]*>([^<]*)", row)] for row in rows]


def apart(rows):
    """A table of both windows, as the rows of one table for each."""
    return [[label, *cells] for label, *both in rows for cells in (both[:3], both[3:])]


def test_every_medium_shows_a_backtest_alike(capsys):
    assert main(["backtest", *FLAGS, "--report", "report.html"]) == 0
    result = evobt.backtest("ema_cross", "a.csv", long_rate_pct=3)
    _, *rows = backtest_figures(result, "")["tables"][0]["rows"]
    assert ["Holding cost", format_metric("holding_cost", result.metrics["holding_cost"])] in rows
    for shown in (terminal_rows(capsys.readouterr().out), html_rows(result._repr_html_())):
        assert [row for row in rows if row not in shown] == []
    # In the report buy-and-hold has a column in place of the last row.
    report = [row[:2] for row in html_rows(Path("report.html").read_text("utf-8"))]
    assert [row for row in rows[:-1] if row not in report] == []


@pytest.mark.parametrize("data", [["a.csv"], ["a.csv", "b.csv"]])
def test_every_medium_shows_a_run_alike(data, capsys):
    more = [word for name in data[1:] for word in ("--data", name)]
    assert main(["optimize", *FLAGS, *more, *SEARCH, "--out", "run"]) == 0
    budget = {"population": 8, "generations": 2, "min_trades": 1, "seed": 1}
    run = evobt.optimize("ema_cross", data if more else data[0], long_rate_pct=3, **budget)
    app = run_figures(read_run("run"), "a", None)
    own, *combined = (each["rows"][1:] for each in app["tables"])

    first = run.symbols.get("a", run)
    results = (first, first.defaults, first.buy_and_hold)
    held_out = [format_metric("sharpe", each.holdout.metrics["sharpe"]) for each in results]
    assert ["Sharpe ratio", *held_out] in apart(own)
    assert len(combined) == len(data) - 1

    printed = terminal_rows(capsys.readouterr().out)
    terminal = printed + apart(row for row in printed if len(row) == 7)
    report = html_rows(Path("run/report.html").read_text("utf-8"))
    notebook = html_rows(run._repr_html_())
    everything = [row for rows in (own, *combined) for row in apart(rows)]
    assert [row for row in everything if row not in terminal] == []
    assert [row for row in everything if row not in report] == []
    assert [row for row in apart(own) if row not in notebook] == []
    for shown in (printed, notebook, [row[:3] for row in report]):
        assert [row for row in app["parameters"]["rows"][1:] if row not in shown] == []


def test_a_terminals_table_reads_no_markup_and_wraps_nothing(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    long = " ".join(["word"] * 60)
    rows = [["Name", "Value"], ["[bold]:smile:", "1"], ["日本\x1b[2J", long]]
    assert [line.plain for line in table(rows, left=True)] == [
        "Name           Value",
        "[bold]:smile:  1",
        f"日本\\x1b[2J    {long}",
    ]
