"""The stages of an optimization: hold bars out, search the rest, and replay the winner on both."""

import math
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from time import perf_counter

import numpy as np

from backtest.costs import Costs
from backtest.result import Result, backtest_individual, buy_and_hold
from backtest.signal_funnel import explain_no_trades
from backtest.window import Moment, Window
from ohlcv.candles import Candles, Floats
from ohlcv.informative import note_coverage
from ohlcv.support.errors import NoResultError
from ohlcv.support.notices import notify
from optimizer.audit import refuse_look_ahead
from optimizer.audit.genes import find_unused_genes
from optimizer.evaluators.base import Evaluator, Job, open_evaluator
from optimizer.evaluators.failover import Supervisor
from optimizer.evaluators.placement import Placement
from optimizer.finalists import rescore_finalists
from optimizer.ga.algorithm import GeneticSearch
from optimizer.ga.trials import Veto
from optimizer.holdout import Part, split_symbols
from optimizer.objectives.constraints import COLUMN
from optimizer.options import LARGEST_SEED, Acceleration, SearchOptions, whole
from optimizer.pareto import front_of
from optimizer.progress import Progress
from optimizer.results import combine_results
from optimizer.run import Run, Split, candidate_notices
from optimizer.study import Study
from optimizer.wipeouts import Wipeouts
from strategy.rules import Rules


def choose_seed(seed: object) -> int:
    """The user's seed, or one that is drawn without touching anybody's random state."""
    if seed is None:
        return secrets.randbelow(10**9)
    return whole("seed", seed, 0, LARGEST_SEED)


def run_search(
    search: GeneticSearch,
    evaluator: Supervisor,
    parts: Sequence[Part],
    veto: Veto | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> list[bool]:
    """Take a search to its end, and say on which symbols any candidate traded."""
    with closing(Stepper(search, evaluator, parts, veto, progress)) as stepper:
        while stepper.step():
            pass
    return [bool(each) for each in stepper.traded]


class Stepper:
    """Scores a search's generations. No bar after a training window reaches the evaluator."""

    def __init__(
        self,
        search: GeneticSearch,
        evaluator: Supervisor,
        parts: Sequence[Part],
        veto: Veto | None = None,
        progress: Callable[[Progress], object] | None = None,
    ) -> None:
        self.traded = np.zeros(len(parts), dtype=np.bool_)  # by symbol: whether any candidate did
        self.settled = True  # between two generations, whatever has been raised
        self.read = _Meter(search, evaluator).read
        self._search, self._evaluator, self._parts = search, evaluator, parts
        self._veto, self._progress = veto, progress
        self._loaded = ExitStack()
        self._jobs: list[Job] = []
        self._untold = 0.0  # seconds since the last `tell`. A pause between steps is not counted

    def step(self) -> bool:
        """One generation. False if the search is over."""
        search, finished = self._search, self._search.generation
        mark = perf_counter() - self._untold
        if not self._jobs:
            self._report()
            self._jobs = self._loaded.enter_context(
                loading(self._evaluator, self._parts, search.ask())
            )
            for job in self._jobs if len(search.ask()) else ():
                self._evaluator.vet(job, timed=job is self._jobs[0])
        while search.generation == finished and len(population := search.ask()):
            metrics = score(self._evaluator, self._jobs, population)
            before, mark, self.settled = mark, perf_counter(), False
            search.tell(metrics, seconds=mark - before, veto=self._veto)
            self.traded |= (metrics[..., COLUMN["trades"]] > 0).any(axis=-1)
        self.settled = True
        if stepped := search.generation > finished:
            self._report()
        self._untold = perf_counter() - mark
        return stepped

    def close(self) -> None:
        self._loaded.close()

    def _report(self) -> None:
        progress = self.read()  # which also starts the meter
        if self._progress is not None:
            self._progress(progress)


def hold_out(
    rules: Rules,
    symbols: Mapping[str, Candles],
    options: SearchOptions,
    start: Moment | None,
    end: Moment | None,
) -> dict[str, Part]:
    """Each symbol's windows, unless the rules look ahead."""
    parts = split_symbols(symbols, rules.warmup, start, end, options.holdout)
    training = list(parts.values())
    for part in training:
        note_coverage(part.candles, part.train.first, (part.held or part.train).last)
        refuse_look_ahead(rules, part.seen)
    for finding in find_unused_genes(rules, searched=True):
        notify(f"{finding.message} So the winner's value for it means nothing. {finding.remedy}")
    if not options.holdout:
        notify(
            "No bars are held out, so every figure comes from the bars that the winner was chosen "
            "on, and overstates what it would earn."
        )
    return parts


def conclude(
    rules: Rules,
    parts: Mapping[str, Part],
    search: GeneticSearch,
    placement: Placement,
    costs: Costs,
    traded: Sequence[bool],
) -> Run:
    """The run of a search that is over."""
    assert search.ended is not None
    options, seed, training = search.options, search.seed, list(parts.values())
    try:
        final = search.trials
        if placement.precision != "float64":
            with (
                open_evaluator(rules, costs, Acceleration(engine="numba")) as exact,
                loading(exact, training, rules.defaults[None]) as jobs,
            ):
                final = rescore_finalists(
                    final, partial(score, exact, jobs), Wipeouts(rules, training, costs)
                )
        winner = final.winner()
    except NoResultError as error:
        idle = [name for name, any_trade in zip(parts, traded, strict=True) if not any_trade]
        causes = [_why_idle(rules, name, parts) for name in idle]
        raise NoResultError("\n".join([f"{error} The seed was {seed}.", *causes])) from None

    def on_both(replay: Callable[[Candles, Window], Result]) -> Split:
        train = {name: replay(part.candles, part.train) for name, part in parts.items()}
        held = {name: replay(part.candles, part.held) for name, part in parts.items() if part.held}
        join = partial(combine_results, combine=options.combine)
        return Split(join(train), join(held) if held else None)

    def backtest(individual: Floats, candles: Candles, window: Window) -> Result:
        first, last = window.bounds(candles)
        return backtest_individual(rules, candles, individual, start=first, end=last, costs=costs)

    best = on_both(partial(backtest, winner))
    for notice in candidate_notices(best):
        notify(notice)
    trials = search.trials.to_frame()
    study = Study(
        rules=rules,
        parts=parts,
        options=options.untimed(search.generation if search.ended == "time_limit" else None),
        costs=costs,
        seed=seed,
        winner=winner,
        trials=trials.copy(deep=False),  # the user may change the run's own
    )
    return Run(
        params=rules.decode(winner),
        seed=seed,
        **vars(placement),
        evaluations=len(search.trials),
        seconds=search.seconds,
        ended=search.ended,
        options=options,
        train=best.train,
        holdout=best.holdout,
        defaults=on_both(partial(backtest, rules.defaults)),
        buy_and_hold=on_both(partial(buy_and_hold, costs=costs)),
        history=search.trials.history(),
        front=front_of(final, rules),
        trials=trials,
        _study=study,
        _fingerprints=tuple(part.candles.fingerprint for part in training),
    )


@contextmanager
def loading(evaluator: Evaluator, parts: Sequence[Part], population: Floats) -> Iterator[list[Job]]:
    """A job for each symbol's training bars."""
    with ExitStack() as loaded:
        jobs = []
        for part in parts:
            jobs.append(Job(evaluator.load(part.seen), part.train, population))
            loaded.callback(evaluator.drop, jobs[-1].series)
        yield jobs


def score(evaluator: Evaluator, jobs: Sequence[Job], population: Floats) -> Floats:
    """A matrix of metrics, or for several symbols a stack of them."""
    metrics = evaluator.score([job._replace(population=population) for job in jobs])
    return metrics[0] if len(metrics) == 1 else np.stack(metrics)


def _why_idle(rules: Rules, name: str, parts: Mapping[str, Part]) -> str:
    part, which = parts[name], f"No candidate traded on {name}. " * (len(parts) > 1)
    cause = explain_no_trades(rules, part.seen, rules.defaults, part.train)
    return f"{which}With the default parameters:\n{cause}"


class _Meter:
    """Times a search. Its first generation may include compiling, so forecasts leave it out."""

    def __init__(self, search: GeneticSearch, evaluator: Evaluator) -> None:
        self._search = search
        self._evaluator = evaluator
        self._began = search.seconds
        self._mark = self._began, len(search.trials)
        self._warm = False

    def read(self) -> Progress:
        search, now = self._search, self._search.seconds
        options, evaluations = search.options, len(search.trials)
        since, before = self._mark
        rate = (evaluations - before) / (now - since) if evaluations > before and now > since else 0
        telling = rate > 0 and bool(self._warm or search.ended)
        if rate and not self._warm:
            self._mark, self._warm = (now, evaluations), True
        planned = (options.generations - search.generation) * options.population
        if options.time_limit and rate:
            in_time = min((options.time_limit - search.seconds) * rate, planned)
            planned = math.ceil(in_time / options.population) * options.population
        left = 0 if search.ended else int(min(planned, search.space.size - evaluations))
        return Progress(
            generation=search.generation,
            generations=search.generation + math.ceil(left / options.population),
            seed=search.seed,
            objective=options.objective_name,
            engine=self._evaluator.engine,
            device=self._evaluator.device,
            workers=self._evaluator.workers,
            best=search.trials.best_score,
            evaluations=evaluations,
            seconds=now - self._began,
            rate=rate or None,
            seconds_left=left / rate if telling else None,
        )
