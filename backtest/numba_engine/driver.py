"""The one kernel that Python calls: it takes a run of individuals from tables to tallies.

Threads stay in it for long stretches, because handing the GIL back and forth can cost more than the
work. They never wait for each other either: one that finds a table being filled computes its own.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backtest.numba_engine.interpreter import execute
from backtest.numba_engine.market import Prices, Setup
from backtest.numba_engine.native import exchange, kernel, pointer, routine
from backtest.numba_engine.simulate import trade
from backtest.records import Records
from ohlcv.candles import Floats, Integers

EMPTY, FILLING, READY = range(3)


class Store(NamedTuple):
    """The recipes, and the slots in which all threads keep tables."""

    size: int  # bars
    instructions: Records
    starts: Integers  # each recipe's first instruction
    sources: NDArray[np.bool_]  # for each recipe, those that it reads
    outputs: Integers
    addresses: Integers  # of the slots
    states: Integers


class Workspace(NamedTuple):
    """One thread's memory."""

    own: Integers  # the address of a series for each register
    held: Integers  # for each recipe, the variant that is in its own series
    registers: Integers
    needed: NDArray[np.bool_]
    tables: Integers  # the addresses that generated code reads
    flags: NDArray[np.uint8]
    levels: Floats
    course: Floats


@routine
def _set_tables(
    store: Store, space: Workspace, scalars: Any, ids: Any, slots: Any, given: Any
) -> None:
    """Find or compute one individual's tables."""
    count, needed, registers = len(space.held), space.needed, space.registers
    for register in range(len(registers)):
        registers[register] = space.own[register]
    for place in range(count):
        needed[place] = False
    for place in store.outputs:
        needed[place] = True

    for place in range(count - 1, -1, -1):
        slot = slots[place]
        if not needed[place]:
            continue
        if given[place] != 0:
            registers[place], needed[place] = given[place], False
        elif slot >= 0 and exchange(pointer(store.states, slot), READY, READY):
            registers[place], needed[place] = store.addresses[slot], False
        elif space.held[place] == ids[place]:
            needed[place] = False
        else:
            for source in range(place):
                needed[source] |= store.sources[place, source]

    for place in range(count):
        if not needed[place]:
            continue
        slot = slots[place]
        claimed = slot >= 0 and exchange(pointer(store.states, slot), EMPTY, FILLING)
        if claimed:
            registers[place] = store.addresses[slot]
        else:
            space.held[place] = ids[place]
        for step in range(store.starts[place], store.starts[place + 1]):
            execute(store.instructions[step], pointer(registers, 0), scalars, store.size)
        if claimed:
            exchange(pointer(store.states, slot), FILLING, READY)

    for output in range(len(store.outputs)):
        space.tables[output] = registers[store.outputs[output]]


@kernel
def work(
    setup: Setup,
    bars: tuple[Floats, ...],
    store: Store,
    space: Workspace,
    scalars: Floats,
    ids: Integers,
    slots: Integers,
    given: Integers,
    tallies: Records,
    trades: Records,
) -> None:
    """Add up a zeroed tally for each row. Trades are recorded while `trades` has room."""
    prices = Prices(
        pointer(bars[0], 0),
        pointer(bars[1], 0),
        pointer(bars[2], 0),
        pointer(bars[3], 0),
        pointer(bars[4], 0),
        pointer(bars[5], 0),
        pointer(bars[6], 0),
        pointer(bars[7], 0),
    )
    for row in range(len(tallies)):
        values, at = pointer(scalars, row * scalars.shape[1]), row * ids.shape[1]
        _set_tables(store, space, values, pointer(ids, at), pointer(slots, at), pointer(given, at))
        inputs = pointer(space.tables, 0), values
        trade(setup, prices, inputs, space, tallies[row], trades)
