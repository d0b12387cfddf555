"""Genes that a search would tune for nothing."""

import numpy as np

from features.graph.node import Node, Op
from ohlcv.candles import Floats
from optimizer.audit.findings import Finding
from optimizer.audit.sample import Sample, distinct
from strategy.rules import Rules

VALUES = 5  # of a gene that are compared
FIRST_TRIED = 4  # individuals; nearly every gene shows its effect on these
ENOUGH_TRADES = 30  # with fewer in all, a gene may only have had no occasion


def find_unused_genes(rules: Rules, *, searched: bool = False) -> list[Finding]:
    """With `searched`, only those that have more than one value."""
    return [
        Finding(
            "unused_gene",
            f"The parameter {name} is unused: nothing that rules returns depends on it.",
            f"Use it as self.{name}, or remove it.",
            rules.sites.get(Node(Op.GENE, value=name)),
        )
        for name, gene in rules.domains.items()
        if name not in _used(rules) and (gene.size > 1 or not searched)
    ]


def find_idle_genes(sample: Sample) -> list[Finding]:
    """The genes whose value makes no difference to the trades, whatever the others are."""
    rules = sample.rules
    suspects = [
        (column, gene)
        for column, gene in enumerate(rules.genes)
        if gene.size > 1
        and gene.name in _used(rules)
        and not _matters(sample, column, sample.individuals[:FIRST_TRIED])
    ]
    if not suspects or not (trades := sample.tallies["trades"]).any():
        return []
    busiest = sample.individuals[np.argsort(-trades, kind="stable")]
    return [
        Finding(
            "idle_gene",
            f"The parameter {gene.name} never changes a trade: over its range ({gene.describe()}), "
            "the trades stay the same with every set of the other parameters that was tried.",
            "Move its range to where it matters, or make it a constant.",
            rules.sites.get(Node(Op.GENE, value=gene.name)),
            fault=bool(trades.sum() >= ENOUGH_TRADES),
        )
        for column, gene in suspects
        if not _matters(sample, column, busiest)
    ]


def _used(rules: Rules) -> set[str]:
    return {name for root in rules.roots for name in root.genes}


def _matters(sample: Sample, column: int, individuals: Floats) -> bool:
    """Whether the gene changes the trades of any of these, or the constraints allow no telling."""
    gene, compared = sample.rules.genes[column], False
    values = gene.spread(len(gene.options) or VALUES)
    for individual in individuals:
        variants = np.tile(individual, (len(values) + 1, 1))
        variants[1:, column] = values
        tallies = sample.score(distinct(sample.allowed(variants)))
        if (tallies != tallies[0]).any():
            return True
        compared |= len(tallies) > 1
    return not compared
