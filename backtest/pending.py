"""Steps the broker through the orders that wait after a replay's last close.

No next bar is known, so each symbol is given one that opens at its last close. That settles the
slots, the money and the lots as far as they can be known.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from backtest.broker import account, portfolio, rungs, step
from backtest.broker.fills import closing_bar, expected_price, market_exit
from backtest.broker.portfolio import Funds
from backtest.broker.state import LAST_TRADE, MARKET, Bar, Book, Terms, new_rungs, terms_of
from backtest.costs import Costs, accrual, known_spreads
from backtest.engines.numpy_series import Host
from backtest.open_trades import OpenTrades, costs_at_fill, facts_at_fill
from backtest.records import FILL, TRADE, Records
from backtest.trades import real_units
from features.graph.node import Node
from ohlcv.candles import Candles
from strategy.rules import Rules, Side


@dataclass
class Pending:
    """One symbol's book, which the broker changes in place."""

    candles: Candles
    costs: Costs
    book: Book
    rungs: Any  # of the open position
    facts: Mapping[str, float]  # what its rules read of the account at the last close
    # What `settle` finds: the RUNG orders in the order of their fills, each with its units; the
    # reason if the position leaves; a book for each entry, as if it had filled; or why it has none.
    steps: list[Any] = field(default_factory=list)
    leaves: int | None = None
    entered: list[tuple[Side, Any, Pending]] = field(default_factory=list)
    unfilled: str | None = None
    unfunded: list[Any] = field(default_factory=list)  # adds with no money, and the units they want

    def __post_init__(self) -> None:
        room = (np.zeros(1, each).view(np.recarray) for each in (LAST_TRADE, TRADE, FILL))
        last_trade, trades, fills = room
        self.book = self.book._replace(last_trade=last_trade[0], trades=trades, fills=fills)
        self.rungs = self.rungs.view(np.recarray)

    @cached_property
    def close(self) -> float:
        return float(self.candles.columns["close"][-1])

    @cached_property
    def terms(self) -> Terms:
        terms, spreads = terms_of(self.costs, self.candles.instrument), known_spreads(self.candles)
        return terms if spreads is None else terms._replace(half_spread=float(spreads[-1]) / 2)

    @cached_property
    def accrued(self) -> float:
        return float(accrual(self.candles).at_close[-1])

    def bar(self, at_close: bool, price: float | None = None) -> Bar:
        """The next one, or the last close itself."""
        last, accrued = len(self.candles) - 1, self.accrued
        price = price or self.close
        bar = Bar(last + 1, price, price, price, price, self.close, accrued, accrued, last)
        return closing_bar(bar._replace(number=last)) if at_close else bar

    def real_units(self, units: float) -> float:
        """Shares, lots or contracts."""
        in_money = np.array([self.costs.capital * self.book.account.scale * units])
        return float(real_units(self.candles, np.zeros(1, np.int64), in_money)[0])

    def copy(self) -> Pending:
        book = self.book._replace(**{n: getattr(self.book, n).copy() for n in Book._fields[:4]})
        return Pending(self.candles, self.costs, book, self.rungs.copy(), self.facts)


def find_funds(symbols: Sequence[Pending], cash: float, slots: int) -> Funds:
    funds = Funds(cash, 0.0, slots)
    for each in symbols:
        if each.book.position.side:
            funds = portfolio.with_position(funds, each.book.position, each.close, each.accrued)
    return funds


def settle(symbols: Sequence[Pending], rules: Rules, genes: Mapping[str, float]) -> None:
    """In the order of docs/portfolios.md. The symbols come by name, and share their account."""
    at_close, shared = rules.sides[0].fills_at_close, symbols[0].book.account
    for each in symbols:
        if each.book.position.side:
            _leave_or_reduce(each, at_close)
    funds = _claim_adds(symbols, find_funds(symbols, shared.cash, rules.slots(genes)), at_close)
    for each in sorted(symbols, key=lambda each: -portfolio.priority_of(each.book)):
        if rules.needs_account and portfolio.has_order(each.book):
            before = each.book.position.copy()
            funds = portfolio.claim(each.book, each.terms, each.close, funds)
            causes = (n for n in ("no_slot", "no_money") if each.book.position[n] > before[n])
            each.unfilled = next(causes, None)
    for each in symbols:
        for side in () if shared.ruined else rules.sides:
            _enter(each, side, genes, funds, rules.needs_account)

    entered = [filled for each in symbols for _, _, filled in each.entered]
    if at_close:  # adds with a price claim at the next open, after all this has filled
        for each in symbols:
            if each.book.position.side:
                rungs.add_at_market(each.book, each.rungs, each.terms, each.bar(True))
        held = [own for each in symbols for own in (each, *(e[2] for e in each.entered))]
        _claim_adds(held, find_funds(held, shared.cash, 0), False)
    for each in (*symbols, *entered):
        _size_limit_reductions(each)


def _leave_or_reduce(symbol: Pending, at_close: bool) -> None:
    book, bar = symbol.book, symbol.bar(at_close)
    step.at_open(book, symbol.terms, bar)
    for i in range(len(symbol.rungs) if book.position.side else 0):
        rung, before = symbol.rungs[i], book.position.reductions
        rungs.reduce_at_market(book, symbol.rungs[i : i + 1], symbol.terms, bar)
        if book.position.reductions > before:
            symbol.steps.append(_with_units(rung, book.fills))
    if not book.position.side:
        symbol.steps, symbol.leaves = [], int(book.trades[0].reason)


def _claim_adds(symbols: Sequence[Pending], funds: Funds, at_close: bool) -> Funds:
    adds = [
        (each, rung)
        for each in symbols
        for rung in (each.rungs if each.book.position.side else ())
        if rung.adds and rung.placed and (rung.kind == MARKET or not at_close)
    ]
    adds.sort(
        key=lambda add: portfolio.distance_of(add[1], add[0].book.position.side, add[0].close)
    )
    for each, rung in adds:
        funds = portfolio.claim_add(each.book.position, rung, each.terms, each.close, funds)
        if rung.units > 0:
            each.steps.append(rung.copy())
        else:
            wanted = rung.copy()
            units = rung.amount * each.book.position.first_units
            wanted.units = account.whole_lots(each.terms, units)
            each.unfunded.append(wanted)
    return funds


def _enter(
    symbol: Pending, side: Side, genes: Mapping[str, float], funds: Funds, claims: bool
) -> None:
    """On a book of its own, at the expected price, with the levels that are read at that fill."""
    sign, own = side.direction, symbol.copy()
    order, other = (own.book.long, own.book.short)[::sign]
    other.placed, position = 0.0, own.book.position
    bar = own.bar(side.fills_at_close, sign * expected_price(order, sign, sign * own.close))
    if claims:
        filled = portfolio.enter(own.book, own.terms, bar, funds)
    else:
        filled = step.enter(own.book, own.terms, bar, funds.equity)
    if not filled:
        symbol.unfilled = symbol.unfilled or ("no_money" if _is_placed(symbol, sign) else None)
        return
    at_fill = _at_fill(own, genes)

    def read(node: Node | None, otherwise: float = math.nan) -> float:
        return float(at_fill.read(node)[0]) if node else otherwise

    step.move_levels(position, read(side.moving_stop), read(side.moving_target))
    own.rungs = new_rungs(side.rungs).view(np.recarray)
    for row, rung in zip(own.rungs, side.rungs, strict=True):
        row.when, row.price, row.amount = read(rung.when, 1), read(rung.price), read(rung.amount)
    rungs.place_at_fill(own.rungs, own.terms, position, bar)
    symbol.entered.append((side, order, own))


def _is_placed(symbol: Pending, sign: int) -> bool:
    return bool((symbol.book.long if sign > 0 else symbol.book.short).placed)


def _at_fill(symbol: Pending, genes: Mapping[str, float]) -> OpenTrades:
    position, terms = symbol.book.position, symbol.terms
    signal, fill = np.array([len(symbol.candles) - 1]), np.array([abs(position.entry_price)])
    facts = {name: np.array([value]) for name, value in symbol.facts.items()}
    facts = facts_at_fill(fill) | facts | costs_at_fill(position, terms)
    return OpenTrades(Host(symbol.candles), genes, signal, signal, fill, fill, facts)


def _size_limit_reductions(symbol: Pending) -> None:
    """Each as if the nearer ones had filled, and no add."""
    trial = symbol.copy()
    side, bar = trial.book.position.side, trial.bar(False)
    limits = [rung for rung in trial.rungs if side and rung.placed and not rung.adds]
    for rung in sorted(limits, key=lambda rung: side * rung.price):
        if trial.book.position.side:
            fills, fill = (
                trial.book.account.fills,
                market_exit(trial.terms, side, side * rung.price),
            )
            rungs.reduce(trial.book, rung, trial.terms, bar, fill)
            if trial.book.account.fills > fills:
                symbol.steps.append(_with_units(rung, trial.book.fills))


def _with_units(rung: Any, fills: Records) -> Any:
    """An account that has rungs is never rescaled, so a fill's units are the broker's."""
    sized = rung.copy()
    sized.units = abs(fills["units"][0])
    return sized
