"""Whether a wrong name is a slip of the fingers, or may be the name of something else.

`rma` is one letter from `wma`, and `ETH` from `ETC`. To be offered the wrong one is worse than to
be offered nothing, so the shorter a word, the less it may differ.
"""

import re
from collections.abc import Iterable
from itertools import groupby

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")
_ENDINGS = ("s", "es", "ed")
# Moving averages are many, and differ by any one letter, as smma and sma or vwma and wma do.
_AVERAGE = re.compile(r"[a-z]{1,4}ma")


def squashed(name: str) -> str:
    """The name without its case and its separators."""
    return re.sub(r"[\W_]", "", name).lower()


def misspelt(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one is a slip for, if there is just one."""
    known = list(dict.fromkeys(known))
    tests = (
        lambda other: other.lower() == name.lower(),
        lambda other: squashed(other) == squashed(name) != "",
        lambda other: _is_slip(name, other),
    )
    for test in tests:
        if found := list(filter(test, known)):
            return found[0] if len(found) == 1 else None
    return None


def _is_slip(name: str, other: str) -> bool:
    if abs(len(name) - len(other)) > 4:
        return False
    # Word by word, since rma_length is no nearer to ema_length than rma is to ema.
    words, theirs = ([word.lower() for word in _WORD.findall(text)] for text in (name, other))
    ticker = name.isupper() and other.isupper()
    if len(words) != len(theirs):
        return _is_jumbled("".join(words), "".join(theirs))
    test = _is_jumbled if ticker else _is_near
    return bool(words) and all(a == b or test(a, b) for a, b in zip(words, theirs, strict=True))


def _is_near(word: str, other: str) -> bool:
    if _AVERAGE.fullmatch(word) and _AVERAGE.fullmatch(other):
        return False
    shorter, longer = sorted((word, other), key=len)
    if _is_jumbled(word, other) or (len(shorter) > 2 and longer.removeprefix(shorter) in _ENDINGS):
        return True
    return word.isalpha() and len(shorter) > 3 and len(longer) > 4 and _one_apart(shorter, longer)


def _is_jumbled(word: str, other: str) -> bool:
    """Whether they differ only in doubled letters, or in two neighbours that changed places."""
    if re.findall(r"\d", word) != re.findall(r"\d", other):
        return False
    if [letter for letter, _ in groupby(word)] == [letter for letter, _ in groupby(other)]:
        return True
    swapped = (word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in range(len(word) - 1))
    return len(word) == len(other) and other in swapped


def _one_apart(shorter: str, longer: str) -> bool:
    if len(shorter) == len(longer):
        return sum(a != b for a, b in zip(shorter, longer, strict=True)) == 1
    return any(longer[:i] + longer[i + 1 :] == shorter for i in range(len(longer)))
