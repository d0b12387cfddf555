"""Dates and times of day as people and programs write them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from ohlcv.candles import Flags, Integers
from ohlcv.readers.cells import MAX_LENGTH, NULL_WORDS, Cells, RowError, Shape, first, shapes, shown
from ohlcv.timeframes import DAY, HOUR, MINUTE, SECOND

FIRST_YEAR, LAST_YEAR = 1700, 2200  # well within what 64 bits of nanoseconds hold

# English, German, French, Spanish, Italian, Portuguese and Dutch. Three letters or more will do.
_MONTHS = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
)

# These match shapes, in which every digit is a 0.
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s*)?"
_NAME = r"(?P<name>[^\W\d_]{3,})\.?"
_DAY = r"(?P<day>00?)(?:st|nd|rd|th)?"
_YEAR = r"'?(?P<year>0000|00)"
_GAP = r"[-/.,\s]*"
_CLOCK = (
    r"(?P<hour>00?)(?:(?P<colon>[:.h-]?)(?P<minute>00)"
    r"(?:(?P=colon)(?P<second>00)(?:[.,:](?P<fraction>0{1,9})0*)?)?|(?=\s*[ap]\.?m))"
    r"(?:\s*(?P<half>[ap])\.?m\b\.?)?"
)
_ZONE = (
    r"(?:\s*(?:(?:UTC|GMT)?\s*(?P<sign>[-+\u2212])(?P<hours>00?)(?::?(?P<minutes>00))?"
    r"(?:\s*(?:\(.*\)|\[.*\]|[a-z]{3,4}))?"
    r"|\(?(?P<zone>[a-z]{1,4}|[a-z]+(?:/[a-z_-]+)+)\)?))?"
)
_DATES = (
    r"(?P<year>0000)[-/.\s年]\s?(?P<month>00?)[-/.\s月]\s?(?P<day>00?)[.日]?",
    r"(?P<year>0000)(?P<month>00)(?P<day>00)",
    rf"(?P<left>00?)(?P<mark>[-/.\s])\s?(?P<right>00?)(?P=mark)\s?{_YEAR}\.?",
    rf"{_NAME}{_GAP}{_DAY}[-/.,\s]+{_YEAR}",
    rf"{_DAY}{_GAP}(?:of |de )?{_NAME}{_GAP}(?:de )?{_YEAR}",
    rf"(?P<year>0000){_GAP}{_NAME}{_GAP}{_DAY}",
)
_LAYOUTS = (
    *(
        rf"'?{_WEEKDAY}{date}(?:(?:[T_:-]|[,;]?\s+(?:at |- )?|,){_CLOCK}|(?!-)){_ZONE}"
        for date in _DATES
    ),
    rf"{_DATES[1]}(?=0000){_CLOCK}{_ZONE}",
    rf"{_WEEKDAY}{_NAME}\s+{_DAY}\s+{_CLOCK}{_ZONE}\s+(?P<year>0000)",  # as C writes it
    r"(?P<year>0000)[-/](?P<month>00)",
    rf"{_NAME}{_GAP}(?P<year>0000)",
)
_TIME_OF_DAY = (_CLOCK + _ZONE,)


@dataclass(frozen=True)
class WallTimes:
    """Times as a clock showed them, and what the cells say about that clock."""

    times: Integers
    description: str
    offsets: Integers | int = 0  # ahead of UTC
    zoned: Flags | bool = False  # whether the offset is known
    zones: dict[str, Integers] = field(default_factory=dict)  # the rows that name each zone


def read_dates(text: pa.Array, dates: str | None) -> WallTimes:
    """Dates, with or without a time of day. `dates` says whether the day or the month is first."""
    fields = _Fields(text, _LAYOUTS, "a date such as 2024-12-10 or 2024-12-10T17:00:00Z")
    year, month, day = (fields.numbers[name] for name in ("year", "month", "day"))
    description = "month names" if fields.flags["name"].any() else "year first"
    short = fields.flags["short year"]
    full_year = np.where(short, full_years(year), year)
    if (open_order := fields.flags["left"]).any():
        if (row := first(open_order != open_order[0])) is not None:
            # A spreadsheet leaves this when it swaps day and month in the dates where it can.
            raise RowError(
                row,
                f"cannot read the time {shown(text, row)} in a column that begins with "
                f"{shown(text, 0)}. Write all times alike.",
            )
        left, right = fields.numbers["left"], fields.numbers["right"]
        if dates == "year-first" and short.all():
            return fields.wall(calendar_days(full_years(left), right, year, text), "year first")
        dates = None if dates == "year-first" else dates  # then it is meant for another file
        if not dates and short.all():
            _refuse_year_first(text, left, right, year)
        order = _choose_order(text, left, right, dates, bool(fields.flags["dotted"].all()))
        day, month = (left, right) if order == "day-first" else (right, left)
        description = order.replace("-", " ")
    if short.any():
        description += f", two-digit years as {full_year.min()} to {full_year.max()}"
    return fields.wall(calendar_days(full_year, month, day, text), description)


def full_years(two_digits: Integers) -> Integers:
    """Bars are from the past, so 68 is 1968."""
    latest = datetime.now(UTC).year + 1
    return latest - (latest - two_digits) % 100


def read_times_of_day(text: pa.Array) -> WallTimes:
    return _Fields(text, _TIME_OF_DAY, "a time of day such as 17:00:00").wall(0, "")


def is_date(cell: str) -> bool:
    return _match(re.sub("[1-9]", "0", cell), _LAYOUTS) is not None


def is_time_of_day(cell: str) -> bool:
    match = _match(re.sub("[1-9]", "0", cell), _TIME_OF_DAY)
    return match is not None and bool(match["half"] or match["colon"] == ":")


def calendar_days(year: Integers, month: Integers, day: Integers, cells: Cells) -> Integers:
    """The midnight at which each date begins."""
    if (row := first((year < FIRST_YEAR) | (year > LAST_YEAR))) is not None:
        raise out_of_range(cells, row)
    months = np.arange(f"{FIRST_YEAR}-01", f"{LAST_YEAR + 1}-02", dtype="datetime64[M]")
    starts = months.astype("datetime64[D]").astype(np.int64)
    place = (year - FIRST_YEAR) * 12 + month.clip(1, 12) - 1
    days: Integers = starts[place] + day - 1
    wrong = (month < 1) | (month > 12) | (day < 1) | (days >= starts[place + 1])
    if (row := first(wrong)) is not None:
        raise unreadable(cells, row, "there is no such date. Correct or remove the row")
    return days * DAY


def unreadable(cells: Cells, row: int, cause: str) -> RowError:
    return RowError(row, f"cannot read the time {shown(cells, row)}: {cause}.")


def out_of_range(cells: Cells, row: int) -> RowError:
    cause = f"it is not in the years {FIRST_YEAR} to {LAST_YEAR}. Correct or remove the row"
    return unreadable(cells, row, cause)


def missing(row: int) -> RowError:
    return RowError(row, "the time is missing. Fill it in or remove the row.")


class _Fields:
    """The parts of every cell. A part that a cell lacks is 0."""

    def __init__(self, text: pa.Array, layouts: tuple[str, ...], example: str) -> None:
        self.text = text
        self.numbers: dict[str, Integers] = defaultdict(lambda: np.zeros(len(text), np.int64))
        self.flags: dict[str, Flags] = defaultdict(lambda: np.zeros(len(text), np.bool_))
        self.zones: dict[str, list[Integers]] = defaultdict(list)
        for shape in shapes(text):
            if shape.text.lower() in NULL_WORDS:
                raise missing(int(shape.rows[0]))
            if not (match := _match(shape.text, layouts)):
                raise unreadable(text, int(shape.rows[0]), f"it is not {example}")
            self._add(shape, match)

    def _add(self, shape: Shape, match: re.Match[str]) -> None:
        rows = shape.rows
        parts = {name: part for name, part in match.groupdict().items() if part}
        for name, part in parts.items():
            self.flags[name][rows] = True
            if part.startswith("0"):
                scale = 10 ** (9 - len(part)) if name == "fraction" else 1
                self.numbers[name][rows] = shape.integers(match.span(name)) * scale
        if "name" in parts:
            self.numbers["month"][rows] = _month(parts["name"])
        if "day" not in parts:
            self.numbers["day"][rows] = 1
        if "zone" in parts:
            self.zones[parts["zone"]].append(rows)
        self.flags["short year"][rows] = parts.get("year") == "00"
        self.flags["dotted"][rows] = parts.get("mark") == "."
        self.flags["afternoon"][rows] = parts.get("half") in ("p", "P")
        self.flags["west"][rows] = parts.get("sign", "+") != "+"

    def wall(self, midnights: Integers | int, description: str) -> WallTimes:
        numbers, flags = self.numbers, self.flags
        hour, minute, second = numbers["hour"], numbers["minute"], numbers["second"]
        # 13:00 PM says the same thing twice, but 13:00 AM and 0:30 PM contradict themselves.
        wrong = flags["half"] & np.where(flags["afternoon"], hour == 0, hour > 12)
        wrong |= (hour > 24) | (minute > 59) | (second > 59)
        hour = np.where(flags["half"], hour % 12 + 12 * flags["afternoon"], hour)
        clock = hour * HOUR + minute * MINUTE + second * SECOND + numbers["fraction"]
        wrong |= (clock > DAY) | (numbers["hours"] > 14) | (numbers["minutes"] > 59)
        if (row := first(wrong)) is not None:
            cause = "there is no such time of day or offset. Correct or remove the row"
            raise unreadable(self.text, row, cause)
        offsets = numbers["hours"] * HOUR + numbers["minutes"] * MINUTE
        return WallTimes(
            midnights + clock,
            description,
            np.where(flags["west"], -offsets, offsets),
            flags["sign"],
            {name: np.sort(np.concatenate(rows)) for name, rows in self.zones.items()},
        )


def _match(shape: str, layouts: tuple[str, ...]) -> re.Match[str] | None:
    if len(shape) <= MAX_LENGTH:
        for layout in layouts:
            match = re.fullmatch(layout, shape, re.IGNORECASE)
            if match and ("name" not in match.groupdict() or _month(match["name"])):
                return match
    return None


def _month(name: str) -> int:
    """The month's number, or 0 unless the name fits just one."""
    start = f" {name.lower()}"
    found = [number for number, names in enumerate(_MONTHS, 1) if start in f" {names}"]
    return found[0] if len(found) == 1 else 0


def _choose_order(
    text: pa.Array, left: Integers, right: Integers, dates: str | None, dotted: bool
) -> str:
    proofs = {"day-first": (left > 12) & (right <= 12), "month-first": (right > 12) & (left <= 12)}
    if dates or any(rows.any() for rows in proofs.values()):
        order = dates or max(proofs, key=lambda order: int(proofs[order].sum()))
        other = "month-first" if order == "day-first" else "day-first"
        if (row := first(proofs[other])) is None:
            return order
        if dates:
            fault = f"--dates says {order}. Correct the flag or the row."
        else:
            example = int(proofs[order].argmax())
            fault = (
                f"{shown(text, example)} in bar {example + 1:,} can only be {order}. "
                "Write all dates alike."
            )
        raise RowError(row, f"the date {shown(text, row)} can only be {other}, but {fault}")
    # Dates that are wrong either way are left for the calendar to refuse.
    row = first((left != right) & (left <= 12))
    if dotted or row is None:
        return "day-first"
    raise RowError(
        row,
        f"the date {shown(text, row)} is ambiguous: no day in the column is above 12, so day and "
        "month cannot be told apart. Say which with --dates day-first or --dates month-first.",
    )


def _refuse_year_first(text: pa.Array, left: Integers, right: Integers, last: Integers) -> None:
    """24/03/10, 24/03/11 and 24/03/12 are more likely three days than three years."""
    if right.max() > 12 or last.min() < 1 or last.max() > 31:
        return
    if np.count_nonzero(np.diff(last)) > np.count_nonzero(np.diff(left) | np.diff(right)):
        raise RowError(
            0,
            f"the date {shown(text, 0)} is ambiguous: it may begin with its year. Say which with "
            "--dates year-first, day-first or month-first.",
        )
