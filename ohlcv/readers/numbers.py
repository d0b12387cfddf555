"""Columns of cells as floats, in the one convention that the columns settle together."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ohlcv.candles import PRICES, Flags, Floats
from ohlcv.readers.cells import (
    MAX_LENGTH,
    NULL_WORDS,
    Cells,
    RowError,
    Shape,
    as_floats,
    as_text,
    first,
    is_numeric,
    is_text,
    shapes,
    shown,
    try_cast,
)

_MARKS = {".": "decimal point", ",": "decimal comma"}
_POWERS = {"k": 3, "tsd": 3, "m": 6, "mn": 6, "mio": 6, "b": 9, "bn": 9, "mrd": 9, "t": 12}
_CURRENCY = (
    r"[A-Z]{0,3}[$£¥\u20a0-\u20c0฿元円원]|zł|Kč|kr\.?|Rs\.?|Rp|Fr\.?|Ft|TL|RM|lei"
    "|USD[TC]?|EUR|GB[PXp]|JPY|CHF|CAD|AUD|NZD|CN[YH]|RMB|HKD|SGD|INR|KRW|TWD|THB|IDR|MYR|PHP|VND"
    "|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|ILS|AED|SAR|ZAR|BRL|MXN|ARS|CLP|COP|BTC|XBT|ETH"
)
_SIGN = r"[-+\u2212\u2013]"
_SPACERS = r"\s'\u2019"
_NUMBER = re.compile(
    rf"""(?:'|="(?=.*"$))?  # how spreadsheets keep a number as text
    (?P<bracket>\()?(?P<sign>{_SIGN})?\s*(?P<before>{_CURRENCY})?\s*(?(sign)|(?P<late>{_SIGN})?)
    (?P<body>[.,]?0(?:[0.,{_SPACERS}]*[0.,])?)
    (?:[eE](?P<exponent>[-+]?0{{1,3}})|\s*(?P<power>(?ai:{"|".join(_POWERS)})))?
    \s*(?P<after>{_CURRENCY})?(?(bracket)\))"?""",
    re.VERBOSE,
)
# For each decimal mark: digits that are not grouped, or are in threes, or the Indian way.
_BODIES = {
    mark: re.compile(
        rf"(?:0*|0{{1,3}}([{other}{_SPACERS}])000(?:\1[0]{{3}})*|00?(?:[{other}]00)+[{other}]000)"
        rf"(?:[{mark}]0*)?"
    )
    for mark, other in (".,", ",.")
}
_SURE_POINT = r"\.(\d{0,2}|\d{4,})$|^0\.|\d{4}\."


@dataclass(frozen=True)
class Numbers:
    columns: dict[str, Floats]  # NaN only where the cell was empty or a null word
    description: str  # such as "decimal comma"


@dataclass(frozen=True)
class _Form:
    """The cells of a column that are written alike."""

    column: str
    cells: Cells  # the whole column
    shape: Shape
    match: re.Match[str]
    marks: str  # the decimal marks with which these cells are numbers

    @property
    def row(self) -> int:
        return int(self.shape.rows[0])

    @property
    def doubtful(self) -> str:
        """The mark, if it could be a decimal one or stand between thousands."""
        found = [mark for mark in _MARKS if mark in self.match["body"]]
        return found[0] if found and len(self.marks) > 1 else ""

    def __str__(self) -> str:
        return f"the {self.column} {shown(self.cells, self.row)}"


def parse_numbers(
    columns: Mapping[str, Cells], *, decimal: str | None = None, separator: str | None = None
) -> Numbers:
    """Read text or numbers, keyed by our names ("open", "volume"). A fault is a RowError.

    `separator` is the one between the file's fields, or None where there is none (JSON, frames).
    """
    values = {name: as_floats(cells) for name, cells in columns.items() if is_numeric(cells)}
    written = {name: cells for name, cells in columns.items() if name not in values}
    # A text file's column comes as numbers only where its first rows have a sure decimal point.
    if separator and values and decimal == ",":
        name = next(iter(values))
        raise RowError(
            first(values[name] % 1 != 0) or 0,
            f"the {name} has a decimal point, not the comma that --decimal ',' asks for. "
            "Correct the flag.",
        )
    if not written:
        description = _MARKS["."] if separator else "stored as numbers"
    elif (clean := _read_clean(written, decimal, separator)) is not None:
        values |= clean
        description = _MARKS["."]
    else:
        forms = [form for name, cells in written.items() for form in _forms(name, cells)]
        _require_one_currency(forms)
        mark = _choose_mark(forms, decimal, separator)
        values |= {name: np.full(len(cells), np.nan) for name, cells in written.items()}
        for form in forms:
            values[form.column][form.shape.rows] = _convert(form, mark)
        description = _describe(forms, mark)
    for name, cells in written.items():
        if (row := first(np.isinf(values[name]))) is not None:
            raise _not_a_number(name, cells, row)
    return Numbers({name: values[name] for name in columns}, description)


def is_blank(cells: Cells) -> Flags:
    """Which cells are null, NaN, empty, a null word or a dash."""
    if is_text(cells):
        words = pa.array(NULL_WORDS, pa.large_string())
        return np.asarray(pc.is_in(pc.ascii_lower(as_text(cells)), words), dtype=np.bool_)
    return np.asarray(pc.is_null(cells, nan_is_null=True), dtype=np.bool_)


def without_words(cells: Cells) -> Cells:
    """Cells with no digit, such as `abc`, are emptied. A repair then drops their bars."""
    if not is_text(cells):
        return cells
    text = as_text(cells)
    return pc.if_else(pc.match_substring_regex(text, r"\d"), text, pa.scalar("", text.type))


def looks_like_number(cell: str) -> bool:
    """Whether one cell is a number in some convention."""
    return _match(re.sub("[1-9]", "0", cell.strip())) is not None


def _read_clean(
    columns: Mapping[str, Cells], decimal: str | None, separator: str | None
) -> dict[str, Floats] | None:
    """The quick way, for plain numbers whose point is not in doubt."""
    if decimal == "," or not all(map(is_text, columns.values())):
        return None
    if decimal is None and separator not in (",", None):
        heads = (pc.match_substring_regex(cells[:200], _SURE_POINT) for cells in columns.values())
        if not any(pc.any(head).as_py() for head in heads):
            return None
    values = {}
    for name, cells in columns.items():
        # Arrow rounds correctly, where some versions of pandas are off in the last digit.
        if (floats := try_cast(cells, pa.float64())) is None:
            return None
        values[name] = as_floats(floats)
    return values


def _match(shape: str) -> tuple[re.Match[str], str] | None:
    """The parts of a number, and the decimal marks that it allows."""
    if len(shape) > MAX_LENGTH or not (match := _NUMBER.fullmatch(shape)):
        return None
    marks = "".join(mark for mark, body in _BODIES.items() if body.fullmatch(match["body"]))
    return (match, marks) if marks else None


def _forms(column: str, cells: Cells) -> Iterator[_Form]:
    for shape in shapes(as_text(cells)):
        if shape.text.lower() in NULL_WORDS:
            continue
        if not (found := _match(shape.text)):
            raise _not_a_number(column, cells, int(shape.rows[0]))
        form = _Form(column, cells, shape, *found)
        if not form.doubtful:
            yield form
            continue
        # Nobody writes thousands as 0,123 or as 1,234e5.
        sure = shape.part(form.match.span("body"))[:, 0] == ord("0")
        sure |= bool(form.match["exponent"])
        for chosen, marks in ((sure, form.doubtful), (~sure, form.marks)):
            if chosen.any():
                part = Shape(shape.text, shape.rows[chosen], shape.bytes[chosen])
                yield replace(form, shape=part, marks=marks)


def _not_a_number(column: str, cells: Cells, row: int) -> RowError:
    cell = shown(cells, row)
    droppable = column in PRICES and not re.search(r"\d", cell)
    remedy = ", or use --repair, which drops the bar" if droppable else ""
    return RowError(row, f"the {column} {cell} is not a number. Write it like 1234.5{remedy}.")


def _require_one_currency(forms: list[_Form]) -> None:
    seen: dict[str, tuple[str, _Form]] = {}
    for form in forms:
        if currency := form.match["before"] or form.match["after"]:
            usual, example = seen.setdefault(form.column, (currency, form))
            if currency != usual:
                raise RowError(
                    form.row, f"{form} is not in the currency of {example}. Use one currency."
                )


def _choose_mark(forms: list[_Form], decimal: str | None, separator: str | None) -> str:
    """The decimal mark of all the columns."""
    sure = [form for form in forms if len(form.marks) == 1]
    if decimal or sure:
        # The mark of most cells, so that the message points at the odd one.
        mark = decimal or max(
            _MARKS, key=lambda mark: sum(len(f.shape.rows) for f in sure if f.marks == mark)
        )
        odd = min((f for f in sure if f.marks != mark), key=lambda f: f.row, default=None)
        if odd is None:
            return mark
        if decimal:
            fault = f"which --decimal '{mark}' asks for. Correct the flag or the cell."
        else:
            example = next(form for form in sure if form.marks == mark)
            fault = f"which {example} has. Write all numbers alike."
        raise RowError(odd.row, f"{odd} is not a number with a {_MARKS[mark]}, {fault}")
    doubtful = [form for form in forms if form.doubtful]
    deciding = [form for form in doubtful if form.column != "volume"] or doubtful
    if not deciding:
        return "."
    if all(form.doubtful == "." for form in deciding) and _expects_point(forms, separator):
        return "."
    form = deciding[0]
    raise RowError(
        form.row,
        f"{form} could have three decimals or a separator of thousands, and no other number "
        "settles it. Name the decimal mark with --decimal '.' or --decimal ','.",
    )


def _expects_point(forms: list[_Form], separator: str | None) -> bool:
    """Whether 1.234 has decimals in such a file. Where commas are decimal, fields end in `;`."""
    if separator in (",", None):
        return True
    # Tabs are used either way, but a file that writes 1234 does not set thousands apart.
    return separator != ";" and any(form.match["body"].startswith("0000") for form in forms)


def _convert(form: _Form, mark: str) -> Floats:
    """The cells rewritten as plain numbers for Arrow, so that 105.76K too is rounded once."""
    match, shape = form.match, form.shape
    count = len(shape.rows)

    def repeated(text: str) -> NDArray[np.uint8]:
        return np.broadcast_to(np.frombuffer(text.encode(), np.uint8), (count, len(text)))

    negative = match["bracket"] or (match["sign"] or match["late"] or "+") != "+"
    parts = [repeated("-0" if negative else "0")]
    for place, character in enumerate(match["body"], match.start("body")):
        if character == "0":
            parts.append(shape.part((place, place + 1)))
        elif character == mark:
            parts.append(repeated("."))
    if match["exponent"]:
        parts += [repeated("e"), shape.part(match.span("exponent"))]
    elif match["power"]:
        parts.append(repeated(f"e{_POWERS[match['power'].lower()]}"))
    content = np.ascontiguousarray(np.hstack(parts))
    offsets = np.arange(count + 1, dtype=np.int64) * content.shape[1]
    return as_floats(
        pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(content))
    )


def _describe(forms: list[_Form], mark: str) -> str:
    traits = {
        _MARKS[mark]: True,
        "thousands separators": any(set(form.match["body"]) - {"0", mark} for form in forms),
        "currency signs": any(form.match["before"] or form.match["after"] for form in forms),
        "K, M and B written out": any(form.match["power"] for form in forms),
    }
    return ", ".join(trait for trait, present in traits.items() if present)
