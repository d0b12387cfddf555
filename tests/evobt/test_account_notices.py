"""What a backtest says when the account, and not the rules, has shaped its figures."""

import pandas as pd
import pytest

import evobt
from backtest.costs import Costs
from backtest.tables import metric_table, side_by_side, window_tables
from evobt import Add, Long, Reduce, Strategy, trade
from evobt.views.signal import describe_signal
from features.errors import StrategyError


@pytest.fixture(scope="module")
def bars():
    return evobt.load("demo:noise").iloc[:300]


def said(data, parts, **options):
    class Often(Strategy):
        def rules(self, bars):
            return Long(enter=True, max_bars=4, **parts(bars))

    return "\n".join(evobt.backtest(Often, data, **options).notices)


def basket(bars):
    return {"A": bars, "B": bars * 2, "C": bars * 3}


def test_slots_that_go_by_name_are_told(bars):
    text = said(basket(bars), lambda _: {}, max_positions=1)
    assert "with no priority the symbols whose names come first" in text
    assert "holds its slot" not in text
    assert "holds its slot" in said(basket(bars), lambda b: {"enter_stop": b.high}, max_positions=1)
    assert "no slot" not in said(basket(bars), lambda b: {"priority": b.close}, max_positions=1)
    assert "slot" not in said(basket(bars), lambda _: {}, max_positions=3)


def test_more_slots_than_symbols_leave_money_idle(bars):
    assert "about 25% of the money" in said(basket(bars), lambda _: {}, max_positions=4)
    assert "idle" not in said(basket(bars), lambda _: {"size": 0.3}, max_positions=4)


def test_an_add_that_never_fills_is_told(bars):
    assert "no Add filled in the" in said(bars, lambda _: {"add": Add()})
    assert "filled" not in said(bars, lambda _: {"add": Add(), "size": 0.3})


def test_a_reduction_that_never_fills_is_told(bars):
    def in_lots(units, share):
        lots = {"instruments": {"*": {"lot": 1}}, "capital": 1e7}
        return said(bars, lambda _: {"units": units, "reduce": Reduce(share)}, **lots)

    assert "no Reduce filled in the" in in_lots(1, 0.5)
    assert "filled" not in in_lots(2, 0.5)
    assert "filled" not in in_lots(1, 1)  # which is each trade's exit


@pytest.mark.parametrize("keyword", ["limit", "stop"])
def test_a_partial_stop_is_refused_with_the_way_to_write_it(bars, keyword):
    with pytest.raises(StrategyError, match=r"Reduce\(0.5, when=trade.profit < -0.02\)"):
        said(bars, lambda _: {"reduce": Reduce(0.5, **{keyword: trade.stop_loss(0.02)})})


def test_signal_places_a_resting_order_at_the_next_open_whatever_the_fill(bars):
    class Held(Strategy):
        gain = evobt.Float(2, 3)

        def rules(self, bars):
            half = Reduce(0.5, limit=self.gain * trade.first_price)
            return Long(enter=True, fill="close", reduce=half)

    bars.to_csv("bars.csv")
    run = evobt.optimize(Held, "bars.csv", population=4, generations=1, min_trades=1, out="run")
    text = "\n".join(line.plain for line in describe_signal(evobt.signal(run), None))
    assert "Next open  keep the position" in text
    assert "the close that" not in text


def flat(prices):
    times = pd.date_range("2024", periods=len(prices), freq="h", tz="UTC")
    return pd.DataFrame(dict.fromkeys(("open", "high", "low", "close"), prices), times, dtype=float)


def in_contracts(units, symbols="A", capital=10_500, **terms):
    """These units are asked for at each bar, and a contract needs 1,000 of margin."""
    bars = flat([100] * len(units)).assign(wanted=units)
    return said(
        {name: bars.assign(low=99 - n) for n, name in enumerate(symbols)},
        lambda bars: {"units": bars.column("wanted")},
        instruments={"*": {"multiplier": 100, "margin": 0.1, **terms}},
        **{"fee_bp": 0, "slippage_bp": 0, "capital": capital},
        **({"max_positions": 2} if symbols[1:] else {}),
    )


def test_one_order_in_units_that_the_margin_cuts_is_told():
    once = [10.0] * 80 + [11.0] * 4
    cut = "1 of the 21 long entries got fewer units than they asked for, at worst "
    assert cut + "10 of 11," in in_contracts(once, lot=1)
    assert cut + "10.5 of 11," in in_contracts(once)
    assert in_contracts([10.0] * 84) == in_contracts([10.4] * 84, lot=1) == ""
    both = in_contracts([6.0] * 8, "AB", lot=1)
    assert "2 of the 4 long entries got fewer units than they asked for, at worst 4 of 6," in both
    assert "entries were cut" not in both


def test_adds_that_the_free_money_cuts_are_told():
    def cuts(parts, **terms):
        options = {"fee_bp": 0, "slippage_bp": 0, "capital": 1000, "instruments": {"*": terms}}
        return said(flat([100] * 13), lambda _: parts, **options)

    two = [Add(0.5), Add(2)]
    assert "3 of the 6 long adds were cut" in cuts({"size": 0.4, "add": two})  # 2, then 4 of 8
    assert cuts({"size": 0.25, "add": two}) == ""
    assert cuts({"size": 0.51, "add": Add()}) == ""  # it gets 96%
    assert "3 of the 3 long adds were cut" in cuts({"units": 5.1, "add": Add()})
    assert "3 of the 3 long adds were cut" in cuts({"units": 6, "add": Add()}, lot=1)
    assert cuts({"units": 3, "add": Add(0.5)}, lot=1) == ""  # which only rounds down


def test_signals_that_come_to_no_lot_are_told():
    assert "2 signals were not traded" in in_contracts([1.0] * 3, capital=900, lot=1)
    assert "1 signal was not traded" in in_contracts([0.5, 1.0, 1.0], lot=1)


def test_a_run_tells_what_happens_only_out_of_sample_and_nothing_twice():
    class Sized(Strategy):
        hold = evobt.Int(1, 2)

        def rules(self, bars):
            return Long(enter=True, max_bars=self.hold, units=bars.column("wanted"))

    def cuts(units):
        bars = flat([100] * len(units)).assign(wanted=units)
        options = {"population": 4, "generations": 1, "min_trades": 1, "objective": "trades"}
        run = evobt.optimize(Sized, bars, seed=1, fee_bp=0, slippage_bp=0, **options)
        return run, [text for text in run.notices if "fewer units" in text]

    run, (text,) = cuts([10.0] * 90 + [200.0] * 10)
    assert f"from {run.holdout.start} to" in text
    run, (text,) = cuts([200.0] * 100)
    assert f"from {run.train.start} to" in text


def test_funding_has_its_row_among_the_metrics():
    class Held(Strategy):
        def rules(self, bars):
            return Long(enter=True)

    def figures(rate):
        bars, terms = flat([100] * 4).assign(rate=rate), {"*": {"funding": "rate"}}
        return evobt.backtest(Held, bars, instruments=terms, fee_bp=0, slippage_bp=0).figures()

    paid, free = figures(0.01), figures(0.0)
    assert ["Holding cost", "2.00%"] in metric_table({"Result": paid}, Costs())
    assert "Holding cost" not in str(metric_table({"Result": free}, Costs()))
    windows = window_tables({"Winner": [free, paid]}, Costs())
    assert ["Holding cost", "0.00%", "2.00%"] in side_by_side(list(windows.values()))
