"""The kernel for one symbol: it takes individuals through a chunk, from tables to tallies.

Threads stay in it for long stretches, because handing the GIL back and forth can cost more than the
work. They never wait for each other either: one that finds a variant being filled computes its own.
"""

from typing import Any, NamedTuple

from backtest.broker.state import ORDER, Book
from backtest.engines.numba.building import kernel
from backtest.engines.numba.chunks import Chunk
from backtest.engines.numba.intrinsics import (
    exchange,
    fetch_add,
    inlined,
    pointer,
    record_at,
)
from backtest.engines.numba.layout import RUNNING
from backtest.engines.numba.market import FLAGGED, Log, Prices, Setup, point_at, view_of
from backtest.engines.numba.series import interpreter
from backtest.engines.numba.simulate import call_simulate, simulate
from backtest.records import Records
from ohlcv.candles import Floats, Integers

EMPTY, FILLING, READY = range(3)
LONGEST_CALL = 1 << 26  # in bars times individuals, so that Ctrl-C is soon heard
LONGEST_RUN = 256  # rows taken at once; where a run ends, two threads compute the same tables
TILE = 4096  # bars

order_at = record_at(ORDER)


class Code(NamedTuple):
    """A program, as arrays."""

    instructions: Records
    starts: Integers  # each stage's first instruction
    outputs: Integers  # each stage's range of registers
    sources: Integers  # for each stage, whether it reads each other one
    wanted: Integers  # whether a stage holds a result
    offsets: Integers  # of the registers, in bytes, if they lie one after another
    lengths: Integers  # the bars to compute of each symbol
    shifts: Integers  # for each symbol, where its part of each register begins
    moves: Integers
    results: Integers
    sparse: int


class TableCache(NamedTuple):
    """For each variant, where all threads keep it, or zero, and whether it is there yet."""

    addresses: Integers
    states: Integers


class Workspace(NamedTuple):
    """One thread's memory."""

    own: Integers  # an address for each register
    registers: Integers
    shifted: Integers  # the registers of one symbol
    held: Integers  # for each stage, the variant that is at its own addresses
    needed: Integers
    tables: Integers  # the addresses that generated code reads
    stretch: Floats
    last_trade: Records  # one, which is tallied as soon as the broker has written it


class Batch(NamedTuple):
    """A row for each individual, and what the threads share as they go through them."""

    scalars: Floats
    variants: Integers
    given: Integers  # addresses, at the first bar of the series
    accounts: Records
    positions: Records
    progress: Records
    levels: Floats
    tallies: Records
    leads: Integers
    smoothers: Floats  # their states, by the parity of the chunk and by variant
    cursor: Integers  # the next row
    shares: int  # a thread takes one in so many of the rows that are left, so that all end together


@inlined
def _point(code: Code, space: Workspace, stage: int, address: int) -> None:
    first, end = code.outputs[stage, 0], code.outputs[stage, 1]
    for register in range(first, end):
        space.registers[register] = address + code.offsets[register] - code.offsets[first]


@inlined
def _find_tables(code: Code, cache: TableCache, space: Workspace, variants: Any) -> int:
    """Point at the variants that are there, and mark and count the stages that must be computed."""
    needed, count = space.needed, 0
    for stage in range(len(needed)):
        needed[stage] = code.wanted[stage]
    for stage in range(len(needed) - 1, -1, -1):
        variant = variants[stage]
        if not needed[stage]:
            continue
        if variant < len(cache.states) and exchange(pointer(cache.states, variant), READY, READY):
            _point(code, space, stage, cache.addresses[variant])
            needed[stage] = False
            continue
        _point(code, space, stage, space.own[code.outputs[stage, 0]])
        needed[stage] = space.held[stage] != variant
        for source in range(stage if needed[stage] else 0):
            needed[source] |= code.sources[stage, source]
        count += needed[stage]
    return count


@inlined
def _compute_tables(
    code: Code, cache: TableCache, space: Workspace, batch: Batch, chunk: Chunk, row: int, last: int
) -> None:
    parity, (_, known, width) = chunk.origin // chunk.stride % 2, batch.smoothers.shape
    for stage in range(len(space.needed)):
        if not space.needed[stage]:
            continue
        variant = batch.variants[row, stage]
        shared = variant < len(cache.states)
        kept = shared and cache.addresses[variant] != 0
        claimed = kept and exchange(pointer(cache.states, variant), EMPTY, FILLING)
        if claimed:
            _point(code, space, stage, cache.addresses[variant])
        else:
            space.held[stage] = variant
        size = chunk.size if shared else min(chunk.size, last + 1 - chunk.origin)
        for symbol in range(len(code.lengths)):
            for register in range(code.shifts.shape[1]):
                space.shifted[register] = space.registers[register] + code.shifts[symbol, register]
            machine = interpreter.Machine(
                pointer(space.shifted, 0),
                pointer(code.moves, 0),
                pointer(batch.scalars, row * batch.scalars.shape[1]),
                min(size, code.lengths[symbol]),
                pointer(batch.leads, 0),
                chunk.stride,
                chunk.origin > 0,
                pointer(batch.smoothers, ((1 - parity) * known + variant) * width),
                pointer(batch.smoothers, (parity * known + variant) * width),
            )
            if machine.size > 0:
                first, end = code.starts[stage], code.starts[stage + 1]
                interpreter.call_run((code.instructions, first, end, machine))
        if claimed:
            exchange(pointer(cache.states, variant), FILLING, READY)


@inlined
def _point_at_tables(
    code: Code, cache: TableCache, space: Workspace, batch: Batch, chunk: Chunk, row: int
) -> bool:
    """Point the registers at one individual's tables, and say whether all are computed."""
    for register in range(batch.given.shape[1]):
        space.registers[register] = batch.given[row, register] + 8 * chunk.origin
    return _find_tables(code, cache, space, pointer(batch.variants, row * len(space.held))) == 0


@inlined
def make_tables(
    code: Code, cache: TableCache, space: Workspace, batch: Batch, chunk: Chunk, row: int, last: int
) -> None:
    if not _point_at_tables(code, cache, space, batch, chunk, row):
        _compute_tables(code, cache, space, batch, chunk, row, last)


@inlined
def clear(space: Workspace) -> None:
    for register in range(len(space.own)):
        space.registers[register] = space.own[register]
    for stage in range(len(space.held)):
        space.held[stage] = -1


@inlined
def take_rows(batch: Batch, most: int) -> tuple[int, int]:
    """The next run of rows, which is empty if none are left."""
    count = len(batch.tallies)
    run = max(1, min((count - batch.cursor[0]) // batch.shares, most))
    start = fetch_add(pointer(batch.cursor, 0), run)
    return start, min(start + run, count)


@inlined
def _simulate_rows(
    setup: Setup,
    prices: Prices,
    code: Code,
    cache: TableCache,
    space: Workspace,
    batch: Batch,
    chunk: Chunk,
    rows: tuple[int, int],
    log: Log,
) -> None:
    """Neighbours whose tables are all there take turns, a tile of bars at a time.

    Its prices and tables then stay in the processor's cache, and so do the guesses at its branches.
    """
    (first, after), stop = rows, min(chunk.origin + chunk.size, setup.last + 1)
    tile, width = TILE if after > first + 1 else chunk.size, batch.levels.shape[2]
    for begin in range(chunk.origin, stop, tile):
        for row in range(first, after):
            progress = batch.progress[row]
            if progress.state != RUNNING:
                continue
            _point_at_tables(code, cache, space, batch, chunk, row)
            for slot in range(len(space.tables)):
                space.tables[slot] = space.registers[code.results[slot]]
            view = view_of(
                pointer(space.tables, 0),
                FLAGGED,
                code.sparse if row == first else 0,
                pointer(batch.scalars, row * batch.scalars.shape[1]),
                pointer(space.stretch, 0),
                chunk.origin,
                min(begin + tile, stop),
            )
            levels = pointer(batch.levels, 2 * row * width)
            sides = levels, pointer(batch.levels, (2 * row + 1) * width)
            orders = order_at(sides[0]), order_at(sides[1])
            account, position = batch.accounts[row], batch.positions[row]
            book = Book(account, position, *orders, space.last_trade[0], log.trades, log.fills)
            call_simulate((setup, prices, view, book, sides, progress, batch.tallies[row], log))


@kernel(simulate, interpreter.run)
def work(
    setup: Setup,
    bars: Integers,
    code: Code,
    cache: TableCache,
    space: Workspace,
    batch: Batch,
    chunk: Chunk,
    log: Log,
) -> bool:
    """Take rows from the cursor for a while, and say whether any are left."""
    prices = point_at(pointer(bars, 0))
    clear(space)
    for _ in range(1 + LONGEST_CALL // (chunk.size * LONGEST_RUN)):
        first, end = take_rows(batch, LONGEST_RUN)
        if first >= end:
            return False
        while first < end:
            if batch.progress[first].state == RUNNING:
                make_tables(code, cache, space, batch, chunk, first, setup.last)
            after = first + 1
            while after < end and _point_at_tables(code, cache, space, batch, chunk, after):
                after += 1
            _simulate_rows(setup, prices, code, cache, space, batch, chunk, (first, after), log)
            first = after
    return True
