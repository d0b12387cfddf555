"""A search's own time for each candidate, evaluation aside, over that of DEAP's bare operators.

    python -m benchmarks.search_overhead

The search is timed in `ask` and `tell`, with the built-in strategies' real metrics, so it meets
repeats as it would in use. The bare loop selects, crosses and mutates plain lists, with no
`deepcopy`. It does not decode genes, look for repeats, rank by limits or keep any record.
"""

import argparse
import random
from statistics import median
from time import thread_time
from typing import NamedTuple

from deap import tools

from benchmarks.search_quality import OPTIONS, Problem, open_problems
from optimizer.ga.algorithm import GeneticSearch


class Individual(NamedTuple):
    fitness: float
    genes: list[float]


def bare_seconds(genes: int, seed: int) -> float:
    random.seed(seed)
    size, seconds = OPTIONS.population, 0.0
    children = [[random.random() for _ in range(genes)] for _ in range(size)]
    for _ in range(OPTIONS.generations):
        # Bounded crossover needs its parents within bounds. This loop gets that for nothing.
        parents = [Individual(random.random(), [x % 1 for x in child]) for child in children]
        began = thread_time()
        chosen = tools.selTournament(parents, size, OPTIONS.tournament_size)
        children = [parent.genes.copy() for parent in chosen]
        for one, other in zip(children[::2], children[1::2], strict=True):
            if random.random() < 0.9:
                tools.cxSimulatedBinaryBounded(one, other, 2.0, 0.0, 1.0)
        for child in children:
            tools.mutGaussian(child, 0.0, OPTIONS.sigma, OPTIONS.mutation_rate)
        seconds += thread_time() - began
    return seconds / (size * OPTIONS.generations)


def own_seconds(problem: Problem, seed: int) -> float:
    search, seconds = GeneticSearch(problem.rules, OPTIONS, seed), 0.0
    while not search.ended:
        began = thread_time()
        population = search.ask()
        seconds += thread_time() - began
        metrics = problem.metrics(population)
        began = thread_time()
        search.tell(metrics)
        seconds += thread_time() - began
    return seconds / len(search.trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", default="demo:noise", help="a file of bars")
    parser.add_argument("--bars", type=int, default=12_000, help="how many, from the end")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    print("| Strategy | Parameters | evobt, µs | DEAP, µs | Ratio |")
    print("|---" * 5 + "|")
    for problem in open_problems([given.data], given.bars).values():
        genes = len(problem.space.genes)
        pairs = [(own_seconds(problem, n), bare_seconds(genes, n)) for n in range(given.repeats)]
        own, bare = (1e6 * median(times) for times in zip(*pairs, strict=True))
        print(f"| {problem.strategy} | {genes} | {own:.1f} | {bare:.1f} | {own / bare:.2f} |")


if __name__ == "__main__":
    main()
