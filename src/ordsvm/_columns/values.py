"""The forms that a typed column takes. Transforms, reports and exports know only these."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ordsvm._records import Floats, Indices

Texts = NDArray[np.object_]


class Values:
    """A parsed column, with one value for each row. Indexing takes some of the rows."""

    kind: ClassVar[str]
    style: str | None = None  # the style that had to be chosen to parse the cells, if any

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, rows: Any) -> Self:
        raise NotImplementedError

    @property
    def is_missing(self) -> NDArray[np.bool_]:
        """Whether each row's value is missing. An empty text or list of tags is a value."""
        return np.zeros(len(self), bool)

    @property
    def keys(self) -> NDArray[Any]:
        """A number for each row that is equal where the values are."""
        raise NotImplementedError

    @property
    def sizes(self) -> Floats:
        """A quantity for each row by which to watch for drift. Categories have none."""
        raise NotImplementedError


Parsed = Mapping[str, Values]  # by column name


def with_row_count(parsed: dict[str, Values], n_rows: int) -> dict[str, Values]:
    """The columns or, if there are none, a nameless one that says how many rows there are.

    The null model reads no column, but still gives a prediction for each row.
    """
    return parsed or {"": Numbers(np.zeros(n_rows))}


def count_rows(parsed: Parsed) -> int:
    return len(next(iter(parsed.values())))


@dataclass(frozen=True, eq=False)
class Numbers(Values):
    """`values` is NaN where a row is missing or holds a word, such as "never".

    `words` gives each row's index among its format's words, or -1. `coded` has the values as they
    were before any code for a missing one, such as 999, became NaN.
    """

    kind: ClassVar[str] = "number"
    values: Floats
    style: str | None = None
    words: Indices | None = None
    coded: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        words = None if self.words is None else self.words[rows]
        coded = None if self.coded is None else self.coded[rows]
        return replace(self, values=self.values[rows], words=words, coded=coded)

    @property
    def with_codes(self) -> Floats:
        return self.values if self.coded is None else self.coded

    @property
    def is_missing(self) -> NDArray[np.bool_]:
        is_nan = np.isnan(self.values)
        return np.asarray(is_nan if self.words is None else is_nan & (self.words < 0))

    @property
    def keys(self) -> Floats:
        return self.values

    @property
    def sizes(self) -> Floats:
        return self.values


class Dates(Numbers):
    """Days since the start of 1970."""

    kind: ClassVar[str] = "date"


@dataclass(frozen=True, eq=False)
class Categories(Values):
    """Row i is `names[codes[i]]`. The names are sorted, and folded unless cased. "" is missing.

    `spellings` gives the category of each cell that folding changed.
    """

    kind: ClassVar[str] = "category"
    codes: Indices
    names: Texts
    spellings: Mapping[str, str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, codes=self.codes[rows])

    @property
    def is_missing(self) -> NDArray[np.bool_]:
        return np.asarray((self.names == "")[self.codes])

    @property
    def keys(self) -> Indices:
        return self.codes


@dataclass(frozen=True, eq=False)
class Vectors(Values):
    """`values` has the shape (rows, coordinates). A missing vector is NaN throughout."""

    kind: ClassVar[str] = "vector"
    values: Floats

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, values=self.values[rows])

    @property
    def is_missing(self) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(self.values[:, 0]))

    @property
    def keys(self) -> Floats:
        # With irrational multipliers, different vectors all but never have the same sum.
        return np.asarray((self.values * np.cos(np.arange(self.values.shape[1]))).sum(axis=1))

    @property
    def sizes(self) -> Floats:
        return np.asarray(np.linalg.norm(self.values, axis=1))


class _Ragged(Values):
    """Row i owns the entries from `starts[i]` up to `starts[i + 1]`."""

    starts: Indices

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Floats:
        return np.diff(self.starts).astype(np.float64)

    @property
    def rows(self) -> Indices:
        """The row that each entry belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def _starts_and_entries(self, rows: Any) -> tuple[Indices, Indices]:
        """The starts of some rows once they are taken, and the indices of their entries."""
        firsts, lengths = self.starts[:-1][rows], np.diff(self.starts)[rows]
        taken = np.append(0, np.cumsum(lengths))
        return taken, np.repeat(firsts - taken[:-1], lengths) + np.arange(taken[-1])


@dataclass(frozen=True, eq=False)
class SparseRows(_Ragged):
    """Row i holds `values[starts[i]:starts[i + 1]]`, of the features `indices[codes[...]]`."""

    kind: ClassVar[str] = "sparse"
    indices: Floats  # rising
    starts: Indices
    codes: Indices
    values: Floats

    def __getitem__(self, rows: Any) -> Self:
        starts, entries = self._starts_and_entries(rows)
        return replace(self, starts=starts, codes=self.codes[entries], values=self.values[entries])

    @property
    def keys(self) -> Floats:
        return np.bincount(self.rows, self.values * np.cos(self.codes), len(self)).astype(float)


@dataclass(frozen=True, eq=False)
class Sentences:
    """Row i is `texts[codes[i]]`. All slices share `encoded`, so a text is encoded once."""

    codes: Indices
    texts: list[str]
    encoded: dict[str, Floats] = field(default_factory=dict)  # by the encoder's fingerprint


@dataclass(frozen=True, eq=False)
class Documents(_Ragged):
    """Row i holds the terms `codes[starts[i]:starts[i + 1]]`, in rising order, `counts` times each.

    `vocabulary` gives each term's code. Codes follow the terms' alphabetical order.
    """

    kind: ClassVar[str] = "text"
    vocabulary: dict[str, int]
    terms: Texts
    starts: Indices
    codes: Indices
    counts: Indices
    sentences: Sentences | None = None

    def __getitem__(self, rows: Any) -> Self:
        starts, entries = self._starts_and_entries(rows)
        sentences = self.sentences and replace(self.sentences, codes=self.sentences.codes[rows])
        codes, counts = self.codes[entries], self.counts[entries]
        return replace(self, starts=starts, codes=codes, counts=counts, sentences=sentences)

    @property
    def keys(self) -> NDArray[np.uint64]:
        # A row's key is a hash: the sum of a random number for each of its terms.
        salts = np.random.default_rng(0).integers(2**64, size=len(self.terms), dtype=np.uint64)
        sums = np.append(np.uint64(0), np.cumsum(salts[self.codes] * self.counts.astype(np.uint64)))
        return np.diff(sums[self.starts])


@dataclass(frozen=True, eq=False)
class TagSets(Values):
    """Row i holds the terms of `sets[codes[i]]`, which are folded tags."""

    kind: ClassVar[str] = "tags"
    codes: Indices
    sets: Documents

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, codes=self.codes[rows])

    @property
    def keys(self) -> Indices:
        return self.codes

    @property
    def sizes(self) -> Floats:
        return self.sets.sizes[self.codes]


def number_in(label: Any) -> float:
    """The finite number that a category or a level spells, such as "9" or "2.5", or else NaN."""
    try:
        number = float(label)
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def iso_date(days: float) -> str:
    """Write one of the values of `Dates` as a date such as 2024-12-31."""
    return str(np.datetime64(int(days // 1), "D"))
