"""The indicators that a graph holds expanded, found again, and what is known of their values.

A pattern is made by calling the indicator itself on placeholders, so it cannot drift from it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import cast

from evobt.exporters.terms import (
    NAN,
    Algebra,
    Loop,
    Source,
    Terms,
    column,
    evaluate,
    is_fixed,
    term,
)
from features.bars import Bars
from features.graph.expression import Expression
from features.graph.node import CLOSE, ONE, ZERO, Node, ago, const, gene, negate, walk
from features.series import Series
from ohlcv.candles import COLUMNS, PRICES

_AVERAGES = {"mean", "ema", "wilder", "weighted_mean", "highest", "lowest", "ago"}
_TYPICAL = {"hl2", "hlc3", "ohlc4", "hlcc4"}
_WINDOWS = {"mean", "std", "sample_std", "highest", "lowest", "total", "weighted_mean", "slope"}
_WINDOWS |= {"linreg", "correlation", "channel_index", "zscore", "stoch", "williams_r", "cci"}
# In windows, until what an average started from weighs under 0.01%.
_FORGETS = {"ema": 5, "dema": 6, "tema": 7, "wilder": 10, "rsi": 10, "atr": 10, "adx": 12}
_FORGETS |= {"plus_di": 10, "minus_di": 10, "plain_supertrend": 10, "hma": 2, "mfi": 2}
# Nothing bounds how far back these look, so they get a fixed number of bars.
REMEMBER = {"bars_since", "value_when", "recursion", "function"}
_PATH_DEPENDENT = REMEMBER | {"parabolic_sar", "supertrend", "plain_supertrend", "session_mean"}
_MEMORY = 200
_MAY_BE_MISSING = REMEMBER | {"on", "where", "zscore", "exp", "cross_rank", "cross_mean"}
_MAY_BE_MISSING |= {"correlation", "channel_index", "session_mean"}
# These are in the unit of their first argument.
_LIKE_FIRST = _AVERAGES | _TYPICAL | {"on", "hma", "dema", "tema", "linreg", "complete", "fill"}
_LIKE_FIRST |= {"value_when", "session_mean", "parabolic_sar", "min", "max", "higher", "lower"}

_Form = tuple[str, Node, *tuple[Node, ...]]  # an operation and its arguments


class _Placeholders(Bars):
    def _column(self, name: str) -> Series:
        return Series(column(f"?{name}"))


@dataclass(frozen=True)
class _Pattern:
    name: str
    holes: tuple[Node, ...]
    shape: Node


_HOLES = {name[0]: column(f"?{name}") for name in (*COLUMNS, "x", "y")}
_HOLES |= {name: gene(f"?{name}") for name in "nw"}
_WHOLE = frozenset({"?n"})


@cache
def _patterns() -> tuple[_Pattern, ...]:
    bars, terms = _Placeholders(), Terms(_WHOLE)
    x, y, n, w = (Series(_HOLES[name]) for name in "xynw")
    # Each with its arguments. `h`, `l`, `c`, `o` and `v` are the bars' columns.
    shapes: dict[str, tuple[str, Expression]] = {
        "rsi": ("xn", x.rsi(n)),
        "zscore": ("xn", x.zscore(n)),
        "sample_std": ("xn", x.std(n, sample=True)),
        "hma": ("xn", x.hma(n)),
        "dema": ("xn", x.dema(n)),
        "tema": ("xn", x.tema(n)),
        "roc": ("xn", x.roc(n)),
        "linreg": ("xn", x.linreg(n)),
        "count": ("xn", (x.sma(n) * n + 0.5) // 1),
        "crossover": ("xy", x.crosses_above(y)),
        "adx": ("hlcn", bars.adx(n).adx),
        "plus_di": ("hlcn", bars.adx(n).plus_di),
        "minus_di": ("hlcn", bars.adx(n).minus_di),
        "atr": ("hlcn", bars.atr(n)),
        "true_range": ("hlc", bars.true_range),
        "williams_r": ("hlcn", bars.williams_r(n)),
        "stoch": ("hlcn", bars.stochastic(n, 1).k),
        "cci": ("hlcn", bars.cci(n)),
        "mfi": ("hlcvn", bars.mfi(n)),
        "obv": ("cv", bars.obv),
        "plain_supertrend": ("hlcnw", bars.supertrend(n, w).line),
        "hl2": ("hl", bars.hl2),
        "hlc3": ("hlc", bars.hlc3),
        "ohlc4": ("ohlc", bars.ohlc4),
        "hlcc4": ("hlc", bars.hlcc4),
    }
    patterns = []
    for name, (holes, expression) in shapes.items():
        shape = terms.of(expression._node)
        shape = shape.args[0] if name in ("stoch", "plain_supertrend") else shape
        patterns.append(_Pattern(name, tuple(_HOLES[hole] for hole in holes), shape))
    return tuple(patterns)


def _match(pattern: _Pattern, node: Node, algebra: Algebra) -> list[Node] | None:
    """The arguments with which the pattern is this very term."""
    bound: dict[Node, Node] = {}
    waiting = [(pattern.shape, node)]
    while waiting:
        shape, found = waiting.pop()
        if shape in pattern.holes:
            bound.setdefault(shape, found)
        elif shape.op == found.op and len(shape.args) == len(found.args):
            waiting += reversed(list(zip(shape.args, found.args, strict=True)))
        # Otherwise it may have been folded, as a shift of a number is. The last test decides.
    if pattern.name == "adx":  # which does not read the close
        bound[_HOLES["c"]] = CLOSE
    if len(bound) < len(pattern.holes) or algebra.substitute(pattern.shape, bound) != node:
        return None
    return [bound[hole] for hole in pattern.holes]


class Idioms:
    """Rewrites terms with the operations that a target can spell.

    In `spellings`, a name that ends in `?` is for an input that may have missing values. A spelling
    that leaves out a column is only for the plain bars.
    """

    def __init__(self, terms: Terms, spellings: Mapping[str, str]) -> None:
        self._terms, self._spellings = terms, spellings
        self._done: dict[Node, Node] = {}
        self._wholes: dict[Node, _Form] = {}
        self._gaps: set[Node] = set()
        self._positive: set[Node] = set()

    def keep_whole(self, conditions: list[Node], shifts: list[Node]) -> None:
        """The graph negates and shifts each comparison. For these, say `not x` and `x[1]`."""
        of = self._terms.of
        own = set(map(of, conditions))
        for condition in conditions:
            opposite = negate(condition)
            made: dict[Node, _Form] = {of(opposite): ("not", of(condition))}
            for each in (condition, opposite):
                made |= {of(ago(each, n)): ("was", of(each), of(n)) for n in shifts}
            for node, form in made.items():
                if node not in own and node.varies and node != form[1]:
                    self._wholes.setdefault(node, form)

    def of(self, root: Node) -> Node:
        done = self._done
        for node in walk([root], lambda node: node not in done and not is_fixed(node)):
            if node not in done:
                done[node] = new = self._rewrite(node)
                if site := self._terms.sites.get(node):
                    self._terms.sites.setdefault(new, site)
        return done[root]

    def _rewrite(self, node: Node) -> Node:
        if is_fixed(node) or not node.args:
            return self._noted(node)
        for pattern in _patterns() if node.varies else ():
            fits = pattern.shape.op == node.op and _match(pattern, node, self._terms)
            if fits and (found := self._idiom(pattern, [self.of(arg) for arg in fits])):
                return found
        if node in self._wholes:
            form, *parts = self._wholes.pop(node)
            parts = list(map(self.of, parts))
            if form == "was" or parts[0] not in self._gaps:  # what is unknown must stay false
                return self._noted(term(form, *parts))
        op, args, value = str(node.op), [self._done[arg] for arg in node.args], node.value
        if op == "where" and args[0] not in self._gaps:
            op, args = "select", [args[0], *args[2:]]
        elif op in ("bars_since", "value_when") and args[-1].args[1:] == (ONE, ZERO):
            args[-1] = args[-1].args[0]
        elif op in ("bars_since", "value_when"):
            args[-1] = self._noted(term("eq", args[-1], ONE))
        elif op == "fill" and args[0] in self._positive and args[0].op == "column":
            return args[0]
        elif op == "floor" and (hours := _hours(args[0])):
            return hours
        elif op == "sub" and args[1].op == "mul" and (minutes := _minutes(*args)):
            return minutes
        elif isinstance(value, Loop):
            return self._noted(term(op, *args, value=self._loop(value)))
        return self._spelt(op, args, value)

    def _loop(self, loop: Loop) -> Loop:
        return replace(loop, results=tuple(map(self.of, loop.results)))

    def _idiom(self, pattern: _Pattern, args: list[Node]) -> Node | None:
        name = pattern.name
        if name == "crossover" and not args[0].varies:
            return self._idiom(replace(pattern, name="crossunder"), args[::-1])
        if name == "count":
            flags = args[0].op in ("select", "where") and args[0].args[-2:] == (ONE, ZERO)
            return self._spelt("total", args) if flags else None
        text = self._spellings.get(f"{name}?" if self._has_gaps(name, args) else name)
        if text is None or (name == "williams_r" and args[-1] == ONE):
            return None
        for place, (hole, arg) in enumerate(zip(pattern.holes, args, strict=True)):
            plain = hole.name[1:]
            if plain in COLUMNS and f"{{{place}" not in text and arg != column(plain):
                return None
            if arg.varies != hole.varies and plain != "y":
                return None
        if name == "adx" and args[:2] != [column("high"), column("low")]:
            return None
        return self._spelt(name, args)

    def _has_gaps(self, op: str, args: list[Node]) -> bool:
        if op in ("div", "roc"):
            divisor = args[1 if op == "div" else 0]
            return divisor not in self._positive and not (divisor.op == "const" and divisor.value)
        if op in ("log", "sqrt"):
            return args[0] not in self._positive
        return not self._gaps.isdisjoint(args)

    def _spelt(self, op: str, args: list[Node], value: object = None) -> Node:
        gaps = self._has_gaps(op, args)
        if gaps and self._spellings.get(f"{op}?") == "complete":  # the target would skip the gaps
            node = self._noted(term(op, *args))
            for source in (arg for arg in args if arg in self._gaps):
                node = self._noted(term("complete", node, source, args[-1]))
            return node
        special = gaps and f"{op}?" in self._spellings
        return self._noted(term(f"{op}?" if special else op, *args, value=value))

    def _noted(self, node: Node) -> Node:
        """Learn whether it can be missing after its start, and whether it is surely above zero."""
        op, args = node.op.rstrip("?"), node.args
        positive = [arg in self._positive for arg in args]
        if not args:
            gaps = node == NAN or node.name.startswith(("#", "last_trade.profit"))
            above = node.name in (*PRICES, "entry_price", "best", "first_price", "last_price")
            above = above and op != "gene"
            above |= isinstance(node.value, float) and node.value > 0
        else:
            sources = args[1:] if op in ("select", "fill") else args
            gaps = not self._gaps.isdisjoint(sources) or node.op.endswith("?")
            gaps |= op in _MAY_BE_MISSING
            above = all(positive) and op in ("add", "mul", "div", "min", "sqrt", "fill", *_TYPICAL)
            above |= positive[0] and op in (*_AVERAGES, "total", "on", "at_signal")
            above |= (op == "max" and any(positive)) or (op == "atr" and args[-1] != ONE)
        if gaps and (node.varies or node == NAN):
            self._gaps.add(node)
        if above:
            self._positive.add(node)
        return node


def _hours(node: Node) -> Node | None:
    if node.op == "div" and node.args[0].op == "since_midnight" and node.args[1] == const(60):
        return term("hour", *node.args[0].args, value=node.args[0].value)
    return None


def _minutes(whole: Node, hours: Node) -> Node | None:
    if whole.op == "floor" and (clock := whole.args[0]).op == "since_midnight":
        hour = term("hour", *clock.args, value=clock.value)
        return (
            term("minute", *clock.args, value=clock.value)
            if hours.args == (const(60), hour)
            else None
        )
    return None


def warmup(roots: list[Node], genes: Mapping[str, float]) -> dict[Source | None, int]:
    """The bars after which no series depends on where the history began, on each kind of bars."""
    needed: dict[Source | None, int] = {}
    first: dict[Node, float] = {}
    for node in walk(roots):
        op, start = node.op.rstrip("?"), max((first[arg] for arg in node.args), default=0)
        if op == "on":
            source = cast(Source, node.value)
            needed[source], start = max(needed.get(source, 0), int(start) + 1), 0
        elif op in ("ago", "was", "roc", *_WINDOWS, *_FORGETS):
            count = float(evaluate(node.args[3 if op == "plain_supertrend" else -1], genes))
            start += count * _FORGETS.get(op, 1) - (op in _WINDOWS)
        elif op in ("crossover", "crossunder", "direction", "true_range"):
            start += 1
        first[node] = start + _MEMORY * (op in _PATH_DEPENDENT)
    return {None: int(max((first[root] for root in roots), default=0)), **needed}


def prices(roots: list[Node]) -> set[Node]:
    """The terms that are price levels, and so belong on the chart of the bars."""
    found: set[Node] = set()
    for node in walk(roots):
        op, like = node.op.rstrip("?"), [arg in found for arg in node.args]
        if (
            (op == "column" and node.name in PRICES)
            or (op in _LIKE_FIRST and like[0])
            or (op == "add" and sum(like) == 1)
            or (op == "sub" and like == [True, False])
            or (op in ("select", "where") and any(like[-2:]))
            or (op == "output" and node.value == 0 and node.args[0].op.endswith("supertrend"))
        ) and not (op == "on" and cast(Source, node.value).symbol):
            found.add(node)
    return found
