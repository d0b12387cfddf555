"""The walk-forward: each fold's winner on the bars that follow it, set against the drift."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backtest.result import Result, held_bars
from backtest.window import Window, own_windows
from features.genes.domain import Param
from ohlcv.candles import Candles, Floats, utc_index
from ohlcv.panel import Panel, each_symbol
from ohlcv.timeframes import YEAR
from optimizer.holdout import Part
from optimizer.results import combine_results
from optimizer.study import Study
from optimizer.validation.searches import Outcome, Searcher, SearchTask, derive_seed

FIRST_TRAINING = 0.4  # the share of the bars that no fold trades
MIN_BARS = 20  # of each symbol, in each stretch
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
    excess_t_at_close: float | None  # the same, with the fills of the permutation test
    sharpe: float | None
    max_drawdown: float
    survival: float | None  # that Sharpe ratio over the folds' mean one on their training bars


def plan_folds(parts: Sequence[Part], count: int, *, rolling: bool) -> list[Fold]:
    """Folds over the training and held-out bars together, or none if a stretch is too short.

    All symbols are cut at the same instants, and a bar that is still open at a cut comes after it.
    """
    spans = [Window(part.train.first, (part.held or part.train).last) for part in parts]
    closes = [part.candles.shared_ends for part in parts]
    begin = max(ends[span.first] for ends, span in zip(closes, spans, strict=True))
    end = min(ends[span.last] for ends, span in zip(closes, spans, strict=True))
    shared = np.unique(np.concatenate([ends[(begin <= ends) & (ends <= end)] for ends in closes]))
    if len(shared) < MIN_BARS * (count + 1):
        return []
    cuts = np.linspace(FIRST_TRAINING * len(shared), len(shared), count + 1).astype(int)

    def after(cut: int) -> list[int]:
        """Each symbol's first bar that closes after so many of the shared times."""
        if cut in (0, len(shared)):
            return [span.last + 1 if cut else span.first for span in spans]
        return [int(np.searchsorted(ends, shared[cut - 1], side="right")) for ends in closes]

    def between(start: int, stop: int) -> tuple[Window, ...]:
        return tuple(Window(a, b - 1) for a, b in zip(after(start), after(stop), strict=True))

    folds = [
        Fold(between(start - cuts[0] if rolling else 0, start), between(start, stop))
        for start, stop in pairwise(cuts.tolist())
    ]
    windows = [window for fold in folds for window in (*fold.train, *fold.test)]
    return folds if all(w.last - w.first + 1 >= MIN_BARS for w in windows) else []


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
    at_close = replace(study, costs=replace(study.costs, close_fills=True))
    results, stretches, cautious, fitted = [], [], [], []
    with closing(searcher(tasks)) as outcomes:
        for done, (fold, outcome) in enumerate(zip(folds, outcomes, strict=True), 1):
            params = (
                None if outcome.winner is None else study.rules.decode(np.array(outcome.winner))
            )
            train, _ = _replay(study, fold.train, outcome)
            test, stretch = _test(study, fold, outcome, drifts)
            results.append(FoldResult(params=params, train=train, test=test))
            stretches += stretch
            cautious += _test(at_close, fold, outcome, drifts)[1]
            fitted += [] if outcome.sharpe is None else [outcome.sharpe]
            report(done, len(folds), outcome)

    bars, bars_at_close = (
        pd.concat(each).groupby(level=0).sum() / len(study.symbols)
        for each in (stretches, cautious)
    )
    returns, excess = bars["returns"], _excess(bars)
    equity = (1 + returns).cumprod().rename("equity")
    length = max(candles.bar_length for candles in study.symbols.values())
    years = ((bars.index[-1] - bars.index[0]).value + length) / YEAR
    t_value = _t_value(returns)
    sharpe = None if t_value is None else t_value / math.sqrt(years)
    expected = float(np.mean(fitted)) if fitted else 0.0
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
    )
    return figures, equity


class _Drifts(NamedTuple):
    """Mean returns for a bar."""

    own: Floats  # of the symbol, at each of its bars. A portfolio's symbols lie end to end
    common: float  # of all the symbols


def _drifts(candles: Candles, window: Window) -> _Drifts:
    """Of all test stretches together. Each one's own would flatter whoever buys as prices fall.

    A rule picks among symbols by their latest bars. With no skill it would trail a mean that has
    those bars in it if it picks winners, and lead it if it picks losers, and by more standard
    errors the more symbols it holds. So each bar's mean leaves out a warm-up's worth before it.
    """
    windows, skipped = [window], 0
    if isinstance(candles, Panel):
        windows = list(own_windows(candles, window).values())
        skipped = candles.warmup if len(windows) > 1 else 0
    means, pooled = [], []
    for each, own in zip(each_symbol(candles), windows, strict=True):
        close = each.columns["close"][own.first : own.last + 1]
        pooled.append(returns := close[1:] / close[:-1] - 1)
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
    study: Study, windows: Sequence[Window], outcome: Outcome
) -> tuple[dict[str, Any], Mapping[str, Result]]:
    """The winner's figures on these bars, and its result on each symbol."""
    bars = dict(zip(study.symbols, zip(study.symbols.values(), windows, strict=True), strict=True))
    if outcome.winner is None:
        starts, ends = zip(*(window.bounds(each) for each, window in bars.values()), strict=True)
        return {"from": min(starts), "to": max(ends), "metrics": None}, {}
    each = {name: study.backtest(np.array(outcome.winner), *own) for name, own in bars.items()}
    figures = combine_results(each, study.options.combine).figures()
    figures.get("portfolio", {}).pop("symbols", None)  # a row for each symbol, twice in each fold
    return figures, each


def _test(
    study: Study, fold: Fold, outcome: Outcome, drifts: Mapping[str, _Drifts]
) -> tuple[dict[str, Any], list[pd.DataFrame]]:
    figures, tested = _replay(study, fold.test, outcome)
    return figures, [
        _by_bar(candles, window, tested.get(name), drifts[name])
        for (name, candles), window in zip(study.symbols.items(), fold.test, strict=True)
    ]


def _by_bar(
    candles: Candles, window: Window, result: Result | None, drifts: _Drifts
) -> pd.DataFrame:
    """Each bar's return, and what the market's mean return would have earned the positions held.

    A strategy that is only ever long earns that much in a rising market with no skill at all.
    """
    times = utc_index(candles.times[window.first : window.last + 1])
    returns, own, common = np.zeros((3, len(times)))
    if result is not None:
        equity, held = result.equity.to_numpy(), held_bars(result)
        alive = equity[:-1] > 0
        np.divide(np.diff(equity), equity[:-1], out=returns[1:], where=alive)
        cells = bars = held["bar"]
        if isinstance(candles, Panel):
            numbers = pd.Index(list(candles.members)).get_indexer(pd.Index(result.trades["symbol"]))
            cells = candles.starts[numbers[held["trade"]]] + held["bar"]
            bars = np.concatenate(list(candles.places.values()))[cells]
        bars = bars - window.first
        close = np.concatenate([each.columns["close"] for each in each_symbol(candles)])
        before = np.where(alive, equity[:-1], np.inf)[bars - 1]
        exposure = result.costs.capital * held["units"] * (close[cells - 1] / before)
        np.add.at(own, bars, exposure * drifts.own[cells])
        np.add.at(common, bars, exposure * drifts.common)
    return pd.DataFrame({"returns": returns, "own_drift": own, "common_drift": common}, index=times)


def _t_value(values: pd.Series[float]) -> float | None:
    deviation = float(values.std())
    return float(values.mean()) / deviation * math.sqrt(len(values)) if deviation > 0 else None
