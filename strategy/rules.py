"""A strategy as plain data, which is all that an engine or a worker sees."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from features import warmup
from features.errors import Site, StrategyError
from features.genes.constraints import Constraint, Mask, all_hold, clauses
from features.genes.domain import Domain, Param
from features.graph.expression import WindowUse
from features.graph.node import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Node,
    Op,
    apply,
    const,
    reads_account,
    reads_open_trade,
    when_flat,
)
from features.graph.numpy_ops import scalar_values
from features.graph.tables import calls, columns_read
from features.graph.tracing import FractionUse
from features.indicators.cross_section import ACROSS
from ohlcv.candles import Floats
from ohlcv.support import limits
from ohlcv.support.errors import InputError, suggest
from ohlcv.support.notices import notify
from ohlcv.timeframes import format_duration
from strategy.grammar import Grammar, Origin

# A side's parts, by the names and in the order that the digests of stored runs have. Only append.
_PARTS = (
    *("enter", "exit", "stop", "target", "trail", "max_bars", "moving_stop", "moving_target"),
    *("enter_stop", "enter_limit", "cooldown", "size", "priority", "max_leverage", "units"),
)


@dataclass(frozen=True)
class Rung:
    """An add or a reduction."""

    adds: bool
    kind: str  # market, stop or limit
    amount: Node  # an add's multiple, or a reduction's share
    price: Node | None = None
    when: Node | None = None

    @property
    def nodes(self) -> dict[str, Node]:
        parts = {"amount": self.amount, self.kind: self.price, "when": self.when}
        return {name: part for name, part in parts.items() if part}


@dataclass(frozen=True)
class Named:
    """One of the conditions or stops that a part of a side is made of."""

    name: str | None
    node: Node
    kind: str | None = None  # of a stop


@dataclass(frozen=True)
class Side:
    """Only `exit`, `moving_stop`, `moving_target` and the rungs may read the open trade."""

    direction: int  # 1 for long, -1 for short
    enter: Node
    exit: Node | None = None
    stop: Node | None = None
    target: Node | None = None
    trail: Node | None = None
    max_bars: Node | None = None
    moving_stop: Node | None = None
    moving_target: Node | None = None
    enter_stop: Node | None = None  # a side has at most one of these two
    enter_limit: Node | None = None
    cooldown: Node | None = None
    size: Node | None = None  # a fraction of equity, with risk and the leverage limit worked in
    priority: Node | None = None
    max_leverage: Node | None = None  # only in a portfolio, where the broker applies it to `size`
    units: Node | None = None
    rungs: tuple[Rung, ...] = ()  # the adds first, each kind as listed
    fills_at_close: bool = False
    # As the strategy gave them, for `in_portfolio`.
    given_size: Node | None = None
    given_leverage: Node | None = None
    # These two decide no trade. They tell how often the limit cut one without being meant to.
    wanted_size: Node | None = None
    risk: Node | None = None
    # Nor do these. They are what `enter`, `exit` and `moving_stop` join, for a trade's record.
    entries: tuple[Named, ...] = ()
    exits: tuple[Named, ...] = ()
    moving_stops: tuple[Named, ...] = ()

    def in_portfolio(self, max_positions: Node) -> Side:
        size = self.given_size or apply(Op.DIV, ONE, max_positions)
        if self.units:
            size = apply(Op.SELECT, apply(Op.LT, ZERO, self.units), ONE, const(math.nan))
        if leverage := self.given_leverage:  # with none above zero, there is no order
            size = apply(Op.SELECT, apply(Op.LT, ZERO, leverage), size, const(math.nan))
        return replace(self, size=size, max_leverage=leverage)

    @cached_property
    def flat_exit(self) -> Node | None:
        """What `exit` says whatever the trade and the account. It blocks `enter`, too."""
        if not (self.exit and self.exit.reads_trade):
            return self.exit
        return None if (left := when_flat(self.exit)) == FALSE else left

    @cached_property
    def account_exit(self) -> Node | None:
        """What `exit` says with no trade open, if that depends on the account. It too blocks."""
        left = self.exit and when_flat(self.exit, reads_open_trade)
        return left if left and left.reads_trade else None

    @property
    def order_price(self) -> Node | None:
        """That of its stop or limit order to enter. None if it enters at the market."""
        return self.enter_stop or self.enter_limit

    @property
    def managing(self) -> dict[str, Node]:
        """The parts that must be read anew at each close of each trade, by name."""
        parts = {"moving_stop": self.moving_stop, "moving_target": self.moving_target}
        if self.exit and self.exit.reads_trade:
            parts["exit"] = self.exit
        return {name: part for name, part in parts.items() if part}

    @property
    def nodes(self) -> dict[str, Node]:
        """The parts that it declares, by name."""
        parts = {name: part for name in _PARTS if (part := getattr(self, name))}
        for number, rung in enumerate(self.rungs, 1):
            kind = "add" if rung.adds else "reduce"
            parts |= {f"{kind} {number} {name}": part for name, part in rung.nodes.items()}
        return parts | ({"fill": TRUE} if self.fills_at_close else {})


@dataclass(frozen=True)
class Rules:
    """A strategy's graph and genes, for bars of one length.

    An individual is a row of floats, and a population a matrix, with a column for each of `genes`.
    """

    name: str
    genes: tuple[Domain, ...]
    sides: tuple[Side, ...]  # long before short
    windows: tuple[WindowUse, ...] = ()
    constraints: tuple[Constraint, ...] = field(default=(), kw_only=True)
    fractions: tuple[FractionUse, ...] = field(default=(), kw_only=True)
    max_positions: Node | None = field(default=None, kw_only=True)  # only a portfolio has it
    has_instruments: bool = field(default=False, kw_only=True)  # whether any of its bars have one
    sites: Mapping[Node, Site] = field(default_factory=dict, compare=False, kw_only=True)
    # A discovery's template has the first, and a strategy that a discovery wrote the second.
    grammar: Grammar | None = field(default=None, compare=False, repr=False, kw_only=True)
    origins: tuple[Origin, ...] = field(default=(), compare=False, kw_only=True)

    @cached_property
    def roots(self) -> tuple[Node, ...]:
        parts = (node for side in self.sides for node in side.nodes.values())
        return (*parts, *filter(None, [self.max_positions]))

    def in_portfolio(self, max_positions: Node) -> Rules:
        """The same rules for all symbols in one account. This number replaces any earlier one."""
        sides = tuple(side.in_portfolio(max_positions) for side in self.sides)
        return replace(self, sides=sides, max_positions=max_positions)

    @cached_property
    def needs_account(self) -> bool:
        """Whether it takes more than one entry and one exit, in fractional units of one symbol."""
        sides = any(side.rungs or side.units or side.fills_at_close for side in self.sides)
        return bool(
            self.max_positions or self.has_instruments or sides or reads_account(*self.roots)
        )

    @cached_property
    def compares_symbols(self) -> bool:
        """Whether it uses `cross_rank` or `cross_mean`."""
        return any(call.function in ACROSS for call in calls(self.roots))

    @cached_property
    def domains(self) -> Mapping[str, Domain]:
        return {gene.name: gene for gene in self.genes}

    @cached_property
    def columns(self) -> frozenset[str]:
        """The columns of the data that the rules read."""
        return _columns_read(self.roots)[None]

    @cached_property
    def others(self) -> Mapping[str, frozenset[str]]:
        """The other symbols that the rules read, each with its columns."""
        return {name: read for name, read in _columns_read(self.roots).items() if name is not None}

    @cached_property
    def digest(self) -> str:
        """The identity of the rules, whatever they are called and whatever the genes' ranges."""
        parts: list[object] = [
            (side.direction, [(name, node.digest) for name, node in side.nodes.items()])
            for side in self.sides
        ]
        if self.max_positions:
            parts.append(self.max_positions.digest)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]

    @property
    def defaults(self) -> Floats:
        return np.array([gene.default for gene in self.genes], dtype=np.float64)

    @cached_property
    def warmup(self) -> int:
        """The first bar at which every series can have a value, for every allowed individual."""
        self.check_windows(self.windows)
        self.check_fractions()
        return _warmup(self.roots, self.genes, tuple(clauses(self.constraints)))

    def pinned(self, individual: Floats) -> Rules:
        """The same rules with every gene fixed, whose warm-up is that individual's own."""
        pairs = zip(self.genes, individual.tolist(), strict=True)
        genes = tuple(gene.pinned(value) for gene, value in pairs)
        return replace(self, genes=genes, constraints=())

    def allows(self, population: Floats) -> Mask:
        """Which individuals of a population keep to the constraints, or whether one does."""
        held = all_hold((each.node for each in self.constraints), self.by_gene(population))
        return np.broadcast_to(held, population.shape[:-1])

    def explain_breach(self, individual: Floats) -> str | None:
        """A clause that says which constraint an individual breaks first, and with what values."""
        genes = self.by_gene(individual)
        broken = next((each for each in self.constraints if not all_hold([each.node], genes)), None)
        if broken is None:
            return None
        params = self.decode(individual).items()
        values = ", ".join(f"{name}={value}" for name, value in params if name in broken.node.genes)
        return f"the constraint {broken.text} does not hold for {values}"

    def notify_of_breach(self, individual: Floats) -> None:
        """Give a notice if a single backtest has values that a search would never try."""
        if breach := self.explain_breach(individual):
            notify(f"A search would never try these values, because {breach}.")

    def by_gene(self, population: Floats) -> dict[str, Floats]:
        """The columns of a population, or the values of an individual, by name."""
        return {gene.name: population[..., column] for column, gene in enumerate(self.genes)}

    def values_of(self, individual: Floats) -> dict[str, float]:
        return dict(zip(self.domains, individual.tolist(), strict=True))

    def slots(self, genes: Mapping[str, float]) -> int:
        """How many positions may be open at once, with these values of the genes."""
        node = self.max_positions or ONE
        return int(scalar_values([node], genes)[node])

    def domain(self, name: str) -> Domain:
        if name not in self.domains:
            raise InputError(
                f"{self.name} has no parameter {name!r}. {suggest(name, self.domains)}"
            )
        return self.domains[name]

    def encode(self, params: Mapping[str, object]) -> Floats:
        """The individual with these parameters, and the defaults for the rest."""
        given = {name: self.domain(str(name)).encode(value) for name, value in params.items()}
        return np.array([given.get(g.name, g.default) for g in self.genes], dtype=np.float64)

    def decode(self, individual: Floats) -> dict[str, Param]:
        pairs = zip(self.genes, individual.tolist(), strict=True)
        return {gene.name: gene.decode(value) for gene, value in pairs}

    def check_windows(self, uses: Iterable[WindowUse]) -> None:
        """Refuse a window that the ranges and constraints let be too short, or too long."""
        conditions = tuple(clauses(self.constraints))
        for use in uses:
            genes = self.genes if conditions else tuple(map(self.domain, use.length.genes))
            shortest, longest = _extent(use.length, genes, conditions)
            if not (shortest >= use.least and math.isfinite(longest)):
                message = self._explain(use, shortest if math.isfinite(longest) else math.nan)
            elif longest > limits.WINDOW:
                message = (
                    f"The number of bars for {use.name} reaches {longest:,.0f}, and the limit is "
                    f"{limits.WINDOW:,}. Lower {' and '.join(use.length.genes) or 'it'}, or use "
                    "longer bars."
                )
            else:
                continue
            raise StrategyError(use.site.explain(message) if use.site else message)

    def check_fractions(self) -> None:
        """Refuse a fraction that the ranges and constraints let out of its bounds."""
        conditions = tuple(clauses(self.constraints))
        for use in self.fractions:
            genes = tuple(map(self.domain, use.value.genes))
            least, most = _extent(use.value, self.genes if conditions else genes, conditions)
            if least < 0 or most >= use.below:
                bounds = f"from 0 to below {use.below:g}" if use.below < math.inf else "from 0 up"
                message = (
                    f"{use.role} must be a fraction {bounds}, on either side, but it "
                    f"{'is' if least == most else 'can be'} {least if least < 0 else most:g} "
                    f"({_values(genes)}). For 2%, write 0.02."
                )
                raise StrategyError(use.site.explain(message) if use.site else message)

    def _explain(self, use: WindowUse, shortest: float) -> str:
        genes = [self.domains[name] for name in use.length.genes]
        fixed = all(gene.size == 1 for gene in genes)
        got = "missing" if math.isnan(shortest) else f"{shortest:g}"
        what = use.name if use.name == "max_positions" else f"The number of bars for {use.name}"
        text = f"{what} must be at least {use.least}, but it {'is' if fixed else 'can be'} {got}"
        text += f" ({_values(genes)})." if genes else "."
        if use.name == "ago":
            text += " A negative shift would read the future."
        # A duration rounds to at least one bar, so anything less was given as a count.
        timed = (gene.bar_length for gene in genes if gene.bar_length and gene.low >= 1)
        if bar_length := next(timed, None):
            return (
                f"{text} Bars of {format_duration(bar_length)} are too long for these rules. Use "
                "shorter bars, or longer durations."
            )
        remedy = "Narrow the range" if not fixed else "Change the value"
        if sum(gene.size > 1 for gene in genes) > 1:
            remedy += ", or add a constraint,"
        return f"{text} {remedy} so that it is {use.least} or more."


def _values(genes: Iterable[Domain]) -> str:
    return "; ".join(
        f"{gene.name} is {gene.decode(gene.low) if gene.size == 1 else gene.describe()}"
        for gene in genes
    )


# A strategy is traced at every call, but what follows from equal nodes and ranges is the same.
_columns_read = lru_cache(32)(columns_read)


@lru_cache(32)
def _warmup(
    roots: tuple[Node, ...], genes: tuple[Domain, ...], conditions: tuple[Node, ...]
) -> int:
    return int(warmup.largest(warmup.warmup(roots), {g.name: g for g in genes}, conditions))


@lru_cache(512)
def _extent(
    length: Node, genes: tuple[Domain, ...], conditions: tuple[Node, ...]
) -> tuple[float, float]:
    return warmup.extent(length, {gene.name: gene for gene in genes}, conditions)
