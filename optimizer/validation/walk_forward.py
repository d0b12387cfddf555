"""The walk-forward: each fold's winner on the bars that follow it, set against the drift."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from backtest.broker.state import terms_of
from backtest.result import Result, fills_by_trade, held_bars, was_wiped_out
from backtest.window import Window, each_window
from features.genes.domain import Param
from ohlcv.candles import Candles, Floats, Integers, utc_index
from ohlcv.panel import Panel, each_symbol
from ohlcv.support import limits
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, YEAR, format_duration
from optimizer.discovery.writing import describe_candidate
from optimizer.holdout import Part
from optimizer.results import combine_results
from optimizer.study import Study
from optimizer.validation.bad_prints import BadPrints, bad_print_gain
from optimizer.validation.fills import at_next_open, cautious
from optimizer.validation.schedule import first_trained, length_of
from optimizer.validation.searches import Outcome, Searcher, SearchTask, derive_seed

FIRST_TRAINING = 0.4  # the share of the bars that no fold trades
MIN_BARS = 20  # of each symbol, in each stretch
_MIN_STEP = 3  # bars between two refits of a schedule
_FOLDS = 2  # the purpose of their seeds


class Fold(NamedTuple):
    """A window for each symbol."""

    train: tuple[Window, ...]
    test: tuple[Window, ...]


@dataclass(frozen=True, kw_only=True)
class FoldResult:
    """`train` and `test` are as `Result.figures`. A fold with no winner has no metrics."""

    params: Mapping[str, Param] | None
    train: dict[str, Any]
    test: dict[str, Any]
    rule: str | None = None  # a discovery's winner in words


@dataclass(frozen=True, kw_only=True)
class WalkForward:
    """The figures are of all test stretches in a row, with symbols apart weighted equally."""

    rolling: bool
    folds: list[FoldResult]
    years: float
    trades: int
    total_return: float
    drift_return: float  # of the same equity curve, had its mean return been the drift's
    excess_t: float | None  # by how many standard errors the mean return exceeds the drift's
    excess_t_at_close: float | None  # the same, with `cautious` fills
    sharpe: float | None
    max_drawdown: float
    survival: float | None  # that Sharpe ratio over the folds' mean one on their training bars
    next_open_return: float | None = None  # if the rules fill at the close
    liquidations: int = 0
    wipeouts: int = 0  # stretches that went on after a price inside a bar had left no equity
    bad_print_share: float | None = None  # of the profit, if there is one
    first_bad_print: str | None = None


class _Clock:
    """The training and held-out bars together, and the times at which all symbols can be cut.

    A bar that is still open at a cut comes after it.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        self.spans = [part.whole for part in parts]
        self._closes = closes = [part.candles.shared_ends for part in parts]
        begin = max(ends[span.first] for ends, span in zip(closes, self.spans, strict=True))
        end = min(ends[span.last] for ends, span in zip(closes, self.spans, strict=True))
        self.times = np.unique(np.concatenate([e[(begin <= e) & (e <= end)] for e in closes]))

    def after(self, cut: int) -> list[int]:
        """Each symbol's first bar that closes after so many of the times."""
        if cut in (0, len(self.times)):
            return [span.last + 1 if cut else span.first for span in self.spans]
        return [int(np.searchsorted(e, self.times[cut - 1], side="right")) for e in self._closes]

    def between(self, start: int, stop: int) -> tuple[Window, ...]:
        ends = zip(self.after(start), self.after(stop), strict=True)
        return tuple(Window(first, after - 1) for first, after in ends)


def plan_folds(parts: Sequence[Part], count: int, *, rolling: bool) -> list[Fold]:
    """Folds over the training and held-out bars together, or none if a stretch is too short."""
    clock = _Clock(parts)
    if (times := len(clock.times)) < MIN_BARS * (count + 1):
        return []
    cuts = np.linspace(FIRST_TRAINING * times, times, count + 1).astype(int)
    folds = [
        Fold(clock.between(start - cuts[0] if rolling else 0, start), clock.between(start, stop))
        for start, stop in pairwise(cuts.tolist())
    ]
    return folds if _fewest(w for f in folds for w in (*f.train, *f.test)) >= MIN_BARS else []


def plan_refits(parts: Sequence[Part], train: str | None, step: str) -> list[Fold]:
    """A fold for each refit of a schedule. One that would leave next to no bars is not made."""
    clock, stride = _Clock(parts), length_of(step)
    times, bar_length = clock.times, parts[0].candles.bar_length
    if stride < _MIN_STEP * bar_length:
        raise InputError(
            f"A step of {step} has under {_MIN_STEP} bars of {format_duration(bar_length)}. Give a "
            "longer step: a month is 1mo."
        )
    if len(times) < 3 * MIN_BARS:
        return []
    first = int(times[int(FIRST_TRAINING * len(times)) - 1])
    if train:
        first = int(times[0]) - bar_length + length_of(train)
    if (count := (int(times[-1]) - first) // stride) >= limits.FOLDS:
        raise InputError(
            f"A step of {step} makes {count + 1:,} refits, and the limit is {limits.FOLDS:,}. Give "
            "a longer step."
        )
    cuts: list[int] = []
    for cut in np.searchsorted(times, range(first, int(times[-1]), stride), "right").tolist():
        stretches = [
            *(clock.between(cuts[-1], cut) if cuts else ()),
            *clock.between(cut, len(times)),
        ]
        cuts += [cut] if cut and _fewest(stretches) >= _MIN_STEP else []
    if not cuts or _fewest(clock.between(cuts[0], len(times))) < MIN_BARS:
        raise InputError(
            f"Training on {train} leaves under {MIN_BARS} bars to trade: after the warm-up there "
            f"are only {(times[-1] - times[0]) / DAY:,.0f} days. Give a shorter training length."
        )
    folds = []
    for start, stop in pairwise([*cuts, len(times)]):
        searched = clock.between(0, start)
        if train:
            firsts = (first_trained(part.candles, int(times[start - 1]), train) for part in parts)
            pairs = zip(firsts, searched, strict=True)
            searched = tuple(Window(max(bar, own.first), own.last) for bar, own in pairs)
        folds.append(Fold(searched, clock.between(start, stop)))
    if train and _fewest(window for fold in folds for window in fold.train) < MIN_BARS:
        raise InputError(
            f"Training on {train} gives a search under {MIN_BARS} bars. Give a longer training "
            "length: a month is 1mo."
        )
    return folds


def _fewest(windows: Iterable[Window]) -> int:
    return min(window.last - window.first + 1 for window in windows)


def walk_forward(
    study: Study,
    searcher: Searcher,
    folds: Sequence[Fold],
    *,
    seed: int,
    rolling: bool,
    report: Callable[[int, int, Outcome], None],
) -> tuple[WalkForward, pd.Series[float]]:
    """The figures, and the stitched equity as a multiple of its start."""
    tasks = [SearchTask(derive_seed(seed, _FOLDS, n), fold.train) for n, fold in enumerate(folds)]
    spans = zip(study.symbols.items(), folds[0].test, folds[-1].test, strict=True)
    drifts = {name: _drifts(each, Window(a.first, b.last)) for (name, each), a, b in spans}
    traders = [_Trader(study, drifts), _Trader(cautious(study), drifts)]
    if study.rules.sides[0].fills_at_close:
        traders.append(_Trader(replace(study, rules=at_next_open(study.rules)), drifts))
    results, fitted = [], []
    with closing(searcher(tasks)) as outcomes:
        for done, (fold, outcome) in enumerate(zip(folds, outcomes, strict=True), 1):
            params = rule = None
            if outcome.winner is not None:
                winner = np.array(outcome.winner)
                params, rule = study.rules.decode(winner), describe_candidate(study.rules, winner)
            train, _ = _replay(study, fold.train, outcome, {})
            test, *_ = [trader.trade(fold, outcome) for trader in traders]
            results.append(FoldResult(params=params, train=train, test=test, rule=rule))
            fitted += [] if outcome.sharpe is None else [outcome.sharpe]
            report(done, len(folds), outcome)

    bars, bars_at_close, *at_open = (trader.joined() for trader in traders)
    returns, excess = bars["returns"], _excess(bars)
    equity = (1 + returns).cumprod().rename("equity")
    length = max(candles.bar_length for candles in study.symbols.values())
    years = ((bars.index[-1] - bars.index[0]).value + length) / YEAR
    t_value = _t_value(returns)
    sharpe = None if t_value is None else t_value / math.sqrt(years)
    expected = float(np.mean(fitted)) if fitted else 0.0
    prints, profit = traders[0].bad_prints, traders[0].profit
    figures = WalkForward(
        rolling=rolling,
        folds=results,
        years=years,
        trades=sum(each.test["metrics"]["trades"] for each in results if each.params is not None),
        total_return=float(equity.iloc[-1] - 1),
        drift_return=float(np.prod(np.maximum(1 + returns - excess.mean(), 0)) - 1),
        excess_t=_t_value(excess),
        excess_t_at_close=_t_value(_excess(bars_at_close)),
        sharpe=sharpe,
        max_drawdown=float((1 - equity / equity.cummax().clip(lower=1)).max()),
        survival=sharpe / expected if sharpe is not None and expected > 0 else None,
        next_open_return=float(np.prod(1 + at_open[0]["returns"].to_numpy()) - 1)
        if at_open
        else None,
        liquidations=traders[0].liquidations,
        wipeouts=traders[0].wipeouts,
        bad_print_share=sum(each.gain for each in prints) / profit if profit > 0 else None,
        first_bad_print=min((each.first for each in prints if each.first), default=None),
    )
    return figures, equity


class _Drifts(NamedTuple):
    """Mean returns for a bar, less the funding that a long pays: mere holding earns that too."""

    own: Floats  # of the symbol, at each of its bars. A portfolio's symbols lie end to end
    common: float  # of all the symbols


def _drifts(candles: Candles, window: Window) -> _Drifts:
    """Of all test stretches together. Each one's own would flatter whoever buys as prices fall.

    A rule picks among symbols by their latest bars. With no skill it would trail a mean that has
    those bars in it if it picks winners, and lead it if it picks losers, and by more standard
    errors the more symbols it holds. So each bar's mean leaves out a warm-up's worth before it.
    """
    windows = each_window(candles, window)
    skipped = candles.warmup if isinstance(candles, Panel) and len(windows) > 1 else 0
    means, pooled = [], []
    for each, own in zip(each_symbol(candles), windows, strict=True):
        stretch = slice(own.first, own.last + 1)
        close, paid = each.columns["close"][stretch], np.zeros(1)
        if each.instrument and each.instrument.funding:
            rates = np.nan_to_num(each.columns[each.instrument.funding][stretch])
            paid = (rates * each.columns["open"][stretch])[1:]
        pooled.append(returns := (close[1:] - paid) / close[:-1] - 1)
        sums, bars = np.append(0, returns.cumsum()), np.arange(len(returns))
        since = np.maximum(bars - skipped, 0)
        kept = returns.sum() - (sums[bars] - sums[since])
        means.append(mean := np.zeros(len(each)))
        mean[own.first + 1 + bars] = kept / (len(returns) - (bars - since))
    together = np.concatenate(pooled)
    return _Drifts(np.concatenate(means), float(together.mean()) if len(together) else 0.0)


def _excess(bars: pd.DataFrame) -> pd.Series[float]:
    """Each bar's return over the drift of whichever kind earned more. Only a portfolio's differ.

    A rule that holds a loser for longer than its warm-up would still lead that symbol's own mean.
    """
    return bars["returns"] - max(bars["own_drift"], bars["common_drift"], key=lambda d: d.sum())


def _replay(
    study: Study, windows: Sequence[Window], outcome: Outcome, capitals: Mapping[str, float]
) -> tuple[dict[str, Any], Mapping[str, Result]]:
    """The winner's figures on these bars, and its result on each symbol."""
    bars = dict(zip(study.symbols, zip(study.symbols.values(), windows, strict=True), strict=True))
    if outcome.winner is None:
        starts, ends = zip(*(window.bounds(each) for each, window in bars.values()), strict=True)
        return {"from": min(starts), "to": max(ends), "metrics": None}, {}
    each = {}
    for name, own in bars.items():
        costs = replace(study.costs, capital=capitals.get(name, study.costs.capital))
        each[name] = replace(study, costs=costs).backtest(np.array(outcome.winner), *own)
    figures = combine_results(each, study.options.combine).figures()
    figures.get("portfolio", {}).pop("symbols", None)  # a row for each symbol, twice in each fold
    return figures, each


class _Trader:
    """Trades the test stretches in a row.

    Units, lots and least commissions do not grow with the equity, so returns of stretches that each
    began with the capital would not compound. Each begins with what the last has left.
    """

    def __init__(self, study: Study, drifts: Mapping[str, _Drifts]) -> None:
        self._study, self._drifts = study, drifts
        self._capitals: dict[str, float] = {}
        self._stretches: list[pd.DataFrame] = []
        self.liquidations = self.wipeouts = 0
        self.bad_prints: list[BadPrints] = []
        self.profit = 0.0

    def trade(self, fold: Fold, outcome: Outcome) -> dict[str, Any]:
        study, at_close = self._study, self._study.rules.sides[0].fills_at_close
        figures, tested = _replay(study, fold.test, outcome, self._capitals)
        for (name, candles), window in zip(study.symbols.items(), fold.test, strict=True):
            bars = _by_bar(candles, window, tested.get(name), self._drifts[name], at_close)
            self._stretches.append(bars)
        for name, result in tested.items():
            self.liquidations += int((result.trades["reason"] == "liquidation").sum())
            self.wipeouts += was_wiped_out(result)
            self.bad_prints.append(bad_print_gain(result, study.symbols[name]))
            self.profit += float(result.trades["profit"].sum())
            if study.rules.needs_account and (left := float(result.equity.iloc[-1])) > 0:
                self._capitals[name] = left
        return figures

    def joined(self) -> pd.DataFrame:
        return pd.concat(self._stretches).groupby(level=0).sum() / len(self._study.symbols)


def _by_bar(
    candles: Candles, window: Window, result: Result | None, drifts: _Drifts, at_close: bool
) -> pd.DataFrame:
    """Each bar's return, and what the market's mean return would have earned the positions held.

    A strategy that is only ever long earns that much in a rising market with no skill at all.
    """
    times = utc_index(candles.times[window.first : window.last + 1])
    returns, own, common = np.zeros((3, len(times)))
    if result is not None:
        equity = np.append(result.costs.capital, result.equity)
        before = np.where(equity[:-1] > 0, equity[:-1], np.inf)
        returns = np.diff(equity) / before  # the first is not 0 after a fill at that close
        cells, units = _units_held(candles, result, at_close)
        bars = cells
        if isinstance(candles, Panel):
            bars = np.concatenate(list(candles.places.values()))[cells]
        bars = bars - window.first
        close = np.concatenate([each.columns["close"] for each in each_symbol(candles)])
        exposure = units * (close[cells - 1] / before[bars])
        np.add.at(own, bars, exposure * drifts.own[cells])
        np.add.at(common, bars, exposure * drifts.common)
    return pd.DataFrame({"returns": returns, "own_drift": own, "common_drift": common}, index=times)


def _units_held(candles: Candles, result: Result, at_close: bool) -> tuple[Integers, Floats]:
    """Bars, with a panel's symbols end to end, and the money that a point of price made on each.

    As with an entry or an exit, units that were added or sold inside a bar count for all of it.
    """
    held, symbols = held_bars(result), np.zeros(len(result.trades), np.int64)
    starts = np.zeros(1, np.int64)
    if isinstance(candles, Panel):
        symbols = pd.Index(list(candles.members)).get_indexer(pd.Index(result.trades["symbol"]))
        starts = candles.starts
    cells = [starts[symbols[held["trade"]]] + held["bar"]]
    units = [result.costs.capital * held["units"]]
    adds = (fills := fills_by_trade(result))[fills["kind"] == "add"]
    for number, own in adds.groupby(symbols[adds["trade"].to_numpy(np.int64)]):
        each, sides = (
            each_symbol(candles)[cast(int, number)],
            np.where(own["side"] == "long", 1, -1),
        )
        bars = utc_index(each.times).get_indexer(pd.Index(own["time"]))
        # One that filled at a close is held from the next bar, whose row has it.
        terms, close = terms_of(result.costs, each.instrument), each.columns["close"][bars]
        slipped = close + sides * (close * terms.slippage + terms.tick_slippage)
        inside = ~(at_close & np.isclose(own["price"], slipped, rtol=1e-12, atol=0))
        multiplier = each.instrument.multiplier if each.instrument else 1
        cells.append(starts[cast(int, number)] + bars[inside])
        units.append((sides * multiplier * own["units"].to_numpy())[inside])
    return np.concatenate(cells), np.concatenate(units)


def _t_value(values: pd.Series[float]) -> float | None:
    deviation = float(values.std())
    return float(values.mean()) / deviation * math.sqrt(len(values)) if deviation > 0 else None
