"""What a backtest says when the account, and not the rules, has shaped its figures."""

import pytest

import evobt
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
