"""Summaries of a column's rows that add up to the same whole however the rows are partitioned."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ordsvm._columns.values import Texts
from ordsvm._records import Floats, Indices

MOST_POINTS = 2**14


@dataclass(frozen=True)
class Moments:
    """The weighted mean, variance and range of the values that are present.

    Two sets of moments merge as in Chan, Golub and LeVeque (1983).
    """

    has_missing: bool
    weight: float = 0.0
    mean: float = 0.0
    variance: float = 0.0
    low: float = np.inf
    high: float = -np.inf

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Self:
        is_present = ~np.isnan(values)
        if has_missing := not is_present.all():
            values, weights = values[is_present], weights[is_present]
        if not len(values):
            return cls(True)
        shares = weights / (weight := weights.sum())
        mean = shares @ values
        figures = weight, mean, shares @ (values - mean) ** 2, values.min(), values.max()
        return cls(has_missing, *map(float, figures))

    @property
    def varies(self) -> bool:
        """Whether the values differ by more than rounding, in double or single precision."""
        ends, spread = np.array([self.low, self.high]), self.high - self.low
        size = np.abs(ends).max()
        if not spread > 1e-13 * size:
            return False
        if size < 1e-12:
            # What rounding leaves of x − x is a small multiple of a power of two.
            multiples = 64 * np.frexp(ends)[0]
            return not np.allclose(multiples, multiples.round(), rtol=0, atol=1e-6)
        if spread > 5e-7 * size or size > 1e6 or not (ends % 1).any():
            return True
        return not all(map(_could_be_single_precision, ends.tolist()))

    def __add__(self, other: Self) -> "Moments":
        weight, step = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        return Moments(
            self.has_missing or other.has_missing,
            weight,
            self.mean + share * step,
            (1 - share) * (self.variance + share * step**2) + share * other.variance,
            min(self.low, other.low),
            max(self.high, other.high),
        )


@dataclass(frozen=True, eq=False)
class Distribution:
    """Distinct values, rising, and the weight at each.

    Past `MOST_POINTS`, values that differ only in their last `n_dropped_bits` count as the least
    of them. Such groups nest, so the order in which partitions merge does not matter.
    """

    points: Floats
    masses: Floats
    n_dropped_bits: int = 0

    @classmethod
    def of(cls, values: Floats, weights: Floats, n_dropped_bits: int = 0) -> Self:
        is_present = ~np.isnan(values)
        points, masses = masses_at_points(values[is_present], weights[is_present])
        bits = points.view(np.uint64)
        differing_bits = bits[1:] ^ bits[:-1]
        if len(points) > MOST_POINTS:
            widest_merged = int(np.partition(differing_bits, -MOST_POINTS)[-MOST_POINTS])
            n_dropped_bits = max(n_dropped_bits, widest_merged.bit_length())
        group_starts = np.flatnonzero(np.append(True, differing_bits >> n_dropped_bits))[
            : len(points)
        ]
        return cls(points[group_starts], np.add.reduceat(masses, group_starts), n_dropped_bits)

    def __add__(self, other: Self) -> Self:
        points, masses = np.append(self.points, other.points), np.append(self.masses, other.masses)
        return self.of(points, masses, max(self.n_dropped_bits, other.n_dropped_bits))


@dataclass(frozen=True, eq=False)
class Tally:
    """For each key that occurs, in sorted order: its rows and their weight.

    `weight` is that of all rows, and `spellings` is as in `Categories`.
    """

    keys: Texts
    n_rows: NDArray[Any]
    masses: NDArray[Any]
    weight: float
    spellings: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, keys: Texts, codes: Indices, weights: Floats, weight: float) -> Self:
        """Each of `codes` is one row that holds that key."""
        n_rows = np.bincount(codes)
        kept = np.flatnonzero(n_rows)
        return cls(keys[kept], n_rows[kept], np.bincount(codes, weights)[kept], weight)

    def __add__(self, other: Self) -> "Tally":
        codes, keys = pd.factorize(np.append(self.keys, other.keys), sort=True)
        return Tally(
            keys,
            np.bincount(codes, np.append(self.n_rows, other.n_rows)),
            np.bincount(codes, np.append(self.masses, other.masses)),
            self.weight + other.weight,
            {**self.spellings, **other.spellings},
        )

    def repeated(self, most: int) -> Indices:
        """The indices of the heaviest keys that repeat. A weight of 2 counts as two rows do."""
        kept = np.flatnonzero(np.maximum(self.n_rows, self.masses) >= 2)
        return np.sort(kept[np.argsort(-self.masses[kept], kind="stable")[:most]])


def masses_at_points(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct values, rising, and the weight at each."""
    if (weights == 1).all():  # Sorting is several times as fast if no weight has to follow.
        points, masses = np.unique(values, return_counts=True)
    else:
        points, point_of_row = np.unique(values, return_inverse=True)
        masses = np.bincount(point_of_row, weights)
    return points, masses.astype(np.float64)


def _could_be_single_precision(value: float) -> bool:
    """Whether a number of single precision, or its printed form, could have given this value."""
    single = np.float32(value)
    return value in (float(single), float(str(single)))
