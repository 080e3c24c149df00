"""Find the rows that stand in the table more than once, exactly or nearly, and group them.

A copy in the learning rows gives away a test row's level, so copies must share a fold. There are
three kinds: equal rows, rows of one subject, and rows that differ only slightly. Each counts only
if it is commoner than chance would make it, since new rows will agree by chance too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.values import Categories, Numbers, Values, Vectors
from ordsvm._columns.weights import counted_cells
from ordsvm._io.text import quoted
from ordsvm._records import Floats, Indices
from ordsvm._warning import warn

Hashes = NDArray[np.uint64]

_MOST_EXPANDED_CASES = 10_000  # of a table of counts
_LEAST_EXCESS = 0.02  # of the rows; fewer copies hardly move a score
_MOST_COPIES = 3  # of a typical row, that a mistake in making the table would explain

# For equal rows.
_CHANCE_FACTOR = 1.5  # columns that depend on one another agree more often than near misses show
_LARGEST_SET = 0.025  # of the rows; a larger set of equal ones is a common case, not copies
_MOST_PROBED_COLUMNS = 30
_MOST_COUNTED_ROWS = 50_000  # whose copies are counted; they give a share to about 0.2%

# For rows of one subject.
_FEWEST_SUBJECTS = 15
_MOST_COMPARED_ROWS = 2000
# Mean distances between rows of one subject, as shares of those between different subjects' rows.
_NEAR, _RELATED = 0.3, 0.8

# For rows that differ only slightly.
_DIMENSIONS = 6  # of the random projection in which neighbours are sought
_NEIGHBOURS = 24
_PROBED_ROWS = 300
_GAP = 5.0  # the ratio of two successive neighbours' distances
_LEAST_FLATTERY = 0.02  # of the mean absolute error, in levels
_FEWEST_MEASURED_VALUES = 20  # a column with no more is a count or a code
_SCREENED_ROWS = 30_000  # of a long table, which must show near-copies before all are searched
_GRID_COLUMNS, _CELLS_PER_SPREAD, _N_BUCKETS = 3, 4, 4096  # for choosing those rows


@dataclass(frozen=True, eq=False)
class Recurring(Dataset):
    """A table whose groups, such as products or patients, may come again in new rows.

    Its model is chosen both for rows that repeat a group and for rows that do not.
    """


def ready_for_folds(dataset: Dataset) -> Dataset:
    """The table in a form whose rows can be held out.

    A table of counts has a row for each cell of the columns and each level, weighted by its cases.
    Holding out such a row hides every case of one level in one cell, so the other rows of that cell
    would teach the opposite of the truth. It becomes a row for each case or, if the cases are too
    many, each cell becomes a group. Any other table has its copies grouped.
    """
    keys = (values.keys for values in dataset.values.values())
    cells = counted_cells(keys, dataset.ranks) if (dataset.weights != 1).any() else None
    has_stated_folds = dataset.groups is not None or dataset.times is not None
    if cells is None or has_stated_folds or not np.ptp(dataset.weights):
        return with_copies_grouped(dataset)
    are_counts = dataset.weight_kind != "sampling" and dataset.weighting.are_whole
    if not are_counts or dataset.weights.sum() > _MOST_EXPANDED_CASES:
        return replace(dataset, groups=cells)
    rows = np.repeat(np.arange(len(cells)), dataset.weights.astype(np.intp))
    return replace(dataset.take(rows), weights=np.ones(len(rows)))


def with_copies_grouped(dataset: Dataset) -> Dataset:
    """The table with copies and near-copies as groups. Stated groups and times stay as they are."""
    if dataset.groupings:  # Random intercepts say that the rows of a group are meant to be alike.
        return dataset
    if dataset.groups is not None or dataset.times is not None or not dataset.columns:
        return dataset
    cells = _equal_rows(dataset)
    codings = [] if cells is None else [cells]  # in each, rows that belong together share a code
    finding = "repeat an earlier row, more than chance explains"
    if subject := next(_subjects(dataset), None):
        name, codes = subject
        codings.append(codes)
        finding = f"nearly repeat an earlier row with the same {quoted(name)}"
    elif (near := _near_copies(dataset)) is not None:
        codings.append(near)
        finding = "repeat an earlier row, exactly or nearly"
    if not codings:
        return dataset

    n_rows, partners = len(dataset.ranks), np.concatenate([*map(_partners, codings)])
    groups = _components(np.tile(np.arange(n_rows), len(codings)), partners, n_rows)
    grouped, n_repeats = replace(dataset, groups=groups), n_rows - groups.max() - 1
    if _may_recur(dataset, groups):
        warn(
            f"{n_repeats:,} rows {finding}. New rows may or may not repeat them too, so the model "
            "is chosen and scored for both cases, and the held-out scores are the worse. To choose "
            "for new ones alone, name their column with --group (Python: group=)."
        )
        return Recurring(**vars(grouped))
    warn(
        f"{n_repeats:,} rows {finding}. Copies are kept in one fold, so the held-out scores are "
        "for rows that the model has not met. If they are mistakes, remove them."
    )
    return grouped


def _may_recur(dataset: Dataset, groups: Indices) -> bool:
    """Whether the groups are larger than mistakes make them, or have categories of their own."""
    if np.median(np.bincount(groups)[groups]) > _MOST_COPIES:
        return True
    combinations = np.zeros(len(groups), np.intp)
    for values in dataset.values.values():
        if isinstance(values, Categories):
            combinations = pd.factorize(combinations * len(values.names) + values.codes)[0]
    return bool(combinations.max() > groups.max() / 2)


def _partners(codes: Indices) -> Indices:
    """For each row, the last with its code. A row with the code -1 is its own partner."""
    rows, last = np.arange(len(codes)), np.zeros(codes.max() + 2, np.intp)
    last[codes] = rows
    return np.where(codes < 0, rows, last[codes])


def _components(sources: Indices, targets: Indices, n_nodes: int) -> Indices:
    """Each node's connected component, in the graph with an edge from each source to its target."""
    graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (n_nodes, n_nodes))
    return np.asarray(connected_components(graph, directed=False)[1])


def _equal_rows(dataset: Dataset) -> Indices | None:
    """A code that rows with equal columns share, or None if no more agree than chance explains.

    Chance shows in near misses: it makes many more rows agree in all columns but one than in all.
    A row's hash is the sum of its values' hashes, so that subtracting one of those gives the hash
    of all the other columns.
    """
    n_rows = len(dataset.ranks)
    columns = [*(values.keys for values in dataset.values.values()), dataset.ranks]
    counted = np.arange(n_rows)
    if n_rows > _MOST_COUNTED_ROWS:
        counted = np.random.default_rng(0).choice(n_rows, _MOST_COUNTED_ROWS, replace=False)

    def set_sizes(hashes: Hashes) -> Indices:
        """For each counted row, how many of all rows have its hash."""
        ordered = np.sort(hashes)
        sought, sought_by_row = np.unique(hashes[counted], return_inverse=True)
        sizes = ordered.searchsorted(sought, "right") - ordered.searchsorted(sought, "left")
        return np.asarray(sizes[sought_by_row])

    hashes = np.zeros(n_rows, np.uint64)
    for index, keys in enumerate(columns):
        without_level, hashes = hashes, hashes + _hashed(keys, index)  # the level comes last
        # A few columns often tell the rows apart. Look after 4 of them, then after 8, and so on.
        is_time_to_look = index >= 3 and (index + 1).bit_count() == 1
        if is_time_to_look and np.mean(set_sizes(hashes) > 1) <= _LEAST_EXCESS:
            return None

    sizes = set_sizes(hashes)
    is_rare = sizes <= max(5, _LARGEST_SET * n_rows)
    repeated_share = np.mean(is_rare & (sizes > 1))

    def share_by_chance(index: int) -> float:
        """The share of rows that would have a twin, given their near misses in this column."""
        column = _hashed(columns[index], index)
        n_near_misses, n_same_value = set_sizes(hashes - column) - sizes, set_sizes(column)
        odds = (n_same_value - sizes + 0.5) / np.maximum(n_rows - n_same_value, 1)
        return float(np.mean(-np.expm1(-n_near_misses * odds) * is_rare))

    def is_explained_by(expected: float) -> bool:
        noise = 3 * (expected / len(counted)) ** 0.5
        return bool(repeated_share <= _CHANCE_FACTOR * expected + _LEAST_EXCESS + noise)

    probed = range(0, len(columns), 1 + len(columns) // _MOST_PROBED_COLUMNS)
    if is_explained_by(0) or any(is_explained_by(share_by_chance(index)) for index in probed):
        return None
    return np.asarray(pd.factorize(without_level)[0])


def _hashed(keys: Any, salt: int) -> Hashes:
    """A well-mixed number for each key. Equal keys get the same one, and so do all NaNs."""
    if keys.dtype.kind == "f":
        # Adding 0 turns −0 into 0. NaNs can differ in their bits too.
        keys = np.add(keys, 0.0, dtype=np.float64)
        keys[np.isnan(keys)] = np.nan
        hashes = keys.view(np.uint64)
    else:
        hashes = keys.astype(np.uint64)
    # These are the steps and constants of SplitMix64 (Steele, Lea and Flood 2014).
    hashes += np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(factor)
    hashes ^= hashes >> np.uint64(31)
    return np.asarray(hashes)


class _Comparison(NamedTuple):
    """Some rows, and for each a partner of the same subject and a stranger."""

    rows: Indices
    partners: Indices
    strangers: Indices

    def ratio(self, keys: Any, is_quantity: bool) -> float:
        """How far the rows are from their partners, as a share of how far from the strangers."""

        def distance(others: Indices) -> float:
            ours, theirs = keys[self.rows], keys[others]
            return float(np.nansum(abs(ours - theirs) if is_quantity else ours != theirs))

        from_strangers = distance(self.strangers)
        return distance(self.partners) / from_strangers if from_strangers else np.inf

    def are_equal_in(self, values: Values) -> bool:
        """Whether every row has the same value as its partner."""
        keys = values.keys
        return np.array_equal(keys[self.rows], keys[self.partners], equal_nan=True)

    def is_remeasured(self, values: Values) -> bool:
        """Whether the column holds numbers that mostly differ between a row and its partner."""
        if type(values) is not Numbers:
            return False
        return bool(np.mean(abs(values.values[self.rows] - values.values[self.partners]) > 0) > 0.5)


def _subjects(dataset: Dataset) -> Iterator[tuple[str, Indices]]:
    """The columns, with their codes, whose rows of one value are alike in most other columns.

    Attributes joined to a user or a town are equal in all its rows, and make near-copies only if
    the levels are alike too. For repeated measurements it is enough that the levels are related,
    unless another id varies among them, as the item does among a user's ratings.
    """
    n_rows, random = len(dataset.ranks), np.random.default_rng(0)
    for name, codes, is_number in _possible_identifiers(dataset):
        if codes.max() + 1 < _FEWEST_SUBJECTS:
            continue
        partners = _partners(codes)
        rows = np.flatnonzero(partners != np.arange(n_rows))
        if len(rows) <= _LEAST_EXCESS * n_rows:
            continue
        rows = rows[:: 1 + len(rows) // _MOST_COMPARED_ROWS]
        comparison = _Comparison(rows, partners[rows], random.integers(n_rows, size=len(rows)))
        level_ratio = comparison.ratio(dataset.ranks, is_quantity=True)
        if level_ratio >= _RELATED or all(map(comparison.are_equal_in, dataset.values.values())):
            continue
        if is_number:  # the next value of a quantity has similar rows, and the next id has not
            examples = np.empty(codes.max() + 1, np.intp)
            examples[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
            comparison = comparison._replace(strangers=examples[(codes[rows] + 1) % len(examples)])

        ratios = {
            other: comparison.ratio(values.keys, isinstance(values, Numbers))
            for other, values in dataset.values.items()
            if other != name
        }
        near = [other for other, ratio in ratios.items() if ratio < _NEAR]
        is_mostly_near = len(near) > np.isfinite([*ratios.values()]).sum() / 2
        is_remeasured = any(comparison.is_remeasured(dataset.values[other]) for other in near)
        has_other_id = any(
            column.role.recurs and column.name not in {name, *near} for column in dataset.columns
        )
        if is_mostly_near and (level_ratio < _NEAR or (is_remeasured and not has_other_id)):
            yield name, codes


def _possible_identifiers(dataset: Dataset) -> Iterator[tuple[str, Indices, bool]]:
    """Each such column's name, its codes with -1 for missing, and whether it holds numbers."""
    for name, values in dataset.values.items():
        if isinstance(values, Categories) and len(values.names) >= _FEWEST_SUBJECTS:
            yield name, np.where((values.names == "")[values.codes], -1, values.codes), False
        elif type(values) is Numbers and not (values.values[:100] % 1 > 0).any():
            yield name, pd.factorize(values.values, sort=True)[0], True
    yield from ((name, codes, False) for name, codes in dataset.identifiers.items())


def _near_copies(dataset: Dataset) -> Indices | None:
    """A code that each row shares with rows that differ only slightly, or None if they are rare.

    Among ordinary rows, the distances to the first, second and third neighbour grow gradually. A
    row with near-copies has a few neighbours very close, and then a gap. Chance makes such gaps
    too, where columns are few. So they count only if they are commoner than that, and if the
    neighbours inside them give away the row's level, which is what would flatter a held-out score.
    """
    measured: list[Any] = []
    others: list[Values] = []
    for values in dataset.values.values():
        (measured if _is_measured(values) else others).append(values)
    # The rows of one id are meant to be alike, and `_subjects` judges them by that id.
    if not measured or any(column.role.recurs for column in dataset.columns):
        return None
    if len(dataset.ranks) > 3 * _SCREENED_ROWS:
        rows = _neighbourhoods(measured, _SCREENED_ROWS)
        screened = _point_sets(
            [values[rows] for values in measured], [values[rows] for values in others]
        )
        if not any(_Points(points).cluster_by(dataset.ranks[rows]) for points in screened):
            return None
    candidates = map(_Points, _point_sets(measured, others))
    return next(
        (points.clusters() for points in candidates if points.cluster_by(dataset.ranks)), None
    )


def _neighbourhoods(measured: list[Numbers | Vectors], size: int) -> Indices:
    """At least `size` rows from all over the table, which bring nearly all their near-copies.

    A random sample would part the copies. So a grid is laid over a few columns, and random cells
    of it are taken whole. Other neighbours are thinned out, which only makes copies stand out more.
    """
    axes = (axis for values in measured for axis in values.values.reshape(len(values), -1).T)
    hashes = np.zeros(len(measured[0]), np.uint64)
    for index, axis in enumerate(islice(axes, _GRID_COLUMNS)):
        # The odd offset keeps the median, which many rows may share, off the edge of a cell.
        hashes += _hashed(np.floor(_robustly_scaled(axis, _CELLS_PER_SPREAD) + 0.37), index)
    buckets = (hashes % np.uint64(_N_BUCKETS)).astype(np.intp)
    return np.flatnonzero(buckets <= np.bincount(buckets).cumsum().searchsorted(size))


def _point_sets(measured: list[Values], others: list[Values]) -> Iterator[Any]:
    """The rows as points in a few dimensions: from all columns, then from the measured alone."""
    random = np.random.default_rng(0)
    measured_points = sum(_projected(values, random) for values in measured)
    yield measured_points + sum(_projected(values, random) for values in others)
    if others:  # Copies may differ in a count or a code, such as the number of the reading.
        yield measured_points


def _is_measured(column: Values) -> bool:
    if isinstance(column, Numbers):
        sampled = column.values[:: 1 + len(column) // 2000]
        return len(np.unique(sampled)) > _FEWEST_MEASURED_VALUES
    return isinstance(column, Vectors)


def _projected(column: Values, random: np.random.Generator) -> Floats:
    """The column's share of each row's point. Every column has about the same spread."""
    if not isinstance(column, Numbers | Vectors):
        codes = pd.factorize(column.keys, use_na_sentinel=False)[0]
        return np.asarray(random.normal(size=(codes.max() + 1, _DIMENSIONS))[codes])
    values = column.values.reshape(len(column), -1)
    directions = random.normal(size=(values.shape[1], _DIMENSIONS)) / values.shape[1] ** 0.5
    return np.asarray(np.arcsinh(np.nan_to_num(_robustly_scaled(values))) @ directions)


def _robustly_scaled(values: Floats, usual_size: float = 1.0) -> Floats:
    """The values less their median, scaled so that a usual one has this size."""
    sampled = np.nan_to_num(values[:: 1 + len(values) // 2000])
    centre = np.median(sampled, axis=0)
    deviations = np.abs(sampled - centre)
    # The median deviation ignores outliers, and the mean serves where most values are equal.
    spread = np.median(deviations) or deviations.mean() or 1.0
    with np.errstate(over="ignore"):
        return np.asarray((values - centre) / (spread / usual_size))


class _Points:
    """The distinct points among the rows' own, in a tree for finding neighbours."""

    def __init__(self, row_points: Floats) -> None:
        # Asking `unique` for the first rows too would make it use a far slower, stable sort.
        self._point_of_row = np.unique(row_points[:, 0], return_inverse=True)[1]
        self._first_rows = np.full(self._point_of_row.max() + 1, len(row_points))
        np.minimum.at(self._first_rows, self._point_of_row, np.arange(len(row_points)))
        points = row_points[self._first_rows]
        self._tree = KDTree(points, leafsize=2 * _NEIGHBOURS, balanced_tree=False)

    def cluster_by(self, ranks: Indices) -> bool:
        """Whether a probe of a few points shows tight clusters that give away the rows' levels."""
        if (n_points := self._tree.n) <= _NEIGHBOURS:
            return False
        probes = np.arange(0, n_points, 1 + n_points // _PROBED_ROWS)
        probed = _Neighbours.of(self._tree, probes)
        return probed.has_excess_gaps() and probed.give_away(ranks[self._first_rows], probes)

    def clusters(self) -> Indices:
        """Each row's cluster."""
        neighbours = _Neighbours.of(self._tree, np.arange(self._tree.n))
        sources, positions = np.nonzero(np.arange(_NEIGHBOURS) < neighbours.n_inside[:, None])
        clusters = _components(sources, neighbours.indices[sources, positions], self._tree.n)
        return clusters[self._point_of_row].astype(np.intp)


class _Neighbours(NamedTuple):
    """For some points, their nearest others in order.

    `ratios` are those of each distance to the one before, and `n_inside` counts the neighbours
    that come before the last gap.
    """

    indices: Indices
    ratios: Floats
    n_inside: Indices

    @classmethod
    def of(cls, tree: KDTree, chosen: Indices) -> Self:
        # The first neighbour of a point is itself.
        distances, indices = tree.query(tree.data[chosen], range(2, _NEIGHBOURS + 2))
        ratios = distances[:, 1:] / np.maximum(distances[:, :-1], 1e-300)
        is_gap = ratios > _GAP
        up_to_last_gap = _NEIGHBOURS - 1 - is_gap[:, ::-1].argmax(axis=1)
        return cls(indices, ratios, np.where(is_gap.any(axis=1), up_to_last_gap, 0))

    def has_excess_gaps(self) -> bool:
        """Whether gaps are at least twice as common as chance would make them.

        Among random points in m dimensions, the j-th ratio passes r with probability r^(−jm)
        (Levina and Bickel 2004). The median ratio gives the chance of a gap at the first.
        """
        logs = np.log(np.maximum(self.ratios, 1)) * np.arange(1, _NEIGHBOURS)
        chance_at_first = 0.5 ** (np.log(_GAP) / max(np.median(logs), 1e-9))
        return bool(np.mean(self.n_inside > 0) > 2 * chance_at_first)

    def give_away(self, ranks: Indices, chosen: Indices) -> bool:
        """Whether the nearest neighbour tells the level far better than the first past the gap."""
        errors = np.abs(ranks[self.indices] - ranks[chosen, None])
        outside = errors[np.arange(len(chosen)), self.n_inside]
        flattery = outside - errors[:, 0]
        standard_error = flattery.std() / len(chosen) ** 0.5
        half_of_outside = np.mean(outside * (self.n_inside > 0)) / 2
        return bool(flattery.mean() > max(_LEAST_FLATTERY, 3 * standard_error, half_of_outside))
