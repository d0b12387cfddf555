"""`RunRecord`: what run.json and the plan hold, as one model by which they are written and read.

The plan, search.json, is a run.json with no results. Format 1 is upgraded as it is read.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from backtest.costs import Costs
from features.genes.domain import Domain, Param
from ohlcv.candles import Candles
from ohlcv.demo import DEMO_PREFIX
from ohlcv.instrument_tables import check_tables
from ohlcv.options import READING_OPTIONS, DataOptions
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, parse_timeframe
from optimizer.options import Ending
from optimizer.results import pool_metrics
from optimizer.storage.bars import BarsRecord, Time, instant_of
from optimizer.storage.folder import PLAN, RUN, is_locked
from optimizer.storage.format import (
    DamageError,
    Record,
    damaged_result,
    read_document,
    resume_command,
    unseal,
)
from optimizer.storage.paths import relocate
from strategy.rules import Rules

# Format 1 kept these among its notices for good, and did not mark those about the winner.
_TRANSIENT = re.compile(
    r"The stored verdict was of the run|.* is (missing|damaged|missing or damaged), so "
)
_ABOUT_WINNER = ("The winner was chosen on few trades", "Do not trust these figures. Inside")
_NEEDED_METRICS = {"trades", "total_return", "win_rate", "profit_factor", "mean_trade"}


class WindowRecord(Record):
    """As `Result.figures`. A plan's has no metrics."""

    start: Time = Field(alias="from")
    end: Time = Field(alias="to")
    metrics: dict[str, int | float | None] = Field(default={})
    pooled: dict[str, float | None] = Field(default={})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if instant_of(self.start) > instant_of(self.end):
            raise ValueError(f"the window from {self.start} ends before it starts")
        return self


class SplitRecord(Record):
    train: WindowRecord
    holdout: WindowRecord | None


class GeneRecord(Record):
    """Its options, or else its range."""

    options: list[Param] = Field(default=[], min_length=1)
    low: int | float = 0
    high: int | float = 0
    default: Param
    step: int | float | None = Field(default=None, gt=0)
    log: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_range = {"low", "high"} <= self.model_fields_set and self.low <= self.high
        if not (self.options or (has_range and not isinstance(self.default, str))):
            raise ValueError("one of its parameters has neither options nor a range")
        return self

    def domain(self, name: str) -> Domain:
        """Its values, without its default."""
        if options := tuple(self.options):
            return Domain(name, 0.0, len(options) - 1.0, 0.0, whole=True, options=options)
        low, whole, step = float(self.low), isinstance(self.low, int), float(self.step or 0)
        return Domain(name, low, float(self.high), low, whole, step=step or None, log=self.log)


class RulesRecord(Record):
    name: str
    spec: str | None  # loads it from any folder; None if it was a class in memory
    digest: str
    genes: dict[str, GeneRecord]
    constraints: list[str]  # their digests


class WarmStartRecord(Record):
    source: str | None
    params: dict[str, Param]


class SettingsRecord(Record):
    """The search's options and costs."""

    population: int
    generations: int
    patience: int | None
    time_limit: float | None
    objective: str | list[str] = Field(min_length=1)
    min_trades: int
    holdout: float
    mutation_rate: float
    sigma: float
    elite_fraction: float
    tournament_size: int
    warm_start: list[WarmStartRecord] = Field(default=[])
    require: list[str] = Field(default=[])
    genes: dict[str, str] = Field(default={})  # the ranges that were set, in words
    combine: str | None = None
    max_positions: int | None = Field(default=None, ge=1)  # the user's, over the strategy's
    instruments: dict[str, dict[str, float | str]] = Field(default={})  # as `tables_of` gives them
    fee_bp: float
    slippage_bp: float
    maker_fee_bp: float | None
    taker_fee_bp: float | None
    long_rate_pct: float
    short_rate_pct: float
    capital: float


class FormulaRecord(Record):
    """For objectives that the user wrote: what loads them, and scores by which a change shows."""

    spec: str | list[str | None] | None
    score: float | Annotated[list[float | None], Field(min_length=1)] | None


class UniverseRecord(Record):
    spec: str  # loads it from any folder
    symbols: list[str] = Field(min_length=1)  # the run's, whatever it has gained since


class EvidenceRecord(Record):
    """A Sharpe ratio on bars that no choice had seen, and the run that it is from."""

    source: Literal["walk-forward", "hold-out"]
    sharpe: float
    years: float = Field(gt=0)
    trades: int
    run: str
    verdict: str | None


class WinnerRecord(Record):
    """With the first and last bar of its run."""

    start: Time = Field(alias="from")
    end: Time = Field(alias="to")
    params: dict[str, Param]


class BreakRecord(Record):
    """When the monitor first found a limit crossed, and which."""

    at: Time
    reason: str


class DiscoveredRecord(Record):
    """A strategy that a discovery wrote into its folder."""

    rule: str
    file: str = Field(pattern=r"^discovered(_\d)?\.py$")
    metrics: dict[str, float | None]  # on the training bars


class RefitRecord(Record):
    """What a refit keeps of the runs before it."""

    of: str  # the folder of the run that it repeats
    first: str  # and that of the run with which the refits began
    start: Time = Field(alias="from")  # where that one began to trade
    train: str | None  # as in a validation's options
    step: str | None
    evidence: EvidenceRecord | None
    earlier: list[WinnerRecord]  # those that have traded since the evidence ended, in turn
    broken: BreakRecord | None = None  # among those


class SymbolRecord(Record):
    """A symbol of a run, or its portfolio, with its own windows and results."""

    bars: BarsRecord = Field(alias="data")
    train_figures: WindowRecord = Field(alias="train")
    holdout_figures: WindowRecord | None = Field(alias="holdout")
    defaults: SplitRecord | None = None
    buy_and_hold: SplitRecord | None = None

    @property
    def data(self) -> str | None:
        return self.bars.spec

    @property
    def source(self) -> str:
        return self.bars.source

    @property
    def bar_length(self) -> int:
        return parse_timeframe(self.bars.timeframe)

    @property
    def train(self) -> tuple[str, str]:
        return self.train_figures.start, self.train_figures.end

    @property
    def holdout(self) -> tuple[str, str] | None:
        held = self.holdout_figures
        return None if held is None else (held.start, held.end)

    def figures(self) -> dict[str, Any]:
        """Those of the winner and its two baselines, as `describe_results` gives them."""
        names = {"train_figures", "holdout_figures", "defaults", "buy_and_hold"}
        return self.model_dump(by_alias=True, exclude_unset=True, include=names)

    def has_data(self, candles: Candles) -> bool:
        """Whether these are the run's bars, perhaps with more, or with the last completed."""
        return self.bars.is_in(candles)


class _Header(Record):
    """What stands first in the file."""

    format: int
    created: str
    versions: dict[str, str]
    rules: RulesRecord = Field(alias="strategy")
    settings: SettingsRecord


class RunRecord(SymbolRecord, _Header):
    """With symbols that were traded apart, its bars are the first's, and its windows span all."""

    universe: UniverseRecord | None = None
    refit: RefitRecord | None = None
    strategies: list[DiscoveredRecord] = Field(default=[])  # a discovery's, the winner first
    objectives: list[str | None] | None = None  # a plan's, like `formula.spec`
    formula: FormulaRecord | None = None
    seed: int
    engine: str = "auto"  # what finished the search
    device: str = "auto"
    precision: str = "float64"
    evaluations: int = 0
    ended: Ending | None = None
    params: dict[str, Param]  # a plan has none
    notices: list[str]
    symbols: dict[str, SymbolRecord] = Field(default={}, min_length=1)  # empty if there is one
    winner_notices: list[str] = Field(default=[])  # those that do not hold for another member
    paths: dict[str, str] = Field(default={})  # each file's, from the run's folder

    # These are not stored.
    folder: Path = Field(default=Path(), exclude=True)
    moved: dict[str, str] = Field(default={}, exclude=True)  # the stored path of each moved file
    member: int | None = Field(default=None, exclude=True)  # if `params` are not the winner's
    winner: dict[str, Param] = Field(default={}, exclude=True)  # the winner's `params`, even so

    @model_validator(mode="after")
    def _check(self) -> Self:
        _ = self.costs
        check_tables(self.settings.instruments, "its instruments")
        if len(self.objective_names) != len(self.objective_specs):
            raise ValueError(f"its objective cannot be {str(self.objective_specs)[:60]}")
        return self

    @property
    def each_symbol(self) -> list[SymbolRecord]:
        return [*self.symbols.values()] or [self]

    @property
    def start(self) -> str:
        """The first bar that any symbol traded."""
        return min((each.train[0] for each in self.each_symbol), key=instant_of)

    @property
    def end(self) -> str:
        """The last bar that any symbol trained on or held out."""
        return max(((each.holdout or each.train)[1] for each in self.each_symbol), key=instant_of)

    @property
    def is_portfolio(self) -> bool:
        return bool(self.bars.members)

    @property
    def traded(self) -> list[BarsRecord]:
        """The bars of each symbol, in one account or apart."""
        return [*self.bars.members.values()] or [each.bars for each in self.each_symbol]

    @property
    def names(self) -> tuple[str, ...]:
        """Of the `traded` symbols. One that was given alone, and is no portfolio, has none."""
        return tuple(self.universe.symbols if self.universe else self.bars.members or self.symbols)

    @property
    def data_specs(self) -> list[str | None]:
        """What loads the traded bars: the universe, or else each symbol's own."""
        return [self.universe.spec] if self.universe else [each.spec for each in self.traded]

    @property
    def costs(self) -> Costs:
        return Costs(**self.settings.model_dump(include=set(Costs().to_dict())))

    @property
    def data_options(self) -> dict[str, Any]:
        return DataOptions(**self.bars.options | self._legacy).given()

    @property
    def _legacy(self) -> dict[str, Any]:
        """The figures of format 1 rest on how bars were read then."""
        return {"legacy": True} if self.format == 1 else {}

    @property
    def symbol_options(self) -> dict[str, dict[str, Any]]:
        """Those of each traded file that was not read as the first one was."""
        files = zip(self.names, self.traded, strict=False)
        apart = {n: own for n, own in files if own.spec and own.options != self.bars.options}
        return {name: own.options | self._legacy for name, own in apart.items()}

    @property
    def other_options(self) -> dict[str, dict[str, Any]]:
        """Those of each second symbol's file that was not read as the traded bars were."""
        found = {}
        for name, bars in self.traded[0].other_bars.items():
            spec = self.bars.others.get(name)
            if spec and not spec.startswith(DEMO_PREFIX) and bars.options is not None:
                usual = DataOptions(**self.data_options).for_second_symbol(name).given()
                if any(bars.options.get(key) != usual.get(key) for key in READING_OPTIONS):
                    found[name] = {n: v for n, v in bars.options.items() if n in READING_OPTIONS}
        return found

    @property
    def objective_names(self) -> tuple[str, ...]:
        names = self.settings.objective
        return tuple(names) if isinstance(names, list) else (names,)

    @property
    def objective_specs(self) -> tuple[str | None, ...]:
        """What loads each from any folder; None for a function that was only in memory."""
        specs = self.objectives or (self.formula.spec if self.formula else self.objective_names)
        return tuple(specs) if isinstance(specs, list | tuple) else (specs,)

    @property
    def store_start(self) -> int:
        """From when a store must hold its bars. One that was resampled may begin before they do."""
        return instant_of(self.train[0]) + self.bar_length - 1

    @property
    def store_end(self) -> int | None:
        """How far to ask a store for the run's bars, unless that could cut its last bar short."""
        last = instant_of(self.bars.last)
        # The store serves whole days in UTC.
        return last if self.bar_length < DAY or (self.bar_length, last % DAY) == (DAY, 0) else None

    def symbol(self, name: str, candles: Candles) -> SymbolRecord | None:
        """Which of the run's several symbols this is: by its bars, or else by its name."""
        named = self.symbols.get(name)
        likely = filter(None, [named, *self.symbols.values()])
        return next((symbol for symbol in likely if symbol.has_data(candles)), named)

    def as_winner(self) -> WinnerRecord:
        return WinnerRecord.parse({"from": self.start, "to": self.end, "params": self.params})

    def has_rules(self, rules: Rules) -> bool:
        return rules.digest == self.rules.digest


def read_run(folder: str | os.PathLike[str]) -> RunRecord:
    """A finished run. Its paths are those of its files today."""
    path = Path(folder).expanduser() / RUN
    try:
        path.open("rb").close()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and path.with_name(PLAN).exists():
            state = "was interrupted, so it has no winner yet. Finish it with"
            if is_locked(path.parent):
                state = "is still running, so it has no winner yet. Wait, or if it is stopped, use"
            resume = resume_command(path.parent)
            raise InputError(f"The run in {folder} {state}: {resume}") from None
        raise InputError(
            f"{folder} is not a run's folder: cannot read {path} ({error.strerror}). Name a "
            "folder that optimize wrote."
        ) from None
    return _read(path, read_document)


def read_plan(folder: Path) -> RunRecord:
    """What a run was asked, whether it is finished or not."""
    return _read(folder / PLAN, unseal)


def damaged_record(path: Path, cause: str) -> InputError:
    """For run.json or the plan. `resume` writes either again from the other."""
    with suppress(InputError):
        read_document(path.with_name(RUN)) if path.name == PLAN else unseal(path.with_name(PLAN))
        return damaged_result(path, cause)
    return InputError(f"{path} is damaged: {cause}. Restore it, or run the search again.")


def persistent(notices: Iterable[object]) -> tuple[str, ...]:
    """Stored notices, less those that were true only of the command that gave them."""
    return tuple(text for text in map(str, notices) if not _TRANSIENT.match(text))


def _read(path: Path, load: Callable[[Path], dict[str, Any]]) -> RunRecord:
    try:
        stored = RunRecord.parse(document := load(path))
        if path.name == RUN:
            _check_results(stored)
    except DamageError as error:
        raise damaged_record(path, str(error)) from None

    def is_original(folder: Path) -> bool:
        plan = RunRecord.read_if_valid(folder / PLAN)
        return bool(
            plan and (plan.seed, plan.bars.fingerprint) == (stored.seed, stored.bars.fingerprint)
        )

    moved = relocate(document, path.parent, is_original)
    document["notices"] = list(persistent(stored.notices))
    about_winner = [text for text in stored.notices if text.startswith(_ABOUT_WINNER)]
    document.setdefault("winner_notices", about_winner)
    if stored.format == 1:
        _upgrade(document)
    unstored = {"folder": path.parent, "moved": moved, "member": None, "winner": stored.params}
    return RunRecord.parse(document | unstored)


def _check_results(run: RunRecord) -> None:
    """What a finished run has, and a plan has not."""
    for name in {"evaluations", "ended"} - run.model_fields_set:
        raise DamageError(f"it has no {name}")
    if run.rules.genes.keys() != run.params.keys():
        raise DamageError("its params are not of its parameters")
    for symbol in (run, *run.symbols.values()):
        figures = symbol.figures()
        for baseline in ("", "defaults", "buy_and_hold"):
            split = (figures.get(baseline) or {}) if baseline else figures
            for window in ("train", "holdout") if symbol.holdout or run.holdout else ("train",):
                if not _NEEDED_METRICS.issubset((split.get(window) or {}).get("metrics", ())):
                    raise DamageError(f"it has no {f'{baseline}.{window}'.lstrip('.')}.metrics")


def _upgrade(document: dict[str, Any]) -> None:
    """Add to format 1 what follows from the rest of it."""
    symbols = list(document.get("symbols", {}).values())
    for data in (each["data"] for each in (document, *symbols)):
        if data["sample"]:  # which ends with the last close
            data["last_bar"] = {"close": list(data["sample"].values())[-1]}
    for baseline in (None, "defaults", "buy_and_hold") if symbols and document.get("ended") else ():
        whole, *parts = (each[baseline] if baseline else each for each in (document, *symbols))
        for window in ("train", "holdout") if document["holdout"] else ("train",):
            whole[window]["pooled"] = pool_metrics([each[window]["metrics"] for each in parts])
