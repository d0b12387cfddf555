"""Runs the ladder on a few candles, and holds the reference to the same result.

Bars count from 0, the first closes at 100 and gives the signal, and the entry is for 10 units.
There are no costs, and the capital is 10,000.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.result import Result, backtest_individual
from ohlcv.instruments import Instrument
from ohlcv.panel import join
from ohlcv.timeframes import DAY
from tests.backtest.account.ladder import BUY, FILLER, QUIET, SELL, ladder, params_of
from tests.backtest.portfolio.agreement import assert_agrees
from tests.backtest.support import NEW_YEAR, make_candles, plain_bars
from tests.reference.expressions import Evaluation, together
from tests.reference.portfolio import trade_portfolio

LONG, SHORT = 1, -1
both_sides = pytest.mark.parametrize("side", [LONG, SHORT], ids=["long", "short"])


def bars(*rows, side=LONG, signals=None, columns=None, length=DAY, **instrument):
    """A row is one price, or open, high, low and close. For a short, they are mirrored in 100."""
    table = np.array([np.broadcast_to(row, 4) for row in rows], dtype=float)
    if side == SHORT:
        table = 200 - table[:, [0, 2, 1, 3]]
    signals = {0: BUY if side == LONG else SELL} | (signals or {})
    volume = np.array([signals.get(bar, QUIET) for bar in range(len(rows))])
    prices = dict(zip(("open", "high", "low", "close"), table.T, strict=True))
    candles = make_candles({**prices, "volume": volume, **(columns or {})}, bar_length=length)
    halted = volume == FILLER if FILLER in volume else None
    return replace(candles, halted=halted, instrument=Instrument(**instrument))


class Outcome(NamedTuple):
    result: Result
    length: int

    @property
    def fills(self):
        """The bar, the kind, the units and the price. A short's prices are mirrored back."""
        return [
            (
                (fill.time.value - NEW_YEAR) // self.length,
                fill.kind,
                round(fill.units, 9),
                round(fill.price if fill.side == "long" else 200 - fill.price, 9),
            )
            for fill in self.result.fills.itertuples()
        ]

    @property
    def fees(self):
        return _about(self.result.fills["fee"])

    @property
    def equity(self):
        return _about(self.result.equity)

    @property
    def reasons(self):
        return self.result.trades["reason"].tolist()

    def __getitem__(self, column):
        return _about(self.result.trades[column])


def run(candles, *, fill="open", sized=False, costs=None, **settings):
    """Candles by name are a portfolio, with a slot for each."""
    portfolio = isinstance(candles, dict)
    symbols = candles if portfolio else {"A": candles}
    length = symbols["A"].bar_length
    sides, rules = ladder(fill, portfolio=portfolio, sized=sized, bar_length=length)
    params, costs = params_of(**settings), {"fee_bp": 0, "slippage_bp": 0, **(costs or {})}
    individual = rules.encode(params | ({"slots": len(symbols)} if portfolio else {}))
    traded = join(symbols) if portfolio else candles
    result = backtest_individual(
        rules, traded, individual, start=None, end=None, costs=Costs(**costs)
    )

    universe = together({name: Evaluation(plain_bars(c), params) for name, c in symbols.items()})
    tables = {name: vars(each.instrument) for name, each in symbols.items()}
    options = {"max_positions": len(symbols), "instruments": tables, **costs}
    assert_agrees(result, [trade_portfolio(sides, universe, 0, 2**62, **options)])
    return Outcome(result, length)


def _about(values):
    return pytest.approx(values.tolist(), rel=1e-12, abs=1e-9)
