"""Earlier winners, made fit to start a new search from. See docs/search.md."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from features.genes.domain import Domain, count_bars
from ohlcv.candles import Floats
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.holdout import Part
from optimizer.run import Run, solution_of
from optimizer.storage.holdout_reuse import format_share, share_trained_on
from optimizer.storage.schema import SymbolRecord, read_run
from optimizer.storage.tables import read_params
from optimizer.storage.writing import describe_part
from strategy.rules import Rules

Source: TypeAlias = Run | str | os.PathLike[str]

# With the defaults, they fit into the first step of any search that has room for them.
_MAX_WINNERS = 63


@dataclass(frozen=True, kw_only=True)
class Winner:
    name: str
    source: str | None  # finds it from any folder
    params: Mapping[str, object]
    bar_length: int | None = None
    series: tuple[SymbolRecord, ...] = ()  # what it was chosen on; empty if that is unknown
    inherited: tuple[str | None, ...] = ()  # the sources of its own search's warm start


def read_winners(given: Source | Iterable[Source] | None) -> list[Winner]:
    if given is None:
        return []
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    return list(map(_read, given if several else [given]))  # type: ignore[arg-type]


def fit_winners(
    winners: Iterable[Winner], rules: Rules, parts: Mapping[str, Part], population: int
) -> tuple[dict[str, Any], ...]:
    """`SearchOptions.warm_start`, with a notice of each change and of each spoilt hold-out."""
    starts: list[dict[str, Any]] = []
    for winner in winners:
        values = _fit(winner, rules, next(iter(parts.values())).candles.bar_length)
        if not rules.allows(values):
            notify(f"The warm start leaves out {winner.name}, which breaks the constraints.")
        elif (params := dict(rules.decode(values))) not in [each["params"] for each in starts]:
            starts.append({"source": winner.source, "params": params})
            _warn_of_holdout(winner, list(parts.values()))
    if len(starts) > (room := min(population - 1, _MAX_WINNERS)):
        remedy = "Give fewer, or raise the population" if room < _MAX_WINNERS else "Give fewer"
        raise InputError(
            f"The warm start has {len(starts)} winners, but the first generation has room for "
            f"{room}. {remedy}."
        )
    return tuple(starts)


def _read(given: object) -> Winner:
    if isinstance(given, Run):
        parts = solution_of(given).study.parts.values()
        series = tuple(SymbolRecord.parse(describe_part(part)) for part in parts)
        return Winner(
            name=str(given.folder or f"the run with seed {given.seed}"),
            source=None if given.folder is None else str(given.folder.resolve()),
            params=given.train.params,
            bar_length=series[0].bar_length,
            series=series,
            inherited=tuple(start["source"] for start in given.options.warm_start),
        )
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise InputError(
            f"A warm start takes a run, a run's folder or a best.json, but it got {given!r}."
        )
    path = Path(given).expanduser()
    name, source = str(given), str(path.resolve())
    if path.is_dir():
        run = read_run(path)
    else:
        try:
            file = read_params(path)
        except InputError as error:
            raise InputError(f"{error} A warm start takes a run's folder too.") from None
        if (beside := file.run()) is None:
            return Winner(name=name, source=source, params=file.params)
        run = beside
    return Winner(
        name=name,
        source=source,
        params=run.params,
        bar_length=run.bar_length,
        series=tuple(run.each_symbol),
        inherited=tuple(start.source for start in run.settings.warm_start),
    )


def _fit(winner: Winner, rules: Rules, bar_length: int) -> Floats:
    """Its values within today's ranges. Genes that it lacks take their defaults."""
    unknown = [name for name in winner.params if name not in rules.domains]
    if len(unknown) == len(winner.params):
        raise InputError(
            f"The warm start {winner.name} has none of the parameters of {rules.name}, which are "
            f"{', '.join(rules.domains)}. Name a winner of this strategy."
        )
    values, changes = rules.defaults, []
    for column, gene in enumerate(rules.genes):
        if gene.name not in winner.params:
            changes.append(f"{gene.name} is missing and takes its default")
            continue
        then = winner.params[gene.name]
        wanted = _encode(gene, then)
        if wanted is not None and gene.bar_length and winner.bar_length:
            wanted = float(count_bars(int(wanted) * winner.bar_length, bar_length))
        if wanted is not None and (not gene.options or gene.nearest(wanted) == wanted):
            values[column] = gene.nearest(wanted)
        if values[column] != _encode(gene, then):
            changes.append(f"{gene.name}={then} becomes {gene.decode(values[column])}")
    changes += [f"{name} is no parameter and is left out" for name in unknown]
    if changes:
        notify(f"To fit this search, the warm start {winner.name} changes: {'; '.join(changes)}.")
    return values


def _encode(gene: Domain, value: object) -> float | None:
    try:
        return gene.encode(value)
    except InputError:  # a Float may have become an Int
        real = isinstance(value, float) and math.isfinite(value) and not gene.options
        return value if real else None  # type: ignore[return-value]


def _warn_of_holdout(winner: Winner, parts: list[Part]) -> None:
    if not any(part.held for part in parts):
        return
    lineage, whole = _lineage(winner)
    series = [each for one in lineage for each in one.series]
    if share := share_trained_on(parts, series):
        notify(
            f"The warm start {winner.name} was chosen on {format_share(share)} of the bars that "
            "this search holds out, so the out-of-sample figures are no fresh test and may "
            "overstate. Hold out later bars, or start without it."
        )
    elif not whole:
        notify(
            f"It is unknown which bars the warm start {winner.name} was chosen on. If this search "
            "holds any of them out, the out-of-sample figures are no fresh test."
        )


def _lineage(winner: Winner) -> tuple[list[Winner], bool]:
    """It and the winners that it was itself started from, and whether all their bars are known."""
    found, seen, whole = [winner], {winner.source} - {None}, True
    for one in found:
        for source in one.inherited:
            try:
                if source not in seen:
                    found.append(_read(source))
                    seen.add(source)
            except InputError:
                whole = False
    return found, whole and all(one.series for one in found)
