"""Runs the instructions that compute a stage's tables.

It is compiled once, so however many indicators and conditions a new strategy has, they add nothing
to its wait. Instructions that go bar by bar take turns on strips that fit the first-level cache.
"""

import math
from typing import Any, NamedTuple, get_type_hints

import numpy as np
from numba import boolean, int64, typeof

from backtest.engines.numba import bitset
from backtest.engines.numba.bitset import WORD, words_for
from backtest.engines.numba.building import kernel, part, tuple_of
from backtest.engines.numba.intrinsics import (
    FLOATS,
    WORDS,
    advance,
    bytes_at,
    floats_at,
    inlined,
    pointer,
    prefetch,
    routine,
    select,
    words_at,
)
from backtest.engines.numba.series import probes, rolling
from backtest.engines.numba.series.buckets import Scale, bucket_to_beat, sort_into_buckets
from backtest.engines.numba.series.ewm import Smoother, smooth
from backtest.engines.numba.simd import WIDTH
from backtest.engines.numba.wide import bytes_above, bytes_equal
from ohlcv.candles import Floats, Integers

# The graph's operations by their names, and a few more. A comparison that sifts takes the whole
# series, and asks memory ahead of time for the bars that matter. One that screens reads `buckets`.
CODES = (
    *("broadcast", "truth", "summary", "ago", "mean", "std", "highest", "ema", "wilder"),
    *("screen_lt", "screen_le", "sift_lt", "sift_le"),
    *("lt", "le", "and", "or", "delay", "select", "bucket"),
    *("add", "sub", "mul", "div", "min", "max", "abs", "sqrt", "log", "exp", "floor", "fill"),
)
BROADCAST, TRUTH, SUMMARY, AGO, MEAN, STD, HIGHEST, EMA, WILDER = range(9)
SCREEN_LT, SCREEN_LE, SIFT_LT, SIFT_LE, LT, LE, AND, OR, DELAY, SELECT, BUCKET = range(9, 20)
ADD, SUB, MUL, DIV, MIN, MAX, ABS, SQRT, LOG, EXP, FLOOR, FILL = range(20, len(CODES))


class Instruction(NamedTuple):
    """`out` and the operands are registers, except where a note calls one a scalar's slot."""

    code: int
    out: int
    a: int  # a slot for `broadcast` and `truth`
    b: int = 0  # a slot for a window or a delay
    c: int = 0  # a deviation's mean, a smoother's number, or the bars that matter to a comparison
    buckets: int = 0
    middle: float = 0.0  # the buckets' `Scale`
    factor: float = 0.0


INSTRUCTION = np.dtype([*get_type_hints(Instruction).items()])

STRIP = 512  # bars; a broadcast scalar is one strip long
BUCKETS_AHEAD = 1024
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


@part(
    typeof(np.empty(0, INSTRUCTION)),
    int64,
    int64,
    tuple_of(Machine, WORDS, WORDS, FLOATS, int64, WORDS, int64, boolean, FLOATS, FLOATS),
)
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


call_run = run.call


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
    elif step.code >= SIFT_LT:
        a, b = floats_at(registers[step.a]), floats_at(registers[step.b])
        wanted, found = words_at(registers[step.c]), words_at(registers[step.out])
        bitset.compare(a, b, step.code == SIFT_LE, wanted, size, found, True)
    elif step.code >= SCREEN_LT:
        _screen(step, machine)
    elif step.code >= EMA:
        _smooth(step, machine, floats_at(registers[step.a]), out)
    else:
        _window(step, floats_at(registers[step.a]), machine, out)


@inlined
def _screen(step: Any, machine: Machine) -> None:
    """Compare a table with a scalar by their buckets, and exactly where those are the same."""
    scalar = _floats(machine, step.a if step.factor > 0 else step.b, 0)[0]
    bucket = bucket_to_beat(scalar, Scale(step.middle, step.factor))
    buckets = bytes_at(machine.registers[step.buckets])
    wanted, out = _words(machine, step.c, 0), _words(machine, step.out, 0)
    for word in range(words_for(machine.size)):
        start = word * WORD
        prefetch(buckets, start + BUCKETS_AHEAD)
        passed = wanted[word] & bytes_above(advance(buckets, start), bucket)
        ties = wanted[word] & bytes_equal(advance(buckets, start), bucket)
        if ties != 0:
            a, b = _floats(machine, step.a, start), _floats(machine, step.b, start)
            count, out[word] = min(WORD, machine.size - start), ties
            _compare(a, b, step.code == SCREEN_LE, advance(out, word), count, advance(out, word))
            passed |= out[word]
        out[word] = passed
    if machine.size % WORD != 0:  # the bytes after the last bar's hold anything
        out[machine.size // WORD] &= (1 << machine.size % WORD) - 1


@routine
def _compare(a: Any, b: Any, or_equal: bool, wanted: Any, count: int, out: Any) -> None:
    bitset.compare(a, b, or_equal, wanted, count, out, False)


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
def _window(step: Any, x: Any, machine: Machine, out: Any) -> None:
    size, n = machine.size, int(machine.scalars[step.b])
    if step.code == AGO:
        rolling.shift(x, size, n, out)
    elif step.code == HIGHEST:
        rolling.highest(x, size, n, out, out)
    elif step.code == MEAN:
        rolling.mean(x, size, n, out, out)
    else:
        rolling.moments(x, size, n, floats_at(machine.registers[step.c]), out)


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
        _compare(a, b, code == LE, _words(machine, step.c, start), count, out)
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
    elif code == BUCKET:
        scale, buckets = Scale(step.middle, step.factor), machine.registers[step.out] + start
        sort_into_buckets(_floats(machine, step.a, start), count, scale, bytes_at(buckets))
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
    source = np.require(source, np.float64, ["C"])
    size = len(source)
    out = np.empty(size + WIDTH)
    arrays = out, source, np.empty_like(out) if code == "std" else out
    step = np.array([Instruction(CODES.index(code), 0, 1, 0, 2 * (code == "std"))], INSTRUCTION)
    registers = np.array([each.ctypes.data for each in arrays])
    n = min(length, size + 1)  # all lengths beyond the series' act alike
    _run_once(step, registers, np.array([n], np.float64), size, np.zeros(1, np.int64))
    return out[:size]


@kernel(run)
def _run_once(step: Any, registers: Integers, lengths: Floats, size: int, leads: Integers) -> None:
    """An instruction that takes the whole series. It reads no moves, and saves no state."""
    addresses, scalars, lead = pointer(registers, 0), pointer(lengths, 0), pointer(leads, 0)
    call_run(
        (step, 0, 1, Machine(addresses, lead, scalars, size, lead, size, False, scalars, scalars))
    )
