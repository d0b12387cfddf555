"""`export`: a run's winner, or any parameters, as a strategy for freqtrade or TradingView."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtest.costs import Costs
from backtest.result import backtest_individual
from evobt.api.hints import spell
from evobt.api.inputs import Data, Inputs, Sources, Symbols, check_params, files_read, make_costs
from evobt.api.outputs import check_output
from evobt.api.replay import Replay, plan_replay
from evobt.api.runs import RunOrFolder, open_solution, record_of
from evobt.exporters.freqtrade import write_freqtrade
from evobt.exporters.header import MARK
from evobt.exporters.pine import write_pine
from evobt.exporters.subject import Market, Subject, Written
from features.genes.domain import Param
from features.graph.node import const
from ohlcv.candles import Candles, Floats
from ohlcv.instrument_tables import InstrumentSpec, read_instruments
from ohlcv.instruments import KEYS, Instrument
from ohlcv.loader import DataSpec
from ohlcv.options import DataOptions
from ohlcv.panel import traded_symbols
from ohlcv.support.errors import InputError, suggest
from ohlcv.support.files import atomic_write, write_errors
from ohlcv.support.notices import collecting, name_some, notify, withholding
from ohlcv.timeframes import format_duration, parse_timeframe
from optimizer.discovered import FILE
from optimizer.pareto import pick_member
from optimizer.run import Run, solution_of
from optimizer.storage.schema import RunRecord
from optimizer.storage.tables import ParamsFile, stored_member
from optimizer.storage.verdicts import describe_verdict, has_edge
from strategy.builtin import DEFAULT
from strategy.loader import Loaded, StrategySpec, load_strategy, stop_if_loading, trace_for

# Each target's writer, and how its file's name ends.
TARGETS: Mapping[str, tuple[Callable[[Subject], Written], str]] = {
    "freqtrade": (write_freqtrade, "_freqtrade.py"),
    "pine": (write_pine, ".pine"),
}
_CONFIG = ".config.json"  # freqtrade takes NAME.json for the parameters of NAME.py


@dataclass(frozen=True, kw_only=True)
class Export:
    to: str
    name: str  # of the strategy, in that tool
    timeframe: str
    params: Mapping[str, Param]
    verdict: str | None
    warmup: int
    differences: tuple[str, ...]  # what the tool does otherwise than evobt
    code: str = field(repr=False)
    config: str | None = field(repr=False)  # freqtrade's, as JSON
    path: Path | None = None
    config_path: Path | None = None
    notices: tuple[str, ...] = ()

    @property
    def files(self) -> dict[str, str]:
        """The text of each file, by the name that it gets unless `out` gives another."""
        code = Path(self.name + TARGETS[self.to][1])
        config = {code.stem + _CONFIG: self.config} if self.config else {}
        return {code.name: self.code, **config}

    def to_dict(self) -> dict[str, Any]:
        """What `evobt export --json` prints."""
        return {
            "to": self.to,
            "file": self.path and str(self.path),
            "config": self.config_path and str(self.config_path),
            "name": self.name,
            "timeframe": self.timeframe,
            "params": dict(self.params),
            "verdict": self.verdict,
            "warmup": self.warmup,
            "differences": list(self.differences),
            "notices": list(self.notices),
        }


def export(
    run: RunOrFolder | None = None,
    to: str | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    member: int | None = None,
    strategy: StrategySpec | None = None,
    params: Mapping[str, object] | None = None,
    data: Symbols = None,
    timeframe: str | None = None,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    max_positions: int | None = None,
    instruments: InstrumentSpec | None = None,
    fee_bp: float | None = None,
    slippage_bp: float | None = None,
    maker_fee_bp: float | None = None,
    taker_fee_bp: float | None = None,
    long_rate_pct: float | None = None,
    short_rate_pct: float | None = None,
    capital: float | None = None,
) -> Export:
    """Write a run's winner as a strategy for "freqtrade" or "pine". Only `out` makes it a file.

    In place of a run, give `strategy` and `params`, with `data` or a `timeframe`. Costs that are
    left out are the run's, or else the defaults.
    """
    stop_if_loading("export")
    values = dict(check_params(params))
    if not isinstance(out, str | os.PathLike | None):
        raise InputError(f"out must be the path of a file, but it is {out!r}.")
    rates = {"fee_bp": fee_bp, "slippage_bp": slippage_bp, "capital": capital}
    rates |= {"maker_fee_bp": maker_fee_bp, "taker_fee_bp": taker_fee_bp}
    rates |= {"long_rate_pct": long_rate_pct, "short_rate_pct": short_rate_pct}
    record, costs = None, Costs()
    if isinstance(run, Run):  # which carries its own strategy and bars
        study = solution_of(run).study
        strategy, costs = strategy or study.strategy, study.costs
        if data is None and universe is None:
            data = traded = dict(traded_symbols(study.symbols))
            others = others or dict(next(iter(traded.values())).others) or None
    if isinstance(run, Run) and run.folder is None:
        picked = None if member is None else pick_member(run.front, member)
        if run.strategies:
            strategy = _member_of(run, Sources(), member) if picked else run.strategies[0].strategy
        else:
            values = {**(picked or run).params, **values}
        max_positions = max_positions or study.max_positions
    elif run is not None:
        record = stored_member(record_of(run, "export"), member)
        costs = record.costs
    elif member is not None:
        raise InputError("member picks from a run's front. Give the run too.")
    given = Sources(
        strategy=strategy,
        data=data,
        universe=universe,
        others=others,
        options=DataOptions(timeframe=timeframe),
        max_positions=max_positions,
        instruments=read_instruments(instruments),
    )
    costs = make_costs(**costs.to_dict() | {n: v for n, v in rates.items() if v is not None})
    return make_export(to, given, costs, run=record, overrides=values, out=out)


def make_export(
    to: str | None,
    given: Sources,
    costs: Costs,
    *,
    run: RunRecord | None,
    file: ParamsFile | None = None,
    overrides: Mapping[str, object],
    out: str | os.PathLike[str] | None,
) -> Export:
    """`out` is a file, or a folder in which the files get their own names."""
    if to is None or to not in TARGETS:
        hint = (
            suggest(str(to), TARGETS)
            if to
            else f"Give {' or '.join(spell('to', t) for t in TARGETS)}."
        )
        raise InputError(f"export needs to know the tool to write for. {hint}")
    if run is None and given.strategy is None:
        raise InputError(
            f"export needs a run's folder, or else {spell('strategy')} with {spell('params')}."
        )
    with collecting() as notices:
        subject, verdict, keep = _subject(given, costs, run, file, overrides)
        written = TARGETS[to][0](subject)
        _refuse_mixed_terms(subject, TARGETS[to][0])
        if run and not (verdict and has_edge(run)):
            notify(f"Verdict: {subject.origin['Verdict']}")
    made = Export(
        to=to,
        name=written.name,
        timeframe=format_duration(subject.bar_length),
        params=subject.rules.decode(subject.individual),
        verdict=verdict,
        warmup=written.warmup,
        differences=written.differences,
        code=written.code,
        config=written.config,
        notices=tuple(notices),
    )
    return made if out is None else _write(made, Path(out).expanduser(), keep)


def _refuse_mixed_terms(subject: Subject, writer: Callable[[Subject], Written]) -> None:
    """One file trades every symbol, so their instruments may differ only in what it leaves out."""
    kinds = {own or Instrument(): name for name, own in subject.instruments.items()}
    if len(kinds) < 2:
        return

    def body(own: Instrument) -> object:
        with withholding():
            written = writer(replace(subject, instruments={"": own}, replay=None))
        return re.sub(r"(?m)^(#|//).*\n", "", written.code), written.config

    first, *rest = kinds
    wanted = body(first)
    if other := next((own for own in rest if body(own) != wanted), None):
        keys = [key for key in KEYS if getattr(first, key) != getattr(other, key)]
        raise InputError(
            f"{kinds[first]} and {kinds[other]} have other instruments ({', '.join(keys)}), and "
            f"one file would trade both on the same terms. Export each with {spell('data')}, or "
            f"give all the same terms with {spell('instruments')}."
        )


def _subject(
    given: Sources,
    costs: Costs,
    run: RunRecord | None,
    file: ParamsFile | None,
    overrides: Mapping[str, object],
) -> tuple[Subject, str | None, list[Path]]:
    """With the verdict that applies to it, and the files that it was read from."""
    if run is None and not given.names_bars and (length := _named_length(given, file)):
        inputs, faithful = _without_bars(given, length), False
        params: Mapping[str, object] = {**(file.params if file else {}), **overrides}
    else:
        # A discovery's own genes spell its rules. What users set are the genes of its file.
        own = {} if run and run.strategies else overrides
        replay = plan_replay(given, costs, run=run, file=file, overrides=own, combine=None)
        inputs, params, faithful = replay.inputs, replay.params, replay.faithful and run is not None
        length = next(iter(inputs.symbols.values())).bar_length
        if inputs.rules.grammar:
            (inputs, same), params = _discovered(replay, run, given, length), overrides
            faithful = faithful and same and not overrides
        if run is None and not given.names_bars:
            notify(
                f"No bars are named, so this is written for bars of {format_duration(length)}. For "
                f"others, give {spell('timeframe')} or {spell('data')}."
            )
    rules, traded = inputs.rules, traded_symbols(inputs.symbols)
    individual = rules.encode(params)
    _ = rules.pinned(individual).warmup  # which refuses a window that these values make too short
    rules.notify_of_breach(individual)
    first = next(iter(traded.values()), None)
    others = {name: Market("", length) for name in rules.others}
    if first:
        read = {name: each for name, each in first.others.items() if name in rules.others}
        others = {name: Market(_market(each), each.bar_length) for name, each in read.items()}
    named = given.names_bars or run is not None
    replayed = partial(_replay, inputs, individual, costs) if named else None
    verdict = describe_verdict(run) if run and faithful else None
    subject = Subject(
        inputs.strategy,
        rules,
        individual,
        costs,
        length,
        symbols=tuple(_market(each, name) for name, each in traded.items() if named),
        others=others,
        exchange=(first and str(first.options.get("exchange") or "")) or None,
        instruments={name: each.instrument for name, each in traded.items()},
        replay=replayed,
        origin=_origin(run, faithful, verdict, costs, length, traded if named else {}),
    )
    keep = files_read(inputs.strategy, inputs.symbols, inputs.universe_spec)
    return subject, verdict, [*keep, *([file.path] if file else [])]


def _discovered(
    replay: Replay, run: RunRecord | None, given: Sources, length: int
) -> tuple[Inputs, bool]:
    """A discovery's winner as its file has it, and whether that still makes the winner's trades."""
    if run is None or not (run.member or (run.folder / FILE).exists()):
        raise InputError(
            f"A discovery is exported from its strategy's file, such as {FILE}. Name that with "
            f"{spell('strategy')}, and its bars with {spell('data')}, in place of the run."
        )
    searched, file = replay.inputs, run.folder / FILE
    written: Loaded | Path = file
    if run.member:
        written = _member_of(run.folder, given, run.member, searched.strategy)
    found = _without_bars(
        Sources(strategy=written, max_positions=searched.sources.max_positions), length
    )
    rules = replace(found.rules, has_instruments=searched.rules.has_instruments)
    inputs = replace(searched, strategy=found.strategy, rules=rules)
    if run.member or not replay.faithful:  # there is no file to edit, or no verdict to lose
        return inputs, True
    # The file warms up sooner, so each symbol needs the start that it had in the run.
    starts = {n: (run.symbol(n, bars) or run).train[0] for n, bars in searched.symbols.items()}
    both = (searched, searched.rules.encode(replay.params)), (inputs, rules.defaults)
    then, now = (pd.concat(_replay(*each, replay.costs, starts)) for each in both)
    keys = ["side", "entry_time", "exit_time"]
    if not (same := then[keys].equals(now[keys]) and np.allclose(then["profit"], now["profit"])):
        notify(f"{file} has been changed, and no longer makes the winner's trades.")
    return inputs, same


def _member_of(
    run: RunOrFolder, given: Sources, member: int | None, template: Loaded | None = None
) -> Loaded:
    """Another member of a discovery's front, written as its winner was."""
    from optimizer.discovery.shortlist import write_member

    with withholding():
        solution = open_solution(run, given, member=member, scoring=False)
    study = replace(solution.study, strategy=template or solution.study.strategy)
    return write_member(replace(solution, study=study)).strategy


def _replay(
    inputs: Inputs, individual: Floats, costs: Costs, starts: Mapping[str, str] | None = None
) -> list[pd.DataFrame]:
    """Each symbol's trades."""
    backtest = partial(backtest_individual, inputs.rules, end=None, costs=costs)
    with withholding():
        return [
            backtest(candles, individual, start=starts[name] if starts else None).trades
            for name, candles in inputs.symbols.items()
        ]


def _named_length(given: Sources, file: ParamsFile | None) -> int | None:
    if given.options.timeframe:
        return parse_timeframe(given.options.timeframe)
    return run.bar_length if file and (run := file.run()) else None


def _without_bars(given: Sources, length: int) -> Inputs:
    strategy = load_strategy(given.strategy or DEFAULT)
    rules = trace_for(strategy, length)
    if given.max_positions:
        rules = rules.in_portfolio(const(given.max_positions))
    if given.others or given.instruments:
        raise InputError(
            f"A second symbol or an instrument needs the traded bars. Give {spell('data')}."
        )
    if rules.compares_symbols and not rules.max_positions:
        raise InputError(f"{rules.name} compares symbols. Give {spell('max_positions')}.")
    return Inputs(strategy, rules, {}, given)


def _market(candles: Candles, name: str = "") -> str:
    source = "" if "DataFrame" in candles.source else candles.source
    return str(candles.options.get("ticker") or name or source)


def _origin(
    run: RunRecord | None,
    faithful: bool,
    verdict: str | None,
    costs: Costs,
    length: int,
    traded: Iterable[str],
) -> dict[str, str]:
    origin = {}
    if run:
        member = f", member {run.member} of its front" if run.member else ""
        origin["Run"] = (
            f"{run.folder.resolve().name}{member}, searched from {run.train[0]} to {run.train[1]}"
        )
    if verdict:
        origin["Verdict"] = verdict + (
            "" if run and has_edge(run) else ". Do not trade this with money."
        )
    elif faithful:
        origin["Verdict"] = "none yet. Run evobt validate before you trade this."
    elif run:
        origin["Verdict"] = (
            "none, since the rules, the parameters, the bars or the costs are not the run's."
        )
    else:
        origin["Verdict"] = "none, since these parameters come from no stored run."
    names = list(traded)
    origin["Bars"] = format_duration(length) + (f" of {name_some(names)}" if names else "")
    origin["Costs"] = costs.describe()
    return origin


def _write(made: Export, out: Path, keep: list[Path]) -> Export:
    code = out / next(iter(made.files)) if out.is_dir() else out
    if made.config and code.suffix != ".py":
        raise InputError(
            f"freqtrade loads only files that end in .py, and {code} does not. Name one."
        )
    texts = {code: made.code} | ({code.with_suffix(_CONFIG): made.config} if made.config else {})
    for path in texts:
        check_output("out", str(path), keep)
        if path.exists() and path.stat().st_size and MARK.encode() not in path.read_bytes()[:200]:
            raise InputError(
                f"Cannot write {path}: it exists, and is no earlier export. Name another file with "
                f"{spell('out')}."
            )
    for path, text in texts.items():
        with write_errors(path), atomic_write(path) as scratch:
            scratch.write_text(text, encoding="utf-8", newline="\n")
    return replace(made, path=code, config_path=code.with_suffix(_CONFIG) if made.config else None)
