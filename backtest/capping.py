"""Trades that `max_leverage` made smaller than their strategy asked."""

from collections.abc import Iterator, Mapping

import numpy as np

from backtest.engines.numpy_series import Host
from backtest.records import SIDE_NAMES, Records
from strategy.rules import Rules, Side

_MANY = 0.1  # of a side's trades


def describe_capping(
    rules: Rules, host: Host, genes: Mapping[str, float], trades: Records
) -> Iterator[tuple[Side, str, str]]:
    """Each side on which that happened often, with what it did and the remedy."""
    for side in rules.sides:
        own = trades[trades["direction"] == side.direction]
        if side.wanted_size is None or not len(own):
            continue
        signals = own["entry_bar"] - 1
        wanted = host.series(side.wanted_size, genes)[signals]
        got = own["size"] / wanted
        if (share := (got < 1 - 1e-6).mean()) < _MANY:
            continue
        text = f"{share:.0%} of the {SIDE_NAMES[side.direction]} trades were cut to max_leverage"
        if side.risk is None:
            text += (
                f", which is 1 unless it is given. Their mean size was {own['size'].mean():.3g}, "
                f"where size asked for {wanted.mean():.3g}."
            )
            yield side, text, "To borrow, give max_leverage."
        else:
            risk = host.series(side.risk, genes)[signals]
            text += (
                f", so a stop risked {np.mean(risk * got):.2%} of equity on average, where risk "
                f"asked for {risk.mean():.2%}."
            )
            yield side, text, "Lower risk, widen the stop, or raise max_leverage."
