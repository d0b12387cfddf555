"""What is known, and what is noted, during the one run of a strategy's rules."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from features.errors import Site, calling_site, user_error
from features.graph.node import Node, Op, walk
from ohlcv.support import limits

_REMEDY = "Shorten any loop in them, use a window such as .sum(n), or move it into an @indicator."
TOO_MANY_NODES = f"The rules have over {limits.NODES:,} operations, which is the limit. {_REMEDY}"


@dataclass(frozen=True)
class FractionUse:
    """A fraction that genes decide. It is checked once their ranges are known."""

    value: Node
    below: float
    role: str
    site: Site | None


@dataclass
class Trace:
    whole_genes: frozenset[str] = frozenset()
    bar_length: int | None = None
    timed_genes: frozenset[str] = frozenset()
    sites: dict[Node, Site] = field(default_factory=dict)
    fractions: list[FractionUse] = field(default_factory=list)
    built: set[Node] = field(default_factory=set)
    steps: int = 0


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


@contextmanager
def tracing(
    whole_genes: frozenset[str], bar_length: int | None, timed_genes: frozenset[str] = frozenset()
) -> Iterator[Trace]:
    token = _current.set(trace := Trace(whole_genes, bar_length, timed_genes))
    try:
        yield trace
    finally:
        _current.reset(token)


def bar_length() -> int | None:
    """The length of the traded bars, while the rules run."""
    return (_current.get() or Trace()).bar_length


def timed_genes() -> frozenset[str]:
    """The names of the Durations, while the rules run."""
    return (_current.get() or Trace()).timed_genes


def note_step(node: Node) -> None:
    """Count an operation, so that a runaway loop is stopped in its course."""
    if trace := _current.get():
        trace.built.add(node)
        trace.steps += 1
        if len(trace.built) > limits.NODES:
            raise user_error(TOO_MANY_NODES)
        if trace.steps > limits.STEPS:
            raise user_error(
                f"The rules take over {limits.STEPS:,} steps, which is the limit. {_REMEDY}"
            )


def note_fraction(value: Node, role: str, below: float) -> None:
    """Remember a fraction that genes alone decide, so that its range can be checked."""
    if value.genes and not value.varies and (trace := _current.get()):
        trace.fractions.append(FractionUse(value, below, role, calling_site()))


def note_site(root: Node, keyword: str | None = None) -> None:
    """Remember the user's line for a node, and the conditions that it joins, if they are new.

    `keyword` names the argument that the node is, in a call that may take several lines.
    """
    if (trace := _current.get()) and root not in trace.sites and (site := calling_site()):
        site = site.of_keyword(keyword) if keyword else site
        joins = root.op in (Op.AND, Op.OR) and not all(arg in trace.sites for arg in root.args)
        for node in walk([root], lambda n: _is_new_junction(n, trace)) if joins else [root]:
            trace.sites.setdefault(node, site)


def inherit_sites(rebuilt: Mapping[Node, Node]) -> None:
    """Give each rebuilt node the user's line of the node that it stands for."""
    if trace := _current.get():
        for old, new in rebuilt.items():
            if site := trace.sites.get(old):
                trace.sites.setdefault(new, site)


def _is_new_junction(node: Node, trace: Trace) -> bool:
    return node.op in (Op.AND, Op.OR) and node not in trace.sites


def is_whole(scalar: Node) -> bool:
    """Whether an expression of genes gives a whole number whatever their values."""
    genes = (_current.get() or Trace()).whole_genes
    whole: set[Node] = set()
    for node in walk([scalar]):
        if node.op is Op.GENE:
            found = node.name in genes
        elif node.op is Op.CONST:
            found = isinstance(node.value, float) and node.value.is_integer()
        elif node.op in (Op.DIV, Op.SQRT, Op.LOG, Op.EXP):
            found = False
        else:
            found = node.op is Op.FLOOR or node.is_condition or whole.issuperset(node.args)
        if found:
            whole.add(node)
    return scalar in whole
