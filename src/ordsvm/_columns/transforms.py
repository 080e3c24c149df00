"""Transforms: plain records that turn one column's values into features."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Meta

from ordsvm._columns import sentences
from ordsvm._columns.values import (
    Categories,
    Documents,
    Numbers,
    SparseRows,
    TagSets,
    Values,
    Vectors,
)
from ordsvm._errors import InputError
from ordsvm._io.text import category_of, fold, quoted, tidy
from ordsvm._records import Finite, Floats, Indices, Positive, Record, require

Names = Annotated[tuple[str, ...], Meta(min_length=1)]

CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}  # the periods of a date, in days


class Entries(NamedTuple):
    """The features that a transform sets, in order of row and then of feature. The rest are 0."""

    rows: Indices
    features: Indices
    values: Floats


class Transform(Record, frozen=True, tag_field="kind"):
    """Turns the values of one `column` into `width` features.

    A subclass gives `features` if it takes numbers, and otherwise `entries`.
    """

    column: str
    takes: ClassVar[type[Values]] = Numbers
    is_scaled_as_one: ClassVar[bool] = False  # a vector, as against features that each stand alone

    @property
    def width(self) -> int:
        return 1

    @property
    def n_filled(self) -> float:
        """About how many of a row's features are not zero."""
        return 1

    def fill(self, values: Any, zeros: Floats) -> None:
        """Write the features into an array of shape (rows, width)."""
        rows, features, sizes = self.entries(values)
        zeros[rows, features] = sizes

    def entries(self, values: Any) -> Entries:
        """The features that are set. By default they are `features`, with 0 for a missing value."""
        block = np.stack(self.features(values.values), axis=1, dtype=np.float64)
        block[np.isnan(block)] = 0
        rows, features = np.indices(block.shape).reshape(2, -1)
        return Entries(rows, features, block.ravel())

    def features(self, x: Floats) -> list[Any]:
        """The features of some numbers, as one array for each feature."""
        raise NotImplementedError


class _Dense(Transform, frozen=True):
    """A few features, which most rows have."""

    def fill(self, values: Numbers, zeros: Floats) -> None:
        for index, feature in enumerate(self.features(values.values)):
            np.copyto(zeros[:, index], feature, where=~np.isnan(feature))


class Standardize(_Dense, frozen=True, tag="standardize"):
    """The z-score."""

    center: Finite
    scale: Positive

    def features(self, x: Any) -> list[Any]:
        return [(x - self.center) / self.scale]


class Interpolate(_Dense, frozen=True, tag="interpolate"):
    """A curve that is straight from knot to knot, and flat beyond the ends."""

    knots: Floats
    values: Floats

    def __post_init__(self) -> None:
        require_knots(self.column, self.knots, self.values)

    def features(self, x: Floats) -> list[Any]:
        # Adding 0 × x keeps a NaN, which `interp` would replace if there is only one knot.
        return [np.interp(x, self.knots, self.values) + 0 * x]

    def coarsened(self, n_knots: int) -> "Interpolate":
        """A curve of ranks on at most `n_knots` of its knots, the two ends among them.

        The knot that is fitted worst joins next, as in Douglas and Peucker (1973). Its error is
        weighted by the rows near it, which are as many as the ranks that it spans.
        """
        if len(self.knots) <= n_knots:
            return self
        masses, is_kept = np.gradient(self.values), np.zeros(len(self.knots), bool)
        is_kept[[0, -1]] = True
        for _ in range(n_knots - 2):
            errors = np.interp(self.knots, self.knots[is_kept], self.values[is_kept]) - self.values
            is_kept[np.argmax(masses * errors**2)] = True
        return Interpolate(self.column, self.knots[is_kept], self.values[is_kept])


def require_knots(column: str, knots: Floats, values: Floats) -> None:
    is_sound = 0 < len(knots) == len(values) and (knots[1:] > knots[:-1]).all()
    require(is_sound, f"the knots of column {column!r} do not rise, each with a value")


class Missing(Transform, frozen=True, tag="missing"):
    """1 where the value is missing."""

    def entries(self, values: Numbers) -> Entries:
        rows = np.flatnonzero(np.isnan(values.values))
        return Entries(rows, np.zeros_like(rows), np.ones(len(rows)))


class Words(Transform, frozen=True, tag="words"):
    """An indicator for each word that stands among a column's numbers, as its format lists them."""

    words: Names

    @property
    def width(self) -> int:
        return len(self.words)

    def entries(self, values: Numbers) -> Entries:
        codes = np.empty(0, np.intp) if values.words is None else values.words
        rows = np.flatnonzero((codes >= 0) & (codes < self.width))
        return Entries(rows, codes[rows], np.ones(len(rows)))


class Cycle(_Dense, frozen=True, tag="cycle"):
    """The cosine and the sine of `frequency` × x."""

    name: str
    period: Annotated[float, Meta(ge=1e-100, le=1e300)]

    @property
    def width(self) -> int:
        return 2

    @property
    def frequency(self) -> float:
        return math.tau / self.period

    def features(self, x: Any, cos: Any = np.cos, sin: Any = np.sin) -> list[Any]:
        angle = x * self.frequency
        return [cos(angle), sin(angle)]


class OneHot(Transform, frozen=True, tag="one_hot", omit_defaults=True):
    """An indicator for each category, "" being missing. Any other value sets none.

    Categories are folded, but for those that their capitals set apart, such as "Aa" beside "aa".
    `spellings` are the other ways in which training wrote them, for exports that cannot fold.
    The first `n_ordered` categories are an ordered scale, lowest first, whether seen or not.
    Unknown values of a column that `is_id` are expected, and `warn_of_new_ids` counts them.
    """

    takes: ClassVar[type[Values]] = Categories
    categories: Names
    omits_rare: bool
    spellings: tuple[str, ...] = ()
    n_ordered: int = 0
    is_id: bool = False

    def __post_init__(self) -> None:
        require(len(self._indices) == self.width, f"column {self.column!r} repeats a category")
        is_scale = 0 <= self.n_ordered <= self.width and "" not in self.categories[: self.n_ordered]
        require(is_scale, f"the order of column {self.column!r} does not fit its categories")

    @property
    def width(self) -> int:
        return len(self.categories)

    @property
    def labels(self) -> list[str]:
        """The categories in the letter case that training had, for people."""
        written = {text.casefold(): text for text in map(tidy, reversed(self.spellings))}
        # A spelling that is a category in its own right cannot label another.
        written = {folded: text for folded, text in written.items() if text not in self._indices}
        return [written.get(category, category) for category in self.categories]

    def only(self, categories: Sequence[str]) -> "OneHot":
        """A copy with only these categories. They must begin with its scale, if it has one."""
        kept = {*categories}
        spellings = tuple(text for text in self.spellings if category_of(text, kept) in kept)
        omits_rare = self.omits_rare or not kept.issuperset(self.categories)
        return OneHot(self.column, (*categories,), omits_rare, spellings, self.n_ordered)

    def codes(self, values: Categories) -> Indices:
        """Each row's feature, or -1."""
        codes = _looked_up(self._indices, values.names)
        for index in (codes < 0).nonzero()[0].tolist():
            # These rows may not have shown that case matters, or may spell a number or a day
            # otherwise.
            name = values.names[index]
            name = next((day for day in spellings_of_day(name) if day in self._indices), name)
            by_value = self._indices.get(
                category_of(name), self._by_value.get(_exact_number(name), -1)
            )
            codes[index] = self._indices.get(fold(name), by_value)
        return codes[values.codes]

    @cached_property
    def _by_value(self) -> dict[Decimal | None, int]:
        """The index of each category that is a number, or -1 if two are the same number."""
        indices: dict[Decimal | None, int] = {None: -1}
        for index, value in enumerate(map(_exact_number, self.categories)):
            indices[value] = -1 if value in indices else index
        return indices

    def entries(self, values: Categories) -> Entries:
        codes = self.codes(values)
        rows = np.flatnonzero(codes >= 0)
        return Entries(rows, codes[rows], np.ones(len(rows)))

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {category: index for index, category in enumerate(self.categories)}


class Tfidf(Transform, frozen=True, tag="tfidf"):
    """(1 + ln count) × idf for each term, a word or a pair of words; then scaled to unit length."""

    takes: ClassVar[type[Values]] = Documents
    is_scaled_as_one: ClassVar[bool] = True
    terms: Names
    idf: Floats

    def __post_init__(self) -> None:
        is_sorted = all(map(str.__lt__, self.terms, self.terms[1:]))
        require(
            is_sorted and len(self.idf) == self.width and self.idf.min() > 0.999,
            f"the terms of column {self.column!r} are not sorted, each with an idf from 1 up",
        )

    @property
    def width(self) -> int:
        return len(self.terms)

    def entries(self, values: Documents) -> Entries:
        features = self.codes(values)
        known = np.flatnonzero(features >= 0)
        rows, features = values.rows[known], features[known]
        sizes = (1 + np.log(values.counts[known])) * self.idf[features]
        return Entries(rows, features, sizes / np.sqrt(np.bincount(rows, sizes**2))[rows])

    def codes(self, values: Documents) -> Indices:
        """The feature of each of `values.codes`, or -1. The shorter list is looked up."""
        if len(values.terms) < self.width:
            return _looked_up(self._indices, values.terms)[values.codes]
        features = np.full(len(values.terms) + 1, -1)  # the spare element takes code -1
        features[_looked_up(values.vocabulary, self.terms)] = np.arange(self.width)
        return features[values.codes]

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {term: index for index, term in enumerate(self.terms)}


class MultiHot(Transform, frozen=True, tag="multi_hot"):
    """An indicator for each folded tag, in sorted order. Any other tag sets none."""

    takes: ClassVar[type[Values]] = TagSets
    tags: Names

    def __post_init__(self) -> None:
        is_sorted = all(map(str.__lt__, self.tags, self.tags[1:]))
        require(is_sorted, f"the tags of column {self.column!r} are not sorted")

    @property
    def width(self) -> int:
        return len(self.tags)

    @property
    def n_filled(self) -> float:
        return 2

    def entries(self, values: TagSets) -> Entries:
        by_row = values.sets[values.codes]
        features = _looked_up(self._indices, by_row.terms)[by_row.codes]
        known = np.flatnonzero(features >= 0)
        return Entries(by_row.rows[known], features[known], np.ones(len(known)))

    def knows_any(self, tags: Iterable[str]) -> bool:
        return any(tag in self._indices for tag in tags)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {tag: index for index, tag in enumerate(self.tags)}


class Coordinates(Transform, frozen=True, tag="coordinates"):
    """(vector − `center`) / `scale`, or zeros for a missing vector."""

    takes: ClassVar[type[Values]] = Vectors
    is_scaled_as_one: ClassVar[bool] = True
    center: Floats
    scale: Positive

    @property
    def width(self) -> int:
        return len(self.center)

    @property
    def n_filled(self) -> float:
        return self.width

    def vectors(self, values: Any) -> Floats:
        vectors: Floats = values.values
        if vectors.shape[1] not in (0, self.width):
            raise InputError(
                f"The vectors in column {quoted(self.column)} have {vectors.shape[1]} numbers, but "
                f"had {self.width} in training."
            )
        return vectors if vectors.shape[1] else np.full((len(vectors), self.width), np.nan)

    def fill(self, values: Any, zeros: Floats) -> None:
        features = (self.vectors(values) - self.center) / self.scale
        np.copyto(zeros, features, where=~np.isnan(features))

    def entries(self, values: Any) -> Entries:
        self.fill(values, block := np.zeros((len(values), self.width)))
        rows, features = np.indices(block.shape).reshape(2, -1)
        return Entries(rows, features, block.ravel())


class SentenceVectors(Coordinates, frozen=True, tag="sentence_vectors"):
    """The coordinates of a text's vector, from the sentence model with this `fingerprint`."""

    takes: ClassVar[type[Values]] = Documents
    encoder: str
    fingerprint: str

    def vectors(self, values: Any) -> Floats:
        vectors = sentences.required(self.encoder, self.fingerprint).vectors(values)
        return super().vectors(Vectors(vectors))


class SparseFeatures(Transform, frozen=True, tag="sparse"):
    """The value at each of `indices`, which rise, divided by its scale.

    A row has about `filled` values that are not zero.
    """

    takes: ClassVar[type[Values]] = SparseRows
    is_scaled_as_one: ClassVar[bool] = True
    indices: Floats
    scales: Floats
    filled: Finite

    def __post_init__(self) -> None:
        require_knots(self.column, self.indices, self.scales)
        require(self.scales.min() >= 1, f"the scales of column {self.column!r} are under 1")

    @property
    def width(self) -> int:
        return len(self.indices)

    @property
    def n_filled(self) -> float:
        return self.filled

    def entries(self, values: SparseRows) -> Entries:
        nearest = self.indices.searchsorted(values.indices).clip(max=self.width - 1)
        known = np.flatnonzero((self.indices[nearest] == values.indices)[values.codes])
        features = nearest[values.codes[known]]
        return Entries(values.rows[known], features, values.values[known] / self.scales[features])


def _exact_number(name: str) -> Decimal | None:
    """The number that a category spells, exactly, since long ids differ beyond a float's digits.

    A spreadsheet saves 00731 as 731, and 2.50 as 2.5 or 2,5. But 1,000 could be two numbers.
    """
    is_number = re.fullmatch(r"-?\d+(\.\d+|,\d\d?|,\d{4,})?(e[+-]?\d{1,3})?", name)
    return Decimal(name.replace(",", ".")) if is_number else None


def spellings_of_day(name: str) -> list[str]:
    """If a category is a whole day, its usual folded forms, of which the first is the plain date.

    A frame's column of dates is written with a time of midnight, and a file's seldom is.
    """
    day = re.fullmatch(r"(\d{4}-\d\d-\d\d)([ t]00:00:00)?", name)
    return [day[1], f"{day[1]} 00:00:00", f"{day[1]}t00:00:00"] if day else []


def _looked_up(indices: dict[str, int], keys: Any) -> Indices:
    """The index of each key, or -1."""
    return np.fromiter(map(indices.get, keys, repeat(-1)), np.intp)


# The transforms that a model file can hold.
AnyTransform = (
    Standardize
    | Interpolate
    | Missing
    | Words
    | Cycle
    | OneHot
    | Tfidf
    | MultiHot
    | Coordinates
    | SentenceVectors
    | SparseFeatures
)
