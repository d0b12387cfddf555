"""`refit`: a run's search again on today's bars, and what that means for an open position.

A refit keeps all that makes a search an attempt: the rules, the symbols, the objective and the
seed. So there is nothing to try again, and the same bars give the same winner.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from backtest.next_orders import Holding, NextOrders
from backtest.result import Result
from backtest.window import Moment
from evobt.api.hints import spell
from evobt.api.inputs import Data, Sources, Symbols, check_progress
from evobt.api.latest import Latest, closed_bars
from evobt.api.monitor import open_since, record_of, replay_winner, watch
from evobt.api.optimize import start_search
from evobt.api.runs import RunOrFolder, stored_with
from evobt.api.signal import AnySignal, Signal, signal_of
from features.genes.domain import Param
from ohlcv.candles import Candles
from ohlcv.loader import DataSpec
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify, withholding
from ohlcv.timeframes import format_instant
from optimizer.monitoring.evidence import find_evidence
from optimizer.options import Acceleration, Objectives, flag
from optimizer.run import Run, replay_on, solution_of
from optimizer.search import Progress, Search
from optimizer.storage.bars import instant_of
from optimizer.storage.restore import check_objective, restore_rules, stored_options
from optimizer.storage.schema import RefitRecord, RunRecord
from optimizer.storage.tables import generations_made
from optimizer.validation.schedule import Period, first_trained, length_of, period
from optimizer.validation.storage import read_validation
from strategy.loader import StrategySpec, stop_if_loading


@dataclass(frozen=True)
class Handover:
    """What becomes of one symbol's position at the next open.

    `keep` it if the new winner holds that side too, under the new levels, and else `close` it.
    `wait` is for a trade that only the new winner is in: its entry has passed.
    """

    action: Literal["keep", "close", "wait"]
    held: Holding | None  # by the old winner
    wanted: Holding | None  # by the new one, on an equity of its own
    stop: float | None  # these two are the new winner's, for a position that is kept
    target: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Refit:
    run: Run  # the new one
    previous: Path  # the folder of the run that it repeats
    # The old and the new value of each parameter that differs, or of a discovery's `rule`.
    changes: Mapping[str, tuple[Param, Param]]
    before: Result = field(repr=False)  # the old winner, on the new training bars
    new_bars: int
    train: str | None  # the length that it trained on; None is all the bars
    step: str | None  # of the schedule that was validated, if one was
    verdict: str | None  # on the method, from an earlier run
    positions: Mapping[str, Handover]  # by symbol, where either winner holds one
    signal: AnySignal = field(repr=False)  # the new winner's
    notices: tuple[str, ...] = ()

    @property
    def params(self) -> Mapping[str, Param]:
        return self.run.params

    def to_dict(self) -> dict[str, Any]:
        """What `evobt refit --json` prints: the keys of `optimize`, and those of the refit."""
        previous = {"run": str(self.previous), "params": dict(self.before.params)}
        return self.run.to_dict() | {
            "previous": previous | {"train": self.before.figures(), "verdict": self.verdict},
            "changes": {name: list(values) for name, values in self.changes.items()},
            "new_bars": self.new_bars,
            "schedule": {"train": self.train, "step": self.step},
            "positions": {name: asdict(each) for name, each in self.positions.items()},
            "signal": self.signal.to_dict(),
            "notices": list(self.notices),
        }


def refit(
    run: RunOrFolder,
    data: Symbols = None,
    *,
    train: Period | None = None,
    end: Moment | None = None,
    closed: bool = False,
    strategy: StrategySpec | None = None,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    objective: Objectives | None = None,
    engine: str = "auto",
    device: str = "auto",
    fallback: bool = True,
    workers: int | None = None,
    worker_vram_gb: float = Acceleration.worker_vram_gb,
    worker_timeout: float | None = None,
    cluster: str | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Refit:
    """Repeat a stored run's search on the bars as they are now, with none held out.

    `train` is how far back it looks: by default as in the schedule that was validated, or else to
    the first run's start. With `out` the new run is stored there. The old one is left as it is.
    """
    stop_if_loading("refit")
    acceleration = Acceleration(
        engine=engine,
        device=device,
        fallback=fallback,
        workers=workers,
        worker_vram_gb=worker_vram_gb,
        worker_timeout=worker_timeout,
        cluster=cluster,
    )
    check_progress(progress)
    given = Sources(strategy=strategy, data=data, universe=universe, others=others, end=end)
    if isinstance(run, Run) and objective is None:
        objective = run.options.objective
    started = start_refit(
        *stored_with(run, given, "refit"),
        acceleration,
        train=train,
        closed=flag("closed", closed),
        objective=objective,
        out=out,
        progress=progress,
    )
    with started.search as search:
        return started.conclude(search.run())


@dataclass(frozen=True, eq=False)
class StartedRefit:
    """The caller runs the search and closes it, and gives its run to `conclude`."""

    search: Search
    _old: Latest
    _record: RefitRecord
    _notices: tuple[str, ...]

    def conclude(self, run: Run) -> Refit:
        old, study, params = self._old, solution_of(run).study, run.train.params
        assert old.run
        symbols = {
            name: old.symbols[name]._replace(
                candles=part.candles, start=part.train.bounds(part.candles)[0]
            )
            for name, part in study.parts.items()
        }
        stored = old.run.model_copy(update={"folder": run.folder})
        new = replace(old, rules=study.rules, params=params, symbols=symbols, run=stored)
        with withholding():
            was, before = signal_of(old, []), replay_on(study, study.rules.encode(old.params))
        with collecting() as notices:
            now = signal_of(new, notices)
        last = instant_of(old.run.end)
        evidence = self._record.evidence
        return Refit(
            run=run,
            previous=old.run.folder,
            changes=_changes(old, new),
            before=before.train,
            new_bars=max(int((each.times > last).sum()) for each in study.symbols.values()),
            train=self._record.train,
            step=self._record.step,
            verdict=evidence.verdict if evidence else None,
            positions=_handovers(*(_by_symbol(each, next(iter(symbols))) for each in (was, now))),
            signal=now,
            notices=tuple(dict.fromkeys([*self._notices, *run.notices, *notices])),
        )


def start_refit(
    run: RunRecord,
    given: Sources,
    acceleration: Acceleration,
    *,
    train: Period | None = None,
    closed: bool = False,
    objective: Objectives | None = None,
    out: str | os.PathLike[str] | None = None,
    runs_dir: str | os.PathLike[str] | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> StartedRefit:
    train = None if train is None else period("train", train)
    with collecting() as notices:
        old = open_since(run, given, member=None, closed=closed)
        # With the history that `old` leaves out, or the new run would not know its file again.
        symbols = {
            name: closed_bars(read, old.now, given.end, last_is_closed=closed)[0]
            for name, read in old.inputs.symbols.items()
        }
        last = format_instant(max(int(each.times[-1]) for each in symbols.values()))
        record = _describe(run, old, train, last)
        start = _find_start(record, symbols)
        if (start, last) == (run.start, run.end) and not run.holdout:
            notify(f"No bar has closed since the run in {run.folder}, so this is the same search.")
        options = stored_options(run, objective)
        check_objective(run, options)
        made = generations_made(run) if run.ended == "time_limit" else None
        inputs = replace(
            old.inputs,
            rules=restore_rules(run, old.inputs.strategy, old.inputs.rules),
            symbols=symbols,
            sources=replace(old.inputs.sources, start=start, end=None),
        )
        # As in the walk-forward, it trains up to its last bar and starts from no earlier winner.
        search = start_search(
            inputs,
            options=replace(options.untimed(made), holdout=0.0, warm_start=()),
            costs=run.costs,
            acceleration=acceleration,
            seed=run.seed,
            out=out,
            runs_dir=runs_dir,
            progress=progress,
            inherited={"genes": run.settings.genes, "refit": record.to_dict()},
        )
    return StartedRefit(search, old, record, tuple(notices))


def _describe(run: RunRecord, old: Latest, train: str | None, last: str) -> RefitRecord:
    """What the new run keeps of those before it, so that it needs none of their folders."""
    validation, own = read_validation(run.folder), run.refit
    tested = validation.options if validation else own.to_dict() if own else {}
    train = train or (own.train if own and not tested.get("step") else tested.get("train"))
    origins = old.rules.origins
    evidence, earlier = find_evidence(run, lambda: record_of(old, replay_winner(old)), origins)
    # Rolling folds have no `train` either, yet none of them trained on all the bars so far.
    if not (is_tested := train == tested.get("train") and not tested.get("rolling")):
        evidence = evidence and evidence.model_copy(update={"verdict": None})
        notify(_untested(train))
    if instant_of(last) > instant_of(run.end):
        earlier.append(run.as_winner())
    folder = str(run.folder.resolve())
    return RefitRecord.parse(
        {
            "of": folder,
            "first": own.first if own else folder,
            "from": own.start if own else run.start,
            "train": train,
            "step": tested.get("step") if is_tested else None,
            "evidence": evidence and evidence.to_dict(),
            "earlier": [each.to_dict() for each in earlier],
            "broken": _find_break(old) if earlier else None,
        }
    )


def _untested(train: str | None) -> str:
    if train:
        return (
            f"No verdict covers refits on the last {train} of bars. To test them, validate with "
            f"{spell('train', train)} and {spell('step')}."
        )
    return (
        "No verdict covers refits on all the bars, because the run was validated with "
        f"{spell('rolling', True)}. Validate the refit without it. Or to refit on a moving window, "
        f"validate with {spell('train')} and {spell('step')}."
    )


def _find_break(old: Latest) -> dict[str, str] | None:
    """A run that cannot be monitored can still be refitted."""
    with suppress(InputError):
        with withholding():
            found = watch(old)
        if found.broken_at:
            notify(
                f"monitor has called this strategy broken since {found.broken_at}, and a refit "
                "does not change that. Validate the refit before you trade it."
            )
            return {"at": found.broken_at, "reason": found.reasons[0]}
    return None


def _find_start(record: RefitRecord, symbols: Mapping[str, Candles]) -> str:
    """Never before the first run's start, whose warm-up is known to fit."""
    if record.train is None:
        return record.start
    bars = list(symbols.values())
    until = max(int(each.shared_ends[-1]) for each in bars)
    firsts = [each.times[first_trained(each, until, record.train) :][:1] for each in bars]
    start, earliest = min(int(each[0]) for each in firsts if len(each)), instant_of(record.start)
    if length_of(record.train) < 3 * bars[0].bar_length:
        raise InputError(
            f"{spell('train', record.train)} leaves under 3 bars to train on. Give a longer time: "
            "a month is 1mo."
        )
    if start < earliest:
        notify(f"It trains on less than {record.train}: the first run began at {record.start}.")
    return format_instant(max(start, earliest))


def _changes(old: Latest, new: Latest) -> dict[str, tuple[Param, Param]]:
    then, now = ({"rule": each.rule} if each.rule else each.params for each in (old, new))
    return {name: (value, now[name]) for name, value in then.items() if value != now[name]}


def _by_symbol(found: AnySignal, name: str) -> Mapping[str, NextOrders]:
    return {name: found} if isinstance(found, Signal) else found.symbols


def _handovers(old: Mapping[str, NextOrders], new: Mapping[str, NextOrders]) -> dict[str, Handover]:
    found = {}
    for name, own in new.items():
        held, side = old[name].position if name in old else None, _side_after_open(own)
        if held and held.side == side:
            found[name] = Handover("keep", held, own.position, own.stop, own.target)
        elif held:
            found[name] = Handover("close", held, own.position, None, None)
        elif own.position and not own.order.reason:
            found[name] = Handover("wait", None, own.position, None, None)
    return found


def _side_after_open(own: NextOrders) -> str | None:
    """Once its market orders have filled."""
    if own.order.action in ("enter", "reverse", "reenter"):
        return own.order.side
    return own.position.side if own.position and not own.order.reason else None
