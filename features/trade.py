"""The open trade as series, and the stops and targets that are most often built from it."""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeAlias, overload

from features.errors import at_users_line, calling_site, notify_at, user_error
from features.genes.domain import count_bars
from features.graph.expression import Namespace
from features.graph.node import (
    ADDS,
    BARS_HELD,
    BEST_PRICE,
    CLOSE,
    COST_PRICE,
    ENTRY_PRICE,
    FALSE,
    FIRST_PRICE,
    LAST_PRICE,
    LEAST_COST,
    MAKER_FEE,
    ONE,
    REDUCTIONS,
    SLIPPAGE,
    TAKER_FEE,
    TICK_SLIPPAGE,
    TRUE,
    UNIT_COST,
    WINDOWS,
    ZERO,
    Node,
    Op,
    apply,
    reads_open_trade,
    walk,
)
from features.graph.tables import lift
from features.graph.tracing import bar_length, inherit_sites, note_fraction, timed_genes
from features.other_names import FOR_TRADE
from features.series import (
    Condition,
    Number,
    Series,
    as_series,
    bar_count,
    constant,
    maximum,
    select,
    where,
)
from ohlcv.candles import PRICES
from ohlcv.timeframes import MINUTE, format_duration, parse_duration

Held: TypeAlias = Number | str | timedelta

# Stands for the side until a Long or a Short takes the expression. No engine ever sees it.
_IS_LONG = apply(Op.LT, ZERO, Node(Op.TRADE, value="direction"))
_CLOSE = Series(CLOSE)
_ONE = Series(ONE)
_LIKE_MINUTES = 30  # tables from freqtrade reach this far, and few in bars do

# For `_is_in_price`: what is a price, and which operations keep the unit of their arguments.
_PRICES = (*PRICES, "entry_price", "first_price", "last_price", "best")
_OF_FIRST = (*WINDOWS, Op.AGO, Op.AT_SIGNAL, Op.ABS, Op.FLOOR)
_OF_ALL = (Op.ADD, Op.SUB, Op.MIN, Op.MAX, Op.FILL, Op.SELECT)


# The kinds of stop that a trade's record tells apart. The last is a level of the user's own.
INITIAL, TRAILING, BREAK_EVEN, MOVING = "initial", "trailing", "break_even", "moving"


class Stop(Series):
    """A ready-made stop. Its type lets a side refuse it as a target."""

    _kind = TRAILING


class _StopLoss(Stop):
    _kind = INITIAL


class _BreakEven(Stop):
    _kind = BREAK_EVEN


class Target(Series):
    """A ready-made target."""


class Trade(Namespace):
    """The open trade, for `exit`, `moving_stop`, `moving_target`, `add` and `reduce`.

    Profits and losses are fractions of the entry price, before fees: 0.02 is 2%. The ready-made
    levels suit a long and a short alike.
    """

    _name, _meanings = "trade", FOR_TRADE

    @property
    def entry_price(self) -> Series:
        """The average price of the units held, slippage included."""
        return Series(ENTRY_PRICE)

    @property
    def first_price(self) -> Series:
        """The entry's fill."""
        return Series(FIRST_PRICE)

    @property
    def last_price(self) -> Series:
        """The fill of the latest add, or else of the entry."""
        return Series(LAST_PRICE)

    @property
    def adds(self) -> Series:
        """How many adds have filled."""
        return Series(ADDS)

    @property
    def reductions(self) -> Series:
        """How many reductions have filled."""
        return Series(REDUCTIONS)

    @property
    def bars(self) -> Series:
        """Bars held, the entry bar and this one counted; 0 at the fill."""
        return Series(BARS_HELD)

    @property
    def best(self) -> Series:
        """The best price so far: a long's highest, a short's lowest."""
        return Series(BEST_PRICE)

    @property
    def profit(self) -> Series:
        """The gain at this close, as a fraction of the entry price; 0 at the fill."""
        ratio = _CLOSE / self.entry_price
        return select(self.bars > 0, _by_side(ratio - 1, 1 - ratio), 0)

    @property
    def net_profit(self) -> Series:
        """What leaving at this close would make on the units held, after both fills' fees, the
        spread and slippage, as a fraction of their cost. Holding costs do not count."""
        price, side = select(self.bars > 0, _CLOSE, self.entry_price), _by_side(_ONE, -_ONE)
        fill = price * (1 - side * Series(SLIPPAGE)) - side * Series(TICK_SLIPPAGE)
        fee = maximum(fill * Series(TAKER_FEE) + Series(UNIT_COST), Series(LEAST_COST))
        left = fill - side * fee
        return side * (left / Series(COST_PRICE) - 1)

    @overload
    def at_signal(self, x: Condition) -> Condition: ...
    @overload
    def at_signal(self, x: Number) -> Series: ...
    def at_signal(self, x: Condition | Number) -> Condition | Series:
        """A series, or a condition, as it stood at the close of the trade's signal bar."""
        if isinstance(x, Condition):
            return self.at_signal(where(x, 1, 0)) > 0.5
        x = as_series(x, "The argument of at_signal")
        if reads_open_trade(x._node):
            raise user_error(
                "at_signal cannot take anything that reads `trade`, because at the signal there "
                "is no trade yet. Give it a series of the bars, as in "
                "trade.at_signal(bars.atr(14))."
            )
        if not x._node.varies:
            return x
        return Series(apply(Op.AT_SIGNAL, lift(x._node, x._timeline, ())), x._windows)

    def stop_loss(self, loss: Number) -> Series:
        """For `moving_stop`: the price at which the trade has lost this fraction."""
        return _as(_StopLoss, self._price_at(-_fraction(loss, "The loss of stop_loss", below=1)))

    def take_profit(self, profit: Number, *, net: bool = False) -> Series:
        """For `moving_target`: the price at which the trade has gained this fraction.

        With `net`, that is what it keeps after both fills' fees and the spread.
        """
        return self._target(_fraction(profit, "The profit of take_profit"), net)

    def roi(
        self, table: Mapping[Held, Number] | Iterable[tuple[Held, Number]], *, net: bool = False
    ) -> Series:
        """For `moving_target`: the profit to take, by the time held, as in {0: 0.04, "2h": 0.01}.

        A time is a number of bars or a duration. For genes as times, give a list of pairs. With
        `net`, the profits are after fees. For a table from freqtrade, use `minimal_roi`.
        """
        listed = _listed(table, 'roi({0: 0.04, "2h": 0.01})')
        _doubt_minutes(listed, is_dict=isinstance(table, Mapping))
        return self._by_time(_roi_rows(listed, _time_held), net)

    def minimal_roi(
        self, table: Mapping[str, Number] | Mapping[int, Number] | Iterable[tuple[Held, Number]]
    ) -> Series:
        """For `moving_target`: freqtrade's table as it is, such as {"0": 0.04, "30": 0.02}.

        Its times are minutes, and its profits are after fees. A profit of -1 leaves at the open.
        """
        rows = _roi_rows(_listed(table, 'minimal_roi({"0": 0.04, "30": 0.02})'), _minutes_held)
        return self._by_time(rows, net=True)

    def _by_time(self, rows: list[tuple[Series, Series]], net: bool) -> Series:
        ordered = all(constant(start) is not None for start, _ in rows)
        profit, latest = as_series(math.nan), as_series(0)
        for start, wanted in rows:
            applies = self.bars >= start
            if not ordered:  # genes can put the rows in any order
                applies &= start >= latest
                latest = select(applies, start, latest)
            profit = select(applies, wanted, profit)
        return self._target(profit, net)

    def break_even(self, after: Number, *, lock: Number = 0) -> Series:
        """For `moving_stop`: the entry price, once the best price has shown the profit `after`.

        `lock` puts the stop that much into profit, as to cover fees.
        """
        level = self._price_at(_no_price(lock, "The lock of break_even"))
        start = _fraction(after, "The profit that starts break_even")
        return _as(_BreakEven, self._once(start, level))

    def trailing_stop(self, distance: Number, *, after: Number | None = None) -> Series:
        """For `moving_stop`: this fraction behind the best price, once that has shown `after`."""
        distance = _fraction(distance, "The distance of trailing_stop", below=1)
        level = self.best * _by_side(1 - distance, 1 + distance)
        if after is not None:
            level = self._once(_no_price(after, "The profit that starts trailing_stop"), level)
        return _as(Stop, level)

    def follow(self, line: Number, *, gap: Number = 0) -> Series:
        """For `moving_stop`: `gap` in price behind a line, while that is behind the close."""
        line, gap = as_series(line, "The line to follow"), as_series(gap, "The gap of follow")
        below, above = line - gap, line + gap
        long = select(below < _CLOSE, below, math.nan)
        short = select(above > _CLOSE, above, math.nan)
        return _as(Stop, _by_side(long, short))

    def _price_at(self, profit: Series) -> Series:
        return self.entry_price * _by_side(1 + profit, 1 - profit)

    def _target(self, profit: Series, net: bool) -> Series:
        if not net:
            return _as(Target, self._price_at(profit))
        side = _by_side(_ONE, -_ONE)
        kept, least = Series(COST_PRICE) * (1 + side * profit), Series(LEAST_COST)
        price = (kept + side * Series(UNIT_COST)) / (1 - side * Series(MAKER_FEE))
        is_more = (least > 0) & (least > side * (price - kept))
        return _as(Target, select(is_more, kept + side * least, price))

    def _once(self, profit: Series, level: Series) -> Series:
        start = self._price_at(profit)
        return select(_by_side(self.best - start, start - self.best) >= 0, level, math.nan)


trade = Trade()


def for_side(root: Node, direction: int, *, scales: bool = True) -> Node:
    """An expression as a long (1) or a short (-1) means it. A side that `scales` has rungs."""
    known = {_IS_LONG: TRUE if direction > 0 else FALSE}
    if not scales:
        known |= {FIRST_PRICE: ENTRY_PRICE, LAST_PRICE: ENTRY_PRICE, ADDS: ZERO, REDUCTIONS: ZERO}
    meant = _substitute(root, known)
    inherit_sites({old: new for old, new in meant.items() if old not in known})
    return meant[root]


def on_entering(root: Node, price: Node) -> Node:
    """What a side's expression would be at a fill at this price, as a series of the signal bar.

    Costs count as nothing.
    """
    prices = ENTRY_PRICE, BEST_PRICE, FIRST_PRICE, LAST_PRICE, COST_PRICE
    costs = UNIT_COST, LEAST_COST, MAKER_FEE, TAKER_FEE, SLIPPAGE, TICK_SLIPPAGE
    zeros = BARS_HELD, ADDS, REDUCTIONS, *costs
    known = dict.fromkeys(prices, price) | dict.fromkeys(zeros, ZERO)
    frozen = {node: node.args[0] for node in walk([root]) if node.op is Op.AT_SIGNAL}
    return _substitute(root, known | frozen)[root]


def _substitute(root: Node, known: Mapping[Node, Node]) -> dict[Node, Node]:
    """What each node becomes once these are replaced, without the branches that this rules out."""
    new: dict[Node, Node] = {}
    for node in walk([root], lambda node: node.reads_trade and node not in known):
        if node in known or not node.reads_trade:
            new[node] = known.get(node, node)
            continue
        args = tuple(new[arg] for arg in node.args)
        if node.op is Op.SELECT and args[0] in (TRUE, FALSE):
            new[node] = args[1] if args[0] == TRUE else args[2]
        else:
            new[node] = Node(node.op, args, node.value)
    return new


def _by_side(long: Series, short: Series) -> Series:
    return select(Condition(_IS_LONG), long, short)


def _as(kind: type[Series], level: Series) -> Series:
    return kind(level._node, level._windows, level._timeline)


def _no_price(value: Number, role: str) -> Series:
    series = as_series(value, role)
    if _is_in_price(series._node):
        raise user_error(
            f"{role} must be a fraction, such as 0.02 for 2%, but it is measured in price. Divide "
            "it by the price, as in bars.atr(14) / bars.close, or build the level yourself, as in "
            "trade.best - 3 * bars.atr(14) for a long."
        )
    return series


def _is_in_price(root: Node) -> bool:
    """Whether a number is surely measured in price, as an ATR is and an ATR over the close is not.

    Its values could not tell, since the ATR of a cheap coin looks just like a fraction.
    """
    powers: dict[Node, float | None] = {}  # of the price, or None where that is not known
    for node in walk([root]):
        parts = [powers[arg] for arg in node.args]
        power = None
        if not node.varies:
            power = 0.0
        elif node.op in (Op.COLUMN, Op.TRADE):
            power = 1 if node.name in _PRICES else None
        elif node.op in _OF_FIRST:
            power = parts[0]
        elif node.op in (Op.MUL, Op.DIV) and parts[0] is not None and parts[1] is not None:
            power = parts[0] + (parts[1] if node.op is Op.MUL else -parts[1])
        elif node.op in _OF_ALL:  # a plain number among them takes the unit of the others
            found = {powers[arg] for arg in node.args if arg.varies and not arg.is_condition}
            power = found.pop() if len(found) == 1 else None if found else 0
        powers[node] = power
    return powers[root] == 1


def _fraction(value: Number, role: str, *, below: float = math.inf) -> Series:
    series = _no_price(value, role)
    note_fraction(series._node, role, below)
    if (number := constant(series)) is not None and not 0 < number < below:
        bounds = "above 0" + (f" and below {below:g}" if below < math.inf else "")
        raise user_error(
            f"{role} must be a fraction {bounds}, on either side, but it is {number:g}. For 2%, "
            "write 0.02."
        )
    return series


def _listed(table: object, example: str) -> list[Any]:
    rows = table.items() if isinstance(table, Mapping) else table
    listed = list(rows) if isinstance(rows, Iterable) and not isinstance(rows, Series) else []
    if not listed or not all(isinstance(row, tuple | list) and len(row) == 2 for row in listed):
        raise user_error(
            f"{example.partition('(')[0]} takes a table of times held and profits, as in "
            f"{example}, or a list of such pairs."
        )
    return listed


def _is_quoted_number(held: object) -> bool:
    return isinstance(held, str) and held.strip().isdecimal()


def _doubt_minutes(listed: list[Any], *, is_dict: bool) -> None:
    """Stop a table that was pasted from freqtrade, or warn if it may as well count bars."""

    def rewritten() -> str:
        rows = (
            (
                f'"{held}"' if isinstance(held, str) else _as_written(held),
                _as_written(profit),
            )
            for held, profit in listed
        )
        return f"trade.minimal_roi({{{', '.join(map(': '.join, rows))}}})"

    times = [held for held, _ in listed]
    if any(_is_quoted_number(held) and held != "0" for held in times):
        raise user_error(
            "A time of roi in quotes needs its unit. If this table is freqtrade's, in minutes and "
            f"after fees, write {rewritten()}."
        )
    bar = bar_length()
    if not is_dict or bar in (None, MINUTE) or not all(isinstance(held, int) for held in times):
        return
    if max(times) >= _LIKE_MINUTES or any(_as_written(profit) == "-1" for _, profit in listed):
        message = (
            f"The times of roi count bars, so {max(times)} is "
            f"{format_duration(max(times) * (bar or 0))} here. If this table is freqtrade's, in "
            f"minutes and after fees, write {rewritten()}. If you do mean bars, give a list of "
            "pairs in place of the dict, and this notice goes."
        )
        notify_at(calling_site(), message)


def _as_written(value: object) -> str:
    if isinstance(value, Series) and value._node.op is Op.GENE:
        return f"self.{value._node.name}"
    return f"{value:.15g}" if isinstance(value, int | float) else "..."


def _roi_rows(
    listed: list[Any], in_bars: Callable[[Held], tuple[float, Series]]
) -> list[tuple[Series, Series]]:
    """Each row's first bar and its profit, by time if no time is a gene."""
    timed = [(*in_bars(held), _no_price(profit, "A profit of roi")) for held, profit in listed]
    if not any(math.isnan(exact) for exact, _, _ in timed):
        # By the exact time, so that of two that round to one bar the later counts.
        timed.sort(key=lambda row: (constant(row[1]), row[0]))
    return [(start, profit) for _, start, profit in timed]


def _time_held(held: Held) -> tuple[float, Series]:
    """A time in bars: exact, which is NaN for a gene, and rounded."""
    if not isinstance(held, str | timedelta):
        exact = constant(as_series(held, "A time of roi"))
        return math.nan if exact is None else exact, bar_count(held, "roi", least=0)
    if held in ("0", timedelta(0)):
        return 0, as_series(0)
    with at_users_line():
        length = parse_duration(held)
    bar = _bar_length()
    return length / bar, as_series(count_bars(length, bar))


def _minutes_held(held: Held) -> tuple[float, Series]:
    """As `_time_held`, but rounded up: freqtrade takes the rows that have begun at a bar's open."""
    if isinstance(held, str | timedelta):
        with at_users_line():
            held = int(str(held)) if _is_quoted_number(held) else parse_duration(held) / MINUTE
    minutes, per_bar = as_series(held, "A time of minimal_roi"), _bar_length() / MINUTE
    if (exact := constant(minutes)) is None:
        if timed := timed_genes().intersection(minutes._node.genes):
            raise user_error(
                f"{min(timed)} is a Duration, which counts bars, but the times of minimal_roi are "
                "minutes. Make it an Int, or use trade.roi([...], net=True)."
            )
        return math.nan, bar_count(-(-minutes // per_bar), "minimal_roi", least=0)
    if not 0 <= exact < math.inf:
        raise user_error(f"A time of minimal_roi must be 0 minutes or more, but it is {exact:g}.")
    return exact, as_series(math.ceil(round(exact / per_bar, 9)))


def _bar_length() -> int:
    if (bar := bar_length()) is None:
        raise user_error("A duration needs the length of the bars. Call roi inside `rules`.")
    return bar
