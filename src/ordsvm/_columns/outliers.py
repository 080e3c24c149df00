"""Numbers that lie far from the rest of their column, and would squeeze the others together.

A sentinel, such as 999 or 9999-12-31, means "none" or "no end", and is read as a missing value. An
outlier, such as a slip of the decimal point, stays a number.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ordsvm._columns.values import Dates, Numbers, iso_date
from ordsvm._io.text import counted, quoted
from ordsvm._records import Floats
from ordsvm._warning import warn

NumbersOrDates = TypeVar("NumbersOrDates", bound=Numbers)

_MOST_AT_AN_END = 4
_ROWS_FOR_A_CORE = 100_000
# How far from the rest a value must lie, in widths of the rest.
_GAP_IF_USUAL, _GAP_IF_REPEATED = 3, 10
_ORDINARY_VALUES = 10  # with fewer, a far value that repeats may be one of a scale
_USUAL_NUMBER = re.compile(r"-?(9+[6-9]|8{2,}|7{2,})(\.[09]+)?|-9\.0|(32767|65535|2147483647)\.0")
_USUAL_DATE = re.compile(r"(0001|1753|1800|1900|1901|1970)-01-01|1899-12-3.|\d\d99-.*|[3-9].*")


_ROWS_FOR_A_MEDIAN = 1000
_OUTLIER_DISTANCE = 100  # from a column's median, in its median distances from it
_LEAST_GAP = 10  # times the distance of the furthest other value; a long tail has no such gap
_MOST_OUTLIER_SHARE = 0.02


def sentinel_range(sentinel: float) -> tuple[float, float]:
    """The values that count as the sentinel. Databases round a date's days in their own ways."""
    return sentinel - 1e-11 * abs(sentinel), sentinel + 1e-11 * abs(sentinel)


def without_sentinels(numbers: NumbersOrDates, sentinels: Sequence[float]) -> NumbersOrDates:
    """The numbers with each sentinel turned into a missing value."""
    if not sentinels:
        return numbers
    values, coded = numbers.values.copy(), numbers.with_codes.copy()
    for code in sentinels:
        low, high = sentinel_range(code)
        is_code = (values >= low) & (values <= high)
        if code % 1:  # a code with decimals is another number in a column of single precision
            is_code |= values == float(np.float32(code))
        values[is_code], coded[is_code] = np.nan, code
    return replace(numbers, values=values, coded=coded)


def sentinels_among(numbers: Numbers) -> tuple[float, ...]:
    """The few lowest and highest values, if they lie far from the rest and look like codes."""
    if _has_no_far_value(numbers.values):
        return ()
    points, counts = np.unique(numbers.values[~np.isnan(numbers.values)], return_counts=True)

    def is_sentinel(index: int, rest: Floats) -> bool:
        low, high, point = float(rest[0]), float(rest[-1]), float(points[index])
        gap = max(low - point, point - high) / (high - low)
        if gap <= _GAP_IF_USUAL:
            return False
        usual = _USUAL_DATE if isinstance(numbers, Dates) else _USUAL_NUMBER
        if usual.fullmatch(_spelt(numbers, point, "{}")):
            return True
        return bool(gap > _GAP_IF_REPEATED and counts[index] > 2 and len(rest) >= _ORDINARY_VALUES)

    # Try the most values at each end first, since one sentinel can hide another.
    sizes = range(_MOST_AT_AN_END, -1, -1)
    for n_low, n_high in sorted(product(sizes, sizes), key=sum, reverse=True):
        indices = [*range(n_low), *range(-n_high, 0)]
        rest = points[n_low : len(points) - n_high]
        leaves_enough = len(points) - len(indices) >= max(2, len(indices) - 1)
        if leaves_enough and all(is_sentinel(index, rest) for index in indices):
            return tuple(points[indices].tolist())
    return ()


def _has_no_far_value(values: Floats) -> bool:
    """A quick test, which most columns pass. A sample's core lies within that of all the rows."""
    sampled = np.unique(values[:: 1 + len(values) // _ROWS_FOR_A_CORE])
    core = sampled[~np.isnan(sampled)][_MOST_AT_AN_END:-_MOST_AT_AN_END]
    if not len(core):
        return False
    return bool(np.nanmax(values) - np.nanmin(values) <= _GAP_IF_USUAL * np.ptp(core))


def warn_of_sentinels(name: str, numbers: Numbers, sentinels: Sequence[float], role: str) -> None:
    spelt = " and ".join(_spelt(numbers, value, "{:.15g}") for value in sentinels)
    n_rows = int(np.isin(numbers.values, sentinels).sum())
    warn(
        f"In {counted(n_rows, 'row')}, column {quoted(name)} holds {spelt}, far from all its other "
        "values. That is read as a missing value. If it is a true one, "
        f"give the column a role with --role COLUMN={role} (Python: roles=).",
    )


def _spelt(numbers: Numbers, value: float, form: str) -> str:
    is_date = isinstance(numbers, Dates) and abs(value) < 1e9
    return iso_date(value) if is_date else form.format(float(value))


def distances_if_far(values: Floats, limit: float) -> Floats | None:
    """Each row's distance from the median, in usual distances, or None if none passes `limit`."""
    is_missing = np.isnan(values)
    known = values[~is_missing] if is_missing.any() else values
    if not len(known):
        return None
    sample = np.sort(known[:: 1 + len(known) // _ROWS_FOR_A_MEDIAN])
    median = sample[len(sample) // 2]
    distances = np.sort(np.abs(sample[sample != median] - median))
    usual = distances[len(distances) // 2] if len(distances) else np.inf
    if max(known.max() - median, median - known.min()) <= limit * usual:
        return None
    return np.asarray(np.nan_to_num(np.abs(values - median) / usual))


def outliers_among(values: Floats) -> NDArray[np.bool_] | None:
    """Mark the few rows whose values would squeeze all other z-scores together, if any do."""
    distances = distances_if_far(values, _OUTLIER_DISTANCE)
    if distances is None:
        return None
    is_outlier = distances > _OUTLIER_DISTANCE
    are_few = is_outlier.sum() <= max(1, _MOST_OUTLIER_SHARE * len(distances))
    are_apart = distances[is_outlier].min() > _LEAST_GAP * distances[~is_outlier].max() > 0
    return is_outlier if are_few and are_apart else None
