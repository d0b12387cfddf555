"""Bars with their predictability removed, and all else kept that could pass for an edge.

Each bar is turned upside down, or not, at random. That keeps the drift, clustered
volatility, the tie between volume and range, and the gaps between sessions, which a shuffle loses.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from backtest.window import Window
from ohlcv.candles import PRICES, Candles, Floats, Integers
from ohlcv.panel import Panel

# Longer bars are of the traded market if their closes differ by less than this share of a move.
_SAME_MARKET = 0.1


def flip_signs(
    symbols: Mapping[str, Candles], windows: Mapping[str, Window], seed: int
) -> dict[str, Candles]:
    """The symbols with new prices in their windows. Every other bar stays real.

    Bars that close together are flipped together, so markets still move together. Other columns
    stay, funding too, but a spread keeps its share of the price, or fills would cost more or less.
    """
    spans = {name: slice(windows[name].first, windows[name].last + 1) for name in symbols}
    closings = {name: symbols[name].shared_ends[spans[name]] for name in symbols}
    instants = reduce(np.union1d, closings.values())
    flips = np.random.default_rng(seed).random(len(instants)) < 0.5

    flipped: dict[str, Candles] = {}
    for name, real in symbols.items():
        own = flips[np.searchsorted(instants, closings[name])]
        if isinstance(real, Panel):
            flipped[name] = _flip_panel(real, spans[name], own)
            continue
        made = _reflect(real, spans[name], own)
        others = {
            key: _flip_other(other, other.known, real, spans[name], own, [(real, made)])
            for key, other in real.others.items()
        }
        flipped[name] = replace(made, others=others)
    return flipped


def _flip_panel(panel: Panel, span: slice, flips: NDArray[np.bool_]) -> Panel:
    """Each symbol takes the flips of the account's bars.

    So do the bars on which a late symbol warms up: cross-sections read them beside the others'.
    """
    made, whole = dict(panel.members), []
    for name, places in panel.places.items():
        bars = slice(*places.searchsorted([span.start, span.stop]).tolist())
        if len(own := places[bars]):
            made[name] = _reflect(panel.members[name], bars, flips[own - span.start])
            whole += [(panel.members[name], made[name])] if own[-1] == span.stop - 1 else []

    # A second symbol is flipped once, for all. Each member has its first bars, up to its own end.
    for key in next(iter(panel.members.values())).others:
        views = {name: each.others[key] for name, each in panel.members.items()}
        longest = max(views.values(), key=len)
        known = longest.known.copy()
        for view in views.values():
            known[: len(view)] = np.minimum(known[: len(view)], view.known)
        columns = _flip_other(longest, known, panel, span, flips, whole).columns
        for name, view in views.items():
            other = replace(view, columns={n: values[: len(view)] for n, values in columns.items()})
            made[name] = replace(made[name], others={**made[name].others, key: other})
    return replace(panel, members=made)


def _flip_other(
    other: Candles,
    known: Integers,
    clock: Candles,
    span: slice,
    flips: NDArray[np.bool_],
    traded: Iterable[tuple[Candles, Candles]],
) -> Candles:
    """A second symbol, whose bars are seen from `known` on. `traded` has real and flipped bars.

    Each bar takes the flip of the traded one at whose close it is first seen. So the rules never
    see a flip before its traded bar has closed.
    """
    ends = clock.ends[span]
    stretch = _opens(clock)[span.start], ends[-1]
    bars = slice(*np.searchsorted(known, stretch, side="right").tolist())
    if not len(theirs := flips[np.searchsorted(ends, known[bars])]):
        return other
    merged = (_merge_again(other, bars, real, made) for real, made in traded)
    return next(filter(None, merged), None) or _reflect(other, bars, theirs)


def _reflect(candles: Candles, bars: slice, flips: NDArray[np.bool_]) -> Candles:
    """In logs, a flip reflects the bar's gap and body about their means, and swaps its wicks."""
    open_, high, low, close = (candles.columns[name][bars] for name in PRICES)
    start = candles.columns["close"][bars.start - 1] if bars.start else open_[0]
    signs = np.where(flips, -1.0, 1.0)
    # One running sum of gaps and bodies, so that a step of zero repeats the price exactly.
    steps = np.zeros((len(flips), 2))
    gaps = np.log(open_ / np.append(start, close[:-1]))
    with_gap = slice(0 if bars.start else 1, None)
    steps[with_gap, 0] = _about_mean(gaps[with_gap], signs[with_gap])
    steps[:, 1] = _about_mean(np.log(close / open_), signs)
    opens, closes = start * np.exp(steps.cumsum()).reshape(-1, 2).T

    upper, lower = high / np.maximum(open_, close), np.minimum(open_, close) / low
    highs = np.maximum(opens, closes) * np.where(flips, lower, upper)
    lows = np.minimum(opens, closes) / np.where(flips, upper, lower)
    return _with_prices(candles, bars, opens, highs, lows, closes)


def _about_mean(moves: Floats, signs: Floats) -> Floats:
    """Reflected, then shifted to keep the total. Reflecting about zero would lose the drift."""
    if not len(moves):
        return moves
    mean = moves.mean()
    deviations = signs * (moves - mean)
    return np.asarray(deviations + (mean - deviations.mean()))


def _merge_again(other: Candles, bars: slice, real: Candles, made: Candles) -> Candles | None:
    """If `other` is the traded market in longer bars, the same bars of the sign-flipped market.

    With flips of its own it would wander off, and rules that compare the two would mean nothing.
    """
    if other.bar_length <= real.bar_length:
        return None
    firsts = np.searchsorted(real.ends, _opens(other)[bars], side="right")
    lasts = np.searchsorted(real.ends, other.known[bars], side="right") - 1
    firsts = np.minimum(firsts, lasts)  # where the traded bars have a hole, the last one stands in
    if lasts[0] < 0:
        return None
    theirs = other.columns["close"][bars]
    apart = np.median(np.abs(theirs - real.columns["close"][lasts]))
    if apart > _SAME_MARKET * np.median(np.abs(theirs - other.columns["open"][bars])):
        return None
    open_, high, low, close = (made.columns[name][: lasts[-1] + 1] for name in PRICES)
    # The pairs bound each bar's own stretch, and what lies between two stretches is dropped.
    bounds = np.column_stack([firsts, lasts]).ravel()
    highs = np.maximum(np.maximum.reduceat(high, bounds)[::2], high[lasts])
    lows = np.minimum(np.minimum.reduceat(low, bounds)[::2], low[lasts])
    return _with_prices(other, bars, open_[firsts], highs, lows, close[lasts])


def _with_prices(candles: Candles, bars: slice, *prices: Floats) -> Candles:
    columns = dict(candles.columns)
    for name, values in zip(PRICES, prices, strict=True):
        columns[name] = columns[name].copy()
        columns[name][bars] = values
    if candles.instrument and isinstance(spread := candles.instrument.spread, str):
        columns[spread] = columns[spread] * (columns["close"] / candles.columns["close"])
    return replace(candles, columns=columns)


def _opens(candles: Candles) -> Integers:
    """Not its times, which may be those of the bars' last days."""
    ends = candles.ends
    return np.append(ends[0] - candles.bar_length, ends[:-1]) if candles.spans else candles.times
