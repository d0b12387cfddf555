"""A strategy's sides as terms, with its parameters and the user's names, ready for a template."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import cast

from evobt.exporters.idioms import Idioms, warmup
from evobt.exporters.names import users_names
from evobt.exporters.subject import Subject, refusal
from evobt.exporters.terms import (
    NAN,
    PROFIT,
    Loop,
    Source,
    Terms,
    column,
    evaluate,
    settle_choices,
    term,
)
from features.errors import StrategyError
from features.genes.domain import Domain, Param
from features.graph import node as nodes
from features.graph.node import CLOSE, FALSE, ONE, TRUE, ZERO, Node, const, gene, walk
from features.trade import BREAK_EVEN, INITIAL, TRAILING, for_side
from ohlcv.instruments import Instrument
from strategy.rules import Named, Rung, Side

# The costs, for the rules that read them. No gene can have such a name.
TAKER_FEE, MAKER_FEE, SLIPPAGE = map(gene, ("@taker_fee", "@maker_fee", "@slippage"))
_MOST_SHIFTS = 8
_STOPS = {INITIAL: "stop_loss", TRAILING: "trailing_stop", BREAK_EVEN: "break_even"}
FILL_PRICES = (nodes.ENTRY_PRICE, nodes.BEST_PRICE, nodes.FIRST_PRICE, nodes.LAST_PRICE)


@dataclass(frozen=True)
class Step:
    """An add or a reduction."""

    tag: str
    adds: bool
    kind: str
    amount: Node
    price: Node | None
    when: Node | None


@dataclass(frozen=True)
class Leg:
    """One side."""

    name: str
    direction: int
    order: str  # market, stop or limit
    # What is known at a signal: entry, exit, price, stop, target, trail, size, units and so on.
    series: Mapping[str, Node]
    entries: tuple[Named, ...]
    exits: tuple[Named, ...]  # all that `exit` joins, named or not
    moving_stops: tuple[Named, ...]
    moving_target: Node | None
    max_bars: Node | None
    cooldown: Node | None
    steps: tuple[Step, ...]

    def ref(self, part: str) -> Node:
        """One of `series`, by the name that it has in the file."""
        return column(f"{self.name}_{part}")

    @property
    def tighter(self) -> str:
        """The operation that picks the tighter of two stops."""
        return "higher" if self.direction > 0 else "lower"

    @property
    def nearer(self) -> str:
        """The one that picks the nearer of two targets."""
        return "lower" if self.direction > 0 else "higher"

    @property
    def expected(self) -> Node:
        """The price at which an entry is expected to fill."""
        if self.order == "market":
            return CLOSE
        beyond = (self.order == "stop") == (self.direction > 0)
        return term("max" if beyond else "min", self.ref("price"), CLOSE)

    @property
    def wants(self) -> Node:
        """Whether it wants to enter: docs/trading.md, under Entering."""
        tests = [self.ref("entry")]
        if "exit" in self.series:
            tests.append(term("not", self.ref("exit")))
        for part, sign in {"stop": 1, "target": -1}.items():
            if part in self.series:
                tests.append(term("lt", *(self.ref(part), self.expected)[:: sign * self.direction]))
        for part in ("price", "trail", "size", "units"):
            if (node := self.series.get(part)) and not (node.op == "const" and node != NAN):
                tests.append(term("lt", ZERO, self.ref(part)))
        return reduce(lambda a, b: term("and", a, b), tests)

    @property
    def first_stop(self) -> Node | None:
        """What `stop` and `trail` come to at the signal."""
        stops = [self.ref("stop")] if "stop" in self.series else []
        if "trail" in self.series:
            behind = "sub" if self.direction > 0 else "add"
            stops.append(term(behind, self.expected, self.ref("trail")))
        op = "max" if self.direction > 0 else "min"
        return reduce(lambda a, b: term(op, a, b), stops) if stops else None

    @property
    def moving_stop(self) -> Node | None:
        stops = [each.node for each in self.moving_stops]
        return reduce(lambda a, b: term(self.tighter, a, b), stops) if stops else None

    @property
    def has_stop(self) -> bool:
        return bool(self.first_stop or self.moving_stops)

    @property
    def has_target(self) -> bool:
        return bool("target" in self.series or self.moving_target)

    @property
    def managing(self) -> list[Node]:
        """What is read at each close of a trade."""
        rungs = (node for step in self.steps for node in (step.amount, step.price, step.when))
        named = (each.node for each in (*self.exits, *self.moving_stops))
        return [*named, *filter(None, [self.moving_target, self.max_bars, self.cooldown, *rungs])]

    @cached_property
    def reads(self) -> frozenset[str]:
        """The figures of the open trade that it needs."""
        return frozenset(node.name for node in nodes.state_read(self.managing))

    @property
    def frozen(self) -> list[Node]:
        """Each `at_signal`."""
        return [node for node in walk(self.managing) if node.op == "at_signal"]

    @property
    def may_reenter(self) -> bool:
        """Whether an exit can come due at a close where the same side wants to enter."""
        if self.cooldown and self.cooldown.op == "const" and self.cooldown != ZERO:
            return False
        return bool(self.max_bars or any(each.node.reads_trade for each in self.exits))


class Legs:
    """All of a strategy, in the operations of one target."""

    def __init__(self, subject: Subject, spellings: Mapping[str, str]) -> None:
        self.subject, rules, costs = subject, subject.rules, subject.costs
        self.params = rules.decode(subject.individual)
        whole = frozenset(each.name for each in rules.genes if _is_whole(each))
        self.terms = Terms(whole, settle_choices(subject), rules.sites)
        self._idioms = Idioms(self.terms, spellings)
        rates = {TAKER_FEE: costs.taker_fee, MAKER_FEE: costs.maker_fee, SLIPPAGE: costs.slippage}
        self.rates = {node: float(f"{rate:.12g}") for node, rate in rates.items()}
        numbers = {n: float(v) for n, v in self.params.items() if not isinstance(v, str)}
        self.values = numbers | {node.name: rate for node, rate in self.rates.items()}
        self._named = users_names(subject.strategy, subject.bar_length)
        conditions = [node for _, node in self._named if node.is_condition and not node.reads_trade]
        shifts = [node.args[1] for node in walk(rules.roots) if node.op == "ago"]
        self._idioms.keep_whole(conditions, list(dict.fromkeys(shifts))[:_MOST_SHIFTS])
        self.sides = tuple(map(self._leg, rules.sides))

    def __iter__(self) -> Iterator[Leg]:
        return iter(self.sides)

    @cached_property
    def roots(self) -> list[Node]:
        parts = (
            [*leg.series.values(), *(e.node for e in leg.entries), *leg.managing] for leg in self
        )
        return list(dict.fromkeys(node for part in parts for node in part))

    @cached_property
    def nodes(self) -> list[Node]:
        """Every term, also those on other bars and inside recursions."""
        found = walk(self.roots)
        loops = (cast(Loop, node.value) for node in found if node.op == "recursion")
        return [*found, *walk(result for loop in loops for result in loop.results)]

    @cached_property
    def sources(self) -> dict[Source, list[Node]]:
        """The other bars that are read, each with its `on` terms."""
        found: dict[Source, list[Node]] = {}
        for node in (each for each in self.nodes if each.op == "on"):
            found.setdefault(cast(Source, node.value), []).append(node)
        return found

    @cached_property
    def operations(self) -> frozenset[str]:
        return frozenset(node.op.rstrip("?") for node in self.nodes)

    @cached_property
    def genes(self) -> list[Domain]:
        """Those that stay parameters."""
        used = {node.name for node in self.nodes if node.op == "gene"}
        return [each for each in self.subject.rules.genes if each.name in used]

    @property
    def settled(self) -> dict[str, Param]:
        """Those that picked between rules."""
        others = (each for each in self.subject.rules.genes if each not in self.genes)
        return {each.name: self.params[each.name] for each in others if each.options}

    @cached_property
    def warmup(self) -> dict[Source | None, int]:
        return warmup(self.roots, self.values)

    @cached_property
    def hints(self) -> dict[Node, str]:
        """The user's name for each term that has one."""
        hints: dict[Node, str] = {}
        subject = self.subject
        for name, node in self._named:
            for side in subject.rules.sides if node.reads_trade else subject.rules.sides[:1]:
                meant = for_side(node, side.direction, scales=bool(side.rungs))
                hints.setdefault(self._term(meant, side), name)
        for leg in self:
            for each in (*leg.entries, *leg.exits, *leg.moving_stops):
                if name := each.name or _STOPS.get(each.kind or "", ""):
                    hints.setdefault(each.node, name)
        return hints

    def value(self, node: Node) -> float:
        return float(evaluate(node, self.values))

    def at_fill(self, node: Node, price: Node) -> Node:
        """What a term is as the trade opens at this price, as a series of the signal's bar."""
        known = dict.fromkeys((nodes.BARS_HELD, nodes.ADDS, nodes.REDUCTIONS, PROFIT), ZERO)
        known |= {each: each.args[0] for each in walk([node]) if each.op == "at_signal"}
        return self.terms.substitute(node, known | dict.fromkeys(FILL_PRICES, price))

    def refuse(self, message: str, node: Node | None = None, pattern: str = "") -> StrategyError:
        """At the line that matches the pattern, or else the first that made or read the term."""
        sites = self.terms.sites
        readers = (each for each in self.nodes if each in sites and node in walk([each]))
        site = None if pattern or not node else sites.get(next(readers, node))
        return refusal(message, site or self.subject.find(pattern))

    def _term(self, node: Node, side: Side) -> Node:
        found = self.terms.of(node)
        if found.reads_trade:
            found = self.terms.substitute(found, self._costs(side))
        return self._idioms.of(found)

    def _costs(self, side: Side) -> dict[Node, Node]:
        """The figures from which profits net of costs are worked out."""
        make, terms = self.terms.make, self.subject.instrument or Instrument()
        spread = terms.spread if isinstance(terms.spread, float) else 0.0
        unit, sign = (
            const(terms.fee_per_unit / terms.multiplier + spread / 2),
            const(side.direction),
        )
        taker, maker, slip = (node if rate else ZERO for node, rate in self.rates.items())
        fee = make("add", ONE, make("mul", sign, maker if side.enter_limit else taker))
        paid = make("add", make("mul", nodes.ENTRY_PRICE, fee), make("mul", sign, unit))
        return {
            nodes.COST_PRICE: paid,
            nodes.UNIT_COST: unit,
            nodes.LEAST_COST: ZERO,
            nodes.TAKER_FEE: taker,
            nodes.MAKER_FEE: maker,
            nodes.SLIPPAGE: slip,
            nodes.TICK_SLIPPAGE: const(terms.slippage_ticks * (terms.tick or 0)),
        }

    def _leg(self, side: Side) -> Leg:
        def own(node: Node | None) -> Node | None:
            return None if node is None or (found := self._term(node, side)) == FALSE else found

        def named(parts: tuple[Named, ...]) -> tuple[Named, ...]:
            pairs = ((each, own(each.node)) for each in parts)
            return tuple(Named(e.name, node, e.kind) for e, node in pairs if node and node != NAN)

        def step(rung: Rung) -> Step:
            place = [id(each) for each in side.rungs if each.adds == rung.adds].index(id(rung))
            tag = f"{'add' if rung.adds else 'reduce'} {place + 1}"
            when = rung.when and self._term(rung.when, side)
            amount = self._term(rung.amount, side)
            return Step(
                tag, rung.adds, rung.kind, amount, own(rung.price), None if when == TRUE else when
            )

        terms = self.subject.instrument
        varies = terms and (terms.min_fee or isinstance(terms.spread, str))
        if varies and nodes.COST_PRICE in nodes.state_read(side.nodes.values()):
            raise self.refuse(
                "A profit net of a least commission, or of a spread that varies, cannot be "
                "exported. Use the profit before costs, or give the instrument a fixed spread.",
                pattern=r"net_profit|net\s*=|minimal_roi",
            )
        parts = {"exit": side.account_exit or side.flat_exit, "price": side.order_price}
        parts |= {name: getattr(side, name) for name in ("stop", "target", "trail", "priority")}
        parts |= {"units": side.units} if side.units else {"size": side.size}
        parts["leverage"] = side.given_leverage
        if not self.subject.rules.max_positions:
            del parts["priority"]
        series = {name: found for name, node in parts.items() if (found := own(node))}
        return Leg(
            name="long" if side.direction > 0 else "short",
            direction=side.direction,
            order="stop" if side.enter_stop else "limit" if side.enter_limit else "market",
            series={"entry": self._term(side.enter, side), **series},
            entries=named(side.entries),
            exits=named(side.exits or ((Named(None, side.exit),) if side.exit else ())),
            moving_stops=named(side.moving_stops),
            moving_target=own(side.moving_target),
            max_bars=own(side.max_bars),
            cooldown=own(side.cooldown),
            steps=tuple(map(step, side.rungs)),
        )


def _is_whole(domain: Domain) -> bool:
    if domain.options:
        return all(isinstance(option, int) for option in domain.options)
    return domain.whole
