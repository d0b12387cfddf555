"""Look-ahead in a user's function: change the bars after a cut, and see whether the past moves.

Each function is tried on the bars that it is computed on, whatever the rules then do with it. In a
portfolio it is tried on a few of the symbols.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import cast

import numpy as np

from backtest.engines.alignment import align
from backtest.engines.numpy_series import Host, PanelHost
from features.errors import StrategyError
from features.graph.node import Node
from features.graph.tables import Call, Timeline, calls, everywhere
from ohlcv.candles import PRICES, Candles, Floats
from ohlcv.panel import Panel
from ohlcv.timeframes import format_instant
from optimizer.audit.findings import Finding
from optimizer.audit.sample import INDIVIDUALS, SEED, draw_individuals, varying
from strategy.rules import Rules


@dataclass(frozen=True)
class Effort:
    individuals: int
    seeded: int  # cuts at random
    unusual: int  # cuts for each way in which a bar can stand out
    whole: int  # cuts in the whole series; the others are in its first stretch, which is cheaper


QUICK, THOROUGH = Effort(3, 4, 1, 3), Effort(6, 12, 3, 12)
STRETCH = 2000  # bars, after a function's first value
FEW = 100  # bars, on which a function may well do something else


def refuse_look_ahead(rules: Rules, candles: Candles) -> None:
    """Raise if a function of the user's sees the future, or does not repeat itself."""
    if found := find_look_ahead(rules, candles, QUICK):
        raise StrategyError("\n".join(finding.explain() for finding in found))


def find_look_ahead(rules: Rules, candles: Candles, effort: Effort = THOROUGH) -> list[Finding]:
    tried = [
        (node, call, timeline)
        for node, timeline in everywhere(rules.roots)
        if isinstance(call := node.value, Call) and call.custom
    ]
    if not tried:
        return []
    rules.check_windows(rules.windows)
    individuals = draw_individuals(rules, INDIVIDUALS)
    symbols, peers = {"": candles}, None
    if isinstance(candles, Panel):
        symbols = {name: candles.member(name) for name in _telling_symbols(candles)}
        peers = PanelHost(candles)
    found: dict[str, Finding] = {}
    # Inner calls first, so that a function is not blamed for what it is given.
    for node, call, timeline in sorted(tried, key=lambda each: len(calls([each[0]]))):
        if any(inner.key in found for inner in calls([node])):
            continue
        bars = {name: _bars_of(each, timeline) for name, each in symbols.items()}
        chosen = enumerate(_chosen(rules, individuals, node, effort))
        for (place, individual), name in product(chosen, bars):
            probe = _Probe(node, call, rules.values_of(individual), peers)
            if finding := probe.run(bars[name], effort, place):
                values = [
                    f"{n} = {v}" for n, v in rules.decode(individual).items() if n in node.genes
                ]
                given = f" (with {', '.join(values)})" if values else ""
                where = f", in {name}" if bars[name].peers else ""
                found[call.key] = replace(finding, message=f"{finding.message}{where}{given}.")
                break
    return list(found.values())


def scrambled(candles: Candles, cut: int, random: np.random.Generator) -> Candles:
    """The same bars up to the cut, and other valid ones from it on.

    Prices start with a jump and then wander, so that a mean or an extreme of all bars is moved.
    """
    count = len(candles) - cut
    drawn = random.integers(len(candles), size=count)
    columns = {name: values.copy() for name, values in candles.columns.items()}
    path = random.choice([-1, 1]) * random.uniform(0.5, 1.5)
    path += random.normal(0, 0.3 / np.sqrt(max(count, 1)), count).cumsum()
    close = candles.columns["close"]
    scale = close[max(cut - 1, 0) : max(cut, 1)] * np.exp(path) / close[drawn]
    for name, values in candles.columns.items():
        columns[name][cut:] = values[drawn] * (scale if name in PRICES else 1)
    past = candles.head(cut).others
    others = {n: scrambled(other, len(past[n]), random) for n, other in candles.others.items()}
    return replace(candles, columns=columns, others=others)


@dataclass(frozen=True)
class _ScrambledPeers:
    """Stands in for a `PanelHost`, with other cross-sections from one of a member's bars on.

    That spares scrambling every symbol. Doubled, they move a mean or an extreme of all bars.
    """

    real: PanelHost
    cut: int

    def across_for(
        self, candles: Candles, name: str, node: Node, genes: Mapping[str, float]
    ) -> Floats:
        values = self.real.across_for(candles, name, node, genes)
        drawn = np.random.default_rng([SEED, self.cut]).permutation(values)
        return np.append(values[: self.cut], 2 * drawn[self.cut :])


@dataclass(frozen=True)
class _Probe:
    """One call, with one individual's values."""

    node: Node
    call: Call
    genes: Mapping[str, float]
    peers: PanelHost | None  # which has the cross-sections of a panel's members

    def run(self, bars: Candles, effort: Effort, place: int) -> Finding | None:
        random = np.random.default_rng([SEED, place])
        whole = self._compute(bars)
        first = int(np.argmax(~np.isnan(whole))) if len(whole) else 0
        size = first + STRETCH
        start = bars.head(size)
        early = self._compute(start)
        if _moved(early, self._compute(start)) is not None:
            return self._unrepeatable()
        if size < len(bars) and (bar := _moved(whole[:size], early)) is not None:
            return self._report(bars, whole, size, bar, "removed")
        trials = [(start, early, list(self._cuts(start, early, effort, random)))]
        if size < len(bars) and not place:
            trials.append(
                (bars, whole, list(self._cuts(bars, whole, effort, random))[: effort.whole])
            )
        for series, before, cuts in trials:
            for cut in cuts:
                futures = {}
                if cut > first + min(FEW, len(series) // 4):
                    futures["removed"] = series.head(cut)
                if series is start:  # a loop in Python takes long over the whole series
                    futures["changed"] = scrambled(series, cut, random)
                for verb, changed in futures.items():
                    probe = self._with_scrambled_peers(cut)
                    if (bar := probe._first_moved(before[:cut], changed)) is not None:
                        return self._report(series, before, cut, bar, verb)
        return None

    def _compute(self, bars: Candles) -> Floats:
        return Host(bars, panel=self.peers).series(self.node, self.genes)

    def _with_scrambled_peers(self, cut: int) -> "_Probe":
        return replace(self, peers=self.peers and cast(PanelHost, _ScrambledPeers(self.peers, cut)))

    def _first_moved(self, past: Floats, changed: Candles) -> int | None:
        # A function may refuse too few bars, or have no answer for them. That is no look-ahead.
        try:
            after = self._compute(changed)
        except StrategyError:
            return None
        return None if np.isnan(after).all() else _moved(past, after[: len(past)])

    def _cuts(
        self, bars: Candles, output: Floats, effort: Effort, random: np.random.Generator
    ) -> Iterator[int]:
        """Just after the bars that stand out most, where a rare branch is taken, and at random."""
        if len(bars) < 2:
            return
        host = Host(bars, panel=self.peers)
        inputs = [host.series(node, self.genes) for node in self.call.inputs if node.varies]
        scores = [score for series in (output, *inputs) for score in _outlier_scores(series)]
        ranked = [np.argsort(-score[:-1], kind="stable")[: effort.unusual] for score in scores]
        seeded = random.integers(len(bars) - 1, size=effort.seeded)
        # The first bar too, for a start that is filled in from later ones.
        last_kept = np.concatenate([np.transpose(ranked).ravel(), seeded, [0]])
        yield from dict.fromkeys((last_kept + 1).tolist())

    def _report(self, bars: Candles, before: Floats, cut: int, bar: int, verb: str) -> Finding:
        if _moved(before, self._compute(bars)) is not None:
            return self._unrepeatable()
        return Finding(
            "look_ahead",
            f"{self.call.name} looks ahead: its value at {format_instant(bars.times[bar])} moves "
            f"when the bars from {format_instant(bars.times[cut])} on are {verb}",
            "Compute each value from its own bar and earlier ones: no centred window, negative "
            "shift or backward fill, and no mean, maximum or fit of the whole series. Leave the "
            "first values NaN.",
            self.call.site,
        )

    def _unrepeatable(self) -> Finding:
        return Finding(
            "not_deterministic",
            f"{self.call.name} gives different values each time for the same bars",
            "Seed its random numbers inside the function, and keep nothing between calls.",
            self.call.site,
        )


def _chosen(rules: Rules, individuals: Floats, node: Node, effort: Effort) -> Floats:
    """The first few individuals, and any that bring an option that those lack."""
    population = varying(rules, individuals, node)
    places = set(range(min(effort.individuals, len(population))))
    for column, gene in enumerate(rules.genes):
        if gene.options and gene.name in node.genes:
            places.update(np.unique(population[:, column], return_index=True)[1].tolist())
    return population[sorted(places)]


def _telling_symbols(panel: Panel) -> list[str]:
    """The longest, and those likeliest to take a rare branch: by a jump, and by missing values."""
    lengths = {name: len(each) for name, each in panel.members.items()}
    longest = max(lengths, key=lengths.__getitem__)
    least = max(2, min(panel.warmup + FEW, lengths[longest]))
    usable = {name: panel.members[name].columns for name in lengths if lengths[name] >= least}
    if not usable:
        return [longest]
    jumps = {name: np.abs(np.diff(np.log(own["close"]))).max() for name, own in usable.items()}
    holes = {name: sum(np.isnan(v).sum() for v in own.values()) for name, own in usable.items()}
    unusual = [
        max(scores, key=scores.__getitem__) for scores in (jumps, holes) if any(scores.values())
    ]
    return list(dict.fromkeys([longest, *unusual]))


def _bars_of(candles: Candles, timeline: Timeline) -> Candles:
    for hop in timeline:
        candles = align(candles, hop).candles
    return candles


def _outlier_scores(series: Floats) -> list[Floats]:
    """Ways to stand out: by a jump into the bar, by a high or a low value, or by a hole."""
    values = series.astype(np.float64)
    missing = np.isnan(values)
    jumps = np.abs(np.diff(values, prepend=np.nan))
    scores = [np.where(np.isnan(score), -np.inf, score) for score in (jumps, values, -values)]
    edges = np.diff(missing, prepend=True)
    return [*scores, edges * 1.0] if np.count_nonzero(edges) > 1 else scores


def _moved(before: Floats, after: Floats) -> int | None:
    """The last bar at which two series differ by more than rounding."""
    known = np.abs(before[~np.isnan(before)])
    with np.errstate(over="ignore"):
        single = (known == known.astype(np.float32)).all()  # as from a model in float32
    noise = 1e-5 if single and (known % 1).any() else 1e-9
    scale = float(np.median(known)) if len(known) else 0.0
    floor = max(noise * scale, 1e-13 * known.max(initial=0))
    same = np.isclose(after, before, rtol=noise, atol=floor, equal_nan=True)
    return None if same.all() else int(np.flatnonzero(~same)[-1])
