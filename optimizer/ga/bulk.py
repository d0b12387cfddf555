"""DEAP's tournament and crossovers on whole arrays, for populations too large for lists.

Each takes the same numbers from the `random` module as DEAP's function, and gives the same result
to the bit. So the size at which a search changes over to them has no effect on it.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from ohlcv.candles import Floats, Integers

_APART = 1e-14  # DEAP leaves a gene alone if the parents are no further apart in it


def tournaments(population: int, count: int, size: int) -> Integers:
    """`selTournament`, as ranks."""
    wanted, shift = count * size, 32 - population.bit_length()
    entrants = np.empty(0, np.int64)
    # `random.choice` draws again if it overshoots. Asking only for what is lacking takes no more.
    while lacking := wanted - len(entrants):
        drawn = _words(lacking) >> shift
        entrants = np.concatenate([entrants, drawn[drawn < population]])
    winners: Integers = np.minimum.reduce(np.ascontiguousarray(entrants.reshape(count, size).T))
    return winners


def cross_uniformly(genes: Floats) -> Floats:
    """`cxUniform` with even chances, of each row and the next."""
    pairs = genes.reshape(-1, 2, genes.shape[1])
    swapped = _uniform(genes.size // 2).reshape(len(pairs), 1, -1) < 0.5
    return np.where(swapped, pairs[:, ::-1], pairs).reshape(genes.shape)


def cross_bounded(genes: Floats, eta: float) -> Floats:
    """`cxSimulatedBinaryBounded` between 0 and 1, of each row and the next."""
    one, other = genes[0::2].flatten(), genes[1::2].flatten()
    crossed, spread, swap = _draw_crossings(np.abs(one - other) > _APART)
    parents = one[crossed], other[crossed]
    low, high = np.minimum(*parents), np.maximum(*parents)

    def reach(room: Floats) -> Floats:
        # Unlike `power`, `float_power` rounds as Python does on every processor.
        alpha = 2.0 - np.float_power(1.0 + 2.0 * room / (high - low), -(eta + 1))
        base = np.where(spread <= 1.0 / alpha, spread * alpha, 1.0 / (2.0 - spread * alpha))
        distance: Floats = np.float_power(base, 1.0 / (eta + 1)) * (high - low)
        return distance

    lower = (0.5 * (low + high - reach(low))).clip(0.0, 1.0)
    upper = (0.5 * (low + high + reach(1.0 - high))).clip(0.0, 1.0)
    one[crossed] = np.where(swap <= 0.5, upper, lower)
    other[crossed] = np.where(swap <= 0.5, lower, upper)
    rows = [each.reshape(-1, genes.shape[1]) for each in (one, other)]
    return np.stack(rows, axis=1).reshape(genes.shape)


def _draw_crossings(apart: NDArray[np.bool_]) -> tuple[Integers, Floats, Floats]:
    """The genes that are crossed, and the two further numbers that each of them draws."""
    with _looking_ahead():
        numbers = _uniform(len(apart) + 2 * int(apart.sum()))
    crosses, at = (numbers <= 0.5).tobytes(), 0
    steps = bytearray(b"\1" * len(apart))
    for gene, differs in enumerate(apart.tobytes()):
        if differs and crosses[at]:
            steps[gene] = 3
            at += 3
        else:
            at += 1
    random.getrandbits(64 * at)
    crossed = np.flatnonzero(np.frombuffer(steps, np.uint8) == 3)
    firsts = crossed + 2 * np.arange(len(crossed))
    return crossed, numbers[firsts + 1], numbers[firsts + 2]


@contextmanager
def _looking_ahead() -> Iterator[None]:
    state = random.getstate()
    yield
    random.setstate(state)


def _words(count: int) -> NDArray[np.uint32]:
    return np.frombuffer(random.getrandbits(32 * count).to_bytes(4 * count, "little"), "<u4")


def _uniform(count: int) -> Floats:
    """So many of `random.random()`."""
    words = _words(2 * count)
    numbers: Floats = ((words[0::2] >> 5) * 2.0**26 + (words[1::2] >> 6)) * 2.0**-53
    return numbers
