"""The commands' settings: a flag, else the environment, else `.env`, else the default.

A field is named for the argument of the library that it feeds, and None leaves that argument to
its default. So defaults and limits stand in the library alone.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from backtest.costs import Costs
from backtest.window import moment_span
from evobt.config.aliases import LEGACY_KEYS, translate, without_conflict
from evobt.config.envfile import Entry, read_env_file, warn_if_near
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.options import Acceleration, SearchOptions, choose_seed

ENV_FILE = Path(".env")
RUNS_DIR = "runs"
DATA_DIR = "data"

Name = Annotated[str, AfterValidator(str.lower)]
# A metric's name may be in any case, but not a function's file.
Objective = Annotated[str, AfterValidator(lambda text: text if ":" in text else text.lower())]

_WANTED = {
    "bool": "true or false",
    "int": "a whole number, such as 24 or 1000",
    "float": "a number with a decimal point and no unit, such as 0.25",
}


class Settings(BaseModel):
    """`read_settings` ranks the sources, and remembers where each value came from."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    data: str | None = Field(None, alias="EVOBT_DATA")
    strategy: str | None = Field(None, alias="EVOBT_STRATEGY")
    runs_dir: str = Field(RUNS_DIR, alias="EVOBT_RUNS_DIR")

    ticker: str | None = Field(None, alias="TICKER")
    timeframe: str | None = Field(None, alias="TIMEFRAME")
    exchange: Name | None = Field(None, alias="EVOBT_EXCHANGE")
    data_dir: str = Field(DATA_DIR, alias="DATA_DIR")
    polygon_api_key: SecretStr | None = Field(None, alias="POLYGON_API_KEY")
    polygon_url: str | None = Field(None, alias="POLYGON_BASE_URL")

    start: str | None = Field(None, alias="BACKTEST_FROM")
    end: str | None = Field(None, alias="BACKTEST_TO")
    fee_bp: float | None = Field(None, alias="BACKTEST_FEE_BP")
    slippage_bp: float | None = Field(None, alias="BACKTEST_SLIPPAGE_BP")
    maker_fee_bp: float | None = Field(None, alias="BACKTEST_MAKER_FEE_BP")
    taker_fee_bp: float | None = Field(None, alias="BACKTEST_TAKER_FEE_BP")
    long_rate_pct: float | None = Field(None, alias="BACKTEST_LONG_RATE_PCT")
    short_rate_pct: float | None = Field(None, alias="BACKTEST_SHORT_RATE_PCT")
    capital: float | None = Field(None, alias="BACKTEST_CAPITAL")

    population: int | None = Field(None, alias="GA_POPULATION_SIZE")
    generations: int | None = Field(None, alias="GA_GENERATIONS")
    patience: int | None = Field(None, alias="GA_PATIENCE")
    time_limit: float | None = Field(None, alias="GA_TIME_LIMIT")
    seed: int | None = Field(None, alias="GA_SEED")
    objective: Objective | None = Field(None, alias="GA_OBJECTIVE")
    min_trades: int | None = Field(None, alias="GA_MIN_TRADES")
    holdout: float | None = Field(None, alias="GA_HOLDOUT")
    mutation_rate: float | None = Field(None, alias="GA_MUTATION_RATE")
    sigma: float | None = Field(None, alias="GA_SIGMA")
    elite_fraction: float | None = Field(None, alias="GA_ELITE_FRACTION")
    tournament_size: int | None = Field(None, alias="GA_TOURNAMENT_SIZE")

    engine: Name | None = Field(None, alias="EVOBT_ENGINE")
    device: Name | None = Field(None, alias="EVOBT_DEVICE")
    workers: int | None = Field(None, alias="EVOBT_WORKERS")
    fallback: bool | None = Field(None, alias="EVOBT_FALLBACK")
    worker_vram_gb: float | None = Field(None, alias="EVOBT_WORKER_VRAM_GB")
    worker_timeout: float | None = Field(None, alias="EVOBT_WORKER_TIMEOUT")
    cluster: str | None = Field(None, alias="EVOBT_CLUSTER")

    _implicit: dict[str, Entry] = PrivateAttr(default_factory=dict)  # not typed as flags
    _ambient: dict[str, Entry] = PrivateAttr(default_factory=dict)  # nor stored in a run

    @field_validator(
        "capital", "population", "generations", "min_trades", "patience", mode="before"
    )
    @classmethod
    def _not_in_thousands(cls, value: Any) -> Any:
        """In much of Europe 10.000 is ten thousand, and it would be read as ten."""
        if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d\d0", value):
            raise ValueError(
                f"the point in {value} may be a decimal one or a separator of thousands. Write "
                f"{value.replace('.', '')} or {float(value):g}."
            )
        return value

    @field_validator("*")
    @classmethod
    def _within_the_librarys_limits(cls, value: Any, info: ValidationInfo) -> Any:
        name = str(info.field_name)
        if value is None:
            return None
        for group in (Costs, SearchOptions, Acceleration):
            if name in {field.name for field in fields(group)}:
                group(**{name: value})
        if name == "seed":
            choose_seed(value)
        if name in ("start", "end"):
            moment_span(value, "from" if name == "start" else "to")
        return value

    @property
    def costs(self) -> Costs:
        return Costs(**self._fields_of(Costs))

    @property
    def acceleration(self) -> Acceleration:
        return Acceleration(**self._fields_of(Acceleration))

    def search(self, **more: Any) -> SearchOptions:
        """`more` are the options that are no settings, such as `require`. None leaves one out."""
        given = {name: value for name, value in more.items() if value is not None}
        return SearchOptions(**self._fields_of(SearchOptions) | given)

    def _fields_of(self, group: type[Costs | Acceleration | SearchOptions]) -> dict[str, Any]:
        return self.model_dump(include={field.name for field in fields(group)}, exclude_none=True)

    def typed(self, name: str) -> bool:
        """Whether a flag gave this setting its value."""
        return getattr(self, name) is not None and name not in self._implicit

    def ambient(self, name: str) -> Entry | None:
        """A setting's entry, if it came from the environment or `.env`."""
        return self._ambient.get(name)

    @contextmanager
    def explaining(self, *names: str) -> Iterator[None]:
        """Add to a failure where these settings came from, unless the user has just typed them."""
        try:
            yield
        except InputError as error:
            origins = [self._implicit[name].origin for name in names if name in self._implicit]
            if not origins:
                raise
            raise InputError(f"{error}\nSee {' and '.join(origins)}.") from error


KEYS = {str(field.alias): name for name, field in Settings.model_fields.items()}
_KNOWN = (*KEYS, *LEGACY_KEYS)


def read_settings(
    flags: Mapping[str, Entry],
    *,
    stored: Mapping[str, Entry | None] | None = None,
    only: Collection[str] | None = None,
    chooses_bars: bool = False,
) -> Settings:
    """The settings in force. The arguments go by field name.

    `stored` is what a run settles, or with None unsets. It ranks just below the flags.
    With `only`, the environment and `.env` give no settings but these.
    With `chooses_bars`, only the higher of `data` and `ticker` is kept.
    """
    if "data" in flags and "ticker" in flags:
        raise InputError("--data and --ticker both name the bars. Give only one of them.")
    ranked: dict[str, Entry | None] = {**(stored or {}), **flags}  # the highest rank first
    if only is not None:
        ranked |= {name: None for name in KEYS.values() if name not in (*only, *ranked)}
    _choose_source(ranked, flags)
    for found in (read_environment(), read_env_file(ENV_FILE, _KNOWN)):
        added = {
            KEYS[key]: Entry(value, f"{key} ({place})")
            for key, (value, place) in found.items()
            if key in KEYS and KEYS[key] not in ranked
        }
        ranked |= added
        if chooses_bars:
            _choose_source(ranked, added)
        ranked |= translate(found, settled=ranked)
    entries = without_conflict({name: entry for name, entry in ranked.items() if entry})
    implicit = {name: entry for name, entry in entries.items() if name not in flags}
    values: dict[str, Any] = {
        key: entries[name].value for key, name in KEYS.items() if name in entries
    }
    try:
        settings = Settings(**values)
    except ValidationError as error:
        raise InputError("\n".join(_explain(error, entries))) from None
    _note_overruled_fee(flags, implicit)
    settings._implicit.update(implicit)
    settings._ambient.update({n: entry for n, entry in implicit.items() if n not in (stored or {})})
    return settings


def _choose_source(ranked: dict[str, Entry | None], level: Mapping[str, Entry]) -> None:
    """A file and a ticker are alternatives: the first level that names one unsets the other."""
    if "data" in level:
        if "ticker" in level:
            notify(f"{level['ticker'].origin} is ignored, because {level['data'].origin} is set.")
        ranked["ticker"] = None
    elif "ticker" in level:
        ranked["data"] = None


def _note_overruled_fee(flags: Mapping[str, Entry], implicit: Mapping[str, Entry]) -> None:
    """`--fee-bp` is only the default of the two fees, which someone who types it may not expect."""
    for kind in ("maker", "taker"):
        if "fee_bp" in flags and (entry := implicit.get(f"{kind}_fee_bp")):
            notify(
                f"--fee-bp does not change the {kind}'s commission, which is set to {entry.value} "
                f"bp. See {entry.origin}."
            )


def read_environment() -> dict[str, Entry]:
    prefixes = ("EVOBT_", "BACKTEST_", "GA_", "USE_SPECTRE_")
    entries = {}
    for key, value in os.environ.items():
        if key.upper() not in _KNOWN:
            if key.upper().startswith(prefixes):
                warn_if_near(key, "in the environment", _KNOWN)
        elif value.strip():
            entries[key.upper()] = Entry(value.strip(), "in the environment")
    return entries


def _explain(error: ValidationError, entries: Mapping[str, Entry]) -> Iterator[str]:
    for fault in error.errors():
        value, origin = entries[KEYS[str(fault["loc"][0])]]
        if cause := fault.get("ctx", {}).get("error"):
            yield f"{origin}: {cause}"
        else:
            wanted = _WANTED.get(fault["type"].partition("_")[0], "a valid value")
            yield f"{origin} must be {wanted}, but it is {value!r}."
