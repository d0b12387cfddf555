"""What a discovery ends with: its winner, and the best few rules that trade differently.

They are chosen, and their genes' ranges set, on the training bars alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from backtest.metrics import METRICS, as_mapping
from backtest.signal_funnel import SignalBars
from features.graph.node import walk
from features.graph.tables import Picked
from ohlcv.candles import Floats, Integers
from optimizer.discovered import FILE, Discovered
from optimizer.discovery.algorithm import RuleSearch
from optimizer.discovery.excerpt import Excerpt
from optimizer.discovery.writing import Context, describe, write
from optimizer.ga.trials import Batch, Veto
from optimizer.replays import Replays
from optimizer.study import Study
from strategy.base import declared_genes
from strategy.grammar import Origin, Test

LISTED = 4
ALIKE = 0.5  # the correlation of returns from which two rules count as one

_REPLAYED = 24  # the most rules that are looked at


def shortlist(
    study: Study, search: RuleSearch, winner: Batch, veto: Veto, folder: Path | None
) -> tuple[Discovered, ...]:
    """The winner first."""
    genomes, objective = search.genomes, search.trials.objective
    context, found = _context(study, len(search.trials), folder), []
    for number, each in enumerate(_different(study, search, winner, veto), 1):
        rule = genomes.rule(genomes.of(each.values)[0])
        text, code = write(rule, context)
        metrics = zip(each.metrics[:, 0].T, METRICS.values(), strict=True)
        combined = [objective.combined(values[:, None], m.better)[0] for values, m in metrics]
        name = f"discovered_{number}.py" if found else FILE
        found.append(
            Discovered(
                rule=describe(rule, genomes.grammar.original),
                code=text,
                metrics=as_mapping(np.array(combined)),
                file=folder and folder / name,
                _modules=code.modules,
            )
        )
    return tuple(found)


def _different(study: Study, search: RuleSearch, winner: Batch, veto: Veto) -> Iterator[Batch]:
    yield winner
    genomes, objective, replays = (
        search.genomes,
        search.trials.objective,
        Replays.on_training(study),
    )
    everything = search.trials.everything()
    order = _in_order(search, everything)
    blocks = genomes.blocks[genomes.of(everything.values[order])[:, : genomes.entries]]

    def returns_of(one: Batch) -> Floats:
        returns = replays.returns(replays.of(one.values[0]))
        return (returns - returns.mean()) / (np.linalg.norm(returns - returns.mean()) or 1)

    def blocks_of(one: Batch) -> Integers:
        own = genomes.blocks[genomes.of(one.values)[0, : genomes.entries]]
        return np.asarray(own[own > 0])

    listed, last = [returns_of(winner)], winner
    # The next best are nearly all variants of one that has been looked at, and share its blocks.
    for _ in range(_REPLAYED):
        fresh = blocks.any(axis=1) & ~np.isin(blocks, blocks_of(last)).any(axis=1)
        order, blocks = order[fresh], blocks[fresh]
        if not len(order) or len(listed) == LISTED:
            return
        last = _pruned(search, everything.take(order[:1]), replays)
        order, blocks, returns = order[1:], blocks[1:], returns_of(last)
        differs = len(blocks_of(last)) and max(returns @ each for each in listed) < ALIKE
        gains = objective.better < 0 or last.scores.ravel()[0] > 0
        if differs and gains and not veto(last.values[0], last.metrics[:, 0]):
            listed.append(returns)
            yield last


def _in_order(search: RuleSearch, batch: Batch) -> Integers:
    """Those that qualify, from best to worst in the first objective."""
    objective = search.trials.objective
    merits = search.trials.merits(batch).reshape(len(batch.values), -1)[:, 0]
    order = objective.objectives[0].order(batch.metrics, merits)
    return np.asarray(order[objective.qualified(batch.metrics, batch.scores)[order]], np.int64)


def _pruned(search: RuleSearch, one: Batch, replays: Replays) -> Batch:
    """Without the parts that do not earn their place. The search saw to that only for leaders."""
    genomes = search.genomes
    while True:
        simpler = genomes.values(genomes.simplified(genomes.of(one.values)[0]))
        metrics = replays.metrics(values := np.vstack([one.values, simpler]))
        tried = Batch(values, metrics, search.trials.objective.scores(metrics))
        if not len(best := _in_order(search, tried)[:1]) or best[0] == 0:
            return one
        one = tried.take(best)


def _context(study: Study, backtests: int, folder: Path | None) -> Context:
    grammar, loaded, parts = study.rules.grammar, study.strategy, study.parts.values()
    assert grammar
    assert loaded
    assert loaded.source
    rows = next(n.value.rows for n in walk(study.rules.roots) if isinstance(n.value, Picked))
    places = {measure.label: place for place, measure in enumerate(grammar.measures, 1)}
    symbols = [SignalBars(part.seen, part.train) for part in parts]

    def holds(test: Test) -> bool:
        row, beyond = rows[places[test.measure.label]], np.greater if test.above else np.less
        return all(beyond(b.host.series(row, {})[b.places], test.place).any() for b in symbols)

    starts, ends = zip(*(part.train.bounds(part.candles) for part in parts), strict=True)
    sources = [Path(part.candles.source).name for part in parts]
    origin = Origin(
        start=min(starts),
        end=max(ends),
        data=sources[0] if len(sources) == 1 else f"{len(sources):,} symbols",
        run=folder.resolve().name if folder else "",
        backtests=backtests,
    )
    original = loaded.strategy.__mro__[1]
    bar_length = next(iter(parts)).candles.bar_length
    declared = (gene._domain(name, bar_length) for name, gene in declared_genes(original).items())
    values = study.rules.values_of(study.rules.defaults)
    changed = tuple(
        replace(g, default=values[g.name]) for g in declared if g.default != values[g.name]
    )
    code = partial(Excerpt.of, loaded.source.text, modules=loaded.source.modules)
    return Context(grammar, code, holds, origin, frozenset(dir(original)), changed)
