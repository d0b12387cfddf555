"""The drawdowns and losing streaks that the same trades could as well have given."""

from __future__ import annotations

import numpy as np

from backtest.analysis.trades import Row, longest_streak
from ohlcv.candles import Floats

PATHS = 1000
FEWEST_TRADES = 10
PERCENTILES = (5, 50, 95, 99)

_CELLS = 250_000  # that are drawn at a time


def monte_carlo(returns: Floats, positions: int = 1) -> Row | None:
    """Each path is as many trades again, drawn with replacement from these `returns`.

    Positions that are open together win and lose together. So where there can be several, runs of
    so many neighbouring trades are drawn, as long as ten runs fit.
    """
    if (count := len(returns)) < FEWEST_TRADES:
        return None
    block, random = max(min(positions, count // 10), 1), np.random.default_rng(0)
    batch, offsets, drawn = max(_CELLS // count, 1), np.arange(block)[:, None], []
    for done in range(0, PATHS, batch):
        paths = min(batch, PATHS - done)
        starts = random.integers(count, size=(-(-count // block), 1, paths))
        places = (starts + offsets).reshape(-1, paths)[:count]
        drawn.append(_outcomes(returns.take(places, mode="wrap")))
    # Values that a path really had, so that a streak stays a whole number.
    ranges = np.percentile(np.hstack(drawn), PERCENTILES, axis=1, method="inverted_cdf").T.tolist()
    measured, labels = _outcomes(returns[:, None])[:, 0].tolist(), [f"p{p}" for p in PERCENTILES]
    figures: Row = {"trades": count, "paths": PATHS, "block": block}
    for place, (name, kind) in enumerate({"max_drawdown": float, "losing_streak": int}.items()):
        values = map(kind, [measured[place], *ranges[place]])
        figures[name] = dict(zip(["measured", *labels], values, strict=True))
    return figures


def _outcomes(returns: Floats) -> Floats:
    """The deepest drawdown and the longest losing streak of each column of trades."""
    with np.errstate(divide="ignore"):  # in logarithms, since a long path may outgrow a float
        growth = np.log1p(returns.clip(min=-1)).cumsum(axis=0)
    falls = growth - np.maximum.accumulate(growth, axis=0).clip(min=0)
    return np.stack([0.0 - np.expm1(falls.min(axis=0)), longest_streak(returns < 0)])
