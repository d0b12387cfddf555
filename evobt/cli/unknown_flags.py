"""What to say of a flag that a command does not have. A wrong guess is worse than none."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches

# Our flags, and the names that other tools have for them.
_KNOWN_AS = {
    "--fee-bp": "commission commissions fee fees cost costs",
    "--fee-per-unit": "commission commissions fee fees fee-per-share fee-per-contract",
    "--min-fee": "min-commission minimum-fee",
    "--slippage-bp": "slippage slip",
    "--slippage-ticks": "slippage slip",
    "--capital": "cash init-cash initial-cash initial-capital capital-base starting-balance "
    "dry-run-wallet balance deposit",
    "--margin": "leverage initial-margin",
    "--multiplier": "mult point-value contract-size",
    "--lot": "lot-step step-size volume-step",
    "--tick": "tick-size mintick min-tick",
    "--funding": "funding-rate",
    "--long-rate-pct": "swap interest",
    "--short-rate-pct": "swap interest borrow-rate",
    "--from": "start start-date from-date fromdate since begin timerange date",
    "--to": "end end-date to-date todate until timerange date",
    "--timeframe": "interval resolution freq frequency tf resample data-frequency",
    "--data": "file csv input",
    "--universe": "pairs symbols tickers",
    "--ticker": "pair",
    "--tz": "timezone time-zone",
    "--strategy": "algofile algo strategy-path",
    "--max-positions": "max-open-trades slots",
    "--generations": "epochs iterations",
    "--objective": "hyperopt-loss maximize metric loss",
    "--seed": "random-state random-seed",
    "--workers": "jobs n-jobs job-workers processes",
    "--set": "param",
    "--out": "output output-dir",
    "--trades": "export",
    "--holdout": "test-size oos",
}
# Where the other tool's value would mean something else here.
_UNITS = {
    "--fee-bp": "in basis points: 10 is 0.1%",
    "--fee-per-unit": "in money",
    "--slippage-bp": "in basis points",
    "--margin": "a share of the value: 0.1 is a leverage of 10",
    "--long-rate-pct": "in percent a year",
    "--short-rate-pct": "in percent a year",
}
_CLOSE = 0.82  # one slip in a name of six letters
_SHORT = 5  # letters, under which one more or less makes another word, as in plot and lot


def advise(flag: str, command: str, flags: Mapping[str, Collection[str]]) -> str:
    """A sentence, or nothing. `flags` has those of every command."""
    own = sorted(each for each in flags[command] if each.startswith("--"))
    name = flag.lstrip("-").lower().replace("_", "-")
    if f"--{name}" in own:
        return f"Did you mean --{name}?"
    if elsewhere := [other for other in flags if f"--{name}" in flags[other]]:
        return f"It is a flag of {', '.join(elsewhere)}."
    if known := [ours for ours, theirs in _KNOWN_AS.items() if name in theirs.split()]:
        said = [f"{f} ({_UNITS[f]})" if f in _UNITS else f for f in known if f in own]
        return f"Use {' or '.join(said)}." if said else ""
    names = [each[2:] for each in own]
    close = [each for each in names if len(name) > 2 and each.startswith(name)]
    close = close or [each for each in names if _is_swap(name, each)]
    long = [each for each in names if len(each) >= _SHORT or name.startswith(each)]
    close = close or get_close_matches(name, long, 1, _CLOSE)
    return f"Did you mean {' or '.join(f'--{each}' for each in close)}?" if close else ""


def _is_swap(typed: str, name: str) -> bool:
    """Whether two neighbouring letters have changed places."""
    swaps = (name[:at] + name[at + 1] + name[at] + name[at + 2 :] for at in range(len(name) - 1))
    return typed in swaps
