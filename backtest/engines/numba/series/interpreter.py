"""Runs the instructions that compute a stage's tables.

It is compiled once, so however many indicators and conditions a new strategy has, they add nothing
to its wait. Instructions that go bar by bar take turns on strips that fit the first-level cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from backtest.engines.numba import bitset
from backtest.engines.numba.bitset import WORD, words_for
from backtest.engines.numba.intrinsics import (
    floats_at,
    inlined,
    kernel,
    pointer,
    routine,
    select,
    words_at,
)
from backtest.engines.numba.series import probes, rolling
from backtest.engines.numba.series.ewm import Smoother, smooth
from backtest.engines.numba.simd import WIDTH
from ohlcv.candles import Floats

# The graph's operations by their names, and four more. `out`, `a`, `b` and `c` are registers, but
# a window's or a delay's `b`, and the `a` of the first two, are scalars. A deviation comes with its
# mean, in `c`. A smoother's `c` is its number, and a comparison's holds the bars that matter.
CODES = (
    *("broadcast", "truth", "summary", "ago", "mean", "std", "highest", "ema", "wilder"),
    *("lt", "le", "and", "or", "delay", "select"),
    *("add", "sub", "mul", "div", "min", "max", "abs", "sqrt", "log", "exp", "floor", "fill"),
)
BROADCAST, TRUTH, SUMMARY, AGO, MEAN, STD, HIGHEST, EMA, WILDER = range(9)
LT, LE, AND, OR, DELAY, SELECT = range(9, 15)
ADD, SUB, MUL, DIV, MIN, MAX, ABS, SQRT, LOG, EXP, FLOOR, FILL = range(15, len(CODES))

INSTRUCTION = np.dtype([(field, "i8") for field in ("code", "out", "a", "b", "c")])

STRIP = 512  # bars; a broadcast scalar is one strip long
NAN = math.nan


class Machine(NamedTuple):
    """Pointers to what instructions work on, for one stage of one individual."""

    registers: Any  # their addresses
    moves: Any  # for each register, all ones, or zero if it holds a scalar
    scalars: Any
    size: int
    # For a series in chunks: each smoother's first sound bar, and where its state is kept.
    leads: Any
    stride: int
    resumes: bool
    saved: Any
    saving: Any


@routine
def run(instructions: Any, begin: int, end: int, machine: Machine) -> None:
    while begin < end:
        stop = begin + 1
        if instructions[begin].code < LT:
            _whole(instructions[begin], machine)
        else:
            while stop < end and instructions[stop].code >= LT:
                stop += 1
            for start in range(0, machine.size, STRIP):
                for step in range(begin, stop):
                    _strip(instructions[step], machine, start, min(STRIP, machine.size - start))
        begin = stop


@inlined
def _whole(step: Any, machine: Machine) -> None:
    registers, size = machine.registers, machine.size
    out = floats_at(registers[step.out])
    if step.code == BROADCAST:
        value = machine.scalars[step.a]
        for t in range(STRIP):
            out[t] = value
    elif step.code == TRUTH:
        words, word = words_at(registers[step.out]), -int(machine.scalars[step.a] != 0)
        for t in range(words_for(size)):
            words[t] = word
    elif step.code == SUMMARY:
        probes.summarise(floats_at(registers[step.a]), size, out)
    elif step.code >= EMA:
        _smooth(step, machine, floats_at(registers[step.a]), out)
    else:
        source, means = floats_at(registers[step.a]), floats_at(registers[step.c])
        _window(step.code, source, size, int(machine.scalars[step.b]), means, out)


@inlined
def _smooth(step: Any, machine: Machine, x: Any, out: Any) -> None:
    """Take up where the last chunk's state was saved, and save it where the next will start."""
    n, wilder, at = int(machine.scalars[step.b]), step.code == WILDER, 3 * step.c
    begin, state, saved = 0, Smoother(0.0, 0.0, 0.0), machine.saved
    if machine.resumes:
        begin, state = machine.leads[step.c], Smoother(saved[at], saved[at + 1], saved[at + 2])
    for t in range(begin):
        out[t] = NAN
    handover = min(machine.stride + machine.leads[step.c], machine.size)
    state = smooth(x, begin, handover, n, wilder, state, out)
    if handover < machine.size:
        machine.saving[at], machine.saving[at + 1], machine.saving[at + 2] = state
        smooth(x, handover, machine.size, n, wilder, state, out)


@inlined
def _window(code: int, x: Any, size: int, n: int, means: Any, out: Any) -> None:
    if code == AGO:
        rolling.shift(x, size, n, out)
    elif code == HIGHEST:
        rolling.highest(x, size, n, out, out)
    elif code == MEAN:
        rolling.mean(x, size, n, out, out)
    else:
        rolling.moments(x, size, n, means, out)


@inlined
def _floats(machine: Machine, register: int, start: int) -> Any:
    return floats_at(machine.registers[register] + (8 * start & machine.moves[register]))


@inlined
def _words(machine: Machine, register: int, start: int) -> Any:
    return words_at(machine.registers[register] + (start >> 3))


@inlined
def _strip(step: Any, machine: Machine, start: int, count: int) -> None:
    code, out = step.code, _words(machine, step.out, start)
    if code <= LE:
        a, b = _floats(machine, step.a, start), _floats(machine, step.b, start)
        bitset.compare(a, b, code == LE, _words(machine, step.c, start), count, out)
    elif code <= OR:
        left, right = _words(machine, step.a, start), _words(machine, step.b, start)
        for word in range(words_for(count)):
            out[word] = left[word] & right[word] if code == AND else left[word] | right[word]
    elif code == DELAY:
        source, target = _words(machine, step.a, 0), _words(machine, step.out, 0)
        bars = int(machine.scalars[step.b])
        bitset.delay(source, bars, start // WORD, words_for(start + count), target)
    elif code == SELECT:
        a, b = _floats(machine, step.b, start), _floats(machine, step.c, start)
        _choose(_words(machine, step.a, start), a, b, count, _floats(machine, step.out, start))
    else:
        a, b = _floats(machine, step.a, start), _floats(machine, step.b, start)
        _arithmetic(code, a, b, count, _floats(machine, step.out, start))


@routine
def _choose(words: Any, a: Any, b: Any, count: int, out: Any) -> None:
    for start in range(0, count, WORD):
        word = words[start // WORD]
        for i in range(min(WORD, count - start)):
            out[start + i] = select(word & (1 << i) != 0, a[start + i], b[start + i])


@routine
def _arithmetic(code: int, a: Any, b: Any, count: int, out: Any) -> None:
    # A loop for each, because LLVM vectorizes no loop that chooses among so many.
    if code in (ADD, SUB):
        sign = 1.0 if code == ADD else -1.0
        for t in range(count):
            out[t] = a[t] + sign * b[t]
    elif code == MUL:
        for t in range(count):
            out[t] = a[t] * b[t]
    elif code == DIV:
        for t in range(count):
            out[t] = select(b[t] == 0, NAN, a[t] / b[t])
    elif code in (MIN, MAX):
        sign = 1.0 if code == MAX else -1.0
        for t in range(count):
            out[t] = select((sign * a[t] > sign * b[t]) | (a[t] != a[t]), a[t], b[t])
    elif code == FILL:
        for t in range(count):
            out[t] = select(a[t] != a[t], b[t], a[t])
    elif code == ABS:
        for t in range(count):
            out[t] = abs(a[t])
    elif code == SQRT:
        for t in range(count):
            out[t] = math.sqrt(a[t])
    elif code == EXP:
        for t in range(count):
            out[t] = select(a[t] < 709, math.exp(a[t]), NAN)
    elif code == FLOOR:
        for t in range(count):
            out[t] = np.floor(a[t])
    else:
        for t in range(count):
            out[t] = select(a[t] > 0, math.log(a[t]), NAN)


def run_window(code: str, source: Floats, length: float) -> Floats:
    """One window operation, for a caller in Python."""
    if not length >= (code != "ago"):
        raise ValueError(f"{code} cannot have a length of {length}")
    source = np.require(source, np.float64, ["C"]).view()
    source.flags.writeable = False  # to numba, a writeable array is of another type
    out = np.empty(len(source) + WIDTH)
    n = int(min(length, len(source) + 1))  # all lengths beyond the series' act alike
    _run_window(CODES.index(code), source, n, np.empty_like(out) if code == "std" else out, out)
    return out[: len(source)]


@kernel
def _run_window(code: int, source: Floats, n: int, means: Floats, out: Floats) -> None:
    x, size = pointer(source, 0), len(source)
    if code >= EMA:
        smooth(x, 0, size, n, code == WILDER, Smoother(0.0, 0.0, 0.0), pointer(out, 0))
    else:
        _window(code, x, size, n, pointer(means, 0), pointer(out, 0))
