"""Indicators across the symbols of a portfolio.

Each takes a row for each symbol, in order of name, and a column for each of the account's bars.
A symbol with no bar there, or no value, has NaN.
"""

import numpy as np

from features.graph.tables import keyed
from ohlcv.candles import Floats


@keyed("cross_rank")
def cross_rank(values: Floats) -> Floats:
    order = np.argsort(-values, axis=0, kind="stable")  # which puts NaN last
    ranks = np.empty_like(values)
    np.put_along_axis(ranks, order, np.arange(1.0, len(values) + 1)[:, None], axis=0)
    return np.where(np.isnan(values), np.nan, ranks)


@keyed("cross_mean")
def cross_mean(values: Floats) -> Floats:
    present, total = ~np.isnan(values), np.zeros(values.shape[1])
    for row in np.where(present, values, 0):  # in one order, however many bars there are
        total += row
    return np.broadcast_to(total / present.sum(axis=0), values.shape)


ACROSS = (cross_rank, cross_mean)
