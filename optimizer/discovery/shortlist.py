"""What a discovery ends with: its winner, and the best few rules that trade differently.

They are chosen, and their genes' ranges set, on the training bars alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from backtest.metrics import METRICS, as_mapping
from ohlcv.candles import Floats, Integers
from optimizer.discovered import FILE, Discovered
from optimizer.discovery.algorithm import RuleSearch
from optimizer.discovery.genome import Genomes
from optimizer.discovery.writing import Context, context_of, write
from optimizer.ga.trials import Batch, Veto
from optimizer.replays import Replays
from optimizer.study import Solution, Study
from strategy.grammar import Origin

LISTED = 4
ALIKE = 0.5  # the correlation of returns from which two rules count as one

_REPLAYED = 24  # the most rules that are looked at


def shortlist(
    study: Study, search: RuleSearch, winner: Batch, veto: Veto, folder: Path | None
) -> tuple[Discovered, ...]:
    """The winner first."""
    objective, found = search.trials.objective, []
    context = _context(study, len(search.trials), folder)
    for number, each in enumerate(_different(study, search, winner, veto), 1):
        metrics = zip(each.metrics.T, METRICS.values(), strict=True)
        combined = [objective.combined(values.T, metric.better)[0] for values, metric in metrics]
        file = folder and folder / (f"discovered_{number}.py" if number > 1 else FILE)
        written = write(search.genomes.rule(each.values[0]), context)
        found.append(replace(written, metrics=as_mapping(np.array(combined)), file=file))
    return tuple(found)


def write_member(solution: Solution) -> Discovered:
    """The member of a front that stands in the solution. Only the winner has a file."""
    rule = Genomes(solution.study.rules).rule(solution.winner)
    return write(rule, _context(solution.study, len(solution.trials), None))


def _context(study: Study, backtests: int, folder: Path | None) -> Context:
    assert study.strategy
    parts = list(study.parts.values())
    starts, ends = zip(*(part.train.bounds(part.candles) for part in parts), strict=True)
    origin = Origin(
        start=min(starts),
        end=max(ends),
        data=f"{len(parts):,} symbols" if parts[1:] else Path(parts[0].candles.source).name,
        run=folder.resolve().name if folder else "",
        backtests=backtests,
    )
    return context_of(study.strategy, study.rules, parts, origin)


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
        returns -= returns.mean()
        return returns / (float(np.linalg.norm(returns)) or 1)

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
