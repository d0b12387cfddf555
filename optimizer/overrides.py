"""Genes pinned, or given other ranges, for one search."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from features.genes.domain import Domain
from features.genes.types import Bool, Choice, Gene
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.ga.space import Space
from strategy.rules import Rules

_SAMPLE = 4096  # allowed candidates, of which the nearest replaces defaults that are not allowed


def override_genes(rules: Rules, overrides: Mapping[str, object]) -> Rules:
    """The same rules, with other values to search.

    A value pins a gene. "10..50" or a pair is a range, and "sma,ema" or a list keeps those options
    of a Choice. A gene's declaration, such as `Int(10, 50, step=5)`, replaces the strategy's.
    """
    if not isinstance(overrides, Mapping):
        raise InputError(
            'genes must map names to values or ranges, as in {"fast": 10, "slow": (20, 50)}, but '
            f"it is {overrides!r}."
        )
    if not overrides:
        return rules
    changed = {name: _override(rules.domain(str(name)), to) for name, to in overrides.items()}
    rules = replace(rules, genes=tuple(changed.get(gene.name, gene) for gene in rules.genes))
    if not rules.allows(rules.defaults):
        rules = _with_allowed_defaults(rules)
    rules.check_windows(rules.windows)
    rules.check_fractions()
    return rules


def _override(gene: Domain, to: object) -> Domain:
    if isinstance(to, Gene):
        return _redeclared(gene, to)
    if gene.options:
        return _some_options(gene, to)
    if isinstance(to, str) and ".." in to:
        # "1...5" could end at 5 or at .5
        ends = [] if "..." in to else [end.strip() for end in to.split("..")]
    elif isinstance(to, tuple):
        ends = list(to)
    elif isinstance(to, list | range):  # which could mean these values alone
        ends = []
    else:
        return gene.pinned(gene.encode(to))
    if len(ends) != 2:
        raise InputError(
            f"Cannot read {to!r} as a range for {gene.name}. Write its two ends, as in 10..50, or "
            "in Python (10, 50)."
        )
    low, high = map(gene.encode, ends)
    if low > high:
        raise InputError(
            f"The range of {gene.name} runs from {ends[0]} down to {ends[1]}. Swap them."
        )
    if gene.log and low <= 0:
        raise InputError(f"{gene.name} is on a log scale, so its range must start above 0.")
    return gene.between(low, high)


def _some_options(gene: Domain, to: object) -> Domain:
    wanted: list[object]
    wanted = list(to) if isinstance(to, list | tuple | set | frozenset | range) else [to]
    if isinstance(to, str) and to not in gene.options:
        if ".." in to:
            raise InputError(
                f"{gene.name} has options, not a range. List those to keep, with commas between "
                f"them, from: {gene.describe()}."
            )
        wanted = [part.strip() for part in to.split(",")]
    if not wanted:
        raise InputError(f"{gene.name} needs at least one of its options: {gene.describe()}.")
    return gene.among(map(gene.encode, wanted))


def _redeclared(gene: Domain, declared: Gene[Any]) -> Domain:
    # The rules were built around the options, so these can be left out but never added to.
    if bool(gene.options) != isinstance(declared, Choice | Bool):
        remedy = "a list of its options" if gene.options else "a value, a range, an Int or a Float"
        raise InputError(f"{gene.name} cannot become a {type(declared).__name__}. Give {remedy}.")
    new = declared._domain(gene.name, gene.bar_length or 1)
    if gene.options:
        default = gene.encode(new.decode(new.default))
        return replace(gene, default=default).among(map(gene.encode, new.options))
    if new.bar_length and not gene.bar_length:
        raise InputError(
            f"{gene.name} is not a Duration. Give a value, a range, an Int or a Float."
        )
    if gene.whole and not new.whole:  # the strategy could not read its own winner
        raise InputError(
            f"{gene.name} takes whole numbers, so it cannot become a Float. Give an Int."
        )
    return replace(new, bar_length=gene.bar_length)


def _with_allowed_defaults(rules: Rules) -> Rules:
    space = Space(rules.genes, rules.constraints)
    listed = space.size <= _SAMPLE
    allowed = space.everything() if listed else space.draw(_SAMPLE, np.random.default_rng(0))
    if not len(allowed):
        raise InputError(space.explain_emptiness())
    distances = np.abs(space.positions(allowed) - space.positions(space.defaults)).sum(axis=1)
    nearest = allowed[distances.argmin()]
    for column, default in enumerate(rules.defaults):  # move no gene that need not move
        kept = nearest.copy()
        kept[column] = default
        nearest = kept if rules.allows(kept) else nearest
    pairs = list(zip(rules.genes, nearest.tolist(), strict=True))
    moved = ", ".join(f"{g.name}={g.decode(value)}" for g, value in pairs if value != g.default)
    notify(f"To keep to the constraints, the defaults of this search have {moved}.")
    return replace(rules, genes=tuple(replace(gene, default=value) for gene, value in pairs))
