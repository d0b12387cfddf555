"""How good a winner each way of searching finds, for the same number of backtests.

    python -m benchmarks.search_quality ADA.csv BTC.csv

Every finished search is kept on disk, so the script goes on where it was stopped. evobt's own are
kept under a digest of the search's code, and run again when that changes.
"""

import argparse
import hashlib
import json
import math
import os
from collections.abc import Callable
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import optimizer
from backtest.costs import Costs
from backtest.hardware.devices import GB, WorkerSpec
from benchmarks.workloads import last_bars
from ohlcv.candles import Candles, Floats
from ohlcv.loader import open_candles
from optimizer.evaluators.base import Job, LocalEvaluator
from optimizer.ga.algorithm import GeneticSearch
from optimizer.ga.space import Space
from optimizer.holdout import split_symbols
from optimizer.objectives.constraints import COLUMN
from optimizer.options import SearchOptions
from strategy.base import trace
from strategy.builtin import BUILT_IN

BUDGETS = (1_000, 5_000, 20_000)
OPTIONS = SearchOptions()
UNQUALIFIED = -1_000.0  # below any Sharpe ratio


class Problem:
    """One strategy on the training bars of one series, with the default objective and costs."""

    def __init__(self, strategy: str, candles: Candles) -> None:
        self.strategy, self.candles = strategy, candles
        self.rules = trace(BUILT_IN[strategy], candles.bar_length)
        self.space = Space(self.rules.genes, self.rules.constraints)

    @cached_property
    def metrics(self) -> Callable[[Floats], Floats]:
        symbols = {"": self.candles}
        (part,) = split_symbols(symbols, self.rules.warmup, None, None, OPTIONS.holdout).values()
        scorer = LocalEvaluator(
            self.rules, Costs(), WorkerSpec("numba", "cpu", None, 1, GB, "float64")
        )
        series = scorer.load(part.seen)
        return lambda population: scorer.score([Job(series, part.train, population)])[0]

    def scores(self, population: Floats) -> Floats:
        return as_scores(self.metrics(population))


def as_scores(metrics: Floats) -> Floats:
    """One number for each candidate, so that peers too are led towards `min_trades`."""
    scores = OPTIONS.primary.scores(metrics)
    short = np.maximum(OPTIONS.min_trades - metrics[:, COLUMN["trades"]], 0)
    return np.where(OPTIONS.primary.qualified(metrics, scores), scores, UNQUALIFIED - short)


# Each contender gives its scores in the order of trying, and tries the defaults first.


def genetic(problem: Problem, seed: int, budget: int, population: int, **options) -> Floats:
    generations = math.ceil(budget / population)
    options = SearchOptions(population=population, generations=generations, **options)
    search = GeneticSearch(problem.rules, options, seed)
    while len(candidates := search.ask()):
        search.tell(problem.metrics(candidates))
    return as_scores(search.trials.everything().metrics[0])


def at_random(problem: Problem, seed: int, budget: int) -> Floats:
    """Uniform draws. A repeat is not counted."""
    space, random = problem.space, np.random.default_rng(seed)
    drawn = np.vstack([space.defaults, space.draw(2 * budget, random)])
    return problem.scores(pd.DataFrame(drawn).drop_duplicates().to_numpy()[:budget].copy())


def with_optuna(problem: Problem, seed: int, budget: int, sampler: str, batch: int) -> Floats:
    """Optuna's default settings. A batch is one generation for NSGA-II, and one trial for TPE."""
    import optuna
    from optuna import distributions

    def declare(gene):
        if gene.options:
            return distributions.CategoricalDistribution(range(len(gene.options)))
        if gene.whole and sampler == "TPESampler":  # several times quicker on rounded reals
            return distributions.FloatDistribution(gene.low - 0.499, gene.high + 0.499)
        if gene.whole:
            return distributions.IntDistribution(int(gene.low), int(gene.high))
        return distributions.FloatDistribution(gene.low, gene.high, log=gene.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        direction="maximize", sampler=getattr(optuna.samplers, sampler)(seed=seed)
    )
    genes = problem.space.genes
    declared = {gene.name: declare(gene) for gene in genes}
    study.enqueue_trial({g.name: int(g.default) if g.whole else g.default for g in genes})
    scores = []
    while len(scores) < budget:
        trials = [study.ask(declared) for _ in range(batch)]
        rows = [[params[name] for name in declared] for params in (t.params for t in trials)]
        population = np.where([gene.whole for gene in genes], np.round(rows), rows)
        for trial, score in zip(trials, problem.scores(population), strict=True):
            study.tell(trial, score)
            scores.append(score)
    return np.array(scores)


# With the most evaluations that each is given. Optuna's time per trial grows with the trials.
CONTENDERS = {
    "evobt": (partial(genetic, population=OPTIONS.population), 20_000),
    "random": (at_random, 20_000),
    "tpe": (partial(with_optuna, sampler="TPESampler", batch=1), 1_000),
    "nsga2": (partial(with_optuna, sampler="NSGAIISampler", batch=50), 5_000),
}


def best_by_budget(scores: Floats, most: int) -> dict[int, float]:
    return {budget: float(scores[:budget].max()) for budget in BUDGETS if budget <= most}


def code_digest() -> str:
    folder = Path(optimizer.__file__).parent
    code = b"".join(map(Path.read_bytes, [*sorted(folder.glob("ga/*.py")), folder / "options.py"]))
    return hashlib.sha256(code).hexdigest()[:10]


def measure(problems: dict, seeds: int, wanted: list[str], cache: Path) -> pd.DataFrame:
    """Run the `wanted` contenders' missing searches, and give a row for every result there is."""
    cache.mkdir(parents=True, exist_ok=True)
    rows, code = [], code_digest()
    for seed, (label, problem), name in product(range(seeds), problems.items(), CONTENDERS):
        search, most = CONTENDERS[name]
        version = f"{name}-{code}" if name == "evobt" else name
        bars = problem.candles.fingerprint[-12:]
        path = cache / f"{version}-{most}-{problem.strategy}-{bars}-{seed}.json"
        if name in wanted and not path.exists():
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps(best_by_budget(search(problem, seed, most), most)))
            draft.replace(path)
        if path.exists():
            found = json.loads(path.read_text()).items()
            rows += [(int(budget), *label, name, seed, best) for budget, best in found]
    return pd.DataFrame(rows, columns=["budget", "series", "strategy", "name", "seed", "best"])


def report(results: pd.DataFrame) -> None:
    for budget, found in results.groupby("budget"):
        bests = found.groupby(["series", "strategy", "name"])["best"]
        medians, seeds = bests.median().unstack(), bests.count().unstack().min()
        names = [name for name in CONTENDERS if name in medians]
        print(f"\nThe median best Sharpe ratio after {budget:,} evaluations\n")
        print(
            "| Series | Strategy |", " | ".join(f"{n} ({seeds[n]:.0f} seeds)" for n in names), "|"
        )
        print("|---" * (2 + len(names)) + "|")
        for label, row in medians[names].iterrows():
            print("|", " | ".join([*label, *(f"{median:.2f}" for median in row)]), "|")
        print("| Mean | |", " | ".join(f"{mean:.2f}" for mean in medians[names].mean()), "|\n")
        rivals = {"random search": ["random"], "the best of Optuna's": ["tpe", "nsga2"]}
        for title, group in rivals.items():
            if "evobt" in medians and (present := [name for name in group if name in medians]):
                lead = (medians["evobt"] - medians[present].max(axis=1)).round(2)
                ahead, level, behind = (lead > 0).sum(), (lead == 0).sum(), (lead < 0).sum()
                print(f"evobt against {title}: {ahead} ahead, {level} level, {behind} behind")


def open_problems(files: list[str], bars: int) -> dict[tuple[str, str], Problem]:
    series = {Path(file).name.split(".")[0]: open_candles(last_bars(file, bars)) for file in files}
    return {(name, each): Problem(each, series[name]) for name in series for each in BUILT_IN}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+", help="files of bars, or built-in series")
    parser.add_argument("--bars", type=int, default=12_000, help="how many, from the end")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument(
        "--run",
        nargs="*",
        choices=CONTENDERS,
        default=list(CONTENDERS),
        help="the contenders to run; with none, only print what is kept",
    )
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/evobt-search-quality")
    given = parser.parse_args()
    report(measure(open_problems(given.data, given.bars), given.seeds, given.run, given.cache))


if __name__ == "__main__":
    main()
