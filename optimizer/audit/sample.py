"""The individuals that stand for a strategy's whole space, and what they do on the bars."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from backtest.costs import Costs
from backtest.engines.base import Engine, open_engine
from backtest.open_trades import Figures, OpenTrades
from backtest.readings import Readings
from backtest.records import Records, Replay
from backtest.signal_funnel import Reader, SignalBars, describe_bars
from backtest.window import Window, own_windows
from features.graph.node import Node
from ohlcv.candles import Candles, Floats
from ohlcv.panel import Panel
from ohlcv.support.errors import InputError
from optimizer.audit.history import AccountHistory
from optimizer.ga.space import Space
from strategy.rules import Rules, Side

SEED = 1
INDIVIDUALS = 48


def draw_individuals(rules: Rules, count: int) -> Floats:
    """The defaults, all genes high, all genes low, and then a spread over every gene's range.

    Every other one of the spread has its genes at their bounds, where a rare condition is likeliest
    to be met. Those that break a constraint make way for others.
    """
    random, genes = np.random.default_rng(SEED), len(rules.genes)
    shares = np.tile((np.arange(count) + 0.5)[:, None] / count, genes)
    positions = random.permuted(shares, axis=0)
    positions[1::2] = positions[1::2].round()
    space = Space(rules.genes, rules.constraints)
    drawn = space.values(np.vstack([np.ones(genes), np.zeros(genes), positions]))
    drawn = np.vstack([space.defaults, drawn])
    allowed = np.vstack([drawn[space.allows(drawn)], space.draw(count, random)])
    if not len(allowed):
        raise InputError(space.explain_emptiness())
    return distinct(allowed)[:count]


def distinct(population: Floats, columns: list[int] | slice = slice(None)) -> Floats:
    """The first individual for each combination of values in these columns."""
    firsts: dict[bytes, int] = {}
    for place, row in enumerate(population[:, columns]):
        firsts.setdefault(row.tobytes(), place)
    return population[list(firsts.values())]


def varying(rules: Rules, population: Floats, *nodes: Node) -> Floats:
    """The individuals that differ in the genes of these nodes."""
    names = {name for node in nodes for name in node.genes}
    return distinct(population, [n for n, gene in enumerate(rules.genes) if gene.name in names])


class Sample:
    """A strategy on the bars that a search would trade: those asked for, less the warm-up.

    The series of a portfolio are those of all its symbols, end to end.
    """

    def __init__(self, rules: Rules, candles: Candles, asked: Window, costs: Costs) -> None:
        candles = candles.warming_up(rules.warmup)
        self.rules, self.candles, self.asked, self.costs = rules, candles, asked, costs
        first = max(asked.first, candles.first_after(rules.warmup))
        self.window = Window(min(first, asked.last), asked.last)
        self.individuals = draw_individuals(rules, INDIVIDUALS)
        self.bars = SignalBars(candles, self.window)
        self.host = self.bars.host

    @property
    def scope(self) -> str:
        """The bars that are looked at, in words."""
        count = len(self.bars) if isinstance(self.candles, Panel) else len(self.window)
        return describe_bars(count, self.candles)

    @cached_property
    def own_asked(self) -> list[Window]:
        """Each symbol's own bars of those asked for, its warm-up included."""
        if not isinstance(self.candles, Panel):
            return [self.asked]
        return list(own_windows(replace(self.candles, warmup=0), self.asked).values())

    def varying(self, *nodes: Node) -> Floats:
        if any(node.reads_trade for node in nodes):  # every gene moves the account
            return self.individuals
        return varying(self.rules, self.individuals, *nodes)

    def ever(self, condition: Node, population: Floats | None = None) -> bool:
        """Whether it holds at any bar. It may read the account, but not the open trade."""
        population = self.varying(condition) if population is None else population
        return any(reader.holds(condition).any() for reader in self.readers(population))

    def allowed(self, population: Floats) -> Floats:
        return population[self.rules.allows(population)]

    def readers(self, population: Floats) -> Iterator[Reader]:
        for individual in population:
            yield Reader(self.bars, self.rules.values_of(individual), self._figures(individual))

    def history(self, individual: Floats) -> AccountHistory:
        return self._history(individual, self._engine.replay(individual, self.window, self.costs))

    def replays(self, side: Side | None = None) -> Iterator[tuple[Floats, Replay]]:
        """The individuals that trade, or do on one side. Replays are large, and quick to redo."""
        for individual in self.individuals:
            replay = self._engine.replay(individual, self.window, self.costs)
            directions = replay.trades["direction"]
            if (directions == side.direction if side else directions).any():
                yield individual, replay

    def open_trades(self, side: Side) -> Iterator[OpenTrades]:
        return (held for _, held in self.traded(side))

    def traded(self, side: Side) -> Iterator[tuple[Replay, OpenTrades]]:
        """Each replay that has trades of a side, with a panel's symbols end to end, and those."""
        for individual, replay in self.replays(side):
            laid = _end_to_end(replay, self.candles) if isinstance(self.candles, Panel) else replay
            genes, account = self.rules.values_of(individual), self._history(individual, replay)
            yield laid, OpenTrades.of(laid, side.direction, self.host, genes, account)

    def score(self, population: Floats) -> Records:
        return self._engine.score(population, self.window, self.costs)

    @cached_property
    def tallies(self) -> Records:
        return self.score(self.individuals)

    def _figures(self, individual: Floats) -> Figures:
        """The individual is replayed only if they are asked for."""
        history = cache(partial(self.history, individual))
        return lambda name: history()(name)

    def _history(self, individual: Floats, replay: Replay) -> AccountHistory:
        genes = self.rules.values_of(individual)
        return AccountHistory(
            Readings(self.rules, self.candles, genes, replay, self.window, self.costs)
        )

    @cached_property
    def _engine(self) -> Engine:
        return open_engine(self.rules, self.candles, engine="numba", device="cpu")


def _end_to_end(replay: Replay, panel: Panel) -> Replay:
    """With its bars counted as a `PanelHost` counts them."""
    trades, held, fills = replay.trades.copy(), replay.held.copy(), replay.fills.copy()
    starts = panel.starts[trades["symbol"]]
    for name in ("signal_bar", "entry_bar", "last_held", "exit_bar"):
        trades[name] += starts
    for records in (held, fills):
        records["bar"] += starts[records["trade"]]
    return replay._replace(trades=trades, held=held, fills=fills)
