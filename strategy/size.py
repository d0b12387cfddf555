"""The refusal of a strategy that is too large to search."""

from collections.abc import Sized
from functools import lru_cache

from features.calls import everywhere
from features.graph import Node, walk
from features.mistakes import Site, mistake
from features.tracing import TOO_MANY_NODES
from ohlcv import capacity


def check_genes(genes: Sized, site: Site | None) -> None:
    if len(genes) > capacity.GENES:
        raise mistake(
            f"This strategy has {len(genes):,} genes, and the limit is {capacity.GENES}. Give "
            "some of them plain values.",
            site,
        )


def check_graph(roots: tuple[Node, ...], site: Site | None) -> None:
    if fault := _fault(roots):
        raise mistake(fault, site)


@lru_cache(32)
def _fault(roots: tuple[Node, ...]) -> str | None:
    # Tracing counts the nodes that the rules hold, but not those that a negation or a shift adds.
    if len({node for node, _ in everywhere(roots)}) > capacity.NODES:
        return TOO_MANY_NODES
    inner = list(roots)
    for _ in range(capacity.NESTING + 1):
        inner = [each for node in walk(inner) for each in getattr(node.value, "inputs", ())]
        if not inner:
            return None
    return (
        "The rules nest an @indicator, or a series with a memory or on other bars, deeper than "
        f"the limit of {capacity.NESTING}. Move the loop inside one @indicator."
    )
