"""Entry orders and sizes that keep a signal from becoming the trade that was meant."""

from itertools import islice

import numpy as np

from backtest.remarks import describe_capping
from backtest.signal_funnel import Amounts, order_of, side_name, site_of
from optimizer.audit.findings import Finding
from optimizer.audit.levels import ENOUGH_SIGNALS, FAR, TRIED, typically
from optimizer.audit.sample import Sample
from strategy.rules import Side

RARE = 0.02  # a share of orders that fill
NEARLY_ALL = 0.9


def check_orders(sample: Sample) -> list[Finding]:
    checks = (_check_order, _check_size, _check_amounts, _check_cap)
    return [found for side in sample.rules.sides for f in checks if (found := f(sample, side))]


def _check_order(sample: Sample, side: Side) -> Finding | None:
    if not (name := order_of(side)):
        return None
    node, rows = side.nodes[name], []
    for reader in sample.readers(sample.varying(side.enter, node)):
        columns = reader.numbers(node), reader.close, reader.fills(side)
        rows.append(np.array(columns)[:, reader.signals(side)])
    prices, closes, fills = np.hstack(rows)
    if not len(prices):
        return None
    upwards = (name == "enter_stop") == (side.direction > 0)
    example = f"{name}=bars.close {'+' if upwards else '-'} 0.5 * bars.atr(14)"
    remedy = f"It is a price that the very next bar must reach. Write it like {example}."

    def finding(kind: str, text: str, *, fault: bool = True) -> Finding:
        site = site_of(sample.rules, node, side.enter)
        return Finding(kind, f"The {name} of {side_name(side)} {text}", remedy, site, fault)

    enough = len(prices) >= ENOUGH_SIGNALS
    if (sound := prices > 0).mean() < 0.5:
        text = f"is missing or not above zero on {1 - sound.mean():.0%} of signals"
        fault = enough or not sound.any()
        return finding("rejected_level", f"{text}, which then place no order.", fault=fault)
    prices, closes, fills = prices[sound], closes[sound], fills[sound]
    typical = typically(prices, closes)
    if not fills.any():
        return finding("unfilled_order", f"never fills: {typical}", fault=enough)
    if not 1 / FAR < np.median(prices / closes) < FAR:
        return finding("far_level", f"is nowhere near the price: {typical}")
    if fills.mean() < RARE:
        text = f"fills on only {fills.mean():.1%} of signals: {typical}"
        return finding("unfilled_order", text, fault=False)
    if (passed := prices < closes if upwards else prices > closes).mean() >= NEARLY_ALL:
        text = (
            f"is already {'below' if upwards else 'above'} the close on {passed.mean():.0%} of "
            f"signals, so it mostly fills at the open, as a market order would: {typical}"
        )
        return finding("passed_order", text, fault=False)
    return None


def _check_size(sample: Sample, side: Side) -> Finding | None:
    """On the signals that nothing else drops, for with `risk` an unsound stop spoils the size."""
    if not (side.units or side.given_size or side.given_leverage):
        return None
    name, sizes = "units" if side.units else "size", ("units", "size")
    readers = sample.readers(sample.varying(*side.nodes.values())[:TRIED])
    sound = np.hstack([r.sound(side, name)[r.wants(side, but=sizes)] for r in readers])
    if not len(sound) or sound.mean() >= 0.5:
        return None
    remedy = (
        "Keep size or risk above zero, on either side. With risk, the stop must have a value at "
        "the signal, on the losing side of the price."
    )
    if side.units:
        remedy = "Keep units above zero, on either side."
    return Finding(
        "rejected_size",
        f"The {name} of {side_name(side)} is missing or not above zero on {1 - sound.mean():.0%} "
        "of signals, which then place no order.",
        remedy,
        site_of(sample.rules, side.nodes[name], side.given_size or side.enter, side.enter),
        fault=not sound.any(),  # a size of zero may be a filter
    )


def _check_amounts(sample: Sample, side: Side) -> Finding | None:
    """Entries that come to no lot, or to more than the capital can hold."""
    rules, capital = sample.rules, sample.costs.capital
    if not (side.units or rules.has_instruments):
        return None
    rows = [
        np.array(Amounts.of(rules, side, reader, sample.costs))[:, reader.wants(side)]
        for reader in sample.readers(sample.varying(*side.nodes.values())[:TRIED])
    ]
    amounts = Amounts(*np.hstack(rows))
    if not (signals := len(amounts.asked)):
        return None
    site = site_of(rules, side.units or side.size or side.enter, side.enter)
    more = (
        f"Give your capital, which is {capital:,.0f} here, and the instrument's margin, or to "
        "borrow, max_leverage."
    )
    causes = amounts.shortfalls(side, np.ones(signals, bool))
    if (small := sum(int(flags.sum()) for flags, _ in causes)) > signals / 2:
        cause = max(causes, key=lambda each: each[0].sum())[1]
        text = f"{side_name(side)} has no order on {small / signals:.0%} of signals, as {cause}."
        remedy = f"Ask for at least a lot, or trade a smaller one. {more}"
        return Finding("under_lot", text, remedy, site, fault=small == signals)
    if side.units and (cut := amounts.asked > amounts.most).mean() > 0.5:
        text = (
            f"The units of {side_name(side)} is more than the account can pay for on "
            f"{cut.mean():.0%} of signals, which are then cut: they are typically worth "
            f"{np.median(amounts.asked[cut]):,.0f}, and it can hold "
            f"{np.median(amounts.most[cut]):,.0f}."
        )
        return Finding("too_many_units", text, f"Ask for fewer. {more}", site, bool(cut.all()))
    return None


def _check_cap(sample: Sample, side: Side) -> Finding | None:
    """With the first individual that trades, which is the defaults if they do."""
    if side.wanted_size is None or side.size is None or sample.rules.needs_account:
        return None
    for individual, replay in islice(sample.replays(side), 1):
        genes = sample.rules.values_of(individual)
        if capping := describe_capping(side, sample.host, genes, replay.trades):
            site = site_of(sample.rules, side.size, side.enter)
            return Finding("capped_size", *capping, site, fault=False)
    return None
