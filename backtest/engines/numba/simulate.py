"""The trading rules, compiled. It goes from signal to signal, and skips the flat bars between."""

from typing import Any

from backtest.engines.numba.bitset import next_set
from backtest.engines.numba.entries import enter, fetch_levels, next_signal
from backtest.engines.numba.exits import (
    BY_END,
    BY_SIGNAL,
    BY_TIME,
    INF,
    STILL_OPEN,
    Exit,
    after_halt,
    fixed_exit,
)
from backtest.engines.numba.intrinsics import inlined, lesser, routine
from backtest.engines.numba.layout import COOLDOWN, DONE, GAVE_UP, MANAGED, MAX_BARS
from backtest.engines.numba.market import Prices, Setup, View
from backtest.engines.numba.scan_managed import managed_exit
from backtest.engines.numba.settle import mark_last_exit, settle
from backtest.records import Records

# An individual whose probes refuse more signals than these, and one more for every few bars, is
# quicker with tables.
REFUSALS, BARS_PER_REFUSAL = 200, 16


@inlined
def _due(signal: int, exit_signal: int, max_bars: float, end: int, last: int) -> Exit:
    """The end of a trade that touches no level."""
    bar = min(exit_signal, signal + int(lesser(max_bars, last)))
    if bar == end:
        return Exit(bar, BY_END if end == last else STILL_OPEN, 0.0, INF)
    return Exit(bar, BY_SIGNAL if bar == exit_signal else BY_TIME, 0.0, INF)


@routine
def trade(
    setup: Setup, prices: Prices, view: View, account: Any, sides: Any, tally: Any, trades: Records
) -> None:
    """Run one individual through the closes of a chunk."""
    last, origin = setup.last, view.origin
    long_exit = short_exit = -1  # each side's next exit signal, found once for all trades before it
    if view.sparse:
        fetch_levels(view, account.bar)
    while True:
        if account.side == 0:
            signal = next_signal(view, account.bar)
            account.bar = max(account.bar, signal)
            if signal == view.end:
                break
            enter(setup, prices, view, signal, sides, account)
            if account.side == 0:
                account.bar += 1
                if account.refused > REFUSALS + (signal - setup.first) // BARS_PER_REFUSAL:
                    account.state = GAVE_UP
                    return
                continue

        short = account.side < 0
        levels, exits = (sides[1], view.exits[1]) if short else (sides[0], view.exits[0])
        start, found = max(account.bar, account.signal + 1), short_exit if short else long_exit
        if found < start:
            found = origin + next_set(exits, start - origin, view.end - origin)
            long_exit, short_exit = (long_exit, found) if short else (found, short_exit)
        end = _due(account.signal, found, levels[MAX_BARS], view.end, last)
        if levels[MANAGED] != 0:
            end = managed_exit(setup, prices, view, account, levels, end)
        else:
            end = fixed_exit(prices, account, levels, end)
        if end.reason == STILL_OPEN:
            account.bar = view.end
            return
        end = after_halt(prices, end, last)
        if not settle(setup, prices, account, levels, end, tally, trades):
            account.state = DONE
            break
        account.side, account.bar = 0, end.last_held + int(lesser(levels[COOLDOWN], last))
    if account.state == DONE or view.end == last:
        mark_last_exit(account, tally)
        tally.max_drawdown = 1 - account.kept
