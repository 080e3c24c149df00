"""Small summaries of the training rows, with which new rows are compared."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from ordsvm._columns.values import Categories, Numbers, Parsed, Values
from ordsvm._io.table import Finding, Table
from ordsvm._io.text import counted, quoted
from ordsvm._records import Finite, Floats, Indices, Positive, Record, require

_BINS = 10
_MOST_CATEGORIES = 20
_ROUNDING = 1e-7  # the relative error of a value that came as float32
_ROWS_KEPT = 500
_LEAST_CASES = 5  # a category needs so many to be listed, if there are too many to list them all
_TAIL = 10  # values this many interdecile ranges past the outer deciles get a bin of their own
_MOST_GROUPS = 5000  # so many are enough to measure how alike a group's rows are
# Far values bring no warning while they are within this share of the rows, or this number.
_STRAY_SHARE = 0.2
_STRAY_ROWS = 2

_Share = Annotated[float, Meta(ge=0, le=1)]


class Histogram(Record, frozen=True, omit_defaults=True):
    """How one column, or the score, was distributed over the training rows.

    For numbers, `shares` are those of the bins that end at `edges`, then of the bin above them,
    then of missing values. For categories, they are the shares of the listed `categories`, then of
    all others, then of missing values.

    Of new rows like the training rows, at most the share `unseen` should have a category that
    training lacked. `clustering` is the correlation between the bins of two rows of one group.
    """

    shares: Floats
    edges: Floats | None = None
    low: Finite = 0.0
    high: Finite = 0.0
    categories: tuple[str, ...] = ()
    unseen: _Share = 0.0
    clustering: _Share = 0.0

    def __post_init__(self) -> None:
        count = len(self.categories if self.edges is None else self.edges) + 2
        require(len(self.shares) == count, "a column's summary lacks a share for each bin")

    @classmethod
    def of(
        cls,
        values: Values,
        weights: Floats,
        groups: Indices | None = None,
        are_counts: bool = False,
    ) -> Self:
        """`groups` are codes from 0."""
        if isinstance(values, Categories):
            categories, unseen = _listed_categories(values, weights, groups, are_counts)
            empty = cls(np.zeros(len(categories) + 2), categories=categories, unseen=unseen)
        else:
            sizes = values.sizes
            filled = np.flatnonzero(~np.isnan(sizes))
            if not len(filled):  # this can happen in the sample of a table on a cluster
                return cls(np.array([0.0, 1.0]), np.empty(0))
            low, high = float(sizes[filled].min()), float(sizes[filled].max())
            sampled = filled[:: 1 + len(filled) // 20_000]
            holders = sampled if groups is None else groups[sampled]
            edges = _edges(sizes[sampled], weights[sampled], holders, low, high)
            empty = cls(np.zeros(len(edges) + 2), edges, low, high)
        bins = empty._bins(values)
        shares = np.bincount(bins, weights, len(empty.shares)) / weights.sum()
        clustering = 0.0 if groups is None else _clustering(bins, weights, groups)
        return replace(empty, shares=shares, clustering=clustering)

    def shares_of(self, values: Values, weights: Floats) -> Floats:
        """The shares of some new rows in the same bins."""
        return np.asarray(
            np.bincount(self._bins(values), weights, len(self.shares)) / weights.sum()
        )

    def is_outside(self, values: Floats) -> Any:
        """Whether values lie outside training's range, by more than single precision explains."""
        low, high = _in_single_precision(np.array([self.low, self.high]))
        return (values < min(self.low, low)) | (values > max(self.high, high))

    def is_far(self, values: Floats) -> Any:
        """Whether values lie so far from training's range as to suggest other units.

        That is beyond the range by its own width, or under a fifth of a positive range's start.
        """
        low, high = self.low, self.high
        if low >= high:
            return np.zeros(len(values), bool)
        least = max(2 * low - high, low / 5) if low > 0 else 2 * low - high
        return (values < least) | (values > 2 * high - low)

    def _bins(self, values: Values) -> Indices:
        last = len(self.shares) - 1
        if isinstance(values, Categories):
            listed = {name: index for index, name in enumerate(self.categories)} | {"": last}
            bins_by_code = np.array([listed.get(name, last - 1) for name in values.names], np.intp)
            return bins_by_code[values.codes]
        sizes = values.sizes
        bins = np.isnan(sizes) * np.int8(last)
        edges = np.empty(0) if self.edges is None else self.edges
        singles = _in_single_precision(edges)
        # A value on an edge stays there if it comes back in single precision, and was rounded up.
        is_rounded_up = (singles > edges) & (singles < np.append(edges[1:], np.inf))
        is_rounded_up &= singles != np.append(singles[1:], np.nan)
        for edge, single, is_rounded in zip(edges, singles, is_rounded_up, strict=True):
            is_above = sizes > edge  # quicker than a search, with so few
            bins += is_above & (sizes != single) if is_rounded else is_above
        return np.asarray(bins, np.intp)


def evenly_spread(scores: Floats, weights: Floats) -> Indices:
    """A few rows, in order of score, each of which stands for an equal share of the weight."""
    order = np.argsort(scores, kind="stable")
    middles = (np.arange(_ROWS_KEPT) + 0.5) / _ROWS_KEPT * weights.sum()
    return np.asarray(order[weights[order].cumsum().searchsorted(middles)])


def _in_single_precision(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def _edges(values: Floats, weights: Floats, holders: Indices, low: float, high: float) -> Floats:
    """The edges of a number's bins: the deciles, and more to set apart modes and far tails.

    `holders` has the code of each value's group, or else of its row.
    """
    order = np.argsort(values)
    rising, totals = values[order], np.append(0, weights[order].cumsum())
    deciles = np.unique(rising[totals[1:].searchsorted(np.arange(1, _BINS) / _BINS * totals[-1])])

    # A value that fills a decile by itself is parted from the values below it. That is not done if
    # it has only one heavy holder, since new rows will not share such a value.
    below, up_to = (totals[rising.searchsorted(deciles, side)] for side in ("left", "right"))
    modes = deciles[(up_to - below) * _BINS >= totals[-1]]
    modes = modes[[np.ptp(holders[values == mode]) > 0 for mode in modes]]
    under_modes = np.nextafter(modes - _ROUNDING * abs(modes), -np.inf)

    # A few far values in training would otherwise hide a flood of them in the outer decile.
    first, last = float(deciles[0]), float(deciles[-1])
    reach = _TAIL * (last - first)
    fences = [fence for fence in (first - reach, last + reach) if low < fence < high]
    return np.unique([*deciles, *under_modes, *fences])


def _listed_categories(
    values: Categories, weights: Floats, groups: Indices | None, are_counts: bool
) -> tuple[tuple[str, ...], float]:
    """The categories that get a bin each, and the largest share of new ones that is to be expected.

    Categories that only one row or group has stand for those that none has (Good 1953).
    """
    n_names, is_named = len(values.names), values.names != ""
    masses = np.bincount(values.codes, weights, n_names) * is_named
    if groups is None or not groups.any():
        n_holders = np.bincount(values.codes, minlength=n_names)
    else:
        n_holders = np.bincount(np.unique(groups * n_names + values.codes) % n_names, None, n_names)
    is_single = (n_holders == 1) & is_named
    unseen = masses[is_single].sum() / weights.sum() * (1 + 3 / max(is_single.sum(), 1) ** 0.5)
    is_eligible = (n_holders > 1) & (masses > 0)
    n_cases = masses
    if np.count_nonzero(masses) > _MOST_CATEGORIES:  # the commonest may be so by luck
        if not are_counts:  # or by one heavy row
            n_cases = masses**2 / (np.bincount(values.codes, weights**2, n_names) + 1e-300)
        is_eligible &= n_cases >= _LEAST_CASES
    commonest = np.argsort(-n_cases, kind="stable")
    listed = commonest[is_eligible[commonest]][:_MOST_CATEGORIES]
    return tuple(values.names[listed]), min(float(unseen), 1.0)


def _clustering(bins: Indices, weights: Floats, groups: Indices) -> float:
    """The intraclass correlation of the contrast of bins in which the groups differ most."""
    is_kept = groups < _MOST_GROUPS
    bins, groups, shares = bins[is_kept], groups[is_kept], weights[is_kept] / weights[is_kept].sum()
    n_bins, n_groups = bins.max() + 1, groups.max() + 1
    table = np.bincount(groups * n_bins + bins, shares, n_groups * n_bins).reshape(n_groups, n_bins)
    table = table[:, table.any(axis=0)]
    group_shares, bin_shares = table.sum(axis=1), table.sum(axis=0)
    expected = np.outer(group_shares, bin_shares)
    residuals = (table - expected) / np.sqrt(expected)
    between = np.linalg.eigvalsh(residuals.T @ residuals)[-1]
    # What that would be if a group's rows were independent, and if they were all alike.
    if_independent = (np.bincount(groups, shares**2) / group_shares).sum() - shares @ shares
    if_alike = 1 - group_shares @ group_shares
    if if_alike - if_independent < 1e-9:
        return 0.0
    return float(np.clip((between - if_independent) / (if_alike - if_independent), 0, 1))


class Profile(Record, frozen=True, omit_defaults=True):
    """Summaries of the training rows: of their levels, their scores and each column.

    `sums` holds each of `ThresholdModel.sums` in turn, for some rows that are spread evenly over
    the scores. They give the training rows' predicted levels under any decision rule. A converted
    estimator has no held-out record, so `unseen_scores`, chosen in the same way, show how it scores
    new rows.

    A column's mean contribution is zero, unless it shares a term with columns on which it depends.
    `n_cases` and `n_groups` are the effective numbers of rows and of groups, given their weights.
    """

    levels: Floats  # their shares
    score: Histogram
    columns: dict[str, Histogram]
    sums: Floats | None = None
    mean_score: Finite | None = None
    mean_contributions: dict[str, Finite] = field(default_factory=dict)
    n_cases: Positive | None = None
    n_groups: Positive | None = None
    unseen_scores: Floats | None = None
    importance: dict[str, Finite] | None = None  # each column's share, on a sample of the rows

    def with_scores(self, rescaled: Callable[[Any], Any]) -> Self:
        """The profile after a rising, linear change of the score, in a model with no other sums."""

        def rescaled_if_present(scores: Any) -> Any:
            return None if scores is None else rescaled(scores)

        old = self.score
        # Rows on an edge must stay below it, despite rounding error.
        edges = rescaled(old.edges) + 1e-10
        return replace(
            self,
            score=replace(old, edges=edges, low=rescaled(old.low), high=rescaled(old.high)),
            sums=rescaled_if_present(self.sums),
            mean_score=rescaled_if_present(self.mean_score),
            unseen_scores=rescaled_if_present(self.unseen_scores),
        )

    def warn_of_far_values(self, table: Table, parsed: Parsed) -> None:
        for name, values in parsed.items():
            # Dates, which are a subclass, are left out because they are bound to move on.
            if type(values) is Numbers and name in self.columns:
                _warn_if_far(table, name, values.values, self.columns[name])


def _warn_if_far(table: Table, name: str, values: Floats, histogram: Histogram) -> None:
    low, high = histogram.low, histogram.high
    n_far = int(np.count_nonzero(histogram.is_far(values)))

    def message(finding: Finding) -> str:
        return (
            f"In {counted(finding.n_rows, 'row')}, column {quoted(name)} is far outside its "
            f"training range, {low:,.6g} to {high:,.6g}. Have its units changed?"
        )

    if low < high:
        # A few stray values are no change of units, unless there are no others.
        n_filled = int(np.count_nonzero(~np.isnan(values)))
        n_tolerated = min(max(_STRAY_ROWS, _STRAY_SHARE * len(values)), max(n_filled - 1, 0))
        table.warn((name, "far"), Finding(message, n_far, n_tolerated=n_tolerated))
