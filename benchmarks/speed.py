"""Backtests a second beside the peers: for a large population, a small one, and a long series."""

from argparse import Namespace
from collections.abc import Mapping

from backtest.hardware.devices import usable_cores
from benchmarks.contenders import BACKTESTING, NUMBA, RIVALS, TORCH, VECTORBT, Contender
from benchmarks.peers import LESS_WORK
from benchmarks.tables import format_rate, format_ratio, print_table
from benchmarks.timing import first_call, rates, sample_size, time_call
from benchmarks.workloads import Workload

Contenders = Mapping[str, Contender]

HEADLINE = ("seller_exhaustion", "ema_cross")
SMALL_POPULATION = 24

_LEAD = "Over the best peer"


def _row(workload: Workload, found: Mapping[str, float]) -> list[str]:
    ratio = found[NUMBA] / max(found[name] for name in RIVALS)
    return [f"`{workload.name}`", *map(format_rate, found.values()), format_ratio(ratio)]


def _sizes(
    contenders: Contenders, names: list[str], workload: Workload, options: Namespace
) -> dict[str, int]:
    return {
        name: options.population
        if name == NUMBA
        else sample_size(contenders[name], workload, options.seconds, options.population)
        for name in names
    }


def large(contenders: Contenders, workloads: list[Workload], options: Namespace) -> None:
    names = [*RIVALS, *[TORCH] * ("torch" in options.sections), NUMBA]
    rows, torch_rows, samples = [], [], []
    for workload in workloads:
        first = {name: first_call(contenders[name], workload) for name in names}
        sizes = _sizes(contenders, names, workload, options)
        found = rates(contenders, sizes, workload, options.repetitions)
        # It compiles nothing, and one individual takes it as long as the others' whole samples.
        slow = {BACKTESTING: usable_cores()}
        if not rows:
            time_call(contenders[BACKTESTING], workload, usable_cores())
        found = rates(contenders, slow, workload, 1) | found
        label = f"`{workload.name}`"
        if TORCH in found:
            pair = found[VECTORBT], found.pop(TORCH)
            torch_rows.append([label, *map(format_rate, pair), format_ratio(pair[1] / pair[0])])
        rows.append(_row(workload, found))
        samples.append([label, *(f"{first[name]:.2f} s; {sizes[name]:,}" for name in names)])
    print_table(
        f"{options.population:,} candidates a call",
        ["Strategy", BACKTESTING, *RIVALS, NUMBA, _LEAD],
        rows,
        note="Backtests a second, and evobt over the faster of vectorbt and RaptorBT. A peer is "
        f"timed on a sample that takes it about {options.seconds:g} s, in which it reuses fewer "
        "windows than in a whole population; backtesting.py once, on a candidate for each core.",
    )
    print_table("`torch` on the CPU", ["Strategy", VECTORBT, TORCH, "Ratio"], torch_rows)
    print_table(
        "Compilation and samples",
        ["Strategy", *names],
        samples,
        note="The time of a first small call, which is in no rate, and the candidates in a timed "
        "call. The first call imports, and compiles whatever is not cached on disk yet.",
    )


def small(contenders: Contenders, workloads: list[Workload], options: Namespace) -> None:
    sizes, rows = dict.fromkeys([*RIVALS, NUMBA], SMALL_POPULATION), []
    for workload in workloads:
        for name in sizes:
            first_call(contenders[name], workload)
        found = rates(contenders, sizes, workload, 2 * options.repetitions - 1)
        rows.append(_row(workload, found))
    print_table(f"{SMALL_POPULATION} candidates a call", ["Strategy", *sizes, _LEAD], rows)


def long(contenders: Contenders, workloads: list[Workload], options: Namespace) -> None:
    names, rows = [*RIVALS, NUMBA], []
    for workload in workloads:
        for name in names:
            first_call(contenders[name], workload)
        sizes = _sizes(contenders, names, workload, options)
        rows.append(_row(workload, rates(contenders, sizes, workload, options.repetitions)))
    if workloads:
        print_table(
            f"{len(workloads[0].bars):,} bars",
            ["Strategy", *names, _LEAD],
            rows,
            note=f"On {workloads[0].source}, labelled 15 minutes apart so that windows are fixed "
            f"in bars. evobt scores {options.population:,} a call, and a peer a sample.",
        )


def less_work(workloads: list[Workload]) -> None:
    print_table(
        "Where the peers do less work",
        ["Strategy", "Every peer", "RaptorBT also"],
        [[f"`{each.name}`", *LESS_WORK[each.name]] for each in workloads],
        text_columns=3,
        note="After a stop or a target, RaptorBT takes no entry until an exit signal has come. So "
        "it makes a single trade on `seller_exhaustion`, `breakout`, `macd_trend` and "
        "`oversold_bounce`, which have none, though it still goes through every bar.",
    )
