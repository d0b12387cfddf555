"""Ranges that hold all those that searches of the same rules have used."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np

from features.genes.domain import Domain, Param, count_bars
from ohlcv.support.errors import InputError
from optimizer.ga.space import Space
from strategy.rules import Rules

_MAX_STEPS = 100_000  # beyond which the steps that two ranges share are as good as none
_HALVINGS = 24


def widen(
    rules: Rules, used: Iterable[tuple[Domain, int]], bars: int
) -> tuple[Rules, tuple[str, ...]]:
    """The widest rules that warm up within `bars`, and the genes that fall short of the union.

    `used` has each earlier range with the length of the bars that it was searched on.
    """
    ranges: dict[str, list[Domain]] = {gene.name: [] for gene in rules.genes}
    for other, bar_length in used:
        if gene := rules.domains.get(other.name):
            ranges[gene.name].append(_in_bars_of(gene, other, bar_length))
    unions = tuple(_union(gene, ranges[gene.name]) for gene in rules.genes)
    if unions == rules.genes:
        widest = rules
    elif not _is_valid(widest := replace(rules, genes=unions), bars):
        widest = rules
        for union in unions:
            widest = _stretch(widest, union, bars)
    short = (
        gene.name
        for gene, union in zip(widest.genes, unions, strict=True)
        if gene != union or not all(_can_offer(gene, other) for other in ranges[gene.name])
    )
    return widest, tuple(short)


def _in_bars_of(gene: Domain, other: Domain, bar_length: int) -> Domain:
    if other.options or gene.bar_length in (None, bar_length):
        return other
    low, high = (
        float(count_bars(int(end) * bar_length, gene.bar_length or 1))
        for end in (other.low, other.high)
    )
    return replace(other, low=low, high=high, step=None)


def _can_offer(gene: Domain, other: Domain) -> bool:
    """The rules were built around their options, so none can be added."""
    return bool(gene.options) == bool(other.options) and set(_offered(other)) <= set(gene.options)


def _offered(gene: Domain) -> list[Param]:
    return [gene.decode(index) for index in gene.spread(len(gene.options))] if gene.options else []


def _union(gene: Domain, others: Sequence[Domain]) -> Domain:
    """`gene` itself if the others add nothing to it."""
    if gene.options:
        own = set(gene.spread(len(gene.options)).tolist())
        indices = set(own)
        for option in (option for other in others for option in _offered(other)):
            with suppress(InputError):
                indices.add(gene.encode(option))
        return gene if indices == own else gene.among(indices)

    ranges = [gene, *(other for other in others if not other.options)]
    low, high = min(each.low for each in ranges), max(each.high for each in ranges)
    whole = bool(gene.bar_length) or all(each.whole for each in ranges)
    step = _common_step(ranges, low, high)
    size = round((high - low) / step) + 1 if step else high - low + 1 if whole else math.inf
    if low == high or (low, high, size) == (gene.low, gene.high, gene.size):
        return gene
    broadest = max(ranges, key=lambda each: each.high - each.low)
    step = None if whole and step == 1 else step
    log = broadest.log and low > 0 and not (step or whole)
    return replace(gene, low=low, high=high, whole=whole, step=step, log=log)


def _common_step(ranges: Sequence[Domain], low: float, high: float) -> float | None:
    """The longest step from `low` that meets every value of every range."""
    if any(each.size == math.inf for each in ranges):
        return None
    gaps = [Fraction(repr(each.low)) - Fraction(repr(low)) for each in ranges]
    gaps += [Fraction(repr(each.step or 1)) for each in ranges if each.size > 1]
    scale = math.lcm(*(gap.denominator for gap in gaps))
    step = math.gcd(*(int(gap * scale) for gap in gaps)) / scale
    return step if step and (high - low) / step <= _MAX_STEPS else None


def _stretch(rules: Rules, union: Domain, bars: int) -> Rules:
    """With one gene as near to `union` as is valid, given the others."""
    own = rules.domains[union.name]

    def having(gene: Domain) -> Rules:
        return replace(rules, genes=tuple(gene if g is own else g for g in rules.genes))

    def valid(gene: Domain) -> bool:
        return _is_valid(having(gene), bars)

    if own == union or valid(union):
        return having(union)
    if own.options:
        gene = own
        for index in union.spread(len(own.options)).tolist():
            more = gene.among([*gene.spread(len(own.options)).tolist(), index])
            gene = more if more.size > gene.size and valid(more) else gene
        return having(gene)
    if not valid(replace(union, low=own.low, high=own.high)):
        return rules
    low = _furthest(
        union, own.low, union.low, lambda x: valid(replace(union, low=x, high=own.high))
    )
    high = _furthest(union, own.high, union.high, lambda x: valid(replace(union, low=low, high=x)))
    return having(replace(union, low=low, high=high)) if low < high else rules


def _furthest(gene: Domain, good: float, wanted: float, valid: Callable[[float], bool]) -> float:
    if valid(wanted):
        return wanted
    for _ in range(_HALVINGS):
        if (middle := gene.nearest((good + wanted) / 2)) in (good, wanted):
            break
        good, wanted = (middle, wanted) if valid(middle) else (good, middle)
    return good


def _is_valid(rules: Rules, bars: int) -> bool:
    try:
        if rules.warmup > bars:
            return False
    except InputError:  # a window could be too short
        return False
    space = Space(rules.genes, rules.constraints)
    return not rules.constraints or bool(len(space.draw(1, np.random.default_rng(0))))
