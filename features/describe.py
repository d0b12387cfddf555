"""A condition in words, near enough to what the user wrote to tell it from others on its line."""

from features.bars import Bars
from features.graph.node import ONE, Node, Op, ago, apply, const, negate, walk
from features.graph.tables import CLOSE_TIME, OPEN_TIME, Aligned, Call, Other
from features.indicators.calendar import since_midnight
from features.indicators.recurrence import Recurrence
from features.trade import for_side, trade
from ohlcv.timeframes import format_duration

LONGEST = 72

_SIGNS = {Op.ADD: "+", Op.SUB: "-", Op.MUL: "*", Op.DIV: "/", Op.AND: "&", Op.OR: "|"}
_COMPARISONS = {Op.LT: ("<", ">"), Op.LE: ("<=", ">=")}
_NAMES = {
    Op.MEAN: "sma",
    Op.WILDER: "rma",
    Op.MIN: "minimum",
    Op.MAX: "maximum",
    Op.SELECT: "where",
    Op.AT_SIGNAL: "trade.at_signal",
}
PROFITS = frozenset(for_side(trade.profit._node, direction) for direction in (1, -1))
_MINUS_ONE = const(-1)
_TRUE_RANGE = Bars().true_range._node


def describe(node: Node) -> str:
    """As much of an expression as fits in a line, with `...` for what lies deeper."""
    for depth in range(6, 1, -1):
        if len(text := _text(node, depth)) <= LONGEST:
            return text
    return _text(node, 1)


def clauses(condition: Node, junctions: tuple[Op, ...] = (Op.AND,)) -> list[Node]:
    """The conditions that these junctions join. Two that one call makes count as one."""

    def splits(node: Node) -> bool:
        return node.op in junctions and not (paired(node) or _time_span(node))

    return [node for node in walk([condition], splits) if not splits(node)]


def compared(condition: Node) -> list[tuple[Node, Node]]:
    """The two sides of each comparison in it. A cross counts once, and a time of day not at all."""
    parts = (part for part in clauses(condition, (Op.AND, Op.OR)) if not _time_span(part))
    comparisons = (part.args[0] if paired(part) else part for part in parts)
    return [(each.args[0], each.args[1]) for each in comparisons]


def paired(node: Node) -> str | None:
    """The operator that makes these two comparisons, if one does."""
    if node.op not in (Op.AND, Op.OR) or any(arg.op not in _COMPARISONS for arg in node.args):
        return None
    first, second = node.args
    if first.op is second.op and first.args == second.args[::-1]:
        return {(Op.AND, Op.LE): "==", (Op.OR, Op.LT): "!="}.get((node.op, first.op))
    if node.op is Op.AND and first.varies and second == ago(negate(first), ONE):
        return "crosses"
    return None


def _time_span(node: Node) -> str | None:
    """The times of day, if these two comparisons are a `time_between`."""
    if node.op not in (Op.AND, Op.OR) or [arg.op for arg in node.args] != [Op.LE, Op.LT]:
        return None
    (start, clock), (again, end) = (arg.args for arg in node.args)
    table = clock.value.series if isinstance(clock.value, Aligned) else clock
    timed = isinstance(table.value, Call) and table.value.function is since_midnight
    minutes = [int(bound.value) for bound in (start, end) if isinstance(bound.value, float)]
    if timed and clock == again and len(minutes) == 2:
        return ", ".join(f"{each // 60:02}:{each % 60:02}" for each in minutes)
    return None


def _text(node: Node, depth: int, *, nested: bool = False) -> str:
    if node.op is Op.CONST:
        return f"{node.value:.10g}"
    if node.op in (Op.GENE, Op.COLUMN):
        return node.name
    if node == _TRUE_RANGE:
        return "true_range"
    if node.op is Op.TRADE or node in PROFITS:
        return node.name if "." in node.name else f"trade.{node.value or 'profit'}"
    if node.op is Op.FLOOR and node.args[0].args[1:] == (const(0.5),):  # a window's rounding
        return _text(node.args[0].args[0], depth, nested=nested)
    if isinstance(node.value, Aligned):
        hop = node.value.hop
        bars = hop.name if isinstance(hop, Other) else format_duration(hop.length)
        return f"{_text(node.value.series, depth, nested=True)}@{bars}"
    if span := _time_span(node):
        return f"time_between({span})"
    if depth == 0:
        return "..."
    if _negated(node) and not _lowest(node):
        return "-" + _text(node.args[0], depth, nested=True)
    if infix := _infix(node):
        left, sign, right = infix
        inner = node.op not in _COMPARISONS and not paired(node)
        text = f" {sign} ".join(_text(side, depth - 1, nested=inner) for side in (left, right))
        return f"({text})" if nested else text
    name, arguments = _call(node)
    return f"{name}({', '.join(_text(argument, depth - 1) for argument in arguments)})"


def _infix(node: Node) -> tuple[Node, str, Node] | None:
    pair = paired(node)
    if pair or node.op in _COMPARISONS:
        low, high = (node.args[0] if pair else node).args
        signs = ("crosses below", "crosses above") if pair == "crosses" else (pair or "",) * 2
        below, above = signs if pair else _COMPARISONS[node.op]
        # The graph keeps only `<`. People put the plainer series first, and a threshold last.
        turned = high.varies and (not low.varies or (_plain(high) and not _plain(low)))
        return (high, above, low) if turned else (low, below, high)
    if node.op in _SIGNS and not (_lowest(node) or _zscore(node) or _rsi(node) or _rounded(node)):
        return node.args[0], _SIGNS[node.op], node.args[1]
    return None


def _call(node: Node) -> tuple[str, tuple[Node, ...]]:
    composed = {"lowest": _lowest, "zscore": _zscore, "rsi": _rsi, "round": _rounded}
    for name, recognise in composed.items():
        if arguments := recognise(node):
            return name, arguments
    if node.op is Op.WILDER and node.args[0] == _TRUE_RANGE.args[0]:
        return "atr", node.args[1:]
    if node.op is Op.SELECT and node.args[0] == apply(Op.LE, node.args[1], node.args[1]):
        return "fillna", node.args[1:]
    if isinstance(call := node.value, Call) and isinstance(call.function, Recurrence):
        name = call.name if call.output is None else f"{call.name}[{call.output}]"
        return name, tuple(n for n in call.inputs if n.op is not Op.CONST and n != OPEN_TIME)
    if isinstance(call := node.value, Call):
        return call.name.lstrip("_"), tuple(
            n for n in call.inputs if n not in (OPEN_TIME, CLOSE_TIME)
        )
    return _NAMES.get(node.op, str(node.op)), node.args


def _plain(node: Node) -> bool:
    return (node.value.series if isinstance(node.value, Aligned) else node).op is Op.COLUMN


def _negated(node: Node) -> bool:
    return node.op is Op.MUL and node.args[1] == _MINUS_ONE


def _lowest(node: Node) -> tuple[Node, ...]:
    if _negated(node) and (top := node.args[0]).op is Op.HIGHEST and _negated(top.args[0]):
        return top.args[0].args[0], top.args[1]
    return ()


def _rounded(node: Node) -> tuple[Node, ...]:
    if node.op is Op.ADD and (below := node.args[0]).op is Op.FLOOR:
        half = apply(Op.LE, const(0.5), apply(Op.SUB, below.args[0], below))
        return below.args if node.args[1] == apply(Op.SELECT, half, ONE, const(0)) else ()
    return ()


def _zscore(node: Node) -> tuple[Node, ...]:
    if node.op is Op.DIV and (spread := node.args[1]).op is Op.STD:
        distance = apply(Op.SUB, spread.args[0], apply(Op.MEAN, *spread.args))
        return spread.args if node.args[0] == distance else ()
    return ()


def _rsi(node: Node) -> tuple[Node, ...]:
    if node.op is Op.MUL and node.args[0] == const(100) and node.args[1].op is Op.DIV:
        gain, total = node.args[1].args
        if gain.op is Op.WILDER and total.op is Op.ADD and total.args[0] == gain:
            rise, length = gain.args
            if rise.op is Op.MAX and rise.args[0].op is Op.SUB:
                return rise.args[0].args[0], length
    return ()
