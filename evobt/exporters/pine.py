"""A strategy as a Pine v6 script. How it manages a trade is in `templates/strategy.pine.j2`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from evobt.exporters.code import Code, helpers, is_shared, number, render
from evobt.exporters.header import header, shared_differences
from evobt.exporters.idioms import REMEMBER, prices
from evobt.exporters.legs import FILL_PRICES, SLIPPAGE, Leg, Legs, Step
from evobt.exporters.markets import find_ticker
from evobt.exporters.names import Names, identifier
from evobt.exporters.pine_code import HELPERS, SPELLINGS, PineBlock, Script, reserved, timeframe
from evobt.exporters.subject import Subject, Written
from evobt.exporters.terms import CONDITIONS, NAN, Source, column, term
from features.genes.domain import Domain
from features.graph.node import DAY_RETURN, ONE, Node, const, state_read, walk
from features.trade import MOVING
from ohlcv.candles import COLUMNS
from ohlcv.instruments import Instrument
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, MONTH, WEEK, format_duration, parse_timeframe
from strategy.rules import Named

_CALENDAR = (WEEK, MONTH, *map(parse_timeframe, ("3mo", "6mo", "12mo")))
_MOST_PLOTS = 24  # of series. Pine allows 64 in all
_FIGURES = {
    **{name: name for name in ("entry_price", "first_price", "last_price", "adds", "reductions")},
    **{"bars": "bars_held", "best": "best_price", "profit": "trade_profit"},
    **{"account.equity": "strategy.equity", "account.drawdown": "account_drawdown"},
    **{"account.positions": "open_positions", "last_trade.profit": "last_return"},
    **{"last_trade.losing_streak": "losing_streak", "last_trade.bars_ago": "bars_since_trade"},
    **{f"@{name}": name for name in ("taker_fee", "maker_fee", "slippage")},
}
_PARTS = ("entry", "exit", "price", "stop", "target", "trail", "size", "units", "leverage")
# The template's own variables.
_OWN = """warmup vacant entered leave left resume_at stop_level target_level first_target trail_by
    fill_price bar_best filled first_units held bought free_money sold_share unsold quantity i id
    units price day_return peak_equity day_equity flat_equity last_exit_bar closed_before just_ended
    stopped orphaned enter_long enter_short last_closed_trade result ends equity_before
    long_quantity short_quantity"""


@dataclass(frozen=True)
class _Lines:
    """Some terms' code, and the lines that must come first."""

    before: list[str]
    codes: list[Code]


def write_pine(subject: Subject) -> Written:
    legs = Legs(subject, SPELLINGS)
    _check(legs)
    writer = _Writer(legs)
    differences = tuple(_differences(legs))
    usage = (
        f"Paste this into TradingView's Pine Editor, and add it to a chart of "
        f"{format_duration(subject.bar_length)} bars. For alerts, create one on the strategy's "
        "order fills."
    )
    code = render(
        "strategy.pine.j2", w=writer, legs=legs, header=header(legs, "//", usage, differences)
    )
    return Written(identifier(subject.rules.name), code, legs.warmup[None], differences)


def _check(legs: Legs) -> None:
    subject = legs.subject
    if subject.rules.max_positions:
        raise legs.refuse(
            "A Pine strategy trades only its chart's symbol, so it cannot run a portfolio. Export "
            "to freqtrade, or export the rules for one symbol.",
            pattern=r"Portfolio\(",
        )
    for length in (subject.bar_length, *(each.bar_length for each in subject.others.values())):
        if not timeframe(length):
            raise InputError(f"TradingView has no bars of {format_duration(length)}. Use others.")
    for node in legs.nodes:
        longer = node.value.longer if isinstance(node.value, Source) else None
        if node.op == "function":
            message = (
                f"Pine cannot run the Python function {legs.terms.calls[node.name].name}. Write it "
                "with the built-in indicators or recursive(), or export to freqtrade."
            )
        elif node.op == "column" and node.name not in COLUMNS and node.name[0] not in "#@":
            message = (
                f"A chart has no column {node.name!r}. Compute it in the rules, from the bars."
            )
        elif longer and not timeframe(longer.length):
            message = f"TradingView has no bars of {format_duration(longer.length)}. Use others."
        elif longer and DAY % longer.length and longer.length not in _CALENDAR:
            message = (
                f"TradingView starts bars of {format_duration(longer.length)} anew each day or "
                "year, and evobt does not. Use a length that divides a day, or 1w or 1mo."
            )
        elif longer and longer.length < DAY and (longer.offset or longer.zone not in (None, "UTC")):
            message = (
                "TradingView starts intraday bars with the symbol's session, so they take no tz or "
                "offset. Leave those out."
            )
        elif node.op == "on" and any(each.op == "on" for each in walk(node.args)):
            message = "Bars that are resampled twice cannot be exported. Resample them once."
        else:
            continue
        raise legs.refuse(message, node, r"resample\(" if node.op == "on" else "")


def _differences(legs: Legs) -> Iterator[str]:
    subject = legs.subject
    if any((leg.has_stop and leg.has_target) or leg.order != "market" or leg.steps for leg in legs):
        yield (
            "Inside a bar: TradingView takes the price to go first to whichever of the high and "
            "the low is nearer the open. evobt takes the order that is worse for you, so the stop "
            "wins."
        )
    if any(leg.order != "market" and leg.has_stop for leg in legs):
        yield (
            "Stop before the fill: if an entry order's bar reached the stop before the order "
            "filled, evobt counts a loss at the stop. The script leaves too, at that bar's close."
        )
    if any(_reads_price(node) for leg in legs for node in leg.managing):
        yield (
            "Entry bar: a level that counts from the entry price is placed before the fill is "
            "known, as a distance in whole ticks. From the first close on it is exact."
        )
    if any(step.adds and step.price for leg in legs for step in leg.steps):
        yield (
            "Adds: one can fill after a stop or a target has ended the trade in the same bar. The "
            "script then closes it at that bar's close."
        )
    if any(leg.steps for leg in legs):
        yield "List of trades: TradingView lists each add and each partial exit as a trade."
    if subject.rules.sides[0].fills_at_close:
        yield (
            "Fills at the close: a level that the close has already passed fills there too, and "
            "not at the next open. An alert comes after the close, so no real order gets its price."
        )
    yield (
        "Size: the quantity is worked out at the signal's close, not at the fill, and rounded to "
        "the symbol's lot. No margin is called."
    )
    if any(source.longer for source in legs.sources):
        yield (
            "Longer bars: TradingView cuts them by the symbol's session, and evobt by the clock "
            "that the rules name. They agree on a market that trades around the clock in UTC."
        )
    if subject.instrument:
        yield (
            "Instrument: the chart's symbol gives the point value and the tick. Of evobt's terms "
            f"({subject.describe_terms()}), a spread, a least fee, funding and liquidation "
            "are left out, and so is a fee per unit beside a fee rate."
        )
    if legs.operations & {*REMEMBER, "obv", "running_total"}:
        yield "History: a series with a memory begins with the chart's first bar, not with evobt's."
    yield from shared_differences(legs, "TradingView", legs.warmup[None])


def _reads_price(node: Node) -> bool:
    return not set(FILL_PRICES).isdisjoint(state_read([node]))


class _Writer:
    """What the template asks for."""

    def __init__(self, legs: Legs) -> None:
        self.legs, self.subject = legs, (subject := legs.subject)
        self.instrument = subject.instrument or Instrument()
        self.period = timeframe(subject.bar_length)
        self.on_close = subject.rules.sides[0].fills_at_close
        parts = (f"{side}_{part}" for side in ("long", "short") for part in _PARTS)
        names = Names({*reserved(), *_OWN.split(), *_FIGURES.values(), *parts})
        self.inputs = {gene.name: names.new(gene.name, "input") for gene in legs.genes}
        read = {source.symbol for source in legs.sources}
        self.symbols = {
            name: (names.new(f"{name}_symbol"), market.bar_length)
            for name, market in subject.others.items()
            if name in read
        }
        self.reads = {node.name for node in state_read(legs.roots)}
        days = [name for name in self.reads if name.startswith(DAY_RETURN)]
        self.day_zone = days[0][len(DAY_RETURN) + 1 : -1] if days else None
        leaves = _FIGURES | self.inputs | dict.fromkeys(days, "day_return")
        self._fills = fills = {
            self._expected_fill(leg): "expected_fill" for leg in legs if self.slips(leg, leg.order)
        }
        self._script = Script(names, fills | legs.hints, leaves, subject.bar_length, self.symbols)
        self.main = PineBlock(self._script, legs.roots)
        self.main.pin(
            {leg.ref(part).name: node for leg in legs for part, node in leg.series.items()}
        )
        self.main.pin({f"enter_{leg.name}": leg.wants for leg in legs})
        self.frozen = {
            node: names.new(f"{self.main.variable(node.args[0]).text.split('[')[0]}_at_signal")
            for node in dict.fromkeys(node for leg in legs for node in leg.frozen)
        }
        self.has_steps = any(leg.steps for leg in legs)
        self.most_adds = max(sum(step.adds for step in leg.steps) for leg in legs)

    def text(self, node: Node | float) -> Code:
        return self.main.code(node if isinstance(node, Node) else const(float(f"{node:.12g}")))

    def input(self, gene: Domain) -> str:
        value = self.legs.params[gene.name]
        kind = "int" if self.legs.terms.is_whole(term("gene", value=gene.name)) else "float"
        options = [number(float(each), "", "") for each in gene.options]
        more = f", options = [{', '.join(map(str, options))}]" if options else ""
        more += f", step = {self.text(gene.step)}" if gene.step else ""
        shown = number(float(value), "", "")
        call = f'input.{kind}({shown}, "{identifier(gene.name)}"{more})'
        return f"{kind} {self.inputs[gene.name]} = {call}"

    def ticker(self, name: str) -> str:
        return find_ticker(self.subject.others[name].name) or identifier(name).upper()

    def in_trade(self, *nodes: Node | None, lag: bool = False) -> _Lines:
        """With `lag`, every series is as it was a bar earlier."""

        def outer(node: Node) -> Code | None:
            if node in self.frozen:
                return Code(self.frozen[node])
            if is_shared(node, self.main) and _FILL not in walk([node]) and node not in self._fills:
                return Code(f"{self.main.variable(node):7}[1]") if lag else self.main.variable(node)
            return None

        block = PineBlock(self._script, filter(None, nodes), outer)
        codes = [block.code(node or NAN) for node in nodes]
        return _Lines(block.lines, codes)

    def fill_stop(self, leg: Leg) -> Node | None:
        """Of the moving stops, those whose value at the fill may be tighter than all later ones."""
        stops = [
            self.legs.at_fill(each.node, _FILL)
            for each in self._stops_at_fill(leg)
            if each.kind == MOVING
            or leg.order != "market"
            or any(n.op == "column" for n in _live(each.node))
        ]
        return _join(leg.tighter, stops)

    def entry_orders(self, leg: Leg) -> dict[str, Node]:
        """The levels that guard the entry bar, by the arguments of `strategy.exit`."""
        stops = [each.node for each in self._stops_at_fill(leg)]
        targets = [leg.moving_target] if leg.moving_target else []
        frozen_target = [leg.ref("target")] if "target" in leg.series else []
        orders = {
            "stop": self._absolute(leg, leg.tighter, stops, *filter(None, [leg.first_stop])),
            "loss": self._ticks(leg, leg.tighter, stops, -leg.direction),
            "limit": self._absolute(leg, leg.nearer, targets, *frozen_target),
            "profit": self._ticks(leg, leg.nearer, targets, leg.direction),
        }
        return {name: node for name, node in orders.items() if node}

    def entry_reduction(self, leg: Leg, step: Step) -> dict[str, Node]:
        """Likewise for a reduction on a limit, with its `when` and its `amount`."""
        if step.adds or not step.price:
            return {}
        orders = {
            "limit": self._absolute(leg, leg.nearer, [step.price]),
            "profit": self._ticks(leg, leg.nearer, [step.price], leg.direction),
            "when": step.when and self.legs.at_fill(step.when, self._expected_fill(leg)),
            "amount": self.legs.at_fill(step.amount, self._expected_fill(leg)),
        }
        return {name: node for name, node in orders.items() if node}

    def slips(self, leg: Leg, kind: str) -> str:
        """What turns a fill's price into evobt's, which has the slippage in it."""
        if kind == "limit" or not self.subject.costs.slippage:
            return ""
        return f" * (1 {'+' if leg.direction > 0 else '-'} slippage)"

    def leverage(self, leg: Leg) -> Code:
        most = const(1 / self.instrument.margin) if self.instrument.margin else None
        own = leg.ref("leverage") if "leverage" in leg.series else None
        return self.text(_join("min", [*filter(None, [own, most])]) or ONE)

    def plots(self) -> list[tuple[str, bool]]:
        """The series to draw, each with whether it is a price."""
        there = set(walk(node.args[0] for node in self.legs.nodes if node.op == "on"))
        levels, own = prices(self.legs.roots), {n for leg in self.legs for n in leg.series.values()}
        return [
            (name, node in levels)
            for node, name in self.main.named.items()
            if node.op not in CONDITIONS and node not in own and node not in there
        ][:_MOST_PLOTS]

    def helpers(self, code: str) -> list[str]:
        return helpers(HELPERS, code)

    def _stops_at_fill(self, leg: Leg) -> list[Named]:
        """Without the ready-made ones that wait for a profit."""

        def waits(stop: Named) -> bool:
            level = self.legs.at_fill(stop.node, ONE)
            return stop.kind != MOVING and not level.varies and math.isnan(self.legs.value(level))

        return [each for each in leg.moving_stops if not waits(each)]

    def _expected_fill(self, leg: Leg) -> Node:
        if not self.slips(leg, leg.order):
            return leg.expected
        return term("mul", leg.expected, term("add" if leg.direction > 0 else "sub", ONE, SLIPPAGE))

    def _absolute(self, leg: Leg, op: str, levels: list[Node], *frozen: Node) -> Node | None:
        plain = (self.legs.at_fill(each, NAN) for each in levels if not _reads_price(each))
        return _join(op, [*frozen, *plain])

    def _ticks(self, leg: Leg, op: str, levels: list[Node], away: int) -> Node | None:
        fill = self._expected_fill(leg)
        level = _join(op, [self.legs.at_fill(each, fill) for each in levels if _reads_price(each)])
        if level is None:
            return None
        return term("ticks", term("sub", *(level, leg.expected)[::away]))


_FILL = column("entry_price")  # a variable of the trade, which is never read a bar earlier


def _live(root: Node) -> list[Node]:
    return walk([root], lambda node: node.op != "at_signal")


def _join(op: str, levels: list[Node]) -> Node | None:
    present = [each for each in levels if each != NAN]
    return reduce(lambda a, b: term(op, a, b), present) if present else None
