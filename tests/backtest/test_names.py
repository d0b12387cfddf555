"""The names of entries and exits and the kinds of stops, against what the engine itself read."""

from dataclasses import replace

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.names import names_at_close
from backtest.readings import Readings
from backtest.records import FACTS
from backtest.result import backtest_individual, held_bars
from backtest.window import find_window
from evobt import Add, Int, Long, Portfolio, Reduce, Short, account, last_trade, trade
from features.errors import StrategyError
from features.graph.node import state
from features.series import select
from ohlcv.instruments import Instrument
from ohlcv.panel import join
from ohlcv.timeframes import HOUR
from tests.backtest.support import FREE, NEW_YEAR, make_candles, rules_of

every_fill = pytest.mark.parametrize("fill", ["open", "close"])
every_side = pytest.mark.parametrize(("kind", "sign"), [(Long, 1), (Short, -1)])


def wander(seed, count=900, *, first=0, holes=False):
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(rng.normal(0, 0.01, count)))
    opens = np.append(100, close[:-1]) * np.exp(rng.normal(0, 0.002, count))
    wicks = np.exp(np.abs(rng.normal(0, 0.004, (2, count))))
    columns = {"open": opens, "close": close}
    columns["high"] = np.maximum(opens, close) * wicks[0]
    columns["low"] = np.minimum(opens, close) / wicks[1]
    kept = np.arange(first, count)
    kept = kept[rng.random(len(kept)) > 0.15] if holes else kept
    own = {name: values[kept] for name, values in columns.items()}
    return make_candles(own, times=NEW_YEAR + HOUR * kept, bar_length=HOUR)


def basket():
    return join({"a": wander(1), "b": wander(2, first=90, holes=True), "c": wander(3, 700)})


def run(function, candles, *, costs=None, params=None, **genes):
    rules = rules_of(function, bar_length=candles.bar_length, **genes)
    rules = replace(rules, has_instruments=bool(candles.instrument))
    individual = rules.encode(params or {})
    return backtest_individual(
        rules, candles, individual, start=None, end=None, costs=costs or Costs()
    )


def told(result, *columns):
    return [tuple(row) for row in result.trades[list(columns)].to_numpy().tolist()]


def test_names_change_no_digest():
    def side(bars, named):
        a, b, c = bars.close > 1, bars.close.rsi(5) < 30, trade.bars > 9
        stops = trade.stop_loss(0.1), trade.break_even(0.02)
        if not named:
            return Long(a | b, exit=b | c, moving_stop=stops)
        stops = dict(zip("xy", stops, strict=True))
        return Long({"a": a, "b": b}, exit={"b": b, "c": c}, moving_stop=stops)

    named, plain = (rules_of(lambda _, bars, n=n: side(bars, n)) for n in (True, False))
    assert named.digest == plain.digest
    assert named.roots == plain.roots


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"enter": {}}, "enter is empty"),
        ({"exit": {}}, "exit is empty"),
        ({"moving_stop": {}}, "moving_stop is empty"),
        ({"enter": {1: True}}, "must be one line of text"),
        ({"enter": {" ": True}}, "must be one line of text"),
        ({"exit": {"a\nb": True}}, "must be one line of text"),
        ({"exit": {"a" * 61: True}}, "1 to 60 characters"),
        ({"exit": {"late": 9}}, r"exit\['late'\] must be a condition"),
        ({"enter": {"held": trade.bars > 1}}, "enter cannot read `trade`"),
        ({"moving_stop": {"gain": trade.take_profit(0.1)}}, "is given a target"),
        ({"moving_target": {0: 0.04}}, r"use trade\.roi"),
    ],
)
def test_a_bad_dict_is_refused(parts, message):
    with pytest.raises(StrategyError, match=message):
        rules_of(lambda _, bars: Long(**{"enter": True, **parts}))


@every_fill
@pytest.mark.parametrize("together", [False, True])
def test_an_entry_has_the_name_that_the_engine_would_give(fill, together):
    """The engine freezes `target` at the signal, so a far target can carry its answer out."""

    def rules(self, bars):
        dip = bars.close.rsi(self.window) < 45
        entries = {
            "calm": dip & (account.drawdown <= 0.004),
            "day": dip & (account.day_return("Asia/Tokyo") > 0.001),
            "busy": dip & (account.positions >= 1) & (last_trade.profit > 0),
            "streak": dip & (last_trade.losing_streak == 2),
            "soon": dip & (last_trade.bars_ago < 2),
            "even": dip & (account.day_return("Asia/Tokyo") == 0),
            "slow": bars.resample("4h").close.rsi(self.window) < 35,
            "poor": dip & (account.equity < 9_900),
            "rest": dip,
        }
        answer = 0
        for number, condition in reversed(list(enumerate(entries.values(), 1))):
            answer = select(condition, 1e6 * number, answer)
        side = Long(entries, target=answer, stop=bars.close * 0.985, max_bars=4, fill=fill)
        return Portfolio(side, max_positions=2) if together else side

    candles = basket() if together else wander(5)
    trades = run(rules, candles, window=Int(3, 9, default=4), params={"window": 6}).trades
    names = ["calm", "day", "busy", "streak", "soon", "even", "slow", "poor", "rest"]
    assert trades["entry_name"].tolist() == [names[round(x / 1e6) - 1] for x in trades["target"]]
    assert trades["entry_name"].nunique() >= 7


@every_fill
def test_the_account_is_worked_out_as_the_engine_recorded_it(fill):
    def sides(_, bars):
        rsi, careful = bars.close.rsi(4), account.day_return() > -0.01
        parts = {"max_bars": 5, "add": Add(0.5, when=trade.profit < 0), "size": 0.2, "fill": fill}
        long, short = Long((rsi < 40) & careful, **parts), Short(rsi > 60, **parts)
        return Portfolio(long, short, max_positions=2)

    rules, panel = rules_of(sides, bar_length=HOUR), basket().warming_up(4)
    window = find_window(panel, 4, "2024-01-03 05:00", None)
    replay = open_engine(rules, panel).replay(rules.defaults, window, Costs())
    readings = Readings(rules, panel, {}, replay, window, Costs())
    for symbol in range(3):
        rows = readings.lasted
        rows = rows[replay.trades["symbol"][replay.held["trade"][rows]] == symbol]
        assert len(rows) > 100
        flat = readings.when_flat(symbol, replay.held["bar"][rows])
        for name in (name for name in FACTS if "." in name):
            recorded = replay.facts[rows, FACTS.index(name)]
            np.testing.assert_array_equal(flat.read(state(name)), recorded, name)


@every_fill
@every_side
def test_an_exit_is_named_by_the_first_that_holds_at_its_close(fill, kind, sign):
    def rules(_, bars):
        cheap = sign * (trade.entry_price / trade.first_price - 1) < -0.003
        exits = {"gain": trade.profit > 0.01, "cheap": cheap, "stale": trade.bars >= 4}
        add = Add(when=trade.profit < 0)
        return kind(True, exit=exits, add=add, size=0.3, fill=fill, cooldown=1)

    result = run(rules, candles := wander(6))
    bar = dict(zip(candles.times.tolist(), range(len(candles)), strict=True))
    entries = result.fills[result.fills["kind"] == "entry"]["price"]
    for made, first in zip(result.trades.itertuples(), entries, strict=True):
        close = candles.columns["close"][bar[made.exit_time.value] - (fill == "open")]
        wanted = "cheap" if sign * (made.entry_price / first - 1) < -0.003 else "stale"
        wanted = "gain" if sign * (close / made.entry_price - 1) > 0.01 else wanted
        assert made.exit_name == (wanted if made.reason == "signal" else None)
    assert set(result.trades["exit_name"]) >= {"gain", "cheap", "stale"}


def test_an_exit_sees_the_average_price_if_it_reads_nothing_else():
    def rules(_, bars):
        exits = {"averaged": trade.entry_price < 99, "stale": trade.bars >= 3}
        return Long(bars.close == 101, exit=exits, add=Add(), size=0.3)

    result = run(rules, make_candles({"close": [101, 100, 90, 90, 90]}), costs=FREE)
    assert told(result, "entry_price", "exit_name") == [(95, "averaged")]


@every_fill
@pytest.mark.parametrize("due", [2, 3, 4])
def test_an_exit_that_waits_through_a_halt_keeps_its_name(fill, due):
    def rules(_, bars):
        held = trade.bars
        return Long(bars.close == 9, exit={"later": held > due, "due": held == due}, fill=fill)

    candles = make_candles({"close": [9, 10, 11, 11, 11, 11, 12, 13]})
    result = run(rules, replace(candles, halted=np.isin(np.arange(8), [3, 4, 5])))
    assert told(result, "reason", "exit_name") == [("signal", "due")]
    left = 2 if (fill, due) == ("close", 2) else 6
    assert result.trades["exit_time"][0] == result.equity.index[left]


def test_a_trade_that_a_reduction_ends_has_no_exit_name():
    def rules(_, bars):
        reduce = Reduce(1, when=trade.bars == 2)
        return Long({"go": bars.close == 9}, exit={"stale": trade.bars > 2}, reduce=reduce)

    result = run(rules, make_candles({"close": [9, 10, 11, 12, 13, 14]}))
    assert told(result, "reason", "entry_name", "exit_name") == [("signal", "go", None)]


def test_an_exit_may_read_the_account_at_the_signal():
    def rules(_, bars):
        done = trade.bars >= 2
        exits = {"after a loss": done & trade.at_signal(last_trade.profit < 0), "other": done}
        return Long(True, exit=exits, cooldown=2)

    trades = run(rules, wander(7, 200)).trades
    wanted = np.where(trades["profit"].shift() < 0, "after a loss", "other")
    assert trades["exit_name"].tolist()[:-1] == wanted.tolist()[:-1]


def stops_of(made, candles, sign, tick):
    """Each level's furthest price in a trade of `guarded`, rounded as an order is."""
    first, last = np.searchsorted(candles.times, [made.entry_time.value, made.exit_time.value])
    close, entry = sign * candles.columns["close"], sign * made.entry_price
    high = sign * candles.columns["high" if sign > 0 else "low"]
    seen = high[first:last].max(initial=-np.inf)
    best, size = max(entry, seen), abs(entry)
    levels = {
        ("initial", None): sign * made.stop,
        ("initial", "loss"): entry - 0.02 * size,
        ("break_even", "even"): entry + 0.001 * size if best >= entry + 0.008 * size else -np.inf,
        ("trailing", "tight"): best - 0.008 * abs(best) if best >= entry + 0.03 * size else -np.inf,
        ("moving", "own"): entry - 4 + 0.2 * (last - first),
        ("trailing", None): max(close[first - 1], seen) - 2.3,
    }
    if not tick:
        return levels
    away = {key: np.ceil if at > close[last - 1] else np.floor for key, at in levels.items()}
    return {key: away[key](at / tick) * tick for key, at in levels.items()}


@every_side
@pytest.mark.parametrize("tick", [None, 0.25])
def test_a_stop_has_the_kind_of_the_level_that_set_it(kind, sign, tick):
    def guarded(_, bars):
        moving = {
            "loss": trade.stop_loss(0.02),
            "even": trade.break_even(0.008, lock=0.001),
            "tight": trade.trailing_stop(0.008, after=0.03),
            "own": trade.entry_price + sign * (0.2 * trade.bars - 4),
        }
        return kind(True, stop=bars.close - sign * 2 * bars.atr(3), trail=2.3, moving_stop=moving)

    candles = replace(wander(8, 3000), instrument=Instrument(tick=tick) if tick else None)
    result = run(guarded, candles)
    held, stopped = held_bars(result), result.trades[result.trades["reason"] == "stop"]
    for made in stopped.itertuples():
        levels = stops_of(made, candles, sign, tick)
        in_force = sign * held["stop"][held["trade"] == made.Index][-1]
        assert levels[made.stop_kind, made.exit_name] == pytest.approx(in_force, rel=1e-12)
    assert set(stopped["stop_kind"]) >= {"initial", "trailing", "break_even"}
    assert set(stopped["exit_name"]) >= {None, "loss", "even", "tight"}
    assert result.trades.drop(stopped.index)["stop_kind"].isna().all()


LEVELS = {
    "stop": (lambda bars: {"stop": 95}, "initial"),
    "trail": (lambda bars: {"trail": 5}, "trailing"),
    "follow": (lambda bars: {"stop": 80, "moving_stop": trade.follow(bars.close - 5)}, "trailing"),
    "own": (lambda bars: {"moving_stop": (trade.stop_loss(0.1), bars.close - 5)}, "moving"),
    "a tie": (lambda bars: {"stop": 98, "trail": 5, "moving_stop": bars.close - 5}, "initial"),
    "first there": (
        lambda bars: {"moving_stop": (bars.close - 3, trade.break_even(0.01))},
        "break_even",
    ),
    "net": (
        lambda bars: {"stop": 80, "trail": 19, "moving_stop": 95 + trade.net_profit - trade.bars},
        "moving",
    ),
}


@pytest.mark.parametrize("case", LEVELS)
def test_each_kind_of_stop(case):
    parts, wanted = LEVELS[case]
    candles = make_candles({"close": [99, 100, 102, 103, 90]})
    costs = Costs(slippage_bp=0)
    result = run(lambda _, bars: Long(bars.close == 99, **parts(bars)), candles, costs=costs)
    assert told(result, "reason", "stop_kind", "exit_name") == [("stop", wanted, None)]


@every_fill
def test_every_stop_is_known_with_rungs_costs_and_the_account(fill):
    """A kind is given only where the worked-out level is the recorded stop, so none may lack."""

    def rules(_, bars):
        moving = {
            "last": trade.last_price * (0.986 + trade.at_signal(account.drawdown) / 100),
            "net": bars.close * (0.985 - trade.net_profit / 2),
            "even": trade.break_even(0.012),
        }
        add, reduce = Add(stop=trade.first_price * 1.004), Reduce(0.3, when=trade.bars > 3)
        return Long(True, moving_stop=moving, add=add, reduce=reduce, size=0.3, fill=fill)

    candles = wander(9)
    columns = candles.columns | {"spread": np.linspace(0.01, 0.2, len(candles))}
    terms = Instrument(lot=1, min_fee=4, fee_per_unit=0.01, spread="spread")
    trades = run(rules, replace(candles, columns=columns, instrument=terms)).trades
    stopped = trades[trades["reason"] == "stop"]
    pairs = set(zip(stopped["exit_name"], stopped["stop_kind"], strict=True))
    assert pairs == {("last", "moving"), ("net", "moving"), ("even", "break_even")}


@every_fill
def test_the_names_at_a_last_close_are_those_that_more_bars_would_show(fill):
    def sides(_, bars):
        dip = bars.close.rsi(3) < 40
        entries = {"busy": dip & (account.positions == 1), "lost": dip & (last_trade.profit < 0)}
        exits = {"gain": trade.profit > 0.005, "stale": trade.bars >= 3}
        return Portfolio(Long({**entries, "dip": dip}, exit=exits, fill=fill), max_positions=2)

    whole, rules = basket(), rules_of(sides, bar_length=HOUR)
    trades, seen = run(sides, whole).trades.query("symbol == 'a'"), set()
    times = whole.members["a"].times
    for made in trades[12:32].itertuples():
        leaving = times.searchsorted(made.exit_time.value) - (fill == "open")
        for bar in (times.searchsorted(made.signal_time.value), leaving):
            panel = whole.head(bar + 1).warming_up(rules.warmup)
            window = find_window(panel, 0, None, None)
            replay = open_engine(rules, panel).replay(rules.defaults, window, Costs(), "abc")
            found = names_at_close(rules, panel, rules.defaults, replay, window, Costs(), {0: bar})
            names = found[0].exit if bar == leaving else found[0].enter[1]
            assert names[0] == (made.exit_name if bar == leaving else made.entry_name)
            seen.add(names[0])
    assert seen == {"busy", "lost", "dip", "gain", "stale"}
