"""One whole optimization: hold bars out, search the rest, and replay the winner on both."""

import math
import secrets
from collections.abc import Callable
from time import perf_counter

from backtest.costs import Costs
from backtest.result import Result, backtest_individual, buy_and_hold
from backtest.window import Moment, Window, find_window
from ohlcv.candles import Candles, Floats
from ohlcv.errors import InputError, NoResultError
from ohlcv.notices import notify
from optimizer import checks
from optimizer.evaluator import Evaluator, Job, open_evaluator
from optimizer.finalists import choose_finalist
from optimizer.genetic import GeneticSearch
from optimizer.options import LARGEST_SEED, Acceleration, SearchOptions
from optimizer.progress import Progress
from optimizer.run import Run, Split
from optimizer.supervisor import Supervisor
from strategy.rules import Rules

_LEAST_BARS = 3  # a Sharpe ratio needs two returns
_FEW_TRADES = 30  # the usual rule of thumb


def choose_seed(seed: object) -> int:
    """The user's seed, or one that is drawn without touching anybody's random state."""
    if seed is None:
        return secrets.randbelow(10**9)
    return checks.whole("seed", seed, 0, LARGEST_SEED)


def split_window(window: Window, holdout: float) -> tuple[Window, Window | None]:
    """The training bars, and the held-out bars that follow them."""
    held = math.floor(len(window) * holdout + 0.5)
    if len(window) - held < _LEAST_BARS or (holdout and held < _LEAST_BARS):
        raise InputError(
            f"The window has {len(window):,} bars after the warm-up, and a holdout of {holdout:g} "
            f"leaves {len(window) - held:,} to train on and {held:,} to hold out. A score needs "
            f"at least {_LEAST_BARS}. Give the search more bars, or change the holdout."
        )
    train = Window(window.first, window.last - held)
    return train, Window(train.last + 1, window.last) if held else None


def run_search(
    search: GeneticSearch,
    evaluator: Supervisor,
    candles: Candles,
    window: Window,
    progress: Callable[[Progress], object] | None = None,
) -> None:
    """Take a search to its end. No bar after the window reaches the evaluator."""
    meter = _Meter(search, evaluator)
    if progress is not None:
        progress(meter.read())
    series = evaluator.load(candles.head(window.last + 1))
    try:
        evaluator.vet(Job(series, window, search.ask()), timed=True)
        while len(population := search.ask()):
            (metrics,) = evaluator.score([Job(series, window, population)])
            search.tell(metrics)
            if progress is not None:
                progress(meter.read())
    finally:
        evaluator.drop(series)


def tune(
    rules: Rules,
    candles: Candles,
    evaluator: Supervisor,
    *,
    options: SearchOptions,
    seed: int,
    costs: Costs,
    start: Moment | None,
    end: Moment | None,
    progress: Callable[[Progress], object] | None,
) -> Run:
    train, held = split_window(find_window(candles, rules.warmup, start, end), options.holdout)
    if held is None:
        notify(
            "No bars are held out, so every figure comes from the bars that the winner was chosen "
            "on, and overstates what it would earn."
        )
    search = GeneticSearch(rules.genes, options, seed)
    began = perf_counter()
    run_search(search, evaluator, candles, train, progress)
    seconds = perf_counter() - began
    placement = evaluator.placement
    try:
        if placement.precision == "float64":
            winner = search.trials.winner()
        else:
            with open_evaluator(rules, costs, Acceleration(engine="numba")) as exact:
                series = exact.load(candles.head(train.last + 1))
                winner = choose_finalist(
                    search.trials, lambda rows: exact.score([Job(series, train, rows)])[0]
                )
    except NoResultError as error:
        raise NoResultError(f"{error} The seed was {seed}.") from None

    def on_both(replay: Callable[[Window], Result]) -> Split:
        return Split(replay(train), None if held is None else replay(held))

    def backtest(individual: Floats, window: Window) -> Result:
        first, last = window.bounds(candles)
        return backtest_individual(rules, candles, individual, start=first, end=last, costs=costs)

    best = on_both(lambda window: backtest(winner, window))
    if (trades := len(best.train.trades)) < _FEW_TRADES:
        notify(
            f"The winner was chosen on few trades: {trades} on the training bars, where under "
            f"{_FEW_TRADES} is easily luck. Give the search more bars, or raise min_trades."
        )
    return Run(
        params=rules.decode(winner),
        seed=seed,
        **vars(placement),
        evaluations=len(search.trials),
        seconds=seconds,
        exhausted=search.exhausted,
        options=options,
        train=best.train,
        holdout=best.holdout,
        defaults=on_both(lambda window: backtest(rules.defaults, window)),
        buy_and_hold=on_both(lambda window: buy_and_hold(candles, window, costs)),
        history=search.trials.history(),
        trials=search.trials.to_frame(),
    )


class _Meter:
    """Times a search. Its first generation may include compiling, so later rates leave it out."""

    def __init__(self, search: GeneticSearch, evaluator: Evaluator) -> None:
        self._search = search
        self._evaluator = evaluator
        self._began = perf_counter()
        self._mark = self._began, len(search.trials)
        self._warm = False

    def read(self) -> Progress:
        search, now = self._search, perf_counter()
        options, evaluations = search.options, len(search.trials)
        since, before = self._mark
        rate = (evaluations - before) / (now - since) if evaluations > before and now > since else 0
        if rate and not self._warm:
            self._mark, self._warm = (now, evaluations), True
        planned = (options.generations - search.generation) * options.population
        left = int(min(planned, search.space.size - evaluations))
        return Progress(
            generation=search.generation,
            generations=search.generation + math.ceil(left / options.population),
            seed=search.seed,
            objective=options.objective,
            engine=self._evaluator.engine,
            device=self._evaluator.device,
            workers=self._evaluator.workers,
            best=search.trials.best_score,
            evaluations=evaluations,
            seconds=now - self._began,
            rate=rate or None,
            seconds_left=left / rate if rate else None,
        )
