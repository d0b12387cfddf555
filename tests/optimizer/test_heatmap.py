"""A run's heatmap and analysis, in Python and from the commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evobt
from backtest.plots.sections import report_sections
from evobt import Choice, Float, InputError, Int, Long, Short, Strategy
from evobt.cli import main
from ohlcv.symbols import without_folders

SMALL = {"population": 8, "generations": 2, "seed": 1, "workers": 1, "device": "cpu"}


class Cross(Strategy):
    fast = Int(2, 40, default=5)
    slow = Int(10, 120, default=50)
    band = Float(0.001, 0.02, default=0.004, log=True)
    size = Choice([0.5, 1.0], default=1.0)

    def constraints(self):
        return [self.fast < self.slow]

    def rules(self, bars):
        lead = bars.close.sma(self.fast) / bars.close.sma(self.slow) - 1
        up, down = lead > self.band, lead < -self.band
        return Long(enter=up, exit=down, size=self.size), Short(enter=down, exit=up, size=self.size)


@pytest.fixture(scope="module")
def spx():
    return evobt.load("demo:sp500")


@pytest.fixture(scope="module")
def run(spx):
    return evobt.optimize(Cross, spx, min_trades=40, **SMALL)


def test_each_cell_is_a_backtest_of_the_training_bars(run, spx):
    found = run.heatmap("fast", "slow", points=6)
    assert found.scores.shape == (6, 6)
    winner = found.scores.loc[run.params["slow"], run.params["fast"]]
    assert winner == pytest.approx(run.train.metrics["sharpe"], rel=1e-12)
    cells = found.scores.stack().dropna().reset_index()
    assert (cells["fast"] < cells["slow"]).all()
    assert (
        len(cells)
        == np.less.outer(found.scores.columns.to_numpy(), found.scores.index.to_numpy()).sum()
    )
    others = {name: run.params[name] for name in ("band", "size")}
    population = cells[["fast", "slow"]].astype(int).assign(**others)
    wanted = evobt.evaluate(Cross, spx, population, start=run.train.start, end=run.train.end)
    np.testing.assert_allclose(cells[0], wanted["sharpe"])
    qualified = found.qualified.stack()[list(zip(cells["slow"], cells["fast"], strict=True))]
    assert qualified.tolist() == (wanted["trades"] >= 40).tolist()
    assert 0 < qualified.sum() < len(qualified)


def test_the_held_out_bars_have_no_say_in_it(run, spx):
    other = spx.copy()
    other.loc[run.holdout.start :] = other.loc[run.holdout.start :].to_numpy()[::-1]
    again = evobt.optimize(Cross, other, min_trades=40, **SMALL)
    maps = [each.heatmap("band", "size", metric="max_drawdown") for each in (run, again)]
    assert again.holdout.metrics != run.holdout.metrics
    pd.testing.assert_frame_equal(maps[0].scores, maps[1].scores)
    cells, star = (
        each
        for each in maps[0].plot().data
        if each.name == "Chosen" or (each.type == "heatmap" and not each.opacity)
    )
    assert cells.z[star.y[0]][star.x[0]] == pytest.approx(run.train.metrics["max_drawdown"])
    assert cells.reversescale
    assert "on the in-sample bars" in maps[0]._repr_html_()


@pytest.mark.parametrize(
    ("names", "more", "said"),
    [
        (("fast", "sloww"), {}, "slow"),
        (("fast", "fast"), {}, "two different"),
        (("fast", "slow"), {"metric": "sharp"}, "sharpe"),
        (("fast", "slow"), {"points": 1}, "from 2 to 100"),
    ],
)
def test_a_wrong_heatmap_is_refused(run, names, more, said):
    with pytest.raises(InputError, match=said):
        run.heatmap(*names, **more)


def test_monte_carlo_draws_only_from_held_out_trades(run, spx):
    analysis = run.analyze()
    assert analysis.monte_carlo["trades"] == len(run.holdout.trades)
    assert analysis.train.statistics["trades"] == len(run.train.trades)
    assert analysis.train.monte_carlo is None
    unchecked = evobt.optimize(Cross, spx, holdout=0, **SMALL).analyze()
    (section,) = (each for each in report_sections(unchecked) if each.key == "monte_carlo")
    assert not section.tables
    assert "needs out-of-sample trades" in section.notes[0]


def test_a_reversals_entry_stands_clear_of_its_exit(run):
    traces = [each for each in run.plot(symbol="DataFrame").data[1:] if each.mode == "markers"]
    assert [each.name for each in traces[-2:]] == ["Long entry", "Short entry"]  # drawn on top
    assert all(each.marker.standoff > traces[0].marker.size / 2 for each in traces[-2:])
    assert sum("Closed: short" in text for text in traces[-2].text) >= len(traces[-2].text) - 2


def test_the_commands_take_a_benchmark_and_heatmaps(capsys, spx):
    def printed(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()[bool(status)]

    spx.to_csv(path := Path("spx.csv").resolve())
    run = evobt.optimize("rsi_reversion", path, out="run", **SMALL)
    flags = "--benchmark spx.csv --heatmap band,stop_atr --heatmap band,max_hold,calmar"
    found = json.loads(printed(f"report run {flags} --json"))
    silent = {"notices": []}
    assert found["analysis"] | silent == run.analyze(benchmark="spx.csv").to_dict() | silent
    assert found["heatmaps"][1] == run.heatmap("band", "max_hold", metric="calmar").to_dict()
    page = Path("run/report.html").read_text("utf-8")
    assert "<title>rsi_reversion on spx.csv</title>" in page
    assert all(text in page for text in ("Against spx.csv", "Calmar ratio by band and max_hold"))
    assert f"--set band={run.params['band']}" in page
    again = evobt.optimize("rsi_reversion", path, out="again", **SMALL)
    assert "fresh test" in again.analyze()._repr_html_()
    report = evobt.report("again")
    assert "fresh test" in report.to_dict()["analysis"]["notices"][0]
    assert report.heatmaps[0].y == "band"

    summary = " ".join(printed("backtest --run run --benchmark spx.csv").split())
    both = found["analysis"]["train"], found["analysis"]
    assert "Beta {:.2f} {:.2f}".format(*(each["benchmark"]["beta"] for each in both)) in summary
    assert f"band {run.params['band']:#.4g} " in summary
    assert "Values are rounded" in summary
    assert "two parameters" in printed("report run --heatmap band", 2)
    assert "reads that file" in printed("backtest --benchmark spx.csv --trades spx.csv", 2)


@pytest.mark.parametrize(
    ("source", "title"),
    [
        ("/home/me/a, b/SPX.csv", "SPX.csv"),
        (r"C:\Users\me\SPX.csv", "SPX.csv"),
        ("/a/x.csv, /b/y.csv", "x.csv, y.csv"),
        ("/home/me/coins/*.csv", "coins/*.csv"),
        *((same, same) for same in ("ADA/USDT", "data/SPX.csv", "demo:edge")),
    ],
)
def test_a_title_has_no_full_path(source, title):
    assert without_folders(source) == title
