"""How Pine writes each term."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import cast

from evobt.exporters.code import SIGN, Block, Code, functions_in, number, quoted, spell
from evobt.exporters.names import Names
from evobt.exporters.terms import (
    BAR_BY_BAR,
    CONDITIONS,
    Loop,
    Source,
    is_fixed,
    previous,
    slot,
    term,
)
from features.graph.node import TRUE, Node, walk
from ohlcv.timeframes import DAY, MINUTE, SECOND, WEEK, format_duration, months_in

HELPERS = "helpers.pine"
_WINDOWS = {
    "mean": "ta.sma({0}, {1})",
    "std": "ta.stdev({0}, {1})",
    "sample_std": "ta.stdev({0}, {1}, false)",
    "highest": "ta.highest({0}, {1})",
    "lowest": "ta.lowest({0}, {1})",
    "total": "math.sum({0}, {1})",
    "weighted_mean": "ta.wma({0}, {1})",
    "linreg": "ta.linreg({0}, {1}, 0)",
    "slope": "slope({0}, {1})",
    "zscore": "zscore({0}, {1})",
    "correlation": "correlation({0}, {1}, {2})",
    "channel_index": "divide({0:4} - {1:5}, 0.015 * ta.dev({0}, {2}))",
}
_AVERAGES = {"ema": "ta.ema({0}, {1})", "rsi": "ta.rsi({0}, {1})"}
_AVERAGES |= {"dema": "dema({0}, {1})", "tema": "tema({0}, {1})"}
SPELLINGS = {
    **{"add": "{0:4} + {1:5}", "sub": "{0:4} - {1:5}", "neg": "-{0:7}"},
    **{"mul": "{0:5} * {1:6}", "div": "{0:5} / {1:6}", "div?": "divide({0}, {1})"},
    **{"min": "math.min({0}, {1})", "max": "math.max({0}, {1})", "abs": "math.abs({0})"},
    **{"sqrt": "math.sqrt({0})", "log": "math.log({0})", "log?": "log_of({0})"},
    **{"exp": "math.exp({0})", "floor": "math.floor({0})", "nearest": "math.floor({0:4} + 0.5)"},
    **{"lt": "{0:4} < {1:4}", "le": "{0:4} <= {1:4}", "eq": "{0:4} == {1:4}"},
    **{"ne": "{0:4} != {1:4}", "and": "{0:2} and {1:2}", "or": "{0:1} or {1:1}"},
    **{"not": "not {0:7}", "select": "{0:1} ? {1:1} : {2}", "fill": "nz({0}, {1})"},
    **{"where": "{0:1} ? {2:1} : {1:1} ? {3:1} : na", "spread": "{0:7}", "ago": "{0}[{1}]"},
    **{"higher": "higher({0}, {1})", "lower": "lower({0}, {1})"},
    **_WINDOWS,
    **{f"{op}?": "complete" for op in _WINDOWS},
    **_AVERAGES,
    **{f"{op}?": text for op, text in _AVERAGES.items()},
    "was": "{0}[{1}]",
    "hour": "hour(time, {zone})",
    "minute": "minute(time, {zone})",
    "ticks": "ticks({0})",
    "complete": "complete({0}, {1}, {2})",
    "wilder": "ta.rma({0}, {1})",
    "hma": "ta.hma({0}, {1})",
    "roc": "ta.roc({0}, {1})",
    "crossover": "ta.crossover({0}, {1})",
    "crossunder": "ta.crossunder({0}, {1})",
    "bars_since": "ta.barssince({0})",
    "value_when": "ta.valuewhen({1}, {0}, 0)",
    "direction": "direction({0})",
    "running_total": "running_total({0})",
    **{name: name for name in ("hl2", "hlc3", "ohlc4", "hlcc4")},
    **dict.fromkeys(("plus_di", "minus_di", "adx"), "ta.dmi({3}, {3})"),
    "true_range": "ta.tr(true)",
    "atr": "ta.atr({3})",
    "williams_r": "ta.wpr({3})",
    "stoch": "ta.stoch({2}, {0}, {1}, {3})",
    "cci": "ta.cci(hlc3, {3})",
    "mfi": "money_flow({4})",
    "obv": "ta.cum(nz(direction(close), 1) * volume)",
    "plain_supertrend": "ta.supertrend({4}, {3})",
    "supertrend": "supertrend({0}, {1}, {2})",
    "parabolic_sar": "parabolic_sar({0}, {1}, {2}, {3})",
    "session_mean": "session_vwap({0}, {1}, {2})",
    "since_midnight": "minute_of_day(time, {zone})",
    "weekday": "weekday({date})",
    "month": "month({date})",
    "day": "dayofmonth({date})",
    "session_number": "day_number({date}, {minutes})",
    "minutes_to_spare": "minutes_to_spare({zone}, {minutes})",
}
_DMI = ("plus_di", "minus_di", "adx")
_LAZY = ("and", "or", "select", "where")
# Pine's keywords and built-in names, and JavaScript's, into which other runtimes translate it.
_KEYWORDS = """and or not if else for to by in while switch var varip import export method type enum
    true false na int float bool color string line label box table array matrix map linefill
    polyline series simple const input break continue return as catch class do ellipse is polygon
    range struct text throw try open high low close volume time time_close time_tradingday timenow
    hl2 hlc3 ohlc4 hlcc4 ask bid bar_index last_bar_index last_bar_time year month weekofyear
    dayofmonth dayofweek hour minute second ta math str strategy request syminfo timeframe barstate
    barmerge session chart ticker runtime log alert alertcondition plot plotshape plotchar plotarrow
    plotbar plotcandle hline fill bgcolor barcolor indicator library display format location shape
    size position order extend scale currency font xloc yloc adjustment backadjustment dividends
    earnings splits settlement_as_close nz fixnan timestamp max_bars_back footprint volume_row new
    this delete default function let case void typeof instanceof with yield await async static null
    undefined super extends finally debugger arguments eval package private public protected
    interface implements context data NaN Infinity Math Object Array Number String"""
KEYWORDS = frozenset(_KEYWORDS.split())


def timeframe(length: int) -> str | None:
    """Pine's name for bars of this length."""
    if months := months_in(length):
        return f"{months}M" if months <= 12 else None
    units = ((WEEK, "W", 52), (DAY, "D", 365), (MINUTE, "", 1440), (SECOND, "S", 45))
    fitting = (
        f"{length // u}{mark}" for u, mark, most in units if not length % u and length <= u * most
    )
    return next(fitting, None)


def _has_state(node: Node) -> bool:
    return node.op.rstrip("?") not in BAR_BY_BAR and node.op not in ("ago", "was")


def reserved() -> set[str]:
    return {*KEYWORDS, *functions_in(HELPERS)}


@dataclass(frozen=True)
class Script:
    """What all of a script's blocks share."""

    names: Names
    hints: Mapping[Node, str]
    leaves: Mapping[str, str]  # the variable of each gene, and of each figure of the trade
    bar_length: int
    symbols: Mapping[str, tuple[str, int]]  # each other symbol's input, and its bars' length


class PineBlock(Block):
    def __init__(
        self,
        script: Script,
        roots: Iterable[Node],
        outer: Callable[[Node], Code | None] = lambda _: None,
    ) -> None:
        roots = list(roots)
        super().__init__(script.names, script.hints, roots, outer)
        self.script, self._offsets = script, dict[Node, str]()
        lazy = (arg for node in walk(roots) if node.op in _LAZY for arg in node.args)
        self._skippable = set(walk(lazy, lambda n: not _has_state(n) and n not in script.hints))

    def operands(self, node: Node) -> tuple[Node, ...]:
        # A request computes any series of the script again, on its own bars.
        if node.op == "output":
            return node.args[0].args
        return () if is_fixed(node) else node.args

    def must_name(self, node: Node) -> bool:
        """Pine skips the rest of a settled condition, and an indicator must see every bar."""
        return _has_state(node) and node in self._skippable

    def assign(self, name: str, node: Node, code: Code) -> Code:
        truth = node.op in CONDITIONS or (node.op == "column" and node.name.endswith("_entry"))
        self.lines.append(f"{'bool' if truth else 'float'} {name} = {code}")
        return Code(name)

    def express(self, node: Node, args: list[Code]) -> Code:
        op = node.op
        if isinstance(node.value, float):
            return number(node.value, "na", "1e308")
        if is_fixed(node):
            return Code("true" if node == TRUE else "false")
        if not node.args:
            return Code(node.name if op == "column" else self.script.leaves[node.name])
        if op == "on":
            return self._request(node)
        if op == "recursion":
            return self._recursion(node)
        if op in ("output", *_DMI):
            return self._several(node, args)
        if op in ("ago", "was", "channel_index"):
            args[0] = self.variable(node.args[0])
        if op in ("ago", "was") and node.args[1].args:
            args[1] = self._offset(node.args[1])
        return spell(SPELLINGS[op], node, args, **self._clock(node))

    def _offset(self, count: Node) -> Code:
        """Arithmetic in brackets is hard to read, and PineTS cannot always translate it."""
        if count not in self._offsets:
            self._offsets[count] = name = self.names.new("bars_back")
            self.lines.append(f"int {name} = {self.code(count)}")
        return Code(self._offsets[count])

    def _clock(self, node: Node) -> dict[str, object]:
        if not isinstance(node.value, tuple):
            return {}
        zone, *since = node.value
        date = (
            'time_tradingday, "UTC"' if self.script.bar_length == DAY else f"time, {quoted(zone)}"
        )
        return {"zone": quoted(zone), "date": date, "minutes": sum(since) // MINUTE}

    def _several(self, node: Node, args: list[Code]) -> Code:
        """One line assigns all the results of a call."""
        call = node if node.op in _DMI else node.args[0]
        if node.op in _DMI:
            results = [term(op, *node.args) for op in _DMI]
        else:
            count = len(call.value.results) if isinstance(call.value, Loop) else 2
            results = [term("output", call, value=place) for place in range(count)]
        code = (
            self._recursion(call)
            if call.op == "recursion"
            else spell(SPELLINGS[call.op], call, args)
        )
        codes = []
        for result in results:
            trend = result.value == 1 and call.op != "recursion"
            name = self.names.new("trend_side") if trend else self.new_name(result)
            codes.append(name)
            # Pine's own direction is -1 in an uptrend.
            turned = trend and call.op == "plain_supertrend"
            self.remember(result, name, Code(f"-{name}", SIGN) if turned else Code(name))
        self.lines.append(f"[{', '.join(codes)}] = {code}")
        return self.code(node)

    def _recursion(self, node: Node) -> Code:
        loop, new = cast(Loop, node.value), self.names.new
        states = [new("previous") for _ in loop.results]
        leaves = {slot(place): self.variable(arg) for place, arg in enumerate(node.args)}
        leaves |= {previous(place): Code(name) for place, name in enumerate(states)}
        body = PineBlock(self.script, loop.results, leaves.get)
        # A result must not read what another has just replaced.
        results = [body.variable(each) if states[1:] else body.code(each) for each in loop.results]
        lines = [f"var float {name} = na" for name in states] + body.lines
        lines += [f"{name} := {code}" for name, code in zip(states, results, strict=True)]
        lines.append(f"[{', '.join(states)}]" if states[1:] else states[0])
        name = new(f"{loop.name}_step")
        self.lines += [f"{name}() =>", *(f"    {line}" for line in lines)]
        return Code(f"{name}()")

    def _request(self, node: Node) -> Code:
        source, script = cast(Source, node.value), self.script
        symbol, length = script.symbols.get(source.symbol or "", ("syminfo.tickerid", 0))
        length = source.longer.length if source.longer else length
        period, series = quoted(timeframe(length) or ""), self.variable(node.args[0])
        there = format_duration(length) if source.longer else None
        described = "_".join(filter(None, [source.symbol, series.text, there]))
        name = self.new_name(node) if node in self.hints else self.names.new(described)
        request = f"request.security({symbol}, {period}"
        if length <= script.bar_length:
            self.lines.append(f"float {name} = {request}, {series})")
        else:
            parts = ", ".join(self.names.new(f"{name}_{part}") for part in ("now", "before", "end"))
            wanted = f"[{series}, {series}[1], time_close], lookahead = barmerge.lookahead_on"
            self.lines.append(f"[{parts}] = {request}, {wanted})")
            self.lines.append(f"float {name} = last_closed({parts})")
        self.remember(node, name, Code(name))
        return Code(name)
