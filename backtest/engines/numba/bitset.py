"""Conditions as series of bits, 64 bars to a word, the earliest in the lowest bit."""

from typing import Any

from llvmlite import ir
from numba import types

from backtest.engines.numba.intrinsics import advance, call_intrinsic, inlined, prefetch, primitive
from backtest.engines.numba.wide import word_at_most, word_below

WORD = 64
AHEAD = 512  # bars; the processor loses track of series that are read strip by strip
WORDS_AHEAD = 16
FEW = 5  # so many bars of a word are quicker to compare one by one


@primitive
def trailing_zeros(_: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.int64), build


@primitive
def _count_ones(_: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), build


@primitive
def _funnel(_: Any, later: Any, earlier: Any, bits: Any) -> Any:
    """The later of two words, shifted up, with the earlier one's highest bits moving in."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_intrinsic(builder, "llvm.fshl.i64", ir.IntType(WORD), *args)

    return types.int64(types.int64, types.int64, types.int64), build


@inlined
def words_for(bars: int) -> int:
    return (bars + WORD - 1) >> 6


@inlined
def is_set(words: Any, bar: int) -> bool:
    return bool((words[bar >> 6] >> (bar & 63)) & 1)


@inlined
def _whole_word(a: Any, b: Any, or_equal: bool) -> int:
    for t in range(AHEAD, AHEAD + WORD, 8):
        prefetch(a, t)
        prefetch(b, t)
    return int(word_at_most(a, b) if or_equal else word_below(a, b))


@inlined
def _fetch_wanted(a: Any, b: Any, wanted: Any, word: int) -> None:
    """Ask memory for a word's first three wanted bars, with no branch to guess wrong."""
    left, bar = wanted[word], 0
    for _ in range(3):
        bar = word * WORD + trailing_zeros(left) if left != 0 else bar
        prefetch(a, bar)
        prefetch(b, bar)
        left &= left - 1


@inlined
def compare(a: Any, b: Any, or_equal: bool, wanted: Any, count: int, out: Any, sifts: bool) -> None:
    """Where a is below b, among the wanted bars. The others are hardly read."""
    words = words_for(count)
    for word in range(words):
        if sifts:
            _fetch_wanted(a, b, wanted, min(word + WORDS_AHEAD, words - 1))
        start, left, found = word * WORD, wanted[word], 0
        if count - start < WORD:
            left &= (1 << (count - start)) - 1
        elif _count_ones(left) > FEW:
            out[word] = left & _whole_word(advance(a, start), advance(b, start), or_equal)
            continue
        while left != 0:
            bit = trailing_zeros(left)
            x, y = a[start + bit], b[start + bit]
            found |= int((x < y) | ((x == y) & or_equal)) << bit
            left &= left - 1
        out[word] = found


@inlined
def delay(words: Any, bars: int, first: int, end: int, out: Any) -> None:
    """The words from `first` to before `end` of the condition as it stood some bars earlier."""
    for word in range(first, end):
        source = word - (bars >> 6)
        later, earlier = words[source] if source >= 0 else 0, words[source - 1] if source > 0 else 0
        out[word] = _funnel(later, earlier, bars & 63)


@inlined
def next_set(words: Any, start: int, end: int) -> int:
    """The first bar from `start` on whose bit is set, or `end`."""
    later = -1 << (start & 63)
    for word in range(start >> 6, words_for(end)):
        found = words[word] & later
        if found != 0:
            return int(min(word * WORD + trailing_zeros(found), end))
        later = -1
    return end
