"""Each trading rule on a few candles, with the answer worked out. tables.py has the notation."""

import pytest

from backtest.costs import Costs
from tests.backtest.broker.tables import opposite, run_table, shapes_for, trade_rows
from tests.backtest.support import with_triton

both_sides = pytest.mark.parametrize("side", ["long", "short"])


def rule(name, lines, *trades, max_bars=None):
    return pytest.param(lines, list(trades), max_bars, id=name.replace(" ", "_"))


def long(entry_bar, entry_price, exit_bar, exit_price, reason):
    return "long", entry_bar, entry_price, exit_bar, exit_price, reason


def short(*trade):
    return "short", *long(*trade)[1:]


ENTERING = [
    rule("no signal no trade", ["100", "101", "102"]),
    rule(
        "a signal on the first bar fills at the next open",
        ["100 enter", "101 104 99 103", "105"],
        long(1, 101, 2, 105, "end"),
    ),
    rule("an unknown enter does not enter", ["100 enter=?", "101", "102"]),
    rule("its own exit blocks an enter", ["100 enter exit", "101", "102"]),
    rule(
        "an unknown exit neither blocks nor exits",
        ["100 enter exit=?", "101 exit=?", "102", "103"],
        long(1, 101, 3, 103, "end"),
    ),
    rule(
        "the other exit neither blocks nor exits",
        ["100 enter other.exit", "101 other.exit", "102", "103"],
        long(1, 101, 3, 103, "end"),
    ),
    rule("when both sides want to enter neither does", ["100 enter other.enter", "101", "102"]),
    rule(
        "a side blocked by its exit leaves the way free",
        ["100 enter other.enter other.exit", "101", "102"],
        long(1, 101, 2, 102, "end"),
    ),
    rule(
        "a side with an unsound level leaves the way free",
        ["100 enter other.enter other.stop=99", "101", "102"],
        long(1, 101, 2, 102, "end"),
    ),
    rule(
        "a stop at or past the close is unsound",
        ["100 enter stop=100", "101 enter stop=102", "103"],
    ),
    rule(
        "a target at or short of the close is unsound",
        ["100 enter target=100", "99 enter target=98", "97"],
    ),
    rule("a trail of zero or less is unsound", ["100 enter trail=0", "101 enter trail=-1", "102"]),
    rule("a missing stop is unsound", ["100 enter stop=?", "101"]),
    rule("a missing target is unsound", ["100 enter target=?", "101"]),
    rule("a missing trail is unsound", ["100 enter trail=?", "101"]),
    rule(
        "signals are ignored while a position is held",
        ["100 enter", "101 enter", "102 other.enter", "103", "104"],
        long(1, 101, 4, 104, "end"),
    ),
    rule(
        "an entry on the last bar ends at its close",
        ["100", "100 enter", "101 104 99 103"],
        long(2, 101, 2, 103, "end"),
    ),
    rule("a signal on the last bar is never filled", ["100", "101", "102 enter"]),
    rule("a window of one bar has no trade", ["100 enter"]),
    rule(
        "a position reverses at one open",
        ["100 enter", "101 exit other.enter", "103 104 101 102", "99"],
        long(1, 101, 2, 103, "signal"),
        short(2, 103, 3, 99, "end"),
    ),
    rule(
        "a position that runs out of time can reverse",
        ["100 enter", "101 other.enter", "103 104 101 102"],
        long(1, 101, 2, 103, "time"),
        short(2, 103, 2, 102, "end"),
        max_bars=1,
    ),
    rule(
        "one side leaves and enters again at one open",
        ["100 enter", "101 enter", "102 enter", "103", "104", "105"],
        long(1, 101, 3, 103, "time"),
        long(3, 103, 5, 105, "time"),
        max_bars=2,
    ),
    rule(
        "both sides wanting to enter at a due exit leaves it flat",
        ["100 enter", "101 enter other.enter", "102", "103"],
        long(1, 101, 2, 102, "time"),
        max_bars=1,
    ),
    rule(
        "a bar that stops a trade can signal the next",
        ["100 enter stop=95", "100 101 94 96 enter stop=90", "97", "98"],
        long(1, 100, 1, 95, "stop"),
        long(2, 97, 3, 98, "end"),
    ),
    rule(
        "a signal on the bar before a stop is lost",
        ["100 enter stop=95", "100 enter stop=90", "94", "96"],
        long(1, 100, 2, 94, "stop"),
    ),
    rule(
        "a signal on the bar before a target is lost",
        ["100 enter target=105", "100 other.enter", "106", "104"],
        long(1, 100, 2, 106, "target"),
    ),
    rule(
        "levels keep their values from the signal",
        ["100 enter stop=95 target=110", "100 stop=99 target=101", "100 102 98 100 stop=?", "94"],
        long(1, 100, 3, 94, "stop"),
    ),
]

LEAVING = [
    rule(
        "line 1 an exit signal fills at the next open",
        ["100 enter", "101", "102 exit", "104 106 103 105", "107"],
        long(1, 101, 3, 104, "signal"),
    ),
    rule(
        "line 1 max_bars counts the entry bar",
        ["100 enter", "101", "102", "103", "104 106 103 105", "107"],
        long(1, 101, 4, 104, "time"),
        max_bars=3,
    ),
    rule(
        "line 1 a signal outranks time",
        ["100 enter", "101", "102 exit", "103", "104"],
        long(1, 101, 3, 103, "signal"),
        max_bars=2,
    ),
    rule(
        "line 1 outranks a gap through the stop",
        ["100 enter stop=95", "100 exit", "90", "91"],
        long(1, 100, 2, 90, "signal"),
    ),
    rule(
        "line 1 outranks a gap through the target",
        ["100 enter target=105", "100", "110", "111"],
        long(1, 100, 2, 110, "time"),
        max_bars=1,
    ),
    rule(
        "line 1 outranks the end",
        ["100 enter", "101 exit", "102 105 101 104"],
        long(1, 101, 2, 102, "signal"),
    ),
    rule(
        "a position entered at line 1 is checked on the same bar",
        ["100 enter", "101 exit other.enter other.stop=105", "102 106 101 103", "104"],
        long(1, 101, 2, 102, "signal"),
        short(2, 102, 2, 105, "stop"),
    ),
    rule(
        "line 2 a gap through the stop fills at the open",
        ["100 enter stop=95", "100", "92 99 91 98", "98"],
        long(1, 100, 2, 92, "stop"),
    ),
    rule(
        "line 2 an open exactly on the stop",
        ["100 enter stop=95 target=105", "100", "95 106 95 105", "98"],
        long(1, 100, 2, 95, "stop"),
    ),
    rule(
        "line 2 on the entry bar enters and leaves at one price",
        ["100 enter stop=95", "93 99 92 98", "98"],
        long(1, 93, 1, 93, "stop"),
    ),
    rule(
        "line 2 outranks line 5",
        ["100 enter target=110 trail=2", "100 109 100 108", "106 111 105 110", "110"],
        long(1, 100, 2, 106, "stop"),
    ),
    rule(
        "line 3 a gap through the target fills at the open",
        ["100 enter target=105", "100", "108 109 101 102", "102"],
        long(1, 100, 2, 108, "target"),
    ),
    rule(
        "line 3 an open exactly on the target outranks line 4",
        ["100 enter stop=95 target=105", "100", "105 105 90 91", "91"],
        long(1, 100, 2, 105, "target"),
    ),
    rule(
        "line 3 on the entry bar enters and leaves at one price",
        ["100 enter stop=95 target=105", "107 108 90 91", "91"],
        long(1, 107, 1, 107, "target"),
    ),
    rule(
        "line 4 a low through the stop fills at the stop",
        ["100 enter stop=95", "100 101 95.5 99", "99 100 92 98", "98"],
        long(1, 100, 2, 95, "stop"),
    ),
    rule(
        "line 4 a low exactly on the stop",
        ["100 enter stop=95", "100 101 95 99", "99"],
        long(1, 100, 1, 95, "stop"),
    ),
    rule(
        "line 4 outranks line 5",
        ["100 enter stop=95 target=105", "100", "104 110 94 109", "109"],
        long(1, 100, 2, 95, "stop"),
    ),
    rule(
        "line 4 outranks an exit at the close",
        ["100 enter stop=95", "100 101 94 99 exit", "99"],
        long(1, 100, 1, 95, "stop"),
        max_bars=1,
    ),
    rule(
        "line 4 outranks the end",
        ["100 enter stop=95", "100", "100 101 94 99"],
        long(1, 100, 2, 95, "stop"),
    ),
    rule(
        "line 5 a high through the target fills at the target",
        ["100 enter target=105", "100 104.5 99 101", "101 108 100 102", "102"],
        long(1, 100, 2, 105, "target"),
    ),
    rule(
        "line 5 a high exactly on the target",
        ["100 enter target=105", "100 105 99 101", "101"],
        long(1, 100, 1, 105, "target"),
    ),
    rule(
        "line 5 outranks the end",
        ["100 enter target=105", "100", "100 106 99 101"],
        long(1, 100, 2, 105, "target"),
    ),
    rule(
        "the extremes of the signal bar reach no level",
        ["100 110 90 100 enter stop=95 target=105", "101", "102"],
        long(1, 101, 2, 102, "end"),
    ),
    rule(
        "line 7 outranks an exit at the last close",
        ["100 enter", "101", "102 105 101 104 exit"],
        long(1, 101, 2, 104, "end"),
        max_bars=2,
    ),
]

TRAILING = [
    rule(
        "a trail starts from the close of the signal bar and not its high",
        ["100 110 100 100 enter trail=3", "99 99 98 98", "98 98 96 97", "97"],
        long(1, 99, 2, 97, "stop"),
    ),
    rule(
        "a trail does not start from the entry price",
        ["100 enter trail=3", "105 105 98 104", "104 104 101 103", "103"],
        long(1, 105, 2, 102, "stop"),
    ),
    rule(
        "a high moves the trail only from the next bar",
        ["100 enter trail=3", "100", "100 110 99 109", "109 109 106 108", "108"],
        long(1, 100, 3, 107, "stop"),
    ),
    rule(
        "a trail never loosens and keeps its distance",
        ["100 enter trail=5", "100 108 100 107 trail=1", "106 trail=20", "104 104 102 103", "103"],
        long(1, 100, 3, 103, "stop"),
    ),
    rule(
        "a low exactly on the trail",
        ["100 enter trail=4", "100 106 100 105", "105 105 102 104", "104"],
        long(1, 100, 2, 102, "stop"),
    ),
    rule(
        "a gap through the trail fills at the open",
        ["100 enter trail=3", "100 110 100 109", "104 109 103 108", "108"],
        long(1, 100, 2, 104, "stop"),
    ),
    rule(
        "a gap through the trail on the entry bar",
        ["100 enter trail=3", "96 99 95 98", "98"],
        long(1, 96, 1, 96, "stop"),
    ),
    rule(
        "the stop holds while it is tighter than the trail",
        ["100 enter stop=98 trail=5", "100 102 99 101", "101 101 96 97", "97"],
        long(1, 100, 2, 98, "stop"),
    ),
    rule(
        "the trail takes over once it is tighter than the stop",
        ["100 enter stop=98 trail=5", "100 106 99 105", "105 105 96 97", "97"],
        long(1, 100, 2, 101, "stop"),
    ),
    rule(
        "each trade has a trail of its own",
        ["100 enter trail=3", "100 120 100 105", "104 enter trail=3", "103", "102"],
        long(1, 100, 2, 104, "stop"),
        long(3, 103, 4, 102, "end"),
    ),
    rule(
        "a trail remembers a high from long ago",
        ["100 enter trail=9", "100 110 100 105", *["105"] * 70, "105 105 100 102", "102"],
        long(1, 100, 72, 101, "stop"),
    ),
]


HALTED = [
    rule("an entry for a filler bar lapses", ["100 enter", "100 halted", "130", "131"]),
    rule(
        "a signal on the last filler bar fills when trading resumes",
        ["100", "100 halted enter", "100 halted enter", "130", "131"],
        long(3, 130, 4, 131, "end"),
    ),
    rule(
        "an exit waits for trading to resume",
        ["100 enter", "101 exit", "101 halted", "101 halted enter", "70", "71"],
        long(1, 101, 4, 70, "signal"),
        long(4, 70, 5, 71, "end"),
    ),
    rule(
        "an exit that waits keeps its first reason",
        ["100 enter", "101", "101 halted exit", "70", "71"],
        long(1, 101, 3, 70, "time"),
        max_bars=1,
    ),
    rule(
        "a trail above the last close is not hit by a filler bar",
        ["100 enter trail=3", "101 110 100 102", "102 halted", "102 halted", "80", "81"],
        long(1, 101, 4, 80, "stop"),
    ),
    rule(
        "a halt that outlasts the window leaves the position to its end",
        ["100 enter", "101 103 101 102 exit", "102 halted", "102 halted"],
        long(1, 101, 3, 102, "end"),
    ),
]


@pytest.mark.parametrize(("lines", "trades", "max_bars"), ENTERING + LEAVING + TRAILING + HALTED)
@both_sides
@with_triton
def test_fill_rule(engine, side, lines, trades, max_bars):
    if mirror := side == "short":
        trades = [(opposite(s), a, 200 - x, b, 200 - y, why) for s, a, x, b, y, why in trades]
    shapes = shapes_for(lines, max_bars)
    for parts in shapes[:1] if engine == "triton" else shapes:
        result = run_table(engine, lines, mirror=mirror, max_bars=max_bars, parts=parts)
        assert trade_rows(result) == trades, f"with {parts}"


@pytest.mark.parametrize(
    ("lines", "reason", "long_fill", "short_fill"),
    [
        (["100 enter", "100 exit", "110"], "signal", 108.9, 90.9),
        (["100 enter", "100", "100", "110"], "time", 108.9, 90.9),
        (["100 enter stop=95", "100", "90"], "stop", 89.1, 111.1),
        (["100 enter stop=95", "100 100 90 91"], "stop", 94.05, 106.05),
        (["100 enter target=105", "100", "110"], "target", 110, 90),
        (["100 enter target=105", "100 110 100 109"], "target", 105, 95),
        (["100 enter", "100 110 100 110"], "end", 108.9, 90.9),
    ],
)
@both_sides
@with_triton
def test_slippage_moves_every_fill_but_a_target(engine, side, lines, reason, long_fill, short_fill):
    costs = Costs(fee_bp=0, slippage_bp=100)
    (trade,) = trade_rows(run_table(engine, lines, mirror=side == "short", max_bars=2, costs=costs))
    fills = (101, long_fill) if side == "long" else (99, short_fill)
    assert (trade[2], trade[4]) == pytest.approx(fills, rel=1e-12)
    assert trade[5] == reason


@pytest.mark.parametrize(
    ("side", "equity", "fees"),
    [
        # 10,000 / (100 * 1.25) = 80 units. The fees are 2,000 at 100, and 2,400 at 120.
        ("long", [10_000, 8_000 + 80 * 10, 8_000 + 80 * 20 - 2_400, 7_200], 0.44),
        ("short", [10_000, 8_000 - 80 * 10, 8_000 - 80 * 20 - 2_400, 4_000], 0.44),
    ],
)
@with_triton
def test_a_trade_takes_all_equity_and_each_fill_pays_its_fee(engine, side, equity, fees):
    lines = ["100 enter", "100 110 100 110 exit", "120 130 120 130", "140"]
    result = run_table(engine, lines, side=side, costs=Costs(fee_bp=2500, slippage_bp=0))
    assert result.equity.tolist() == pytest.approx(equity)
    assert result.metrics["fees"] == pytest.approx(fees)


@with_triton
def test_a_reversal_is_sized_from_the_equity_after_the_exit(engine):
    lines = ["100 enter", "100 exit other.enter", "125 125 100 100", "75"]
    # 100 units make 2,500. Then 12,500 / 125 = 100 units are sold short.
    assert run_table(engine, lines).equity.tolist() == pytest.approx([1e4, 1e4, 15_000, 17_500])


@pytest.mark.parametrize(
    ("bars", "fill"),
    [
        pytest.param(["128", "150 300 150 290"], 290, id="line 6 at the close"),
        pytest.param(["128", "150 256 150 256"], 256, id="line 6 at exactly zero"),
        pytest.param(["128 exit other.enter", "300"], 300, id="line 1 and no reversal"),
    ],
)
@with_triton
def test_after_ruin_equity_is_zero_and_nothing_trades(engine, bars, fill):
    result = run_table(engine, ["128 enter", *bars, "90 enter", "80", "70"], side="short")
    assert trade_rows(result) == [("short", 1, 128, 2, fill, "ruin")]
    assert result.equity.tolist() == [10_000, 10_000, 0, 0, 0, 0]
    assert result.trades["profit"].tolist() == [-10_000]


@pytest.mark.parametrize(
    ("lines", "fill", "reason"),
    [
        pytest.param(["100 enter stop=150", "100", "220"], 220, "ruin", id="gap through a stop"),
        pytest.param(["100 enter stop=210", "100", "100 220 100 110"], 210, "ruin", id="far stop"),
        pytest.param(["100 enter", "100", "100 220 100 210"], 210, "ruin", id="outranks the end"),
        pytest.param(
            ["100 enter stop=150", "100", "100 220 100 210"], 150, "stop", id="stop first"
        ),
        pytest.param(
            ["100 enter target=90", "100", "100 220 80 210"], 90, "target", id="target first"
        ),
        pytest.param(["100 enter", "100", "100 300 100 110"], 110, "end", id="not by a high"),
    ],
)
@with_triton
def test_ruin_is_judged_at_closes_and_exits(engine, lines, fill, reason):
    result = run_table(engine, lines, side="short")
    assert trade_rows(result) == [("short", 1, 100, 2, fill, reason)]
    assert result.equity.iloc[-1] == pytest.approx(max(0, 10_000 - 100 * (fill - 100)))


@with_triton
def test_the_exit_fee_can_ruin_a_short(engine):
    # 80 units leave 8,000 - 80 * 70 = 2,400, and the fee is 80 * 170 / 4 = 3,400.
    lines, costs = ["100 enter", "100 exit", "170", "170"], Costs(fee_bp=2500, slippage_bp=0)
    result = run_table(engine, lines, side="short", costs=costs)
    assert trade_rows(result) == [("short", 1, 100, 2, 170, "ruin")]
    assert result.metrics["total_return"] == -1


@with_triton
def test_a_long_is_never_ruined(engine):
    result = run_table(engine, ["100 enter", "100", "0.001", "50"])
    assert trade_rows(result) == [("long", 1, 100, 3, 50, "end")]
    assert result.equity.tolist() == pytest.approx([10_000, 10_000, 0.1, 5_000])
