"""The library's messages in the page's own words.

They name flags and keys, since runs store them and the commands read those too. Here each becomes
the “label” of a field, and the page puts the message beside the field that it finds by that label.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from evobt.config.settings import KEYS
from ohlcv.support.errors import InputError

# By the option's name.
LABELS = {
    "ticker": "Ticker",
    "exchange": "Source",
    "timeframe": "Timeframe",
    "start": "From (UTC)",
    "end": "To (UTC)",
    "tz": "Time zone",
    "dates": "Order of dates",
    "decimal": "Decimal mark",
    "columns": "Columns",
    "stamps": "Timestamps",
    "symbol": "Ticker in the table",
    "session_close": "The day ends at",
    "adjust": "Scale by Adj Close",
    "repair": "Mend or drop impossible bars",
    "universe": "Universes",
    "with": "Second symbols",
    "max_positions": "Max positions",
    "instruments": "Instruments",
    "multiplier": "Multiplier",
    "lot": "Lot",
    "margin": "Margin",
    "maintenance_margin": "Maintenance margin",
    "fee_per_unit": "Commission a unit",
    "min_fee": "Least commission",
    "spread": "Spread",
    "spread_unit": "Spread unit",
    "funding": "Funding",
    "tick": "Tick",
    "slippage_ticks": "Slippage (ticks)",
    "population": "Population",
    "generations": "Generations",
    "seed": "Seed",
    "patience": "Patience",
    "time_limit": "Time limit (s)",
    "objective": "Objectives",
    "min_trades": "Fewest trades",
    "require": "Limits",
    "combine": "Score of several symbols",
    "holdout": "Hold-out",
    "mutation_rate": "Mutation rate",
    "sigma": "Mutation size",
    "elite_fraction": "Elite (share)",
    "tournament_size": "Tournament size",
    "permutations": "Permutations",
    "folds": "Folds",
    "rolling": "Rolling",
    "step": "Refit every",
    "train": "Train on",
    "closed": "The last bar has closed",
    "max_conditions": "Most conditions",
    "families": "Kinds of condition",
    "side": "Sides",
    "improve": "Strategy to improve",
    "blocks": "Your blocks",
    "fee_bp": "Commission (bp)",
    "slippage_bp": "Slippage (bp)",
    "capital": "Capital",
    "maker_fee_bp": "Maker commission (bp)",
    "taker_fee_bp": "Taker commission (bp)",
    "long_rate_pct": "Long rate (% a year)",
    "short_rate_pct": "Short rate (% a year)",
    "device": "Device",
    "engine": "Engine",
    "workers": "Workers",
    "fallback": "Fall back to the CPU",
    "worker_vram_gb": "GPU memory (GB)",
    "worker_timeout": "Worker timeout (s)",
    "new": "New file",
    "polygon_api_key": "Polygon key",
}
_OF_FLAG = {"from": "start", "to": "end"}
# These have fields of the same names on the Data screen, which do not write `.env`.
_ONLY_IN_FILE = ("ticker", "exchange", "timeframe", "start", "end")

# Commands whose work the page can do.
_ON_A_SCREEN = {
    r"Validate it first: .*": "Validate it first.",
    r"download the rest:\n.*": "download the rest on the Data screen.",
    r"For newer ones: .*": "Download newer ones on the Data screen.",
}
# Sentences that no label would mend, or that are for Python.
_PHRASES = {
    r",? or in Python (load\(\w+=\)|\w+=(\{.*?\})?)": "",
    r"use --data FILE.*? --data demo:sp500": "upload a file, download some, or pick demo:sp500",
    r"use --universe FOLDER": "upload several files, or put a folder of them in the working folder",
    r"give it as --universe": "press Use all its tickers on the Data screen",
    r"with --universe, or try it on simulated ones with --universe (\S+\w)": (
        r"on the Data screen, under “Universes”, where \1 has simulated ones"
    ),
    r"Add --with (\S+)=FILE": r"Add \1 under “Second symbols” on the Data screen",
    r"--symbol TRADED,\S+?=": "--symbol =",
    r"Put POLYGON_API_KEY=\.\.\. in \.env": "Enter the POLYGON_API_KEY in Settings",
    r"with train also needs step": "with --train also needs --step",
    r"A schedule's step makes": "A schedule by --step makes",
    r"Name other families, or add blocks": "Tick some of the --families",
    r"Run evobt validate before": "Validate it before",
    r"set DATA_DIR": "set DATA_DIR in .env",
    r"the same command goes on": "the same download goes on",
    r"\b(Leave|Correct) the flag\b": r"\1 the option",
    r"\bmin_trades \(--min-trades\)": "min_trades",
    r"(--(?:exchange|engine) \S+) --": r"\1 and --",
    r"--stamps, as in --stamps open,NAME=close": "the second symbol's own --stamps",
    r"\bmin_trades\b": "--min-trades",
}
# What passes for a flag's value, and not for the sentence's next word.
_VALUE = (
    "|".join([r"=[^\s,]*\w", r'"[^"]*"', r"'[^']*'", r"[^\s,]*[=/\d]\S*\w", r"\d", r"\w+-first"])
    + "|open|close|binance|numba|torch|cpu"
)
_FLAG = re.compile(
    rf"(?:\b(?P<verb>[Aa]dd|[Gg]ive|[Uu]se) )?(?<![^\s(])--(?P<flag>[a-z][a-z-]*)"
    rf"(?: (?P<value>{_VALUE})(?!\w))?"
)
_COMMAND = re.compile(r"((?:evobt|cli\.py|pip|ray) [a-z]+ (?:\S+ )?--.*)")
_OF_RUN = re.compile(r"[Tt]he run in |A run of format")


def label(option: str) -> str:
    return f"“{LABELS.get(option, option)}”"


@contextmanager
def naming(option: str) -> Iterator[None]:
    """For work whose only input is this field."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{label(option)}: {error}") from None


def in_page_words(text: str) -> str:
    """A command to paste stays as it is."""
    for advice, words in _ON_A_SCREEN.items():
        text = re.sub(advice, words, text)
    if _OF_RUN.search(text):  # no field gives a stored run anything
        flagged = _FLAG.search(text) and not _COMMAND.search(text)
        return f"{text} Those flags are for evobt's commands, in a terminal." if flagged else text
    parts = _COMMAND.split(text)
    parts[::2] = map(_reworded, parts[::2])
    return "".join(parts)


def describe_reading(options: Mapping[str, object]) -> str:
    """Such as `Time zone: Europe/Berlin`. Empty if the bars were read as their file shows."""
    said = []
    for name, value in options.items():
        if isinstance(value, Mapping):
            value = ",".join(f"{role}={column}" for role, column in value.items())
        if name in LABELS and name != "ticker":
            said.append(LABELS[name] if value is True else f"{LABELS[name]}: {value}")
    return ", ".join(said)


def _reworded(text: str) -> str:
    for phrase, words in _PHRASES.items():
        text = re.sub(phrase, words, text)
    text = re.sub(r"\b[A-Z]+(_[A-Z]+)+\b(?! \(in the environment| in the environment)", _key, text)
    text = _FLAG.sub(_field, text)
    text = re.sub(r"^(\w+)(?= must)", lambda name: _named(name[1]), text, flags=re.MULTILINE)
    return re.sub(r"(”(?: \(.*?\))?): [a-z_]+ must", r"\1 must", text)


def _named(word: str) -> str:
    return (
        label(word) if word in ("permutations", "folds", "generations", "train", "step") else word
    )


def _key(found: re.Match[str]) -> str:
    name = KEYS.get(found[0])
    return label(name) if name in LABELS and name not in _ONLY_IN_FILE else found[0]


def _field(found: re.Match[str]) -> str:
    verb, flag, value = found.group("verb", "flag", "value")
    name = _OF_FLAG.get(flag, flag.replace("-", "_"))
    if name not in LABELS:
        return f"{found[0]} (in a terminal)"
    value = value and value.removeprefix("=")
    if verb and value:
        return f"{'Set' if verb.istitle() else 'set'} {label(name)} to {value}"
    return " ".join(filter(None, [verb, label(name), value and f"set to {value}"]))
