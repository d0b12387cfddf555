"""A portfolio's charts, checked against its result and against each symbol's own bars."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import evobt
from backtest.costs import Costs
from backtest.plots import PlotData, contribution_chart, equity_chart, price_chart
from backtest.plots.contributions import MOST_BARS, MOST_SYMBOLS
from backtest.result import backtest_individual
from backtest.tables import describe_account
from evobt import Int, Long, Portfolio, Strategy
from evobt.api.inputs import Sources, resolve

HOSTILE = "<b>$1%{x}"


class Leaders(Strategy):
    def rules(self, bars):
        rank = bars.close.roc(20).cross_rank()
        side = Long(enter=rank <= 1, exit=rank > 2, stop=bars.close * 0.95)
        return Portfolio(side, max_positions=2)


@pytest.fixture(scope="module")
def frames():
    """One starts late, one has holes, and one is over before any has warmed up."""
    bars = evobt.load("demo:sp500")
    cuts = {"A": slice(0, 900), HOSTILE: slice(300, 900), "holes": slice(0, 800), "gone": slice(9)}
    frames = {}
    for number, (name, cut) in enumerate(cuts.items()):
        own = bars.iloc[1000 * number :].iloc[:900].set_axis(bars.index[:900]).iloc[cut]
        frames[name] = own.drop(own.index[5::7]) if name == "holes" else own
    return frames


@pytest.fixture(scope="module")
def account(frames):
    inputs = resolve(Sources(strategy=Leaders, data=frames))
    rules, panel, index = inputs.rules, inputs.candles, frames["A"].index
    train, held = (
        backtest_individual(rules, panel, rules.defaults, start=start, end=end, costs=Costs())
        for start, end in ((None, index[599]), (index[600], None))
    )
    return PlotData(rules, panel, rules.defaults, train, held)


def traces(chart, name):
    return [each for each in chart["data"] if each.get("name") == name]


def test_the_account_is_drawn_against_the_buy_and_hold_of_its_own_figures(account):
    chart = equity_chart(account)
    held, own = traces(chart, "Buy-and-hold, equal weights")[::2], traces(chart, "Account")[::2]
    for number, result in enumerate(account.results):
        gain = held[number]["y"][-1] / result.costs.capital - 1
        assert gain == pytest.approx(result.metrics["buy_and_hold"], abs=1e-12)
        assert own[number]["y"] == result.equity.tolist()
        assert traces(chart, "Positions")[number]["y"] == result.positions.tolist()
    thinned = traces(equity_chart(account, 10), "Positions")[1]["y"]
    assert thinned[0] == pytest.approx(account.holdout.positions[:30].mean(), rel=1e-3)


@pytest.mark.parametrize("name", ["A", HOSTILE, "holes"])
def test_a_member_has_its_own_candles_trades_stops_and_rank(account, frames, name):
    chart, bars = price_chart(account.member(name)), frames[name]
    candles = chart["data"][0]
    times = pd.to_datetime(candles["x"], utc=True)
    assert candles["close"] == pytest.approx(bars["close"][times].tolist())
    trades = account.trades[account.trades["symbol"] == name]
    assert 3 < len(trades) < len(account.trades)
    assert traces(chart, "Long entry")[0]["y"] == pytest.approx(trades["entry_price"].tolist())
    (stop,) = traces(chart, "Stop")
    steps = pd.Series(stop["y"], pd.to_datetime(stop["x"], utc=True), dtype=float).dropna()
    at_entry = steps.groupby(level=0).last()[trades["entry_time"]]
    assert at_entry.tolist() == pytest.approx(trades["stop"].tolist(), rel=1e-6)
    momentum = pd.DataFrame({n: each["close"].pct_change(20) for n, each in frames.items()})
    (rank,) = (each for each in chart["data"] if "cross_rank" in each["name"])
    wanted = momentum.rank(axis=1, ascending=False)[name][times]
    np.testing.assert_array_equal(np.array(rank["y"], float), wanted)
    shade = chart["layout"]["shapes"][0]
    assert pd.Timestamp(shade["x0"], tz="UTC") == bars.loc[frames["A"].index[600] :].index[0]


def test_a_portfolio_has_no_prices_and_a_symbol_without_bars_no_chart(account):
    assert account.members == [HOSTILE, "A", "holes"]
    with pytest.raises(TypeError, match="no prices"):
        price_chart(account)


def test_of_500_contributions_the_extremes_are_drawn_and_the_rest_added_up(account):
    shares = np.random.default_rng(1).normal(0, 0.01, 500)
    table = pd.DataFrame({"contribution": shares}, list(map(str, range(500))))
    chart = contribution_chart([replace(account.result, contributions=table)])
    (bars,), ranked, half = chart["data"], np.sort(shares)[::-1], MOST_BARS // 2
    assert bars["x"] == [*ranked[:half], *ranked[-half:]]
    assert bars["hovertext"][0] == chart["layout"]["yaxis"]["ticktext"][0] == str(shares.argmax())
    assert f"476 symbols between these made {ranked[half:-half].sum():+.2%}" in str(chart["layout"])


def test_contributions_are_ranked_by_the_held_out_window_and_names_stay_text(account):
    chart = contribution_chart(account.results)
    assert chart["data"][1]["x"] == sorted(chart["data"][1]["x"], reverse=True)
    for bars, result in zip(chart["data"], account.results, strict=True):
        assert sum(bars["x"]) == pytest.approx(result.metrics["total_return"])
    assert not {"<", "$"} & set("".join(chart["layout"]["yaxis"]["ticktext"]))


def test_a_notebook_gets_all_the_accounts_charts_in_one_figure(frames):
    result = evobt.backtest(Leaders, frames)
    figure = json.loads(result.plot().to_json())
    gain = traces(figure, "Buy-and-hold, equal weights")[0]["y"][-1] / result.costs.capital - 1
    assert gain == pytest.approx(result.metrics["buy_and_hold"])
    assert [each["type"] for each in figure["data"][-2:]] == ["bar", "heatmap"]
    ends = [
        end
        for key, axis in figure["layout"].items()
        if key[:5] == "yaxis"
        for end in axis["domain"]
    ]
    assert len(set(ends)) == 12
    assert all(0 <= end <= 1 for end in ends)


class Trend(Strategy):
    window = Int(10, 60, default=20)

    def rules(self, bars):
        mean = bars.close.sma(self.window)
        return Long(enter=bars.close > mean, exit=bars.close < mean)


TINY = {"population": 4, "generations": 1, "seed": 1, "workers": 1, "device": "cpu"}


def test_a_notebook_shows_a_runs_account_on_both_windows(frames):
    run = evobt.optimize(Trend, frames, max_positions=2, **TINY)
    page, figure = run._repr_html_(), json.loads(run.plot().to_json())
    held, train = (
        page.index(describe_account(each.figures())) for each in (run.holdout, run.train)
    )
    assert held < train
    assert HOSTILE not in page
    ends = [each["y"][-1] for each in traces(figure, "Buy-and-hold, equal weights")[::2]]
    assert ends == [
        each.equity.iloc[-1] for each in (run.buy_and_hold.train, run.buy_and_hold.holdout)
    ]


def test_a_notebook_shows_many_symbols_apart_as_rows_and_a_few_curves():
    result = evobt.backtest(Trend, universe="demo:basket")
    returns = pd.Series({name: one.metrics["total_return"] for name, one in result.symbols.items()})
    page, names = result._repr_html_(), {each.name for each in result.plot().data}
    assert page.count("<table>") == 4
    assert page.index(f">{returns.idxmax()}</th>") < page.index(f">{returns.idxmin()}</th>")
    half = MOST_SYMBOLS // 2
    assert names == {*returns.nlargest(half).index, *returns.nsmallest(half).index}
