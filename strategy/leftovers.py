"""Settings that freqtrade obeys in a class body. Here they do nothing unless the rules use them."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from features.errors import Site, notify_at
from ohlcv.support.errors import InputError
from ohlcv.timeframes import format_duration, parse_timeframe

_TRAIL = (
    "give moving_stop a trade.trailing_stop(distance, after=offset), or with no offset, "
    "trade.trailing_stop(distance)"
)
INSTEAD = {
    "minimal_roi": "give the side moving_target=trade.minimal_roi(self.minimal_roi)",
    "stoploss": "give the side moving_stop=trade.stop_loss(-self.stoploss)",
    "trailing_stop": _TRAIL,
    "trailing_stop_positive": _TRAIL,
    "trailing_stop_positive_offset": _TRAIL,
    "max_open_trades": "return Portfolio(Long(...), max_positions=self.max_open_trades)",
    "stake_amount": "give the side a size, which is a fraction of the equity",
    "can_short": "return a Short beside the Long",
    "exit_profit_only": "write exit=signal & (trade.net_profit > 0)",
    "use_exit_signal": "give the side no exit",
    "ignore_roi_if_entry_signal": "make moving_target missing while the entry's condition holds",
    "protections": "use cooldown, and last_trade or account in enter",
    "timeframe": "give it bars of that length, or the option timeframe",
    "custom_stoploss": "give moving_stop a price",
    "custom_roi": "give moving_target a price",
    "custom_exit": "put its condition in exit",
    "confirm_trade_exit": "put its condition in exit",
    "confirm_trade_entry": "put its condition in enter",
    "custom_entry_price": "give the side an enter_limit",
    "custom_stake_amount": "give the side a size or a risk",
    "adjust_trade_position": "give the side add=Add(...) or reduce=Reduce(...)",
    "leverage": "give the side a size above 1, and a max_leverage that allows it",
}

_read: ContextVar[set[str] | None] = ContextVar("attributes_read", default=None)


def note_read(name: str) -> None:
    if name in INSTEAD and (read := _read.get()) is not None:
        read.add(name)


@contextmanager
def reading() -> Iterator[set[str]]:
    """Gather which of these settings the block reads from a strategy."""
    read: set[str] = set()
    token = _read.set(read)
    try:
        yield read
    finally:
        _read.reset(token)


def left_over(strategy: type, read: set[str], bar_length: int, *, shorts: bool) -> list[str]:
    """The settings that would change the trades in freqtrade, and that nothing has read."""
    given = {
        name: value for each in reversed(strategy.__mro__) for name, value in vars(each).items()
    }
    if given.keys().isdisjoint(INSTEAD):
        return []
    used = read | _read_from_class(strategy, given) | ({"can_short"} if shorts else set())
    trails = {name for name, remedy in INSTEAD.items() if remedy is _TRAIL}
    if given.get("trailing_stop") is False or used & trails:
        used |= trails
    elif "trailing_stop" in given:  # one notice does for the three
        used |= trails - {"trailing_stop"}
    return [n for n in INSTEAD if n in given and n not in used and _acts(n, given[n], bar_length)]


def notify_of(name: str, site: Site | None, bar_length: int) -> None:
    bars = f" These bars are of {format_duration(bar_length)}." if name == "timeframe" else ""
    message = (
        f"{name} has no effect, because the rules never read it.{bars} For what freqtrade does "
        f"with it, {INSTEAD[name]}. Else delete it."
    )
    notify_at(site, message)


def _read_from_class(strategy: type, given: Mapping[str, object]) -> set[str]:
    """What methods may read as `type(self).name` or by the class's name, which cannot be seen."""
    ways = {"type", "__class__", *(each.__name__ for each in strategy.__mro__)}
    found: set[str] = set()
    for value in given.values():
        function = value.__func__ if isinstance(value, classmethod | staticmethod) else value
        if inspect.isfunction(function):
            names = function.__code__.co_names
            if isinstance(value, classmethod) or not ways.isdisjoint(names):
                found.update(names)
    return found


def _acts(name: str, value: object, bar_length: int) -> bool:
    """Whether it asks for anything but what happens anyway."""
    if name == "use_exit_signal":
        return value is False
    if name == "timeframe":
        with suppress(InputError):
            return isinstance(value, str) and parse_timeframe(value) != bar_length
        return False
    if isinstance(value, str):
        return value != "unlimited"
    return bool(value) if isinstance(value, int | float | dict | list | None) else True
