"""Equity, ruin and the tally, for trades in a row for each individual.

Each trade is worked out relative to the equity that it found. Returns and ruin are read from that,
so compounded equity that underflows spoils neither.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.engines.torch.fills import Fills, Market, fill
from backtest.engines.torch.mark_to_market import Segments, SegmentStats
from backtest.engines.torch.tensors import pad, pick, running_product, total
from backtest.engines.torch.trades import Trades
from backtest.records import Reason
from backtest.window import Window


class Account(NamedTuple):
    trades: Trades
    taken: Tensor
    fills: Fills
    settled: Tensor  # the equity before each trade, and in a last column after them all
    stats: SegmentStats
    found: Tensor  # the equity that each segment's trade found; NaN on the padding


def mark_equity(trades: Trades, taken: Tensor, market: Market, window: Window) -> Account:
    fills = fill(trades, taken, market)
    segments = Segments(trades, taken, fills, market, len(window))
    stats = segments.stats(ruined=False)
    # Nothing follows a ruin, so what comes before it stands and the rest is cut off.
    if torch.minimum(stats.lowest.min(), fills.growth.min()) <= 0:
        ruin_bar = segments.ruin_bar(window.last)
        del stats, segments, fills
        trades, taken, fills = _end_at_ruin(trades, taken, ruin_bar, market)
        segments = Segments(trades, taken, fills, market, len(window))
        stats = segments.stats(ruined=True)
    settled = running_product(pad(fills.growth, 1, 0, 1))
    return Account(
        trades, taken, fills, settled, stats, segments.of_trades(settled[:, :-1], math.nan)
    )


def tally(account: Account) -> dict[str, Tensor]:
    """The fields of a TALLY."""
    trades, taken, fills, settled, stats, _ = account
    found, gain = settled[:, :-1], fills.growth - 1
    profit = found * gain
    by_trade = {
        "gross_profit": torch.where(gain > 0, profit, 0),
        "gross_loss": torch.where(gain < 0, -profit, 0),
        "trade_returns": gain,
        "fees": torch.where(taken, found * fills.fees, 0),
    }
    if fills.holding:
        by_trade["holding_cost"] = torch.where(taken, found * fills.holding.cost, 0)
    by_segment = {name: getattr(stats, name) for name in ("returns", "squares", "downside_squares")}
    return {
        "trades": taken.sum(1),
        "wins": (gain > 0).sum(1),
        "equity": settled[:, -1],
        "max_drawdown": _max_drawdown(stats, account.found),
        "bars_held": ((trades.last_held - trades.entry_bar + 1) * taken).sum(1),
        **_totals(by_trade),
        **_totals(by_segment),
    }


def _totals(terms: dict[str, Tensor]) -> dict[str, Tensor]:
    return dict(zip(terms, total(torch.stack(list(terms.values()))), strict=True))


def _max_drawdown(stats: SegmentStats, found: Tensor) -> Tensor:
    """The deepest fall is within a segment, or from an earlier peak to a segment's low."""
    peaks = pad(stats.highest[:, :-1] * found[:, :-1], 1, 0, 1).cummax(1).values
    kept = torch.minimum(stats.kept, (stats.lowest * found).div_(peaks))
    return 1 - kept.masked_fill_(found.isnan(), 1).amin(1)


def _end_at_ruin(
    trades: Trades, taken: Tensor, ruin_bar: Tensor, market: Market
) -> tuple[Trades, Tensor, Fills]:
    cut = (trades.entry_bar <= ruin_bar) & (ruin_bar < trades.exit_bar)
    trades = trades._replace(
        last_held=torch.where(cut, ruin_bar, trades.last_held),
        exit_bar=torch.where(cut, ruin_bar, trades.exit_bar),
        exit_price=torch.where(cut, pick(market.close, ruin_bar), trades.exit_price),
        reason=trades.reason.masked_fill(cut, Reason.RUIN),
    )
    fills = fill(trades, taken, market)
    ruins = taken & (cut | (fills.growth <= 0))
    taken = taken & (ruins.cumsum(1) == ruins.long())
    growth = fills.growth.masked_fill(ruins, 0).masked_fill_(~taken, 1)
    trades = trades._replace(reason=trades.reason.masked_fill(ruins, Reason.RUIN))
    return trades, taken, fills._replace(growth=growth)
