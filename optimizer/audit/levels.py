"""Stops, targets and trails that are not the kind of number that they should be."""

import numpy as np

from backtest.signal_funnel import LEVELS, proper_place, side_name, site_of
from ohlcv.candles import Floats
from ohlcv.panel import Panel
from optimizer.audit.findings import Finding
from optimizer.audit.sample import Sample
from strategy.rules import Side

TRIED = 8  # individuals
ENOUGH_SIGNALS = 10  # with fewer, "most of them" may be chance
FAR = 3.0  # a level at this multiple of the close, or one over it, is no level
FAR_IF_FIXED = 1.25
NARROW = 0.05  # a trail of this share of a bar's range is hit at once


def check_levels(sample: Sample) -> list[Finding]:
    sides = sample.rules.sides
    found = (_check(sample, s, level) for s in sides for level in LEVELS if level in s.nodes)
    return [finding for finding in found if finding]


def _check(sample: Sample, side: Side, level: str) -> Finding | None:
    node, rows = side.nodes[level], []
    for reader in sample.readers(
        sample.varying(side.enter, node, *filter(None, [side.enter_stop, side.enter_limit]))[:TRIED]
    ):
        columns = reader.numbers(node), reader.expected(side), reader.sound(side, level)
        rows.append(np.array(columns)[:, reader.signals(side)])
    values, closes, sound = np.hstack(rows)
    if not len(values):
        return None

    def finding(kind: str, text: str, *, fault: bool = True, remedy: str = "") -> Finding:
        message = f"The {level} of {side_name(side)} {text}"
        site = site_of(sample.rules, node, side.enter)
        return Finding(kind, message, remedy or _remedy(side, level), site, fault)

    if sound.mean() < 0.5:
        rejected, fault = sound == 0, len(values) >= ENOUGH_SIGNALS or not sound.any()
        text = f"is rejected on {rejected.mean():.0%} of signals, which then place no order"
        if np.isnan(values[rejected]).mean() > 0.5:
            remedy = "Give it a value wherever enter is true."
            return finding(
                "rejected_level", f"{text}: it has no value.", fault=fault, remedy=remedy
            )
        typical = typically(values[rejected], closes[rejected])
        text += f": it must be {proper_place(side, level)}, but {typical}"
        return finding("rejected_level", text, fault=fault)

    values, closes = values[sound > 0], closes[sound > 0]
    ratio, typical = float(np.median(values / closes)), typically(values, closes)
    limit = FAR if node.varies else FAR_IF_FIXED
    if ratio > 1 - 1 / FAR if level == "trail" else not 1 / limit < ratio < limit:
        return finding("far_level", f"is too far away to be reached: {typical}")
    if level == "trail" and _is_narrow(sample, values, closes):
        return finding(
            "near_level", f"is a sliver of one bar's range, so it is hit at once: {typical}"
        )
    if not node.varies:
        kind = "distance" if level == "trail" else "price"
        return finding(
            "fixed_level", f"is one fixed {kind} at every signal: {typical}", fault=False
        )
    if (at_defaults := rows[0][2]).size >= ENOUGH_SIGNALS and at_defaults.mean() < 0.5:
        text = (
            f"is rejected on {1 - at_defaults.mean():.0%} of signals with the default parameters, "
            f"because it is not {proper_place(side, level)}."
        )
        return finding("rejected_level", text, fault=False, remedy="Mend it, unless that is meant.")
    return None


def _is_narrow(sample: Sample, trails: Floats, closes: Floats) -> bool:
    if not isinstance(candles := sample.candles, Panel):
        ranges = candles.columns["high"] - candles.columns["low"]
        return bool(np.median(trails) < NARROW * np.median(ranges))
    # As shares of the price, since the signals may all be in cheap symbols.
    symbols = [each.columns for each in candles.members.values()]
    ranges = np.concatenate([(own["high"] - own["low"]) / own["close"] for own in symbols])
    return bool(np.median(trails / closes) < NARROW * np.median(ranges))


def typically(values: Floats, closes: Floats) -> str:
    return f"it is typically {np.nanmedian(values):.4g}, at a price of {np.median(closes):.4g}."


def _remedy(side: Side, level: str) -> str:
    if level == "trail":
        return (
            "A trail is a distance in price, not a level or a percentage. Write it like "
            "trail=3 * bars.atr(14), or trail=0.02 * bars.close."
        )
    sign, factor = ("+", 1.02) if proper_place(side, level).startswith("above") else ("-", 0.98)
    return (
        f"A {level} is a price, not a distance or a percentage. Write it like {level}=bars.close "
        f"{sign} 2 * bars.atr(14), or {level}={factor} * bars.close."
    )
