"""DEAP's tournament and crossovers on whole arrays, for where its loops would be slow.

Each takes the same numbers from the `random` module as DEAP's function, and gives the same result
to the bit. So the size at which a search changes over to them has no effect on it.
"""

import random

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
    children, width = genes.flatten(), genes.shape[1]
    crossed, spread, swap = _draw_crossings(np.abs(genes[0::2] - genes[1::2]).ravel() > _APART)
    firsts = crossed + crossed // width * width  # in `children`, where the second is a row further
    one, other = children[firsts], children[firsts + width]
    low, high = np.minimum(one, other), np.maximum(one, other)
    gap, rooms = high - low, np.array([low, 1.0 - high])
    # Unlike `power`, `float_power` rounds as Python does on every processor.
    alpha = 2.0 - np.float_power(1.0 + 2.0 * rooms / gap, -(eta + 1))
    base = np.where(spread <= 1.0 / alpha, spread * alpha, 1.0 / (2.0 - spread * alpha))
    down, up = np.float_power(base, 1.0 / (eta + 1)) * gap
    ends = (0.5 * (low + high + np.array([-down, up]))).clip(0.0, 1.0)
    children[firsts], children[firsts + width] = np.where(swap <= 0.5, ends[::-1], ends)
    return children.reshape(genes.shape)


def _draw_crossings(apart: NDArray[np.bool_]) -> tuple[Integers, Floats, Floats]:
    """The genes that are crossed, and the two further numbers that each of them draws."""
    draw, crossed, numbers = random.random, list[int](), list[float]()
    for gene, differs in enumerate(apart.tolist()):
        if draw() <= 0.5 and differs:
            crossed.append(gene)
            numbers += draw(), draw()
    drawn = np.fromiter(numbers, np.float64, len(numbers))
    return np.fromiter(crossed, np.int64, len(crossed)), drawn[0::2], drawn[1::2]


def _words(count: int) -> NDArray[np.uint32]:
    return np.frombuffer(random.getrandbits(32 * count).to_bytes(4 * count, "little"), "<u4")


def _uniform(count: int) -> Floats:
    """So many of `random.random()`."""
    words = _words(2 * count)
    numbers: Floats = ((words[0::2] >> 5) * 2.0**26 + (words[1::2] >> 6)) * 2.0**-53
    return numbers
