"""Columns of dates such as 2024-03-05 14:30, 5/3/2024, 5. März 24 or 2024年3月5日."""

import re
from collections import Counter
from contextlib import suppress
from datetime import date, datetime
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ordsvm._columns.formats.amounts import plain_numbers
from ordsvm._columns.formats.cells import (
    Cells,
    Mask,
    Parser,
    Readings,
    best_styles,
    chosen_style,
    groups_of,
    matches,
    rewritten,
)
from ordsvm._columns.formats.format import DATE_ORDERS, USUAL_CENTURY, Format
from ordsvm._columns.values import Dates, iso_date
from ordsvm._errors import InputError
from ordsvm._io.text import tidy
from ordsvm._records import Floats
from ordsvm._warning import warn

_UNMISTAKABLE = r"\d{4}[-/.] ?\d+[-/.] ?\d|\d[-/.] ?\d+[-/.] ?\d{4}|\pL{3}|q[1-4]|[年년]"
_UNIX_TIME = r"^-?\d{9,19}(\.\d+)?$|^\d\.?\d*e\+(09|1\d)$|^0(\.0)?$"
# A spreadsheet counts days since 1899. Smaller counts could be R's or SAS's, which start later.
_SERIAL, _SERIAL_OF_1970 = r"^[3-7]\d{4}(\.\d+)?$", 25_569
_SHORT_NUMBER = r"^[+-]?\d{0,7}([.,]\d*)?%?$"
_NO_DATE = r"^0000-00-00( 00:00:00)?$"  # how MySQL writes a missing date
_ISO = re.compile(r"[1-9]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?")
_ORDER_ADVICE = (
    'Give the order with --date-order dmy, mdy or ymd (Python: reading={"date_order": "dmy"}).'
)

_LANGUAGES = "de fr es it pt nl sv da nb fi pl cs sk sl hr hu ro bg ru uk el tr id ca lt lv et he"
_MONTHS = "january february march april may june july august september october november december"
_ENGLISH_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_HOURS_AHEAD_OF_UTC = (
    {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
    | {"bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3}
    | {"aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
)

_NAME = r"\pL[\pL\pM]{2,11}"
_MONTH = rf"(?:(0?[1-9]|1[0-2])/|({_NAME})\.?[-/ ]'?)"
# Each rewrite brings a spelling nearer to _DATE. A "~" marks a year that is known to come first.
_REWRITES = {
    r"^(mon|tue|wed|thu|fri|sat|sun)(s?day|nesday|rsday|urday|s|rs?)?[.,]* +": "",
    r" ?\([\pL ]+\)| ?(星期|周)\pL| (uhr|года)\b": "",
    r"(\d)(?:st|nd|rd|th|er)\b": r"\1",
    r" (of|del?|at|um|à|a las) ": " ",
    r"(\d) ?[гr]\.?(,| |$)": r"\1\2",
    r"^(\d+) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일号] ?": r"~\1-\2-\3 ",
    r"^(\d+) ?[年년] ?(\d+) ?[月월]$": r"~\1-\2-1",
    r"(?:上午|午前|오전) ?([\d:]+)": r"\1 am",
    r"(?:下午|午後|오후) ?([\d:]+)": r"\1 pm",
    r"^(\pL{3} +\d\d?) (\d\d:\d\d:\d\d.*) (\d{4})$": r"\1 \3 \2",  # Unix's and Java's
    r"^(\d\d?)([a-z]{3})(\d\d)": r"\1 \2 \3",  # SAS's 05MAR2024
    r"^(19\d\d|20\d\d)(\d\d)(\d\d)(\.0)?$": r"\1-\2-\3",
    r"^((?:19|20)\d\d)([01]\d)([0-3]\d)t?(\d\d)(\d\d)(\d\d)z?$": r"\1-\2-\3 \4:\5:\6",
    # A month or a quarter stands for its first day.
    r"^q([1-4])[-/ ]?(\d{4})$": r"\2q\1",
    **{rf"^(\d{{4}})[-/ ]?q{n + 1}$": rf"\1-{3 * n + 1}" for n in range(4)},
    rf"^{_MONTH}(\d\d)$": r"~\3-\1\2-1",
    rf"^(\d{{4}})[-/ ](\d\d?|{_NAME})$": r"\1-\2-1",
    rf"^(\d\d?|{_NAME})(?:[-/]|[.,]? )'?(\d{{4}})$": r"\2-\1-1",
}
_NEEDS_NO_REWRITE = r"^\d+[-/.]\d+[-/.]\d+([t ][\d:.+-]+ ?([ap]m|z)?)?$"
_DATE = (
    rf"^(?:(?P<weekday>\pL[\pL-]+)[.,]* +)??(?P<first>~?\d{{4}}|~?\d\d?|{_NAME})[-/., ]+"
    rf"(?P<second>\d\d?|{_NAME})[-/., ]+(?P<third>\d{{4}}|\d\d?)\.?"
    r"(?:[t ,:]+(?P<hour>\d\d?)[:.h](?P<minute>[0-5]\d)(?:[:.](?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r" *(?:(?P<half>[ap])\.? ?m\.?)? *(?P<zone>[a-z]{1,5})?"
    r"(?: ?(?P<zone_sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?)? ?$"
)


def _holds(cells: Cells) -> bool:
    """Whether most cells are plainly dates or, in forms that codes share (1.2.10), all are."""
    if cells.series.dtype.kind == "M":
        return True
    if (numbers := cells.derived(plain_numbers)) is not None:
        if not _could_be_packed_dates(numbers):
            return False
    elif cells.derived(iso_days) is not None:
        return True
    elif len(cells.series) > 200:
        sample = cells.sample(200)
        if sample.is_filled.sum() >= 20 and not _is_date(sample).any():
            return False  # This spares trying every cell.
    if not (is_date := _is_date(cells)).any():
        return False

    is_filled = _is_filled(cells)
    is_date &= ~cells.match(r"^\d+\.\d+ ?/ ?\d+$")  # 7.5/10 is a rating
    if cells.match(r"^\d\d?/\d\d$")[is_filled].all():
        # 11/22 is a month, but 7/10 and 3/16 could be fractions, which share a few denominators.
        n_years = len(pc.utf8_slice_codeunits(cells.spellings.filter(is_filled), -2).unique())
        is_date &= n_years >= (2 if cells.match("^0").any() else 5)
    n_unmistakable = cells.counts[is_date & cells.match(_UNMISTAKABLE)].sum()
    are_enough = is_date[is_filled].all() or 2 * n_unmistakable >= cells.counts[is_filled].sum()
    return bool(is_date.any() and are_enough)


def _could_be_packed_dates(numbers: Floats) -> bool:
    """Whether the numbers look like 20240305. A few amounts could do so by chance."""
    if (numbers[:100] < 19e6).any():
        return False
    return bool((np.abs(numbers - 20e6) < 1e6).sum() >= min(5, len(numbers)))


def _is_date(cells: Cells) -> Mask:
    """For each spelling, whether it is a date under some order of day, month and year."""
    # Compiling the patterns of dates takes longer than reading a column of numbers.
    if not (cells.match(r"\d") & ~cells.match(_SHORT_NUMBER)).any():
        return np.zeros(len(cells.spellings), bool)
    return np.asarray(np.isfinite([*cells.derived(_usual_readings).values()]).sum(axis=0) > 0)


def _is_filled(cells: Cells) -> Mask:
    return cells.is_filled & ~cells.match(_NO_DATE)


def _usual_readings(cells: Cells) -> Readings:
    return cells.derived(_written_dates).days(USUAL_CENTURY)


def iso_days(cells: Cells) -> Floats | None:
    """Each row's day, if the column's type is that of dates or its text is as programs write it."""
    if isinstance(cells.series.dtype, np.dtype) and cells.series.dtype.kind == "M":
        return _days_of(cells.series.to_numpy())
    with suppress(pa.ArrowInvalid):
        _moments(cells.text[:100])  # Arrow is slow to fail on a whole column
        if pc.any(pc.starts_with(cells.text, "0")).as_py() is False:
            days = _days_of(np.asarray(_moments(cells.text)))
            return None if np.isnan(days).all() else days
    return None


def _moments(texts: pa.Array) -> pa.Array:
    """The times that ISO texts spell. An empty text gives a null."""
    if pc.any(is_empty := pc.equal(texts, "")).as_py():
        texts = pc.if_else(is_empty, None, texts)
    return texts.cast(pa.timestamp("us"))


def _infer(cells: Cells) -> Format:
    """Find the order of day, month and year, the century of short years, and the language."""
    order = cells.table.reading.date_order
    if (days := cells.derived(iso_days)) is not None:
        return Format(style=order, century=_century_around(days))
    readings, written = cells.derived(_usual_readings), cells.derived(_written_dates)
    best = _likely_orders(readings, order)
    days = readings[order or best[0]]
    has_short_year = ~np.isnan(days) & ~cells.match(r"^[^:]*\d{4}|\d{4}$")
    century = (
        _century_of(cells, days, has_short_year) if has_short_year.any() else _century_around(days)
    )
    # If the order is in doubt, parsing refuses the column, and no warning is needed.
    if (
        has_short_year.any()
        and not order
        and len({readings[style][has_short_year][0] for style in best}) == 1
    ):
        first = iso_date(written.days(century)[best[0]][has_short_year.argmax()])
        warn(f"{cells.first(has_short_year)} has a year of two digits, and is read as {first}.")
    order = order or (best[0] if len(best) == 1 else None)
    return Format(style=order, century=century, language=written.names()[1])


def _century_of(cells: Cells, days: Floats, has_short_year: Mask) -> int:
    """The first year that two digits mean.

    Such years lie on a circle. If the column's years run through 50, the circle is cut at their
    widest gap.
    """
    years = np.unique(_years(days[has_short_year]))
    gaps = np.diff(years, append=years[0] + 100)
    if gaps.max() == 1:
        raise InputError(
            f"{cells.first(has_short_year)} has a year of two digits, and the column's years "
            "fill a whole century. Write them with four."
        )
    if gaps[-1] >= min(10, gaps.max()):
        return USUAL_CENTURY
    return int(years[gaps.argmax()] + (gaps.max() + 1) // 2) - 100


def _century_around(days: Floats) -> int:
    """A century that holds these dates, for a later table whose years have only two digits."""
    days = days[(days > -25_000) & (days < 47_000)]  # without sentinels such as 1900
    if not len(days):
        return USUAL_CENTURY
    first, last = _years(np.array([days.min(), days.max()]))
    if first >= USUAL_CENTURY and last < USUAL_CENTURY + 100:
        return USUAL_CENTURY
    return int(max((first + last) // 2 - 49, last - 99))


def _likely_orders(readings: Readings, known: str | None) -> list[str]:
    """A short year is seldom first, so that order counts only if known or if no other fits."""
    best = best_styles(readings)
    return [order for order in best if order != "ymd" or known == "ymd"] or best


def _parse(cells: Cells, known: Format) -> Dates:
    """Each row's days since 1970. A time with a zone is converted to UTC."""
    if (plain_cells := cells.table.plain_cells(cells.name)) and all(map(_is_plain, plain_cells)):
        with suppress(ValueError):
            return Dates(_days_of(np.array(plain_cells, "datetime64[us]")))
    if (days := cells.derived(iso_days)) is not None:
        return Dates(days)
    readings = cells.derived(_written_dates).days(known.century, known.language)
    if not (order := cells.table.reading.date_order):
        best = _likely_orders(readings, known.style)
        usual = known.style or ("dmy" if best == ["ymd"] else None)
        order = chosen_style(cells, readings, best, usual, iso_date, _ORDER_ADVICE)
    days = np.where(np.isnan(readings[order]), _counted_days(cells), readings[order])
    is_faulty = np.isnan(days) & _is_filled(cells)
    fits_another = np.isfinite([reading[is_faulty] for reading in readings.values()]).any()
    fault = f"is not a date with the {DATE_ORDERS[order]}" if fits_another else "is not a date"
    advice = (
        "Write it as 2024-12-31 and not as a serial number, or leave the cell empty. If it means "
        "no value, give --missing."
    )
    cells.refuse("dates", is_faulty[cells.codes], fault, advice)
    return Dates(days[cells.codes])


DATES = Parser(_parse, _holds, _infer)


def _is_plain(cell: Any) -> bool:
    """Whether NumPy can read the cell as it is."""
    if type(cell) is str:
        return bool(_ISO.fullmatch(cell))
    if type(cell) is pd.Timestamp:
        return not (cell.tzinfo or cell.nanosecond)
    return cell is None or type(cell) is date or (type(cell) is datetime and not cell.tzinfo)


def _counted_days(cells: Cells) -> Floats:
    """Read spreadsheets' serial numbers, and Unix times in the unit that their size suggests."""
    is_count = cells.match(f"{_UNIX_TIME}|{_SERIAL}")
    counts = np.asarray(pc.if_else(is_count, cells.spellings, None).cast(pa.float64()))
    unix = counts / 1000.0 ** np.digitize(np.abs(counts), [1e11, 1e14, 1e17]) / 86_400
    return np.asarray(np.where(cells.match(_SERIAL), counts - _SERIAL_OF_1970, unix))


def _days_of(moments: Any) -> Floats:
    return np.asarray((moments - np.datetime64(0, "s")) / np.timedelta64(1, "D"))


def _years(days: Floats) -> Any:
    return np.floor(days).astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970


class _WrittenDates(NamedTuple):
    """For each spelling: the parts of its date as they stand, and its time of day in days."""

    parts: dict[str, pa.Array]
    time: Floats

    def names(self, language: str | None = None) -> tuple[dict[str, int], str | None]:
        """The number of each month's name, with 0 for a weekday's, and the language that fits."""
        known = (_names_in(language) if language else {}) | _ENGLISH_MONTHS
        foreign = self._written_names() - known.keys()
        if not 0 < len(foreign) < 40:
            return known, language
        n_known = {code: len(foreign & _names_in(code).keys()) for code in _LANGUAGES.split()}
        best = [code for code, count in n_known.items() if count == max(n_known.values())]
        # Polish and Croatian, say, give one name to different months. Such a name stays unread.
        agreed = {}
        for name in foreign:
            meanings = {_names_in(code)[name] for code in best if name in _names_in(code)}
            if len(meanings) == 1:
                agreed[name] = meanings.pop()
        return known | agreed, best[0] if agreed else None

    def _written_names(self) -> set[str]:
        """The words that stand for months and weekdays, in the form that `_names_in` has."""
        texts = (
            text for key in ("first", "second") for text in self.parts[key].unique().to_pylist()
        )
        months = {text for text in texts if text[:1].isalpha()}
        return months | {f"{name}," for name in self.parts["weekday"].unique().to_pylist() if name}

    def days(self, century: int, language: str | None = None) -> Readings:
        """The days since 1970 under each order of day, month and year.

        A full year in front, or a month's name, shows the order. All readings then agree.
        """
        parts, names = self.parts, self.names(language)[0]
        first, second, third = (
            _numbers_of(parts[key], names) for key in ("first", "second", "third")
        )
        first_is_name, second_is_name = (matches(parts[key], r"\pL") for key in ("first", "second"))
        first_is_full, third_is_full = (matches(parts[key], r"\d{4}") for key in ("first", "third"))

        # An unknown word in the weekday's place gives NaN, as do the names of two months.
        weekdays = {name[:-1]: 0 for name in names if name.endswith(",")}
        zero_if_weekday = _numbers_of(parts["weekday"], {"": 0} | weekdays)
        time = np.where(first_is_name & second_is_name, np.nan, self.time + zero_if_weekday)

        year_last = _full_year(third, third_is_full, century)
        dmy = _days_since_1970(year_last, second, first)
        mdy = _days_since_1970(year_last, first, second)
        ymd = _days_since_1970(_full_year(first, first_is_full, century), second, third)
        shows_order = [
            matches(parts["first"], r"\d{4}|~"),
            first_is_name,
            second_is_name & third_is_full,
        ]
        by_order = {"dmy": dmy, "mdy": np.where(second_is_name, dmy, mdy), "ymd": ymd}
        return {
            order: np.select(shows_order, [ymd, mdy, dmy], days) + time
            for order, days in by_order.items()
        }


def _written_dates(cells: Cells) -> _WrittenDates:
    """Split each spelling into the parts of its date, and work out its time of day in UTC."""
    spellings = cells.spellings
    if not cells.match(_NEEDS_NO_REWRITE)[cells.is_filled].all():
        for pattern, replacement in _REWRITES.items():
            spellings = rewritten(spellings, pattern, replacement)
    parts = groups_of(spellings, _DATE)
    # A zone's name that is not listed leaves the time as the clock showed it.
    hour, minute, seconds, zone, zone_hour, zone_minute = (
        np.nan_to_num(_numbers_of(parts[key], _HOURS_AHEAD_OF_UTC))
        for key in ("hour", "minute", "seconds", "zone", "zone_hour", "zone_minute")
    )
    hour[hour > 24] = np.nan
    hour = np.where(matches(parts["half"], "."), hour % 12 + 12 * matches(parts["half"], "p"), hour)
    offset = np.where(matches(parts["zone_sign"], "-"), -1, 1) * (60 * zone_hour + zone_minute)
    return _WrittenDates(parts, (60 * (60 * (hour - zone) + minute - offset) + seconds) / 86_400)


@cache
def _names_in(language: str) -> dict[str, int]:
    """The number of each month's name in a language, and 0 for each weekday's.

    A weekday's name ends with a comma here, since Spanish "mar" is both a day and a month.
    """
    from babel import Locale  # It is slow to load, and English dates do without.

    def spellings(names: Any) -> list[tuple[str, int]]:
        return [
            (tidy(name).lower().removeprefix("de ").strip("."), number)
            for context in ("format", "stand-alone")
            for width in ("wide", "abbreviated")
            for number, name in names[context][width].items()
        ]

    locale = Locale(language)
    months = spellings(locale.months)
    if language == "de":
        months.append(("mrz", 3))  # Excel's own abbreviation
    # Spreadsheets cut names short in their own ways, so any unambiguous start counts too.
    starts = {(name[:length], number) for name, number in months for length in (3, 4)}
    n_meanings = Counter(start for start, _ in starts)
    shortened = {start: number for start, number in starts if n_meanings[start] == 1}
    return shortened | dict(months) | {f"{name},": 0 for name, _ in spellings(locale.days)}


def _numbers_of(texts: pa.Array, names: dict[str, int]) -> Floats:
    """The value of each number or known name. Anything else gives NaN."""
    coded = texts.dictionary_encode()
    distinct = (text.lstrip("~") for text in coded.dictionary.to_pylist())
    values = [float(text) if text[:1].isdigit() else names.get(text, np.nan) for text in distinct]
    return np.asarray(np.take(values, coded.indices.to_numpy()), dtype=float)


def _full_year(written: Floats, is_full: Mask, century: int) -> Floats:
    """Of the years before 1000 only 0001 is known, as the lowest date of many databases."""
    full = np.where((written >= 1000) | (written == 1), written, np.nan)
    return np.where(is_full, full, century + (written - century) % 100)


def _days_since_1970(year: Floats, month: Floats, day: Floats) -> Floats:
    """A date that does not exist gives NaN."""
    months = np.nan_to_num(12 * (year - 1970) + month - 1).astype(np.int64)
    start, end = (
        (months + ahead).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        for ahead in (0, 1)
    )
    exists = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(exists, start + day - 1, np.nan)
