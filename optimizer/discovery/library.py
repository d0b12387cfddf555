"""The blocks that a discovery builds its conditions from.

Every level is a constant that follows from the indicator and its window, and never from the bars.
So a walk-forward's folds, and the held-out bars, have had no say in which conditions there are.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from ohlcv.timeframes import DAY, HOUR, WEEK, format_duration
from ohlcv.times.periods import is_multiple
from strategy.grammar import Block

FAMILIES = (
    *("trend", "momentum", "oscillators", "bands", "volatility"),
    *("volume", "shapes", "calendar", "timeframe"),
)

_DEVIATIONS = (0.5, 1.0, 1.5, 2.0, 2.5)  # of a random walk, at which a series has its levels
_STEP = 0.65  # the deviation of a bar's change, in ATRs


def library(bar_length: int) -> list[Block]:
    groups = (
        *(_trend(), _momentum(), _oscillators(), _bands(), _volatility()),
        *(_volume(), _shapes(), _calendar(bar_length), _timeframe(bar_length)),
    )
    pairs = zip(FAMILIES, groups, strict=True)
    return [replace(block, family=family) for family, group in pairs for block in group]


def _trend() -> Iterator[Block]:
    yield _pair(
        "above_sma",
        "below_sma",
        "bars.close > bars.close.sma({0})",
        (10, 20, 30, 50, 75, 100, 150, 200),
    )
    order = "bars.close.ema({0}) > bars.close.ema(4 * {0})"
    yield _pair("uptrend", "downtrend", order, (3, 5, 10, 20, 50))
    cross = "bars.close.crosses_above(bars.close.ema({0}))"
    yield _pair("cross_up", "cross_down", cross, (5, 10, 20, 50, 100))
    trail = "bars.close > bars.supertrend({0}, 3).line"
    yield _pair("supertrend_up", "supertrend_down", trail, (7, 14))
    adx = (0.5, 0.6, 0.7, 0.85, 1, 1.2, 1.45, 1.75, 2.1)
    yield _series(
        "adx", "bars.adx({0}).adx", (7, 14, 28), lambda n: [round(85 * k / n**0.5) for k in adx]
    )


def _momentum() -> Iterator[Block]:
    change = "(bars.close - bars.close.ago({0})) / bars.atr(50)"
    windows = 1, 2, 3, 4, 6, 10, 14, 20, 30, 50, 100, 200
    yield _signed("momentum", change, windows, lambda n: _spread(_STEP * n**0.5))
    macd = "bars.close.macd({0}, 2 * {0}, 9).histogram / bars.atr(50)"
    yield _signed("macd", macd, (6, 12, 24), lambda _: _spread(0.18))


def _oscillators() -> Iterator[Block]:
    yield _signed(
        "rsi", "bars.close.rsi({0})", (2, 3, 4, 5, 7, 10, 14, 21, 30, 50), _rsi, middle=50
    )
    stochastic = "bars.stochastic({0}).k"
    yield _signed("stochastic", stochastic, (5, 9, 14, 28), lambda _: (12, 22, 30, 36, 41), 50)
    yield _signed("cci", "bars.cci({0})", (14, 40), lambda _: (50, 100, 150, 200, 250))


def _bands() -> Iterator[Block]:
    windows = 5, 10, 14, 20, 30, 50, 100, 200
    yield _signed("zscore", "bars.close.zscore({0})", windows, lambda _: _DEVIATIONS)
    stretch = "(bars.close - bars.close.ema({0})) / bars.atr(50)"
    yield _signed("stretch", stretch, (5, 10, 20, 50, 100), lambda n: _spread(_STEP * n**0.5 / 2))
    windows = 5, 10, 14, 20, 30, 50, 100, 200
    yield _signed("williams", "bars.williams_r({0})", windows, lambda _: (15, 28, 36, 42, 47), -50)
    yield Block(
        "new_high",
        "",
        "bars.close > bars.high.ago(1).highest({0})",
        (1, 3, 5, 10, 14, 20, 30, 50, 100, 200),
        opposite=("new_low", "bars.close < bars.low.ago(1).lowest({0})"),
        directional=True,
    )


def _volatility() -> Iterator[Block]:
    ratio = "bars.atr({0}) / bars.atr(100)"
    yield _series("volatility", ratio, (3, 7, 14, 30), lambda n: _ratios(0.55 / n**0.35))
    width = "(bars.high - bars.low) / bars.atr({0}).ago(1)"
    yield _series("bar_range", width, (14, 50), lambda _: _ratios(0.45, 0.9))
    bands = "bars.close.std({0}) / bars.atr(100)"
    yield _series("bandwidth", bands, (10, 20, 50), lambda n: _ratios(0.45, 0.22 * n**0.5))


def _volume() -> Iterator[Block]:
    surge = "bars.volume / bars.volume.sma({0})"
    yield _series("volume", surge, (10, 20, 30, 50, 200), lambda _: _ratios(0.6, 0.9))
    activity = "bars.volume.sma({0}) / bars.volume.sma(100)"
    yield _series("activity", activity, (3, 8, 24), lambda n: _ratios(0.6 / n**0.25))
    yield _signed("mfi", "bars.mfi({0})", (7, 14, 28), lambda n: _rsi(n / 1.6), middle=50)
    yield _signed("cmf", "bars.cmf({0})", (10, 20, 50), lambda n: _spread(0.6 / n**0.5))
    vwap = "(bars.close - bars.vwap({0})) / bars.atr(50)"
    yield _signed("vwap_gap", vwap, (20, 100), lambda n: _spread(_STEP * (n / 3) ** 0.5))


def _shapes() -> Iterator[Block]:
    place = "100 * (bars.close - bars.low) / (bars.high - bars.low)"
    yield _signed("close_place", place, ("",), lambda _: (10, 20, 30, 40, 45), middle=50)
    body = "(bars.close - bars.open) / bars.atr(14)"
    yield _signed("body", body, ("",), lambda _: _spread(_STEP))
    gap = "(bars.open - bars.close.ago(1)) / bars.atr(14)"
    yield _signed("gap", gap, ("",), lambda _: (0.1, 0.2, 0.35, 0.6, 1))
    wicks = "(bars.open + bars.close - 2 * bars.hl2) / bars.atr(14)"  # the lower less the upper
    yield _signed("wick", wicks, ("",), lambda _: _spread(0.35))
    run = "(bars.close > bars.close.ago(1)).count({0}) >= {0}"
    yield _pair("rising_run", "falling_run", run, (1, 2, 3, 4, 5, 6))
    yield Block(
        "engulfs_up",
        "",
        "(bars.low < bars.low.ago(1)) & (bars.close > bars.high.ago(1))",
        opposite=(
            "engulfs_down",
            "(bars.high > bars.high.ago(1)) & (bars.close < bars.low.ago(1))",
        ),
        directional=True,
    )
    yield _flag("inside", "(bars.high < bars.high.ago(1)) & (bars.low > bars.low.ago(1))")
    narrow = "bars.true_range <= bars.true_range.lowest({0})"
    yield _flag("narrow_bar", narrow, (2, 4, 7))


def _calendar(bar_length: int) -> Iterator[Block]:
    if bar_length < DAY:
        step = max(1, bar_length // HOUR)
        for name, width in (("hour", 1), ("hours", 4), ("session", 8)):
            stride = max(step, width // 4)
            spans = [f'"{h:02}:00", "{(h + width) % 24:02}:00"' for h in range(0, 24, stride)]
            if width >= step:
                yield _flag(name, "bars.time_between({0})", spans)
    if bar_length < WEEK:
        yield _flag("weekday", "bars.weekday() == {0}", list("0123456"))
        yield Block("day_of_week", "", "bars.weekday()", levels=((1.5, 2.5, 3.5, 4.5),))
        yield Block("day_of_month", "", "bars.day()", levels=((3.5, 7.5, 15.5, 22.5, 26.5),))
    if bar_length >= DAY:
        yield Block("month", "", "bars.month()", levels=((3.5, 6.5, 9.5),))


def _timeframe(bar_length: int) -> Iterator[Block]:
    """On the next usual length that has at least four of these bars."""
    fitting = (n for n in (HOUR, 4 * HOUR, DAY, WEEK) if is_multiple(n, bar_length))
    if not (length := next((n for n in fitting if n >= 4 * bar_length), None)):
        return
    tag = {HOUR: "hourly", DAY: "daily", WEEK: "weekly"}.get(length, "four_hour")
    longer = f'bars.resample("{format_duration(length)}").close'
    trend = f"{longer}.zscore({{0}})"
    yield _signed(f"{tag}_zscore", trend, (10, 20, 50), lambda _: _DEVIATIONS)
    yield _signed(f"{tag}_rsi", f"{longer}.rsi({{0}})", (2, 5, 14), _rsi, middle=50)
    yield _pair(f"{tag}_up", f"{tag}_down", f"{longer}.roc({{0}}) > 0", (1, 3, 10))


def _series(
    name: str, code: str, values: Sequence[int | str], levels: Callable[..., Iterable[float]]
) -> Block:
    """One that says nothing of direction. It is tested on either side of its five middle levels."""
    rows = tuple(tuple(map(_plain, sorted(set(levels(value))))) for value in values)
    return Block(name, "", code, tuple(values), rows, tails=(len(rows[0]) - 5) // 2)


def _signed(
    name: str,
    code: str,
    values: Sequence[int | str],
    distances: Callable[..., Iterable[float]],
    middle: int = 0,
) -> Block:
    def levels(value: int | str) -> list[float]:
        return [middle + sign * each for each in (0, *distances(value)) for sign in (1, -1)]

    return replace(_series(name, code, values, levels), directional=True)


def _pair(name: str, opposite: str, code: str, values: Sequence[int]) -> Block:
    turned = code.replace(" > ", " < ").replace("crosses_above", "crosses_below")
    return Block(name, "", code, tuple(values), opposite=(opposite, turned), directional=True)


def _flag(name: str, code: str, values: Sequence[int | str] = ("",)) -> Block:
    negated = f"~{code}" if code.startswith("bars.time_between") else f"~({code})"
    return Block(name, "", code, tuple(values), opposite=(f"not_{name}", negated))


def _spread(deviation: float) -> list[float]:
    return [_rounded(deviation * each) for each in _DEVIATIONS]


def _ratios(deviation: float, median: float = 1.0) -> list[float]:
    """For a series whose logarithm has this deviation, and the longer tail upwards."""
    steps = (-2.3, -1.8, -1.35, -0.9, -0.45, 0, 0.5, 1, 1.5, 2, 2.7)
    return [_rounded(median * math.exp(deviation * each)) for each in steps]


def _rsi(window: float) -> list[int]:
    return [round(50 * math.tanh(0.9 * each / window**0.5)) for each in _DEVIATIONS]


def _rounded(level: float) -> float:
    return float(f"{level:.2g}")


def _plain(level: float) -> float:
    return int(level) if level == int(level) else level
