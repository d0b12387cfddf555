"""The account, and a symbol's closed trades, as series.

Every part of a side may read them. They are known only at the current close, so no window can.
"""

from features.graph.expression import Namespace
from features.graph.node import DAY_RETURN, state
from features.indicators.calendar import checked_zone
from features.other_names import FOR_ACCOUNT
from features.series import Series


class Account(Namespace):
    """The account at this close."""

    _name = "account"
    _meanings = FOR_ACCOUNT

    @property
    def equity(self) -> Series:
        """In money."""
        return Series(state("account.equity"))

    @property
    def drawdown(self) -> Series:
        """The equity's fall from the highest of the capital and all closes: 0.1 is 10%."""
        return Series(state("account.drawdown"))

    @property
    def positions(self) -> Series:
        """How many are open."""
        return Series(state("account.positions"))

    def day_return(self, tz: str = "UTC") -> Series:
        """The return since the last close of the previous day, by the clock of `tz`."""
        return Series(state(f"{DAY_RETURN}({checked_zone(tz)})"))


class LastTrade(Namespace):
    """This symbol's closed trades, of either side."""

    _name = "last_trade"

    @property
    def losing_streak(self) -> Series:
        """How many of the latest in a row lost money."""
        return Series(state("last_trade.losing_streak"))

    @property
    def profit(self) -> Series:
        """The last one's return on the equity; missing before the first."""
        return Series(state("last_trade.profit"))

    @property
    def bars_ago(self) -> Series:
        """Bars since the last one's exit bar; infinite before the first."""
        return Series(state("last_trade.bars_ago"))


account, last_trade = Account(), LastTrade()
