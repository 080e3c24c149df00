"""Which columns move the score, and how: the numbers behind the figures of effects."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordsvm._columns.binning import Intervals
from ordsvm._columns.dataset import Dataset
from ordsvm._columns.transforms import Cycle, MultiHot, OneHot, Tfidf
from ordsvm._columns.values import Categories, Dates, Numbers, Parsed, Values
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.terms import Binned, Curve, KernelSum, Weights
from ordsvm._model.terms.term import ColumnTerm, Term, TermSums
from ordsvm._model.threshold_model import LOG_SPREAD_LIMIT
from ordsvm._records import Floats, Indices
from ordsvm._reports.explanation import importance

_CELLS_TO_EXPLAIN = 30_000  # A kernel model explains this many rows × columns at once.
_ROWS_FOR_A_CURVE = 100
_CURVE_POINTS = 25
_HISTOGRAM_BINS = 24
_MOST_CATEGORIES = 10
_MOST_ORDERED_CATEGORIES = 30
_WORDS_EACH_WAY = 10
_SECONDS_A_DAY = 86_400

# The terms that read one column, in each of `FittedModel.sums`: the score, the log of the spread,
# and then each threshold's shift.
_TermsBySum = list[list[Term]]
_MeanChanges = Callable[[_TermsBySum, Values], Floats]


@dataclass(frozen=True, eq=False)
class _PlottedEffect:
    """`changes[s, v]` is the change in the mean of sum s, were every row to have value v."""

    column: str
    changes: Floats

    @property
    def of_score(self) -> Floats:
        return np.asarray(self.changes[0])

    @property
    def of_margins(self) -> Floats:
        """The score's change less each threshold's. It is empty if no threshold moves."""
        shifts = self.changes[2:]
        return self.of_score - (shifts if shifts.any() else shifts[:0])

    @property
    def spread_factors(self) -> tuple[float, float] | None:
        """The least and the greatest factor on the spread, if the column changes it."""
        log_spreads = self.changes[1]
        if not log_spreads.any():
            return None
        factors = np.exp(log_spreads.clip(-LOG_SPREAD_LIMIT, LOG_SPREAD_LIMIT))
        return float(factors.min()), float(factors.max())

    @property
    def largest_change(self) -> float:
        return float(np.abs([self.of_score, *self.of_margins]).max())


@dataclass(frozen=True, eq=False)
class CurveEffect(_PlottedEffect):
    """The effect of a number or a date, at some of its `values`.

    `shares` of the rows lie between `edges`. `missing` is the share of the rows with no value and
    their change in score, if there are any. A date's cycles are not drawn, and together they move
    the score by at most `cycle_amplitude`.
    """

    values: NDArray[Any]
    edges: NDArray[Any]
    shares: Floats
    missing: tuple[float, float] | None
    cycle_amplitude: float
    has_steps: bool


@dataclass(frozen=True, eq=False)
class CategoryEffect(_PlottedEffect):
    """The effect of each of the commonest categories, which hold `shares` of the rows."""

    categories: list[str]
    shares: Floats
    n_omitted: int


@dataclass(frozen=True, eq=False)
class WordEffect:
    """The words or tags that raise and lower the score most, with the weightiest first."""

    column: str
    raising: list[str]
    lowering: list[str]
    weights: dict[str, float]


Effect = CurveEffect | CategoryEffect | WordEffect


def importance_shares(fitted: FittedModel, dataset: Dataset) -> dict[str, float]:
    """Each column's share of all that `explain` attributes to a sample of rows, largest first."""
    n_rows = int(np.clip(_CELLS_TO_EXPLAIN // max(len(fitted.names), 1), 40, 1000))
    by_column = importance(fitted, [dataset.take(_weighted_sample(dataset, n_rows)).values])
    return dict(by_column / (by_column.sum() or 1.0))


def threshold_ranges(fitted: FittedModel, dataset: Dataset) -> Floats | None:
    """Shape (2, boundaries): the ends of the middle 80% of rows' thresholds, if they move."""
    if not fitted.shifts:
        return None
    sample = dataset.take(_weighted_sample(dataset, 1000))
    return np.asarray(np.quantile(fitted.predictions(sample.values).thresholds, [0.1, 0.9], axis=0))


class Effects:
    """The effects of a model's columns among some rows. The columns share the work on kernels.

    They are in points if the model has a stored scaling.
    """

    def __init__(self, fitted: FittedModel, dataset: Dataset) -> None:
        self._dataset, self._to_points = dataset, fitted.points_scale.factor
        self._sample = dataset.take(_weighted_sample(dataset, _ROWS_FOR_A_CURVE)).values
        sums = fitted.terms, fitted.spread, *fitted.shifts
        self._terms: dict[str, _TermsBySum] = defaultdict(lambda: [[] for _ in sums])
        for index, terms in enumerate(sums):
            for term in terms:
                for name in term.columns:
                    self._terms[name][index].append(term)
        self._of_kernels: dict[tuple[int, ...], Callable[[str, Values], Floats]] = {}

    def of(self, name: str) -> Effect:
        dataset, terms_by_sum = self._dataset, self._terms[name]
        values, mean_changes = dataset.values[name], partial(self._mean_changes, name)
        if isinstance(values, Categories):
            return _effect_of_categories(terms_by_sum, dataset, name, values, mean_changes)
        if isinstance(values, Numbers):
            effect = _effect_of_numbers(terms_by_sum, dataset, name, values, mean_changes)
            if isinstance(effect, CurveEffect):
                return replace(
                    effect, cycle_amplitude=abs(self._to_points) * effect.cycle_amplitude
                )
            return effect
        return _effect_of_words(terms_by_sum[0], name, self._to_points)

    def _mean_changes(self, name: str, terms_by_sum: _TermsBySum, probes: Values) -> Floats:
        """Shape (sums, probes): the change in each sum's mean were every row to take a probe."""
        changes = np.zeros((len(terms_by_sum), len(probes)))
        for terms, sum_indices in TermSums(terms_by_sum).groups:
            by_term: Any
            if isinstance(terms[0], ColumnTerm):
                by_term = [term.contributions({name: probes})[name] for term in terms]
            elif isinstance(terms[0], KernelSum):
                if (key := tuple(map(id, terms))) not in self._of_kernels:
                    self._of_kernels[key] = terms[0].partial_dependence(terms, self._sample)
                by_term = self._of_kernels[key](name, probes)
            else:
                by_term = _partial_dependence(terms, self._sample, name, probes)
            np.add.at(changes, sum_indices, by_term)
        return self._to_points * changes


def _effect_of_categories(
    terms_by_sum: _TermsBySum,
    dataset: Dataset,
    name: str,
    values: Categories,
    mean_changes: _MeanChanges,
) -> CategoryEffect:
    """An ordered scale keeps its order, seen or not. Other categories go by their scores."""
    one_hot = next(
        transform
        for term in chain(*terms_by_sum)
        for transform in term.transforms
        if isinstance(transform, OneHot) and transform.column == name
    )
    share_by_category = dict.fromkeys(one_hot.categories[: one_hot.n_ordered], 0.0)
    totals = np.bincount(values.codes, dataset.weights, len(values.names))
    for category, total in zip(values.names.tolist(), totals, strict=True):
        if total:
            share_by_category[category] = total / dataset.weights.sum()
    categories = np.array(list(share_by_category), dtype=object)
    shares = np.array(list(share_by_category.values()))

    most = _MOST_ORDERED_CATEGORIES if one_hot.n_ordered else _MOST_CATEGORIES
    kept = np.sort(np.argsort(-shares, kind="stable")[:most])
    changes = mean_changes(terms_by_sum, Categories(kept, categories, {}))
    if not one_hot.n_ordered:
        order = np.argsort(-changes[0], kind="stable")
        kept, changes = kept[order], changes[:, order]
    spellings = dict(zip(one_hot.categories, one_hot.labels, strict=True)) | {"": "(missing)"}
    labels = [spellings.get(category, category) for category in map(str, categories[kept])]
    return CategoryEffect(name, changes, labels, shares[kept], len(categories) - len(kept))


def _effect_of_numbers(
    terms_by_sum: _TermsBySum,
    dataset: Dataset,
    name: str,
    values: Numbers,
    mean_changes: _MeanChanges,
) -> CurveEffect | CategoryEffect:
    """A curve, unless the column has one value, and so matters only by being missing."""
    is_present = ~np.isnan(values.values)
    numbers = values.values[is_present] if is_present.any() else np.zeros(1)
    row_shares = dataset.weights / dataset.weights.sum()
    missing_share = float(row_shares[~is_present].sum())
    low, high = np.quantile(numbers, [0.01, 0.99], method="nearest")
    if low == high:
        low, high = numbers.min(), numbers.max()

    # A weekly cycle, drawn over years, would only blot out the trend.
    cycles: list[Any] = [term for term in terms_by_sum[0] if _is_cycle(term)]
    cycle_amplitude = sum(float(np.hypot(*term.coef)) for term in cycles)
    terms_by_sum = [[term for term in terms if not _is_cycle(term)] for terms in terms_by_sum]

    grid: NDArray[Any] = _grid(chain(*terms_by_sum), numbers, low, high)
    changes = mean_changes(terms_by_sum, type(values)(np.append(grid, np.nan)))
    if low == high:
        shares = np.array([1 - missing_share, missing_share])
        return CategoryEffect(name, changes, ["(present)", "(missing)"], shares, 0)

    edges: NDArray[Any] = _histogram_edges(numbers, low, high)
    shares = np.histogram(numbers, edges, weights=row_shares[is_present])[0].astype(np.float64)
    if isinstance(values, Dates):
        grid, edges = _as_datetimes(grid), _as_datetimes(edges.clip(low, high))
    has_steps = any(isinstance(term, Binned) for term in terms_by_sum[0])
    if has_steps:  # A binned column's special codes have points of their own.
        missing_share = float(row_shares[values.is_missing & np.isnan(values.with_codes)].sum())
    missing = (missing_share, float(changes[0, -1])) if missing_share else None
    return CurveEffect(
        name, changes[:, :-1], grid, edges, shares, missing, cycle_amplitude, has_steps
    )


def _is_cycle(term: Term) -> bool:
    return isinstance(term, Weights) and isinstance(term.transform, Cycle)


def _as_datetimes(days: Floats) -> NDArray[np.datetime64]:
    return (days * _SECONDS_A_DAY).round().astype("datetime64[s]")


def _grid(terms: Iterable[Term], numbers: Floats, low: float, high: float) -> Floats:
    """Where to evaluate a column: at the knots, which is exact, and for a kernel at quantiles."""
    points, needs_quantiles = [np.array([low, high])], False
    for term in terms:
        if isinstance(term, Binned) and isinstance(term.binning, Intervals):
            points.append(term.binning.cuts)
        elif not isinstance(term, Curve):
            needs_quantiles = True
        elif len(term.knots) > 1:
            points.append(term.knots)
    if needs_quantiles:
        points.append(np.quantile(numbers, np.linspace(0, 1, _CURVE_POINTS), method="nearest"))
    return np.unique(np.clip(np.concatenate(points), low, high))


def _histogram_edges(numbers: Floats, low: float, high: float) -> Floats:
    """Bins of whole numbers each span as many of them, or the histogram would show false peaks."""
    if (numbers % 1).any() or high - low > _HISTOGRAM_BINS**3:
        return np.linspace(low, high, _HISTOGRAM_BINS + 1)
    width = np.ceil((high - low + 1) / _HISTOGRAM_BINS)
    return np.asarray(low - 0.5 + width * np.arange((high - low) // width + 2))


def _partial_dependence(terms: list[Term], sample: Parsed, name: str, probes: Values) -> Floats:
    """Shape (terms, probes), for like terms that read a few other columns too."""
    n_rows = len(sample[name])
    rows = np.tile(np.arange(n_rows), len(probes))
    changed = {column: sample[column][rows] for column in terms[0].columns}
    changed[name] = probes[np.arange(len(probes)).repeat(n_rows)]

    def mean_scores(parsed: Parsed) -> Floats:
        scores = list(terms[0].scores_of_each(terms, parsed))
        return np.asarray(np.reshape(scores, (len(terms), -1, n_rows)).mean(axis=2))

    return mean_scores(changed) - mean_scores(sample)


def _effect_of_words(terms: list[Term], name: str, to_points: float) -> WordEffect:
    """For text and tags. A column of vectors has no words, so its lists are empty."""
    weights: dict[str, float] = defaultdict(float)
    # A kernel's effects are on a scale of their own, so they serve only where there is no other.
    for term in [term for term in terms if isinstance(term, ColumnTerm)] or terms:
        for transform, effects in term.feature_effects():
            if isinstance(transform, Tfidf | MultiHot) and transform.column == name:
                vocabulary = transform.terms if isinstance(transform, Tfidf) else transform.tags
                for word, effect in zip(vocabulary, effects.tolist(), strict=True):
                    weights[word] += to_points * effect
    ascending = sorted(weights, key=weights.__getitem__)
    return WordEffect(
        name,
        raising=[word for word in ascending[::-1][:_WORDS_EACH_WAY] if weights[word] > 0],
        lowering=[word for word in ascending[:_WORDS_EACH_WAY] if weights[word] < 0],
        weights=weights,
    )


def _weighted_sample(dataset: Dataset, size: int) -> Indices:
    shares = dataset.weights / dataset.weights.sum()
    return np.random.default_rng(0).choice(len(shares), size, p=shares)
