"""The account, and a symbol's closed trades, as series. Every part of a side may read them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from features.errors import unknown_name
from features.graph.node import DAY_RETURN, state
from features.indicators.calendar import checked_zone
from features.other_names import FOR_ACCOUNT
from features.series import Series


class _Named:
    """Its series are known only at the current close, so no window can take them."""

    _name: str
    _meanings: ClassVar[Mapping[str, str]] = {}

    def __repr__(self) -> str:
        return f"<{self._name}>"

    if not TYPE_CHECKING:  # a type checker should still see misspelt names

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            raise unknown_name(
                f"part of `{self._name}` called", name, dir(type(self)), self._meanings
            )


class Account(_Named):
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


class LastTrade(_Named):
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
