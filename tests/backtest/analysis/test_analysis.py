"""The standard report's figures against backtesting.py, statsmodels, pandas and plain loops."""

import json
import pickle
from itertools import groupby, product

import numpy as np
import pandas as pd
import pytest
from backtesting._stats import compute_drawdown_duration_peaks, compute_stats

import evobt
from backtest.analysis.monte_carlo import monte_carlo
from backtest.analysis.trades import longest_streak
from backtest.plots import as_figure
from backtest.plots.sections import report_sections
from backtest.tables import format_value
from evobt import Add, InputError, Long, Portfolio, Short, Strategy, trade

FREE = {"fee_bp": 0, "slippage_bp": 0}
HOSTILE = "<b>$1%{x}"


class Swing(Strategy):
    def rules(self, bars):
        rsi, room = bars.close.rsi(5), 2 * bars.atr(14)
        return (
            Long(
                enter={"dip": rsi < 25, HOSTILE: rsi.crosses_above(80)},
                exit={"calm": rsi.crosses_above(55)},
                stop=bars.close - room,
                max_bars=9,
            ),
            Short(enter=rsi > 90, exit=rsi < 50, stop=bars.close + room, size=0.5),
        )


class Hold(Strategy):
    def rules(self, bars):
        return Long(enter=bars.close > 0)


@pytest.fixture(scope="module")
def spx():
    return evobt.load("demo:sp500")


@pytest.fixture(scope="module")
def basket(spx):
    return {n: spx.iloc[1200 * k :][:1200].set_axis(spx.index[:1200]) for k, n in enumerate("ABC")}


@pytest.fixture(scope="module")
def result(spx):
    return evobt.backtest(Swing, spx)


@pytest.fixture(scope="module")
def analysis(result):
    return result.analyze()


def longest_losses(profits):
    return max((len([*run]) for lost, run in groupby(np.asarray(profits) < 0) if lost), default=0)


@pytest.mark.filterwarnings("ignore:DatetimeIndex.dayofweek")
def test_trades_and_drawdowns_are_those_of_backtesting_py(result, analysis, spx):
    trades, equity = result.trades, result.equity
    theirs = compute_stats(
        pd.DataFrame(
            {
                "EntryBar": equity.index.get_indexer(trades["entry_time"]),
                "ExitBar": equity.index.get_indexer(trades["exit_time"]),
                "PnL": trades["profit"],
                "ReturnPct": trades["profit"],  # so that its ratios are of money
                "Duration": trades["exit_time"] - trades["entry_time"],
            }
        ),
        equity.to_numpy(),
        spx.loc[equity.index].rename(columns=str.title),
        None,
    )
    ours, percent = analysis.statistics, pytest.approx
    assert ours["trades"] == theirs["# Trades"] > 200
    assert ours["net_profit"] == percent(theirs["Equity Final [$]"] - 10_000)
    assert ours["profit_factor"] == percent(theirs["Profit Factor"])
    for key, name in {
        "win_rate": "Win Rate",
        "expectancy": "Expectancy",
        "largest_win": "Best Trade",
        "largest_loss": "Worst Trade",
    }.items():
        assert 100 * ours[key] == percent(theirs[f"{name} [%]"])
    for key, name in (("mean", "Avg."), ("longest", "Max.")):  # which it rounds up to days
        days = np.ceil(ours[f"{key}_holding_seconds"] / 86_400)
        assert days == theirs[f"{name} Trade Duration"].days

    lengths, depths = (
        e.dropna() for e in compute_drawdown_duration_peaks(1 - equity / equity.cummax())
    )
    worst, listed = depths.nlargest(5), analysis.drawdowns()
    assert listed["depth"].tolist() == percent(worst.tolist())
    assert listed["depth"][0] == percent(result.metrics["max_drawdown"])
    assert listed["seconds"].tolist() == lengths[worst.index].dt.total_seconds().tolist()
    assert listed["recovery"].fillna(equity.index[-1]).tolist() == worst.index.tolist()
    assert analysis.to_dict()["longest_drawdown_seconds"] == lengths.max().total_seconds()
    for row in listed.itertuples():
        assert equity[row.trough] - equity[row.peak] == row.loss


def test_wins_losses_streaks_and_groups_are_those_of_pandas(result, analysis):
    trades, ours = result.trades, analysis.statistics
    wins, losses = trades.query("profit > 0"), trades.query("profit < 0")
    assert ours["average_win"] == pytest.approx(wins["profit"].mean())
    assert ours["average_loss"] == pytest.approx(losses["profit"].mean())
    assert ours["losing_streak"] == longest_losses(trades["profit"])
    assert ours["winning_streak"] == longest_losses(-trades["profit"])
    assert analysis.by("outcome").loc["wins", "mean_mae"] == pytest.approx(wins["worst"].mean())
    assert analysis.by("outcome").loc["losses", "mean_mfe"] == pytest.approx(losses["best"].mean())
    trades = trades.replace({"reason": {"stop": "initial stop"}})
    for key in ("side", "reason", "entry_name", "exit_name"):
        wanted = trades["profit"].groupby(trades[key].fillna("(no name)")).agg(["size", "sum"])
        found = analysis.by(key).loc[wanted.index, ["trades", "net_profit"]]
        assert len(wanted) == len(analysis.by(key)) > 1
        np.testing.assert_allclose(found, wanted)
    with pytest.raises(InputError, match="side"):
        analysis.by("sides")


def test_years_and_rolling_returns_are_those_of_pandas(result, analysis):
    equity = result.equity
    closes = equity.groupby(equity.index.year).last()
    np.testing.assert_allclose(analysis.yearly["return"], closes / closes.shift(fill_value=1e4) - 1)
    np.testing.assert_allclose((1 + analysis.monthly).prod(axis=1) - 1, analysis.yearly["return"])
    assert analysis.yearly["profit"].sum() == pytest.approx(result.trades["profit"].sum())
    earlier = equity.asof(equity.index - pd.Timedelta("90D")).to_numpy()
    np.testing.assert_allclose(analysis.rolling("90d"), (equity / earlier - 1).dropna())


def test_a_trade_that_leaves_at_its_stop_loses_one_r(spx, basket):
    class Trail(Strategy):
        def rules(self, bars):
            return Short(enter=bars.close > 0, moving_stop=trade.stop_loss(0.02), max_bars=5)

    for strategy, data, more in (
        (Swing, spx, {}),
        (Trail, spx, {}),  # whose column `stop` is empty
        (
            Swing,
            basket,
            {"max_positions": 2, "instruments": {"A": {"multiplier": 5}, "B": {}, "C": {}}},
        ),
    ):
        made = evobt.backtest(strategy, data, **FREE, **more)
        r = made.analyze().r_multiples
        stopped = r[made.trades["reason"] == "stop"]
        assert stopped.max() == pytest.approx(-1)
        assert stopped.median() == pytest.approx(-1)
        assert stopped.min() > -4  # a gap through the stop loses more
        assert made.analyze().statistics["mean_r"] == pytest.approx(r.mean())
    assert evobt.backtest(Hold, spx).analyze().statistics["mean_r"] is None


def test_r_is_of_the_first_fill_when_a_position_is_added_to(spx):
    class Scale(Strategy):
        def rules(self, bars):
            add = Add(1, limit=trade.first_price * 0.99)
            return Long(
                enter=bars.close > 0, stop=bars.close * 0.97, size=0.3, add=[add], max_bars=9
            )

    made = evobt.backtest(Scale, spx[:600])
    first = made.fills.query("kind == 'entry'").reset_index()
    assert (made.fills["kind"] == "add").sum() > 10
    risk = first["units"] * (first["price"] - made.trades["stop"])
    np.testing.assert_allclose(made.analyze().r_multiples, made.trades["profit"] / risk)


def regression(equity, prices):
    from statsmodels.regression.linear_model import OLS

    both = pd.concat([equity, prices], axis=1, join="inner")
    own, other = both.pct_change().dropna().T.to_numpy()
    fit = OLS(own, np.column_stack([np.ones(len(other)), other])).fit()
    a_year = len(own) / ((both.index[-1] - both.index[0]) / pd.Timedelta(days=365.25))
    return {
        "alpha": fit.params[0] * a_year,
        "beta": fit.params[1],
        "alpha_t": fit.tvalues[0],
        "correlation": np.corrcoef(own, other)[0, 1],
        "periods": len(own),
        "return": both.iloc[-1, 1] / both.iloc[0, 1] - 1,
    }


def by_date(series):
    return series.groupby(series.index.normalize()).last()


def test_alpha_and_beta_are_those_of_statsmodels_on_the_days_that_both_have(result, spx):
    noise = np.exp(np.random.default_rng(1).normal(0, 0.004, len(spx)).cumsum())
    index = (spx["close"] * noise).drop(spx.index[3::11])
    found = result.analyze(benchmark=index).benchmark
    wanted = regression(by_date(result.equity), by_date(index))
    assert {key: found[key] for key in wanted} == pytest.approx(wanted)


def test_bars_of_other_lengths_are_compared_by_the_longer_ones():
    bars = evobt.load("demo:noise")[: 96 * 200]
    held = evobt.backtest(Hold, bars, **FREE)
    for timeframe in ("1h", "1d", "1w"):
        found = held.analyze(benchmark=evobt.load(bars, timeframe=timeframe)).benchmark
        assert (found["beta"], found["alpha"]) == pytest.approx((1, 0), abs=1e-9)
    assert held.analyze().benchmark["beta"] == pytest.approx(1)


def test_a_benchmark_of_other_dates_is_refused_and_a_partial_one_is_noted(result, spx):
    assert "covers too little" in result.analyze(benchmark=spx[:900]).notices[-1]
    assert "covers" not in "".join(result.analyze(benchmark=spx).notices)
    with pytest.raises(InputError, match="same dates"):
        result.analyze(benchmark=spx[:8])
    with pytest.raises(InputError, match="benchmark cannot be read"):
        result.analyze(benchmark="missing.csv")


def test_monte_carlo_has_the_percentiles_of_all_possible_sequences():
    returns = np.array([0.1, -0.08] * 6)
    paths = np.array(list(product(returns[:2], repeat=12)))
    equity = np.cumprod(1 + paths, axis=1)
    exact = {
        "max_drawdown": (1 - equity / np.maximum.accumulate(equity, 1).clip(min=1)).max(axis=1),
        "losing_streak": np.array([longest_losses(path) for path in paths]),
    }
    found = monte_carlo(returns)
    for (name, values), level in product(exact.items(), (5, 50, 95, 99)):
        at = found[name][f"p{level}"]
        assert (values < at - 1e-9).mean() - 0.02 < level / 100 < (values < at + 1e-9).mean() + 0.02
    assert found["max_drawdown"]["measured"] == pytest.approx(0.08)
    assert monte_carlo(returns) == found
    assert monte_carlo(returns[:9]) is None
    assert monte_carlo(np.array([0.1] * 11 + [-1]))["max_drawdown"]["p95"] == 1


def test_monte_carlo_keeps_a_portfolios_losses_together():
    returns = np.repeat(np.random.default_rng(2).normal(0.001, 0.01, 40), 5)
    alone, together = (monte_carlo(returns, slots)["max_drawdown"]["p95"] for slots in (1, 5))
    assert together > 1.3 * alone


@pytest.mark.parametrize(("flags", "most"), [([], 0), ([0], 0), ([1, 1, 0, 1, 1, 1], 3)])
def test_streaks(flags, most):
    assert longest_streak(np.array(flags, bool)) == most


def test_symbols_apart_pool_their_trades_and_keep_their_own_equity(basket):
    made = evobt.backtest(Swing, basket)
    pooled, each = made.analyze(benchmark="B"), {n: r.analyze() for n, r in made.symbols.items()}
    assert pooled.statistics["profit_factor"] == pytest.approx(
        made.figures()["pooled"]["profit_factor"]
    )
    assert pooled.statistics["losing_streak"] == max(
        own.statistics["losing_streak"] for own in each.values()
    )
    assert pooled.by("symbol")["trades"].to_dict() == {
        name: own.statistics["trades"] for name, own in each.items()
    }
    wanted = regression(by_date(made.symbols["A"].equity), by_date(basket["B"]["close"]))
    assert pooled.symbols["A"].benchmark["beta"] == pytest.approx(wanted["beta"])
    with pytest.raises(InputError, match=r"\.symbols\['A'\]"):
        pooled.drawdowns()


def test_a_portfolio_has_a_timeline_a_streak_by_exits_and_each_symbols_candles(basket):
    class Shared(Strategy):
        def rules(self, bars):
            return Portfolio(*Swing.rules(self, bars), max_positions=2)

    made = evobt.backtest(Shared, basket)
    analysis, trades = made.analyze(), made.trades
    by_exit = trades.sort_values("exit_time", kind="stable")
    assert analysis.statistics["losing_streak"] == longest_losses(by_exit["profit"])
    np.testing.assert_allclose(
        analysis.by("symbol")["net_profit"].sort_index(), made.contributions["profit"]
    )
    (timeline,) = report_sections(analysis)[0].charts.values()
    names = timeline["layout"]["yaxis"]["ticktext"]
    drawn = [
        (names[row], pd.Timestamp(base, tz="UTC"))
        for bars in timeline["data"]
        for row, base in zip(bars["y"], bars["base"], strict=True)
    ]
    assert sorted(drawn) == sorted(zip(trades["symbol"], trades["entry_time"], strict=True))

    for each in (made, pickle.loads(pickle.dumps(made))):
        figure = each.plot(symbol="B")
        marks = sum(len(trace.x) for trace in figure.data[1:] if trace.mode == "markers")
        assert marks == (made.fills["symbol"] == "B").sum()
        assert figure.data[0].close[-1] == pytest.approx(basket["B"]["close"].iloc[-1])
    with pytest.raises(InputError, match="No symbol 'D'"):
        made.plot(symbol="D")


class Never(Strategy):
    def rules(self, bars):
        return Long(enter=bars.close < 0)


class Ruin(Strategy):
    def rules(self, bars):
        return Short(enter=bars.close > 0, size=20, max_leverage=20)


@pytest.mark.parametrize(
    ("strategy", "bars"), [(Swing, 900), (Hold, 3), (Hold, 900), (Never, 900), (Ruin, 900)]
)
def test_any_backtest_gives_sections_of_strict_json_and_plain_text(spx, strategy, bars):
    analysis = evobt.backtest(strategy, spx[:bars]).analyze()
    sections = [each.to_dict() for each in report_sections(analysis)]
    json.dumps([sections, analysis.to_dict()], allow_nan=False)
    for table in (table for section in sections for table in section["tables"]):
        assert len({len(row) for row in table["rows"] + table["exact"]}) == 1
    for chart in (chart for section in sections for chart in section["charts"]):
        assert as_figure(chart["figure"], "").data or strategy is Hold
    assert HOSTILE not in analysis._repr_html_()
    assert len(analysis.drawdowns()) == len(analysis.to_dict()["drawdowns"])


def test_a_notebook_has_the_tables_with_exact_values_and_the_charts(analysis):
    expectancy = analysis.statistics["expectancy"]
    assert f'title="{expectancy}">{expectancy:,.2f}<' in analysis._repr_html_()
    titles = [each.text for each in analysis.plot().layout.annotations]
    assert titles == ["R-multiples", "MAE against MFE", "Monthly returns", "Rolling returns"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.2782386621352055, "1.278"),
        (-0.012782386621352055, "-0.01278"),
        (43215.678123456, "43216"),
        (0.9997312345678, "0.999731"),
        (3.21987654321e-7, "3.22e-07"),
        *((value, str(value)) for value in (2.0, 0.0, 1.23456, 14, True, "ema")),
    ],
)
def test_a_parameter_has_sensible_digits_and_its_exact_value(value, text):
    shown = format_value(value)
    assert shown == text
    assert getattr(shown, "exact", shown) == str(value)
