"""Slots, money and priorities that keep an account from holding what was meant."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from backtest.broker.portfolio import LEAST_SHARE
from backtest.engines.base import open_engine
from backtest.records import Records, Replay
from backtest.remarks import describe_cuts
from backtest.signal_funnel import Amounts, side_name, site_of
from backtest.window import own_windows
from features.errors import Site
from features.graph.node import ONE, Node, Op
from features.graph.numpy_ops import scalar_values
from ohlcv.candles import Floats
from ohlcv.panel import Panel
from ohlcv.support.notices import name_some
from optimizer.audit.findings import Finding
from optimizer.audit.sample import Sample
from strategy.rules import Rules, Side

MANY = 0.1  # of the trades
FEWEST = 5  # trades that must depend on the names


def find_idle_priority(rules: Rules) -> list[Finding]:
    return [
        Finding(
            "idle_priority",
            f"The priority of {side_name(side)} does nothing, because the symbols are traded "
            "apart, and none waits for a slot.",
            "To trade them in one account, return Portfolio(..., max_positions=N), or give "
            "--max-positions.",
            site_of(rules, side.priority, side.enter),
            fault=False,
        )
        for side in rules.sides
        if side.priority and not rules.max_positions
    ]


def check_symbols(sample: Sample) -> Iterator[Finding]:
    """Symbols that can never trade, and more slots than there are symbols to fill them."""
    rules, panel = sample.rules, sample.candles
    if not (isinstance(panel, Panel) and rules.max_positions and len(sample.bars)):
        return
    ready = {
        name for name, own in own_windows(panel, sample.window).items() if own.first < own.last
    }
    asked = zip(panel.members, sample.own_asked, strict=True)
    if cold := [name for name, own in asked if own.first < own.last and name not in ready]:
        yield Finding(
            "short_history",
            f"A search never trades {len(cold):,} of the {len(panel.members):,} symbols "
            f"({name_some(cold)}), because each needs {rules.warmup:,} bars of its own to warm up.",
            "Give them more bars, shorten the longest windows, or leave them out.",
            None,
            fault=False,
        )
    slots = _slots(rules, sample.individuals)
    if slots.max() > len(ready) and any(map(_takes_one_slot, rules.sides)):
        most = int(slots.max())
        yield Finding(
            "idle_slots",
            f"max_positions {'is' if slots.min() == most else 'can be'} {most:,}, and only "
            f"{len(ready):,} of the symbols can trade. A position takes 1 / max_positions of the "
            f"equity, so at least {1 - len(ready) / most:.0%} of the money then stays idle.",
            f"Keep max_positions at {len(ready):,} or less, or give a size, or more symbols.",
            _site_of_slots(rules),
            fault=bool(slots.min() > len(ready)),
        )


def check_slots(sample: Sample) -> list[Finding]:
    """With the first individual that trades, which is the defaults if they do."""
    if not sample.rules.needs_account and not isinstance(sample.candles, Panel):
        return []
    if (first := next(sample.replays(), None)) is None:
        return []
    individual, replay = first
    names = money = None
    if isinstance(panel := sample.candles, Panel):
        names = _check_names(sample, panel, individual, replay)
        money = _check_money(sample, panel, individual, replay)
    return [finding for finding in (names, money or _check_cuts(sample, replay.trades)) if finding]


def _check_names(
    sample: Sample, panel: Panel, individual: Floats, replay: Replay
) -> Finding | None:
    """Ties go by name, so the trades change with the order of the names only where ties matter."""
    rules, last = sample.rules, len(panel.members) - 1
    members = dict(reversed(list(panel.members.items())))
    places = {name: panel.places[name] for name in members}
    engine = open_engine(rules, replace(panel, members=members, places=places), engine="numba")
    turned = engine.replay(individual, sample.window, sample.costs).trades
    others = {(last - symbol, bar) for symbol, bar in turned[["symbol", "entry_bar"]].tolist()}
    changed = len(set(replay.trades[["symbol", "entry_bar"]].tolist()) - others)
    if changed < max(FEWEST, MANY * len(replay.trades)):
        return None
    side = next((side for side in rules.sides if not side.priority), rules.sides[0])
    cause = "Signals compete for the slots with a priority that is missing or the same"
    remedy = "Give a priority that has a value at each signal, and differs between the symbols."
    if not any(book.position["no_slot"] or book.position["no_money"] for book in replay.books):
        cause = "Symbols tie in cross_rank"
        remedy = "Rank a series that differs between the symbols."
    elif not side.priority:
        cause = f"Signals compete for the slots, and {side_name(side)} has no priority"
        remedy = "Say which signal is the strongest, as with priority=bars.close.roc(60)."
    return Finding(
        "order_of_names",
        f"{cause}, so the symbols' names decide: in the reverse order, {changed:,} of the "
        f"{len(replay.trades):,} trades would not be made.",
        remedy,
        site_of(rules, side.priority or side.enter, side.enter),
        fault=False,
    )


def _check_money(
    sample: Sample, panel: Panel, individual: Floats, replay: Replay
) -> Finding | None:
    """Even the smallest orders use up the money before the slots."""
    rules = sample.rules
    if any(side.units for side in rules.sides):
        return None
    (reader,) = sample.readers(individual[None])
    ties_up = 1.0  # the least share of the equity
    for side in rules.sides:
        most = Amounts.of(rules, side, reader, sample.costs).most
        shares = reader.numbers(side.size or ONE) / (most / sample.costs.capital).clip(min=1e-12)
        ties_up = float(shares[reader.wants(side)].min(initial=ties_up))
    fit, slots = math.floor(1 / ties_up + 1 - LEAST_SHARE), int(_slots(rules, individual[None])[0])
    if max(fit, replay.positions.max()) >= min(slots, len(panel.members)):
        return None
    return Finding(
        "unreachable_slots",
        f"Each position ties up at least {ties_up:.0%} of the equity, so the money runs out at "
        f"{fit:,} of them, where max_positions is {slots:,}.",
        "In a portfolio, size and risk are shares of the whole account. Lower them, leave them out "
        "for equal shares, or to borrow, give max_leverage.",
        _site_of_size(rules),
        fault=False,
    )


def _check_cuts(sample: Sample, trades: Records) -> Finding | None:
    if not (cut := describe_cuts(sample.rules, trades)):
        return None
    return Finding("capped_size", *cut, _site_of_size(sample.rules), fault=False)


def _takes_one_slot(side: Side) -> bool:
    """Whether its positions are 1 / `max_positions` of the equity, and no more."""
    return not (side.given_size or side.units or any(rung.adds for rung in side.rungs))


def _slots(rules: Rules, population: Floats) -> Floats:
    node = rules.max_positions or ONE
    return np.broadcast_to(scalar_values([node], rules.by_gene(population))[node], len(population))


def _site_of_slots(rules: Rules) -> Site | None:
    """Its gene's line, or that of the `Portfolio`. It has none if it was given as an option."""
    node = rules.max_positions or ONE
    uses = (use for use in rules.windows if use.name == "max_positions" and use.length == node)
    genes = (Node(Op.GENE, value=name) for name in node.genes)
    return site_of(rules, *genes) or next((use.site for use in uses), None)


def _site_of_size(rules: Rules) -> Site | None:
    side = next((side for side in rules.sides if side.given_size or side.units), rules.sides[0])
    return site_of(rules, side.given_size or side.units or side.enter, side.enter)
