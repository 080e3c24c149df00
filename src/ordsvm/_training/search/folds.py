"""Splits and samples of the training rows: by level at random, by group, or forward in time."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.roles.role import Column
from ordsvm._records import Floats, Indices
from ordsvm._training.search.repeats import Recurring
from ordsvm._warning import warn

Split = tuple[Indices, Indices]  # rows to learn from, and rows to test on
Masks = tuple[NDArray[np.bool_], NDArray[np.bool_]]  # the same, as a flag for each row

_ENOUGH_HELD_OUT = 10_000
_ROWS_PER_SAMPLED = 20  # a sample is drawn from at most so many times its size, to spare sorting


def splits(
    dataset: Dataset, count: int, seed: int, latest_share: float | None = None
) -> list[Split]:
    """Up to `count` splits, or none if they would have too few rows to learn from or to test.

    By time, they test about the `latest_share` of the rows, the latest period first.
    """
    if dataset.times is not None:
        masks = _forward_in_time(dataset.times, count, latest_share or count / (count + 1))
    else:
        folds = _stratified_folds(dataset, count, seed)
        masks = [(folds != fold, folds == fold) for fold in range(count)]
    return _usable(dataset, masks)


def hold_out(dataset: Dataset, seed: int) -> list[Split]:
    """One split of a large table, if it has any, that leaves most of the rows to learn from."""
    count = int(np.clip(len(dataset.ranks) / _ENOUGH_HELD_OUT, 6, 100))
    if dataset.times is not None:
        return splits(dataset, 1, seed, latest_share=1 / count)
    folds = _stratified_folds(dataset, count, seed)
    # Groups can make folds very unequal. Take the one nearest to the size that is wanted.
    fold = np.abs(np.bincount(folds) - len(folds) / count).argmin()
    return _usable(dataset, [(folds != fold, folds == fold)])


def sample(dataset: Dataset, size: int, seed: int, is_by_time: bool = True) -> Dataset:
    """About `size` rows: the latest, or else a share of each level. No level is left out."""
    if len(dataset.ranks) <= size:
        return dataset
    times = dataset.times if is_by_time else None
    return dataset.take(_sampled_rows(dataset.ranks, times, size, seed))


def sample_among(dataset: Dataset, rows: Indices, size: int, seed: int) -> Dataset:
    """A `sample` of only these rows, which spares copying them all."""
    if len(rows) > size:
        times = None if dataset.times is None else dataset.times[rows]
        rows = rows[_sampled_rows(dataset.ranks[rows], times, size, seed)]
    return dataset.take(rows)


def _sampled_rows(ranks: Indices, times: Floats | None, size: int, seed: int) -> Indices:
    if times is not None:
        rows = np.argsort(times, kind="stable")[-size:]
    else:
        by_level = _shuffled_by_level(ranks, seed, _ROWS_PER_SAMPLED * size)
        rows = by_level[np.arange(size) * len(by_level) // size]
    is_absent = np.bincount(ranks[rows], minlength=ranks.max() + 1) == 0
    of_absent = np.flatnonzero(is_absent[ranks])
    first_of_absent = of_absent[np.unique(ranks[of_absent], return_index=True)[1]]
    return np.union1d(rows, first_of_absent)


def _shuffled_by_level(ranks: Indices, seed: int, enough: float = np.inf) -> Indices:
    """The rows in order of level, and at random within each. Past `enough`, only about so many."""
    fractions = np.random.default_rng(seed).random(len(ranks))
    if len(ranks) <= enough:
        return np.argsort(ranks + fractions)  # One key sorts much faster than two.
    rows = np.flatnonzero(fractions < enough / len(ranks))
    return rows[np.argsort(ranks[rows] + fractions[rows])]


def blocks(dataset: Dataset, count: int) -> Indices:
    """Each row's block, from 0 to below `count`. Blocks are about independent of one another."""
    if dataset.times is not None:
        n_earlier = np.searchsorted(np.sort(dataset.times), dataset.times)
        periods, codes = np.unique(n_earlier * count // len(n_earlier), return_inverse=True)
        if len(periods) >= count / 2:
            return codes
    groups = _group_codes(dataset)
    shuffled = np.random.default_rng(0).permutation(groups.max() + 1)
    return np.asarray(shuffled[groups] % count)


def with_usable_folds(dataset: Dataset) -> Dataset:
    """The table without its groups or times, if nearly all the rows share one of them.

    Such a table cannot show how a model does on another group or period. Its rows can still be
    split among themselves, which chooses a far better model than a few stray rows would.
    """
    keys = dataset.groups if dataset.times is None else dataset.times
    if keys is None:
        return dataset
    n_rows, n_in_largest = len(keys), np.unique(keys, return_counts=True)[1].max()
    if dataset.times is None:
        can_split = n_rows - n_in_largest >= _fewest_rows(n_rows)
    else:
        can_split = bool(_forward_in_time(dataset.times, 1, 0.5))
    if can_split:
        return dataset
    kind = "group" if dataset.times is None else "period"
    warn(
        f"{n_in_largest:,} of the {n_rows:,} rows share one {kind}, so too few are left to test "
        f"the model on another. Rows were held out at random, and the held-out scores are for "
        f"more rows of the same {kind}."
    )
    return replace(dataset, groups=None, times=None)


def with_repeats_tested(dataset: Dataset, folds: list[Split], seed: int) -> list[Split]:
    """Where groups may recur, each split also tests some rows of the groups that it learns."""
    if not isinstance(dataset, Recurring):
        return folds
    groups, random, new_folds = _group_codes(dataset), np.random.default_rng(seed), []
    for learn, test in folds:
        is_moved = random.random(len(learn)) < len(test) / len(groups)
        # A row of each group stays, and so does one of each level.
        for codes in groups, dataset.ranks:
            is_moved[np.unique(codes[learn], return_index=True)[1]] = False
        new_folds.append((learn[~is_moved], np.union1d(test, learn[is_moved])))
    return new_folds


def _stratified_folds(dataset: Dataset, count: int, seed: int) -> Indices:
    """Each row's fold. Rows, or whole groups, are dealt like cards in order of size and level."""
    if dataset.groups is None:
        return _dealt(_shuffled_by_level(dataset.ranks, seed), count)
    groups = _group_codes(dataset)
    sizes = np.bincount(groups)
    mean_ranks = np.bincount(groups, dataset.ranks) / sizes
    order = np.lexsort([np.random.default_rng(seed).random(len(sizes)), mean_ranks, -sizes])
    return _dealt(order, count)[groups]


def _dealt(order: Indices, count: int) -> Indices:
    """Each item's fold, if the items are dealt to the folds in this order."""
    folds = np.empty(len(order), np.intp)
    for fold in range(count):
        folds[order[fold::count]] = fold
    return folds


def _forward_in_time(times: Floats, count: int, latest_share: float) -> list[Masks]:
    """Up to `count` periods to test, the latest first, each with all earlier rows to learn from.

    Rows of one moment stay together. A period can start only where enough rows lie on both sides.
    """
    moments, sizes = np.unique(times, return_counts=True)
    n_before, fewest = sizes.cumsum() - sizes, _fewest_rows(len(times))
    can_start = (n_before >= fewest) & (len(times) - n_before >= fewest)
    if not can_start.any():
        return []
    wanted_before = len(times) * (1 - latest_share * np.arange(1, count + 1) / count)
    last_at_most = np.searchsorted(n_before[can_start], wanted_before, side="right") - 1
    starts = moments[can_start][np.unique(last_at_most.clip(min=0))]
    periods = reversed(list(pairwise([*starts, np.inf])))
    return [(times < start, (times >= start) & (times < end)) for start, end in periods]


def _usable(dataset: Dataset, masks: list[Masks]) -> list[Split]:
    """The splits that test some rows and learn from enough of them."""
    folds = [(np.flatnonzero(learn), np.flatnonzero(test)) for learn, test in masks if test.any()]
    # A fold that learns from far fewer rows than the others would favour too simple a model.
    most_learned = max((len(learn) for learn, _ in folds), default=0)
    fewest = max(_fewest_rows(len(dataset.ranks)), most_learned / 4)
    return [
        (learn, test)
        for learn, test in folds
        if len(learn) >= fewest and _can_teach(dataset, learn)
    ]


def _fewest_rows(n_rows: int) -> float:
    """The fewest of a table's rows that may teach a fold, or that may judge the folds."""
    return float(min(n_rows / 4, 3 * n_rows**0.5))


def _can_teach(dataset: Dataset, rows: Indices) -> bool:
    """Whether these rows differ in their levels, and in some column too."""

    def varies(column: Column, among: Indices) -> bool:
        values = {column.name: dataset.values[column.name]}
        return bool(replace(dataset, columns=[column], values=values).take(among).encoder().width)

    # A few rows of the first column nearly always settle it.
    samples = (rows[:: 1 + len(rows) // 20], rows)
    is_varied = any(varies(column, among) for among in samples for column in dataset.columns)
    return is_varied and bool(np.ptp(dataset.ranks[rows]))


def _group_codes(dataset: Dataset) -> Indices:
    if dataset.groups is None:
        return np.arange(len(dataset.ranks))
    return np.unique(dataset.groups, return_inverse=True)[1]
