"""How Python writes each term: on a dataframe's columns, or on the numbers of one candle."""

import builtins
import keyword
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import cast

from evobt.exporters.code import (
    AND,
    COMPARISON,
    OR,
    WIDTH,
    Block,
    Code,
    functions_in,
    number,
    quoted,
    spell,
)
from evobt.exporters.names import Names
from evobt.exporters.terms import CONDITIONS, Loop, Source, inside, is_fixed, previous, slot, term
from features.graph.node import TRUE, Node
from features.graph.tables import Call
from ohlcv.timeframes import MINUTE

HELPERS = "helpers.py.txt"
_NUMBERS = {
    **{"add": "{0:4} + {1:5}", "sub": "{0:4} - {1:5}", "neg": "-{0:7}"},
    **{"mul": "{0:5} * {1:6}", "div": "{0:5} / {1:6}", "div?": "divide({0}, {1})"},
    **{"min": "np.minimum({0}, {1})", "max": "np.maximum({0}, {1})", "abs": "abs({0})"},
    **{"sqrt": "np.sqrt({0})", "sqrt?": "root({0})", "log": "np.log({0})", "log?": "log_of({0})"},
    **{"exp": "exp_of({0})", "floor": "np.floor({0})", "nearest": "np.floor({0:4} + 0.5)"},
    **{"lt": "{0:4} < {1:4}", "le": "{0:4} <= {1:4}", "eq": "{0:4} == {1:4}"},
    **{"ne": "differ({0}, {1})", "and": "{0:2} and {1:2}", "or": "{0:1} or {1:1}"},
    **{"not": "not {0:7}", "select": "{1:1} if {0:1} else {2}", "fill": "or_else({0}, {1})"},
    **{"where": "{2:1} if {0:1} else {3:1} if {1:1} else np.nan", "spread": "{0:7}"},
    **{"higher": "np.fmax({0}, {1})", "lower": "np.fmin({0}, {1})"},
}
# On parameters alone, these keep a window an int.
_PARAMETERS = {"min": "min({0}, {1})", "max": "max({0}, {1})", "floor": "math.floor({0})"}
_PARAMETERS["nearest"] = "math.floor({0:4} + 0.5)"
# TA-Lib never recovers from a missing value, so a series that may have one goes to a helper.
SPELLINGS = {
    **_NUMBERS,
    **{"and": "{0:2} & {1:2}", "or": "{0:1} | {1:1}", "not": "~{0:7}", "ago": "{0:7}.shift({1})"},
    **{"select": "choose({0}, {1}, {2})", "where": "choose({0}, {2}, choose({1}, {3}, np.nan))"},
    **{"fill": "{0:7}.fillna({1})", "spread": "Series({0}, dataframe.index, float)"},
    **dict.fromkeys(("zscore", "zscore?"), "zscore({0}, {1})"),
    "highest": "{0:7}.rolling({1}).max()",
    "lowest": "{0:7}.rolling({1}).min()",
    "mean": "{0:7}.rolling({1}).mean()",
    "total": "{0:7}.rolling({1}).sum()",
    "std": "deviation({0}, {1})",
    **{"ema": "ta.EMA({0}, {1})", "ema?": "ema({0}, {1})", "wilder": "rma({0}, {1})"},
    **{"rsi": "ta.RSI({0}, {1})", "rsi?": "rsi({0}, {1})"},
    **{"weighted_mean": "ta.WMA({0}, {1})", "weighted_mean?": "wma({0}, {1})"},
    **{"slope": "ta.LINEARREG_SLOPE({0}, {1})", "slope?": "slope({0}, {1})"},
    **{"dema": "ta.DEMA({0}, {1})", "tema": "ta.TEMA({0}, {1})", "roc": "ta.ROC({0}, {1})"},
    **dict.fromkeys(("hma", "hma?"), "hma({0}, {1})"),
    "linreg": "ta.LINEARREG({0}, {1})",
    "correlation": "correlation({0}, {1}, {2})",
    "channel_index": "cci({0}, {2})",
    **dict.fromkeys(("crossover", "crossover?"), "qtpylib.crossed_above({0}, {1})"),
    **dict.fromkeys(("crossunder", "crossunder?"), "qtpylib.crossed_below({0}, {1})"),
    "bars_since": "bars_since({0})",
    "value_when": "value_when({0}, {1})",
    "direction": "direction({0})",
    "running_total": "{0:7}.cumsum()",
    "true_range": "true_range({0}, {1}, {2})",
    "atr": "ta.ATR({0}, {1}, {2}, {3})",
    "adx": "ta.ADX({0}, {1}, {2}, {3})",
    "plus_di": "ta.PLUS_DI({0}, {1}, {2}, {3})",
    "minus_di": "ta.MINUS_DI({0}, {1}, {2}, {3})",
    "williams_r": "ta.WILLR({0}, {1}, {2}, {3})",
    "cci": "ta.CCI({0}, {1}, {2}, {3})",
    "mfi": "ta.MFI({0}, {1}, {2}, {3}, {4})",
    "obv": "ta.OBV({0}, {1})",
    "supertrend": "supertrend({0}, {1}, {2})",
    "parabolic_sar": "ta.SAR({0}, {1}, {2}, {3})",
    "session_mean": "session_vwap({0}, {1}, {2})",
    "since_midnight": "minute_of_day({0}, {zone})",
    "was": "{0:7}.shift({1}, fill_value=False)",
    "hour": "{0}.dt.tz_convert({zone}).dt.hour.astype(float)",
    "minute": "{0}.dt.tz_convert({zone}).dt.minute.astype(float)",
    "weekday": "{date}.dt.weekday.astype(float)",
    "month": "{date}.dt.month.astype(float)",
    "day": "{date}.dt.day.astype(float)",
    "session_number": "day_number({0}, {zone}, {minutes})",
    "minutes_to_spare": "minutes_to_spare({0}, self.candle_length, {zone}, {minutes})",
}
_IMPORTED = (
    "np math ta qtpylib DataFrame Series Trade timedelta informative self dataframe metadata"
)


def reserved() -> set[str]:
    return {*keyword.kwlist, *dir(builtins), *_IMPORTED.split(), *functions_in(HELPERS)}


@dataclass(frozen=True)
class Module:
    """What all of a file's blocks share."""

    hints: Mapping[Node, str]
    leaves: Mapping[str, str]  # the code of each gene, and of each figure of the trade
    functions: Mapping[str, Call]  # the users' own, by their keys
    suffixes: Mapping[Source, str]  # of the columns that come from other candles
    daily: bool
    members: Names  # of the class
    informative: dict[Source, "ColumnBlock"] = field(default_factory=dict)
    across: dict[Node, tuple[str, "ColumnBlock", Code]] = field(default_factory=dict)


def statement(start: str, code: Code, indent: int = 8) -> list[str]:
    """One line, or if that is too long, a line for each clause."""
    if len(start) + len(code.text) + indent <= WIDTH:
        return [start + code.text]
    parts, depth = [""], 0
    for word in code.text.split(" "):
        if not depth and word in ("&", "|", "and", "or", "else") and "'" not in code.text:
            parts.append("")
        parts[-1] += f" {word}"
        depth += word.count("(") - word.count(")")
    return [f"{start}(", *(f"   {part}" for part in parts), ")"]


class NumberBlock(Block):
    """Terms on the numbers of one candle."""

    def __init__(
        self,
        module: Module,
        names: Names,
        roots: Iterable[Node],
        outer: Callable[[Node], Code | None] = lambda _: None,
    ) -> None:
        super().__init__(names, module.hints, roots, outer)
        self.module = module
        self.histories: list[str] = []  # the lists in which a loop keeps what it reads back

    def assign(self, name: str, node: Node, code: Code) -> Code:
        self.lines += statement(f"{name} = ", code)
        return Code(name)

    def express(self, node: Node, args: list[Code]) -> Code:
        if isinstance(node.value, float):
            return number(node.value, "np.nan", "np.inf")
        if is_fixed(node):
            return Code(str(node == TRUE))
        if not node.args:
            return Code(self.module.leaves[node.name])
        if node.op == "ago":
            self.histories.append(name := self.names.new("history"))
            self.lines.append(f"{name}.append({args[0]})")
            return Code(f"earlier({name}, {args[1]})")
        whole = None if node.varies else _PARAMETERS.get(node.op)
        return spell(whole or _NUMBERS[node.op], node, args)


class ColumnBlock(NumberBlock):
    """Terms on a dataframe."""

    def __init__(self, module: Module, names: Names, roots: Iterable[Node]) -> None:
        super().__init__(module, names, roots)
        self._locals = Names({*reserved(), "candle", *(f.name for f in module.functions.values())})

    def operands(self, node: Node) -> tuple[Node, ...]:
        return node.args if inside(node) and not node.op.startswith("cross_") else ()

    def must_name(self, node: Node) -> bool:
        return node.op in ("output", "recursion", "function", "supertrend")

    def new_name(self, node: Node) -> str:
        name = super().new_name(node)
        merged = tuple(f"_{suffix}" for suffix in self.module.suffixes.values())
        return self.names.new(f"{name}_here") if name.endswith(merged) else name

    def assign(self, name: str, node: Node, code: Code) -> Code:
        if not (node.varies or node.op in CONDITIONS):  # a trade's plan cannot store NumPy's ints
            code = Code(
                repr(node.value) if code.text[-1].isdigit() and not node.args else f"float({code})"
            )
        self.lines += statement(f'dataframe["{name}"] = ', code)
        return Code(f'dataframe["{name}"]')

    def express(self, node: Node, args: list[Code]) -> Code:
        op = node.op
        if op == "column":
            return Code(f"dataframe[{quoted('date' if node.name[0] == '@' else node.name)}]")
        if not node.varies:
            return super().express(node, args)
        if op == "on":
            return self._informative(node)
        if op.startswith("cross_"):
            return self._across(node)
        if op == "output":
            return Code(f"{args[0]}[{node.value}]")
        if op == "recursion":
            return self._recursion(node)
        if op == "function":
            return self._function(node, args)
        if op == "supertrend":
            return self._several(node, spell(SPELLINGS[op], node, args))
        if op in ("and", "or"):  # in Python, & and | bind more tightly than a comparison
            args = [a if a.level in (AND, OR) else Code(f"{a:{COMPARISON + 1}}") for a in args]
        if op == "fill" and not node.args[0].varies:
            args[0] = spell(SPELLINGS["spread"], term("spread", node.args[0]), args)
        if op.startswith("cross") and not node.args[1].varies:
            args[1] = Code(f"float({args[1]})") if node.args[1].args else args[1]
        return spell(SPELLINGS[op], node, args, **self._clock(node))

    def _clock(self, node: Node) -> dict[str, object]:
        if not isinstance(node.value, tuple):
            return {}
        zone, *since = node.value
        local = "" if self.module.daily or zone == "UTC" else f".dt.tz_convert({quoted(zone)})"
        date = f'dataframe["date"]{local}'
        return {"zone": quoted(zone), "date": date, "minutes": sum(since) // MINUTE}

    def _several(self, node: Node, code: Code) -> Code:
        """Several series are no column, so they get a plain variable."""
        name = self._locals.new("lines")
        self.lines += statement(f"{name} = ", code)
        self.remember(node, name, Code(name))
        return Code(name)

    def _informative(self, node: Node) -> Code:
        source, (series,) = cast(Source, node.value), node.args
        block = self.module.informative[source]
        there = block.variable(series).text.split('"')[1]
        name = f"{there}_{self.module.suffixes[source]}"
        code = Code(f'dataframe["{name}"]')
        self.remember(node, name, code)
        return code

    def _across(self, node: Node) -> Code:
        module, (series,) = self.module, node.args
        if series not in module.across:
            block = ColumnBlock(
                module, Names(self.names.taken - set(self.named.values())), [series]
            )
            name = module.members.new(f"{module.hints.get(series, 'value')}_of")
            module.across[series] = name, block, block.code(series)
        table = f"self.across(self.{module.across[series][0]}, dataframe)"
        if node.op == "cross_mean":
            return Code(f'dataframe["date"].map({table}.mean(axis=1))')
        ranks = f'{table}.rank(axis=1, method="first", ascending=False)'
        return Code(f'dataframe["date"].map({ranks}[metadata["pair"]])')

    def _function(self, node: Node, args: list[Code]) -> Code:
        call = self.module.functions[node.name]
        inputs, given = iter(args), []
        for keyword_, value, kind in call.arguments:
            text = next(inputs).text if isinstance(value, Node) else repr(value)
            if isinstance(value, Node) and not value.varies:
                text = f"{kind.__name__}({text})"
            elif isinstance(value, Node) and value.is_condition:
                text = f"({text}).astype(bool)"
            given.append(f"{keyword_}={text}" if keyword_ else text)
        code = Code(f"on_arrays({call.name}, dataframe, {', '.join(given)})")
        return code if call.output is None else self._several(node, code)

    def _recursion(self, node: Node) -> Code:
        loop, new = cast(Loop, node.value), self._locals.new
        columns = [self.variable(arg).text.split('"')[1] for arg in node.args]
        states, rows = [new("previous") for _ in loop.results], new("values")
        leaves = {slot(place): Code(f'candle["{name}"]') for place, name in enumerate(columns)}
        leaves |= {previous(place): Code(name) for place, name in enumerate(states)}
        body = NumberBlock(self.module, self._locals, loop.results, leaves.get)
        results = Code(", ".join(body.code(each).text for each in loop.results))
        state = ", ".join(states)
        lines = [*body.lines, *statement(f"{state} = ", results, 12)]
        lines.append(f"{rows}.append({f'({state})' if states[1:] else state})")
        read = ", ".join(map(quoted, dict.fromkeys(columns)))
        self.lines += [
            " = ".join([*states, "np.nan"]),
            *(f"{name} = []" for name in (rows, *body.histories)),
            f'for candle in dataframe[[{read}]].to_dict("records"):',
            *(f"    {line}" for line in lines),
        ]
        if not states[1:]:
            return Code(f"Series({rows}, dataframe.index, float)")
        return self._several(node, Code(f"DataFrame({rows}, dataframe.index, dtype=float)"))
