"""The spellings of numbers: 1234.5, 1,234.5, 1.234,5, 1 234,5, $12, 12%, 70 kg, 4/5 or <0.5."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from ordsvm._columns.formats.cells import (
    Cells,
    Mask,
    Readings,
    best_styles,
    groups_of,
    matches,
    rewritten,
)
from ordsvm._columns.formats.format import is_denominator
from ordsvm._errors import InputError
from ordsvm._io.buffers import first_bytes
from ordsvm._io.text import MISSING_NUMBER_WORDS, quoted
from ordsvm._records import Floats

# These three are keyed by the decimal mark.
_THOUSANDS_MARKS = {".": "[, '’]", ",": "[. '’]"}
_WHOLE_PARTS = {
    ".": r"\d+|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3}",  # the last is India's 12,34,567
    ",": r"\d+|[1-9]\d{0,2}([. '’]\d{3})+",
}
GRAMMARS = {
    point: rf"^[+-]?(({whole})([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?$"
    for point, whole in _WHOLE_PARTS.items()
}
_CAN_START_NUMBER = np.array([chr(byte) in "-0123456789" for byte in range(256)])
# Only a currency may come first, since "Room 12" is a name.
_CURRENCY = r"[a-z]{0,2}\p{Sc}|%|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|zar|kr|rs|rp"
_AMOUNT = (
    rf"^(?P<bound>[<>≤≥]=?)? ?(?P<minus>[+-]?)(?:(?P<before>{_CURRENCY})\.? ?)?"
    r"(?P<number>[+-]?[\d.,](?:[\d., '’]*[\d.,])?(?:e[+-]?\d+)?)(?P<plus>\+)? ?"
    r"(?P<after>%|/[1-9]\d?|/100|[\pL\p{Sc}°‰/](?:[\pL°/.·^ ]{0,14}[\pL°.][23]?)?)?$"
)


class Amounts(NamedTuple):
    """The number and unit in each spelling. A bound such as <0.5 or 20+ counts as its number."""

    readings: Readings  # by decimal mark
    units: pa.DictionaryArray  # "" for none
    is_bound: Mask

    @property
    def is_bare(self) -> Mask:
        """Which spellings are no bound, and have at most a sign of currency or percent."""
        return self.has_unit(lambda unit: unit in ("", "%") or is_currency(unit)) & ~self.is_bound

    @property
    def likeliest_values(self) -> Floats:
        """The values under the decimal mark that can read the most spellings."""
        return self.readings[best_styles(self.readings)[0]]

    def has_unit(self, is_chosen: Callable[[str], bool]) -> Mask:
        chosen = np.array([*map(is_chosen, self.units.dictionary.to_pylist())], bool)
        return np.asarray(chosen[self.units.indices])

    def rows_by_unit(self, cells: Cells, values: Floats) -> Counter[str]:
        """How many of the rows with a value have each unit. A bare zero suits every unit."""
        shows_unit = ~np.isnan(values) & ((values != 0) | self.has_unit(bool))
        n_rows = np.bincount(self.units.indices, cells.counts * shows_unit).tolist()
        units = self.units.dictionary.to_pylist()
        return Counter({unit: count for unit, count in zip(units, n_rows, strict=True) if count})

    def are_ratings(self, cells: Cells, values: Floats) -> Mask:
        """Which spellings are such as 3.8/5: nearly all share a denominator, and none passes it.

        Fractions such as 3/16 and 5/32, or blood pressures such as 120/80, are not.
        """
        by_unit = self.rows_by_unit(cells, values)
        n_rows = {unit: count for unit, count in by_unit.items() if is_denominator(unit)}
        if n_rows:
            commonest = max(n_rows, key=n_rows.__getitem__)
            is_rating = self.has_unit(lambda unit: unit == commonest) & ~self.is_bound
            n_within = cells.counts[is_rating & (values <= int(commonest[1:]))].sum()
            if n_within >= 0.9 * sum(n_rows.values()):
                return is_rating
        return np.zeros(len(values), bool)


def is_currency(unit: str) -> bool:
    return len(unit) == 1 and unicodedata.category(unit) == "Sc"


def plain_numbers(cells: Cells) -> Floats | None:
    """Each row's value, if the column's type is numeric or its text is as programs write it."""
    column = cells.series
    if column.dtype.kind == "c":
        raise InputError(f"Column {quoted(cells.name)} holds complex numbers.")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return np.asarray(column.values, dtype=float)
    if is_numeric_dtype(column.dtype) and not is_bool_dtype(column.dtype):
        return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
    with suppress(pa.ArrowInvalid):
        _floats(cells.text[:100])  # Arrow is slow to fail on a whole column of words
        return _floats(cells.text)
    return None


def plain_numbers_with_gaps(cells: Cells) -> Floats | None:
    """Each row's value, if it is as programs write it, or missing as in an empty cell or NA."""
    if not cells.is_text:
        return None
    with suppress(pa.ArrowInvalid):
        for texts in cells.text[:100].fill_null(""), cells.text.fill_null(""):
            is_number = _CAN_START_NUMBER[first_bytes(texts, if_empty=" ")]
            gaps = texts.filter(~is_number).unique().to_pylist()
            if not all(gap.lower() in MISSING_NUMBER_WORDS for gap in gaps):
                return None
            numbers = _floats(texts.filter(is_number))
        if np.isfinite(numbers).all():  # Arrow also reads words such as -inf.
            values = np.full(len(is_number), np.nan)
            values[is_number] = numbers
            return values
    return None


def amounts_of(cells: Cells) -> Amounts:
    """Split each spelling into a number and a unit, and read the number with each decimal mark."""
    numbers = pc.replace_substring(cells.spellings, "\N{MINUS SIGN}", "-")
    units, is_bound = pa.repeat("", len(numbers)), np.zeros(len(numbers), bool)
    if (matches(numbers, r"[^\d., '’-]") & cells.match(r"\d") & cells.is_filled).any():
        # Accountants write a negative amount in brackets. But a bare (1) is more often a label.
        numbers = pc.replace_substring_regex(numbers, r"^\((.*[.,%\p{Sc}].*)\)$", r"-\1")
        numbers = pc.replace_substring_regex(numbers, r"(/| out of) ?(\d+)( stars)?$", r"/\2")
        parts = groups_of(numbers, _AMOUNT)
        numbers, written = _joined(parts, "minus", "number"), _joined(parts, "before", "after")
        units = rewritten(written, r"^(\pL\pL+?)s?\.?$", r"\1")  # Make them singular.
        is_bound = matches(_joined(parts, "bound", "plus"), ".")
    readings = {}
    for point, grammar in GRAMMARS.items():
        fitting = pc.if_else(matches(numbers, grammar), numbers, None)
        bare = pc.replace_substring_regex(fitting, _THOUSANDS_MARKS[point] + r"|^\+", "")
        readings[point] = _floats(pc.replace_substring(bare, point, "."))
    if cells.series.dtype == object:
        # A sheet can hold true numbers among texts, and no decimal mark applies to those.
        typed_numbers = cells.codes[
            [isinstance(cell, float | Decimal) for cell in cells.series.tolist()]
        ]
        readings[","] = readings[","].copy()
        readings[","][typed_numbers] = readings["."][typed_numbers]
    return Amounts(readings, units.dictionary_encode(), is_bound)


def _joined(parts: dict[str, pa.Array], first: str, second: str) -> pa.Array:
    return pc.binary_join_element_wise(
        parts[first], parts[second], pa.scalar("", parts[first].type)
    )


def _floats(cells: pa.Array) -> Floats:
    return np.asarray(cells.cast(pa.float64()), dtype=np.float64)
