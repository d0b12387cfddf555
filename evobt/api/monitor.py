"""`monitor`: a run's winner on the bars since, against what the run led one to expect."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from time import time_ns
from typing import TYPE_CHECKING, Any

from backtest.result import Result, backtest_individual, notify_of_wipeout
from backtest.window import Moment
from evobt.api.hints import command_line, spell
from evobt.api.inputs import Data, Sources, Symbols
from evobt.api.latest import Latest, open_latest, require_same_markets
from evobt.api.runs import RunOrFolder, stored_with
from features.genes.domain import Param
from ohlcv.loader import DataSpec
from ohlcv.panel import traded_symbols
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, name_some, notify, withholding
from ohlcv.timeframes import DAY, format_instant
from optimizer.monitoring.evidence import find_evidence
from optimizer.monitoring.ranges import MIN_DAYS
from optimizer.monitoring.status import Status, Turn, judge
from optimizer.monitoring.track_record import TrackRecord
from optimizer.options import flag
from optimizer.storage.bars import instant_of
from optimizer.storage.schema import RunRecord, WinnerRecord
from strategy.loader import StrategySpec, stop_if_loading

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_STALE = 4 * DAY  # longer than a weekend with a holiday


@dataclass(frozen=True, eq=False, kw_only=True)
class Monitor(Status):
    run: Path
    strategy: str
    source: str
    simulated: bool
    member: int | None = field(repr=False)
    params: Mapping[str, Param] = field(repr=False)
    rule: str | None = None  # a discovery's, in words, which `params` only encode
    evidence: Mapping[str, Any] = field(repr=False)  # as an `EvidenceRecord`
    winners: int = field(repr=False)  # that traded in turn: more than one after refits
    symbols: Mapping[str, Mapping[str, float]] = field(repr=False)  # if several are traded apart
    notices: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """What `evobt monitor --json` prints."""
        return {
            "status": self.status,
            "reasons": list(self.reasons),
            "run": str(self.run),
            "strategy": self.strategy,
            "data": self.source,
            "simulated": self.simulated,
            **({"member": self.member} if self.member else {}),
            "params": dict(self.params),
            **({"rule": self.rule} if self.rule else {}),
            "from": self.start,
            "last_bar": self.last_bar,
            "days": self.days,
            "broken_at": self.broken_at,
            "figures": {name: asdict(each) for name, each in self.figures.items()},
            "evidence": dict(self.evidence),
            "expected_sharpe": self.expected_sharpe,
            "power": self.power,
            "winners": self.winners,
            "symbols": {name: dict(own) for name, own in self.symbols.items()},
            "notices": list(self.notices),
        }

    def plot(self) -> Figure:
        """The return, the drawdown and the trades, each in its expected range."""
        from backtest.plots import as_figure
        from optimizer.plots import monitor_chart

        return as_figure(monitor_chart(self), f"{self.strategy} on {self.source}: {self.status}")

    def _repr_html_(self) -> str:
        from optimizer.plots.notebook import status_html

        return status_html(self, self.notices)


def monitor(
    run: RunOrFolder,
    data: Symbols = None,
    *,
    member: int | None = None,
    strategy: StrategySpec | None = None,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    end: Moment | None = None,
    closed: bool = False,
) -> Monitor:
    """Is a stored run's winner on track, or broken? It can be asked every day, and writes nothing.

    `data` is the run's bars and those since, by default its own source as it is now. `end` gives
    the status as it was then.
    """
    stop_if_loading("monitor")
    given = Sources(strategy=strategy, data=data, universe=universe, others=others, end=end)
    record, given = stored_with(run, given, "monitor")
    return find_status(record, given, member=member, closed=flag("closed", closed))


def find_status(
    run: RunRecord, given: Sources, *, member: int | None = None, closed: bool = False
) -> Monitor:
    with collecting() as notices:
        latest = open_since(run, given, member=member, closed=closed)
        found = watch(latest)
        if given.end is None:
            _note_old_bars(latest)
    return replace(found, notices=tuple(notices))


def watch(latest: Latest) -> Monitor:
    run = latest.run
    assert run
    last = replay_winner(latest)
    evidence, earlier = find_evidence(run, lambda: record_of(latest, last), latest.rules.origins)
    if evidence is None and latest.rules.origins:
        raise InputError(
            f"The run in {run.folder} has no evidence from times that its rules were not "
            "discovered on, so nothing says what to expect of it. Monitor the discovery's own run, "
            f"or search only later bars ({spell('start')})."
        )
    if evidence is None:
        raise InputError(
            f"The run in {run.folder} has no out-of-sample evidence, so nothing says what to "
            f"expect of it. Validate it first: {command_line('validate', str(run.folder))}"
        )
    winners = [*earlier, run.as_winner()]
    ends = [each.end for each in winners[1:]]
    replays = [*(_replay(latest, *each) for each in zip(earlier, ends, strict=True)), last]
    turns = [_turn(latest, *each) for each in zip(winners, replays, strict=True)]
    status = judge(turns, evidence, run.refit.broken if run.refit and earlier else None)
    for result in last.values():
        notify_of_wipeout(result)
    apart = {
        name: TrackRecord.in_turn(
            [
                record_of(latest, {name: own[name]}).between(instant_of(winner.end))
                for winner, own in zip(winners, replays, strict=True)
            ]
        )
        for name in (last if len(last) > 1 else ())
    }
    bars = [own.candles for own in latest.symbols.values()]
    return Monitor(
        **vars(status),
        run=run.folder,
        strategy=run.rules.name,
        source=", ".join(each.source for each in bars),
        simulated=any(each.simulated for each in bars),
        member=run.member,
        params=dict(run.params),
        rule=latest.rule,
        evidence=evidence.to_dict(),
        winners=len(winners),
        symbols={
            name: {"total_return": own.total_return, "trades": len(own.entries)}
            for name, own in apart.items()
        },
    )


def open_since(run: RunRecord, given: Sources, *, member: int | None, closed: bool) -> Latest:
    """The latest bars of the run's own markets, which must reach the end of its own."""
    latest = open_latest(run, given, time_ns(), member=member, closed=closed)
    require_same_markets(run, latest.inputs)
    last = max(own.left_out or int(own.candles.times[-1]) for own in latest.symbols.values())
    if last < instant_of(run.end):
        remedy = f"Leave out {spell('end')}, or give a later one" if given.end else "Get fresh bars"
        raise InputError(
            f"The bars end at {format_instant(last)}, and the run in {run.folder} had them up to "
            f"{run.end}. {remedy}."
        )
    return latest


def replay_winner(latest: Latest) -> dict[str, Result]:
    """The very replay that `signal` goes on from, so a position at the run's end is kept."""
    rules, individual = latest.rules, latest.rules.encode(latest.params)
    with withholding():
        return {
            name: backtest_individual(
                rules, own.candles, individual, start=own.start, end=None, costs=latest.costs
            )
            for name, own in latest.symbols.items()
        }


def record_of(latest: Latest, results: Mapping[str, Result]) -> TrackRecord:
    bar_length = next(iter(latest.symbols.values())).candles.bar_length
    return TrackRecord.of(list(results.values()), bar_length)


def _replay(latest: Latest, winner: WinnerRecord, until: str) -> dict[str, Result]:
    """An earlier winner, until the refit that took its place."""
    symbols, end = {}, instant_of(until)
    for name, own in latest.symbols.items():
        if own.candles.times[0] >= instant_of(winner.end):
            raise _too_late(latest, winner)
        candles = own.candles.head(int(own.candles.times.searchsorted(end, side="right")))
        symbols[name] = own._replace(candles=candles, start=winner.start)
    return replay_winner(replace(latest, params=winner.params, symbols=symbols))


def _turn(latest: Latest, winner: WinnerRecord, results: Mapping[str, Result]) -> Turn:
    record, start, end = record_of(latest, results), *map(instant_of, (winner.start, winner.end))
    trained = record.between(start, end)
    if 2 * (trained.end - trained.start) < end - start:
        raise _too_late(latest, winner)
    if len(trained.by_day().change) < MIN_DAYS or not trained.volatility:
        raise InputError(
            f"From {winner.start} to {winner.end} the winner "
            + ("made no trade" if not trained.volatility else "has too few days")
            + f", so there is no telling how its returns scatter. That takes a run of at least "
            f"{MIN_DAYS} days, or as many longer bars, with trades. Search again on more bars."
        )
    return Turn(trained, record.between(end))


def _too_late(latest: Latest, winner: WinnerRecord) -> InputError:
    source = next(iter(latest.symbols.values())).candles.source
    return InputError(
        f"{source} begins too late. The expected range is made from the winner's own days in its "
        f"run, so give the bars from {winner.start} on, with those that it warms up on."
    )


def _note_old_bars(latest: Latest) -> None:
    traded = traded_symbols({name: own.candles for name, own in latest.symbols.items()})
    ends = {name: int(each.ends[-1]) for name, each in traded.items() if len(each)}
    newest, patience = max(ends.values()), _STALE + next(iter(traded.values())).bar_length
    if latest.now - newest > patience:
        notify(
            f"The bars are stale: the last closed by {format_instant(newest)}, and the status is "
            "as of then. Get fresh bars."
        )
    if behind := [name for name, end in ends.items() if newest - end > patience]:
        notify(
            f"The bars of {name_some(behind)} end before the others', and count as flat since. "
            "Unless that market has closed down, get fresh bars."
        )
