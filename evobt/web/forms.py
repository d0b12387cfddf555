"""What a request says of the bars and the strategy. The server keeps none of it.

So a restart or a second tab cannot change what a page runs. An empty field leaves its setting in
force, and `Setup.seen` holds the settings and the strategy's code to what the page has shown.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from evobt.api.discover import resolve_discovery
from evobt.api.inputs import Inputs, Sources, cached_reader, resolve
from evobt.config.envfile import Entry
from evobt.config.settings import Settings, read_settings
from evobt.web.paths import (
    GoneError,
    check_objective,
    check_ticker,
    locate,
    locate_instruments,
    locate_universe,
    own_code,
    stored_as,
)
from evobt.web.wording import label
from features.genes.domain import Domain
from ohlcv.candles import Candles
from ohlcv.instrument_tables import Instruments, read_instruments
from ohlcv.instruments import KEYS
from ohlcv.options import DataOptions, parse_columns
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.discovery.source import DiscoveryOptions
from optimizer.discovery.template import NONE
from optimizer.options import Acceleration
from strategy.rules import Rules
from strategy.sources import FILE_SPEC

# The settings that change no result.
_IDLE = {"polygon_api_key", "polygon_url", *(field.name for field in fields(Acceleration))}


class Form(BaseModel):
    """Numbers come as they were typed, so that a refusal is in the library's words."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Series(Form):
    """A file or a built-in series, and how it is read."""

    name: str  # as `paths.locate` takes it
    tz: str = ""
    columns: str = ""
    dates: str = ""
    decimal: str = ""
    stamps: str = ""
    symbol: str = ""
    session_close: str = ""
    adjust: bool = False
    repair: bool = False

    def options(self, settings: Settings) -> DataOptions:
        given = self.model_dump(exclude={"name"}, exclude_defaults=True)
        if self.columns:
            given["columns"] = parse_columns(self.columns)
        if stored_as(self.name, settings):  # which is then read as a file, beside others
            given["stamps"] = "open"
        return DataOptions(**given)


class Bars(Form):
    series: tuple[Series, ...] = ()  # a symbol each
    universe: Series | None = None  # in their place
    others: dict[str, Series] = {}
    timeframe: str = ""
    start: str = ""
    end: str = ""
    max_positions: str = ""  # which puts the symbols in one account
    instruments: str = ""  # as `paths.locate_instruments` takes it
    terms: dict[str, str] = {}  # of every symbol's instrument, which outrank that file

    def settings(
        self,
        form: Mapping[str, object] | None = None,
        *,
        strategy: str = "",
        only: Collection[str] | None = None,
    ) -> Settings:
        """Read afresh. `form` has further fields, by the settings' names."""
        form = {**self.model_dump(include={"timeframe", "start", "end"}), **(form or {})}
        first = self.universe or next(iter(self.series), None)
        chosen: dict[str, object] = {"data": first and first.name}
        if len(self.series) == 1 and (cache := stored_as(self.series[0].name)):
            timeframe = self.timeframe or cache.timeframe
            chosen = {"ticker": cache.ticker, "exchange": cache.source, "timeframe": timeframe}
        # As `stored`, the fields are named by an error that they may have caused.
        flags = entries({**chosen, "strategy": strategy})
        return read_settings(flags, stored=entries(form), only=only, chooses_bars=True)

    def sources(self, folder: Path, settings: Settings) -> Sources:
        sources = self._traded(folder, settings)
        others, own = {}, {}
        for name, each in self.others.items():
            try:
                others[name] = locate(each.name, folder, settings)
            except GoneError:  # which matters only to rules that read it
                notify(f"The file of the second symbol {name} is gone. See {label('with')}.")
            else:
                own[name] = replace(each.options(settings), session_close=None)
        slots, terms = self._slots(), self._instruments(folder)
        return replace(
            sources, others=others, other_options=own, max_positions=slots, instruments=terms
        )

    def _traded(self, folder: Path, settings: Settings) -> Sources:
        if settings.ticker:
            check_ticker(settings)
            return Sources.from_settings(settings, DataOptions())
        if self.universe:
            universe = locate_universe(self.universe.name, folder, settings)
            sources = Sources.from_settings(settings, self.universe.options(settings))
            return replace(sources, data=None, universe=universe)
        files = [locate(each.name, folder, settings) for each in self.series]
        read = [Sources.from_settings(settings, e.options(settings), files) for e in self.series]
        if not read:
            return Sources.from_settings(settings, DataOptions())
        own = zip(read[0].names, (each.options for each in read), strict=True)
        return replace(read[0], symbol_options=dict(own))

    def _slots(self) -> int | None:
        if not (text := self.max_positions.strip()):
            return None
        if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
            raise InputError(
                f"{label('max_positions')} must be a whole number from 1 up, but it is {text!r}."
            )
        return int(text)

    def _instruments(self, folder: Path) -> Instruments:
        terms = {key: _number(self.terms[key]) for key in KEYS if self.terms.get(key, "").strip()}
        spec = locate_instruments(self.instruments, folder) if self.instruments else None
        return read_instruments(spec, terms)


class ReportForm(Form):
    benchmark: Series | None = None  # in place of buy-and-hold

    def benchmark_bars(self, folder: Path) -> Candles | None:
        if not self.benchmark:
            return None
        bars = Bars(series=(self.benchmark,))
        sources = bars.sources(folder, bars.settings(only=["data_dir"]))
        return cached_reader(sources, files=True).bars()


class GeneEdit(Form):
    """What is empty is as the strategy's file has it today."""

    value: str = ""  # in a backtest, or to pin it at
    low: str = ""
    high: str = ""
    kept: list[str] | None = None  # of a choice's options
    pin: bool = False

    def searched(self, gene: Domain) -> str | list[str] | None:
        """As `override_genes` takes it."""
        low, high, default = (str(gene.decode(at)) for at in (gene.low, gene.high, gene.default))
        if self.pin:
            return self.value or default
        if gene.options:
            return self.kept
        return f"{self.low or low}..{self.high or high}" if self.low or self.high else None


class Discovery(Form):
    """None stands for all."""

    max_conditions: int = DiscoveryOptions.max_conditions
    families: list[str] | None = None
    side: list[str] | None = None
    improve: str = ""  # as `Setup.strategy`
    blocks: list[str] = []  # files

    def options(self, folder: Path) -> DiscoveryOptions:
        if self.side == []:
            raise InputError(f"No side is ticked. Tick one of the {label('side')}.")
        return DiscoveryOptions(
            max_conditions=self.max_conditions,
            families=[NONE] if self.families == [] else self.families,
            side=self.side,
            improve=_own_strategy(folder, self.improve) or None,
            blocks=[own_code(folder, name) for name in self.blocks] or None,
        )


class Setup(Form):
    bars: Bars = Bars()
    strategy: str = ""  # a built-in name, FILE.py or FILE.py:Class
    genes: dict[str, GeneEdit] = {}
    discovery: Discovery | None = None  # in place of those two
    seen: str | None = None  # the `digest` of what the page shows

    def settings(self, folder: Path, **form: object) -> Settings:
        check_objective(folder, str(form.get("objective") or ""))
        return self.bars.settings(form, strategy=_own_strategy(folder, self.strategy))

    def inputs(self, folder: Path) -> tuple[Inputs, Settings]:
        """The strategy is loaded afresh, and a file of bars is read only if it has changed."""
        settings = self.settings(folder)
        sources = self.bars.sources(folder, settings)
        reader = cached_reader(sources, files=True)
        if self.discovery:
            inputs = resolve_discovery(sources, self.discovery.options(folder), reader=reader)
        else:
            inputs = resolve(sources, reader=reader)
        inputs.check_window()
        if self.seen not in (None, digest(folder, inputs, settings)):
            raise InputError(
                "The strategy, its bars or the settings have changed since this screen showed "
                "them, so nothing was started. Look at it as it is now, and try again."
            )
        return inputs, settings

    def values(self, rules: Rules) -> dict[str, str]:
        """For a backtest. A gene that the file has lost is not shown, and is passed over."""
        return {
            n: edit.value for n, edit in self.genes.items() if edit.value and n in rules.domains
        }

    def ranges(self, rules: Rules) -> dict[str, str | list[str]]:
        """For a search."""
        edited = (gene for gene in rules.genes if gene.name in self.genes)
        found = ((gene.name, self.genes[gene.name].searched(gene)) for gene in edited)
        return {name: wanted for name, wanted in found if wanted is not None}


def digest(folder: Path, inputs: Inputs, settings: Settings) -> str:
    """It changes with all that a screen shows and the request does not spell out."""
    source = inputs.strategy.source
    code = source and source.copies("")
    terms = inputs.sources.instruments.tables
    shown = folder, code, inputs.rules.genes, terms, settings.model_dump(exclude=_IDLE)
    return hashlib.sha256(repr(shown).encode(errors="replace")).hexdigest()


def entries(form: Mapping[str, object]) -> dict[str, Entry]:
    """A form's filled-in fields as settings, which an error calls by their labels."""
    return {
        name: Entry(text, label(name))
        for name, value in form.items()
        if value is not None and (text := str(value).strip())
    }


def machine_settings() -> Settings:
    """For work on a stored run, which settles all that the settings could say of its search."""
    return read_settings({}, only=["runs_dir", *(field.name for field in fields(Acceleration))])


def _own_strategy(folder: Path, name: str) -> str:
    """The loader takes it for a built-in one, unless it names a file."""
    if not (named := FILE_SPEC.fullmatch(name)):
        return name
    return own_code(folder, named[1]) + (f":{named[2]}" if named[2] else "")


def _number(text: str) -> Any:
    """Or else the text, which may be a column's name."""
    try:
        return float(text)
    except ValueError:
        return text
