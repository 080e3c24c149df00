"""From a row's probabilities to its level, or to a range of levels.

`DecisionRule` says which level a row gets. `Ranges` says how wide a run of adjacent levels must be
to hold the true level with a stated chance.
"""

import math
from numbers import Real
from typing import Annotated, Any, Literal, Protocol, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from ordsvm._columns.levels import ranks_from_scores
from ordsvm._columns.weights import effective_rows
from ordsvm._errors import InputError
from ordsvm._records import Floats, Indices, Record

COVERAGES = np.append(np.arange(1, 200) / 200, [0.996, 0.997, 0.998, 0.999])
HALF = 0.5 - 1e-9  # a little under a half, so that rounding cannot leave a row without a median
# A smaller floor arises when the folds' levels are perfectly separated. It is treated as zero,
# because a range would then depend on the last digits of an export's probabilities.
_LEAST_FLOOR = 1e-6


class ScoredRows(Protocol):
    """What a rule needs to know of some rows. `Predictions` provides it."""

    @property
    def scores(self) -> Floats: ...

    @property
    def compact_thresholds(self) -> Floats: ...

    def probabilities(self) -> Floats: ...


class DecisionRule(Record, frozen=True, omit_defaults=True):
    """Says which level a row gets. By default that is the median of its probabilities.

    If there are `cutoffs`, one score for each boundary, the row's score is compared with them.
    If there are only `costs`, the row gets the level of least expected cost. `costs` is a matrix,
    stored row by row, with the true levels down.

    A cost that amounts to cut-offs is stored as both, so that people and exports can read the
    cut-offs while `evaluate` still measures the cost. `metric` names the metric, if any, that the
    rule was chosen to serve, and `approve` is the share of rows that it was set to approve.
    """

    cutoffs: Floats | None = None
    costs: Floats | None = None
    metric: str | None = None
    approve: Annotated[float, Meta(gt=0, lt=1)] | None = None

    @property
    def kind(self) -> Literal["median", "cutoffs", "cost"]:
        if self.cutoffs is not None:
            return "cutoffs"
        return "median" if self.costs is None else "cost"

    @property
    def cost_matrix(self) -> Floats | None:
        """The costs, with true levels down and predicted levels across."""
        return None if self.costs is None else self.costs.reshape(math.isqrt(len(self.costs)), -1)

    @property
    def stated_costs(self) -> Floats | None:
        """The matrix if the user gave it. One for a metric or a share has no unit to report."""
        return None if self.metric or self.approve else self.cost_matrix

    def score_limits(self, thresholds: Floats) -> Floats | None:
        """The highest score that each level but the last takes, or None if a cost decides.

        `thresholds` are the scores at which the boundaries have even odds. They are either one
        vector for all rows, or a matrix with a vector for each row.
        """
        if self.cutoffs is not None:
            return self.cutoffs
        return thresholds if self.costs is None else None

    def ranks(self, rows: ScoredRows) -> Indices:
        """Each row's predicted level, as a rank. A tie takes the lower level."""
        limits = self.score_limits(rows.compact_thresholds)
        if limits is None:
            expected_costs = rows.probabilities() @ np.asarray(self.cost_matrix)
            return np.asarray(expected_costs.argmin(axis=1))
        if limits.ndim == 1:
            return ranks_from_scores(rows.scores, limits)
        return np.asarray((limits < rows.scores[:, None]).sum(axis=1))


MEDIAN = DecisionRule()


def cost_matrix(cost: Any, n_levels: int, shares: Floats | None = None) -> Floats:
    """The checked matrix for a cost's name or numbers, with true levels down.

    If the levels' `shares` are given, the cost "balanced" is known too. It is the one that macro
    MAE counts: the distance, weighted so that each true level matters equally.
    """
    ranks = np.arange(float(n_levels))
    distances = np.abs(np.subtract.outer(ranks, ranks))
    named = {"zero_one": np.sign(distances), "absolute": distances, "squared": distances**2}
    if shares is not None:
        rarity = 1 / np.where(shares > 0, shares, np.inf) / np.count_nonzero(shares)
        named["balanced"] = distances * rarity[:, None]
    try:
        matrix = np.asarray(named[cost] if isinstance(cost, str) else cost, dtype=np.float64)
    except (KeyError, TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != distances.shape or not np.isfinite(matrix).all():
        raise InputError(
            f"cost must be one of {', '.join(named)}, or a {n_levels} × {n_levels} matrix of "
            f"finite numbers with true levels down and predicted across, not {cost!r}."
        )
    return matrix


class Ranges(Record, frozen=True):
    """The floors of probability that give each coverage, found by conformal prediction.

    A row's range runs from the lowest to the highest level whose probability reaches the floor,
    and always holds the prediction and the median. Taking the likeliest levels gives the smallest
    sets (Sadinle, Lei and Wasserman 2019).

    `floors` is a matrix, stored row by row, with a row for each of `COVERAGES`. A row has the floor
    for all levels together, and then one for each level. `rows` counts the rows that set them.
    """

    rows: int
    floors: Floats

    @classmethod
    def of(
        cls,
        ranks: Indices,
        probabilities: Floats,
        predicted: Indices,
        weights: Floats,
        groups: Indices | None = None,
        are_counts: bool = False,
    ) -> Self:
        """Set the floors on rows to which the probabilities were not fitted."""

        def floors_of(highest_floors: Floats, rows: Any) -> Floats:
            if not weights[rows].any():
                return np.zeros(len(COVERAGES))
            row_groups = None if groups is None else groups[rows]
            n_units = independent_units(weights[rows], row_groups, are_counts)
            return _conformal_floors(highest_floors[rows], weights[rows], n_units)

        # For each row and level, this is the highest floor that the level reaches by itself.
        reached = np.where(_is_always_held(probabilities, predicted), 1.0, probabilities)
        # A level is also in the range if some level on each side of it reaches the floor.
        from_below = np.maximum.accumulate(reached, axis=1)
        from_above = np.maximum.accumulate(reached[:, ::-1], axis=1)[:, ::-1]
        of_true_level = np.minimum(from_below, from_above)[np.arange(len(ranks)), ranks]

        together = floors_of(of_true_level, slice(None))
        by_level = [floors_of(column, ranks == rank) for rank, column in enumerate(reached.T)]
        return cls(len(ranks), np.column_stack([together, *by_level]).ravel())

    def floors_at(self, coverage: float, by_level: bool) -> Floats:
        """A floor for each level. A coverage between two of `COVERAGES` takes the higher."""
        # The added row of zeros serves any coverage above the highest that is listed.
        table = np.pad(self.floors.reshape(len(COVERAGES), -1), [(0, 1), (0, 0)])
        row = table[COVERAGES.searchsorted(coverage - 1e-12)]
        floors = row[1:] if by_level else np.full(len(row) - 1, row[0])
        return np.where(floors < _LEAST_FLOOR, 0.0, floors)


def ends_of(probabilities: Floats, predicted: Indices, floors: Floats) -> tuple[Indices, Indices]:
    """The lowest and the highest rank of each row's range."""
    is_held = (probabilities >= floors) | _is_always_held(probabilities, predicted)
    return is_held.argmax(axis=1), len(floors) - 1 - is_held[:, ::-1].argmax(axis=1)


def check_coverage(coverage: Any) -> None:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise InputError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")


def independent_units(weights: Floats, groups: Indices | None, are_counts: bool = False) -> float:
    """How many equally weighted groups these rows are worth or, without groups, how many cases."""
    if groups is not None:
        return effective_rows(np.asarray(np.bincount(groups, weights), np.float64))
    return float(weights.sum()) if are_counts else effective_rows(weights)


def _conformal_floors(highest_floors: Floats, weights: Floats, n_units: float) -> Floats:
    """For each coverage, the highest floor that keeps enough rows' true levels in their ranges.

    The new row counts as a miss, with the weight of a typical unit. That is the weighted form of
    conformal prediction's usual n + 1.
    """
    order = np.argsort(-highest_floors)
    needed_weights = COVERAGES * weights.sum() * (1 + 1 / n_units) * (1 - 1e-12)
    last_needed = weights[order].cumsum().searchsorted(needed_weights)
    floors = np.append(highest_floors[order], 0.0)[last_needed]
    return np.asarray(floors * (1 - 1e-9))  # an export's probabilities differ in their last digits


def _is_always_held(probabilities: Floats, predicted: Indices) -> NDArray[np.bool_]:
    """Marks each row's median and its predicted level, which every range includes."""
    up_to = probabilities.cumsum(axis=1)
    is_held: NDArray[np.bool_] = (up_to >= HALF) & (1 - up_to + probabilities >= HALF)
    is_held[np.arange(len(predicted)), predicted] = True
    return is_held
