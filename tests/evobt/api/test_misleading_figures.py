"""Figures that are right by the rules, and would still mislead if nothing were said or done."""

import numpy as np
import pandas as pd
import pytest

import evobt
from backtest.result import AT_THE_CLOSE
from evobt import Float, Int, Long, Short, Strategy, indicator
from evobt.api.inputs import Sources, resolve
from optimizer.audit import audit
from tests.ohlcv.paths import business_days, walk

BARS = walk(business_days(300)).tz_localize("UTC")
SMALL = {"population": 16, "generations": 6, "seed": 1, "min_trades": 1, "engine": "numba"}


def strategy(side, **genes):
    return type("Example", (Strategy,), {**genes, "rules": lambda self, bars: side(self, bars)})


def risking(risk, **more):
    """Its stop is 1% away, so it wants 100 times its risk."""
    return strategy(
        lambda self, bars: Long(
            bars.close > bars.open, stop=0.99 * bars.close, max_bars=self.n, risk=risk, **more
        ),
        n=Int(1, 5, default=2),
    )


def findings(example):
    inputs = resolve(Sources(strategy=example, data=BARS))
    rules, symbols = inputs.rules, inputs.symbols
    return [each for each in audit(rules, *symbols.values()) if each.kind == "capped_size"]


def test_a_risk_that_the_leverage_cap_cuts_is_said_with_the_risk_taken():
    words = "100% of the long trades were cut to max_leverage, so a stop risked 1.00% of equity"
    words += " on average, where risk asked for 2.00%"
    assert any(words in text for text in evobt.backtest(risking(0.02), BARS).notices)
    assert any(words in text for text in evobt.optimize(risking(0.02), BARS, **SMALL).notices)
    assert [words in each.message for each in findings(risking(0.02))] == [True]
    for example in (risking(0.005), risking(0.02, max_leverage=3)):
        assert (evobt.backtest(example, BARS).notices, findings(example)) == ((), [])


def test_a_size_above_a_cap_that_nobody_set_is_said():
    def sized(**cap):
        return strategy(
            lambda self, bars: Long(bars.close > bars.open, max_bars=2, size=self.size, **cap),
            size=Float(0.5, 5, default=3),
        )

    (notice,) = evobt.backtest(sized(), BARS).notices
    assert "Their mean size was 1, where size asked for 3" in notice
    assert evobt.backtest(sized(max_leverage=2), BARS).notices == ()


def wicked(side):
    """A steady trend in the side's favour, with one wick of 20% against it."""
    bars = BARS.copy()
    bars[["open", "close"]] = 100 * 1.001 ** (side._direction * np.c_[0:300, 1:301])
    bars["high"], bars["low"] = (
        getattr(bars[["open", "close"]], f)(axis=1) for f in ("max", "min")
    )
    bars.iloc[2, 2 if side is Long else 1] *= 1 - 0.2 * side._direction
    return bars


def levered(side, least):
    return strategy(
        lambda self, bars: side(bars.close > 0, size=self.size, max_leverage=20),
        size=Float(least, 20, default=10),
    )


@pytest.mark.parametrize("objective", ["total_return", ["total_return", "max_drawdown"]])
@pytest.mark.parametrize("side", [Long, Short])
def test_a_candidate_that_is_wiped_out_inside_a_bar_cannot_win(side, objective):
    run = evobt.optimize(levered(side, 1), wicked(side), objective=objective, out="run", **SMALL)
    sizes = run.front.to_dict()["members"] if run.front else [{"params": run.params}]
    assert 4 < max(each["params"]["size"] for each in sizes) < 5.1
    assert not any("wiped out" in notice for notice in run.notices)
    best = run.trials.loc[run.trials["total_return"].idxmax()]
    assert (best["param_size"] > 10, best["qualified"]) == (True, False)
    again = {"strategy": levered(side, 1), "data": wicked(side)}
    longer = evobt.resume("run", generations=9, engine="numba", **again)
    whole = evobt.optimize(
        levered(side, 1), wicked(side), objective=objective, **SMALL | {"generations": 9}
    )
    assert longer.params == whole.params


def test_the_backtest_of_an_evaluated_row_tells_of_its_wipeout():
    example, bars = levered(Long, 1), wicked(Long)
    table = evobt.evaluate(example, bars, pd.DataFrame({"size": [10]}), engine="numba")
    result = evobt.backtest(example, bars, params={"size": 10})
    assert table["total_return"].tolist() == [result.metrics["total_return"]]
    assert any("wiped out" in notice for notice in result.notices)


def test_a_search_in_which_all_are_wiped_out_says_so():
    with pytest.raises(evobt.NoResultError, match="a broker would have liquidated"):
        evobt.optimize(levered(Long, 8), wicked(Long), objective="total_return", **SMALL)


def test_a_short_with_no_leverage_can_be_wiped_out_too():
    bars = wicked(Short)
    bars.iloc[2, 1] *= 2
    short = strategy(lambda self, bars: Short(bars.close > 0, max_bars=self.n), n=Int(5, 9))
    with pytest.raises(evobt.NoResultError, match="liquidated"):
        evobt.optimize(short, bars, **SMALL)


def test_a_gene_that_nothing_reads_is_said():
    genes = {"n": Int(1, 5, default=2), "idle": Int(1, 5, default=2)}
    example = strategy(lambda self, bars: Long(bars.close > bars.open, max_bars=self.n), **genes)
    for pinned, count in (({}, 1), ({"idle": 3}, 0)):
        notices = evobt.optimize(example, BARS, genes=pinned, **SMALL).notices
        assert sum("The parameter idle is unused" in text for text in notices) == count


@indicator
def tomorrow(prices):
    return np.append(prices[1:], np.nan)


@indicator
def yesterday(prices):
    return np.append(np.nan, prices[:-1])


def test_evaluate_warns_of_look_ahead_and_of_fills_at_the_close_on_every_call():
    def notices(function, fill):
        example = strategy(
            lambda self, bars: Long(function(bars.close) > bars.close, max_bars=self.n, fill=fill),
            n=Int(1, 5),
        )
        table = evobt.evaluate(example, BARS, pd.DataFrame({"n": [2]}), engine="numba", workers=1)
        return table.attrs["notices"]

    (said,) = notices(tomorrow, "open")
    assert said.startswith("Do not trust these figures.")
    assert "tomorrow looks ahead" in said
    assert notices(tomorrow, "open") == [said]
    assert notices(yesterday, "close") == [AT_THE_CLOSE]
