"""What a tool made of an exported strategy, beside evobt's own series and trades."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

import evobt
from backtest.engines.numpy_series import Host
from benchmarks.export.tools import run_all
from evobt.exporters.names import users_names
from features.graph.node import Op
from features.graph.tables import everywhere
from ohlcv.panel import Panel, traded_symbols

UNEXPLAINED = "unexplained"
_CLOSE_ENOUGH = 1e-4  # of a level: what an average still remembers of its start after the warm-up


class Trade(NamedTuple):
    entry: int
    exit: int
    symbol: str
    long: bool


@dataclass
class Agreement:
    case: object
    made: object
    signals: int = 0  # bars times conditions
    other_signals: int = 0
    ties: int = 0  # of those, the ones after a comparison that is equal on paper
    other_levels: int = 0
    probes: dict = field(default_factory=dict)  # on how many bars each differs
    trades: int = 0
    same: int = 0
    # The trades that only one of the two has, by the label of the listed rule that parted them.
    causes: Counter = field(default_factory=Counter)
    first_differences: list = field(default_factory=list)
    returns: tuple = ()  # evobt's and the tool's, on the trades that both have closed
    theirs: list = field(default_factory=list)


def compare_all(tool, cases):
    """None for a case that the tool cannot express."""
    found = []
    for case, (made, result) in zip(cases, run_all(tool, cases), strict=True):
        if result and "error" in result:
            raise RuntimeError(f"{case.name} failed in {tool}:\n{made.code}\n{result['error']}")
        if case.prices:
            found.append(Agreement(case, made, theirs=result["seen"]))
        else:
            found.append(made and _Comparison(case, made, result).agreement)
    return found


class _Comparison:
    def __init__(self, case, made, result):
        self.case, self.made, self.first = case, made, case.first(made)
        self.rules, self.times = case.inputs.rules, case.index.as_unit("ms").asi8
        self.genes = self.rules.values_of(self.rules.encode(case.params))
        self.agreement = Agreement(case, made, theirs=result["trades"])
        self.doubtful = set()  # the bars on which a signal differs after a tie
        for symbol, candles in traded_symbols(case.inputs.symbols).items():
            whole = next(iter(case.inputs.symbols.values()))
            host = Host(whole.member(symbol) if isinstance(whole, Panel) else candles)
            series = result["series"]
            if made.to == "freqtrade":
                series = next(own for pair, own in series.items() if _symbol(pair) == symbol)
            self._series(host, series)
            self._probes(host, {name: own for name, own in series.items() if "probe" in name})
        if not self.agreement.probes:  # which are in a strategy that never trades
            self._trades(result["trades"])

    def _series(self, host, series):
        found, count = self.agreement, len(self.times) - self.first
        for side in self.rules.sides:
            parts = {"entry": side.enter, "exit": side.flat_exit, "price": side.order_price}
            parts |= {"stop": side.stop, "target": side.target, "trail": side.trail}
            for part, node in parts.items():
                name = f"{'long' if side.direction > 0 else 'short'}_{part}"
                if node is None or node.reads_trade or (part == "exit" and side.account_exit):
                    continue
                ours = host.series(node, self.genes)[self.first :]
                absent = [0 if node.is_condition else None] * count
                theirs = np.array(series.get(name, absent)[-count:], float)
                if not node.is_condition:
                    close = np.isclose(ours, theirs, rtol=_CLOSE_ENOUGH, atol=0, equal_nan=True)
                    found.other_levels += int((~close).sum())
                    continue
                bars = self.first + np.flatnonzero(ours != (theirs == 1))
                found.signals += count
                found.other_signals += len(bars)
                tied = [bar for bar in bars.tolist() if self._is_tied(host, node, bar)]
                found.ties += len(tied)
                self.doubtful.update(tied)
                found.first_differences += [
                    (name, bar) for bar in bars.tolist() if bar not in tied
                ][:1]

    def _probes(self, host, series):
        """The series that the rules call probe_1, probe_2 and so on."""
        case, count = self.case, len(self.times) - self.first
        for name, node in users_names(case.inputs.strategy, case.bar_length):
            if name in series:
                ours = host.series(node, self.genes)[self.first :]
                theirs, slack = (
                    np.array(series[name][-count:], float),
                    _CLOSE_ENOUGH * np.nanstd(ours),
                )
                self.agreement.probes[name] = int((~np.isclose(ours, theirs, 0, slack, True)).sum())

    def _is_tied(self, host, condition, bar):
        """Whether a comparison in it is decided by the last digits, lately."""
        for node, timeline in everywhere([condition]):
            if node.op in (Op.LT, Op.LE) and node.varies and not timeline:
                a, b = (
                    host.series(arg, self.genes)[max(0, bar - 30) : bar + 1] for arg in node.args
                )
                whole = np.array_equal(a, a.round()) and np.array_equal(b, b.round())
                if (
                    not whole
                    and node.args[0] != node.args[1]
                    and (abs(a - b) <= 1e-9 * (1 + abs(a))).any()
                ):
                    return True
        return False

    def _trades(self, rows):
        case, found = self.case, self.agreement
        result = evobt.backtest(
            case.strategy, start=case.index[self.first], device="cpu", **case.arguments
        )
        table, only = result.trades, next(iter(case.data))
        self.ours = {
            Trade(
                self._bar(row.entry_time),
                self._bar(row.exit_time),
                getattr(row, "symbol", only),
                row.side == "long",
            ): row
            for row in table.itertuples()
        }
        theirs = self._whole_trades(rows, only)
        # A trade that is open at the end is closed by each tool in its own way.
        last = len(self.times) - 1
        ours, theirs = (
            {t: v for t, v in each.items() if t.exit < last} for each in (self.ours, theirs)
        )
        found.trades, found.same = len(ours), len(ours.keys() & theirs.keys())
        capital = result.costs.capital
        found.returns = (
            sum(row.profit for row in ours.values()) / capital,
            sum(theirs.values()) / capital,
        )
        both = sorted(ours.keys() | theirs.keys())
        cause = UNEXPLAINED
        for same, run in groupby(both, lambda trade: trade in ours and trade in theirs):
            if not same:
                trades = list(run)
                # In a portfolio, one difference moves the slots of others for a long time.
                again = self.rules.max_positions and found.causes
                cause = cause if again else self._cause(trades)
                found.causes[cause] += len(trades)
                found.first_differences += [(cause, [(t, t in ours) for t in trades[:3]])]

    def _bar(self, time):
        stamp = time if isinstance(time, int | float) else time.timestamp() * 1000
        return int(np.searchsorted(self.times, stamp))

    def _whole_trades(self, rows, only):
        """Each with its profit. TradingView lists the parts of a trade apart."""
        trades, symbol = {}, None
        for row in sorted(rows, key=lambda row: (row["entry"], not row.get("first", True))):
            entry = self._bar(row["entry"])
            left = len(self.times) if row["exit"] is None else self._bar(row["exit"])
            symbol = _symbol(row["symbol"]) if "symbol" in row else only
            trade, profit = Trade(entry, left, symbol, row["long"]), row["profit"]
            before = next(reversed(trades), None)
            if "first" in row and before and (not row["first"] or before.entry == entry):
                profit += trades.pop(before)
                trade = before._replace(exit=max(before.exit, left))
            trades[trade] = profit
        return trades

    def _cause(self, trades):
        """The listed rule by which the first of these trades came to differ."""
        first = trades[0]
        side = next(side for side in self.rules.sides if (side.direction > 0) == first.long)
        exits = [trade.exit for trade in trades if trade.entry == first.entry]
        previous = [t for t in self.ours if t.symbol == first.symbol and t.entry < first.entry][-1:]
        again = any(t.exit == first.entry and t.long == first.long for t in previous)
        ordered = side.order_price is not None
        rules = {
            "Entering again": again and first in self.ours and len(exits) == 1,
            "Ties": not self.doubtful.isdisjoint([first.entry - 1, min(exits) - 1])
            or self._touches(first, min(exits)),
            "Adds and partial exits": bool(side.rungs),
            "Limit entries": ordered and (min(exits) == first.entry or self._both_want(first)),
            "Inside a bar": bool(side.rungs)
            or (ordered and (min(exits) == first.entry or self._both_want(first))),
            "Entry bar": min(exits) == first.entry and bool(side.managing),
            "Fills at the close": side.fills_at_close and bool(side.managing),
        }
        listed = {text.partition(":")[0] for text in self.made.differences}
        return next(
            (rule for rule, holds in rules.items() if holds and rule in listed), UNEXPLAINED
        )

    def _both_want(self, trade):
        host = Host(traded_symbols(self.case.inputs.symbols)[trade.symbol])
        sides = self.rules.sides
        return len(sides) > 1 and all(
            host.series(s.enter, self.genes)[trade.entry - 1] for s in sides
        )

    def _touches(self, trade, bar):
        """Whether a frozen level is a price of this bar, but for the last digits."""
        rows = (row for own, row in self.ours.items() if own.entry == trade.entry)
        levels = [level for row in rows for level in (row.stop, row.target)]
        prices = self.case.data[trade.symbol].iloc[bar][["high", "low"]].to_numpy()
        return any(np.isclose(prices, level, rtol=1e-7, atol=0).any() for level in levels)


def _symbol(pair):
    return pair.partition(":")[0].replace("/", "")
