"""From what a user asks of a discovery to its template, as source code that a run can keep."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

from features.graph.tables import calls
from ohlcv.support.errors import InputError, suggest
from ohlcv.support.notices import notify, withholding
from optimizer.discovery.custom import BlockSpec, load_blocks
from optimizer.discovery.excerpt import Excerpt
from optimizer.discovery.library import FAMILIES, library
from optimizer.discovery.template import EXIT, EXITS, NAME, NONE, SIDE, SIDES, slot_genes, slots
from optimizer.options import Options, option, whole
from strategy.grammar import Block
from strategy.loader import Loaded, StrategySpec, load_source, load_strategy, source_of, trace_for
from strategy.rules import Rules
from strategy.sources import COPY, Source

MOST_CONDITIONS = 6


@dataclass(frozen=True, kw_only=True)
class DiscoveryOptions(Options):
    max_conditions: int = option(3, whole, 1, MOST_CONDITIONS)
    families: str | Iterable[str] | None = None  # None for all. It becomes a tuple, as does `side`
    side: str | Iterable[str] | None = None
    blocks: BlockSpec | Iterable[BlockSpec] | None = None
    improve: StrategySpec | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(
            families=_names("family", self.families, (*FAMILIES, NONE)),
            side=_names("side", self.side, SIDES),
        )


def build_template(options: DiscoveryOptions, bar_length: int, *, volume: bool) -> Loaded:
    """Of the bars it knows only their length, and whether they all have a volume."""
    own, code = load_blocks(options.blocks, bar_length)
    blocks = [*_chosen(options.families, bar_length, volume, {each.name for each in own}), *own]
    if not blocks:
        raise InputError(
            "There is nothing to build rules from. Name other families, or add blocks."
        )
    if twice := [name for name, count in Counter(each.name for each in own).items() if count > 1]:
        raise InputError(f"Two blocks are named {twice[0]}. Rename one.")
    original = None if options.improve is None else load_strategy(options.improve)
    name = None
    if original:
        name, excerpt = _excerpt_of(original, bar_length)
        code = excerpt | code
    listed = "".join(f"        {_spelled(block)},\n" for block in blocks)
    call = f"{NAME} = template(\n    globals(),\n    [\n{listed}    ],\n"
    call += f"    conditions={options.max_conditions},\n    original={name!r},\n)"
    imports = [("optimizer.discovery.template", each) for each in ("Block", "template")]
    return _load(code.file("All the rules that a discovery could try.", call, imports), code, NAME)


def gene_ranges(
    rules: Rules, side: Iterable[str] | None, genes: Mapping[str, object] | None
) -> dict[str, object]:
    """What the user has set, with the sides, and with an improved strategy's own genes pinned."""
    assert rules.grammar
    if not isinstance(genes, Mapping | None):
        raise InputError(f"genes must map names to values, but it is {genes!r}.")
    ranges: dict[str, object] = {SIDE: list(side)} if side else {}
    ranges |= genes or {}
    picking = {name for slot in slots(rules.grammar) for name in slot_genes(slot)}
    if chosen := [n for n in ranges if n in picking and (n, ranges[n]) != (EXIT, NONE)]:
        raise InputError(
            f"{chosen[0]} is for the discovery to choose. To narrow its conditions, name families. "
            f"What can be set is {', '.join(EXITS)}, and {EXIT}={NONE}."
        )
    if not rules.grammar.original:
        return ranges
    if len(rules.sides) == 1:
        only = SIDES[rules.sides[0].direction < 0]
        if side and only not in side:
            raise InputError(f"{rules.grammar.original} is only ever {only}. Leave the side out.")
        ranges[SIDE] = only
    own = (gene for gene in rules.genes if gene.name not in {*picking, SIDE})
    return {gene.name: gene.decode(gene.default) for gene in own} | ranges


def check_pinned(rules: Rules) -> None:
    """An improved strategy is the yardstick of the verdict, so it must be one strategy."""
    assert rules.grammar
    ours = {SIDE, *(name for slot in slots(rules.grammar) for name in slot_genes(slot))}
    free = [gene.name for gene in rules.genes if gene.name not in ours and gene.size > 1]
    if rules.grammar.original and free:
        raise InputError(
            f"A discovery keeps the parameters of {rules.grammar.original} as they are. Give "
            f"{free[0]} one value, and not a range."
        )


def _names(kind: str, given: object, known: Collection[str]) -> tuple[str, ...] | None:
    if given is None:
        return None
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    words = [word.strip().lower() for each in listed for word in str(each).split(",")]
    if unknown := [word for word in words if word not in known]:
        hint = suggest(unknown[0], known)
        raise InputError(f"There is no {kind} {unknown[0]!r}. {hint}")
    return tuple(dict.fromkeys(words))


def _chosen(
    families: Iterable[str] | None, bar_length: int, volume: bool, replaced: Collection[str]
) -> list[Block]:
    blocks = [each for each in library(bar_length) if volume or each.family != "volume"]
    for family in families or ():
        if family != NONE and not any(each.family == family for each in blocks):
            lack = "have no volume" if family == "volume" else "are too long for it"
            notify(f"The family {family} is left out, since the bars {lack}.")
    wanted = FAMILIES if families is None else families
    return [each for each in blocks if each.family in wanted and each.name not in replaced]


def _excerpt_of(original: Loaded, bar_length: int) -> tuple[str, Excerpt]:
    """The name of its class and its code, which must give the same rules without the rest."""
    rules, source = trace_for(original, bar_length), source_of(original)
    name = original.name if original.source else original.strategy.__name__
    if original.spec and not original.source:  # it is built in, and has come without its imports
        file = Path(inspect.getfile(original.strategy))
        source = Source(file, file.read_bytes())
    if source and not rules.grammar:
        code = Excerpt.of(source.text, [name], source.modules)
        try:
            with withholding():
                copy = trace_for(_load(code.file("", name, ()), code, name), bar_length)
        except InputError:
            copy = None
        # The digest of a user's function has its module's name, which the copy changes.
        custom = any(call.custom for call in calls(rules.roots))
        if copy and (custom or copy.digest == rules.digest) and copy.genes == rules.genes:
            return name, code
    raise InputError(
        f"The code of {name} cannot be copied into the improved strategy's file. Put it in a file "
        "that needs only imports, assignments, functions and classes to define it."
    )


def _load(text: str, code: Excerpt, name: str) -> Loaded:
    source = Source(Path(f"strategy{COPY}"), text.encode(), code.modules)
    return replace(load_source(source, name), spec=None)


def _spelled(block: Block) -> str:
    given = ((each, getattr(block, each.name)) for each in fields(block))
    return f"Block({', '.join(f'{f.name}={value!r}' for f, value in given if value != f.default)})"
