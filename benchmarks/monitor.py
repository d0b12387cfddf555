"""The monitor's false alarms on an edge that lives, and how soon it notices one that has died.

    python -m benchmarks.monitor --data QQQ.csv ETH.csv

Each series is searched and validated as in `benchmarks.calibration`, and that is kept in a journal.
Its winner then trades new years of the same market, with the planted edge and without.
See docs/monitoring.md.
"""

import argparse
import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import evobt
from backtest.engines.numba.cache import cache_folder
from backtest.result import backtest_individual
from benchmarks.calibration.cases import NARROW, PLANTED, Case, rules_of
from benchmarks.calibration.evidence import Budget, Evidence, Journal, examine
from benchmarks.calibration.markets import Market
from benchmarks.calibration.simulated import BUDGET, NARROW_BUDGET
from benchmarks.tables import print_table
from ohlcv.candles import Candles
from ohlcv.loader import open_candles
from ohlcv.support.notices import withholding
from ohlcv.timeframes import DAY, WEEK, YEAR
from optimizer.monitoring.ranges import Limits, expect_ranges, follow
from optimizer.monitoring.track_record import TrackRecord
from optimizer.options import SearchOptions
from optimizer.validation.verdict import sharpe_error, shrunk
from optimizer.validation.walk_forward import FIRST_TRAINING

# If the rule is changed in the light of the second seeds, the confirmation needs new ones.
FIRST_SEED = {"tuning": 0, "confirmation": 50_000}
YEAR_DAYS = 365
ON_REAL_BARS = {"rsi_reversion": {}, "ema_cross": {"fast": 10, "slow": 30}}
MONTHS = 3, 6, 12, 24


class Edge(NamedTuple):
    living: Case
    dead: Case
    years: float  # of bars to search
    future_years: int  # that each winner trades with the edge, and again without
    series: int
    budget: Budget = BUDGET


def _planted(name: str, years: int, series: int) -> Edge:
    dead = PLANTED[name]._replace(title="dead", market=Market())
    return Edge(PLANTED[name], dead, years, 12, series)


EDGES = {
    "Sharpe 1, 2 years": _planted("sharpe-1", 2, 80),
    "Sharpe 2, 2 years": _planted("sharpe-2", 2, 60),
    "Sharpe 3, 2 years": _planted("sharpe-3", 2, 50),
    "Sharpe 3, 6 years": _planted("sharpe-3", 6, 30),
    "`demo:edge`, 9 months": Edge(NARROW["narrow"], NARROW["noise"], 0, 4, 20, NARROW_BUDGET),
}


class Watched(NamedTuple):
    """One winner. The days are those of each future's first alarm, or infinite."""

    verdict: str
    living: list[float]  # by the walk-forward's evidence
    dead: list[float]
    unvalidated: list[float]  # living, by the hold-out's evidence


def watch(journal: Journal, label: str, seed: int) -> Watched | None:
    edge = EDGES[label]
    case, symbols = edge.living, edge.living.simulate(seed, edge.years)
    search = partial(
        examine, case.strategy, symbols, case.costs, edge.budget, seed, with_winner=True
    )
    found = journal.get(f"{label} {seed}", search)
    if not found or not found["winner"] or (walk := Evidence.read(found).walk).sharpe is None:
        return None
    own = _trade(case, found["winner"], symbols[""])
    held = own.between(own.end - (own.end - own.start) // 4)
    living, dead = (
        _future(each, found["winner"], seed, edge.future_years) for each in (case, edge.dead)
    )

    walked = _limits(own, walk.sharpe, walk.years, 2 * YEAR_DAYS)
    return Watched(
        Evidence.read(found).verdict.word,
        _alarms(living, walked, YEAR_DAYS),
        _alarms(dead, walked, 2 * YEAR_DAYS),
        _alarms(living, _limits(own, held.sharpe, held.years, YEAR_DAYS), YEAR_DAYS),
    )


def _trade(case: Case, winner: Sequence[float], candles: Candles) -> TrackRecord:
    rules = rules_of(case.strategy, candles.bar_length)
    with withholding():
        result = backtest_individual(
            rules, candles, np.array(winner), start=None, end=None, costs=case.costs
        )
    return TrackRecord.of([result], candles.bar_length).between(int(candles.times[rules.warmup]))


def _future(case: Case, winner: Sequence[float], seed: int, years: int) -> TrackRecord:
    """A market whose paths have a fixed length gives several, which are laid end to end."""
    parts: list[TrackRecord] = []
    while sum(part.years for part in parts) < years:
        (candles,) = case.simulate(10**7 * (len(parts) + 1) + seed, years + 0.1).values()
        part = _trade(case, winner, candles)
        shift = parts[-1].end - part.start if parts else 0
        moved = {name: getattr(part, name) + shift for name in ("start", "times", "entries")}
        parts.append(replace(part, **moved))
    return TrackRecord.in_turn(parts)


def _alarms(record: TrackRecord, limits: Limits, days: int) -> list[float]:
    firsts = []
    for start in range(record.start, record.end - days * DAY + 1, days * DAY):
        course = follow(record.between(start, start + days * DAY).by_day())
        crossed = np.flatnonzero(np.any([*limits.crossed(course).values()], axis=0))
        firsts.append(float(crossed[0] + 1) if len(crossed) else math.inf)
    return firsts


def on_real_bars(file: str, seed: int) -> list[list[float]]:
    """For each year that follows two years of bars, the first alarms of some futures.

    No real edge is known to live. So the returns of a built-in strategy have their signs flipped at
    random, and get a Sharpe ratio of 2. That leaves a real market's volatility, tails and trades.
    """
    found, random = [], np.random.default_rng([seed, zlib.crc32(Path(file).name.encode())])
    with withholding():
        candles = open_candles(file)
        results = [evobt.backtest(name, candles, params=own) for name, own in ON_REAL_BARS.items()]

    def planted(real: TrackRecord) -> TrackRecord:
        signs = random.choice([-1, 1], len(real.returns))
        edge = 2 * real.volatility * real.years / len(signs)
        return replace(real, returns=signs * real.returns + edge)

    for whole in (TrackRecord.of([result], candles.bar_length) for result in results):
        for end in range(whole.start + 2 * YEAR, whole.end - YEAR - WEEK, YEAR):
            own, live = (
                planted(whole.between(end - 2 * YEAR, end)),
                whole.between(end, end + YEAR + WEEK),
            )
            if len(own.entries) >= SearchOptions.min_trades:
                walk = own.between(end - round((1 - FIRST_TRAINING) * 2 * YEAR))
                limits = _limits(own, walk.sharpe, walk.years, YEAR_DAYS)
                found.append([_alarms(planted(live), limits, YEAR_DAYS)[0] for _ in range(8)])
    return found


def _limits(own: TrackRecord, sharpe: float | None, years: float, days: int) -> Limits:
    return expect_ranges([(0, own)], shrunk(sharpe or 0, years), sharpe_error(years), days).limits


def _share(winners: Sequence[Sequence[float]], days: float, *, error: bool = False) -> str:
    """The futures of one winner share its evidence, so the error is taken over the winners."""
    if len(winners) < 2:
        return ""
    shares = 100 * np.array([np.mean(np.array(own) <= days) for own in winners])
    if not error:
        return f"{shares.mean():.0f}%"
    return f"{shares.mean():.1f}% \N{PLUS-MINUS SIGN} {shares.std(ddof=1) / len(shares) ** 0.5:.1f}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.monitor", description=__doc__)
    parser.add_argument("--seeds", choices=FIRST_SEED, default="confirmation")
    parser.add_argument("--journal", type=Path, default=cache_folder() / "monitor.jsonl")
    parser.add_argument("--data", nargs="+", default=(), metavar="FILE", help="years of real bars")
    options = parser.parse_args(arguments)
    journal, first = Journal(options.journal), FIRST_SEED[options.seeds]
    found = {}
    for label, edge in EDGES.items():
        each = (watch(journal, label, first + n) for n in range(edge.series))
        found[label] = list(filter(None, each))
    everything = [one for own in found.values() for one in own]
    false, noticed = [], []
    for label, winners in (found | {"All": everything}).items():
        edges = [one for one in winners if one.verdict == "edge"]
        groups = [w.living for w in winners], [w.living for w in edges]
        groups += ([w.unvalidated for w in winners],)
        shares = [_share(group, YEAR_DAYS, error=True) for group in groups]
        false.append([label, f"{len(winners)}", f"{len(edges)}", *shares])
        dead = [one.dead for one in edges]
        noticed.append([label, *(_share(dead, months / 12 * YEAR_DAYS) for months in MONTHS)])
    headings = ["Winners", "With `edge`", "All winners", "Those with `edge`", "Not validated"]
    print_table("False alarms in a year, with standard errors", ["Edge", *headings], false)
    headings = [f"{months} months" for months in MONTHS]
    print_table("An `edge` that died is called broken within", ["Edge", *headings], noticed[:-1])
    if years := [each for file in options.data for each in on_real_bars(file, first)]:
        row = [f"{len(options.data)}", f"{len(years)}", _share(years, YEAR_DAYS, error=True)]
        print_table("With real volatility", ["Files", "Years", "False alarms in a year"], [row])


if __name__ == "__main__":
    main()
