"""Where rounding, and not the rules, decides a backtest.

Two sound programs can put a mean on either side of a price that it equals. So the reference runs
twice more, with each inexact result nudged one way and then the other. A backtest is compared only
on the bars before the runs part ways, and there a number may be off by what the nudges moved it.
Exact ties, such as a low on an earlier low, are not nudged: an engine has to get those right.
"""

import random
from functools import cache

from tests.reference import indicators
from tests.reference.expressions import OPERATIONS, Evaluation, reads_trade, subtrees, together
from tests.reference.portfolio import trade_portfolio
from tests.reference.trading import trade

NUDGE = 1e-12
UNSTABLE = 1e-7  # a value that the nudges move by this much is noise, or lies on a step

# Zero in, zero out, and no cancelling terms: the error of these is in proportion to the result.
_PROPORTIONAL = {"cube", "sqrt", "std", "atr"}


class Nudged(Evaluation):
    def __init__(self, bars, params, sign):
        super().__init__(bars, params)
        self.sign = sign

    def compute(self, tree):
        if tree[0] == "nudge":
            return self.nudge(tree, self(tree[1]), 0.0)
        values = super().compute(tree)
        if tree[0] == "cross_mean":
            return self.nudge(tree, values, _typical(self(tree[1])))
        if tree[0] == "cross_rank" or OPERATIONS[tree[0]].exact:
            return values
        nudged = self.nudge(tree, values, 0.0 if tree[0] in _PROPORTIONAL else _typical(values))
        if tree[0] not in ("sma", "wma"):
            return nudged
        constant = indicators.rolling(indicators.is_constant)(self(tree[1]), self.count(tree[2]))
        return indicators.where(constant, values, nudged)

    def warmup(self, tree):
        is_nudge = isinstance(tree, tuple) and tree[0] == "nudge"
        return super().warmup(tree[1] if is_nudge else tree)

    def nudge(self, tree, values, floor):
        key = self.name + repr(tree)  # so that two symbols that tie are nudged apart
        return [
            None if value is None else value + self.sign * noise * (abs(value) + floor)
            for value, noise in zip(values, _noise(key, len(values)), strict=True)
        ]


def three_ways(bars, params):
    return Evaluation(bars, params), Nudged(bars, params, 1), Nudged(bars, params, -1)


def three_universes(symbols, params):
    """`three_ways` for several symbols' bars, by name."""
    ways = {name: three_ways(bars, params) for name, bars in symbols.items()}
    return [together({name: ways[name][way] for name in symbols}) for way in range(3)]


def first_doubt(trees, evaluations):
    """The first bar at which rounding matters to any part of the trees, or else their length."""
    doubt = len(evaluations[0].bars["close"])
    for tree in {part for root in trees for part in subtrees(root) if isinstance(part, tuple)}:
        if reads_trade(tree):  # doubt about it shows in the trades
            continue
        plain, up, down = (values(tree) for values in evaluations)
        if plain == up == down:
            continue
        floor = _typical(plain)
        rows = enumerate(zip(plain[:doubt], up, down, strict=False))
        doubt = next((t for t, row in rows if not _agree(row, floor)), doubt)
    return doubt


def settled_backtest(sides, evaluations, first, last, **costs):
    """The last bar up to which rounding decides nothing, and the three accounts up to there.

    None if that leaves no bar.
    """
    last = min(last, first_doubt(_deciding(sides), evaluations))
    blurred = _blurred(sides)
    while last >= first:
        runs = zip((sides, blurred, blurred), evaluations, strict=True)
        accounts = [trade(*run, first, last, **costs) for run in runs]
        plain, up, down = (_events(account) for account in accounts)
        if not (disputed := (plain ^ up) | (plain ^ down)):
            return last, accounts
        last = min(bar for bar, _ in disputed) - 1
    return None


def settled_portfolio(sides, universes, start, end, **options):
    """The three accounts, from `start` up to the last time at which rounding decides nothing.

    None if that leaves no bar.
    """
    for name, values in universes[0].items():
        doubt = first_doubt(_deciding(sides), [universe[name] for universe in universes])
        end = min([end, *values.bars["time"][doubt : doubt + 1]])
    blurred = _blurred(sides)
    while True:
        runs = zip((sides, blurred, blurred), universes, strict=True)
        accounts = [trade_portfolio(*run, start, end, **options) for run in runs]
        if not accounts[0].times:
            return None
        plain, up, down = (_portfolio_events(account) for account in accounts)
        if not (disputed := (plain ^ up) | (plain ^ down)):
            return accounts
        end = min(time for time, *_ in disputed) - 1


def _deciding(sides):
    trees = [tree for side in sides for tree in side.trees]
    levels = [level for side in sides for level in (side.stop, side.target) if level is not None]
    return trees + [("lt", level, "close") for level in levels]


def _blurred(sides):
    # `low <= best - trail` can as well be computed as `best - low >= trail`.
    return [s if s.trail is None else s._replace(trail=("nudge", s.trail)) for s in sides]


def _portfolio_events(account):
    return {
        (symbol.bars["time"][bar], symbol.name, what)
        for symbol in account.symbols
        for bar, what in (*_events(symbol), *symbol.claims)
    }


def _events(account):
    entries = {(t.entry_bar, (t.direction, t.fills[0])) for t in account.trades}
    exits = {
        (t.exit_bar, (t.reason, t.fills[1], t.profit > 0, t.profit < 0)) for t in account.trades
    }
    return entries | exits


def _agree(row, floor):
    if None in row or isinstance(row[0], bool):
        return len(set(row)) == 1
    return max(row) - min(row) <= UNSTABLE * (abs(row[0]) + floor)


def _typical(values):
    sizes = [abs(value) for value in values if value is not None]
    return sum(sizes) / len(sizes) if sizes else 0.0


@cache
def _noise(key, count):
    rng = random.Random(key)
    return [rng.choice((-NUDGE, NUDGE)) * (1 + rng.random()) for _ in range(count)]
